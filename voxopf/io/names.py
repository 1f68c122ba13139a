"""This module tells an image's stem and format from its path, and checks results' names."""

import os
import re
from pathlib import Path

from voxopf.core.errors import VoxopfError

_SUFFIX = re.compile(
    r"(\.(nii|ome)\.zarr|(\.seg)?\.(nrrd|nhdr)"
    r"|\.(zarr|nii|hdr|img|mgh|mgz|mnc|rawb|raws)(\.(gz|bz2|zst))?)$",
    re.I,
)
_LONGEST_NAME_BYTES = 210
"""File systems allow a name 255 bytes, and the outputs' suffixes need the rest."""


def stem(path: Path) -> str:
    """Return a file's name without its format and compression suffixes."""
    return _SUFFIX.sub("", path.name)


def suffix(path: Path) -> str:
    """Return the format and compression suffixes in lower case. Only an image's name has any."""
    return path.name[len(stem(path)) :].lower()


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def as_name(text: str) -> str:
    """Return a file's stem in a form that can start the names of output files."""
    return os.fsdecode(os.fsencode(text.replace("\\", "_"))[:_LONGEST_NAME_BYTES]) or "image"


def check_name(name: str) -> None:
    """Refuse a user's name for a result if it is empty or could lead into another folder."""
    if not name or re.search(r"[/\\\0]", name):
        raise VoxopfError(f"the name '{name}' cannot start a file's name; choose another")
