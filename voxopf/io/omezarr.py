"""This module reads OME-Zarr, and writes NIfTI-Zarr: OME-Zarr 0.4 with a NIfTI header."""

import uuid
from collections.abc import Iterator
from contextlib import suppress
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
from voxopf.geometry.transposing import assign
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

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[boxes.whole(self.shape)], dtype)


class NewZarrArray(ZarrArray):
    """This is an image from :func:`create_zarr`, each of whose chunks is written at most once.

    A chunk is one file in Blosc. It is read and written here directly, in the task's own thread,
    which takes a third of the time that it takes through Zarr's event loop.
    """

    def _chunks_in(self, box: Box) -> Iterator[tuple[Path, Box, Box]]:
        """Yield each chunk's file, and its overlap with the box: in the chunk, and in the box."""
        edges, low = np.array(self.chunks), boxes.corner(box)
        start = low // edges * edges
        for chunk in boxes.tiles(boxes.between(start, low + boxes.size(box)), edges):
            shared, corner = boxes.common(chunk, box), boxes.corner(chunk)
            file = self.path.joinpath("0", *map(str, (corner // edges)[::-1]))
            yield file, boxes.shift(shared, -corner), boxes.shift(shared, -low)

    def __getitem__(self, index: object) -> np.ndarray:
        box = index if isinstance(index, tuple) and len(index) == 3 else ()
        if not box or not all(map(_is_plain_slice, box, self.shape)):
            return super().__getitem__(index)
        block = np.zeros(boxes.size(box), self.dtype, order="F")
        for file, in_chunk, in_box in self._chunks_in(box):
            with suppress(FileNotFoundError):  # A blank chunk has no file.
                chunk = np.frombuffer(_BLOSC.decode(file.read_bytes()), self.dtype)
                block[in_box] = chunk.reshape(self.chunks, order="F")[in_chunk]
        return block

    def __setitem__(self, box: Box, block: np.ndarray) -> None:
        for file, in_chunk, in_box in self._chunks_in(box) if block.any() else ():
            chunk = np.zeros(self.chunks, self.dtype, order="F")
            assign(chunk[in_chunk], block[in_box])
            file.parent.mkdir(parents=True, exist_ok=True)
            # A lost worker's task runs twice, and a reader must never see half a file.
            staged = self.path.with_name(f"{uuid.uuid4().hex}.chunk")
            staged.write_bytes(_BLOSC.encode(chunk.T))
            staged.replace(file)


def _is_plain_slice(part: Any, length: int) -> bool:
    if not isinstance(part, slice) or None in (part.start, part.stop) or part.step:
        return False
    return 0 <= part.start < part.stop <= length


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
        config={"write_empty_chunks": True},
    )
    array[0, 0, 0] = 0  # With no chunk at all, an empty map would pass for a failed copy.
    return NewZarrArray(array, path)
