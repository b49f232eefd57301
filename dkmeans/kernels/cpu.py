"""What the CPU that Numba compiles for can do, and the tile size that follows."""

import platform

import numba
from llvmlite import binding


def _features() -> set[str]:
    chosen = numba.config.CPU_FEATURES
    listed = binding.get_host_cpu_features().flatten() if chosen is None else chosen
    return {name[1:] for name in listed.split(",") if name.startswith("+")}


_FEATURES = _features()
_REGISTERS = 32 if "avx512f" in _FEATURES or platform.machine() in ("aarch64", "arm64") else 16

# Float32 lanes in one vector register.
LANES = 16 if "avx512f" in _FEATURES else 8 if "avx" in _FEATURES else 4
# Centers scored at once. Their accumulators fill half the registers, which leaves room for the operands.
GROUP = 4
# Rows scored at once, one a lane.
TILE = LANES * _REGISTERS // 2 // GROUP
# Whether one instruction multiplies and adds four bytes a lane, at full register width.
HAS_BYTE_DOT = ("avx512vnni" if LANES == 16 else "avxvnni") in _FEATURES
