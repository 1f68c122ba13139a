"""Which of a folder's files are DICOM. Scanners give them any name, so this goes by content."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

_PREAMBLE, _START = 128, 512
_MAGIC = b"DICM"
_FIRST_TAG = re.compile(rb"[\x02\x08]\0[\0-\x20]\0(?:[A-Z]{2}|[\0-\x7f]\0\0\0)")
"""Without a preamble, a file starts with a low tag of group 2 or 8, and its type or length."""
_SOP_CLASS = re.compile(rb"1\.2\.840\.10008\.[0-9.]+")
_IMAGE_CLASS = re.compile(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.[24](\.1)?")
"""CT and MR images, plain and enhanced."""


def every_file(folder: Path) -> Iterator[Path]:
    """Through links too, but each folder once."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield from filter(Path.is_file, (Path(parent, name) for name in sorted(files)))


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START)


def is_dicom(path: Path) -> bool:
    start = _start(path)
    return _MAGIC in (start[:4], start[_PREAMBLE:][:4]) or bool(_FIRST_TAG.match(start))


def holds_dicom(folder: Path) -> bool:
    return any(map(is_dicom, every_file(folder)))


def lost_preamble(path: Path) -> bytes:
    """What dcm2niix needs in front of a file that has its meta header, but no preamble."""
    start = _start(path)
    if start[_PREAMBLE:].startswith(_MAGIC) or start.startswith(b"\x08"):
        return b""
    return bytes(_PREAMBLE) + (b"" if start.startswith(_MAGIC) else _MAGIC)


def is_lost_slice(path: Path, images: list[Path]) -> bool:
    """For a file that gave no image: whether it says that it is one, or else is blank or cut to a
    stub, and named like the ``images`` beside it."""
    start = _start(path)
    if is_dicom(path):
        first = _SOP_CLASS.search(start)
        return len(start) < _START or bool(first and _IMAGE_CLASS.fullmatch(first[0]))
    pattern = re.compile(re.sub("[0-9]+", "[0-9]+", re.escape(path.name)))
    return not any(start[:_PREAMBLE]) and any(pattern.fullmatch(image.name) for image in images)
