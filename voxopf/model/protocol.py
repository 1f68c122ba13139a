"""A model of regions knows more of its labelling protocol than a forest does."""

from dataclasses import dataclass

import numpy as np

from voxopf.core import limits
from voxopf.geometry import morphology
from voxopf.geometry.grids import Lattice
from voxopf.geometry.transforms import Affine

HEMISPHERE = Lattice((-12, -116, -84), 4.0, (26, 52, 46))
"""This lattice covers the right side of the template, onto which the left side is mirrored."""


@dataclass(frozen=True, eq=False)
class Protocol:
    """Each of the forest's classes has a row in ``sides``: its code on the left and on the right.

    ``reach`` marks the cells of ``HEMISPHERE`` that are near a region, and no other place gets one.
    ``levels`` are the intensities of CSF, GM and WM in the training scans' images.
    """

    sides: np.ndarray
    colours: dict[str, str]
    reach: np.ndarray
    levels: tuple[float, ...]

    @property
    def tells_sides_apart(self) -> bool:
        """Return whether some region has no twin, so that the model needs to know a cell's side."""
        return bool(((self.sides == 0).sum(axis=1) == 1).any())

    def classes(self, codes: np.ndarray) -> np.ndarray:
        lookup = np.zeros(limits.CODE + 1, np.int64)
        lookup[self.sides] = np.arange(len(self.sides))[:, None]
        lookup[0] = 0
        return lookup[codes]

    def codes(self, classes: np.ndarray, is_right: np.ndarray) -> np.ndarray:
        return self.sides[classes, is_right.astype(int)].astype(np.uint16)


def cells_at(positions: np.ndarray) -> np.ndarray:
    """Return the flat index in ``HEMISPHERE`` of each mirrored position (n, 3)."""
    indices = np.rint(Affine(HEMISPHERE.affine).inverse()(positions)).astype(int)
    return np.ravel_multi_index((*indices.T,), HEMISPHERE.shape, "clip")


def cells_near(positions: np.ndarray, millimetres: float) -> np.ndarray:
    """Return a mask of the cells of ``HEMISPHERE`` that lie near any of the positions."""
    occupied = np.zeros(HEMISPHERE.shape, bool)
    occupied.put(cells_at(positions), True)
    return morphology.dilate(occupied, np.full(3, HEMISPHERE.size), millimetres)
