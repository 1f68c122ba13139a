"""This module decompresses a Zarr scan once, into a plain array.

A scan is read three times, in boxes that reach into the neighbouring chunks. Straight from Zarr,
each chunk would be decompressed twenty times or more.
"""

import math
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from voxopf.core import limits
from voxopf.core.parallel import Runner
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.io.nifti import StoredArray
from voxopf.io.scratch import Scratch
from voxopf.io.volume import Volume

if TYPE_CHECKING:
    from voxopf.io.omezarr import ZarrArray

_MOST_ROW_BYTES = 2**27
"""A thread holds one row of chunks across the volume, which may take this many bytes."""
_MOST_OF_FREE_DISK = 0.25
"""The copy may take this share of the free disk space, because the maps need room too."""


def unpacked(volume: Volume, runner: Runner, scratch: Path | None) -> Volume:
    """Return a Zarr scan as a plain array if there is room for one, and other scans unchanged."""
    if not volume.is_zarr:
        return volume
    data = cast("ZarrArray", volume.data)
    shape = data.shape
    row = (data.shape[0], *data.chunks[1:])
    unscaled = replace(volume, data=replace(data, slope=1.0, inter=0.0))
    folder = None
    if math.prod(shape) <= limits.IN_MEMORY_VOXELS:
        source: Path | np.ndarray = _read_in_declared_type(unscaled, boxes.whole(shape)).ravel("F")
    elif math.prod(row) * data.dtype.itemsize > _MOST_ROW_BYTES:
        return volume
    else:
        folder = Scratch(scratch)
        size = math.prod(shape) * data.dtype.itemsize
        if size > _MOST_OF_FREE_DISK * shutil.disk_usage(folder.path).free:
            return volume
        source = folder.path / "voxels"
        source.touch()
        rows = boxes.tiles(boxes.whole(shape), row)
        runner.map("Unpacking", partial(_copy_row, unscaled, source), rows)
    plain = StoredArray(source, 0, data.dtype, shape, data.slope, data.inter)
    return replace(volume, data=plain, keep=folder, is_zarr=False)


def _read_in_declared_type(volume: Volume, box: Box) -> np.ndarray:
    """Return a box in the array's declared byte order, since the copy is read back as bytes."""
    return volume.stored(box).astype(volume.data.dtype, copy=False)


def _copy_row(volume: Volume, path: Path, row: Box) -> None:
    nx, ny, _ = volume.grid.stored_shape
    _, y, z = boxes.corner(row).tolist()
    with path.open("r+b") as file:
        for number, plane in enumerate(_read_in_declared_type(volume, row).T):
            file.seek(((z + number) * ny + y) * nx * plane.itemsize)
            file.write(np.ascontiguousarray(plane).data)
