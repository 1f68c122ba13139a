"""The network's probabilities as features."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from voxopf.anatomy.classes import CLASSES
from voxopf.core.coarse import CoarseGrid, sample
from voxopf.features.surroundings import Sampler
from voxopf.survey.findings import Survey


@dataclass(frozen=True)
class StructureChances:
    """How likely a voxel is to lie in each of some groups of structures.

    ``groups`` has the number of the group of each of the network's classes, in their order.
    """

    name: ClassVar = "structure_chances"
    halo: ClassVar = 0

    groups: tuple[int, ...] = (0, 1, 2, 3, 4, 5, 5, 6, 7, 8, 9, 10, 10, 11, 12, 12, 10, 13, 3)

    def __post_init__(self) -> None:
        if len(self.groups) != len(CLASSES) or {*self.groups} != {*range(self.width)}:
            raise ValueError("each class needs a group, and each group a class")

    @property
    def width(self) -> int:
        return max(self.groups) + 1

    def sampler(self, survey: Survey) -> Sampler:
        anatomy = survey.anatomy
        assert anatomy is not None
        fields = np.zeros((self.width, *anatomy.grid.shape), np.float32)
        for group, chance in zip(self.groups, anatomy.probabilities, strict=True):
            fields[group] += chance
        # The root spreads out the small probabilities, where the borders are.
        return partial(_sample, anatomy.grid, np.sqrt(np.moveaxis(fields, 0, -1), order="C"))


def _sample(grid: CoarseGrid, fields: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    return sample(fields, grid.locate(voxels))
