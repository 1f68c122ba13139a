"""How Numba is set up. Importing this imports Numba, which takes a while."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import event
from numba.extending import register_jitable

from voxopf.core.errors import log

# Serial and nogil: the runner owns the parallelism. No fastmath: it would let the vectorised body
# of a loop round differently from its tail, and labels would then depend on where chunks begin.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_NEWEST_KNOWN = (0, 68)
"""The last Numba that our own cache has been tested with. A newer one keeps its own."""


def dispatcher(function: Callable[..., Any], allocates: bool) -> Callable[..., Any]:
    if numba.version_info.short > _NEWEST_KNOWN:
        with suppress(RuntimeError):  # Numba found neither a writable install nor a writable home.
            return numba.njit(cache=True, **_OPTIONS)(function)
        return numba.njit(**_OPTIONS)(function)
    from voxopf.core.kernel_cache import KernelCache

    lean: dict[str, Any] = {} if allocates else {"_nrt": False, "no_cfunc_wrapper": True}
    compiled = numba.njit(**_OPTIONS, **lean)(function)
    compiled._cache = KernelCache(function, allocates)
    return compiled


def register_helper(function: Callable[..., Any]) -> None:
    register_jitable(forceinline=True, **_OPTIONS)(function)


@functools.cache
def _announce() -> None:
    log.info("Compiling kernels for this machine. Later runs reuse them and start faster.")


class _Watcher(event.Listener):
    def on_start(self, happening: Any) -> None:
        module = happening.data["dispatcher"].py_func.__module__
        if str(module).startswith("voxopf."):  # The caller may use Numba too.
            _announce()

    def on_end(self, happening: Any) -> None:
        """Only the start is news."""


event.register("numba:compile", _Watcher())
