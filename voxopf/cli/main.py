"""The commands. They import the library only when they run, so that help is instant."""

import gc
import os
import signal
import sys
from collections.abc import Sequence

import click

from voxopf.cli import bids, console, data, fsl_fast, inspect, learn, segment, view
from voxopf.cli.parsing import with_version
from voxopf.core.errors import UsageError, VoxopfError, one_line

_INTERRUPTED = 128 + signal.SIGINT


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """The most used first, not by the alphabet."""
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
        *(segment.segment, learn.train, inspect.evaluate, inspect.info, bids.bids, fsl_fast.fast),
        *(view.view, learn.compare, data.demo, data.phantom, data.fetch),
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


def _postpone_collecting() -> None:
    """Imports make a great many objects and little garbage, so searching them is wasted."""
    usual = gc.get_threshold()
    gc.set_threshold(400_000)
    gc.callbacks.append(lambda *_: gc.set_threshold(*usual))


def _keep_freed_memory() -> None:
    """glibc reuses blocks up to the largest that was ever freed, if that was under 32 MiB.

    Others go back to the system, which has to clear their pages again for the next chunk.
    """
    bytes(31 * 2**20)


def run_process() -> int:
    """The same, as all that this process does."""
    # The runner owns the cores. BLAS's threads would only spin beside its own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _postpone_collecting()
    _keep_freed_memory()
    sys.setswitchinterval(2e-4)  # Or a thread waits 5 ms after each kernel while another imports.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = run(sys.argv[1:])
    gc.freeze()  # Spares the last collection.
    return status
