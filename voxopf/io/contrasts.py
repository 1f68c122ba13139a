"""This module names MR contrasts, and reads a scan's from its BIDS name or DICOM header."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from voxopf.core.errors import UsageError
from voxopf.io import names

T1W, T2W, FLAIR, PDW = CONTRASTS = ("T1w", "T2w", "FLAIR", "PDw")
OTHER = "other"
"""An image that has none of the four contrasts, such as a PET, goes by this name."""

_SPELLINGS = {name.lower().removesuffix("w"): name for name in CONTRASTS}
_BY_SUFFIX = {name: name for name in CONTRASTS} | {"UNIT1": T1W, "pet": OTHER}
_BY_DESCRIPTION = {
    T1W: r"(?<![a-z\d])t1(?!\d)|mp2?-?rage|spgr|bravo",
    FLAIR: r"flair|dark[ _-]?fluid",
    T2W: r"(?<![a-z\d])t2(?![\d*]|_?star)",
    PDW: r"(?<![a-z])pdw?(?![a-z])",
}
"""The first pattern that a series' description matches decides, so a "T1 FLAIR" is a T1."""


def parse_contrasts(given: str | Sequence[str] | None) -> tuple[str, ...]:
    """Return the contrasts in a text such as ``"T1w,FLAIR"``, or in a list of names."""
    if not isinstance(given, str | Iterable | None):
        raise UsageError(f"contrasts cannot be {given!r}; give names such as 'T1w,FLAIR'")
    parts = re.split(r"[,;+\s]+", given) if isinstance(given, str) else [*map(str, given or ())]
    found = []
    for part in filter(None, parts):
        if (spelling := part.strip().lower().removesuffix("w")) not in _SPELLINGS:
            raise UsageError(f"a contrast cannot be '{part}'; use {', '.join(CONTRASTS)}")
        found.append(_SPELLINGS[spelling])
    return tuple(found)


def from_bids_name(path: Path) -> str | None:
    match = re.fullmatch(r"(?:sub|tpl)-[^_]+(?:_[a-z]+-[^_]+)*_([^_]+)", names.stem(path))
    return _BY_SUFFIX.get(match[1]) if match else None


def from_dicom(header: Mapping[str, Any]) -> str | None:
    """Return the contrast that a series' timing gives, or else that its description names.

    ``header`` is dcm2niix's sidecar, in which times are in seconds.
    """
    if header.get("Modality") in ("PT", "CT", "NM"):
        return OTHER
    repetition, echo, inversion = (
        header.get(f"{name}Time") or 0 for name in ("Repetition", "Echo", "Inversion")
    )
    sequence = header.get("ScanningSequence", "")
    is_spin_echo = "SE" in sequence and "IR" not in sequence
    if inversion >= 1.5 and echo >= 0.06:
        return FLAIR
    if 0.5 <= inversion < 1.5 and 0 < echo < 0.03:
        return T1W
    # Some scanners leave a FLAIR's inversion time out, so a long echo alone does not make a T2.
    if is_spin_echo and not inversion and 0 < echo < 0.04:
        return PDW if repetition > 1.8 else T1W if 0 < repetition < 0.9 else None
    description = f"{header.get('SeriesDescription', '')} {header.get('ProtocolName', '')}"
    for name, pattern in _BY_DESCRIPTION.items():
        if re.search(pattern, description, re.IGNORECASE):
            return name
    return None
