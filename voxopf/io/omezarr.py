"""This module reads OME-Zarr, and writes NIfTI-Zarr: OME-Zarr 0.4 with a NIfTI header."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import zarr
from numcodecs import Blosc

from voxopf.core import limits
from voxopf.core.errors import VoxopfError
from voxopf.core.workers import out_of_reach
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.grids import Grid, plain_grid
from voxopf.io import names, ngff, nifti

_BLOSC = Blosc("lz4", 5, Blosc.SHUFFLE)


@dataclass(frozen=True)
class ZarrArray:
    """This view shows a Zarr array's ``axes`` as (x, y, z). Its other axes have length 1.

    ``path`` is the folder of the image that the array is a level of.
    """

    array: zarr.Array
    path: Path
    axes: tuple[int, ...] = (2, 1, 0)
    slope: float = 1.0
    inter: float = 0.0
    ndim = 3

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[axis] for axis in self.axes)

    @property
    def chunks(self) -> tuple[int, ...]:
        return tuple(self.array.chunks[axis] for axis in self.axes)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.array.dtype)

    def __setstate__(self, state: dict[str, object]) -> None:
        """Refuse a worker that cannot see the folder: it would read blanks and write elsewhere."""
        self.__dict__.update(state)
        if not names.is_zarr(self.path):
            raise out_of_reach(self.path)

    def __getitem__(self, index: object) -> np.ndarray:
        slicers = nib.fileslice.canonical_slicers(index, self.shape)
        spatial = dict(zip(self.axes, slicers, strict=True))
        block = np.asarray(self.array[tuple(spatial.get(n, 0) for n in range(self.array.ndim))])
        kept = [axis for axis in self.axes if isinstance(spatial[axis], slice)]
        block = np.transpose(block, np.argsort(np.argsort(kept)))
        return nifti.scaled(block, self.slope, self.inter)

    def __setitem__(self, box: Box, block: np.ndarray) -> None:
        """Write a box of an image from :func:`create_zarr`. No voxel may be written twice."""
        if block.any():
            self.array[box[::-1]] = np.ascontiguousarray(block.T, self.dtype)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[boxes.whole(self.shape)], dtype)


def _check_chunks(array: zarr.Array, folder: Path) -> None:
    """Refuse cut chunks. Zarr reads an empty shard as blank, and Blosc invents missing bytes."""
    is_blosc = not array.shards and "blosc" in repr(array.compressors[-1:]).lower()
    paths = [path for path in folder.rglob("*[0-9]") if path.is_file()]
    if not paths and array.size > limits.WHOLE_FILE_VOXELS:  # A small image may be an empty mask.
        raise VoxopfError(f"{folder}: has no chunks, so the image is blank; copy it again")
    for path in paths:
        with path.open("rb") as file:
            claimed = int.from_bytes(file.read(16)[12:], "little") if is_blosc else 0
        if path.stat().st_size < max(claimed, 16 * is_blosc, 1):
            raise VoxopfError(f"{path}: this chunk is damaged or cut short; copy it again")


def read_zarr(path: Path) -> tuple[ZarrArray, Grid]:
    """Return the finest level of an OME-Zarr image, and its grid."""
    group: Any = zarr.open(path.absolute(), mode="r")
    attributes = dict(group.attrs)
    metadata = attributes.get("ome", attributes)
    if "multiscales" not in metadata:
        raise VoxopfError(
            f"{path}: is Zarr without OME metadata, so its voxel size is unknown; give the image's "
            "own folder or, in Python, the array with its affine"
        )
    scales = metadata["multiscales"][0]
    ngff.check_version(metadata.get("version", scales.get("version")), str(path))
    array = group[scales["datasets"][0]["path"]]
    order = [axis["name"].lower() for axis in ngff.axes(scales)]
    if not {*"xyz"} <= {*order} or any(
        n > 1 for name, n in zip(order, array.shape, strict=True) if name not in "xyz"
    ):
        raise VoxopfError(f"{path}: has axes {order} of shape {array.shape}; give one 3D volume")
    axes = tuple(order.index(name) for name in "xyz")
    _check_chunks(array, path / array.path)
    data = ZarrArray(array, path.absolute(), axes)
    if "nifti" in group:
        block = np.asarray(group["nifti"][...]).tobytes()
        kind = nib.Nifti2Header if nib.Nifti2Header.may_contain_header(block) else nib.Nifti1Header
        header = kind(block[: kind.sizeof_hdr])
        slope, inter = header.get_slope_inter()
        grid = nifti.nifti_grid(header, data.shape, header.get_best_affine(), str(path))
        return replace(data, slope=slope or 1.0, inter=inter or 0.0), grid
    affine = ngff.affine(scales, axes, lambda name: group[name][...], str(path))
    return data, plain_grid(data.shape, affine)


def create_zarr(path: Path, grid: Grid, dtype: np.dtype, edges: tuple[int, ...]) -> ZarrArray:
    """Return an image of zeros, chunked so that tasks with these ``edges`` share no file."""
    # Thin chunks keep small the slab that is needed to stream the image out again.
    depth = next((n for n in range(32, 7, -1) if edges[2] % n == 0), edges[2])
    group = zarr.open_group(path, mode="w-", zarr_format=2)
    group.attrs["multiscales"] = [ngff.describe(grid.stored_affine)]
    header = np.frombuffer(nifti.output_header(grid, dtype).binaryblock, np.uint8)
    group.create_array("nifti", data=header, chunks=header.shape, compressors=None)
    array = group.create_array(
        "0",
        shape=grid.stored_shape[::-1],
        chunks=tuple(map(min, (depth, edges[1], edges[0]), grid.stored_shape[::-1])),
        dtype=dtype,
        fill_value=0,
        compressors=_BLOSC,
        chunk_key_encoding={"name": "v2", "separator": "/"},
        config={"write_empty_chunks": True},  # Finding empty chunks is slower than writing them.
    )
    array[0, 0, 0] = 0  # With no chunk at all, an empty map would pass for a failed copy.
    return ZarrArray(array, path)
