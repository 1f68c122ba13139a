"""The pipeline reads a volume as boxes of voxels, in canonical (RAS) axis order."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from voxopf.core.errors import VoxopfError, one_line
from voxopf.core.parallel import compute_in_task
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.grids import Grid, plain_grid
from voxopf.geometry.resampling import resample
from voxopf.geometry.transforms import Affine
from voxopf.geometry.transposing import in_c_order


class Voxels(Protocol):
    """Voxels are any array with three axes that a box can index."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, box: Box, /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Volume:
    """A volume reads its voxels on demand.

    The volume came from ``files``, and ``keep`` holds the scratch folders that it may lie in.
    ``adjust`` is applied to whatever is read. ``class_names`` are those that the file declares,
    and ``is_labels`` is true if its header calls it a label map.
    ``converted`` is the NIfTI file that was made of a series in ``dicom_folder``. ``notes`` say
    how the volume was read, for the record. ``contrast`` is the one that a DICOM header gives.
    """

    data: Voxels
    grid: Grid
    title: str = "image"
    files: tuple[Path, ...] = ()
    keep: object = None
    adjust: Callable[[np.ndarray], np.ndarray] | None = None
    converted: Path | None = None
    dicom_folder: Path | None = None
    notes: tuple[str, ...] = ()
    class_names: dict[int, str] | None = None
    is_labels: bool = False
    is_zarr: bool = False
    contrast: str | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "keep": None}

    def stored(self, box: Box) -> np.ndarray:
        """Return the values in a box of the file's own axes, before any adjustment."""
        try:
            block = self.data[box]
            if hasattr(block, "compute"):
                block = compute_in_task(block)  # type: ignore[arg-type]
        except VoxopfError:
            raise
        except (OSError, EOFError, RuntimeError, ValueError, zlib.error) as error:
            raise VoxopfError(f"{self.title}: cannot be read ({one_line(error)})") from error
        return np.asarray(block)

    def raw(self, box: Box) -> np.ndarray:
        """Return the values in a canonical box, in whatever type the file has."""
        block = self.grid.to_canonical(self.stored(self.grid.stored_box(box)))
        return self.adjust(block) if self.adjust else block

    def read(self, box: Box, order: Literal["C", "K"] = "C") -> np.ndarray:
        """Return a canonical box as fresh float32. Order K keeps the file's layout, for speed."""
        with np.errstate(over="ignore"):
            raw = self.raw(box)
            return in_c_order(raw, np.float32) if order == "C" else raw.astype(np.float32)

    @cached_property
    def extent(self) -> Box:
        """Return the least box around a finished map's non-zero voxels, or all of a blank map."""
        whole = boxes.whole(self.grid.shape)
        corners = []
        for tile in boxes.tiles(whole, 128):
            if (values := self.raw(tile)).any():
                box = boxes.shift(boxes.around(values), boxes.corner(tile))
                corners += [boxes.corner(box), boxes.corner(box) + boxes.size(box)]
        return boxes.between(np.min(corners, axis=0), np.max(corners, axis=0)) if corners else whole


@dataclass(frozen=True, eq=False)
class Scan:
    """A scan is one or more contrasts of a head, as stored. The first gives the grid."""

    channels: tuple[Volume, ...]

    @property
    def grid(self) -> Grid:
        return self.channels[0].grid

    @property
    def title(self) -> str:
        return self.channels[0].title


def subsample(
    read: Callable[[Box], np.ndarray], shape: tuple[int, ...], step: np.ndarray
) -> np.ndarray:
    """Return every ``step``-th voxel along each axis, reading a tile at a time."""
    small = np.empty(-(-np.array(shape) // step), read(boxes.whole((1, 1, 1))).dtype)
    for tile in boxes.tiles(boxes.whole(small.shape), np.maximum(120 // step, 1)):
        wide = boxes.between(boxes.corner(tile) * step, [s.stop for s in tile] * step)
        small[tile] = read(boxes.clip(wide, shape))[:: step[0], :: step[1], :: step[2]]
    return small


@dataclass(frozen=True, eq=False)
class _Resampled:
    """``mapping`` takes the indices of these voxels to the canonical ones of ``source``."""

    source: Volume
    mapping: np.ndarray
    shape: tuple[int, ...]
    dtype = np.dtype(np.float32)

    def __getitem__(self, box: Box) -> np.ndarray:
        source = self.source
        return resample(source.read, source.grid.shape, Affine(self.mapping), box, "cubic")


def resample_volume(source: Volume, transform: np.ndarray, like: Volume) -> Volume:
    """Return ``source`` on the grid of ``like``. It is interpolated cubically as it is read.

    ``transform`` takes the world coordinates of ``like`` to those of ``source``.
    """
    mapping = np.linalg.solve(source.grid.affine, transform @ like.grid.affine)
    grid = plain_grid(like.grid.shape, like.grid.affine)
    return Volume(_Resampled(source, mapping, grid.shape), grid, source.title, source.files)
