"""The means that a job runs on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from voxopf.core.parallel import Progress, Runner, open_runner
from voxopf.options import Running


@dataclass(frozen=True)
class Resources:
    """``lazy`` says that the chunks are classified later, perhaps on other machines."""

    runner: Runner = field(default_factory=Runner)
    chunk: int = Running.chunk
    scratch: Path | None = None
    lazy: bool = False


@contextmanager
def open_resources(
    running: Running, progress: Progress | None = None, folder: Path | None = None
) -> Iterator[Resources]:
    """``folder`` stands in for ``scratch``. A connection to a scheduler ends with the block."""
    scratch = Path(running.scratch).expanduser() if running.scratch else folder
    with open_runner(running.threads, running.scheduler, progress) as runner:
        yield Resources(runner, running.chunk, scratch)
