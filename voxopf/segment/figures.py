"""How a figure is declared, and the figures of every result."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from voxopf.io.schemes import TISSUES

SUMMARY = "summary.tsv"
TISSUE = "Tissue"
_TAKEN = ("icv_ml", "brain_ml", "lesions_ml", "excluded_ml")
"""Columns that a user's class of such a name must not have."""


@dataclass(frozen=True)
class Figure:
    """A number in the record or, if it is given ``by`` something, a number for each name.

    Attributes
    ----------
    meaning
        A sentence for the tables' sidecars. ``{}`` stands for a name.
    digits
        Those shown after the point. None is for a word that says how a number came about.
    column, table
        Where a cohort's tables have it, if they do. ``{}`` stands for a name.
    names
        Those that always get a column. By default, those that some record has.
    leads
        Its columns stand before the notes. A new figure's go last, so as to move no other.
    is_shown
        Whether the terminal and the top of a page show it. The tables always have it.
    derive
        Finds it in a record, if it does not stand there under its ``key``.
    """

    key: str
    title: str
    unit: str
    digits: int | None
    column: str = ""
    by: str = ""
    table: str = SUMMARY
    names: tuple[str, ...] = ()
    leads: bool = False
    derive: Callable[[Mapping[str, Any]], Any] | None = None
    meaning: str = ""
    is_shown: bool = True

    def value(self, record: Mapping[str, Any]) -> Any:
        return self.derive(record) if self.derive else record.get(self.key)

    def _column(self, name: str) -> str:
        column = self.column.format(name)
        return f"class_{column}" if name and column.lower() in _TAKEN else column

    def cells(self, record: Mapping[str, Any]) -> dict[str, float | str | None]:
        """By column."""
        value = self.value(record)
        values = dict.fromkeys(self.names) | (value or {}) if self.by else {"": value}
        return {
            self._column(n): round(v, 4) if isinstance(v, float) else v for n, v in values.items()
        }

    def described(self, record: Mapping[str, Any]) -> dict[str, dict[str, str]]:
        """Its columns, as a BIDS sidecar has them."""
        names = [*self.names, *(self.value(record) or ())] if self.by else [""]
        return {
            self._column(name): {
                "LongName": f"{self.title}: {name}" if name else self.title,
                "Description": self.meaning.format(name) or self.title,
            }
            | ({"Units": self.unit} if self.unit else {})
            for name in names
        }

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def text(self, value: float | str | None) -> str:
        if value is None:
            return "n/a"
        return str(value) if self.digits is None else f"{value:,.{self.digits}f}"


def _of_icv(record: Mapping[str, Any]) -> dict[str, float]:
    icv, volumes = record.get("icv_ml"), record.get("volumes_ml", {})
    return {name: volumes[name] / icv for name in TISSUES if icv and name in volumes}


def _brain(record: Mapping[str, Any]) -> float | None:
    volumes = record.get("volumes_ml", {})
    return volumes["GM"] + volumes["WM"] if {"GM", "WM"} <= volumes.keys() else None


def _channels(record: Mapping[str, Any]) -> str | None:
    """Before 0.4 a record did not name its contrasts."""
    unnamed = ["unnamed"] * len(record.get("channels", [1] * ("volumes_ml" in record)))
    return "+".join(record.get("contrasts", unnamed)) or None


def _convention(record: Mapping[str, Any]) -> str | None:
    """Before 0.5 only the settings named it, and version 0.1 had only one."""
    if "settings" not in record:
        return None
    return record.get("convention") or record["settings"].get("convention", "appearance")


def _voxel_size(record: Mapping[str, Any]) -> str | None:
    return " x ".join(f"{edge:.3g}" for edge in record.get("qc", {}).get("voxel_mm", ())) or None


def _quality(key: str, digits: int, meaning: str) -> Figure:
    name = key.upper()
    figure = Figure(key, name, "", digits, name, meaning=meaning)
    return replace(figure, derive=lambda record: record.get("qc", {}).get(key))


def _word(key: str, title: str, meaning: str, derive: Any = None) -> Figure:
    return Figure(key, title, "", None, key, derive=derive, meaning=meaning)


_by_tissue = partial(Figure, by=TISSUE, leads=True)
VOLUMES = _by_tissue(
    "volumes_ml", "Volume", "mL", 1, "{}_ml", meaning="The voxels labelled {}, by the convention."
)
DICE = _by_tissue("dice", "Dice", "", 4, "dice_{}", meaning="The overlap of {} with the truth.")
UNSEEN_DICE = replace(
    DICE,
    key="dice_unseen",
    title="Unseen Dice",
    column="dice_unseen_{}",
    meaning="The overlap of {} with the truth, without the voxels that were trained on.",
)
ICV = Figure(
    "icv_ml",
    "Intracranial volume",
    "mL",
    0,
    "ICV_ml",
    meaning="All inside the skull. Missing for a scan that is stripped or cut off.",
)
OF_ICV = Figure(
    "of_icv",
    "Of the ICV",
    "",
    3,
    "{}_of_ICV",
    TISSUE,
    names=TISSUES,
    derive=_of_icv,
    meaning="The volume of {} over the intracranial volume.",
)
QUALITY = (
    _quality("cnr", 1, "The contrast between GM and WM over their noise. Higher is better."),
    _quality("cjv", 2, "The spreads of GM and WM over their contrast. Lower is better."),
    _quality("snr", 1, "Signal over noise, as a mean over the three tissues. Higher is better."),
)
_in_ml = partial(Figure, unit="mL", digits=1)
BRAIN = _in_ml("brain_ml", "Brain", column="brain_ml", derive=_brain, meaning="GM and WM together.")
EXCLUDED = _in_ml(
    "excluded_ml",
    "Excluded",
    column="excluded_ml",
    meaning="What --exclude, or a mass or cavity, took out of the mask. It is in no tissue.",
)
CONVENTION = _word(
    "convention",
    "Convention",
    "appearance: a voxel is the tissue that it looks like. anatomy: as experts label. "
    "trained: as in the labels that the model was trained on.",
    _convention,
)
CHANNELS = _word("channels", "Channels", "The contrasts of the scan and its channels.", _channels)
VERSION = _word(
    "version", "Version", "Of voxopf.", lambda record: record.get("versions", {}).get("voxopf")
)
VOXEL_SIZE = _word("voxel_mm", "Voxel size", "The voxels' edges in mm, by the header.", _voxel_size)
RESOLUTION = Figure(
    "resolution_mm",
    "Resolution",
    "mm",
    1,
    "resolution_mm",
    derive=lambda record: record.get("qc", {}).get("resolution_mm"),
    meaning="The width of the sharpest borders along the coarsest axis, measured in the image. "
    "A sharp scan of 1 mm has about 1.7.",
)


class Shown(NamedTuple):
    """A record's figures as text: a table by tissue, a line for each lone number, the rest."""

    headings: list[str]
    rows: list[list[str]]
    lines: list[str]
    others: dict[Figure, dict[str, float]]


def shown(figures: Iterable[Figure], record: Mapping[str, Any]) -> Shown:
    values = {f: value for f in figures if f.is_shown and (value := f.value(record)) is not None}
    by_tissue = {figure: value for figure, value in values.items() if figure.by == TISSUE}
    names = dict.fromkeys(name for value in by_tissue.values() for name in value)
    return Shown(
        [TISSUE, *(figure.heading for figure in by_tissue)],
        [[n, *(figure.text(value.get(n)) for figure, value in by_tissue.items())] for n in names],
        [f"{f.title}: {f.text(value)} {f.unit}".strip() for f, value in values.items() if not f.by],
        {figure: value for figure, value in values.items() if figure.by not in ("", TISSUE)},
    )
