"""All kernels are compiled by these decorators. Numba is imported when the first kernel runs."""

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
        # No kernel raises these errors. They come from Numba's own cache, used by newer versions.
        try:
            return dispatcher(*arguments)
        except (EOFError, pickle.UnpicklingError):  # A cache file is damaged.
            dispatcher.recompile()
        except OSError:  # The disk is full, but the kernel was compiled all the same.
            pass
        return dispatcher(*arguments)

    return run


allocating_kernel = functools.partial(kernel, allocates=True)
"""This decorator is for a kernel that cannot know beforehand how much memory it needs."""


def inline(function: Function) -> Function:
    """Mark a helper that kernels call, so that it is compiled into each of them."""
    _helpers.append(function)
    return function
