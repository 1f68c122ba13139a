"""This module reads when visits took place, as users type it, and keeps only the days between."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime

from voxopf.core.errors import VoxopfError

_CLEAR = (
    "%Y %m %d",
    "%Y%m%d",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%Y %b %d",
    "%d %b %y",
)
_ORDERS = (("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y"), ("%y %m %d",))
"""A table of dates may have the day, the month or a short year first."""
_TIME = re.compile(r"[T ]\s*\d{1,2}:\d\d.*$")
_LONGEST = 150 * 365


def parse_days(cells: Sequence[object], source: str) -> list[float]:
    days = []
    for cell in cells:
        if isinstance(cell, str) and re.fullmatch(r"[1-9]\.\d{3}", cell.strip()):
            raise VoxopfError(f"{source}: '{cell}' may be thousands of days; write it with no dot")
        try:
            # A spreadsheet may write a decimal comma, but 1,000 is more likely a thousand days.
            text = re.sub(r",(?=\d{3}$)", "", str(cell).strip()).replace(",", ".")
            days.append(value := float(text))
        except ValueError:
            value = float("nan")
        if not abs(value) < _LONGEST:
            raise VoxopfError(f"{source}: '{cell}' is not a number of days; give one such as 365")
    return days


def parse_dates(cells: Sequence[str], source: str) -> list[float]:
    """Return each date's day number. The order of their parts must be clear from all of them."""
    readings = [[_parse(cell, (*_CLEAR, *forms)) for cell in cells] for forms in _ORDERS]
    for cell, *own in zip(cells, *readings, strict=True):
        if not any(own):
            raise VoxopfError(f"{source}: '{cell}' is not a date; write it as in 2024-03-31")
    whole = [[day for day in reading if day] for reading in readings if all(reading)]
    if not whole or any(reading != whole[0] for reading in whole):
        cell = next(cell for cell, *own in zip(cells, *readings, strict=True) if len({*own}) > 1)
        raise VoxopfError(
            f"{source}: it is not clear whether dates such as '{cell}' have the day, the month or "
            "the year first; write them as in 2024-03-31"
        )
    return [float(day.toordinal()) for day in whole[0]]


def _parse(cell: str, forms: Sequence[str]) -> date | None:
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", _TIME.sub("", cell.strip()))
    text = " ".join(re.findall(r"\d+|[^\W\d]+", text))
    if text.isdigit() and len(text) != len("20240331"):
        return None
    for form in forms:
        with suppress(ValueError):
            return datetime.strptime(text, form).date()
    return None


def since_the_first(days: Sequence[float] | None, visits: int, subject: str) -> list[float | None]:
    """Return each visit's days since the first, after checking that they are in order."""
    if visits < 2:
        raise VoxopfError(f"{subject}: has only one visit, and change takes two or more; add one")
    if days is None:
        return [None] * visits
    if len(days) != visits:
        raise VoxopfError(
            f"{subject}: has {visits} visits, but {len(days)} days; give one for each"
        )
    if sorted(days) != [*days]:
        raise VoxopfError(
            f"{subject}: the days are out of order; give the visits from first to last"
        )
    return [int(since) if (since := round(day - days[0], 4)) % 1 == 0 else since for day in days]
