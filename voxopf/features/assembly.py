"""Assemble features into vectors, in the same way for training and for classifying."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxopf.features.filters import OUTSIDE
from voxopf.features.recipe import Recipe
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.survey.findings import Survey
from voxopf.survey.masks import narrow_to


@dataclass(frozen=True, eq=False)
class Block:
    """A block is the ``box`` of a chunk that holds mask voxels. ``inside`` is the mask in that box,
    and ``local`` (n, features) has a row of local features for each voxel of the mask."""

    box: Box
    inside: np.ndarray
    local: np.ndarray

    @cached_property
    def _flat(self) -> np.ndarray:
        return np.flatnonzero(self.inside)

    def voxels(self, rows: np.ndarray | slice) -> np.ndarray:
        """Return the voxel indices (n, 3) of these rows in the volume."""
        indices = np.unravel_index(self._flat[rows], self.inside.shape)
        return np.column_stack(indices) + boxes.corner(self.box)

    def to_image(self, column: np.ndarray, box: Box) -> np.ndarray:
        """Return an image of a larger ``box``, with each row's value at its voxel, else 0."""
        image = np.zeros(boxes.size(box), column.dtype)
        image[boxes.shift(self.box, -boxes.corner(box))][self.inside] = column
        return image


class FeatureSet:
    """A feature set applies a recipe to one surveyed scan. With ``keep``, it caches its blocks."""

    def __init__(self, survey: Survey, recipe: Recipe, keep: bool = False) -> None:
        self.survey = survey
        self.recipe = recipe
        self.halo = max(feature.halo for feature in recipe.features)
        self._samplers = [feature.sampler(survey) for feature in recipe.fields]
        self._keep = keep
        self._cache: dict[str, Block | None] = {}

    def block(self, box: Box) -> Block | None:
        """Return the local features of the mask's voxels in ``box``, or None if it has none."""
        if not self._keep:
            return self._compute_block(box)
        if str(box) not in self._cache:
            self._cache[str(box)] = self._compute_block(box)
        return self._cache[str(box)]

    def vectors(self, block: Block, rows: np.ndarray | slice) -> np.ndarray:
        """Return the vectors (n, features) of some rows: local features, then field features."""
        if not self._samplers:
            return block.local[rows]
        voxels = block.voxels(rows)
        return _join_columns([block.local[rows], *(sample(voxels) for sample in self._samplers)])

    def simulated(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """Return the local features of a phantom's voxels, except in its halo. ``images`` has each
        channel without bias, relative to the brightest tissue."""
        wanted = np.ones(np.subtract(images[0].shape, 2 * self.halo), bool)
        columns = []
        for feature in self.recipe.local:
            contrast = self.survey.contrasts[feature.channel]
            box = boxes.grow(boxes.whole(images[0].shape), feature.halo - self.halo)
            image = feature.simulated(contrast, np.ascontiguousarray(images[feature.channel][box]))
            columns.append(feature.columns(contrast, image, wanted))
        return _join_columns(columns)

    def _compute_block(self, box: Box) -> Block | None:
        survey = self.survey
        shape = survey.scan.grid.shape
        if not min(boxes.size(box)) or (narrow := narrow_to(survey.mask, box)) is None:
            return None
        box = narrow
        outer = boxes.clip(boxes.grow(box, self.halo), shape)
        first = survey.first.volume.read(outer)
        inside = survey.mask.inside(outer, first)
        to_outer = -boxes.corner(outer)
        if not inside[boxes.shift(box, to_outer)].any():
            return None
        box = boxes.shift(boxes.around(inside[boxes.shift(box, to_outer)]), boxes.corner(box))
        wanted = inside[boxes.shift(box, to_outer)]
        columns = []
        for feature in self.recipe.local:
            contrast = survey.contrasts[feature.channel]
            with_halo = boxes.grow(box, feature.halo)
            needed = boxes.clip(with_halo, shape)
            part = boxes.shift(needed, to_outer)
            values = first[part]
            if feature.channel:
                values = survey.read_further(feature.channel, needed, values)
            padded = np.full(boxes.size(with_halo), OUTSIDE)
            target = boxes.shift(needed, -boxes.corner(with_halo))
            padded[target] = feature.image(contrast, needed, values, inside[part])
            columns.append(feature.columns(contrast, padded, wanted))
        return Block(box, wanted, _join_columns(columns))


def _join_columns(columns: list[np.ndarray]) -> np.ndarray:
    return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)
