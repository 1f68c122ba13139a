"""Put a user's mask or labels on the scan's grid, following the image that they were drawn on."""

import nibabel as nib
import numpy as np

from voxopf.core.errors import log
from voxopf.core.parallel import Runner
from voxopf.geometry import boxes, morphology
from voxopf.io.volume import Scan
from voxopf.labels.label_maps import LabelMap
from voxopf.survey.findings import Survey
from voxopf.survey.masks import Labelled, NonZero
from voxopf.survey.reduction import reduce_to_cells

_UNMOVED_MM = 1.0
"""A head that moved less than this between two images on one grid is taken to have kept still."""
_RING_MM = 3.0
_MOST_STROKES_ML = 100


def possible_channels(labels: LabelMap, scan: Scan) -> list[int]:
    """Return the channels that the labels may have been drawn on, as their grids tell."""
    own, grids = labels.volume.grid, [channel.grid for channel in scan.channels]
    same = [number for number, grid in enumerate(grids) if grid.is_same_as(own)]
    cropped = [number for number, grid in enumerate(grids) if grid.shares_voxels_with(own)]
    return same or cropped or [0]


def may_follow_a_channel(labels: LabelMap, scan: Scan) -> bool:
    """Return whether labels of tissues may have been drawn on another image than the scan.

    A few strokes do not tell which image they stand out in. If they have its grid, it is the scan.
    """
    channels, grid = possible_channels(labels, scan), labels.volume.grid
    if channels[0] != 0 or len(channels) == 1:
        return channels != [0]
    tiles = boxes.tiles(boxes.whole(grid.shape), 128)
    painted = sum(np.count_nonzero(labels.volume.raw(tile)) for tile in tiles)
    return painted * grid.voxel_ml > _MOST_STROKES_ML


def place_on_scan(labels: LabelMap, survey: Survey, runner: Runner) -> LabelMap:
    """Return the labels on the scan's grid.

    Where several images share their grid, and the head moved between those, the labels follow the
    image in which they stand out most from their surroundings.
    """
    scan = survey.scan
    channels = possible_channels(labels, scan)
    if channels[0] == 0:
        channels = [n for n in channels if not n or _mean_displacement_mm(survey, n) > _UNMOVED_MM]
    placed = {n: labels.on(scan.grid, survey.contrasts[n].transform) for n in channels}
    chosen = channels[0]
    if len(channels) > 1:
        images = [
            reduce_to_cells(c.volume, NonZero(), survey.head.grid, runner)[0]
            for c in survey.contrasts
        ]
        chosen = max(channels, key=lambda n: _score_rim(placed[n], survey, images, runner))
    if chosen:
        drawn_on = scan.channels[chosen].title
        log.info("%s: was drawn on %s, and is aligned with it", labels.volume.title, drawn_on)
    return placed[chosen]


def _mean_displacement_mm(survey: Survey, channel: int) -> float:
    """Return how far the brain's cells lie, on average, from where the headers put them."""
    cells = np.argwhere(survey.brain.coverage > 0)[::50]
    points = nib.affines.apply_affine(survey.scan.grid.affine @ survey.brain.grid.to_voxels, cells)
    moved = nib.affines.apply_affine(survey.contrasts[channel].transform, points)
    return float(np.linalg.norm(moved - points, axis=1).mean())


def _score_rim(labels: LabelMap, survey: Survey, images: list[np.ndarray], runner: Runner) -> float:
    """Return how much the labelled cells' rim differs from the ring around it, over all images."""
    grid = survey.head.grid
    coverage = reduce_to_cells(survey.first.volume, Labelled(labels), grid, runner)[1]
    rim = coverage * ~morphology.erode(coverage > 0.5, grid.spacing, _RING_MM)
    ring = (1 - coverage) * morphology.dilate(coverage > 0, grid.spacing, _RING_MM)
    if not rim.any() or not ring.any():
        return 0.0
    return sum(
        abs(np.average(image, weights=rim) - np.average(image, weights=ring)) / contrast.brightest
        for image, contrast in zip(images, survey.contrasts, strict=True)
    )
