"""This module trains a model of regions on samples of labelled scans, and scores it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from voxopf.core import limits
from voxopf.core.errors import VoxopfError
from voxopf.features.recipe import Recipe
from voxopf.features.regions import (
    PAPERS_THREE,
    POSITION,
    SIDE,
    Brain,
    RegionFeatures,
    RegionVector,
)
from voxopf.geometry.blur import quick_blur
from voxopf.geometry.cells import MaskCells
from voxopf.labels.region_tables import Region
from voxopf.model import protocol
from voxopf.model.fitted import FittedModel
from voxopf.model.protocol import Protocol
from voxopf.model.twins import pair_regions
from voxopf.opf import learning, metric
from voxopf.opf.fitting import fit_forest
from voxopf.opf.learning import Samples
from voxopf.options import Training

Z1, Z2 = 50_000, 500_000
_ALL_SAMPLES, _MOST_A_SCAN = 3_600_000, 600_000
_WIDTHS = (160, 96, 10)
_MOST_STEPS, _FEWEST_STEPS, _PASSES = 30_000, 600, 5
"""The metric sees each sample about ``_PASSES`` times, in a number of steps between the others."""
_NOISE, _JITTER_MM = 0.1, 1.2
"""Positions are jittered, because a new scan is never registered quite like the training scans."""
_SAMPLED_MM, _REACH_MM = 14.0, 8.0
"""Cells are sampled densely up to the first distance from a region, and labelled to the second."""
_PART = 2**15


class Cells(NamedTuple):
    """Each sampled cell has a vector, a code, and the number of cells that it stands for."""

    vectors: np.ndarray
    codes: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class LabelledScan:
    """A training scan is reduced to its sampled ``cells``.

    ``outside`` counts each code's cells outside the brain's mask.
    ``title`` names its label map in messages, and is not kept in the model.
    """

    title: str
    cells: Cells
    outside: np.ndarray
    checksum: int


class Lesson(NamedTuple):
    """A lesson is all of a model that is known before it is fitted. ``codes`` are by name."""

    training: Training
    recipe: Recipe
    codes: dict[str, int]
    protocol: Protocol


def sample_cells(
    brain: Brain,
    cells: MaskCells,
    codes: np.ndarray,
    scans: int,
    training: Training,
    rng: np.random.Generator,
) -> Cells:
    """Return a random share of the cells of one of so many ``scans``, given each cell's code.

    Small structures are favoured, but a cell's label has no say. If each region got the same
    number of samples, the small ones would come out far too large.
    """
    structures = brain.codes.take(cells.flat)
    interest = np.bincount(structures).clip(2000 / brain.grid.spacing.prod())[structures] ** -0.3
    for classes, share in ((("white_matter", "lesion"), 0.1), (("cerebellar_cortex",), 0.4)):
        depth = quick_blur(brain.share_of(*classes), 0.9 / cells.spacing).take(cells.flat)
        interest[depth > 0.97] *= share
    positions = brain.mirrored_positions(cells)
    near = protocol.cells_near(positions[codes > 0], _SAMPLED_MM)
    interest[~near.take(protocol.cells_at(positions))] = 0
    if training.zero_label == "unlabelled":
        interest[codes == 0] = 0
    wanted = min(_ALL_SAMPLES / scans, _MOST_A_SCAN)
    # No chance may pass 1, or the cells that are certain to be drawn would lose their favour.
    chances = interest * min(wanted / interest.sum(), 1 / np.quantile(interest[interest > 0], 0.9))
    rows = np.flatnonzero(rng.random(len(chances)) < chances)
    features = RegionFeatures(brain, cells, RegionVector())
    parts = np.array_split(rows, 1 + len(rows) // _PART)
    vectors = np.vstack([features.vectors(part).astype(np.float16) for part in parts])
    return Cells(vectors, codes[rows], (1 / chances[rows].clip(max=1)).astype(np.float32))


def to_forest_space(lesson: Lesson, layers: metric.Layers, vectors: np.ndarray) -> np.ndarray:
    """Return what the forest sees of some vectors: learned coordinates, and the paper's three."""
    parts = np.array_split(vectors, 1 + len(vectors) // 4096)
    learned = np.vstack([metric.embed(_inputs(lesson, part), layers) for part in parts])
    return np.hstack([learned, vectors[:, PAPERS_THREE]])


def lesson_of(model: FittedModel) -> Lesson:
    assert model.protocol
    return Lesson(model.training, model.recipe, model.codes, model.protocol)


def _inputs(lesson: Lesson, vectors: np.ndarray) -> np.ndarray:
    (constants,) = lesson.recipe.features
    assert isinstance(constants, RegionVector)
    vectors = vectors.astype(np.float32)
    vectors[:, SIDE] *= lesson.protocol.tells_sides_apart
    return constants.with_waves(vectors)


def find_protocol(
    scans: Sequence[LabelledScan], regions: list[Region], levels: tuple[float, ...]
) -> Protocol:
    """Return the regions' twins and reach. Any background is the first class."""
    codes = np.concatenate([scan.cells.codes for scan in scans])
    places = np.vstack([scan.cells.vectors[:, [0, 1, 2, SIDE]] for scan in scans])[codes > 0]
    numbers = np.searchsorted([region.code for region in regions], codes[codes > 0])
    positions = places[:, POSITION].astype(np.float32)
    sides = pair_regions(regions, numbers, positions, places[:, 3] > 0)
    sides = sides if codes.all() else np.vstack([[0, 0], sides])
    if len(sides) < 2:
        raise VoxopfError(
            f"{scans[0].title}: has nothing to tell its regions from; label more regions, or "
            "leave out --zero-label unlabelled"
        )
    colours = {region.name: region.colour for region in regions}
    return Protocol(sides, colours, protocol.cells_near(positions, _REACH_MM), levels)


def learn_samples(
    scans: Sequence[LabelledScan], lesson: Lesson, effort: float = 1
) -> tuple[metric.Layers, Samples, Samples]:
    """Return the learned metric, and Z1 and Z2 in its space. ``effort`` scales its steps."""
    training, known = lesson.training, lesson.protocol
    rng = np.random.default_rng(training.seed)
    classes = [known.classes(scan.cells.codes) for scan in scans]
    sizes = np.array([*map(len, classes)])
    each = np.ceil(metric.BATCH * sizes / sizes.sum()).astype(int)

    def draw_batch() -> Samples:
        rows = [*map(rng.integers, [0] * len(scans), sizes, each)]
        vectors = np.vstack(
            [s.cells.vectors[r] for s, r in zip(scans, rows, strict=True)], dtype="f4"
        )
        vectors[:, POSITION] += _JITTER_MM * rng.standard_normal((len(vectors), 3), np.float32)
        labels = np.concatenate([own[r] for own, r in zip(classes, rows, strict=True)])
        return _inputs(lesson, vectors), labels

    steps = np.clip(_PASSES * sizes.sum() / metric.BATCH, _FEWEST_STEPS, effort * _MOST_STEPS)
    layers = metric.learn_clusters(draw_batch, len(known.sides), _WIDTHS, _NOISE, int(steps), rng)
    labels, ends = np.concatenate(classes), np.cumsum(sizes)
    n1, n2 = training.z1 or Z1, Z2 if training.z2 is None else training.z2
    sets = []
    for rows in map(np.sort, learning.split(labels, min(n1, len(labels) // 4), n2, rng)[:2]):
        by_scan = zip(
            scans, np.split(rows, rows.searchsorted(ends[:-1])), ends - sizes, strict=True
        )
        vectors = np.vstack([scan.cells.vectors[own - first] for scan, own, first in by_scan])
        # Rounding the points to float16 makes the model's file smaller.
        sets.append(
            (to_forest_space(lesson, layers, vectors).astype("f2").astype(float), labels[rows])
        )
    return layers, sets[0], sets[1]


def fit(scans: Sequence[LabelledScan], lesson: Lesson, effort: float = 1) -> FittedModel:
    training, recipe, codes, known = lesson
    layers, z1, z2 = learn_samples(scans, lesson, effort)
    rng, rounds = np.random.default_rng(training.seed), training.iterations
    forest = fit_forest(z1, z2, len(known.sides), "edit", rounds, rng, with_curve=False)[0]
    return FittedModel(
        training, recipe, codes, forest, None, layers, target="regions", protocol=known
    )


def score(model: FittedModel, scan: LabelledScan) -> dict[str, float]:
    """Return the Dice of each region that a scan has, as estimated from its sampled cells."""
    lesson, (vectors, codes, weights) = lesson_of(model), scan.cells
    classes = model.classifier.predict(to_forest_space(lesson, model.layers, vectors))
    known = lesson.protocol
    found = known.codes(classes, vectors[:, SIDE] > 0)
    found *= known.reach.take(protocol.cells_at(vectors[:, POSITION]))
    ours, theirs, shared = (
        np.bincount(own, weights, limits.CODE + 1)
        for own in (found, codes, found * (found == codes))
    )
    return {
        name: float(2 * shared[code] / (ours[code] + theirs[code] + scan.outside[code]))
        for name, code in model.codes.items()
        if theirs[code]
    }
