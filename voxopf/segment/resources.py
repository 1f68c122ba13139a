"""This module holds what a job runs on: a runner, a chunk size and a scratch folder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from voxopf.core.parallel import Progress, Runner, open_runner
from voxopf.io.scratch import Scratch
from voxopf.io.stores import fit_in_memory
from voxopf.io.volume import Volume
from voxopf.options import Running


@dataclass(frozen=True)
class Resources:
    """``lazy`` says that the chunks are classified later, perhaps on other machines."""

    runner: Runner = field(default_factory=Runner)
    chunk: int = Running.chunk
    scratch: Path | None = None
    lazy: bool = False

    def check_reach(self, volumes: Sequence[Volume], file_format: str) -> None:
        """Check that a cluster's workers can read the volumes and write large maps themselves."""
        paths = (getattr(v.data, name, None) for v in volumes for name in ("source", "path"))
        self.runner.check_reach([path for path in paths if isinstance(path, Path)])
        if self.runner.scheduler and not fit_in_memory([volumes[0].grid], file_format):
            with Scratch(self.scratch) as probe:
                self.runner.check_reach([probe])


@contextmanager
def open_resources(
    running: Running, progress: Progress | None = None, folder: Path | None = None
) -> Iterator[Resources]:
    """Yield resources, then close any scheduler connection. ``folder`` is the default scratch."""
    scratch = Path(running.scratch).expanduser() if running.scratch else folder
    with open_runner(running.threads, running.scheduler, progress) as runner:
        yield Resources(runner, running.chunk, scratch)
