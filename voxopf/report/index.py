"""A cohort's index page, which shows the summary table with thumbnails and links."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voxopf.report.rendering import render
from voxopf.results.measures import Measure
from voxopf.results.record import Record, other_warnings

_BARS = 24


@dataclass(frozen=True)
class Entry:
    """A scan in the index: ``cells`` is its summary row, and ``outlying`` names its outliers.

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
    """A column of the index's table. A column of text has no ``histogram``."""

    measure: Measure
    meaning: str
    histogram: dict[str, object] | None


def _histogram(values: list[float]) -> dict[str, object]:
    counts = np.histogram(np.round(values, 6), _BARS)[0]
    return {"heights": (counts / counts.max()).tolist(), "low": min(values), "high": max(values)}


def page(
    entries: list[Entry],
    order: Sequence[str],
    measures: Sequence[Measure],
    warnings: list[str],
    subjects: Mapping[str, Path],
) -> str:
    """Return the index's HTML, in which the scans with remarks come first.

    The table has those columns of the summary that hold one of the ``measures``, in ``order``.
    ``subjects`` has the page of each subject whose change was measured.
    """
    columns = {}
    for measure in measures:
        described = {c: d for entry in entries for c, d in measure.described(entry.record).items()}
        for column, description in described.items():
            if values := [v for entry in entries if (v := entry.cells.get(column)) is not None]:
                histogram = None if measure.digits is None else _histogram([*map(float, values)])
                columns[column] = _Column(measure, description["Description"], histogram)
    return render(
        "index.html",
        entries=sorted(entries, key=lambda entry: not entry.remarks),
        columns={name: columns[name] for name in order if name in columns},
        warnings=warnings,
        subjects=subjects,
    )
