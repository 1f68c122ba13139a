"""Keeping paths out of what is written. A folder's or a file's name may be a patient's.

The terminal names files in full. A record calls the scan by its file's name, but only if the
result is named after that file anyway. It calls every other input by its role, and names no folder.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import cast

from voxopf.core.errors import log
from voxopf.io import names
from voxopf.io.tables import format_table
from voxopf.segment.record import Record

PRIVATE = "private_sources.tsv"
"""This table alone links a result to its folder, where the result's name cannot."""

_CONVERTED = re.compile(r"series\d+\w*-[0-9a-f]{8}\.nii\.gz")
_ROLES = {
    "mask": "the mask",
    "train": "the training labels",
    "truth": "the truth",
    "exclude": "the mask to exclude",
    "edits": "the edits",
    "lesion_mask": "the lesion mask",
}
_PATH_KEYS = ("source", "source_from_here", "dicom_folder")
"""Before 0.5 a record held paths under these keys."""


def redact(text: str, titles: Mapping[Path, str], folders: Iterable[Path] = ()) -> str:
    """Return the text with each file's path replaced by its title, and without any folder."""
    spelled = {form: title for path, title in titles.items() for form in _forms(path)}
    parents = {form for path in titles for form in _forms(path.parent)}
    parents |= {form for folder in folders for form in _forms(folder)}
    # A name with no dot or slash could be any word, so it counts only where a message starts.
    files = (
        rf"(?<![\w.]){re.escape(form)}(?!\w)"
        if re.search(r"[./\\]", form)
        else f"^{re.escape(form)}(?=:)"
        for form in sorted(spelled, key=len, reverse=True)
    )
    others = (
        rf"(?<![\w.]){re.escape(form + os.sep)}[^\s:;,)]*"
        for form in sorted(parents - {"."}, key=len, reverse=True)
    )
    any_absolute = r"(?<![^\s'\"(])(?:/|[A-Z]:\\)[^\s:;,)]+[/\\][^\s:;,)]*"
    pattern = "|".join([*files, *others, any_absolute])
    return re.sub(pattern, lambda found: spelled.get(found[0], "a file"), text)


def _forms(path: Path) -> set[str]:
    return {str(path), str(path.absolute()), os.path.realpath(path)}


def titles_of(files_by_role: Mapping[str, Sequence[Path]]) -> dict[Path, str]:
    titles = {}
    for role, files in reversed([*files_by_role.items()]):  # The scan's own title wins.
        for file in files:
            by_role = _ROLES.get(role, role.replace("channel", "channel "))
            titles[file] = file.name if role == "image" else by_role
    return titles


def without_paths(
    record: Record, titles: Mapping[Path, str], folders: Iterable[Path] = ()
) -> Record:
    """Return the record with every text that may name a file redacted."""
    fields, folders = dict(record), [*folders]
    for key in ("input", "error", "channels", "notes", "warnings"):
        if isinstance(value := fields.get(key), str):
            fields[key] = redact(value, titles, folders)
        elif isinstance(value, list):
            fields[key] = [redact(text, titles, folders) for text in value]
    return cast(Record, fields)


def under_its_name(record: Record, is_bids: bool) -> Record:
    """Return the record without its scan's file name, unless the result is named after that."""
    file, name = Path(record["input"]), record["name"]
    stem = names.as_name(names.stem(file))
    is_named_after_it = re.fullmatch(rf"(.+_)?{re.escape(stem)}([-_][0-9a-f]{{8}})?", name)
    if is_bids or is_named_after_it or _CONVERTED.fullmatch(file.name):
        return record
    return without_paths(record, {file: name}) | Record(input=name)


def of_an_earlier_release(record: Record, folder: Path, is_bids: bool) -> Record:
    """Return a record from before 0.5 as the tables and pages may show it."""
    if "source" not in record or "input" not in record:
        return record
    channels = record.get("channels", [record["input"]])
    by_role = {"image": [Path(path) for path in (record["input"], record["source"]) if path]}
    by_role |= {f"channel{n}": [Path(path)] for n, path in enumerate(channels[1:], 1)}
    shown = without_paths(record, titles_of(by_role), [folder])
    for key in ("notes", "warnings"):  # Masks and labels were named in these alone.
        texts = cast(list[str], shown.get(key, []))
        shown[key] = [*map(_without_companions, texts)]
    shown |= Record(from_dicom=True) if "dicom_folder" in record else Record()
    shown = cast(Record, {key: value for key, value in shown.items() if key not in _PATH_KEYS})
    return under_its_name(shown, is_bids)


def _without_companions(text: str) -> str:
    text = re.sub(
        r"^(The voxels of|The lesions are those of) .+?( were excluded)?\.$", r"\1 a mask\2.", text
    )
    return re.sub(r"^[^:]*[/\\][^:]*(?=: )", "a file", text)


def location_of(path: Path) -> str:
    """Return a checksum of where a file lies, which tells a changed scan from another of its name.

    It has only 16 bits, so that many paths share it, and none can be worked out from it.
    """
    return hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:4]


def link_privately(folder: Path, sources: Mapping[str, Path]) -> None:
    """Add to the private table where these results' scans lie, and say that it is private."""
    if not sources:
        return
    rows = [{"name": name, "source": str(path.absolute())} for name, path in sources.items()]
    header, *lines = format_table(rows, ("name", "source")).splitlines(keepends=True)
    folder.mkdir(parents=True, exist_ok=True)
    # Lines are only ever appended, so jobs can share the table, and a user's changes stay.
    with (folder / PRIVATE).open("a+", encoding="utf-8", errors="surrogateescape") as table:
        table.seek(0)
        held = {*table}
        table.write("".join(([] if held else [header]) + [x for x in lines if x not in held]))
    log.warning(
        "%s: is private. It links results to their folders, which may be named after patients; "
        "leave it out when you share the rest",
        folder / PRIVATE,
    )
