"""Where maps are held between being made, chunk by chunk, and being written."""

import math
import shutil
from pathlib import Path
from types import ModuleType
from typing import Protocol, TypeVar

import numpy as np

from voxopf.core import limits
from voxopf.core.boxes import Box
from voxopf.io.nifti import write_nifti
from voxopf.io.scratch import Scratch
from voxopf.io.volume import Grid, Voxels

SUFFIXES = {"nifti": ".nii.gz", "zarr": ".nii.zarr"}

Key = TypeVar("Key")


class Store(Voxels, Protocol):
    """A map in the file's own axis order."""

    def __setitem__(self, box: Box, block: np.ndarray, /) -> None: ...


def import_zarr() -> ModuleType:
    """That is slow, and only a large scan's stores need it."""
    from voxopf.io import omezarr

    return omezarr


def new_stores(
    grid: Grid, types: dict[Key, np.dtype], chunk: int, file_format: str, scratch: Path | None
) -> tuple[dict[Key, Store], Scratch | None]:
    """Arrays in memory for a small scan; otherwise Zarr arrays, which any worker can write."""
    size = math.prod(grid.shape) * max(len(types) / 10, 1)
    if size <= limits.IN_MEMORY_VOXELS and file_format != "zarr":
        return {key: np.zeros(grid.stored_shape, t, order="F") for key, t in types.items()}, None
    folder = Scratch(scratch)
    return {
        key: import_zarr().create_zarr(folder.path / str(number), grid, dtype, chunk)
        for number, (key, dtype) in enumerate(types.items())
    }, folder


def write_store(path: Path, store: Store, grid: Grid) -> None:
    if path.suffix == ".zarr":
        shutil.copytree(store.path, path)  # type: ignore[attr-defined]
    else:
        write_nifti(path, store, grid)
