"""The settings of a job, and the methods that they name."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from voxopf import limits
from voxopf.errors import UsageError
from voxopf.features.recipe import Recipe
from voxopf.io import schemes
from voxopf.opf.rivals import KERNELS

MASKS = ("auto", "nonzero", "extract", "truth", "none")
CHUNK = 128


@dataclass(frozen=True)
class Method:
    """Data that the one pipeline reads.

    ``metric`` holds the layer widths of a learned metric, if there is one. With ``phantom``, the
    method can make up for labels that are sparse.
    """

    recipe: Recipe
    rule: str
    z1: int
    z2: int
    metric: tuple[int, ...] = ()
    phantom: bool = False


METHODS = {
    "paper": Method(Recipe(corrected=False, weight=1.0), "swap", 10_000, 100_000),
    "standard": Method(Recipe(), "edit", 30_000, 400_000, phantom=True),
    "context": Method(
        Recipe(weight=1.0, scales=(2.0, 4.0, 8.0), offsets=(2.0, 5.0, 11.0)),
        "edit",
        60_000,
        1_000_000,
        metric=(96, 64, 3),
    ),
}

_CHOICES: dict[str, tuple[str, ...]] = {
    "method": tuple(METHODS),
    "classifier": ("opf", "svm", "forest"),
    "kernel": KERNELS,
    "zero_label": ("unlabelled", "background"),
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


def check(name: str, value: Any) -> None:
    """Refuse a value that the option ``name`` cannot have. None stands for its default."""
    if value is not None and name in _CHOICES and value not in _CHOICES[name]:
        raise UsageError(f"{name} cannot be {value!r}; use {', '.join(_CHOICES[name])}")
    if value is not None and name in _RANGES:
        least, most = _RANGES[name]
        if not isinstance(value, int | np.integer) or not least <= value <= most:
            raise UsageError(f"{name} cannot be {value!r}; use a whole number, {least} to {most:,}")
    if value is not None and name.endswith("_scheme"):
        schemes.parse(value)


class _Checked:
    def __post_init__(self) -> None:
        for field in fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            check(field.name, value)
            if isinstance(value, np.generic):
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

    training: Training
    tissues: tuple[str, ...] | None = None
    truth_scheme: str | None = None
    probabilities: bool = False
    pve: bool = False
    save_corrected: bool = False
    report: bool = False
    format: str = "nifti"
    bids_order: bool = False


def parse_tissues(tissues: Any) -> tuple[str, ...] | None:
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
