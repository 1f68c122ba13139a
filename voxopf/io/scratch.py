"""Scratch folders that never outlive their use, and files that appear whole or not at all."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from voxopf.errors import VoxopfError

_PREFIX = ".voxopf-"


class Scratch:
    """A folder inside ``parent`` that goes when it is closed or forgotten.

    Its owner holds a lock in it, so one that a killed process left can be told from one in use.
    """

    def __init__(self, parent: Path | None = None) -> None:
        parent = Path(parent or tempfile.gettempdir()).absolute()
        parent.mkdir(parents=True, exist_ok=True)
        sweep(parent)
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        lock = FileLock(self.path / "lock", thread_local=False)
        self.close = weakref.finalize(self, _remove, self.path, lock)
        lock.acquire()
        (self.path / "locked").touch()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.close()


def _remove(folder: Path, lock: FileLock) -> None:
    with suppress(OSError):
        (folder / "locked").unlink()
    lock.release()
    shutil.rmtree(folder, ignore_errors=True)


def sweep(parent: Path) -> None:
    """Remove the scratch folders of dead processes."""
    for marker in parent.glob(f"{_PREFIX}*/locked"):
        with suppress(OSError):  # In use, or another user's.
            lock = FileLock(marker.parent / "lock")
            lock.acquire(blocking=False)
            _remove(marker.parent, lock)


def stage_has_rival(staged: Path) -> bool:
    """Whether another scratch folder beside this file's holds one of the same name."""
    others = set(staged.parent.parent.glob(f"{_PREFIX}*/locked")) - {staged.with_name("locked")}
    return any(os.path.lexists(marker.with_name(staged.name)) for marker in others)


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
