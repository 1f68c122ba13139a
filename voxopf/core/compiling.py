"""How Numba is set up. Importing this imports Numba, which takes a while."""

import functools
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import numba
from numba.core import caching, event
from numba.extending import register_jitable

from voxopf.core.errors import log

# Serial and nogil: the runner owns the parallelism. No fastmath: it would let the vectorised body
# of a loop round differently from its tail, and labels would then depend on where chunks begin.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_NEWEST_KNOWN = (0, 68)
"""The last Numba whose insides the short cuts here have been tested with."""


class _KernelFiles(caching.IndexDataCacheFile):
    """A file is named for all that decides its code, so there is no index.

    Numba numbers its files and writes their index first. A process that is killed then, or two
    that compile at once, can leave the index pointing at other code, and every later run crashes.
    """

    def _name(self, key: object) -> str:
        decided_by = repr((key, self._source_stamp, self._version)).encode()
        return self._data_name(int.from_bytes(hashlib.sha256(decided_by).digest()[:8]))

    def save(self, key: object, data: object) -> None:
        self._save_data(self._name(key), data)

    def load(self, key: object) -> Any:
        with suppress(OSError):
            return self._load_data(self._name(key))
        return None


class _QuickCache(caching.FunctionCache):
    """Loads a kernel without first importing all that Numba can compile, SciPy's BLAS included."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _KernelFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def dispatcher(function: Callable[..., Any], allocates: bool) -> Callable[..., Any]:
    quick = not allocates and numba.version_info.short <= _NEWEST_KNOWN
    lean: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True} if quick else {}
    compiled = numba.njit(**_OPTIONS, **lean)(function)
    with suppress(RuntimeError):  # Numba found neither a writable install nor a writable home.
        if quick:
            compiled._cache = _QuickCache(function)
        else:
            compiled.enable_caching()
    return compiled


def register_helper(function: Callable[..., Any]) -> None:
    register_jitable(forceinline=True, **_OPTIONS)(function)


@functools.cache
def _announce() -> None:
    log.info("Compiling kernels for this machine. Later runs reuse them and start faster.")


class NotCached(Exception):
    """A kernel would have to be compiled."""

    def __init__(self, can_be_kept: bool) -> None:
        self.can_be_kept = can_be_kept


_only_loading = ContextVar("only_loading", default=False)


@contextmanager
def only_loading() -> Iterator[None]:
    """In this thread, raise :class:`NotCached` in place of compiling."""
    token = _only_loading.set(True)
    try:
        yield
    finally:
        _only_loading.reset(token)


class _Watcher(event.Listener):
    def on_start(self, happening: Any) -> None:
        compiled = happening.data["dispatcher"]
        if _only_loading.get():
            raise NotCached(can_be_kept=compiled.stats.cache_path is not None)
        if str(compiled.py_func.__module__).startswith("voxopf."):  # The caller may use Numba too.
            _announce()

    def on_end(self, happening: Any) -> None:
        """Only the start is news."""


event.register("numba:compile", _Watcher())
