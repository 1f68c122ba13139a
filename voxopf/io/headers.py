"""This module loads headers that nibabel would refuse or misread, though the data is sound."""

from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.freesurfer import mghformat
from nibabel.openers import ImageOpener
from nibabel.spatialimages import SpatialImage

from voxopf.core.errors import VoxopfError, warn
from voxopf.io import names
from voxopf.io.nifti import GZIP


class _RoundedHeader(nib.Nifti1Header):
    """This header accepts a quaternion that rounding has left a little over unit length."""

    quaternion_threshold = np.float32(-1e-4)


class _RoundedImage(nib.Nifti1Image):
    header_class = _RoundedHeader


def check_compression(path: Path) -> None:
    suffix = names.suffix(path)
    with path.open("rb") as file:
        start = file.read(2)
    if suffix.endswith((".gz", ".mgz")) and start != GZIP:
        raise VoxopfError(f"{path}: is named as a gzip but is not compressed; rename it")
    if suffix in (".nii", ".mgh", ".mnc", ".hdr") and start == GZIP:
        raise VoxopfError(f"{path}: is compressed with gzip; add .gz to its name")


def load(path: Path) -> SpatialImage:
    if names.suffix(path).startswith(".mg"):
        return _load_mgh(path)
    try:
        image = nib.load(path)
    except ValueError:
        image = _RoundedImage.from_filename(path)
    assert isinstance(image, SpatialImage)
    return image


def _load_mgh(path: Path) -> SpatialImage:
    """Load an MGH image by its header alone. nibabel would inflate it all to read the footer."""
    with ImageOpener(str(path)) as file:
        block = file.read(mghformat.header_dtype.itemsize)
    # Only the version's lowest byte is checked, because its higher bytes hold an intent.
    if len(block) < mghformat.header_dtype.itemsize or block[3] != 1:
        raise nib.filebasedimages.ImageFileError
    header = mghformat.MGHHeader(block, check=False)
    if not np.frombuffer(block, mghformat.header_dtype)["goodRASFlag"][0]:
        warn(f"{path}: records no orientation, so left and right are a guess, and voxels of 1 mm")
    layout = (header.get_data_shape(), header.get_data_dtype(), mghformat.DATA_OFFSET)
    image = SpatialImage(ArrayProxy(str(path), layout), header.get_affine())
    image.file_map["image"].filename = str(path)
    return image
