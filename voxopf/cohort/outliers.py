"""Finding the scans whose measures lie far from those of the rest of their cohort."""

import re
from typing import NamedTuple

import numpy as np

from voxopf.results.record import Record

_FEWEST_SCANS = 5
_ROBUST_Z = 3.5


class Judged(NamedTuple):
    """A measure's value, and the least spread by which it is judged. That spread covers healthy
    adults of any age, so that an old brain among young ones is not flagged."""

    value: float
    least_spread: float


def judged_measures(record: Record) -> dict[str, Judged]:
    if "volumes_ml" not in record:
        return {}
    total = sum(record["volumes_ml"].values())
    measured = {"total mL": Judged(total, 0.08 * total)}
    if icv := record.get("icv_ml"):
        measured["ICV mL"] = Judged(icv, 0.08 * icv)
    for name, volume in record["volumes_ml"].items():
        measured[f"{name} %"] = Judged(100 * volume / (total or 1), 3.0)
    measured["noise %"] = Judged(100 * record["survey"]["noise"], 1.0)
    if cnr := record.get("qc", {}).get("cnr"):
        measured["CNR"] = Judged(cnr, 0.12 * cnr)
    if (dice := record.get("mean_dice")) is not None:
        measured["mean Dice"] = Judged(dice, 0.005)
    return measured


def outliers(cohort: list[dict[str, Judged]]) -> list[list[str]]:
    """Return, for each scan, the names of its measures that lie far from the cohort's median."""
    outlying: list[list[str]] = [[] for _ in cohort]
    for name in dict.fromkeys(name for scan in cohort for name in scan):
        rows = [i for i, scan in enumerate(cohort) if name in scan]
        values, floors = np.array([cohort[i][name] for i in rows]).T
        distance = np.abs(values - np.median(values))
        spread = max(1.4826 * np.median(distance), np.median(floors))
        for row, far in zip(rows, distance > _ROBUST_Z * spread, strict=True):
            outlying[row] += [name] if far and len(rows) >= _FEWEST_SCANS else []
    return outlying


def flag(measure: str) -> str:
    """Return the word in ``qc_flags`` that marks a measure as an outlier."""
    return "outlier_" + re.sub(r"\W+", "_", measure.removesuffix(" mL").removesuffix(" %"))
