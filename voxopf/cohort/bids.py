"""Finding a BIDS data set's scans."""

import fnmatch
import glob
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from voxopf.cohort.naming import BatchEntry
from voxopf.core.errors import UsageError, VoxopfError, warn
from voxopf.io import names
from voxopf.io.tables import read_table
from voxopf.outputs.folder import forget_failure
from voxopf.outputs.layout import RECORD, OutputPaths
from voxopf.segment.inputs import Inputs

Filters = dict[str, dict[str, object]]
"""Filters give, for each suffix in lower case, the value or values that each entity must have."""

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
_INDICES = ("run", "echo", "flip", "inv", "split", "chunk")
"""These entities are numbers, so their leading zeros are ignored."""


@dataclass(frozen=True)
class Selection:
    """The scans to take from a data set. Empty ``participants`` or ``sessions`` select them all.

    ``channels`` are suffixes. ``contrasts`` are what the user says the scan and its channels are.
    ``endings`` are those of the names of each visit's files for products, by OPTION:STEM.
    """

    participants: Sequence[str]
    sessions: Sequence[str]
    filters: Filters
    channels: Sequence[str]
    contrasts: tuple[str, ...]
    endings: Mapping[str, str]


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


def _matches(value: str | None, wanted: object, is_index: bool) -> bool:
    """Return whether an entity's value passes a filter. None asks for no value, and "*" for any."""
    if isinstance(wanted, list):
        return any(_matches(value, one, is_index) for one in wanted)
    if wanted is None or value is None:
        return wanted is None and value is None
    is_number = isinstance(wanted, int) or (is_index and str(wanted).isdecimal())
    same_number = is_number and value.isdecimal() and int(value) == int(str(wanted))
    return same_number or str(wanted).removeprefix(".") in ("*", value)


def _scans_in(folder: Path, suffix: str, filters: Filters) -> list[Path]:
    query = {"suffix": suffix, "part": [None, "mag"]} | filters.get(suffix.lower(), {})
    return [
        path
        for path in sorted(folder.glob("sub-*.nii*"))
        if names.suffix(path)
        and all(
            _matches(_entities(path).get(_SHORT.get(key, key)), query[key], key in _INDICES)
            for key in query
        )
    ]


def _inputs(scan: Path, mask: str | Path, selection: Selection) -> Inputs:
    """Return a scan's inputs. Each channel is the visit's file sharing most entities with it."""
    own, chosen, warnings = _entities(scan).items(), [], []
    contrasts = [*selection.contrasts[:1]]
    for number, suffix in enumerate(dict.fromkeys(selection.channels), 1):
        if candidates := _scans_in(scan.parent, suffix, selection.filters):
            chosen.append(max(candidates, key=lambda path: len(own & _entities(path).items())))
            contrasts += selection.contrasts[number : number + 1]
        else:
            warnings.append(f"{scan}: its visit has no {suffix}, so it goes without")
            warn(warnings[-1])
    for_products = {}
    for key, ending in selection.endings.items():
        *entities, suffix = ending.split("_")
        files = sorted(scan.parents[1].glob(f"*/sub-*_{glob.escape(suffix)}.nii*"))
        files = [file for file in files if {*entities} <= {*file.name.split("_")}]
        if len(files) == 1:
            for_products[key] = files[0]
        else:
            count = f"{len(files)} images" if files else "no image"
            mend = f"; tell them apart as in trc-FDG_{suffix}" if files else ""
            warnings.append(f"{scan}: its visit has {count} of {ending}, so it goes without{mend}")
            warn(warnings[-1])
    inputs = Inputs(scan, mask, channels=tuple(chosen), contrasts=tuple(contrasts))
    return replace(inputs, warnings=tuple(warnings), for_products=for_products)


def _participants(root: Path) -> list[str]:
    """Return the participants that have a folder or are listed in participants.tsv."""
    found = [folder.name for folder in root.glob("sub-*/")]
    with suppress(OSError, VoxopfError):
        found += [
            r["participant_id"] for r in read_table(root / "participants.tsv", ["participant_id"])
        ]
    return sorted({name for name in found if re.fullmatch("sub-[^/\\\\]+", name)})


def _scans_by_visit(root: Path, participant: str, selection: Selection) -> dict[Path, list[Path]]:
    """Return a participant's scans by folder. A folder that lacks an expected scan has ``[]``."""
    own = root / participant
    asked = [own / f"ses-{label.removeprefix('ses-')}" for label in selection.sessions]
    visits = asked or [own, *sorted(own.glob("ses-*/"))]
    scans = {visit: _scans_in(visit / "anat", "T1w", selection.filters) for visit in visits}
    if not asked and not any(scans.values()):
        return {own: []}
    # Other sessions may well have no anatomical scan, or none that the filter selects.
    lacking = [v for v in visits if (v / "anat").is_dir() and not _scans_in(v / "anat", "T1w", {})]
    return {visit: found for visit, found in scans.items() if found or visit in (*asked, *lacking)}


def _no_scan_error(visit: Path) -> VoxopfError:
    if any(visit.glob("**/anat/*_UNIT1.nii*")):
        mend = 'for its UNIT1, give a filter file with {"t1w": {"suffix": "UNIT1"}}'
    else:
        mend = "check the labels and filters"
    return VoxopfError(f"{visit}: has no T1w scan; {mend}")


def find_scans(root: Path, out: Path, selection: Selection, mask: str | Path) -> list[BatchEntry]:
    if not (root / "dataset_description.json").is_file():
        raise VoxopfError(f"{root}: has no dataset_description.json; give a BIDS data set's root")
    if out.resolve() == root.resolve():
        raise UsageError(
            f"{out}: is the data set itself; write to {root / 'derivatives' / 'voxopf'}"
        )
    if unknown := {*selection.channels} - {*_CHANNELS}:
        raise UsageError(f"--channel cannot be {min(unknown)} here; use {', '.join(_CHANNELS)}")
    named = [f"sub-{label.removeprefix('sub-')}" for label in selection.participants]
    known = _participants(root)
    matches = {name: fnmatch.filter(known, name) for name in named or ["sub-*"]}
    if missing := [name for name, found in matches.items() if not found]:
        raise VoxopfError(f"{root}: has no {missing[0]}; check the labels")
    entries: dict[OutputPaths, BatchEntry] = {}
    for participant in dict.fromkeys(name for found in matches.values() for name in found):
        visits = _scans_by_visit(root, participant, selection)
        for visit, scans in visits.items():
            parts = visit.relative_to(root).parts
            lack = OutputPaths(out.joinpath(*parts), names.as_name("_".join(parts)), bids=True)
            if not scans and any(lack.folder.glob(f"**/*_{RECORD}")):  # The visit has its rows.
                warn(str(_no_scan_error(visit)))
            elif not scans:
                is_optional = not named or any(visits.values())
                entries[lack] = BatchEntry(Inputs(visit), lack, _no_scan_error(visit), is_optional)
            for scan in scans:
                forget_failure(lack)
                forget_failure(OutputPaths(out / participant, participant, bids=True))
                name = names.as_name(names.stem(scan).rpartition("_")[0])
                paths = OutputPaths(out / scan.parent.relative_to(root), name, bids=True)
                if paths in entries:
                    other = entries[paths].inputs.path.name
                    raise VoxopfError(f"{scan}: would share its results with {other}; keep one")
                entries[paths] = BatchEntry(_inputs(scan, mask, selection), paths)
    if all(entry.is_optional for entry in entries.values()):
        raise _no_scan_error(root)
    return list(entries.values())
