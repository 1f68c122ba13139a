"""An ``Anatomy`` holds what the network found in one head."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxopf.anatomy import recognition
from voxopf.geometry.coarse import CoarseGrid
from voxopf.geometry.interpolation import trilinear


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The maps lie on ``grid``, which has 2 mm cells along the scan's axes and covers the brain.

    ``probabilities`` (classes, x, y, z) follow the ``classes`` of the network whose id is
    ``network``. ``right`` is positive on the right side. ``turned`` means that the head's
    orientation differs from its header's.
    """

    network: str
    classes: tuple[str, ...]
    grid: CoarseGrid
    probabilities: np.ndarray
    right: np.ndarray
    turned: bool = False

    @cached_property
    def confidence(self) -> float:
        return recognition.confidence(self.probabilities, self.classes)

    @property
    def recognised(self) -> bool:
        return self.confidence >= recognition.RECOGNISED

    def probability(self, *names: str) -> np.ndarray:
        """Return the probability of any of these classes. A class that the network lacks adds 0."""
        total = np.zeros(self.grid.shape, np.float32)
        for name in filter(self.classes.__contains__, names):
            total += self.probabilities[self.classes.index(name)]
        return total

    @property
    def intracranial(self) -> np.ndarray:
        return 1 - self.probabilities[0]

    @property
    def intracranial_ml(self) -> float:
        return float(self.intracranial.sum(dtype=float)) * self.grid.cell_ml

    def on(self, grid: CoarseGrid, field: np.ndarray) -> np.ndarray:
        """Return a map of this anatomy, resampled to another ``grid`` over the same scan."""
        return trilinear(field, self.grid.coordinates(grid.centres()))
