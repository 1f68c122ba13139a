"""This module defines how a measure is declared, and declares the measures of every result."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from voxopf.labels.schemes import TISSUES

SUMMARY = "summary.tsv"
TISSUE = "Tissue"
_TAKEN = ("icv_ml", "brain_ml", "lesions_ml", "excluded_ml")
"""These column names are reserved, so a user's class of such a name gets a prefix."""


class Mixture(NamedTuple):
    """Results that differ in ``name`` have ``affected`` values, and ``mend`` says what to do."""

    name: str
    affected: str = "figures"
    mend: str = "make them alike, with --overwrite"


@dataclass(frozen=True)
class Measure:
    """A measure is a number in the record or, if ``by`` is set, a number for each name.

    Attributes
    ----------
    meaning
        This sentence goes into the tables' sidecars. ``{}`` stands for a name.
    in_record
        This sentence describes the record's key, if that holds more than the measure's values.
    digits
        This many decimals are shown. None marks a word that says how a number came about.
    column, table
        These place the measure in a cohort's tables, if it is there. ``{}`` stands for a name.
    names
        These names always get a column. By default, the names that some record has get one.
    leads
        If this is true, the columns stand beside the tissues' volumes, before all others.
    explains_missing
        This names what a result lacks if it has this measure, whose value gives the reason.
    must_match
        Results that differ in the measure cannot be compared, so a mixed folder is flagged.
    remark
        This function returns what a page says above the measure's table.
    is_shown
        If this is true, the terminal and a page's top show the measure. Tables have it anyway.
    derive
        This function finds the value in a record that does not hold it under ``key``.
    draw_names
        This function returns a PNG whose red channel numbers the ``names`` from 1, and whose green
        one is the light. A scan's page colours it by how the scan differs from its cohort.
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
    in_record: str = ""
    is_shown: bool = True
    explains_missing: str = ""
    must_match: Mixture | None = None
    remark: Callable[[Mapping[str, Any]], str] | None = None
    draw_names: Callable[[], bytes] | None = None

    def value(self, record: Mapping[str, Any]) -> Any:
        return self.derive(record) if self.derive else record.get(self.key)

    def _column(self, name: str) -> str:
        column = self.column.format(name)
        return f"class_{column}" if name and column.lower() in _TAKEN else column

    def cells(self, record: Mapping[str, Any]) -> dict[str, float | str | None]:
        """Return the measure's values in a record, by column."""
        value = self.value(record)
        values = dict.fromkeys(self.names) | (value or {}) if self.by else {"": value}
        return {
            self._column(n): round(v, 4) if isinstance(v, float) else v for n, v in values.items()
        }

    def described(self, record: Mapping[str, Any]) -> dict[str, dict[str, str]]:
        """Return what a BIDS sidecar says of the measure's columns."""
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
    return "+".join(record.get("contrasts", ())) or None


def _voxel_size(record: Mapping[str, Any]) -> str | None:
    return " x ".join(f"{edge:.3g}" for edge in record.get("qc", {}).get("voxel_mm", ())) or None


def _quality(key: str, digits: int, meaning: str) -> Measure:
    name = key.upper()
    measure = Measure(key, name, "", digits, name, meaning=meaning)
    return replace(measure, derive=lambda record: record.get("qc", {}).get(key))


def _word(key: str, title: str, meaning: str, derive: Any = None) -> Measure:
    return Measure(key, title, "", None, key, derive=derive, meaning=meaning)


_by_tissue = partial(Measure, by=TISSUE, leads=True)
VOLUMES = _by_tissue(
    "volumes_ml", "Volume", "mL", 1, "{}_ml", meaning="The volume of the voxels labelled {}."
)
DICE = _by_tissue("dice", "Dice", "", 4, "dice_{}", meaning="The overlap of {} with the truth.")
UNSEEN_DICE = replace(
    DICE,
    key="dice_unseen",
    title="Unseen Dice",
    column="dice_unseen_{}",
    meaning="The overlap of {} with the truth, without the voxels that were trained on.",
)
ICV = Measure(
    "icv_ml",
    "Intracranial volume",
    "mL",
    0,
    "ICV_ml",
    meaning="The volume inside the skull. It is missing if the scan is stripped or cut off.",
)
NO_ICV = Measure(
    "icv_missing", "", "", None, table="", is_shown=False, explains_missing="intracranial volume"
)
OF_ICV = Measure(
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
_in_ml = partial(Measure, unit="mL", digits=1)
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
)
CHANNELS = _word("channels", "Channels", "The contrasts of the scan and its channels.", _channels)
VERSION = _word(
    "version",
    "Version",
    "The version of voxopf that made the labels.",
    lambda record: record.get("versions", {}).get("voxopf"),
)
VOXEL_SIZE = _word("voxel_mm", "Voxel size", "The voxels' edges in mm, by the header.", _voxel_size)
RESOLUTION = Measure(
    "resolution_mm",
    "Resolution",
    "mm",
    1,
    "resolution_mm",
    derive=lambda record: record.get("qc", {}).get("resolution_mm"),
    meaning="The width of the sharpest borders along the coarsest axis, measured in the image. "
    "A sharp scan of 1 mm has about 1.7.",
)
OF_EVERY_SUMMARY = (
    *(OF_ICV, *QUALITY, BRAIN, EXCLUDED),
    *(CONVENTION, CHANNELS, VERSION, VOXEL_SIZE, RESOLUTION),
)
"""These are the summary's measures that a result's own page or printout does not list."""


class Shown(NamedTuple):
    """This holds a record's measures as text: a tissue table and lines. ``others`` is the rest."""

    headings: list[str]
    rows: list[list[str]]
    lines: list[str]
    others: dict[Measure, dict[str, float]]


def shown(measures: Iterable[Measure], record: Mapping[str, Any]) -> Shown:
    values = {f: value for f in measures if f.is_shown and (value := f.value(record)) is not None}
    by_tissue = {measure: value for measure, value in values.items() if measure.by == TISSUE}
    names = dict.fromkeys(name for value in by_tissue.values() for name in value)
    return Shown(
        [TISSUE, *(measure.heading for measure in by_tissue)],
        [[n, *(measure.text(value.get(n)) for measure, value in by_tissue.items())] for n in names],
        [f"{f.title}: {f.text(value)} {f.unit}".strip() for f, value in values.items() if not f.by],
        {measure: value for measure, value in values.items() if measure.by not in ("", TISSUE)},
    )
