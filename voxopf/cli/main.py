"""The commands. They import the library only when they run, so that help is instant."""

import os
import signal
import sys
from collections.abc import Sequence

import click

from voxopf.cli import bids, change, console, data, fsl_fast, inspect, learn, segment, view
from voxopf.cli.parsing import with_version
from voxopf.core.errors import UsageError, VoxopfError, one_line

_INTERRUPTED = 128 + signal.SIGINT


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the commands with the most used first, and not in alphabetical order."""
        return [*self.commands]

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            return _INTERRUPTED


@with_version
@click.group(
    cls=_Commands,
    commands=[
        *(segment.segment, change.change, learn.train, inspect.evaluate, inspect.info, bids.bids),
        *(fsl_fast.fast, view.view, learn.compare, data.demo, data.phantom, data.fetch),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
def app() -> None:
    """Label each voxel of a brain MR volume as CSF, grey matter or white matter.

    \b
    voxopf demo                      try it, with no download
    voxopf segment T1.nii.gz -o out  a scan of your own, with no labels
    """


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit status."""
    try:
        with console.messages():
            return app(list(arguments) or ["--help"], "voxopf", standalone_mode=False) or 0
    except click.ClickException as error:
        console.notice(f"error: {error.format_message().rstrip('.')}; see --help")
        return 2
    except (VoxopfError, OSError, MemoryError, UnicodeError) as error:
        console.notice(f"error: {one_line(error)}")
        return 2 if isinstance(error, UsageError) else 1


def run_process() -> int:
    """Run this process's own command line, and return its exit status."""
    # The runner's threads use all the cores, so BLAS's threads would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    return run(sys.argv[1:])
