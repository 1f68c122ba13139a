"""A cohort's index page, which shows the summary table with thumbnails and links."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voxopf.report.rendering import render
from voxopf.results.measures import Measure
from voxopf.results.record import Record, fingerprint, other_warnings

_BARS = 24


@dataclass(frozen=True)
class Entry:
    """A scan in the index: ``cells`` is its summary row, and ``standing`` compares it to the rest.

    ``report`` and ``thumbnail`` are paths from the index's folder, if there are such files.
    """

    record: Record
    cells: Mapping[str, str | float | None]
    standing: list[str]
    report: Path | None
    thumbnail: Path | None

    @property
    def remarks(self) -> list[str]:
        quality = self.record.get("qc", {}).get("sentences", [])
        return [*self.standing, *quality, *other_warnings(self.record)]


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
    review: Mapping[str, object],
) -> str:
    """Return the index's HTML, in which the scans with remarks come first.

    The table has those columns of the summary that hold one of the ``measures``, in ``order``.
    ``subjects`` has the page of each subject whose change was measured. ``review`` tells the
    page's script which study this is, and the rows of its ``review.tsv``.
    """
    columns = {}
    for measure in measures:
        described = {c: d for entry in entries for c, d in measure.described(entry.record).items()}
        for column, description in described.items():
            cells = [entry.cells for entry in entries if entry.cells.get(column) is not None]
            if cells:
                kept = [own for own in cells if own.get("verdict") != "reject"] or cells
                values = (float(own[column] or 0) for own in kept)
                histogram = None if measure.digits is None else _histogram([*values])
                columns[column] = _Column(measure, description["Description"], histogram)
    entries = sorted(entries, key=lambda entry: not entry.remarks)
    return render(
        "index.html",
        entries=entries,
        cohort={**review, "results": [fingerprint(entry.record) for entry in entries]},
        columns={name: columns[name] for name in order if name in columns},
        warnings=warnings,
        subjects=subjects,
    )
