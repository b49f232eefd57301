#!/bin/sh
# The kernels size their vectors to the CPU, so test them compiled for narrower ones too:
# AVX2 with its own integer screen, and the oldest x86-64, which has none.
set -eux
if python -c 'import llvmlite.binding as b, sys; sys.exit(not b.get_host_cpu_features().get("avx2"))'; then
    NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx,+avx2,+fma,+f16c ci/test.sh tests/kernels
fi
NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES= ci/test.sh tests/kernels
