"""This module holds maps while they are made chunk by chunk, until they are written."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from voxopf.core import limits
from voxopf.geometry.boxes import Box
from voxopf.geometry.grids import Grid
from voxopf.geometry.transposing import assign
from voxopf.io.displacements import DISPLACEMENT, write_field
from voxopf.io.nifti import write_nifti
from voxopf.io.scratch import Scratch
from voxopf.io.volume import Volume

SUFFIXES = {"nifti": ".nii.gz", "zarr": ".nii.zarr"}

Key = TypeVar("Key")


def fit_in_memory(grids: Sequence[Grid], file_format: str) -> bool:
    sizes = [math.prod(grid.shape) for grid in grids]
    return max([*sizes, sum(sizes) / 10]) <= limits.IN_MEMORY_VOXELS and file_format != "zarr"


def new_volumes(
    layouts: dict[Key, tuple[Grid, DTypeLike]],
    edges: tuple[int, ...],
    file_format: str,
    scratch: Path | None,
) -> dict[Key, Volume]:
    """Return blank maps. Small ones lie in memory, and others in Zarr, which any worker writes."""
    if not layouts or fit_in_memory([grid for grid, _ in layouts.values()], file_format):
        return {
            key: Volume(np.zeros(grid.stored_shape, dtype, order="F"), grid)
            for key, (grid, dtype) in layouts.items()
        }
    from voxopf.io.omezarr import create_zarr

    folder = Scratch(scratch)
    return {
        key: Volume(
            create_zarr(folder.path / str(n), grid, np.dtype(dtype), edges), grid, keep=folder
        )
        for n, (key, (grid, dtype)) in enumerate(layouts.items())
    }


def put(volume: Volume, box: Box, values: np.ndarray) -> None:
    """Write a canonical box of a map from :func:`new_volumes`."""
    box, values = volume.grid.stored_box(box), volume.grid.to_stored(values)
    if isinstance(volume.data, np.ndarray):
        assign(volume.data[box], values)
    else:
        volume.data[box] = values  # type: ignore[index]


def write_store(path: Path, volume: Volume) -> None:
    if isinstance(volume.keep, Scratch):
        volume.keep.check_contents()
    if path.suffix == ".zarr":
        shutil.copytree(volume.data.path, path)  # type: ignore[attr-defined]
    elif volume.data.dtype == DISPLACEMENT:
        write_field(path, volume)
    else:
        write_nifti(path, volume.data, volume.grid)
