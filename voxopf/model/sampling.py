"""Training samples are drawn from a scan's labels, or from a phantom that matches the scan."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from voxopf.core.errors import VoxopfError
from voxopf.core.parallel import Runner
from voxopf.features.assembly import FeatureSet
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.labels.label_maps import LabelMap
from voxopf.model.training_phantom import cortex_fractions, rician
from voxopf.opf import learning
from voxopf.survey.findings import Survey

_TILE = 96
"""The tiles have a fixed size, so that the samples do not depend on the size of the chunks."""
_MENINGES = 0.06
"""Vessels and meninges make CSF in sulci brighter than in the ventricles, where the survey
measures it. The phantom's CSF is therefore moved towards GM by this share of the gap."""


@dataclass(frozen=True, eq=False)
class Drawn:
    """Each sample has a vector, a class as numbered in the label map, and a voxel.

    ``available`` counts the labelled voxels that the samples were drawn from.
    """

    vectors: np.ndarray
    classes: np.ndarray
    voxels: np.ndarray
    available: int


def _not_in_given_lesions(survey: Survey, box: Box) -> np.ndarray:
    if survey.lesion_mask:
        return survey.lesion_mask.classes(box) == 0
    return np.ones(boxes.size(box), bool)


def _count_labels(survey: Survey, labels: LabelMap, box: Box) -> np.ndarray:
    inside = survey.mask.inside(box, survey.first.volume.read(box))
    inside &= _not_in_given_lesions(survey, box)
    return np.bincount(labels.classes(box)[inside], minlength=len(labels.names) + 1)


def _sample_tile(
    features: FeatureSet, labels: LabelMap, task: tuple[Box, np.ndarray, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    box, quota, seed = task
    block = features.block(box)
    assert block is not None
    classes = labels.classes(block.box)[block.inside]
    rng = np.random.default_rng(seed)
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
    """Return a stratified sample of the labelled voxels in the mask."""
    survey = features.survey
    shape = survey.scan.grid.shape
    # Tiles start at the head's corner, so padding the array changes no sample.
    aligned = boxes.between(-(-survey.brain.grid.origin % _TILE), shape)
    tiles = [boxes.clip(tile, shape) for tile in boxes.tiles(aligned, _TILE)]
    counts = np.array(runner.map("Counting labels", partial(_count_labels, survey, labels), tiles))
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
    tasks = [
        (t, q, int(rng.integers(2**62))) for t, q in zip(tiles, quotas, strict=True) if q.any()
    ]
    picked = runner.map("Sampling", partial(_sample_tile, features, labels), tasks)
    vectors, classes, voxels = (np.concatenate(part) for part in zip(*picked, strict=True))
    return Drawn(vectors, classes, voxels, int(counts.sum()))


def matched_phantom(
    features: FeatureSet, means: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Simulate a scan of a block of cortex, with the real scan's voxel size and noise.

    ``means`` has a row for each channel, with the relative intensities of CSF, GM and WM. Return
    each voxel's vector, its main tissue, and the fraction of the voxel that this tissue fills.
    """
    zooms = features.survey.scan.grid.zooms
    if features.survey.anatomy:  # Round the voxel size, so that similar scans share a phantom.
        zooms = 2 ** (np.rint(4 * np.log2(zooms)) / 4)
    fractions = cortex_fractions(zooms, rng)
    images = []
    # Each channel has its own random stream, so that adding one leaves the first one's noise alone.
    streams = [rng, *rng.spawn(len(means) - 1)]
    for contrast, own, stream in zip(features.survey.contrasts, means, streams, strict=True):
        # Remove the Rician bias from the means, because the simulated noise adds it again.
        signals = np.sqrt(np.maximum(np.square(own) - contrast.noise**2, 0))
        signals[0] += _MENINGES * (signals[1] - signals[0])
        clean = np.einsum("c...,c", fractions, signals.astype(np.float32))
        images.append(rician(clean, contrast.noise, stream))
    vectors = features.simulated(images)
    inner = slice(features.halo, -features.halo)
    csf, grey, white = fractions[:, inner, inner, inner]
    purity = np.maximum(np.maximum(csf, grey), white)
    return vectors, np.where(csf == purity, 0, 2 - (grey == purity)).ravel(), purity.ravel()
