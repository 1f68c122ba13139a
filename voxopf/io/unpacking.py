"""Decompressing a Zarr scan once, into a plain array.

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

_MOST_BYTES = 2**27
"""For a thread to hold: a row of chunks, across the volume."""
_MOST_OF_THE_DISK = 0.25
"""Of what is free. The maps need room there too."""


def unpacked(volume: Volume, runner: Runner, scratch: Path | None) -> Volume:
    """Other formats stay as they are. So does Zarr if there is no room for a copy."""
    if not volume.is_zarr:
        return volume
    data = cast("ZarrArray", volume.data)
    shape, row = data.shape, (data.shape[0], *data.chunks[1:])
    unscaled = replace(volume, data=replace(data, slope=1.0, inter=0.0))
    size, folder = math.prod(shape) * data.dtype.itemsize, None
    if math.prod(shape) <= limits.IN_MEMORY_VOXELS:
        source: Path | np.ndarray = _as_declared(unscaled, boxes.whole(shape)).ravel("F")
    elif math.prod(row) * data.dtype.itemsize > _MOST_BYTES:
        return volume
    else:
        folder = Scratch(scratch)
        if size > _MOST_OF_THE_DISK * shutil.disk_usage(folder.path).free:
            return volume
        source = folder.path / "voxels"
        source.touch()
        runner.map(
            "Unpacking", partial(_copy, unscaled, source), boxes.tiles(boxes.whole(shape), row)
        )
    plain = StoredArray(source, 0, data.dtype, shape, data.slope, data.inter)
    return replace(volume, data=plain, keep=folder, is_zarr=False)


def _as_declared(volume: Volume, box: Box) -> np.ndarray:
    """The copy is read back as bytes, so their order must be that of the array's type."""
    return volume.stored(box).astype(volume.data.dtype, copy=False)


def _copy(volume: Volume, path: Path, row: Box) -> None:
    (nx, ny, _), (_, y, z) = volume.grid.stored_shape, boxes.corner(row).tolist()
    with path.open("r+b") as file:
        for number, plane in enumerate(_as_declared(volume, row).T):
            file.seek(((z + number) * ny + y) * nx * plane.itemsize)
            file.write(np.ascontiguousarray(plane).data)
