"""This module reads MINC1 and MINC2 files whole."""

from pathlib import Path

import nibabel as nib
import numpy as np

from voxopf.core.errors import VoxopfError, optional, warn
from voxopf.geometry.grids import plain_grid
from voxopf.io.nifti import inflated
from voxopf.io.scratch import Scratch
from voxopf.io.shapes import check_fits_in_memory, checked_shape
from voxopf.io.units import millimetres_per
from voxopf.io.volume import Volume


def read_minc(path: Path, scratch: Path | None) -> Volume:
    if path.suffix.lower() != ".gz":
        return _read_uncompressed(path, path)
    with Scratch(scratch) as folder:  # HDF5 cannot be read through a gzip.
        with (folder / "plain.mnc").open("wb") as plain:
            plain.writelines(inflated(path))
        return _read_uncompressed(folder / "plain.mnc", path)


def _read_uncompressed(plain: Path, path: Path) -> Volume:
    with plain.open("rb") as file:
        if file.read(4) == b"\x89HDF":
            optional("h5py", f"{path}: reading MINC2")
    try:
        image = nib.load(plain)
    except nib.filebasedimages.ImageFileError as error:
        raise VoxopfError(f"{path}: is not an image, or is damaged; give MINC1 or MINC2") from error
    assert isinstance(image, nib.Minc1Image)
    shape = checked_shape(image.shape, float, image.affine, str(path))
    check_fits_in_memory(shape, str(path))
    content = image.dataobj.minc_file  # type: ignore[attr-defined]
    axes = [content._dims[list(content._dim_names).index(name)] for name in content._spatial_dims]
    if not all(hasattr(axis, "step") for axis in axes):
        warn(f"{path}: records no voxel size or direction, so left and right are a guess, and 1 mm")
    unit = getattr(axes[0], "units", b"mm")
    scale = millimetres_per(unit.decode() if isinstance(unit, bytes) else str(unit), str(path))
    grid = plain_grid(shape, np.diag([scale, scale, scale, 1]) @ image.affine)
    return Volume(np.array(image.dataobj).reshape(shape), grid, str(path), (path,))
