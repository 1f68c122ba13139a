"""Displacement fields as ITK and ANTs store them: NIfTI of (x, y, z, 1, 3), in LPS mm.

In memory, a field is a volume whose voxels have the type ``SHIFT``, in RAS mm.
"""

from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip

from voxopf.geometry.grids import plain_grid
from voxopf.io.volume import Volume

SHIFT = np.dtype([("right", "f4"), ("front", "f4"), ("up", "f4")])
_TO_LPS = np.array([-1, -1, 1], np.float32)


def packed(shifts: np.ndarray) -> np.ndarray:
    """From (x, y, z, 3)."""
    return np.ascontiguousarray(shifts, np.float32).view(SHIFT)[..., 0]


def unpacked(volume: Volume) -> np.ndarray:
    return np.ascontiguousarray(volume.data)[..., None].view(np.float32)


def write_field(path: Path, volume: Volume) -> None:
    header = volume.grid.header.copy()
    header.set_data_shape((*volume.grid.stored_shape, 1, 3))
    header.set_data_offset(header.single_vox_offset)
    header.set_intent("vector")
    with path.open("wb") as raw, igzip.IGzipFile("", "wb", 1, raw, mtime=0) as file:
        header.write_to(file)
        for shifts, sign in zip(np.moveaxis(unpacked(volume), -1, 0), _TO_LPS, strict=True):
            file.write((shifts * sign).tobytes("F"))


def read_field(path: Path) -> Volume:
    image = nib.Nifti1Image.from_filename(path)
    shifts = packed(np.asarray(image.dataobj)[:, :, :, 0] * _TO_LPS)
    return Volume(shifts, plain_grid(shifts.shape, image.affine), str(path), (path,))
