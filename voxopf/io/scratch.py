"""Scratch folders that never outlive their use, and files that appear whole or not at all."""

import os
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

from voxopf.core.errors import VoxopfError

_PREFIX = ".voxopf-"


class Scratch:
    """A folder inside ``parent`` that goes when it is closed or forgotten.

    Its owner holds a lock beside it, so one that a killed process left can be told from one in use.
    The lock comes before the folder and goes after it, so a kill at any moment leaves it to find.
    """

    def __init__(self, parent: Path | None = None) -> None:
        parent = Path(parent or tempfile.gettempdir()).absolute()
        parent.mkdir(parents=True, exist_ok=True)
        sweep(parent)
        self.path = parent / (_PREFIX + secrets.token_hex(8))
        lock = _lock(self.path)
        self.close = weakref.finalize(self, _remove, self.path, lock)
        lock.acquire()
        self.path.mkdir(mode=0o700)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.close()


def _lock(folder: Path) -> BaseFileLock:
    return FileLock(folder.with_suffix(".lock"), thread_local=False)


def _folders(parent: Path) -> set[Path]:
    return {lock.with_suffix("") for lock in parent.glob(f"{_PREFIX}*.lock")}


def _remove(folder: Path, lock: BaseFileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        if not folder.exists():  # Otherwise a later sweep tries again.
            Path(lock.lock_file).unlink()
    lock.release()


def sweep(parent: Path) -> None:
    """Remove the scratch folders of dead processes."""
    for folder in _folders(parent):
        with suppress(OSError):  # In use, or another user's.
            lock = _lock(folder)
            lock.acquire(blocking=False)
            _remove(folder, lock)


def stage_has_rival(staged: Path) -> bool:
    """Whether another scratch folder beside this file's holds one of the same name."""
    others = _folders(staged.parent.parent) - {staged.parent}
    return any(os.path.lexists(folder / staged.name) for folder in others)


def refuse_to_replace(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    existing = [target for target in targets if target.exists()]
    for source in inputs if existing else ():
        for target in existing:
            if source.exists() and any(map(target.samefile, (source, *source.resolve().parents))):
                raise VoxopfError(
                    f"{target}: is an input, and would be overwritten; write elsewhere"
                )


def publish(staged: Path, target: Path) -> None:
    """Give a finished file or folder its final name. A folder that it replaces moves aside."""
    if target.is_dir() and staged.is_dir():
        target.rename(staged.with_name("replaced-" + staged.name))
    elif staged.is_file():
        with staged.open("rb+") as file:
            os.fsync(file.fileno())
    staged.replace(target)


@contextmanager
def whole_file(target: Path) -> Iterator[Path]:
    """Yield a path to write, which becomes ``target`` only if the block succeeds."""
    with Scratch(target.parent) as folder:
        staged = folder / "new" / target.name
        staged.parent.mkdir()
        yield staged
        publish(staged, target)


def write_text(target: Path, text: str) -> None:
    with whole_file(target) as staged:
        staged.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
