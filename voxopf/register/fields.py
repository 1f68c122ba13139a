"""Displacement fields in the world's mm, and a registration's result as such fields."""

from dataclasses import dataclass

import nibabel as nib
import numpy as np

from voxopf.core.coarse import sample, trilinear
from voxopf.core.jit import kernel
from voxopf.register import inverse
from voxopf.register.jacobians import unfold
from voxopf.register.maps import Lattice

LEAST_JACOBIAN, MOST_JACOBIAN = 0.07, 10.0
_STEPS_PER_MM = 256
"""Shifts are rounded to these, so that their files compress."""


def centres(affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Where an affine takes each cell of a grid: (x, y, z, 3)."""
    x, y, z = (np.outer(np.arange(n), affine[:3, axis]) for axis, n in enumerate(shape))
    planes, rows = (x[:, None] + y + affine[:3, 3]).astype(np.float32), z.astype(np.float32)
    return (np.tile(planes, shape[2]) + rows.ravel()).reshape(*shape, 3)


def transformed(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (..., 3) after an affine. Not through BLAS, whose rounding may follow its threads."""
    out = np.empty(points.shape, np.float32)
    _transform(affine, np.ascontiguousarray(points, np.float32).reshape(-1, 3), out.reshape(-1, 3))
    return out


@kernel
def _transform(m: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        for axis in range(3):
            out[n, axis] = m[axis, 0] * x + m[axis, 1] * y + m[axis, 2] * z + m[axis, 3]


@dataclass(frozen=True, eq=False)
class Field:
    """A point goes to itself plus the ``shifts`` (x, y, z, 3) there, which lie on ``lattice``."""

    shifts: np.ndarray
    lattice: Lattice

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """For any points (..., 3). Past the lattice, its edges repeat."""
        places = transformed(np.linalg.inv(self.lattice.affine), points).reshape(-1, 3)
        return points + sample(self.shifts, places).reshape(points.shape)

    def of_cells(self, other: Lattice) -> np.ndarray:
        """The same, and quicker, for the cells of a lattice within this one."""
        starts = np.subtract(other.origin, self.lattice.origin)
        axes = zip(starts, other.shape, strict=True)
        places = [(start + other.size * np.arange(n)) / self.lattice.size for start, n in axes]
        points = centres(other.affine, other.shape)
        for axis in range(3):
            points[..., axis] += trilinear(self.shifts[..., axis], places)
        return points


@dataclass(frozen=True, eq=False)
class Warp:
    """A fixed point is shifted, by cells of ``lattice``, and then ``move`` takes it to the moving
    world. ``fit`` says how well the two then overlap, from 0 to 1."""

    shifts: np.ndarray
    lattice: Lattice
    move: np.ndarray
    fit: float

    def forward(self, lattice: Lattice) -> Field:
        """From the fixed world to the moving one, on a lattice that extends the warp's own."""
        before = np.rint(np.subtract(self.lattice.origin, lattice.origin) / lattice.size)
        after = np.subtract(lattice.shape, self.lattice.shape) - before
        shifts = np.pad(self.shifts, [*np.c_[before, after].astype(int), (0, 0)], "edge")
        shifts = transformed(nib.affines.from_matvec(self.move[:3, :3] * lattice.size), shifts)
        shifts += centres((self.move - np.eye(4)) @ lattice.affine, lattice.shape)
        return _finished(shifts, lattice)

    def backward(self, lattice: Lattice) -> Field:
        """From the moving world to the fixed one, on any lattice."""
        to_cells = np.linalg.solve(self.move @ self.lattice.affine, lattice.affine)
        shifts = inverse.sources(self.shifts, to_cells, lattice.shape)
        shifts *= np.float32(self.lattice.size)
        to_origin = nib.affines.from_matvec(np.eye(3), np.negative(self.lattice.origin))
        shifts -= centres(to_origin @ lattice.affine, lattice.shape)
        return _finished(shifts, lattice)


def _finished(shifts: np.ndarray, lattice: Lattice) -> Field:
    """Read between its cells, even an exact inverse could fold."""
    shifts /= np.float32(lattice.size)
    unfold(shifts, 0.85 * LEAST_JACOBIAN, np.inf)
    shifts *= np.float32(lattice.size * _STEPS_PER_MM)
    np.rint(shifts, out=shifts)
    shifts /= np.float32(_STEPS_PER_MM)
    return Field(shifts, lattice)
