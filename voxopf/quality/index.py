"""A cohort's index: the summary's table, with pictures and links."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voxopf.quality.pages import render
from voxopf.segment.figures import Figure
from voxopf.segment.record import Record, other_warnings

_BARS = 24


@dataclass(frozen=True)
class Entry:
    """``cells`` are its row of the summary, and ``outlying`` what lies far from the cohort's.

    ``report`` and ``thumbnail`` are paths from the index's folder, if there are such files.
    """

    record: Record
    cells: Mapping[str, str | float | None]
    outlying: list[str]
    report: Path | None
    thumbnail: Path | None

    @property
    def remarks(self) -> list[str]:
        record, flags = self.record, str(self.cells["qc_flags"]).split(",")
        failure = [f"{record['status'].capitalize()}: {record.get('error', 'run it again')}"]
        unlike = [
            flag.removeprefix("mixed_").replace("_", " ")
            for flag in flags
            if flag.startswith("mixed_")
        ]
        return [
            *(failure if record["status"] != "ok" else []),
            *record.get("qc", {}).get("sentences", []),
            *other_warnings(record),
            *([f"Outlying: {', '.join(self.outlying)}."] if self.outlying else []),
            *(["Another result was made from the same scan."] if "duplicate" in flags else []),
            *([f"Unlike most in its {' and '.join(unlike)}."] if unlike else []),
        ]


class _Column(NamedTuple):
    """One of words has no ``histogram``."""

    figure: Figure
    meaning: str
    histogram: dict[str, object] | None


def _histogram(values: list[float]) -> dict[str, object]:
    counts = np.histogram(np.round(values, 6), _BARS)[0]
    return {"heights": (counts / counts.max()).tolist(), "low": min(values), "high": max(values)}


def page(
    entries: list[Entry], order: Sequence[str], figures: Sequence[Figure], warnings: list[str]
) -> str:
    """It has those of the summary's columns, in their ``order``, that hold some of the ``figures``.

    Scans with something to look at come first.
    """
    columns = {}
    for figure in figures:
        described = {c: d for entry in entries for c, d in figure.described(entry.record).items()}
        for column, description in described.items():
            if values := [v for entry in entries if (v := entry.cells.get(column)) is not None]:
                histogram = None if figure.digits is None else _histogram([*map(float, values)])
                columns[column] = _Column(figure, description["Description"], histogram)
    return render(
        "index.html",
        entries=sorted(entries, key=lambda entry: not entry.remarks),
        columns={name: columns[name] for name in order if name in columns},
        warnings=warnings,
    )
