"""The one way in which kernels are compiled."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import caching, event
from numba.core.runtime import rtsys

from voxopf.core.errors import log

# Serial and nogil: Dask owns the parallelism. No fastmath: it would let the vectorised body of a
# loop round differently from its tail, and labels would then depend on where chunks begin.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_NEWEST_KNOWN = (0, 68)
"""The last Numba whose insides :class:`_QuickCache` has been tested with."""


class _QuickCache(caching.FunctionCache):
    """Loads a kernel without first importing all that Numba can compile, SciPy's BLAS included."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, and keep the result on disk where there is a place to write."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # Numba found neither a writable install nor a writable home.
        if numba.version_info.short <= _NEWEST_KNOWN:
            compiled._cache = _QuickCache(function)
        else:
            return numba.njit(cache=True, **_OPTIONS)(function)
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a helper of kernels. Keep it in their file: the cache watches no other."""
    return numba.njit(inline="always", **_OPTIONS)(function)


@functools.cache
def _announce() -> None:
    log.info("Compiling kernels for this machine. Later runs reuse them and start faster.")


class _Announcer(event.Listener):
    def on_start(self, happening: Any) -> None:
        if happening.data["dispatcher"].py_func.__module__.startswith("voxopf."):
            _announce()

    def on_end(self, happening: Any) -> None:
        """Only the start is news."""


event.register("numba:compile", _Announcer())
