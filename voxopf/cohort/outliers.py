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


class Outlier(NamedTuple):
    """A scan's ``value`` of a measure lies far from the rest, which span ``low`` to ``high``."""

    measure: str
    value: float
    low: float
    high: float

    @property
    def flag(self) -> str:
        return "outlier_" + re.sub(r"\W+", "_", self.measure.removesuffix(" mL").removesuffix(" %"))

    @property
    def sentence(self) -> str:
        name, unit = re.sub(" (mL|%)$", "", self.measure), re.search("( mL| %|)$", self.measure)
        value, low, high = (f"{own:.4g}" for own in self[1:])
        assert unit
        return f"Outlying {name}: {value}{unit[0]}, where the rest have {low} to {high}{unit[0]}."


def outliers(cohort: list[dict[str, Judged]], is_kept: list[bool]) -> list[list[Outlier]]:
    """Return each scan's measures that lie far from the median of the scans that are kept."""
    outlying: list[list[Outlier]] = [[] for _ in cohort]
    for name in dict.fromkeys(name for scan in cohort for name in scan):
        rows = np.array([i for i, scan in enumerate(cohort) if name in scan])
        values, floors = np.array([cohort[i][name] for i in rows]).T
        if (counts := np.array(is_kept)[rows]).sum() < _FEWEST_SCANS:
            continue
        distance = np.abs(values - np.median(values[counts]))
        spread = max(1.4826 * np.median(distance[counts]), np.median(floors[counts]))
        usual = values[counts & ~(is_far := distance > _ROBUST_Z * spread)]
        for row, value in zip(rows[is_far], values[is_far], strict=True):
            outlying[row].append(Outlier(name, value, usual.min(), usual.max()))
    return outlying
