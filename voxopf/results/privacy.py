"""This module keeps paths out of what is written, as a folder or file may be named after a patient.

The terminal names files in full. A record calls the scan by its file's name, but only if the
result is named after that file anyway. It calls every other input by its role, and names no folder.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import cast

from voxopf.io import names
from voxopf.results.record import Record

_CONVERTED = re.compile(r"series\d+\w*-[0-9a-f]{8}\.nii\.gz")
_ROLES = {
    "mask": "the mask",
    "train": "the training labels",
    "truth": "the truth",
    "exclude": "the mask to exclude",
    "edits": "the edits",
    "lesion_mask": "the lesion mask",
}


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


def location_of(path: Path) -> str:
    """Return a checksum of where a file lies, which tells a changed scan from another of its name.

    It has only 20 bits, so that many paths share it, and none can be worked out from it.
    """
    return hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:5]
