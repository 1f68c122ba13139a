"""This module finds how far a stroke spreads, by an optimum-path forest over the voxel grid.

This is the image foresting transform (Falcão, Stolfi and Lotufo, IEEE TPAMI 2004). Painted voxels
are seeds of no cost. Every other voxel is a seed of its present label, with a handicap. A path
costs its length, and far more through voxels that look unlike its root or lie in another structure.
"""

import heapq

import numpy as np

from voxopf.anatomy.classes import NUCLEI
from voxopf.anatomy.structures import StructureNamer, codes_of
from voxopf.core.jit import allocating_kernel
from voxopf.geometry import boxes
from voxopf.geometry.blur import blur
from voxopf.geometry.boxes import Box
from voxopf.labels.schemes import TISSUES
from voxopf.survey.findings import Contrast, Survey

REACH_MM = 20.0
_HANDICAP_IN_STRUCTURE, _HANDICAP_ELSEWHERE = 40.0, 12.0
"""The handicaps are in mm of path through voxels that look just like the root."""
_TOLERANCE, _TOLERANCE_IN_STRUCTURE = 0.15, 0.7
"""An intensity difference of this share of the gap from GM to WM doubles a step's cost."""
_FURTHEST_AIM = 0.35
"""A stroke aims at most this share of the GM-WM gap away, so that it crosses no other tissue."""
_BARRIER = 30.0
"""Each mm of path outside the root's structure costs this much more."""
_BLUR_MM = 0.6
_FLAIR_GAP = 0.5
"""This stands in for the GM-WM gap in a FLAIR, where the two are alike and lesions vary much."""
_COMPACT = (*NUCLEI, "hippocampus", "amygdala", "brainstem", "ventral_diencephalon")
"""Intensity hardly shows the borders of these structures."""


def spread(
    survey: Survey,
    namer: StructureNamer | None,
    box: Box,
    seeds: np.ndarray,
    classes: list[str],
    spreads: np.ndarray,
    contrast: Contrast,
    handicap: float = _HANDICAP_ELSEWHERE,
) -> np.ndarray:
    """Return, for each voxel of ``box``, the row of the seed that wins it, or -1.

    ``seeds`` (n, 3) are in the box, and ``classes`` has the class that each is painted with. A seed
    for which ``spreads`` is false holds only its own voxel. ``handicap`` applies outside the
    compact structures.
    """
    zooms = survey.scan.grid.zooms
    values = np.nan_to_num(contrast.volume.read(box), posinf=0, neginf=0)
    means = contrast.relative_means
    gap = max(
        np.ptp(means[1:]), 4 * contrast.noise, 0.05 if contrast is survey.first else _FLAIR_GAP
    )
    image = blur(contrast.remove_bias(box, values), _BLUR_MM / zooms) / np.float32(gap)
    structures = np.zeros(values.shape, np.uint8)
    if namer:
        named = namer.codes(namer.likeliest_tissues(box), box)
        structures = named * np.isin(np.arange(256), codes_of(*_COMPACT))[named]
    at = tuple((seeds - boxes.corner(box)).T)
    # An intensity between the root's and the painted tissue's mean fits that tissue, so it is free.
    aims = np.array([means[TISSUES.index(n)] / gap if n in TISSUES else np.nan for n in classes])
    aims = np.where(np.isnan(aims), image[at], aims)
    aims = aims.clip(image[at] - _FURTHEST_AIM, image[at] + _FURTHEST_AIM).astype(np.float32)
    passable = values != 0
    passable[at] = False
    if survey.excluded:
        passable &= survey.excluded.classes(box) == 0
    rows = np.flatnonzero(spreads)
    roots = np.full(values.shape, -1, np.int32)
    starts = np.column_stack(at)[rows]
    grow_forest(image, structures, passable, starts, aims[rows], zooms, handicap, roots)
    return np.append(rows, -1)[roots]


@allocating_kernel
def grow_forest(
    image: np.ndarray,
    structures: np.ndarray,
    passable: np.ndarray,
    seeds: np.ndarray,
    aims: np.ndarray,
    zooms: np.ndarray,
    handicap_elsewhere: float,
    roots: np.ndarray,
) -> None:
    """Fill ``roots`` by Dijkstra's algorithm. A path wins only if it costs under the handicap."""
    costs = np.full(image.shape, np.inf, np.float32)
    queue = [(np.float32(0), 0, 0, 0) for _ in range(0)]
    for n in range(len(seeds)):
        x, y, z = seeds[n, 0], seeds[n, 1], seeds[n, 2]
        costs[x, y, z], roots[x, y, z] = 0, n
        heapq.heappush(queue, (np.float32(0), x, y, z))
    while queue:
        cost, x, y, z = heapq.heappop(queue)
        if cost > costs[x, y, z]:
            continue
        root = roots[x, y, z]
        a, b, c = seeds[root, 0], seeds[root, 1], seeds[root, 2]
        own, structure = image[a, b, c], structures[a, b, c]
        low, high = min(own, aims[root]), max(own, aims[root])
        tolerance = _TOLERANCE_IN_STRUCTURE if structure else _TOLERANCE
        handicap = _HANDICAP_IN_STRUCTURE if structure else handicap_elsewhere
        for face in range(6):
            axis, side = face // 2, 2 * (face % 2) - 1
            i, j, k = x + side * (axis == 0), y + side * (axis == 1), z + side * (axis == 2)
            if not (
                0 <= i < image.shape[0] and 0 <= j < image.shape[1] and 0 <= k < image.shape[2]
            ):
                continue
            far = ((i - a) * zooms[0]) ** 2 + ((j - b) * zooms[1]) ** 2 + ((k - c) * zooms[2]) ** 2
            unlike = max(low - image[i, j, k], image[i, j, k] - high, 0) / tolerance
            toll = 1 + unlike**4 + _BARRIER * (structures[i, j, k] != structure)
            offer = np.float32(cost + zooms[axis] * toll)
            if offer < min(costs[i, j, k], handicap) and passable[i, j, k] and far <= REACH_MM**2:
                costs[i, j, k], roots[i, j, k] = offer, root
                heapq.heappush(queue, (offer, i, j, k))
