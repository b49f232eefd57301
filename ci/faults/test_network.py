"""TLS, and workers on hosts of their own: network namespaces on a bridge, with no route to anywhere else."""

import json
import shutil
import subprocess
import sys
import time
import uuid

import numpy as np
import pytest
import zarr
from distributed import Security

from dkmeans import KMeans, elbow
from dkmeans.engine.cluster import connect
from tests.faults.cluster import Cluster, noise, wait_until

HUB, WORKERS = "10.77.0.1", ["10.77.0.2", "10.77.0.3", "10.77.0.4"]
LINK = "dkmeans0"  # a worker's end of its cable
UPLOAD = """
import fsspec, sys
s3 = fsspec.filesystem("s3")
s3.mkdir("data")
s3.put(sys.argv[1], "data/rows.zarr", recursive=True)
"""
AWAIT_WORKERS = "import distributed, sys; distributed.Client(sys.argv[1]).wait_for_workers(3, timeout=120)"


@pytest.fixture
def hosts(root):
    """For each address, the command prefix that enters its namespace. The hub has the bridge."""
    names = {address: f"dkmeans-{uuid.uuid4().hex[:8]}" for address in (HUB, *WORKERS)}

    def ip(address, command):
        subprocess.run(["ip", "-n", names[address], *command.split()], check=True)

    try:
        for address, name in names.items():
            subprocess.run(["ip", "netns", "add", name], check=True)
            ip(address, "link set lo up")
            if address == HUB:
                ip(HUB, f"link add {LINK} type bridge")
            else:
                port = f"port{WORKERS.index(address)}"
                ip(HUB, f"link add {port} type veth peer name {LINK} netns {name}")
                ip(HUB, f"link set {port} master {LINK} up")
            ip(address, f"address add {address}/24 dev {LINK}")
            ip(address, f"link set {LINK} up")
        yield {address: ["ip", "netns", "exec", name] for address, name in names.items()}
    finally:
        for name in names.values():
            subprocess.run(["ip", "netns", "delete", name], check=False)


def test_tls(tmp_path):
    rows, made = noise(tmp_path / "rows.zarr"), Security.temporary()
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    certificate.write_text(made.tls_ca_file)
    key.write_text(made.tls_client_key)
    settings = {"DEFAULT_SCHEME": "tls", "REQUIRE_ENCRYPTION": True, "TLS__CA_FILE": certificate}
    for role in ("CLIENT", "SCHEDULER", "WORKER"):
        settings |= {f"TLS__{role}__CERT": certificate, f"TLS__{role}__KEY": key}
    environment = {f"DASK_DISTRIBUTED__COMM__{name}": str(value) for name, value in settings.items()}
    with Cluster(tmp_path, **environment) as cluster:
        assert cluster.address.startswith("tls://")
        cluster.add_workers(1)
        with pytest.raises(ConnectionError, match=cluster.address):
            connect(cluster.address)
        fit = f"fit ../rows.zarr -k 3 --seed 0 -o ../out.zarr --scheduler {cluster.address}"
        assert cluster.start("dkmeans", *fit.split()).wait() == 0
    labels = zarr.open_array(tmp_path / "out.zarr/labels", mode="r")[:]
    np.testing.assert_array_equal(labels, KMeans(3, random_state=0).fit(rows).labels_)


def test_separate_hosts(tmp_path, hosts, monkeypatch):
    rows = noise(tmp_path / "rows.zarr")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{HUB}:9000")

    def on_hub(*arguments):
        command = [*hosts[HUB], sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout

    def job(command, *, cut_at=None):
        if cut_at:
            cluster.set_trap(cut_at, f"ip link set {LINK} down")
        options = f"s3://data/rows.zarr --seed 0 --tol 0 --max-iter 4 --json --scheduler {cluster.address}"
        began = time.monotonic()
        summary = json.loads(on_hub("-m", "dkmeans", *command.split(), *options.split()))
        print(f"{command}, a worker cut off at {cut_at}: {time.monotonic() - began:.0f} s")
        assert not cluster.traps_left()
        return summary

    with Cluster(tmp_path, HUB, hosts[HUB]) as cluster:
        cluster.start("moto.server", "--host", HUB, "--port", 9000, inside=hosts[HUB])
        for address in WORKERS:
            cluster.add_workers(1, host=address, inside=hosts[address])
        wait_until(lambda: b":9000" in subprocess.check_output([*hosts[HUB], "ss", "-ltn"]))
        on_hub("-c", UPLOAD, "rows.zarr")
        shutil.rmtree(tmp_path / "rows.zarr")
        on_hub("-c", AWAIT_WORKERS, cluster.address)
        job("fit -k 5 -o whole.zarr")
        job("fit -k 5 -o cut.zarr", cut_at="assign")
        sweep = job("elbow -k 2:4", cut_at="assign")

    same = {"random_state": 0, "tol": 0, "max_iter": 4}
    labels = KMeans(5, **same).fit(rows).labels_
    for result in ("whole.zarr", "cut.zarr"):
        np.testing.assert_array_equal(zarr.open_array(tmp_path / result / "labels", mode="r")[:], labels)
    np.testing.assert_allclose(sweep["sse"], elbow(rows, range(2, 5), **same).sse, rtol=1e-9)
