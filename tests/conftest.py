"""Real services that the whole suite shares, all on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass

import pytest


@pytest.fixture(scope="session")
def shared_client():
    from distributed import Client

    from dkmeans.engine.cluster import local_cluster

    with local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(shared_client):
    """A client of two worker processes, which is the default one for this test only."""
    from distributed import Client

    with Client(shared_client.scheduler.address) as client:
        yield client


@dataclass(frozen=True)
class Bucket:
    url: str
    storage_options: dict


@pytest.fixture(scope="session")
def s3_endpoint():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        host, port = probe.getsockname()
    command = [sys.executable, "-m", "moto.server", "--host", host, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while True:
                assert server.poll() is None, "the S3 server did not start"
                with socket.socket() as probe:
                    if probe.connect_ex((host, port)) == 0:
                        break
                time.sleep(0.05)
            yield f"http://{host}:{port}"
        finally:
            server.kill()


@pytest.fixture
def s3(s3_endpoint):
    """An empty bucket on a real S3 server."""
    import s3fs

    options = {"key": "dummy-key", "secret": "dummy-secret", "endpoint_url": s3_endpoint}
    name = f"bucket-{uuid.uuid4().hex}"
    s3fs.S3FileSystem(**options).mkdir(name)
    return Bucket(f"s3://{name}", options)


def pytest_configure(config):
    # A background job starts with Ctrl-C ignored, and would hand that on to the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # A port that is held and never answers: the endpoint of any S3 call that names none.
    dead_end = socket.socket()
    dead_end.bind(("127.0.0.1", 0))
    config.add_cleanup(dead_end.close)
    # Set before any worker or command starts, so that none sees real credentials or looks for some.
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="dummy-key",
        AWS_SECRET_ACCESS_KEY="dummy-secret",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{dead_end.getsockname()[1]}",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )


@pytest.fixture
def small_blocks(monkeypatch):
    """Treat a small input like a large one: several blocks, each a task on the scheduler."""
    monkeypatch.setattr("dkmeans.engine.opening._INLINE_BYTES", 0)
    monkeypatch.setattr("dkmeans.engine.plan.block_rows", lambda job, *_, **__: job.n_rows // 5 + 1)


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    """Run a user's script in a folder of its own, with no windows, and close the figures that it leaves."""
    import matplotlib.pyplot as plt

    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")
