"""What the network found in one head."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxopf.anatomy import recognition
from voxopf.geometry.coarse import CoarseGrid
from voxopf.geometry.interpolation import trilinear


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Maps on ``grid``, which has 2 mm cells along the scan's own axes and covers the brain.

    ``probabilities`` (classes, x, y, z) are those of the ``classes`` of the network with this id.
    ``right`` is positive on the right side. ``turned`` says
    that the head does not lie as its header says.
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
        """The probability of being any of these classes. One that the network lacks has none."""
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
        """One of these maps, at the cells of another grid over the same scan."""
        return trilinear(field, self.grid.places(grid.centres()))
