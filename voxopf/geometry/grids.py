"""Grids say where the voxels of a file, or the cells of a lattice, lie in the world."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import nibabel as nib
import numpy as np

from voxopf.geometry.boxes import Box


@dataclass(frozen=True, eq=False)
class Grid:
    """A grid says where a file's voxels lie.

    ``stored_shape`` and ``stored_affine`` (in mm) are in the file's own axis order; ``shape``,
    ``affine`` and ``zooms`` are in canonical RAS order. ``header`` carries the geometry to outputs.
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
        """Return the voxels' edges in mm, rounded so that a header's last digit moves no label."""
        return np.array([float(f"{z:.5g}") for z in nib.affines.voxel_sizes(self.affine)])

    @property
    def voxel_ml(self) -> float:
        return float(abs(np.linalg.det(self.stored_affine[:3, :3])) / 1000)

    @property
    def shear_factor(self) -> float:
        """Return a voxel's volume over the product of its edges: under 1 if slices are tilted."""
        return min(1000 * self.voxel_ml / nib.affines.voxel_sizes(self.affine).prod(), 1.0)

    @property
    def to_itk_world(self) -> np.ndarray:
        """Return the affine from our world to where ITK puts a NIfTI file on this grid.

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
        return self._flip_box(tuple(box[int(axis)] for axis in self._orientation[:, 0]))

    def canonical_box(self, stored: Box) -> Box:
        flipped = self._flip_box(stored)
        return tuple(flipped[i] for i in np.argsort(self._orientation[:, 0]))

    def to_canonical(self, block: np.ndarray) -> np.ndarray:
        return nib.apply_orientation(block, self._orientation)

    def to_stored(self, block: np.ndarray) -> np.ndarray:
        axes, signs = self._orientation.T
        return np.flip(block.transpose(axes.astype(int)), tuple(np.flatnonzero(signs < 0)))

    def _flip_box(self, box: Box) -> Box:
        return tuple(
            s if sign > 0 else slice(n - s.stop, n - s.start)
            for s, n, sign in zip(box, self.stored_shape, self._orientation[:, 1], strict=True)
        )


class Lattice(NamedTuple):
    """Cubic cells of ``size`` mm follow the world's axes. ``origin`` is the first one's centre."""

    origin: tuple[float, ...]
    size: float
    shape: tuple[int, ...]

    @property
    def affine(self) -> np.ndarray:
        affine = np.diag([self.size] * 3 + [1.0])
        affine[:3, 3] = self.origin
        return affine

    def halve(self) -> "Lattice":
        """Return the lattice of every second cell, starting with the first."""
        return Lattice(self.origin, 2 * self.size, tuple((n + 1) // 2 for n in self.shape))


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
    """Return a grid whose header has this affine as both its qform and its sform."""
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_qform(without_shear(affine, shape) if is_sheared(affine) else affine, "scanner")
    header.set_sform(affine, "scanner")
    header.set_xyzt_units("mm")
    return Grid(tuple(shape), np.asarray(affine, float), header)


def overlap_of_grids(one: Grid, other: Grid) -> float:
    """Return the share of either grid that lies within the other, whichever is greater."""
    mapping = np.linalg.solve(one.affine, other.affine)
    back = np.linalg.inv(mapping)
    return max(
        _share_inside(other.shape, mapping, one.shape), _share_inside(one.shape, back, other.shape)
    )


def _share_inside(shape: tuple[int, ...], mapping: np.ndarray, other: tuple[int, ...]) -> float:
    points = np.array(list(itertools.product(*(np.linspace(0, n - 1, 9) for n in shape))))
    moved = nib.affines.apply_affine(mapping, points)
    return float(((moved >= -0.5) & (moved <= np.array(other) - 0.5)).all(axis=1).mean())
