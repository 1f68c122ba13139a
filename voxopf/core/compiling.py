"""This module sets Numba up. Importing it imports Numba, which takes a while."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import event
from numba.extending import register_jitable

from voxopf.core.errors import log

# Kernels are serial and release the GIL, because the runner owns the parallelism. With fastmath, a
# loop's vectorised body could round unlike its tail, and labels would depend on where chunks begin.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_NEWEST_KNOWN = (0, 68)
"""Our kernel cache is tested up to this version of Numba. A newer Numba uses its own cache."""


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


class _CompileListener(event.Listener):
    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__
        if str(module).startswith("voxopf."):  # The caller may use Numba too.
            _announce()

    def on_end(self, compilation: Any) -> None:
        """Do nothing, because only the start of compiling is announced."""


event.register("numba:compile", _CompileListener())
