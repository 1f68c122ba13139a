"""The options that several commands share, and what their values become."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from voxopf import options
from voxopf.cli import console
from voxopf.cli.parsing import PATH, Option, whole_number
from voxopf.core.errors import UsageError
from voxopf.options import Settings, Training, parse_tissues

if TYPE_CHECKING:
    from voxopf.segment.resources import Resources

Flags = Mapping[str, Any]
"""The values of a command's options, by their names in Python."""


def _setting(flag: str, metavar: str | None, text: str, section: str, **how: Any) -> Option:
    """An option that is named for a field of :class:`Settings` or :class:`Training`."""
    name = flag.removeprefix("--").replace("-", "_")
    default = getattr(Training if hasattr(Training, name) else Settings, name)
    return Option(flag, metavar, text, section, default=default, **how)


def input_file(flag: str, metavar: str, text: str, **how: Any) -> Option:
    return Option(flag, metavar, text, "Inputs", type=PATH, **how)


_SCHEMES = 'fast, bids, brainweb, freesurfer and others, or a list such as "1=CSF,2=GM,3=WM".'
MASK_HELP = "auto, nonzero, extract, truth, none, or a file."

FOLDER = Option(
    "--output -o", "DIR", "The folder to write into.", "Outputs", type=PATH, required=True
)
PVE = _setting("--pve", None, "Write partial-volume fractions.", "Outputs")
EXTRAS = (
    _setting("--probabilities", None, "Write a probability map for each class.", "Outputs"),
    PVE,
    _setting("--save-corrected", None, "Write the corrected image and its bias.", "Outputs"),
    _setting("--report", None, "Write an HTML page a scan.", "Outputs"),
)
FORMAT = _setting("--format", "KIND", "nifti or zarr.", "Outputs")
OVERWRITE = Option("--overwrite", None, "Replace what is there.", "Outputs")
JSON = Option("--json", None, "Print JSON.", "Outputs", name="as_json")

MODEL = input_file("--model", "FILE", "A model from 'voxopf train'.")
MASK = Option("--mask", "KIND|FILE", MASK_HELP, "Inputs", default=options.MASK)
TISSUES = _setting("--tissues", "NAMES", "Only these classes, as in gm,wm.", "Inputs")
LABEL_SCHEME = _setting("--label-scheme", "SCHEME", f"The labels' codes: {_SCHEMES}", "Inputs")
TRUTH_SCHEME = _setting("--truth-scheme", "SCHEME", "The same for the truth.", "Inputs")

PRIORS = _setting("--priors", "WHEN", "Use anatomy: auto, on or off.", "Anatomy")
ANATOMY = (
    PRIORS,
    _setting(
        "--convention", "KIND", "appearance, as in FAST; or anatomy, as experts label.", "Anatomy"
    ),
    _setting("--structures", None, "Write a map of structures.", "Anatomy"),
    _setting("--masks", None, "Write masks for fMRI.", "Anatomy"),
)

METHOD_HELP = "standard, paper or context."
METHOD = _setting("--method", "NAME", METHOD_HELP, "Training")
CLASSIFIER = _setting("--classifier", "NAME", "opf, svm or forest.", "Training")
ZERO_LABEL = _setting(
    "--zero-label", "KIND", "What 0 means inside the mask: unlabelled or background.", "Training"
)
LEARNING = (
    _setting("--kernel", "NAME", "The SVM's: rbf, linear or poly.", "Training"),
    _setting("--z1", "N", "Samples to train on.", "Training", type=whole_number),
    _setting("--z2", "N", "Samples to learn from.", "Training", type=whole_number),
    _setting("--iterations", "N", "Rounds of learning; 0 for none.", "Training", type=whole_number),
    _setting("--seed", "N", "Decides every random choice.", "Training", type=whole_number),
)

THREADS = Option("--threads", "N", "Threads; by default, one a core.", "Running", type=whole_number)
SCRATCH = Option(
    "--scratch",
    "DIR",
    "For large volumes' temporary files; else the output's.",
    "Running",
    type=PATH,
)
RUNNING = (
    Option(
        "--chunk",
        "N",
        "A chunk's edge, in voxels.",
        "Running",
        type=whole_number,
        default=options.CHUNK,
    ),
    THREADS,
    Option("--scheduler", "ADDRESS", "A Dask scheduler to run on.", "Running"),
    SCRATCH,
)


def settings(flags: Flags) -> Settings:
    """What a command has no option for keeps its default."""

    def given(kind: type) -> dict[str, Any]:
        return {field.name: flags[field.name] for field in fields(kind) if field.name in flags}

    chosen = given(Settings)
    chosen["tissues"] = parse_tissues(flags.get("tissues"))
    return Settings(Training(**given(Training)), **chosen)


def mask(text: str) -> str | Path:
    if text.isalpha() and text not in options.MASKS and not Path(text).exists():
        raise UsageError(f"mask cannot be '{text}'; use {MASK_HELP.rstrip('.')}")
    return text if text in options.MASKS else Path(text)


@contextmanager
def resources(flags: Flags, folder: Path | None = None) -> Iterator["Resources"]:
    """With a progress bar, and the kernels on their way. ``folder`` stands in for --scratch."""
    from voxopf.cli import warming
    from voxopf.segment.resources import open_resources

    threads, scratch = flags.get("threads"), flags.get("scratch") or folder
    chunk, scheduler = flags.get("chunk", options.CHUNK), flags.get("scheduler")
    with (
        console.progress() as progress,
        open_resources(threads, scratch, chunk, scheduler, progress) as opened,
        warming.kernels_meanwhile() if opened.runner.threads > 1 else nullcontext(),
    ):
        yield opened
