"""The one way in which kernels are compiled. Numba is imported only when the first one runs."""

import functools
import pickle
import threading
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_helpers: list[Callable[..., Any]] = []
_PREPARING = threading.Lock()


def kernel(function: Callable[..., Any], allocates: bool = False) -> Callable[..., Any]:
    """Compile on first call, and keep the result on disk where there is a place to write.

    A kernel is given every array that it needs. Numba then counts no references, which makes it
    quicker to compile and to run.
    """

    @functools.cache
    def compiled() -> Any:
        from voxopf.core import compiling

        while _helpers:
            compiling.register_helper(_helpers.pop())
        return compiling.dispatcher(function, allocates)

    @functools.wraps(function)
    def run(*arguments: object) -> Any:
        with _PREPARING:
            dispatcher = compiled()
        # No kernel raises these. Numba's own cache does, which its newer versions use.
        try:
            return dispatcher(*arguments)
        except (EOFError, pickle.UnpicklingError):  # A damaged file.
            dispatcher.recompile()
        except OSError:  # A full disk. The kernel is compiled all the same.
            pass
        return dispatcher(*arguments)

    return run


allocating_kernel = functools.partial(kernel, allocates=True)
"""For one that cannot know beforehand how much memory it needs."""


def inline(function: Function) -> Function:
    """Mark a helper of kernels. Keep it in their file: the cache watches no other."""
    _helpers.append(function)
    return function
