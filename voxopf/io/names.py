"""What a file's name says."""

import os
import re
from pathlib import Path

from voxopf.core.errors import VoxopfError

_SUFFIX = re.compile(
    r"(\.(nii|ome)\.zarr|(\.seg)?\.(nrrd|nhdr)"
    r"|\.(zarr|nii|hdr|img|mgh|mgz|mnc|rawb|raws)(\.(gz|bz2|zst))?)$",
    re.I,
)
_LONGEST_NAME = 210
"""In bytes. File systems take 255, and our endings need the rest."""


def stem(path: Path) -> str:
    """The name without its format and compression suffixes."""
    return _SUFFIX.sub("", path.name)


def suffix(path: Path) -> str:
    """Those suffixes in lower case; empty if the name is not an image's."""
    return path.name[len(stem(path)) :].lower()


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def as_name(text: str) -> str:
    """From a file's own name to one that can start others'."""
    return os.fsdecode(os.fsencode(text.replace("\\", "_"))[:_LONGEST_NAME]) or "image"


def check_name(name: str) -> None:
    """A name that a user gives must not steer a path."""
    if not name or re.search(r"[/\\\0]", name):
        raise VoxopfError(f"the name '{name}' cannot start a file's name; choose another")
