"""The options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option
from typer.models import OptionInfo

from voxopf import __version__
from voxopf.cli import console
from voxopf.core.errors import UsageError
from voxopf.options import CHUNK, MASKS

if TYPE_CHECKING:
    from voxopf.segment.resources import Resources


def _option(panel: str, metavar: str | None, text: str, *names: str) -> OptionInfo:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"voxopf {__version__}")
        raise Exit


Version = Annotated[
    bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
]

_SCHEMES = 'fast, bids, brainweb, freesurfer and others, or a list such as "1=CSF,2=GM,3=WM".'
MASK_HELP = "auto, nonzero, extract, truth, none, or a file."

Folder = Annotated[Path, _option("Outputs", "DIR", "The folder to write into.", "--output", "-o")]
Probabilities = Annotated[
    bool, _option("Outputs", None, "Write a probability map for each class.", "--probabilities")
]
Pve = Annotated[bool, _option("Outputs", None, "Write partial-volume fractions.", "--pve")]
SaveCorrected = Annotated[
    bool, _option("Outputs", None, "Write the corrected image and its bias.", "--save-corrected")
]
Report = Annotated[bool, _option("Outputs", None, "Write an HTML page a scan.", "--report")]
Format = Annotated[str, _option("Outputs", "KIND", "nifti or zarr.")]
Overwrite = Annotated[bool, _option("Outputs", None, "Replace what is there.", "--overwrite")]
Json = Annotated[bool, _option("Outputs", None, "Print JSON.", "--json")]

Model = Annotated[Path | None, _option("Inputs", "FILE", "A model from 'voxopf train'.")]
Mask = Annotated[str, _option("Inputs", "KIND|FILE", MASK_HELP)]
Exclude = Annotated[Path | None, _option("Inputs", "MASK", "A lesion or cavity to leave out.")]
Priors = Annotated[str, _option("Anatomy", "WHEN", "Use anatomy: auto, on or off.")]
Convention = Annotated[
    str, _option("Anatomy", "KIND", "appearance, as in FAST; or anatomy, as experts label.")
]
Structures = Annotated[bool, _option("Anatomy", None, "Write a map of structures.", "--structures")]
Masks = Annotated[bool, _option("Anatomy", None, "Write masks for fMRI.", "--masks")]
Tissues = Annotated[str | None, _option("Inputs", "NAMES", "Only these classes, as in gm,wm.")]
LabelScheme = Annotated[str | None, _option("Inputs", "SCHEME", f"The labels' codes: {_SCHEMES}")]
TruthScheme = Annotated[str | None, _option("Inputs", "SCHEME", "The same for the truth.")]

Method = Annotated[str, _option("Training", "NAME", "standard, paper or context.")]
Classifier = Annotated[str, _option("Training", "NAME", "opf, svm or forest.")]
Kernel = Annotated[str, _option("Training", "NAME", "The SVM's: rbf, linear or poly.")]
ZeroLabel = Annotated[
    str, _option("Training", "KIND", "What 0 means inside the mask: unlabelled or background.")
]
Z1 = Annotated[int | None, _option("Training", "N", "Samples to train on.")]
Z2 = Annotated[int | None, _option("Training", "N", "Samples to learn from.")]
Iterations = Annotated[int, _option("Training", "N", "Rounds of learning; 0 for none.")]
Seed = Annotated[int, _option("Training", "N", "Decides every random choice.")]

Chunk = Annotated[int, _option("Running", "N", "A chunk's edge, in voxels.")]
Threads = Annotated[int | None, _option("Running", "N", "Threads; by default, one a core.")]
Scheduler = Annotated[str | None, _option("Running", "ADDRESS", "A Dask scheduler to run on.")]
Scratch = Annotated[
    Path | None, _option("Running", "DIR", "For large volumes' temporary files; else the output's.")
]


def mask(text: str) -> str | Path:
    if text.isalpha() and text not in MASKS and not Path(text).exists():
        raise UsageError(f"mask cannot be '{text}'; use {MASK_HELP.rstrip('.')}")
    return text if text in MASKS else Path(text)


@contextmanager
def resources(
    threads: int | None,
    scratch: Path | None = None,
    chunk: int = CHUNK,
    scheduler: str | None = None,
) -> Iterator["Resources"]:
    """With a progress bar, and the kernels on their way."""
    from voxopf.cli import warming
    from voxopf.segment.resources import open_resources

    with (
        console.progress() as progress,
        open_resources(threads, scratch, chunk, scheduler, progress) as opened,
        warming.kernels_meanwhile() if opened.runner.threads > 1 else nullcontext(),
    ):
        yield opened
