"""This module scores the overlap of two label maps. Tissues are matched by name, never by code."""

from dataclasses import asdict, dataclass
from itertools import permutations

import numpy as np

from voxopf.core.errors import warn
from voxopf.geometry import boxes
from voxopf.labels.label_maps import LabelMap, renumbering
from voxopf.labels.schemes import BACKGROUND, TISSUES
from voxopf.opf.learning import accuracy, confusion
from voxopf.results.measures import DICE, TISSUE, VOLUMES, Measure

ByTissue = dict[str, float | None]
MEASURES = (
    VOLUMES,
    Measure("truth_volumes_ml", "Truth", "mL", 1, by=TISSUE),
    DICE,
    Measure("jaccard", "Jaccard", "", 4, by=TISSUE),
    Measure("hd95_mm", "HD95", "mm", 2, by=TISSUE),
    Measure("mean_surface_mm", "Mean", "mm", 2, by=TISSUE),
)


@dataclass(frozen=True)
class Scores:
    """Scores say how well a segmentation agrees with the truth. An undefined score is None.

    Attributes
    ----------
    dice, jaccard, volumes_ml, truth_volumes_ml
        Each of these has a value for each tissue.
    mean_dice
        The mean is taken over the tissues that either map has.
    accuracy
        This is the paper's accuracy, over the voxels that the truth labels.
    classes, confusion
        The matrix counts voxels, with the truth by row, in the order of ``classes``.
    hd95_mm, mean_surface_mm
        These are the surface distances by tissue, if they were asked for.
    """

    dice: ByTissue
    mean_dice: float | None
    jaccard: ByTissue
    accuracy: float | None
    volumes_ml: dict[str, float]
    truth_volumes_ml: dict[str, float]
    classes: list[str]
    confusion: list[list[int]]
    hd95_mm: ByTissue | None = None
    mean_surface_mm: ByTissue | None = None

    def as_dict(self) -> dict[str, object]:
        """Return the scores as ``voxopf evaluate --json`` prints them."""
        return {
            key: value
            for key, value in asdict(self).items()
            if value is not None or key in ("mean_dice", "accuracy")
        }


def from_counts(counts: np.ndarray, names: tuple[str, ...], voxel_ml: float) -> Scores:
    """Return the scores of a confusion matrix that lists the background and then ``names``."""
    hits, true, found = np.diag(counts)[1:], counts.sum(axis=1)[1:], counts.sum(axis=0)[1:]

    def ratios(above: np.ndarray, below: np.ndarray) -> ByTissue:
        return {n: float(a / b) if b else None for n, a, b in zip(names, above, below, strict=True)}

    dice = ratios(2 * hits, true + found)
    defined = [value for value in dice.values() if value is not None]
    labelled = np.vstack([np.zeros_like(counts[0]), counts[1:]])
    return Scores(
        dice=dice,
        mean_dice=float(np.mean(defined)) if defined else None,
        jaccard=ratios(hits, true + found - hits),
        accuracy=accuracy(labelled) if true.any() else None,
        volumes_ml=dict(zip(names, (found * voxel_ml).tolist(), strict=True)),
        truth_volumes_ml=dict(zip(names, (true * voxel_ml).tolist(), strict=True)),
        classes=[BACKGROUND, *names],
        confusion=counts.tolist(),
    )


def compare_maps(found: LabelMap, truth: LabelMap, names: tuple[str, ...]) -> Scores:
    """Return the scores on the grid of ``found``. ``truth`` must already lie on that grid."""
    grid = found.volume.grid
    rows, columns = renumbering(truth.names, names), renumbering(found.names, names)
    counts = np.zeros((len(names) + 1,) * 2, np.int64)
    for tile in boxes.tiles(boxes.whole(grid.shape), 128):
        counts += confusion(rows[truth.classes(tile)], columns[found.classes(tile)], len(counts))
    return from_counts(counts, names, grid.voxel_ml)


def check_codes(scored: Scores, found: LabelMap, truth: LabelMap) -> None:
    """Warn if two maps agree far better with their tissues in another order."""
    assumed = [labels.volume.title for labels in (truth, found) if labels.assumed]
    if assumed and len(scored.classes) <= 1 + len(TISSUES):
        counts = np.array(scored.confusion)[1:, 1:]
        best = max(
            counts[range(len(counts)), order].sum() for order in permutations(range(len(counts)))
        )
        if best > 2 * np.trace(counts) and best > 0.6 * counts.sum():
            warn(f"{assumed[0]}: its codes seem to be in another order; give its scheme")
