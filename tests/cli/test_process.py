"""The commands as processes of their own."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "dkmeans", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "--workers" in done.stdout
    assert "dkmeans.cli" in imported
    assert not imported & {"dask", "numba", "numpy", "sklearn", "zarr"}


@pytest.mark.parametrize("command", ["fit typo.csv -k 2 -o out.zarr", "predict typo.zarr . -o out.npy"])
def test_a_missing_file_is_named_before_anything_heavy_is_imported(tmp_path, command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "dkmeans", *command.split()],
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    *imports, message = done.stderr.splitlines()
    assert (done.returncode, "typo" in message) == (1, True)
    assert not {line.split()[-1] for line in imports} & {"dask", "numba", "numpy", "sklearn", "zarr"}


# The real command, except that computing the labels takes a minute and says when it has begun.
STALLING = """
import numpy, pathlib, sys, time
from dkmeans import KMeans
from dkmeans.cli import program

def stall(block):
    pathlib.Path("stalled").touch()
    time.sleep(60)

def fit(self, data, sample_weight, fit=KMeans.fit):
    self.labels_ = fit(self, data).labels_.map_blocks(stall, meta=numpy.empty(0, "int32"))

KMeans.fit = fit
sys.exit(program())
"""


@pytest.mark.parametrize(("where", "stop"), [([], "SIGINT"), (["--workers", "1"], "SIGINT"), ([], "SIGTERM")])
def test_an_interrupted_job_ends_and_leaves_nothing(tmp_path, monkeypatch, where, stop):
    (tmp_path / "rows.csv").write_text("a,b\n0,1\n2,3\n4,5\n")
    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(tmp_path))
    command = [sys.executable, "-c", STALLING, "fit", "rows.csv", "-k", "2", "-o", "out.zarr", *where]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, start_new_session=True) as job:
        try:
            while not (tmp_path / "stalled").exists():
                assert job.poll() is None, job.stderr.read()
                time.sleep(0.05)
            children = psutil.Process(job.pid).children(recursive=True)
            os.killpg(job.pid, signal.Signals[stop])  # A terminal signals the whole group.
            # The pipe closes only once every process that inherited it has ended.
            _, errors = job.communicate(timeout=2)
        finally:
            job.kill()
    assert bool(children) == bool(where)
    assert (job.returncode, errors) == (130, b"dkmeans: interrupted\n")
    assert sorted(os.listdir(tmp_path)) == ["rows.csv", "stalled"]
