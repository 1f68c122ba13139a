"""A volume as the pipeline sees it: boxes of voxels, in canonical (RAS) axis order."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Protocol

import nibabel as nib
import numpy as np

from voxopf.core import boxes
from voxopf.core.boxes import Box
from voxopf.core.errors import VoxopfError, one_line
from voxopf.core.parallel import compute_in_task


class Voxels(Protocol):
    """Anything with three axes that a box can index."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, box: Box, /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Grid:
    """Where a file's voxels lie.

    ``stored_shape`` and ``stored_affine`` (in mm) are in the file's own axis order; ``shape``,
    ``affine`` and ``zooms`` are canonical. ``header`` carries the geometry on to outputs.
    """

    stored_shape: tuple[int, ...]
    stored_affine: np.ndarray
    header: nib.Nifti1Header

    @cached_property
    def _orientation(self) -> np.ndarray:
        return nib.io_orientation(self.stored_affine)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stored_shape[i] for i in np.argsort(self._orientation[:, 0]))

    @cached_property
    def affine(self) -> np.ndarray:
        undo = nib.orientations.inv_ornt_aff(self._orientation, self.stored_shape)
        return self.stored_affine @ undo

    @cached_property
    def zooms(self) -> np.ndarray:
        """Rounded, so that the last digit of a header cannot move a label."""
        return np.array([float(f"{z:.5g}") for z in nib.affines.voxel_sizes(self.affine)])

    @property
    def voxel_ml(self) -> float:
        return float(abs(np.linalg.det(self.stored_affine[:3, :3])) / 1000)

    @property
    def shear_factor(self) -> float:
        """A voxel's volume over the product of its edges. It is under 1 if slices are tilted."""
        return min(1000 * self.voxel_ml / nib.affines.voxel_sizes(self.affine).prod(), 1.0)

    @property
    def to_itk_world(self) -> np.ndarray:
        """The affine from our world to where ITK puts a NIfTI file on this grid.

        The two differ only for a sheared grid, which ITK reads by its qform.
        """
        if not is_sheared(self.stored_affine):
            return np.eye(4)
        return self.header.get_qform() @ np.linalg.inv(self.header.get_sform())

    def shares_voxels_with(self, other: "Grid") -> bool:
        """Return whether the two grids' voxels coincide, though one may be a crop of the other."""
        mapping = np.linalg.solve(self.affine, other.affine)
        offset = mapping[:3, 3]
        has_same_axes = np.allclose(mapping[:3, :3], np.eye(3), atol=1e-4)
        return has_same_axes and np.allclose(offset, np.rint(offset), atol=0.01)

    def is_same_as(self, other: "Grid") -> bool:
        return self.shape == other.shape and np.allclose(self.affine, other.affine, atol=0.01)

    def stored_box(self, box: Box) -> Box:
        return self._flipped(tuple(box[int(axis)] for axis in self._orientation[:, 0]))

    def canonical_box(self, stored: Box) -> Box:
        flipped = self._flipped(stored)
        return tuple(flipped[i] for i in np.argsort(self._orientation[:, 0]))

    def to_canonical(self, block: np.ndarray) -> np.ndarray:
        return nib.apply_orientation(block, self._orientation)

    def to_stored(self, block: np.ndarray) -> np.ndarray:
        axes, signs = self._orientation.T
        return np.flip(block.transpose(axes.astype(int)), tuple(np.flatnonzero(signs < 0)))

    def _flipped(self, box: Box) -> Box:
        return tuple(
            s if sign > 0 else slice(n - s.stop, n - s.start)
            for s, n, sign in zip(box, self.stored_shape, self._orientation[:, 1], strict=True)
        )


@dataclass(frozen=True, eq=False)
class Volume:
    """Voxels that are read on demand.

    ``files`` are those it came from, and ``keep`` holds the scratch folders that it may lie in.
    ``adjust`` is applied to whatever is read. ``class_names`` are those that the file declares,
    and ``is_labels`` is true if its header calls it a label map.
    ``converted`` is the NIfTI file that was made of a series in ``dicom_folder``. ``notes`` say
    how it was read, for the record. ``contrast`` is what a DICOM header says that it is.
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
        """The values in a box of the file's own axes, before any adjustment."""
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
        """The values in a canonical box, in whatever type the file has."""
        block = self.grid.to_canonical(self.stored(self.grid.stored_box(box)))
        return self.adjust(block) if self.adjust else block

    def read(self, box: Box, order: Literal["C", "K"] = "C") -> np.ndarray:
        """The same as a fresh float32 array. Order K keeps the file's layout, which is quicker."""
        with np.errstate(over="ignore"):
            return self.raw(box).astype(np.float32, order=order)

    @cached_property
    def extent(self) -> Box:
        """Of a finished map: the least box that holds all that is not 0. If nothing is, all."""
        whole, corners = boxes.whole(self.grid.shape), []
        for tile in boxes.tiles(whole, 128):
            if (values := self.raw(tile)).any():
                box = boxes.shift(boxes.around(values), boxes.corner(tile))
                corners += [boxes.corner(box), boxes.corner(box) + boxes.size(box)]
        return boxes.between(np.min(corners, axis=0), np.max(corners, axis=0)) if corners else whole


@dataclass(frozen=True, eq=False)
class Scan:
    """One or more contrasts of one head, as their files hold them. The first gives the grid."""

    channels: tuple[Volume, ...]

    @property
    def grid(self) -> Grid:
        return self.channels[0].grid

    @property
    def title(self) -> str:
        return self.channels[0].title


def thinned(
    read: Callable[[Box], np.ndarray], shape: tuple[int, ...], step: np.ndarray
) -> np.ndarray:
    """Every ``step``-th voxel along each axis, read a tile at a time."""
    small = np.empty(-(-np.array(shape) // step), read(boxes.whole((1, 1, 1))).dtype)
    for tile in boxes.tiles(boxes.whole(small.shape), np.maximum(128 // step, 1)):
        wide = boxes.between(boxes.corner(tile) * step, [s.stop for s in tile] * step)
        small[tile] = read(boxes.clip(wide, shape))[:: step[0], :: step[1], :: step[2]]
    return small


def is_sheared(affine: np.ndarray) -> bool:
    """Return whether the axes are not at right angles, by the tolerance that ITK has for NIfTI."""
    directions = affine[:3, :3] / nib.affines.voxel_sizes(affine)
    return not np.allclose(directions @ directions.T, np.eye(3), rtol=0, atol=1e-4)


def without_shear(affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the nearest affine that a qform can hold. The volume's centre stays where it is."""
    sizes, centre = nib.affines.voxel_sizes(affine), (np.array(shape) - 1) / 2
    left, _, right = np.linalg.svd(affine[:3, :3] / sizes)
    axes = left @ right * sizes
    return nib.affines.from_matvec(axes, nib.affines.apply_affine(affine, centre) - axes @ centre)


def plain_grid(shape: tuple[int, ...], affine: np.ndarray) -> Grid:
    """The grid of a format without NIfTI's two forms."""
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_qform(without_shear(affine, shape) if is_sheared(affine) else affine, "scanner")
    header.set_sform(affine, "scanner")
    header.set_xyzt_units("mm")
    return Grid(tuple(shape), np.asarray(affine, float), header)
