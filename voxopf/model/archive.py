"""A model file is an ``.npz`` of plain arrays and one JSON text. It is read without trusting it."""

import json
import math
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from voxopf.core import limits
from voxopf.core.errors import VoxopfError
from voxopf.io.scratch import whole_file

Json = dict[str, Any]


@dataclass(frozen=True)
class Archive:
    meta: Json
    arrays: dict[str, np.ndarray]


def require(condition: object, what: str) -> None:
    if not condition:
        raise VoxopfError(f"bad {what}")


def read_archive(path: Path) -> Archive:
    """Read a file, after checking that no array's header asks for more memory than it holds."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.MODEL_BYTES:
            raise VoxopfError(f"past the limit of {limits.MODEL_BYTES:,} bytes")
        for member in archive.infolist():
            with archive.open(member) as file:
                require(np.lib.format.read_magic(file) == (1, 0), "array header")
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            require(math.prod(shape) * dtype.itemsize <= member.file_size, "array size")
    with np.load(path, allow_pickle=False) as arrays:
        return Archive(json.loads(str(arrays["meta"])), dict(arrays))


def write_archive(archive: Archive, path: Path) -> None:
    """Write a file, whole or not at all."""
    arrays = {name: _narrowed(array) for name, array in archive.arrays.items()}
    with whole_file(path) as staged, staged.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, meta=json.dumps(archive.meta), **arrays)


@np.errstate(over="ignore")
def _narrowed(array: np.ndarray) -> np.ndarray:
    """Return an array in the smallest type of its kind that holds every value exactly."""
    types = ("f2", "f4") if array.dtype.kind == "f" else ("i1", "i2", "i4")
    return next((copy for copy in map(array.astype, types) if np.array_equal(copy, array)), array)


def checked_array(
    found: np.ndarray, dtype: DTypeLike, low: float, high: float, *shape: int | None
) -> np.ndarray:
    """Return an array as ``dtype``, if its kind, range and shape fit. None allows any length."""
    require(found.dtype.kind == np.dtype(dtype).kind, "array type")
    require(found.ndim == len(shape), "array shape")
    require(all(n in (None, m) for n, m in zip(shape, found.shape, strict=True)), "array shape")
    require(((found >= np.float64(low)) & (found <= np.float64(high))).all(), "array values")
    return np.ascontiguousarray(found, dtype)
