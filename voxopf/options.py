"""A job's options, each with its one default. Quick to import, for the command line's sake."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Integral

from voxopf.core import limits
from voxopf.core.errors import UsageError
from voxopf.io import schemes

MASKS = ("auto", "nonzero", "extract", "truth", "none")
MASK = "auto"
CHUNK = 128

_CHOICES = {
    "method": ("paper", "standard", "context"),
    "classifier": ("opf", "svm", "forest"),
    "kernel": ("rbf", "linear", "poly"),
    "zero_label": ("unlabelled", "background"),
    "priors": ("auto", "on", "off"),
    "convention": ("appearance", "anatomy"),
    "format": ("nifti", "zarr"),
}
_RANGES = {
    "z1": (2, limits.SAMPLES),
    "z2": (0, limits.SAMPLES),
    "iterations": (0, 1000),
    "seed": (0, 2**63 - 1),
    "chunk": (1, limits.EDGE),
    "threads": (1, 4096),
}


def check(name: str, value: object) -> None:
    """Refuse a value that the option ``name`` cannot have. None stands for its default."""
    if value is not None and name in _CHOICES and value not in _CHOICES[name]:
        raise UsageError(f"{name} cannot be {value!r}; use {', '.join(_CHOICES[name])}")
    if value is not None and name in _RANGES:
        least, most = _RANGES[name]
        if not isinstance(value, Integral) or not least <= int(value) <= most:
            raise UsageError(f"{name} cannot be {value!r}; use a whole number, {least} to {most:,}")
    if value is not None and name.endswith("_scheme"):
        schemes.parse(str(value))


class _Checked:
    def __post_init__(self) -> None:
        for field in fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            check(field.name, value)
            if hasattr(value, "item"):  # A NumPy scalar, which JSON cannot hold.
                object.__setattr__(self, field.name, value.item())


@dataclass(frozen=True)
class Training(_Checked):
    """How a model is trained."""

    method: str = "standard"
    classifier: str = "opf"
    kernel: str = "rbf"
    zero_label: str = "unlabelled"
    z1: int | None = None
    z2: int | None = None
    iterations: int = 10
    seed: int = 0
    label_scheme: str | None = None


@dataclass(frozen=True)
class Settings(_Checked):
    """All that decides a job's outputs, apart from its files."""

    training: Training = Training()
    tissues: tuple[str, ...] | None = None
    truth_scheme: str | None = None
    probabilities: bool = False
    pve: bool = False
    save_corrected: bool = False
    report: bool = False
    format: str = "nifti"
    bids_order: bool = False
    priors: str = "auto"
    convention: str = "appearance"
    structures: bool = False
    masks: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.priors == "off" and self.anatomy_needed_for:
            raise UsageError(f"{self.anatomy_needed_for} needs anatomy; leave out --priors off")

    @property
    def anatomy_needed_for(self) -> str:
        """The flags that cannot be honoured without anatomy."""
        flags = {
            "--convention anatomy": self.convention == "anatomy",
            "--structures": self.structures,
            "--masks": self.masks,
        }
        return " and ".join(flag for flag, given in flags.items() if given)


@dataclass(frozen=True)
class Scanner:
    """How a phantom is imaged. ``noise`` and ``bias`` are percentages, as BrainWeb defines them."""

    noise: float = 3.0
    bias: float = 20.0
    contrast: Sequence[float] = (0.28, 0.74, 1.0)
    stripped: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if not (0 <= self.noise <= 100 and 0 <= self.bias <= 150 and self.seed >= 0):
            raise UsageError("noise runs from 0 to 100 %, bias from 0 to 150 %, and seeds from 0")
        if len(self.contrast) != 3 or not all(0 <= signal <= 4 for signal in self.contrast):
            raise UsageError("contrast takes the signals of CSF, GM and WM, each from 0 to 4")


def parse_tissues(tissues: str | Sequence[str] | None) -> tuple[str, ...] | None:
    """From ``"gm,wm"`` or a list of names."""
    if tissues is None:
        return None
    parts = tissues.split(",") if isinstance(tissues, str) else tissues
    names = {schemes.class_name(part) for part in parts if part.strip()}
    if not names:
        raise UsageError("tissues is empty; name some, as in gm,wm")
    return tuple(sorted(names))


def select(wanted: tuple[str, ...] | None, known: tuple[str, ...], owner: str) -> tuple[str, ...]:
    """Those of ``known`` that are ``wanted``, in their own order."""
    for name in wanted or ():
        if name not in known:
            raise UsageError(f"{owner} has no class '{name}'; it has {', '.join(known)}")
    return tuple(name for name in known if wanted is None or name in wanted)


def output_codes(codes: dict[str, int], bids_order: bool) -> dict[str, int]:
    """A model's codes, or BIDS's own if its classes are all tissues."""
    if bids_order and {*codes} <= {*schemes.BIDS, schemes.BACKGROUND}:
        return {name: schemes.BIDS.get(name, 0) for name in codes}
    return codes
