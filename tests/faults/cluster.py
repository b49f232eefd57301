"""`dask scheduler` and `dask worker` processes to do harm to, and what the trials have in common."""

import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import numpy as np
import zarr
from distributed import Client

KILL = "kill -KILL $PPID"
# On noise no run converges early. The limit keeps some blocks in memory and streams the others.
FIT = {"n_clusters": 5, "tol": 0, "max_iter": 8, "memory_limit": "20MB"}


class Cluster:
    """Everything listens on `host` alone. `inside` is a command prefix that enters a namespace."""

    def __init__(self, folder, host="127.0.0.1", inside=(), **environment):
        self.folder, self.workers, self._processes = folder / "cluster", [], []
        self._host, self._inside, self._traps = host, inside, self.folder / "traps"
        self._environment = {"TRAPS": str(self._traps), "OPENBLAS_NUM_THREADS": "1", **environment}

    def __enter__(self):
        self._traps.mkdir(parents=True)
        file = self.folder / "scheduler.json"
        options = "--port", "0", "--scheduler-file", file, *_listening(self._host)
        self.scheduler = self.start("dask", "scheduler", *options, inside=self._inside)
        try:
            wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        except BaseException:
            self.__exit__()
            raise
        self.address = json.loads(file.read_text())["address"]
        return self

    def __exit__(self, *_error):
        for process in self._processes:
            if process.poll() is None:
                os.killpg(process.pid, 9)
            process.wait()

    def start(self, module, *arguments, inside=()):
        with (self.folder / f"{len(self._processes)}.log").open("w") as log:
            process = subprocess.Popen(
                [*inside, sys.executable, "-m", module, *map(str, arguments)],
                env=os.environ | self._environment,
                cwd=self.folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._processes.append(process)
        return process

    def add_workers(self, count, options=("--no-nanny",), host=None, inside=()):
        fixed = "--nthreads", 1, "--local-directory", ".", "--preload", Path(__file__).with_name("traps.py")
        arguments = "worker", self.address, *fixed, *_listening(host or self._host), *options
        self.workers += [self.start("dask", *arguments, inside=inside) for _ in range(count)]

    def kill_workers(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()

    def client(self, workers):
        client = Client(self.address)
        client.wait_for_workers(workers, timeout=120)
        return client

    def set_trap(self, task, command=KILL):
        draft = self.folder / "trap"
        draft.write_text(command)
        draft.rename(self._traps / f"{task}.{uuid.uuid4().hex}")

    def traps_left(self):
        return [trap.stem for trap in self._traps.iterdir() if not trap.name.startswith("sprung")]


def _listening(host):
    return "--host", host, "--no-dashboard", "--dashboard-address", f"{host}:0"


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def noise(path, seed=0):
    """A store just too large to be fetched and fitted in the calling process."""
    rows = np.random.default_rng(seed).normal(size=(300_000, 8)).astype(np.float32)
    zarr.create_array(path, data=rows, chunks=(25_000, 8), overwrite=True)
    return rows


def task_count(client):
    return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


def held_bytes(client):
    """What each worker holds of results and kept blocks."""
    return client.run(lambda dask_worker: dask_worker.state.nbytes)


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def assert_same_fit(model, expected):
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-9)
    np.testing.assert_allclose(model.inertia_history_, expected.inertia_history_, rtol=1e-9)
    np.testing.assert_array_equal(model.cluster_sizes_, expected.cluster_sizes_)
