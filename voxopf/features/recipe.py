"""A feature recipe, and the one code path that follows it for training and for classifying."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxopf import boxes
from voxopf.boxes import Box
from voxopf.features import local
from voxopf.features.survey import Survey


@dataclass(frozen=True)
class Recipe:
    """Every constant between a scan and its vectors. A model stores it, so defaults may move.

    Attributes
    ----------
    corrected
        Whether to remove bias and noise, ignore what is outside the mask, allow for the voxel's
        shape, and map the scan's three tissue means to ``levels``.
    blur, tolerance
        The denoiser's; ``blur`` is a constant, a factor of the noise, and a cap on their sum.
    weight
        Of the neighbourhood's least and greatest value against the voxel's own.
    scales, offsets
        Of the context features, in mm. Without scales there are none.
    """

    version: int = 1
    channels: tuple[str, ...] = ("T1w",)
    corrected: bool = True
    levels: tuple[float, ...] = (0.0, 0.6, 1.0)
    blur: tuple[float, ...] = (0.07, 3.4, 0.6)
    tolerance: float = 1.45
    weight: float = 0.25
    scales: tuple[float, ...] = ()
    offsets: tuple[float, ...] = ()

    @property
    def halo(self) -> int:
        return 3 if self.corrected else 1


@dataclass(frozen=True, eq=False)
class Block:
    """The part of a chunk that holds any of the mask: its ``box``, and the mask in it."""

    box: Box
    inside: np.ndarray
    vectors: np.ndarray

    @cached_property
    def _flat(self) -> np.ndarray:
        return np.flatnonzero(self.inside)

    def voxels(self, rows: np.ndarray | slice) -> np.ndarray:
        """Where in the volume these rows of ``vectors`` lie: (n, 3)."""
        places = np.unravel_index(self._flat[rows], self.inside.shape)
        return np.column_stack(places) + boxes.corner(self.box)


def local_features(survey: Survey, recipe: Recipe, box: Box) -> Block | None:
    """Three unweighted features for each voxel of the mask in ``box``; None if there are none."""
    volume, halo = survey.volume, recipe.halo
    outer = boxes.clip(boxes.grow(box, halo), volume.grid.shape)
    values = volume.read(outer)
    inside = survey.mask.inside(outer, values)
    here = -boxes.corner(outer)
    if not inside[boxes.shift(box, here)].any():
        return None
    box = boxes.shift(boxes.around(inside[boxes.shift(box, here)]), boxes.corner(box))
    needed = boxes.clip(boxes.grow(box, halo), volume.grid.shape)
    wanted, values = inside[boxes.shift(box, here)], values[boxes.shift(needed, here)]
    padded = np.full(boxes.size(boxes.grow(box, halo)), local.OUTSIDE)
    target = padded[boxes.shift(needed, halo - boxes.corner(box))]
    if not recipe.corrected:
        target[...] = np.nan_to_num(values, posinf=0, neginf=0).clip(-1e30, 1e30)
        return Block(box, wanted, local.extremes(padded, wanted, np.ones(3)))
    relative = survey.lattice.interpolate(survey.bias, needed)
    relative *= np.float32(survey.means[2])
    np.divide(values, relative, out=relative).clip(0, 2, out=relative)
    np.copyto(target, relative, where=inside[boxes.shift(needed, here)])
    return Block(box, wanted, standardised(padded, wanted, survey, recipe))


def standardised(
    padded: np.ndarray, inside: np.ndarray, survey: Survey, recipe: Recipe
) -> np.ndarray:
    """The corrected features of an image relative to the brightest tissue, with its halo."""
    zooms, (least, factor, most) = survey.volume.grid.zooms, recipe.blur
    blur = min(least + factor * survey.noise, most)
    clean = local.denoise(padded, zooms, survey.noise, blur, recipe.tolerance)
    return to_levels(local.extremes(clean, inside, zooms.min() / zooms), survey, recipe)


def to_levels(relative: np.ndarray, survey: Survey, recipe: Recipe) -> np.ndarray:
    """Map the scan's tissue means to the recipe's levels, in two straight pieces."""
    means = survey.means / survey.means[2]
    below, above = (np.diff(recipe.levels) / np.diff(means)).astype(np.float32)
    relative = relative - np.float32(means[1])
    levels = np.maximum(relative, 0)
    levels *= above - below
    relative *= below
    levels += relative
    levels += np.float32(recipe.levels[1])
    return levels.clip(-0.5, 1.5, out=levels)


def from_levels(levels: np.ndarray, survey: Survey, recipe: Recipe) -> np.ndarray:
    """Undo :func:`to_levels`."""
    means = survey.means / survey.means[2]
    below, above = np.diff(means) / np.diff(recipe.levels)
    offset = levels - recipe.levels[1]
    return means[1] + offset * np.where(offset < 0, below, above)


def partial_volumes(vectors: np.ndarray, recipe: Recipe) -> np.ndarray:
    """CSF, GM and WM fractions (n, 3) from corrected features, by linear mixing.

    A voxel mixes two tissues only if its neighbourhood crosses the midpoint between them.
    Otherwise its departure from the pure level is noise, and would leak volume.
    """
    own, least, most = vectors.T
    passed = []
    for low, high in zip(recipe.levels, recipe.levels[1:], strict=False):
        middle, part = (low + high) / 2, ((own - low) / (high - low)).clip(0, 1)
        passed.append(np.where(most < middle, 0, np.where(least > middle, 1, part)))
    grey_or_white, white = np.maximum(*passed), passed[1]
    return np.column_stack([1 - grey_or_white, grey_or_white - white, white])
