"""NIfTI and its kin (Analyze, MGH): a header, then a plain array that can be read box by box."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.arrayproxy import ArrayProxy

from voxopf.core import boxes, limits
from voxopf.core.boxes import Box
from voxopf.core.errors import VoxopfError, warn
from voxopf.io.scratch import Scratch
from voxopf.io.volume import Grid, Voxels

_TO_MM = {1: 1000.0, 3: 0.001}
"""By NIfTI's unit code: metres and microns."""
_GEOMETRY = [f"quatern_{c}" for c in "bcd"] + [
    *(f"{field}_{axis}" for field in ("qoffset", "srow") for axis in "xyz"),
    *("qform_code", "sform_code", "xyzt_units"),
]
_BEST_DEFLATE = 1032
_PIECE, _SLAB = 2**23, 2**27
"""The most bytes to read, and to hold for writing, at a time."""


def nifti_grid(
    header: nib.Nifti1Header, shape: tuple[int, ...], affine: np.ndarray, title: str
) -> Grid:
    """Keep a header's two forms and units, and nothing else of it."""
    fresh = nib.Nifti2Header() if header["sizeof_hdr"] == 540 else nib.Nifti1Header()
    fresh.set_data_shape(shape)
    for field in _GEOMETRY:
        fresh[field] = header[field]
    fresh["pixdim"][:4] = header["pixdim"][:4]
    scale = _TO_MM.get(int(header["xyzt_units"]) % 8, 1.0)
    if not np.allclose(fresh.get_best_affine(), affine, atol=1e-3 / scale):
        fresh.set_sform(affine, "aligned")  # An image whose affine was changed in memory.
    forms = bool(fresh["qform_code"]) + bool(fresh["sform_code"])
    if not forms:
        warn(f"{title}: has neither qform nor sform, so left and right are a guess")
    elif forms == 2 and not np.allclose(fresh.get_qform(), fresh.get_sform(), atol=0.01 / scale):
        warn(f"{title}: qform and sform disagree; the sform is used, and outputs copy both")
    return Grid(shape, np.diag([scale, scale, scale, 1.0]) @ affine, fresh)


@dataclass(frozen=True)
class StoredArray:
    """A Fortran-ordered array, in memory or at ``offset`` in a file, scaled as it is read."""

    source: Path | np.ndarray
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]
    slope: float
    inter: float
    ndim = 3

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[boxes.whole(self.shape)], dtype)

    def __getitem__(self, box: Box) -> np.ndarray:
        if isinstance(self.source, Path):
            # A fresh map for each read: the pages of one kept open would pile up in memory.
            mapped = np.memmap(self.source, self.dtype, "r", self.offset, self.shape, order="F")
            block = np.array(mapped[box])
        else:
            block = self.source.view(self.dtype).reshape(self.shape, order="F")[box]
        return scaled(block, self.slope, self.inter)


def scaled(block: np.ndarray, slope: float, inter: float) -> np.ndarray:
    if (slope, inter) == (1, 0):
        return block
    values = block * np.float64(slope) + inter
    # A zero comes back within the rounding of the header's float32, and must stay zero.
    return np.where(np.abs(values) < 3e-7 * abs(inter), 0, values)


def stored_array(
    proxy: ArrayProxy, shape: tuple[int, ...], scratch: Path | None
) -> tuple[StoredArray, Scratch | None]:
    """The data behind a nibabel proxy. A gzip is inflated once: to memory, or else to scratch."""
    path, size = Path(proxy.file_like).absolute(), math.prod(shape) * proxy.dtype.itemsize
    zipped = path.suffix.lower() in (".gz", ".mgz")
    if proxy.offset + size > path.stat().st_size * (_BEST_DEFLATE if zipped else 1):
        raise VoxopfError(_too_short(proxy.file_like))
    layout = (proxy.dtype, shape, float(proxy.slope), float(proxy.inter))
    if not zipped:
        return StoredArray(path, proxy.offset, *layout), None
    folder = Scratch(scratch) if math.prod(shape) > limits.IN_MEMORY_VOXELS else None
    with igzip.open(path, "rb") as file:
        file.seek(proxy.offset)
        if folder is None:
            source: Path | np.ndarray = np.frombuffer(file.read(size), np.uint8)
            found = source.size  # type: ignore[union-attr]
        else:
            source = folder.path / "voxels"
            with source.open("wb") as copy:
                while piece := file.read(min(_PIECE, size - copy.tell())):
                    copy.write(piece)
                found = copy.tell()
        read_to_end(file)
    if found < size:
        raise VoxopfError(_too_short(proxy.file_like))
    return StoredArray(source, 0, *layout), folder


def read_to_end(file: IO[bytes]) -> None:
    """Only there is a gzip's checksum verified."""
    while file.read(_PIECE):
        pass


def _too_short(name: str) -> str:
    return f"{name}: the header claims more data than the file holds; copy or export it again"


def output_header(grid: Grid, dtype: np.dtype) -> nib.Nifti1Header:
    """A fresh header on ``grid``. Unsigned integers are labels."""
    header = grid.header.copy()
    header.set_data_dtype(dtype)
    header.set_slope_inter(1, 0)
    header.set_data_offset(header.single_vox_offset)
    if dtype.kind == "u":
        header.set_intent("label")
    return header


def as_image(data: Voxels, grid: Grid, keep: object = None) -> nib.Nifti1Image:
    """The image holds on to ``keep``, the folders that its data may lie in."""
    header = output_header(grid, data.dtype)
    kind = nib.Nifti2Image if isinstance(header, nib.Nifti2Header) else nib.Nifti1Image
    return kind(data, header.get_best_affine(), header, {"scratch": keep})


def write_nifti(path: Path, data: Voxels, grid: Grid) -> None:
    """Stream ``data``, in the file's own axis order, a slab at a time."""
    nx, ny, _ = grid.stored_shape
    fitting = max(_SLAB // (nx * ny * data.dtype.itemsize), 1)
    depth = min(data.chunks[2] if hasattr(data, "chunks") else 16, fitting)
    with path.open("wb") as raw:
        zipped = path.suffix.lower() == ".gz"
        with igzip.IGzipFile("", "wb", 1, raw, mtime=0) if zipped else raw as file:
            output_header(grid, data.dtype).write_to(file)
            for slab in boxes.tiles(boxes.whole(grid.stored_shape), (nx, ny, depth)):
                file.writelines(plane.tobytes() for plane in np.asarray(data[slab]).T)
