"""What the CPU that Numba compiles for can do, and the tile size that follows."""

import platform

import numba
from llvmlite import binding
from numba.core.codegen import get_host_cpu_features


def _features() -> set[str]:
    """The features that Numba will use, after `NUMBA_CPU_FEATURES` and `NUMBA_ENABLE_AVX`."""
    chosen = numba.config.CPU_FEATURES
    listed = get_host_cpu_features() if chosen is None else chosen
    if (numba.config.CPU_NAME or binding.get_host_cpu_name()).startswith("apple-m"):
        listed = f"+dotprod,{listed}"  # On macOS LLVM may give the CPU's name alone.
    return {name[1:] for name in listed.split(",") if name.startswith("+")}


_FEATURES = _features()
_ARM = platform.machine().lower() in ("aarch64", "arm64")
_REGISTERS = 32 if "avx512f" in _FEATURES or _ARM else 16

# Float32 lanes in one vector register.
LANES = 16 if "avx512f" in _FEATURES else 8 if "avx" in _FEATURES else 4
# Centers scored at once. Their accumulators fill half the registers, which leaves room for the operands.
GROUP = 4
# Rows scored at once, one a lane.
TILE = LANES * _REGISTERS // 2 // GROUP

# The instructions that multiply bytes at each register width, best first, and the feature that each needs.
_BYTE_DOTS = {
    16: {"vpdpbusd": "avx512vnni", "vpmaddubsw": "avx512bw"},
    8: {"vpdpbusd": "avxvnni", "vpmaddubsw": "avx2"},
    4: {"sdot": "dotprod"},
}
BYTE_DOT = next((name for name, feature in _BYTE_DOTS[LANES].items() if feature in _FEATURES), None)
HAS_BYTE_DOT = BYTE_DOT is not None
# Whether one instruction widens float16.
HAS_HALF = _ARM or {"avx", "f16c"} <= _FEATURES
