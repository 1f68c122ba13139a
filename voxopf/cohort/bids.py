"""Finding a BIDS data set's scans."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from voxopf.cohort.naming import BatchEntry
from voxopf.core.errors import UsageError, VoxopfError, warn
from voxopf.io import names
from voxopf.outputs.layout import OutputPaths
from voxopf.segment.inputs import Inputs

Filters = dict[str, dict[str, object]]
"""By suffix in lower case, the value or values that each entity must have."""

_SHORT = {
    "subject": "sub",
    "session": "ses",
    "acquisition": "acq",
    "ceagent": "ce",
    "reconstruction": "rec",
    "resolution": "res",
    "description": "desc",
}
_CHANNELS = ("T2w", "FLAIR", "PDw")


@dataclass(frozen=True)
class Selection:
    """No labels means all. ``channels`` are the suffixes of the further contrasts to use."""

    participants: Sequence[str]
    sessions: Sequence[str]
    filters: Filters
    channels: Sequence[str]


def read_filters(path: Path) -> Filters:
    try:
        queries = json.loads(path.read_text("utf-8-sig"))
        return {suffix.lower(): dict(query) for suffix, query in queries.items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise VoxopfError(
            f'{path}: is no filter file; give JSON such as {{"t1w": {{"run": 1}}}}'
        ) from error


def _entities(path: Path) -> dict[str, str]:
    *pairs, suffix = names.stem(path).split("_")
    entities = dict(pair.partition("-")[::2] for pair in pairs)
    return entities | {
        "suffix": suffix,
        "datatype": path.parent.name,
        "extension": names.suffix(path)[1:],
    }


def _matches(value: str | None, wanted: object) -> bool:
    """null means that the entity is absent, and "*" that it is there."""
    if isinstance(wanted, list):
        return any(_matches(value, one) for one in wanted)
    if wanted is None or value is None:
        return wanted is None and value is None
    same_number = isinstance(wanted, int) and value.isdigit() and int(value) == wanted
    return same_number or str(wanted).removeprefix(".") in ("*", value)


def _scans(folder: Path, suffix: str, filters: Filters) -> list[Path]:
    query = filters.get(suffix.lower(), {})
    return [
        path
        for path in sorted(folder.glob(f"sub-*_{suffix}.nii*"))
        if names.suffix(path)
        and _entities(path).get("part", "mag") == "mag"
        and all(_matches(_entities(path).get(_SHORT.get(key, key)), query[key]) for key in query)
    ]


def _channels(scan: Path, selection: Selection) -> tuple[Path, ...]:
    """Of each suffix, the visit's scan that shares most entities with this one."""
    own, chosen = _entities(scan).items(), []
    for suffix in selection.channels:
        if candidates := _scans(scan.parent, suffix, selection.filters):
            chosen.append(max(candidates, key=lambda path: len(own & _entities(path).items())))
        else:
            warn(f"{scan}: its visit has no {suffix}, so it goes without")
    return tuple(chosen)


def find_scans(root: Path, out: Path, selection: Selection, mask: str | Path) -> list[BatchEntry]:
    if not (root / "dataset_description.json").is_file():
        raise VoxopfError(f"{root}: has no dataset_description.json; give a BIDS data set's root")
    if out.resolve() == root.resolve():
        raise UsageError(
            f"{out}: is the data set itself; write to {root / 'derivatives' / 'voxopf'}"
        )
    if unknown := {*selection.channels} - {*_CHANNELS}:
        raise UsageError(f"--channel cannot be {min(unknown)} here; use {', '.join(_CHANNELS)}")
    visits = [f"ses-{label.removeprefix('ses-')}/" for label in selection.sessions] or [
        "",
        "ses-*/",
    ]
    entries: dict[OutputPaths, BatchEntry] = {}
    for label in dict.fromkeys(
        label.removeprefix("sub-") for label in selection.participants or "*"
    ):
        folders = [
            f
            for visit in dict.fromkeys(visits)
            for f in sorted(root.glob(f"sub-{label}/{visit}anat"))
        ]
        scans = [scan for folder in folders for scan in _scans(folder, "T1w", selection.filters)]
        if not scans:
            raise VoxopfError(
                f"{root}: has no T1w scan for sub-{label}; check the labels and filters"
            )
        for scan in scans:
            name = names.stem(scan).removesuffix("_T1w")
            paths = OutputPaths(out / scan.parent.relative_to(root), name, bids=True)
            if paths in entries:
                raise VoxopfError(f"{scan}: is there both zipped and not; keep one")
            entries[paths] = BatchEntry(
                Inputs(scan, mask, channels=_channels(scan, selection)), paths
            )
    return list(entries.values())
