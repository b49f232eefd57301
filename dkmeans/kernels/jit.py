"""How every kernel is compiled: serial, without the GIL, and cached on disk.

Dask supplies the parallelism; Numba's own thread pool aborts under concurrent callers.
"""

import contextlib
import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# Numba's cache watches only the file that defines a kernel, but kernels inline their neighbours.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))


class _OptionalCache(FunctionCache):
    """A full disk or an unreadable file costs a compilation, never the call."""

    def load_overload(self, signature: object, context: object) -> object:
        # Numba would first import all that it needs to compile, which takes a third of a second. Code that is
        # compiled already needs only the runtime, unless it hashes text, which no kernel does.
        rtsys.initialize(context)
        with contextlib.suppress(OSError):
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)


def jit(function: Callable[..., Any], **options: object) -> Callable[..., Any]:
    """Compile `function` for each new combination of argument types."""
    function.__qualname__ += f"_{_SOURCES:08x}"
    kernel = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in every process.
        kernel._cache = _OptionalCache(function)
    return kernel


# For sums whose order is free, so that they vectorise. NaN and infinity keep their meaning.
jit_sums = functools.partial(jit, fastmath={"reassoc", "contract"})
# For a loop that other kernels call for every tile. It cannot allocate, and so counts no references.
jit_part = functools.partial(jit, _nrt=False, forceinline=True, no_cpython_wrapper=True)
