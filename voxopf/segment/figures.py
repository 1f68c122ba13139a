"""How a figure is declared, and the figures of every result."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from voxopf.io.schemes import TISSUES

SUMMARY = "summary.tsv"
TISSUE = "Tissue"


@dataclass(frozen=True)
class Figure:
    """A number in the record or, if it is given ``by`` something, a number for each name.

    Attributes
    ----------
    digits
        Those shown after the point. None is for a word that says how a number came about.
    column, table
        Where a cohort's tables have it. ``{}`` stands for a name.
    names
        Those that always get a column. By default, those that some record has.
    leads
        Its columns stand before the notes. A new figure's go last, so as to move no other.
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

    def value(self, record: Mapping[str, Any]) -> Any:
        return self.derive(record) if self.derive else record.get(self.key)

    def cells(self, record: Mapping[str, Any]) -> dict[str, float | str | None]:
        """By column."""
        value = self.value(record)
        values = dict.fromkeys(self.names) | (value or {}) if self.by else {"": value}
        return {
            self.column.format(n): round(v, 4) if isinstance(v, float) else v
            for n, v in values.items()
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


def _quality(key: str, digits: int) -> Figure:
    name = key.upper()
    return Figure(key, name, "", digits, name, derive=lambda record: record.get("qc", {}).get(key))


VOLUMES = Figure("volumes_ml", "Volume", "mL", 1, "{}_ml", TISSUE, leads=True)
DICE = Figure("dice", "Dice", "", 4, "dice_{}", TISSUE, leads=True)
UNSEEN_DICE = Figure("dice_unseen", "Unseen Dice", "", 4, "dice_unseen_{}", TISSUE, leads=True)
ICV = Figure("icv_ml", "Intracranial volume", "mL", 0, "ICV_ml")
OF_ICV = Figure("of_icv", "Of the ICV", "", 3, "{}_of_ICV", TISSUE, names=TISSUES, derive=_of_icv)
QUALITY = (_quality("cnr", 1), _quality("cjv", 2), _quality("snr", 1))


class Shown(NamedTuple):
    """A record's figures as text: a table by tissue, a line for each lone number, the rest."""

    headings: list[str]
    rows: list[list[str]]
    lines: list[str]
    others: dict[Figure, dict[str, float]]


def shown(figures: Iterable[Figure], record: Mapping[str, Any]) -> Shown:
    values = {figure: value for figure in figures if (value := figure.value(record)) is not None}
    by_tissue = {figure: value for figure, value in values.items() if figure.by == TISSUE}
    names = dict.fromkeys(name for value in by_tissue.values() for name in value)
    return Shown(
        [TISSUE, *(figure.heading for figure in by_tissue)],
        [[n, *(figure.text(value.get(n)) for figure, value in by_tissue.items())] for n in names],
        [f"{f.title}: {f.text(value)} {f.unit}".strip() for f, value in values.items() if not f.by],
        {figure: value for figure, value in values.items() if figure.by not in ("", TISSUE)},
    )
