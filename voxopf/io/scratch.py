"""Scratch folders that never outlive their use, and files that appear whole or not at all."""

import os
import platform
import secrets
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from filelock import BaseFileLock, FileLock

from voxopf.core.errors import VoxopfError

_PREFIX = ".voxopf-"
_OF_THIS_HOST = f"{_PREFIX}{zlib.crc32(platform.node().encode()):08x}"
"""A host sweeps only its own scratch folders, since locks may not hold across hosts, as on NFS."""
_RIVAL_SECONDS = 600


class Scratch:
    """A folder inside ``parent`` that is removed when it is closed or garbage-collected.

    Its owner holds a lock file beside it, which tells a folder in use from a killed process's. The
    lock is made first and removed last, so a sweep finds the folder after a kill at any time. A
    folder that stages outputs is not private, since on Windows they inherit its permissions.
    """

    def __init__(self, parent: Path | None = None, is_private: bool = True) -> None:
        parent = Path(parent or tempfile.gettempdir()).absolute()
        parent.mkdir(parents=True, exist_ok=True)
        sweep(parent)
        self.path = parent / (_OF_THIS_HOST + secrets.token_hex(8))
        self._noted: set[Path] = set()
        lock = _lock(self.path)
        self.close = weakref.finalize(self, _remove, self.path, lock)
        lock.acquire()
        self.path.mkdir(mode=0o700 if is_private else 0o777)

    def note_contents(self) -> None:
        self._noted |= {*self.path.rglob("*")}

    def check_contents(self) -> None:
        """Refuse a folder that has lost a noted file, since Zarr would read that chunk as zeros."""
        if not all(path.exists() for path in self._noted):
            raise VoxopfError(f"{self.path}: lost files while it was in use; run the scan again")

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.close()


def _lock(folder: Path) -> BaseFileLock:
    return FileLock(folder.with_suffix(".lock"), thread_local=False)


def _folders(parent: Path, prefix: str = _PREFIX) -> set[Path]:
    with suppress(OSError):  # A cohort's folder has very many files, so no Path is made of each.
        locks = (name for name in os.listdir(parent) if name.startswith(prefix))  # noqa: PTH208
        return {parent / name.removesuffix(".lock") for name in locks if name.endswith(".lock")}
    return set()


def _remove(folder: Path, lock: BaseFileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        if not folder.exists():  # If the folder remains, its lock lets a later sweep try again.
            Path(lock.lock_file).unlink()
    lock.release()


def sweep(parent: Path) -> None:
    """Remove the scratch folders of this host's dead processes."""
    for folder in _folders(parent, _OF_THIS_HOST):
        with suppress(OSError):  # The folder may be in use, or another user's.
            lock = _lock(folder)
            lock.acquire(blocking=False)
            _remove(folder, lock)


def stage_has_rival(staged: Path) -> bool:
    """Return whether another scratch folder beside this file's holds a file of the same name.

    One that is much older was left by a job that was killed on another host.
    """
    for folder in _folders(staged.parent.parent) - {staged.parent}:
        with suppress(OSError):
            if staged.stat().st_mtime - (folder / staged.name).lstat().st_mtime < _RIVAL_SECONDS:
                return True
    return False


class InputFiles:
    """The files that a job reads. No output may replace one of them, or a folder that holds one."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = [*paths]

    def __getstate__(self) -> dict[str, object]:
        """Leave out the files' identities, which differ from host to host."""
        return {"_paths": [path.absolute() for path in self._paths]}

    @cached_property
    def _identities(self) -> set[tuple[int, int]]:
        found = [path.resolve() for path in self._paths if os.path.exists(path)]  # noqa: PTH110
        return {*map(_identity, {*found, *(parent for path in found for parent in path.parents)})}

    def protect(self, targets: Iterable[Path]) -> None:
        for target in targets:
            if target.exists() and _identity(target) in self._identities:
                raise VoxopfError(
                    f"{target}: is an input, and would be overwritten; write elsewhere"
                )


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def publish(staged: Path, target: Path) -> None:
    """Give a finished file or folder its final name. A folder that it replaces moves aside."""
    if target.is_dir() and staged.is_dir():
        target.rename(staged.with_name(f"replaced-{secrets.token_hex(4)}"))
    elif staged.is_file():
        with staged.open("rb+") as file:
            os.fsync(file.fileno())
    staged.replace(target)


@contextmanager
def whole_file(target: Path) -> Iterator[Path]:
    """Yield a path to write, which becomes ``target`` only if the block succeeds."""
    with Scratch(target.parent, is_private=False) as folder:
        staged = folder / "new" / target.name
        staged.parent.mkdir()
        yield staged
        publish(staged, target)


def write_text(target: Path, text: str) -> None:
    with whole_file(target) as staged:
        staged.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
