"""This module stores displacement fields as ITK and ANTs do: as (x, y, z, 1, 3) in LPS mm.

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


def packed(vectors: np.ndarray) -> np.ndarray:
    """Return displacements of shape (x, y, z, 3) as an (x, y, z) array of the type ``SHIFT``."""
    return np.ascontiguousarray(vectors, np.float32).view(SHIFT)[..., 0]


def unpacked(volume: Volume) -> np.ndarray:
    return np.ascontiguousarray(volume.data)[..., None].view(np.float32)


def write_field(path: Path, volume: Volume) -> None:
    header = volume.grid.header.copy()
    header.set_data_shape((*volume.grid.stored_shape, 1, 3))
    header.set_data_offset(header.single_vox_offset)
    header.set_intent("vector")
    with path.open("wb") as raw, igzip.IGzipFile("", "wb", 1, raw, mtime=0) as file:
        header.write_to(file)
        for vectors, sign in zip(np.moveaxis(unpacked(volume), -1, 0), _TO_LPS, strict=True):
            file.write((vectors * sign).tobytes("F"))


def read_field(path: Path) -> Volume:
    image = nib.Nifti1Image.from_filename(path)
    vectors = packed(np.asarray(image.dataobj)[:, :, :, 0] * _TO_LPS)
    return Volume(vectors, plain_grid(vectors.shape, image.affine), str(path), (path,))
