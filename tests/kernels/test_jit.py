"""Kernels compile and run in processes that are set up unusually."""

import os
import subprocess
import sys

import pytest

LABEL = """
import numpy as np
from dkmeans.kernels.dense.assign import nearest
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.points import as_points
from dkmeans.kernels.norms import L2

X = np.random.default_rng(0).normal(size=(200, 64)).astype("f2")
assert nearest(as_points(X), Centers(X, L2())).tolist() == list(range(200))
"""
ON_A_FULL_DISK = """
import resource, signal
import numpy as np
from dkmeans.kernels.dense.exact import inverse_lengths
from dkmeans.kernels.dense.points import as_points

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
assert inverse_lengths(as_points(np.array([[0.0, 4.0]]))) == 0.25
"""


def run(program, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_CPU")}
    subprocess.run([sys.executable, "-c", program], env=environment | variables, check=True)


def test_with_avx_switched_off():
    run(LABEL, NUMBA_ENABLE_AVX="0")


def test_a_later_process_runs_the_stored_kernels_without_the_compiler():
    run(LABEL)
    run(f"{LABEL}import sys; assert 'numba.np.linalg' not in sys.modules")


@pytest.mark.skipif(sys.platform == "win32", reason="no limit on the size of files")
def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    run(ON_A_FULL_DISK, NUMBA_CACHE_DIR=str(tmp_path))
