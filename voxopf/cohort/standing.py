"""This module says how each scan stands in its cohort, which has no rejected scan in it."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from voxopf.cohort import outliers
from voxopf.cohort.mixing import mixing
from voxopf.cohort.review import Review
from voxopf.io.tables import digest
from voxopf.products import catalogue
from voxopf.results.record import Record

_FEWEST_TO_COMPARE = 3


class Standing(NamedTuple):
    """A scan's ``flags`` and ``remarks`` are those that its own record cannot hold."""

    flags: list[str]
    remarks: list[str]


def find_standings(records: Sequence[Record], review: Review) -> tuple[list[Standing], list[str]]:
    """Return each scan's standing, and a sentence on each way in which the cohort is mixed."""
    is_kept = [*map(review.keeps, records)]
    counted = [record if keep else Record() for record, keep in zip(records, is_kept, strict=True)]
    outlying = outliers.outliers([*map(outliers.judged_measures, records)], is_kept)
    mixed, standings = mixing(counted), []
    for record, far, unlike, is_twice in zip(
        records, outlying, mixed.flags, _find_duplicates(counted), strict=True
    ):
        own = Standing([*(one.flag for one in far), *unlike], [one.sentence for one in far])
        if record["status"] != "ok":
            why = record.get("error", "run it again")
            own.remarks.insert(0, f"{record['status'].capitalize()}: {why}")
        if is_twice:
            own.flags.append("duplicate")
            own.remarks.append("Another result was made from the same scan.")
        if aspects := [flag.removeprefix("mixed_").replace("_", " ") for flag in unlike]:
            own.remarks.append(f"This result is unlike most in its {' and '.join(aspects)}.")
        standings.append(own)
    return standings, mixed.sentences


def _find_duplicates(records: Sequence[Record]) -> list[bool]:
    """Mark the results that were made from the very same files, as after a scan is renamed."""
    finished = (record["inputs"] if "volumes_ml" in record else {} for record in records)
    keys = [digest(inputs) if inputs.get("image") else None for inputs in finished]
    counts = Counter(keys)
    return [bool(key) and counts[key] > 1 for key in keys]


def usual_values(records: Sequence[Record]) -> dict[str, dict[str, object]]:
    """Return the number of scans and their medians, for each measure that pages draw."""
    usual: dict[str, dict[str, object]] = {}
    for measure in catalogue.measures():
        known = [own for own in map(measure.value, records) if own] if measure.draw_names else []
        if len(known) >= _FEWEST_TO_COMPARE:
            by_name = (
                [own[name] for own in known if own[name] is not None] for name in measure.names
            )
            medians = [statistics.median(values) if values else None for values in by_name]
            usual[measure.key] = {"scans": len(known), "medians": medians}
    return usual
