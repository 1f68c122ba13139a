"""This cache keeps kernels on disk. It alone uses Numba's internals, and only on known versions.

Numba's own cache imports all that it can compile before it loads anything, ignores a folder that
it cannot write, and keeps an index that a kill can leave pointing at other code. Here a file's name
is a hash of all that decides its code, and a damaged file is compiled again.
"""

import hashlib
import inspect
import os
import pickle
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import compiler, serialize

from voxopf import __version__

_CHECKSUM_BYTES = 32


def _hash_dependencies(kernel: Callable[..., Any]) -> str:
    """Return a hash of the files of a kernel and its helpers, and of the constants they name."""
    digest = hashlib.sha256()
    functions = [kernel]
    for function in functions:  # The list grows as helpers are found.
        digest.update(Path(inspect.getfile(function)).read_bytes())
        names = function.__code__.co_names
        values = [function.__globals__.get(name) for name in names]
        for module in filter(inspect.ismodule, values.copy()):
            if module.__name__.startswith("voxopf."):
                values += [vars(module).get(name) for name in names]
        for value in values:
            if inspect.isfunction(value) and value not in functions:
                functions.append(value)
            elif isinstance(value, int | float | str | tuple | np.generic | np.ndarray):
                digest.update(pickle.dumps(value))
    return digest.hexdigest()


class KernelCache:
    """This class has the methods that a Numba dispatcher calls on its cache."""

    def __init__(self, function: Callable[..., Any], allocates: bool) -> None:
        self._function = function
        self._allocates = allocates
        home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
        chosen = os.environ.get("NUMBA_CACHE_DIR")
        usual = [
            Path(inspect.getfile(function)).parent / "__pycache__",
            home / "voxopf" / "kernels",
        ]
        self._folders = [Path(chosen)] if chosen else usual
        self.cache_path = str(self._folders[0])

    def _files(self, signature: Any, codegen: Any) -> list[Path]:
        machine = (codegen.magic_tuple(), numba.__version__, sys.version, __version__)
        key = hashlib.sha256(
            repr((signature, machine, _hash_dependencies(self._function))).encode()
        )
        name = f"{self._function.__module__}.{self._function.__name__}-{key.hexdigest()[:16]}.nbc"
        return [folder / name for folder in self._folders]

    def load_overload(self, signature: Any, context: Any) -> Any:
        for file in self._files(signature, context.codegen()):
            with suppress(OSError):
                content = file.read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if checksum == hashlib.sha256(payload).digest():
                    if self._allocates:
                        context.refresh()
                    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Write the kernel to the first writable folder. If there is none, every run compiles."""
        payload = serialize.dumps(compiled._reduce())
        for file in self._files(signature, compiled.codegen):
            staged = file.with_suffix(f".{secrets.token_hex(4)}")
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                staged.write_bytes(hashlib.sha256(payload).digest() + payload)
                staged.replace(file)
                return
            except OSError:
                with suppress(OSError):
                    staged.unlink()
