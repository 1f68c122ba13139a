"""Drawing training samples: from a scan's labels, or from a phantom that matches the scan."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from voxopf import boxes
from voxopf.boxes import Box
from voxopf.errors import VoxopfError
from voxopf.features import local
from voxopf.features.context import Context
from voxopf.features.recipe import Recipe, local_features, standardised
from voxopf.features.survey import Survey
from voxopf.io.labels import LabelMap
from voxopf.opf import learning
from voxopf.parallel import Runner
from voxopf.phantom.cortex import cortex_fractions, rician

_TILE = 96
"""Fixed, so that the samples do not depend on the size of the chunks."""
_MENINGES = 0.04
"""The survey measures CSF in the ventricles. In sulci, vessels and meninges brighten it."""


@dataclass(frozen=True, eq=False)
class Drawn:
    """Unweighted features, class numbers as in the label map, and where each came from."""

    vectors: np.ndarray
    classes: np.ndarray
    voxels: np.ndarray
    available: int


def _count(survey: Survey, labels: LabelMap, box: Box) -> np.ndarray:
    inside = survey.mask.inside(box, survey.volume.read(box))
    return np.bincount(labels.classes(box)[inside], minlength=len(labels.names) + 1)


def _pick(
    survey: Survey, labels: LabelMap, recipe: Recipe, order: tuple[Box, np.ndarray, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    box, quota, seed = order
    block = local_features(survey, recipe, box)
    assert block is not None
    classes, rng = labels.classes(block.box)[block.inside], np.random.default_rng(seed)
    rows = np.concatenate(
        [
            rng.choice(np.flatnonzero(classes == c), quota[c], replace=False)
            for c in np.flatnonzero(quota)
        ]
    )
    return block.vectors[rows], classes[rows], block.voxels(rows)


def draw(
    survey: Survey,
    labels: LabelMap,
    recipe: Recipe,
    total: int,
    with_zero: bool,
    rng: np.random.Generator,
    runner: Runner,
) -> Drawn:
    """A stratified sample of the labelled voxels in the mask."""
    shape = survey.volume.grid.shape
    # Tiles start at the head's corner, so padding the array changes no sample.
    aligned = boxes.between(-(-survey.lattice.origin % _TILE), shape)
    tiles = [boxes.clip(tile, shape) for tile in boxes.tiles(aligned, _TILE)]
    counts = np.array(runner.map("Counting labels", partial(_count, survey, labels), tiles))
    counts[:, 0] *= with_zero
    if not counts.any():
        raise VoxopfError(
            f"{labels.volume.title}: has no labelled voxel inside the mask; check both"
        )
    wanted = learning.shares(counts.sum(axis=0), total, least=50)
    quotas = np.zeros_like(counts)
    for c, (found, n) in enumerate(zip(counts.T, wanted, strict=True)):
        ranks = rng.choice(found.sum(), n, replace=False)
        quotas[:, c] = np.bincount(
            found.cumsum().searchsorted(ranks, "right"), minlength=len(tiles)
        )
    orders = [
        (t, q, int(rng.integers(2**62))) for t, q in zip(tiles, quotas, strict=True) if q.any()
    ]
    picked = runner.map("Sampling", partial(_pick, survey, labels, recipe), orders)
    vectors, classes, voxels = (np.concatenate(part) for part in zip(*picked, strict=True))
    if recipe.scales:
        vectors = Context(survey, recipe).extend(vectors, voxels)
    return Drawn(vectors, classes, voxels, int(counts.sum()))


def matched_phantom(
    survey: Survey, recipe: Recipe, means: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Image a block of cortex with the scan's voxel size and noise, and the relative CSF, GM and
    WM ``means``. Returns each voxel's features and tissue, and that tissue's share of it."""
    fractions = cortex_fractions(survey.volume.grid.zooms, rng)
    signals = np.sqrt(np.maximum(np.square(means) - survey.noise**2, 0))  # Undoes Rician bias.
    signals[0] += _MENINGES * (signals[1] - signals[0])
    image = rician(np.einsum("c...,c", fractions, signals.astype(np.float32)), survey.noise, rng)
    halo = recipe.halo
    csf, grey, white = fractions[:, halo:-halo, halo:-halo, halo:-halo]
    inside = np.ones(csf.shape, bool)
    if recipe.corrected:
        vectors = standardised(image, inside, survey, recipe)
    else:
        vectors = local.extremes(image * np.float32(survey.means[2]), inside, np.ones(3))
    purity = np.maximum(np.maximum(csf, grey), white)
    return vectors, np.where(csf == purity, 0, 2 - (grey == purity)).ravel(), purity.ravel()
