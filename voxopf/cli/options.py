"""The options that several commands share, and what their values become."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from voxopf import options
from voxopf.cli import console
from voxopf.cli.parsing import PATH, Option, whole_number
from voxopf.core.errors import UsageError
from voxopf.options import Running, Settings, Training

if TYPE_CHECKING:
    from voxopf.segment.resources import Resources


def flags(
    *names: str,
    but: tuple[str, ...] = (),
    kinds: tuple[type[options.Options], ...] = (Settings, Training, Running),
    **how: Any,
) -> list[Option]:
    """Return Click options for the named settings, or else for all settings ``but`` some."""
    made = []
    for kind in kinds:
        for name, declared in kind.declarations().items():
            if (name in names) if names else (name not in but):
                choices = f": {', '.join(declared.choices)}" if declared.choices else ""
                own = {"default": getattr(kind, name), "type": declared.between and whole_number}
                own |= {"multiple": True, "type": PATH} if declared.is_file else {}
                made.append(
                    Option(
                        options.flag(name),
                        declared.metavar,
                        f"{declared.help}{choices}.",
                        declared.section,
                        **own | how,
                    )
                )
    return made


def input_file(flag: str, metavar: str, text: str, **how: Any) -> Option:
    return Option(flag, metavar, text, "Inputs", type=PATH, **how)


LEARNING = ("zero_label", "kernel", "z1", "z2", "iterations", "seed")
MASK_HELP = "auto, nonzero, extract, truth, none, or a file."

FOLDER = Option(
    "--output -o", "DIR", "The folder to write into.", "Outputs", type=PATH, required=True
)
OVERWRITE = Option("--overwrite", None, "Replace what is there.", "Outputs")
JSON = Option("--json", None, "Print JSON.", "Outputs", name="as_json")
CONTRASTS = Option(
    "--contrasts",
    "NAMES",
    "What the scan and its channels are: T1w, T2w, FLAIR or PDw.",
    "Inputs",
)
SERIES = Option(
    "--series", "N", "The series of each DICOM folder, as in 5,7.", "Inputs", multiple=True
)
MASK = Option("--mask", "KIND|FILE", MASK_HELP, "Inputs", default=options.MASK)


def mask(text: str) -> str | Path:
    if text.isalpha() and text not in options.MASKS and not Path(text).exists():
        raise UsageError(f"mask cannot be '{text}'; use {MASK_HELP.rstrip('.')}")
    return text if text in options.MASKS else Path(text)


@contextmanager
def resources(values: Mapping[str, Any], folder: Path | None = None) -> Iterator["Resources"]:
    """Yield a job's resources, with a progress bar. ``folder`` is the default for --scratch."""
    from voxopf.segment.resources import open_resources

    with (
        console.progress() as progress,
        open_resources(Running.of(values), progress, folder) as opened,
        ThreadPoolExecutor(1) as spare,
    ):
        if opened.runner.threads > 1:  # Import Numba while the scan is read, which needs no kernel.
            spare.map(import_module, ("voxopf.core.compiling", "rich.table"))
        yield opened
