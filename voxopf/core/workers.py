"""This module checks and watches the workers of a dask.distributed cluster."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING, Any

from voxopf.core.errors import VoxopfError, log

if TYPE_CHECKING:
    from distributed import Client

_WATCH_SECONDS = 2.0
_UNSEEN = (
    "{}: the cluster's workers cannot see this; keep the scans, the output folder and any "
    "--scratch on a disk that they share"
)


def is_client(scheduler: object) -> bool:
    return isinstance(scheduler, getattr(sys.modules.get("distributed"), "Client", ()))


def out_of_reach(path: Path) -> VoxopfError:
    return VoxopfError(_UNSEEN.format(path))


def guard(paths: Sequence[Path]) -> Callable[..., tuple[str, Any]]:
    """Return a function that checks a worker, and then calls any pickled function that it is given.

    It returns what is wrong with the worker, or else "" and that function's value. It is a closure
    and so travels whole, which lets it run where voxopf is missing or of another version.
    """
    version = sys.modules["voxopf"].__version__
    refusals = {str(p.absolute()): _UNSEEN.format(p) for p in paths}

    def guarded(pickled: bytes = b"", *arguments: object) -> tuple[str, Any]:
        import importlib.util
        import os
        import pickle

        found = "no voxopf"
        if importlib.util.find_spec("voxopf"):
            found = "voxopf " + getattr(importlib.import_module("voxopf"), "__version__", "")
        if found != f"voxopf {version}":
            return (
                f"a worker of the cluster has {found}; install voxopf {version} on them all",
                None,
            )
        for path, refusal in refusals.items():
            if not os.path.exists(path):  # noqa: PTH110
                return refusal, None
        return "", pickle.loads(pickled)(*arguments) if pickled else None

    return guarded


def check_workers(client: "Client", paths: Sequence[Path]) -> None:
    """Refuse a cluster if a worker has another version, or cannot see one of the ``paths``."""
    for answer in client.run(guard(paths), on_error="ignore").values():  # A worker may be dying.
        if problem := answer[0]:
            raise VoxopfError(problem)


@contextmanager
def watched(client: "Client") -> Iterator[None]:
    """Warn once each time that the cluster loses its last worker."""
    ended = Event()

    def watch() -> None:
        had_workers = True
        while not ended.wait(_WATCH_SECONDS):
            with suppress(OSError, RuntimeError):  # The client may be closing.
                if not (has_workers := bool(client.nthreads())) and had_workers:
                    log.warning("The cluster has no worker left; waiting for one.")
                had_workers = has_workers

    Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
