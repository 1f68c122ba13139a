"""Transforms map points, compose and invert. Points are arrays (..., 3) of float32."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from voxopf.core.jit import kernel
from voxopf.geometry.boxes import Box
from voxopf.geometry.grids import Lattice
from voxopf.geometry.interpolation import sample
from voxopf.geometry.inversion import invert_field


class Transform(ABC):
    @abstractmethod
    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return where the ``points`` go."""

    @abstractmethod
    def inverse(self) -> "Transform":
        """Return the transform that takes the points back."""

    def then(self, other: "Transform") -> "Transform":
        """Return the transform that applies this one first, and then the ``other``."""
        return _Composition(self, other)


@dataclass(frozen=True, eq=False)
class Affine(Transform):
    matrix: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        # A kernel takes the place of BLAS, whose rounding may follow its number of threads.
        out = np.empty(points.shape, np.float32)
        rows = np.ascontiguousarray(points, np.float32).reshape(-1, 3)
        _apply_affine(np.ascontiguousarray(self.matrix, float), rows, out.reshape(-1, 3))
        return out

    def inverse(self) -> "Affine":
        return Affine(np.linalg.inv(self.matrix))

    def then(self, other: Transform) -> Transform:
        if isinstance(other, Affine):
            return Affine(other.matrix @ self.matrix)
        return super().then(other)


@dataclass(frozen=True, eq=False)
class DisplacementField(Transform):
    """A point goes to itself plus the ``displacement`` (x, y, z, 3) there, in mm.

    The displacement is given at the cells of ``lattice``, and is constant past its edges.
    """

    displacement: np.ndarray
    lattice: Lattice

    def __call__(self, points: np.ndarray) -> np.ndarray:
        coordinates = Affine(self.lattice.affine).inverse()(points).reshape(-1, 3)
        return points + sample(self.displacement, coordinates).reshape(points.shape)

    def inverse(self) -> Transform:
        return _InverseField(self)


@dataclass(frozen=True, eq=False)
class _InverseField(Transform):
    field: DisplacementField

    def __call__(self, points: np.ndarray) -> np.ndarray:
        lattice = self.field.lattice
        to_world = Affine(lattice.affine)
        in_cells = self.field.displacement / np.float32(lattice.size)
        return to_world(invert_field(in_cells, to_world.inverse()(points)))

    def inverse(self) -> Transform:
        return self.field


@dataclass(frozen=True, eq=False)
class _Composition(Transform):
    first: Transform
    second: Transform

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.second(self.first(points))

    def inverse(self) -> Transform:
        return self.second.inverse().then(self.first.inverse())


def voxel_indices(box: Box) -> np.ndarray:
    """Return the indices (x, y, z, 3) of a box's voxels, as points."""
    out = np.empty((*(s.stop - s.start for s in box), 3), np.float32)
    for axis, indices in enumerate(np.ogrid[box]):
        out[..., axis] = indices
    return out


def cell_centres(affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the world coordinates (x, y, z, 3) of every cell of a grid."""
    return Affine(affine)(voxel_indices(tuple(slice(0, n) for n in shape)))


@kernel
def _apply_affine(matrix: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        for axis in range(3):
            row = matrix[axis]
            out[n, axis] = row[0] * x + row[1] * y + row[2] * z + row[3]
