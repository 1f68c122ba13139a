"""This module handles NIfTI, Analyze and MGH, whose plain arrays can be read box by box."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip, igzip_lib
from nibabel.arrayproxy import ArrayProxy

from voxopf.core import limits
from voxopf.core.errors import VoxopfError, warn
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.grids import Grid, is_sheared, without_shear
from voxopf.io.scratch import Scratch
from voxopf.io.volume import Voxels

_TO_MM = {1: 1000.0, 3: 0.001}
"""NIfTI's unit code 1 means metres, and 3 means microns."""
_GEOMETRY_FIELDS = [f"quatern_{c}" for c in "bcd"] + [
    *(f"{field}_{axis}" for field in ("qoffset", "srow") for axis in "xyz"),
    *("qform_code", "sform_code", "xyzt_units"),
]
GZIP = b"\x1f\x8b"
"""Every gzip starts with these bytes."""
_BEST_DEFLATE_RATIO = 1032
_READ_BYTES = 2**20
_SLAB_BYTES = 2**27


def nifti_grid(
    header: nib.Nifti1Header, shape: tuple[int, ...], affine: np.ndarray, title: str
) -> Grid:
    """Return a grid that keeps only a header's qform, sform and units. The sform prevails."""
    fresh = nib.Nifti2Header() if header["sizeof_hdr"] == 540 else nib.Nifti1Header()
    fresh.set_data_shape(shape)
    for field in _GEOMETRY_FIELDS:
        fresh[field] = header[field]
    fresh["pixdim"][:4] = header["pixdim"][:4]
    quaternion = np.array([fresh[f"quatern_{c}"] for c in "bcd"], float)
    if (length := np.linalg.norm(quaternion)) > 1:  # Rounding can leave it over unit length.
        fresh["quatern_b"], fresh["quatern_c"], fresh["quatern_d"] = quaternion / length
    scale = _TO_MM.get(int(header["xyzt_units"]) % 8, 1.0)
    if not np.allclose(fresh.get_best_affine(), affine, atol=1e-3 / scale):
        fresh.set_sform(affine, "aligned")  # The image's affine was changed in memory.
    forms = bool(fresh["qform_code"]) + bool(fresh["sform_code"])
    if not forms:
        warn(f"{title}: has neither qform nor sform, so left and right are a guess")
    elif is_sheared(affine):
        if not fresh["qform_code"]:
            fresh.set_qform(without_shear(affine, shape), "scanner")
    elif forms == 2 and not np.allclose(fresh.get_qform(), fresh.get_sform(), atol=0.01 / scale):
        # ITK takes the qform, unless the sform's code is 1. With equal forms, all programs agree.
        fresh.set_qform(affine, int(fresh["qform_code"]))
        in_itk = (
            ". ITK and ANTs read this file by its qform, and so misplace it; mend it with "
            "'fslorient -copysform2qform'"
        )
        cause = f"{title}: qform and sform disagree; the sform is used, and outputs have it in both"
        warn(cause + ("" if fresh["sform_code"] == 1 else in_itk))
    sizes = nib.affines.voxel_sizes(affine)
    listed = np.abs(fresh["pixdim"][1:4])
    if listed.all() and not np.allclose(sizes, listed, rtol=0.02) and _has_sform(header, affine):
        one, other = (" x ".join(f"{size:.3g}" for size in v) for v in (sizes, listed))
        warn(
            f"{title}: the voxel size is {one} by its sform, which is used, but {other} by its "
            "pixdim; mend the one that is wrong"
        )
    return Grid(shape, np.diag([scale, scale, scale, 1.0]) @ affine, fresh)


def _has_sform(header: nib.Nifti1Header, affine: np.ndarray) -> bool:
    return bool(header["sform_code"]) and np.allclose(header.get_sform(), affine)


@dataclass(frozen=True)
class StoredArray:
    """This Fortran-ordered array lies in memory or at ``offset`` in a file. Reading scales it."""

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
            # Each read maps the file anew, because the pages of a lasting map pile up in memory.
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
    proxy: ArrayProxy, offset: int, shape: tuple[int, ...], scratch: Path | None
) -> tuple[StoredArray, Scratch | None]:
    """Return the array behind a nibabel proxy. A gzip is inflated once, to memory or scratch."""
    path = Path(proxy.file_like).absolute()
    size = math.prod(shape) * proxy.dtype.itemsize
    zipped = path.suffix.lower() in (".gz", ".mgz")
    if offset + size > path.stat().st_size * (_BEST_DEFLATE_RATIO if zipped else 1):
        raise VoxopfError(_too_short_message(proxy.file_like))
    layout = (proxy.dtype, shape, float(proxy.slope), float(proxy.inter))
    if not zipped:
        return StoredArray(path, offset, *layout), None
    folder = Scratch(scratch) if math.prod(shape) > limits.IN_MEMORY_VOXELS else None
    source: Path | np.ndarray = folder.path / "voxels" if folder else np.empty(size, np.uint8)
    found = 0
    with ExitStack() as stack:
        copy = stack.enter_context(source.open("wb")) if isinstance(source, Path) else None
        for piece in inflated(path):  # The gzip is read to its end, where its checksum is verified.
            wanted = np.frombuffer(piece, np.uint8)[offset:][: size - found]
            offset = max(offset - len(piece), 0)
            if copy:
                copy.write(wanted.data)
            else:
                source[found : found + len(wanted)] = wanted  # type: ignore[index]
            found += len(wanted)
    if found < size:
        raise VoxopfError(_too_short_message(proxy.file_like))
    return StoredArray(source, 0, *layout), folder


def inflated(path: Path) -> Iterator[bytes]:
    """Yield a gzip's content piece by piece. Unlike gzip.open, allow other bytes after it."""
    with path.open("rb") as file:
        waiting = file.read(_READ_BYTES)
        while waiting.startswith(GZIP):  # Tools such as bgzip write several streams in a row.
            stream = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
            while not stream.eof:
                if stream.needs_input and not (waiting := waiting or file.read(_READ_BYTES)):
                    raise EOFError("the compressed data ends too soon")
                yield stream.decompress(waiting, _READ_BYTES)
                waiting = b""
            waiting = stream.unused_data + file.read(len(GZIP))


def _too_short_message(name: str) -> str:
    return f"{name}: the header claims more data than the file holds; copy or export it again"


def output_header(grid: Grid, dtype: np.dtype) -> nib.Nifti1Header:
    """Return a fresh header on ``grid``. Unsigned integers are marked as labels."""
    header = grid.header.copy()
    header.set_data_dtype(dtype)
    header.set_slope_inter(1, 0)
    header.set_data_offset(header.single_vox_offset)
    if dtype.kind == "u":
        header.set_intent("label")
    return header


def as_image(data: Voxels, grid: Grid, keep: object = None) -> nib.Nifti1Image:
    """Return a nibabel image. It holds on to ``keep``, the folders that its data may lie in."""
    header = output_header(grid, data.dtype)
    kind = nib.Nifti2Image if isinstance(header, nib.Nifti2Header) else nib.Nifti1Image
    return kind(data, header.get_best_affine(), header, {"scratch": keep})


def write_nifti(path: Path, data: Voxels, grid: Grid) -> None:
    """Stream ``data``, in the file's own axis order, a slab at a time."""
    nx, ny, _ = grid.stored_shape
    fitting = max(_SLAB_BYTES // (nx * ny * data.dtype.itemsize), 1)
    depth = min(data.chunks[2] if hasattr(data, "chunks") else 16, fitting)
    with path.open("wb") as raw:
        zipped = path.suffix.lower() == ".gz"
        with igzip.IGzipFile("", "wb", 1, raw, mtime=0) if zipped else raw as file:
            output_header(grid, data.dtype).write_to(file)
            for slab in boxes.tiles(boxes.whole(grid.stored_shape), (nx, ny, depth)):
                for plane in np.asarray(data[slab]).T:
                    file.write(np.ascontiguousarray(plane).data.cast("B"))
