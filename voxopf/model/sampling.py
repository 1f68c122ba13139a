"""Drawing training samples: from a scan's labels, or from a phantom that matches the scan."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from voxopf.core.errors import VoxopfError
from voxopf.core.parallel import Runner
from voxopf.features.assembly import FeatureSet
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.io.labels import LabelMap
from voxopf.model.training_phantom import cortex_fractions, rician
from voxopf.opf import learning
from voxopf.survey.findings import Survey

_TILE = 96
"""Fixed, so that the samples do not depend on the size of the chunks."""
_MENINGES = 0.06
"""The survey measures CSF in the ventricles. In sulci, vessels and meninges brighten it."""


@dataclass(frozen=True, eq=False)
class Drawn:
    """Vectors, class numbers as in the label map, and where each came from."""

    vectors: np.ndarray
    classes: np.ndarray
    voxels: np.ndarray
    available: int


def _not_in_given_lesions(survey: Survey, box: Box) -> np.ndarray:
    if survey.lesion_mask:
        return survey.lesion_mask.classes(box) == 0
    return np.ones(boxes.size(box), bool)


def _count(survey: Survey, labels: LabelMap, box: Box) -> np.ndarray:
    inside = survey.mask.inside(box, survey.first.volume.read(box))
    inside &= _not_in_given_lesions(survey, box)
    return np.bincount(labels.classes(box)[inside], minlength=len(labels.names) + 1)


def _pick(
    features: FeatureSet, labels: LabelMap, order: tuple[Box, np.ndarray, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    box, quota, seed = order
    block = features.block(box)
    assert block is not None
    classes, rng = labels.classes(block.box)[block.inside], np.random.default_rng(seed)
    usable = _not_in_given_lesions(features.survey, block.box)[block.inside]
    rows = np.concatenate(
        [
            rng.choice(np.flatnonzero((classes == c) & usable), quota[c], replace=False)
            for c in np.flatnonzero(quota)
        ]
    )
    return features.vectors(block, rows), classes[rows], block.voxels(rows)


def draw(
    features: FeatureSet,
    labels: LabelMap,
    total: int,
    with_zero: bool,
    rng: np.random.Generator,
    runner: Runner,
) -> Drawn:
    """A stratified sample of the labelled voxels in the mask."""
    survey = features.survey
    shape = survey.scan.grid.shape
    # Tiles start at the head's corner, so padding the array changes no sample.
    aligned = boxes.between(-(-survey.brain.grid.origin % _TILE), shape)
    tiles = [boxes.clip(tile, shape) for tile in boxes.tiles(aligned, _TILE)]
    counts = np.array(runner.map("Counting labels", partial(_count, survey, labels), tiles))
    counts[:, 0] *= with_zero
    if not counts.any():
        raise VoxopfError(
            f"{labels.volume.title}: has no labelled voxel inside the mask; check both"
        )
    wanted = learning.shares(counts.sum(axis=0), total, least=50)
    quotas = np.zeros_like(counts)
    for c, (by_tile, n) in enumerate(zip(counts.T, wanted, strict=True)):
        ranks = rng.choice(by_tile.sum(), n, replace=False)
        quotas[:, c] = np.bincount(
            by_tile.cumsum().searchsorted(ranks, "right"), minlength=len(tiles)
        )
    orders = [
        (t, q, int(rng.integers(2**62))) for t, q in zip(tiles, quotas, strict=True) if q.any()
    ]
    picked = runner.map("Sampling", partial(_pick, features, labels), orders)
    vectors, classes, voxels = (np.concatenate(part) for part in zip(*picked, strict=True))
    return Drawn(vectors, classes, voxels, int(counts.sum()))


def matched_phantom(
    features: FeatureSet, means: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Image a block of cortex with the scan's voxel size and noise.

    ``means`` has a row for each channel: the relative intensities of CSF, GM and WM. Returns each
    voxel's vector and tissue, and that tissue's share of it.
    """
    zooms, images = features.survey.scan.grid.zooms, []
    if features.survey.anatomy:  # A slightly other voxel size then gets the very same phantom.
        zooms = 2 ** (np.rint(4 * np.log2(zooms)) / 4)
    fractions = cortex_fractions(zooms, rng)
    # A further channel has random numbers of its own, so that it leaves the first one's alone.
    streams = [rng, *rng.spawn(len(means) - 1)]
    for contrast, own, stream in zip(features.survey.contrasts, means, streams, strict=True):
        signals = np.sqrt(np.maximum(np.square(own) - contrast.noise**2, 0))  # Undoes Rician bias.
        signals[0] += _MENINGES * (signals[1] - signals[0])
        clean = np.einsum("c...,c", fractions, signals.astype(np.float32))
        images.append(rician(clean, contrast.noise, stream))
    vectors, inner = features.simulated(images), slice(features.halo, -features.halo)
    csf, grey, white = fractions[:, inner, inner, inner]
    purity = np.maximum(np.maximum(csf, grey), white)
    return vectors, np.where(csf == purity, 0, 2 - (grey == purity)).ravel(), purity.ravel()
