"""The one way in which kernels are compiled."""

import functools
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

from voxopf.errors import log

# Serial and nogil: Dask owns the parallelism. No fastmath: it would let the vectorised body of a
# loop round differently from its tail, and labels would then depend on where chunks begin.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, and keep the result on disk where there is a place to write."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Numba found neither a writable install nor a writable home.
        return numba.njit(**_OPTIONS)(function)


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
