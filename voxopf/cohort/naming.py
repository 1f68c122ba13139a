"""Giving each scan of a batch a name of its own."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path

from voxopf.core.errors import UsageError, VoxopfError, log
from voxopf.io import names
from voxopf.io.tables import digest
from voxopf.outputs.folder import Folder
from voxopf.outputs.layout import OutputPaths
from voxopf.outputs.private import read_links
from voxopf.results.privacy import location_of
from voxopf.results.record import Record
from voxopf.segment.inputs import Inputs

_NUMBERED_FOLDER = re.compile(r"(sub|ses)-[0-9]+")


@dataclass(frozen=True, eq=False)
class BatchEntry:
    """A scan of a batch. If a ``problem`` keeps it from being opened, it gets only a summary row.

    An entry ``is_optional`` if the user did not name it, so that a missing scan is no error.
    ``private_source`` is the scan's path, if the result's name does not tell which scan it is.
    """

    inputs: Inputs
    paths: OutputPaths
    problem: VoxopfError | None = None
    is_optional: bool = False
    private_source: Path | None = None


def private_sources(entries: Sequence[BatchEntry]) -> dict[str, Path]:
    return {entry.paths.name: entry.private_source for entry in entries if entry.private_source}


def _drop_repeats(entries: Sequence[tuple[Inputs, str]]) -> list[tuple[Inputs, str]]:
    distinct: dict[tuple[Path, str], Inputs] = {}
    for inputs, name in entries:
        first = distinct.setdefault((inputs.path.resolve(), name), inputs)
        if any(getattr(first, f.name) != getattr(inputs, f.name) for f in fields(Inputs)[1:]):
            raise UsageError(
                f"{inputs.path}: is listed twice, with other files beside it; give each a name"
            )
    for name, count in Counter(name.casefold() for _, name in distinct if name).items():
        if count > 1:
            raise UsageError(f"two scans are given the name '{name}'; make each its own")
    return [(inputs, name) for (_, name), inputs in distinct.items()]


def _longer_names(inputs: Inputs) -> list[str]:
    """Return longer names for a scan: one prefixed by numbered BIDS folders, one with a digest.

    No other folder's name is used, since it may be a patient's.
    """
    stem, folders = names.as_name(names.stem(inputs.path)), inputs.path.absolute().parts[-4:-1]
    numbered = [folder for folder in folders if _NUMBERED_FOLDER.fullmatch(folder)]
    behind = [names.as_name("_".join([*numbered, stem]))] if numbered else []
    return [*behind, f"{stem}-{digest([_content(inputs), location_of(inputs.path)])[:8]}"]


def _content(inputs: Inputs) -> str | None:
    with suppress(OSError):  # An unreadable scan fails later, without stopping the batch.
        return inputs.digests["image"] if inputs.path.exists() else None
    return None


def _earlier_names(
    scans: Sequence[Inputs], records: Mapping[str, Record], given: set[str], folder: Path
) -> list[str]:
    """Return the name under which each scan has a result in the folder already, or else "".

    That result is named after the scan's file, and has the scan's content or location.
    """
    links = read_links(folder)
    by_content, by_place = defaultdict(list), defaultdict(list)
    for name, record in records.items():
        stem = names.stem(Path(record.get("input", "")))
        if name not in given and stem and names.as_name(stem) in name:
            by_content[stem, record["inputs"].get("image") or ""].append(name)
            # A path is surer than its checksum. A converted series is linked by its DICOM folder.
            has_path = name in links and not record.get("from_dicom")
            for place in links[name] if has_path else [record.get("location")]:
                by_place[stem, place].append(name)
    matches = []
    stems = {stem for stem, _ in by_content}
    for inputs in scans:
        stem, places = (
            names.stem(inputs.path),
            (location_of(inputs.path), str(inputs.path.absolute())),
        )
        alike = by_content[stem, content] if stem in stems and (content := _content(inputs)) else []
        there = [name for place in places for name in by_place[stem, place]]
        matches.append(([name for name in alike if name in there], alike, there))
    found, taken = [""] * len(scans), set()
    # The best matches go first, so that two scans cannot swap their results.
    for candidates in zip(*matches, strict=True):
        for number, own in enumerate(candidates):
            found[number] = found[number] or next((name for name in own if name not in taken), "")
            taken.add(found[number])
    return found


def _records_named_like(scans: Sequence[Inputs], root: Path) -> dict[str, Record]:
    """Return by name the records that any of these scans could have, or could clash with."""
    stems = {names.as_name(names.stem(inputs.path)).casefold() for inputs in scans}
    folder, files = Folder(root), []
    for file in folder.record_files() if stems else ():
        name = file.name.casefold().rpartition("_")[0]
        # A longer name has folders in front of the file's name, or a digest behind it.
        endings = [name[found.end() :] for found in re.finditer("^|_", name)]
        if any(own in stems or own[:-9] in stems for own in endings):
            files.append(file)
    return {paths.name: record for paths, record in folder.records(files).items()}


def name_scans(entries: Sequence[tuple[Inputs, str]], folder: Path) -> list[BatchEntry]:
    """Name each scan after its file, unless it is given a name.

    A scan keeps the name of its earlier result, even if it has moved to another folder. New scans
    that would share a name, in this batch or with an earlier one, get a longer one.
    """
    entries = _drop_repeats(entries)
    unnamed = [inputs for inputs, name in entries if not name]
    given = {name for _, name in entries if name}
    records = _records_named_like(unnamed, folder)
    earlier = dict(zip(unnamed, _earlier_names(unnamed, records, given, folder), strict=True))
    stems = Counter(names.as_name(names.stem(inputs.path)).casefold() for inputs in unnamed)
    # A result that came from memory, or the failure of a missing file, reserves no name.
    taken = {n.casefold() for n, record in records.items() if record["inputs"].get("image")}
    taken |= {name.casefold() for name in (*given, *earlier.values())}
    chosen = []
    for inputs, name in entries:
        if name:
            chosen.append(BatchEntry(inputs, OutputPaths(folder, name)))
            continue
        stem = names.as_name(names.stem(inputs.path))
        name = earlier[inputs] or stem
        if not earlier[inputs] and (stems[stem.casefold()] > 1 or stem.casefold() in taken):
            longer = _longer_names(inputs)
            name = next((n for n in longer if n.casefold() not in taken), longer[-1])
        taken.add(name.casefold())
        if name != stem:
            log.info("%s: its results are called %s", inputs.path, name)
        source = inputs.dicom_folder or (inputs.path if name.startswith(f"{stem}-") else None)
        chosen.append(BatchEntry(inputs, OutputPaths(folder, name), private_source=source))
    return chosen
