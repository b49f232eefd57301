"""The commands as processes of their own."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "dkmeans", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "--workers" in done.stdout
    assert "dkmeans.cli" in imported
    assert not imported & {"dask", "numba", "numpy", "sklearn", "zarr"}


# The real command, except that computing the labels takes a minute and says when it has begun.
STALLING = """
import numpy, pathlib, sys, time
from dkmeans import KMeans
from dkmeans.cli import main

def stall(block):
    pathlib.Path("stalled").touch()
    time.sleep(60)

def fit(self, data, fit=KMeans.fit):
    self.labels_ = fit(self, data).labels_.map_blocks(stall, meta=numpy.empty(0, "int32"))

KMeans.fit = fit
sys.exit(main())
"""


@pytest.mark.parametrize("where", [[], ["--workers", "1"]])
def test_ctrl_c_ends_the_job_and_leaves_nothing(tmp_path, where):
    np.save(tmp_path / "rows.npy", np.arange(8.0).reshape(4, 2))
    command = [sys.executable, "-c", STALLING, "fit", "rows.npy", "-k", "2", "-o", "out.zarr", *where]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, start_new_session=True) as job:
        try:
            while not (tmp_path / "stalled").exists():
                assert job.poll() is None, job.stderr.read()
                time.sleep(0.05)
            children = psutil.Process(job.pid).children(recursive=True)
            os.killpg(job.pid, signal.SIGINT)  # A terminal signals the whole group.
            # The pipe closes only once every process that inherited it has ended.
            _, errors = job.communicate(timeout=2)
        finally:
            job.kill()
    assert bool(children) == bool(where)
    assert (job.returncode, errors) == (130, b"dkmeans: interrupted\n")
    assert sorted(os.listdir(tmp_path)) == ["rows.npy", "stalled"]
