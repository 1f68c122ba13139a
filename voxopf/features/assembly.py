"""The one place where features become vectors, for training and for classifying alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxopf.features.filters import OUTSIDE
from voxopf.features.recipe import Recipe
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.survey.findings import Survey


@dataclass(frozen=True, eq=False)
class Block:
    """The part of a chunk that holds any of the mask: its ``box``, the mask in it, and a row of
    ``local`` features for each voxel of that mask."""

    box: Box
    inside: np.ndarray
    local: np.ndarray

    @cached_property
    def _flat(self) -> np.ndarray:
        return np.flatnonzero(self.inside)

    def voxels(self, rows: np.ndarray | slice) -> np.ndarray:
        """Where in the volume these rows lie: (n, 3)."""
        places = np.unravel_index(self._flat[rows], self.inside.shape)
        return np.column_stack(places) + boxes.corner(self.box)

    def placed(self, column: np.ndarray, box: Box) -> np.ndarray:
        """A value for each row, as a map of a ``box`` that holds this one. It is 0 elsewhere."""
        # Padded: with strides of a power of two, changing the axis order thrashes the cache.
        placed = np.zeros(np.add(boxes.size(box), 2), column.dtype)[2:, 2:, 2:]
        placed[boxes.shift(self.box, -boxes.corner(box))][self.inside] = column
        return placed


class FeatureSet:
    """A recipe, applied to one surveyed scan. With ``keep``, no block is computed twice."""

    def __init__(self, survey: Survey, recipe: Recipe, keep: bool = False) -> None:
        self.survey, self.recipe = survey, recipe
        self.halo = max(feature.halo for feature in recipe.features)
        self._samplers = [feature.sampler(survey) for feature in recipe.fields]
        self._keep = keep
        self._made: dict[str, Block | None] = {}

    def block(self, box: Box) -> Block | None:
        """The local features of the mask's voxels in ``box``; None if there are none."""
        if not self._keep:
            return self._block(box)
        if str(box) not in self._made:
            self._made[str(box)] = self._block(box)
        return self._made[str(box)]

    def vectors(self, block: Block, rows: np.ndarray | slice) -> np.ndarray:
        """The whole vectors of some rows of a block."""
        if not self._samplers:
            return block.local[rows]
        voxels = block.voxels(rows)
        return _side_by_side([block.local[rows], *(sample(voxels) for sample in self._samplers)])

    def simulated(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """The local features of a phantom, less its halo. It has an image for each channel, without
        bias and relative to the brightest tissue."""
        wanted, columns = np.ones(np.subtract(images[0].shape, 2 * self.halo), bool), []
        for feature in self.recipe.local:
            contrast = self.survey.contrasts[feature.channel]
            box = boxes.grow(boxes.whole(images[0].shape), feature.halo - self.halo)
            image = feature.simulated(contrast, np.ascontiguousarray(images[feature.channel][box]))
            columns.append(feature.columns(contrast, image, wanted))
        return _side_by_side(columns)

    def _block(self, box: Box) -> Block | None:
        survey, shape = self.survey, self.survey.scan.grid.shape
        outer = boxes.clip(boxes.grow(box, self.halo), shape)
        first = survey.first.volume.read(outer)
        inside, here = survey.mask.inside(outer, first), -boxes.corner(outer)
        if not inside[boxes.shift(box, here)].any():
            return None
        box = boxes.shift(boxes.around(inside[boxes.shift(box, here)]), boxes.corner(box))
        wanted, columns = inside[boxes.shift(box, here)], []
        for feature in self.recipe.local:
            contrast, with_halo = survey.contrasts[feature.channel], boxes.grow(box, feature.halo)
            needed = boxes.clip(with_halo, shape)
            part = boxes.shift(needed, here)
            values = (
                survey.read_further(feature.channel, needed, first[part])
                if feature.channel
                else first[part]
            )
            padded = np.full(boxes.size(with_halo), OUTSIDE)
            target = boxes.shift(needed, -boxes.corner(with_halo))
            padded[target] = feature.image(contrast, needed, values, inside[part])
            columns.append(feature.columns(contrast, padded, wanted))
        return Block(box, wanted, _side_by_side(columns))


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)
