"""A slow and unreliable way to an S3 server, on loopback."""

import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Proxy(ThreadingHTTPServer):
    """Delays each request by `latency`, and meets the first request for an object with `fault(path)`."""

    request_queue_size = 128

    def __init__(self, upstream, latency, fault):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream, self.latency, self.fault = upstream.removeprefix("http://"), latency, fault
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen, self.faults, self.waiting, self.overlaps = set(), [], set(), []


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # An upload waits for its "100 Continue".

    def relay(self):
        proxy, self.close_connection = self.server, True
        del self.headers["Expect"]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = None if (self.command, self.path) in proxy.seen else proxy.fault(self.path)
        proxy.seen.add((self.command, self.path))
        proxy.faults += [fault] if fault else []
        proxy.waiting.add(self)
        proxy.overlaps += [len(proxy.waiting)] * (self.command == "GET")
        time.sleep(proxy.latency)
        proxy.waiting.remove(self)
        if isinstance(fault, int):
            self.send_error(fault)
        elif fault != "hang up":
            with closing(HTTPConnection(proxy.upstream)) as upstream:
                upstream.request(self.command, self.path, body, self.headers)
                answer = upstream.getresponse()
                content = answer.read()
            self.send_response_only(answer.status)
            for header in answer.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if fault == "cut short" else content)

    do_GET = do_HEAD = do_PUT = relay

    def log_message(self, *_):
        pass


@contextmanager
def proxy_to(bucket, latency=0, fault=lambda path: None):
    """The proxy, and the storage options that lead through it."""
    with Proxy(bucket.storage_options["endpoint_url"], latency, fault) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield proxy, bucket.storage_options | {"endpoint_url": proxy.url}
        finally:
            proxy.shutdown()
