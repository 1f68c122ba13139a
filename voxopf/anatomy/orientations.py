"""A head can lie along a scan's axes in 24 orientations."""

import itertools
from typing import NamedTuple

import numpy as np


class Orientation(NamedTuple):
    """An orientation puts the axes in a new ``order``, and then flips the ``reversed`` ones."""

    order: tuple[int, ...]
    reversed: tuple[int, ...]

    def apply(self, image: np.ndarray) -> np.ndarray:
        return np.flip(image.transpose(self.order), self.reversed)

    def undo(self, maps: np.ndarray) -> np.ndarray:
        """Return a map (x, y, z), or a stack (maps, x, y, z), in the scan's own orientation."""
        flipped = np.flip(maps, tuple(axis - 3 for axis in self.reversed))
        return np.moveaxis(flipped, (-3, -2, -1), [axis - 3 for axis in self.order])


# Mirror images are left out, as nothing in a head tells them apart.
UPRIGHT, *OTHER_ORIENTATIONS = (
    Orientation(order, tuple(axis for axis in range(3) if signs[axis] < 0))
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
    if np.linalg.det(np.eye(3)[list(order)]) * np.prod(signs) > 0
)
