#!/bin/sh
# The kernel tests on an emulated ARM CPU that has `sdot`; arguments go to pytest. It says nothing of speed.
# Needs uv, micromamba, and Debian's qemu-user-static and libc6-arm64-cross.
set -eu
ARM="${ARM_ENV:-.venv-arm}"
[ -d "$ARM/python" ] || micromamba create --quiet --yes --prefix "$ARM/python" --channel conda-forge --platform linux-aarch64 python=3.14
uv pip install --quiet --python-version 3.14 --python-platform aarch64-manylinux_2_28 --target "$ARM/site" \
    --requirements pyproject.toml pytest pytest-timeout hypothesis

arm_python() {
    PYTHONPATH="$ARM/site" qemu-aarch64-static -cpu neoverse-n1 -L /usr/aarch64-linux-gnu "$ARM/python/bin/python3.14" "$@"
}
# LLVM would look for the CPU in /proc/cpuinfo, which may be the host's.
export NUMBA_CPU_NAME=neoverse-n1 NUMBA_CPU_FEATURES=+neon,+dotprod
arm_python -c 'from dkmeans.kernels.cpu import BYTE_DOT; assert BYTE_DOT == "sdot"'
# test_jit.py starts further interpreters, which the emulator does not follow.
arm_python -m pytest -q --timeout=0 --ignore=tests/kernels/test_jit.py tests/kernels "$@"
