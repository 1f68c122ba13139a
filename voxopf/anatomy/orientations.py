"""The 24 ways in which a head can lie along a scan's axes."""

import itertools
from typing import NamedTuple

import numpy as np


class Orientation(NamedTuple):
    """A new order of the axes, and those of them that are then reversed."""

    order: tuple[int, ...]
    reversed: tuple[int, ...]

    def apply(self, image: np.ndarray) -> np.ndarray:
        return np.flip(image.transpose(self.order), self.reversed)

    def undo(self, maps: np.ndarray) -> np.ndarray:
        """For a map, or a stack of them: (maps, x, y, z)."""
        flipped = np.flip(maps, tuple(axis - 3 for axis in self.reversed))
        return np.moveaxis(flipped, (-3, -2, -1), [axis - 3 for axis in self.order])


# Mirror images are left out, as nothing in a head tells them apart.
UPRIGHT, *OTHER_ORIENTATIONS = (
    Orientation(order, tuple(axis for axis in range(3) if signs[axis] < 0))
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
    if np.linalg.det(np.eye(3)[list(order)]) * np.prod(signs) > 0
)
