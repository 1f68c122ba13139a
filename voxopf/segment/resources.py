"""The means that a job runs on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from voxopf.core.parallel import Progress, Runner, connected, cores
from voxopf.io.images import PathLike
from voxopf.options import CHUNK, check


@dataclass(frozen=True)
class Resources:
    """How a job is run. None of it changes a result.

    ``lazy`` says that the chunks are classified later, perhaps on other machines.
    """

    runner: Runner = field(default_factory=Runner)
    chunk: int = CHUNK
    scratch: Path | None = None
    lazy: bool = False

    def __post_init__(self) -> None:
        check("chunk", self.chunk)
        check("threads", self.runner.threads)


@contextmanager
def open_resources(
    threads: int | None,
    scratch: PathLike | None,
    chunk: int = CHUNK,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Iterator[Resources]:
    """From the user's options. A connection to the ``scheduler`` ends with the block."""
    with connected(scheduler) as client:
        runner = Runner(cores() if threads is None else threads, client, progress)
        yield Resources(runner, chunk, None if scratch is None else Path(scratch))
