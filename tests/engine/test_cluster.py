import os
import socket
import sys
import time

import dask
import psutil
import pytest
from distributed import LocalCluster

import dkmeans
from dkmeans.engine import cluster
from dkmeans.engine.cluster import check_workers, running_on


def pid_of_a_task():
    return dask.delayed(os.getpid)().compute()


def test_threads_are_the_default():
    with dask.config.set(scheduler="processes"), running_on():
        assert pid_of_a_task() == os.getpid()


def test_local_workers_listen_on_loopback_only_and_end_with_the_job():
    with running_on(workers=1):
        worker = psutil.Process(pid_of_a_task())
        sockets = worker.net_connections() + psutil.Process().net_connections()
    assert worker.pid != os.getpid()
    assert {item.laddr.ip for item in sockets if item.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert not worker.is_running()


def test_a_running_scheduler_gets_the_tasks(shared_client):
    with running_on(scheduler=shared_client.scheduler.address):
        assert pid_of_a_task() in shared_client.run(os.getpid).values()


def test_an_unreachable_scheduler_is_named_quickly(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    start = time.monotonic()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"Cannot connect to a Dask scheduler at {address}"):
            cluster.connect(address)
    assert time.monotonic() - start < 3


def test_a_scheduler_without_workers_is_an_error(monkeypatch):
    monkeypatch.setattr(cluster, "FIRST_WORKER_SECONDS", 0.2)
    http = {"dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=http) as empty,
        pytest.raises(ConnectionError, match="no workers"),
    ):
        cluster.connect(empty.scheduler_address)


def test_workers_of_another_version_are_refused(client, monkeypatch):
    check_workers(client)
    monkeypatch.setattr(cluster, "__version__", "99.0")
    with pytest.raises(RuntimeError, match=f"has dkmeans {dkmeans.__version__}; install dkmeans 99.0"):
        check_workers(client)


def test_a_worker_without_dkmeans_is_named(client):
    check_workers(client)
    worker = next(iter(client.nthreads()))
    client.run(lambda: sys.modules.update(hidden=sys.modules["dkmeans"], dkmeans=None), workers=[worker])
    try:
        with pytest.raises(RuntimeError, match=f"{worker} has no dkmeans"):
            check_workers(client)
    finally:
        client.run(lambda: sys.modules.update(dkmeans=sys.modules.pop("hidden")), workers=[worker])
