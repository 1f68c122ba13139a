"""This module tells DICOM files by their first bytes, since scanners give them any name.

It does without pydicom, because folders of other images are searched for DICOM too.
"""

import os
import struct
from collections.abc import Iterator
from pathlib import Path

PREAMBLE = 128
_MAGIC = b"DICM"
_TAG = struct.Struct("<HHI")


def every_file(folder: Path) -> Iterator[Path]:
    """Yield the files below a folder. Links are followed, but each folder is visited once."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield from filter(Path.is_file, (Path(parent, name) for name in sorted(files)))


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(PREAMBLE + len(_MAGIC))


def is_dicom(path: Path) -> bool:
    start = first_bytes(path)
    if _MAGIC in (start[:4], start[PREAMBLE:]):
        return True
    # A file with no preamble starts with a low tag of group 2 or 8. The tag is followed by its
    # value representation, which is two capitals, or else by a short length.
    group, element, length = _TAG.unpack_from(start.ljust(_TAG.size, b"\xff"))
    has_representation = start[4:6].isalpha() and start[4:6].isupper()
    return group in (2, 8) and element <= 32 and (has_representation or length < 128)


def holds_dicom(folder: Path) -> bool:
    return any(map(is_dicom, every_file(folder)))


def missing_preamble(path: Path) -> bytes:
    """Return the bytes that readers need before a file that has a meta header but no preamble."""
    start = first_bytes(path)
    if start[PREAMBLE:] == _MAGIC or start.startswith(b"\x08"):
        return b""
    return bytes(PREAMBLE) + (b"" if start.startswith(_MAGIC) else _MAGIC)
