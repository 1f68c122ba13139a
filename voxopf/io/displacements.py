"""This module stores displacement fields as ITK and ANTs do: as (x, y, z, 1, 3) in LPS mm.

In memory, a field is a volume whose voxels have the type ``DISPLACEMENT``, in RAS mm.
"""

from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip

from voxopf.geometry.grids import plain_grid
from voxopf.io.volume import Volume

DISPLACEMENT = np.dtype([("right", "f4"), ("front", "f4"), ("up", "f4")])
_TO_LPS = np.array([-1, -1, 1], np.float32)


def pack_vectors(vectors: np.ndarray) -> np.ndarray:
    """Return vectors (x, y, z, 3) as an (x, y, z) array of the type ``DISPLACEMENT``."""
    return np.ascontiguousarray(vectors, np.float32).view(DISPLACEMENT)[..., 0]


def unpack_vectors(volume: Volume) -> np.ndarray:
    return np.ascontiguousarray(volume.data)[..., None].view(np.float32)


def write_field(path: Path, volume: Volume) -> None:
    header = volume.grid.header.copy()
    header.set_data_shape((*volume.grid.stored_shape, 1, 3))
    header.set_data_offset(header.single_vox_offset)
    header.set_intent("vector")
    with path.open("wb") as raw, igzip.IGzipFile("", "wb", 1, raw, mtime=0) as file:
        header.write_to(file)
        for vectors, sign in zip(np.moveaxis(unpack_vectors(volume), -1, 0), _TO_LPS, strict=True):
            file.write((vectors * sign).tobytes("F"))


def read_field(path: Path) -> Volume:
    image = nib.Nifti1Image.from_filename(path)
    vectors = pack_vectors(np.asarray(image.dataobj)[:, :, :, 0] * _TO_LPS)
    return Volume(vectors, plain_grid(vectors.shape, image.affine), str(path), (path,))
