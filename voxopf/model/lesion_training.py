"""This module trains a model of lesions on the candidate voxels of masked scans, and scores it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voxopf.core.errors import VoxopfError
from voxopf.features.recipe import Recipe
from voxopf.labels.schemes import BACKGROUND
from voxopf.model.fitted import FittedModel
from voxopf.opf import learning, metric
from voxopf.opf.fitting import fit_forest
from voxopf.options import Training

LESION = "lesion"
_Z1, _Z2, _SAMPLES = 10_000, 100_000, 400_000
_MOST_A_CLASS = 40_000
_WIDTHS, _NOISE, _STEPS, _ENOUGH_SCANS = (48, 24, 2), 0.15, 4000, 12
"""With fewer scans than that, the metric gets more noise and fewer steps, or it would overfit."""
_PAPERS_WEIGHT = 0.3
_FAVOUR = 1.5
"""Lesions are sampled this much more densely, since Dice gains from taking doubtful voxels."""
_LEAST_ML = 3.0
"""A scan's samples are weighted by 1 / (its load + this), so that no heavy load rules the rest."""


class MaskedScan(NamedTuple):
    """A training scan is reduced to some of its candidates, each of which stands for so many mL.

    ``load_ml`` is the volume of its whole mask. ``title`` is not kept in the model.
    """

    title: str
    vectors: np.ndarray
    is_lesion: np.ndarray
    millilitres: np.ndarray
    load_ml: float
    checksum: int


def sample_candidates(
    is_lesion: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return some rows of a scan's candidates, and how many candidates each stands for."""
    counts = np.bincount(is_lesion, minlength=2)
    chances = (_MOST_A_CLASS / counts.clip(_MOST_A_CLASS))[is_lesion.astype(int)]
    rows = np.flatnonzero(rng.random(len(chances)) < chances)
    return rows, 1 / chances[rows]


def to_forest_space(layers: metric.Layers, vectors: np.ndarray) -> np.ndarray:
    """Return what the forest sees of some vectors: learned coordinates, and the paper's three."""
    return np.hstack([metric.embed(vectors, layers), np.float32(_PAPERS_WEIGHT) * vectors[:, -3:]])


def find(model: FittedModel, vectors: np.ndarray) -> np.ndarray:
    """Return which of the candidates' vectors the model takes for lesions."""
    return model.classifier.predict(to_forest_space(model.layers, vectors)) == 1


def fit(scans: Sequence[MaskedScan], recipe: Recipe, training: Training) -> FittedModel:
    rng = np.random.default_rng(training.seed)
    labels = np.concatenate([scan.is_lesion for scan in scans]).astype(int)
    if labels.all() or not labels.any():
        raise VoxopfError(
            f"{scans[0].title}: the masks cover none, or all, of the white matter that looks "
            "abnormal; check that they are masks of white-matter lesions in these scans"
        )
    weights = np.concatenate([scan.millilitres / (scan.load_ml + _LEAST_ML) for scan in scans])
    weights *= np.where(labels, _FAVOUR, 1)
    drawn = rng.choice(len(labels), _SAMPLES, p=weights / weights.sum())
    vectors, labels = np.vstack([scan.vectors for scan in scans])[drawn], labels[drawn]

    def draw_batch() -> learning.Samples:
        rows = rng.integers(len(labels), size=metric.BATCH)
        return vectors[rows], labels[rows]

    share = np.clip(len(scans) / _ENOUGH_SCANS, 0.25, 1)
    layers = metric.learn_clusters(draw_batch, 2, _WIDTHS, _NOISE / share, int(share * _STEPS), rng)
    sets = learning.split(
        labels, training.z1 or _Z1, _Z2 if training.z2 is None else training.z2, rng
    )
    # Rounding the points to float16 makes the model's file smaller.
    z1, z2 = (
        (to_forest_space(layers, vectors[r]).astype("f2").astype(float), labels[r])
        for r in sets[:2]
    )
    forest = fit_forest(z1, z2, 2, "edit", training.iterations, rng, with_curve=False)[0]
    codes = {BACKGROUND: 0, LESION: 1}
    return FittedModel(training, recipe, codes, forest, None, layers, target="lesions")


def score(model: FittedModel, scan: MaskedScan) -> dict[str, float]:
    """Return the Dice of a scan that has lesions, as estimated from its sampled candidates."""
    if not scan.load_ml:
        return {}
    found = scan.millilitres * find(model, scan.vectors)
    return {LESION: float(2 * found[scan.is_lesion].sum() / (found.sum() + scan.load_ml))}
