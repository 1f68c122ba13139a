"""This module holds a registration's result, and turns a transform into a field for saving."""

from typing import NamedTuple

import numpy as np

from voxopf.geometry.grids import Lattice
from voxopf.geometry.transforms import DisplacementField, Transform, cell_centres
from voxopf.register.jacobians import unfold

LEAST_JACOBIAN, MOST_JACOBIAN = 0.07, 10.0
_STEPS_PER_MM = 256
"""Displacements are rounded to this many steps a mm, so that their files compress."""


class Warp(NamedTuple):
    """``transform`` takes the fixed image's world to the moving one's.

    ``fit`` says how well the two images then overlap, from 0 to 1.
    """

    transform: Transform
    fit: float


def as_field(transform: Transform, lattice: Lattice) -> DisplacementField:
    """Return a transform as one displacement field on a lattice."""
    centres = cell_centres(lattice.affine, lattice.shape)
    displacement = transform(centres)
    displacement -= centres
    displacement /= np.float32(lattice.size)
    # Between its cells, the field of even an exact inverse could fold.
    unfold(displacement, 0.85 * LEAST_JACOBIAN, np.inf)
    displacement *= np.float32(lattice.size * _STEPS_PER_MM)
    np.rint(displacement, out=displacement)
    displacement /= np.float32(_STEPS_PER_MM)
    return DisplacementField(displacement, lattice)
