"""Where maps are held between being made, chunk by chunk, and being written."""

import math
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from voxopf import limits
from voxopf.io.nifti import write_nifti
from voxopf.io.scratch import Scratch
from voxopf.io.volume import Grid

SUFFIXES = {"nifti": ".nii.gz", "zarr": ".nii.zarr"}


def new_stores(
    grid: Grid, types: dict[str, np.dtype], chunk: int, file_format: str, scratch: Path | None
) -> tuple[dict[str, Any], Scratch | None]:
    """Arrays in memory for a small scan; otherwise Zarr arrays, which any worker can write."""
    size = math.prod(grid.shape) * max(len(types) / 10, 1)
    if size <= limits.IN_MEMORY_VOXELS and file_format != "zarr":
        return {key: np.zeros(grid.stored_shape, t, order="F") for key, t in types.items()}, None
    from voxopf.io.omezarr import create_zarr

    folder = Scratch(scratch)
    return {k: create_zarr(folder.path / k, grid, t, chunk) for k, t in types.items()}, folder


def write_store(path: Path, store: Any, grid: Grid) -> None:
    if path.suffix == ".zarr":
        shutil.copytree(store.path, path)
    else:
        write_nifti(path, store, grid)
