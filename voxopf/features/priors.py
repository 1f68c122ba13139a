"""These features are the network's class probabilities."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from voxopf.features.surroundings import Sampler
from voxopf.geometry.coarse import CoarseGrid
from voxopf.geometry.interpolation import sample
from voxopf.survey.findings import Survey


@dataclass(frozen=True)
class StructureProbabilities:
    """Each feature is the root of a voxel's probability of lying in one of the class ``groups``."""

    name: ClassVar = "structure_probabilities"
    halo: ClassVar = 0

    groups: tuple[str, ...] = (
        *("outside", "csf", "cortex", "white_matter+lesion", "lateral_ventricle"),
        *("third_ventricle+fourth_ventricle", "cerebellar_cortex", "cerebellar_white_matter"),
        *("brainstem", "thalamus", "caudate+putamen+accumbens", "pallidum"),
        *("hippocampus+amygdala", "ventral_diencephalon"),
    )

    @property
    def width(self) -> int:
        return len(self.groups)

    def sampler(self, survey: Survey) -> Sampler:
        anatomy = survey.anatomy
        assert anatomy is not None
        fields = np.array([anatomy.probability(*group.split("+")) for group in self.groups])
        # The square root spreads out the small probabilities, which lie at the borders.
        return partial(_sample, anatomy.grid, np.sqrt(np.moveaxis(fields, 0, -1), order="C"))


def _sample(grid: CoarseGrid, fields: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    return sample(fields, grid.locate(voxels))
