"""Every image enters voxopf through this module."""

import math
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage
from numpy.typing import ArrayLike

from voxopf.core.errors import UsageError, VoxopfError, held_messages, one_line, warn
from voxopf.geometry import boxes
from voxopf.geometry.grids import plain_grid
from voxopf.io import brainweb, dicom, headers, minc, names, nifti
from voxopf.io.scratch import Scratch
from voxopf.io.shapes import check_fits_in_memory, checked_shape
from voxopf.io.volume import Volume, Voxels

PathLike = str | os.PathLike[str]
Source = PathLike | SpatialImage | tuple[Voxels, ArrayLike] | Volume
"""An image is given as a path, a nibabel image, or a pair of an array and its affine."""

_FORMATS = "NIfTI, Analyze, MGH, MINC, NRRD, OME-Zarr or BrainWeb's raw"


def open_volume(source: Source, *, title: str = "image", scratch: Path | None = None) -> Volume:
    """Check the header of ``source`` and make its voxels readable."""
    if isinstance(source, Volume):
        return source
    if isinstance(source, str | os.PathLike):
        source = Path(source).expanduser()
        title = str(source)
    try:
        if isinstance(source, Path):
            return _from_path(source, scratch)
        if isinstance(source, SpatialImage):
            return _from_image(source, source.get_filename() or title, scratch)
        if isinstance(source, tuple) and len(source) == 2:
            return _from_array(*source, title)
        raise UsageError(f"{title}: give a path, a nibabel image, or an array with its affine")
    except VoxopfError:
        raise
    except Exception as error:  # Each format's parser fails in ways of its own.
        if isinstance(error, OSError) and error.errno:
            raise VoxopfError(f"{title}: {error.strerror}") from error
        raise VoxopfError(
            f"{title}: is damaged or cut short ({one_line(error)}); copy or export it again"
        ) from error


def files_of(path: Path) -> list[Path]:
    """Return all the files that hold the image at ``path``, without reading its voxels."""
    suffix = names.suffix(path)
    stem = names.stem(path)
    if suffix.startswith((".hdr", ".img")):
        pair = sorted(p for p in path.parent.glob("*") if names.stem(p) == stem != p.name)
        return [*pair, *filter(Path.is_file, [path.with_name(f"{stem}.mat")])]
    if suffix.endswith((".nrrd", ".nhdr")):
        from voxopf.io import nrrd

        with suppress(Exception):  # A damaged header is reported when the image is opened.
            return nrrd.files_of(path)
    return [path]


def count_voxels(path: Path) -> int:
    """Return the size of a NIfTI or Zarr image by its header, or 0 for any other file."""
    with suppress(Exception), held_messages():  # Any fault is reported when the image is opened.
        if names.is_zarr(path):
            return math.prod(open_volume(path).grid.shape)
        if names.suffix(path).startswith((".nii", ".hdr", ".img")):
            return math.prod(headers.load(path).shape)
    return 0


def _from_path(path: Path, scratch: Path | None) -> Volume:
    if not path.exists():
        raise VoxopfError(f"{path}: no such file; check the path")
    if names.is_zarr(path):
        from voxopf.io.omezarr import read_zarr

        data, grid = read_zarr(path)
        checked_shape(data.shape, data.dtype, grid.stored_affine, str(path))
        return Volume(data, grid, str(path), (path,), is_zarr=True)
    if path.is_dir():
        return open_series(path, None, scratch)
    if not (suffix := names.suffix(path)):
        raise VoxopfError(f"{path}: is not named as a {_FORMATS} file; for DICOM, give its folder")
    headers.check_compression(path)
    if ".raw" in suffix:
        return Volume(*brainweb.read_raw(path), str(path), (path,))
    if ".mnc" in suffix:
        return minc.read_minc(path, scratch)
    if suffix.endswith((".nrrd", ".nhdr")):
        from voxopf.io.nrrd import read_nrrd

        return read_nrrd(path)
    try:
        image = headers.load(path)
    except nib.filebasedimages.ImageFileError as error:
        raise VoxopfError(f"{path}: is not an image, or is damaged; give {_FORMATS}") from error
    return _from_image(image, str(path), scratch)


def open_series(folder: Path, series: str | None, scratch: Path | None) -> Volume:
    """Open a DICOM series through a NIfTI file in scratch. The volume's title names no folder."""
    keep = Scratch(scratch)
    converted, notes, contrast = dicom.convert(folder, series, keep.path)
    volume = _from_image(headers.load(converted), converted.name, keep.path)
    volume = replace(volume, keep=(keep, volume.keep), converted=converted)
    return replace(volume, dicom_folder=folder, notes=notes, contrast=contrast)


def _from_image(image: Any, title: str, scratch: Path | None) -> Volume:
    data: Voxels
    proxy = image.dataobj
    keep = None
    dtype = proxy.dtype if hasattr(proxy, "dtype") else image.get_data_dtype()
    shape = checked_shape(image.shape, dtype, image.affine, title)
    is_nifti = isinstance(image.header, nib.Nifti1Header)
    if is_nifti:
        grid = nifti.nifti_grid(image.header, shape, image.affine, title)
    else:
        grid = plain_grid(shape, image.affine)
        if isinstance(image, nib.AnalyzeImage) and not _has_mat_file(image):
            warn(f"{title}: Analyze files do not record orientation; left and right are a guess")
    if (
        type(proxy) is nib.arrayproxy.ArrayProxy
        and isinstance(proxy.file_like, str)
        and not proxy.file_like.lower().endswith((".bz2", ".zst"))
    ):
        # In a single file, an offset of 0 means that the voxels follow the header directly.
        single = isinstance(image, nib.Nifti1Image) and not proxy.offset
        offset = image.header.single_vox_offset if single else proxy.offset
        data, keep = nifti.stored_array(proxy, offset, shape, scratch)
    elif nib.is_proxy(proxy):
        check_fits_in_memory(shape, title)
        data = np.asanyarray(proxy).reshape(shape)
    else:
        data = _with_three_axes(proxy, shape)
    files = tuple(Path(f.filename) for f in image.file_map.values() if f.filename)
    is_labels = is_nifti and image.header.get_intent()[0] == "label"
    existing = tuple(file for file in files if file.exists())
    return Volume(data, grid, title, existing, keep, is_labels=is_labels)


def _has_mat_file(image: SpatialImage) -> bool:
    return "mat" in image.file_map and Path(image.file_map["mat"].filename or "").is_file()


def _from_array(array: Voxels, affine: ArrayLike, title: str) -> Volume:
    if np.shape(affine) != (4, 4) or not hasattr(array, "dtype"):
        raise UsageError(f"{title}: an array needs its 4 x 4 affine, from voxels to mm")
    shape = checked_shape(array.shape, array.dtype, np.asarray(affine, float), title)
    return Volume(
        _with_three_axes(array, shape), plain_grid(shape, np.asarray(affine, float)), title
    )


def _with_three_axes(array: Voxels, shape: tuple[int, ...]) -> Voxels:
    return array if len(array.shape) == 3 else np.reshape(array, shape)  # type: ignore[call-overload]


def describe(volume: Volume) -> dict[str, object]:
    """Return the facts that ``voxopf info`` prints about an image."""
    grid = volume.grid
    extremes = []
    nonzero = 0
    for tile in boxes.tiles(boxes.whole(grid.shape), 128):
        values = volume.raw(tile)
        values = values[np.isfinite(values)]
        if values.size:
            extremes += [float(values.min()), float(values.max())]
        nonzero += int(np.count_nonzero(values))
    return {
        "shape": list(grid.stored_shape),
        "voxel_size_mm": nib.affines.voxel_sizes(grid.stored_affine).tolist(),
        "orientation": "".join(nib.aff2axcodes(grid.stored_affine)),
        "first_voxel_mm": grid.stored_affine[:3, 3].tolist(),
        "type": np.dtype(volume.data.dtype).name,
        "range": [min(extremes), max(extremes)] if extremes else [],
        "non_zero_ml": nonzero * grid.voxel_ml,
    }
