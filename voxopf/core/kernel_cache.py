"""Compiled kernels on disk. This alone relies on Numba's insides, and only on known versions'.

Numba's own cache imports all that it can compile before it loads anything, ignores a folder that
it cannot write, and keeps an index that a kill can leave pointing at other code. Here a file is
named for all that decides its code, and one that is damaged is compiled again.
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
from numba.core import compiler, serialize

from voxopf import __version__

_CHECKSUM_BYTES = 32


class KernelCache:
    """Has the methods that a Numba dispatcher calls on its cache."""

    def __init__(self, function: Callable[..., Any], allocates: bool) -> None:
        self._function, self._allocates = function, allocates
        self._source = Path(inspect.getfile(function))
        home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
        chosen = os.environ.get("NUMBA_CACHE_DIR")
        usual = [self._source.parent / "__pycache__", home / "voxopf" / "kernels"]
        self._folders = [Path(chosen)] if chosen else usual
        self.cache_path = str(self._folders[0])

    def _files(self, signature: Any, codegen: Any) -> list[Path]:
        # Our version stands for the constants that a kernel takes from other files.
        machine = (codegen.magic_tuple(), numba.__version__, sys.version, __version__)
        key = hashlib.sha256(repr((signature, machine)).encode() + self._source.read_bytes())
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
        """Into the first folder that takes it. If none does, every run compiles."""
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
