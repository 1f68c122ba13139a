"""These functions measure one scan's quality from its survey. They need no cohort."""

import numpy as np

from voxopf.anatomy.classes import CORTICES, WHITE
from voxopf.anatomy.prediction import Anatomy
from voxopf.core.parallel import Runner
from voxopf.geometry import boxes, morphology
from voxopf.geometry.blur import blur, weighted_blur
from voxopf.geometry.interpolation import trilinear
from voxopf.survey.findings import Survey
from voxopf.survey.masks import Without
from voxopf.survey.reduction import reduce_to_cells

_CLEAR_OF_HEAD_MM = 8.0
_HEAD_LEVEL = 0.35
"""The head is brighter than this share of the brightest tissue, and ghosts are fainter."""
_FEWEST_CELLS = 2000
_RIPPLE_MM = 3.0
_USUAL_GAP = 0.3
"""Ripple is judged against this usual gap from GM to WM if the scan's own gap is smaller."""
_REGION_MM = 6.0
_DETAIL_MM = 2.0
_BESIDE_CORTEX_MM = 4.0
_UNFOLDED = 0.4
"""A region is fading if it has under this share of the cortex's usual detail for its gradient."""


def exposed_cm2(survey: Survey, anatomy: Anatomy) -> float:
    """Return the area in which the brain meets the edge of the field of view, or a blank region.

    A stripped brain's cortex always meets a blank region, so there only white matter counts, and is
    doubled for the cortex that goes with it. A cut faces one way, while a tight mask faces all
    ways, so the area is taken along the axis that has most.
    """
    head, spacing = survey.head, survey.head.grid.spacing
    empty, reach = np.pad(head.coverage == 0, 3, constant_values=True), 1.1 * spacing.max()
    blank = morphology.dilate(morphology.erode(empty, spacing, reach), spacing, reach)
    first = (survey.brain.grid.origin - head.grid.origin) // head.grid.step
    blank = blank[boxes.between(first, first + survey.brain.grid.shape + 6)]
    tissue = _find_wm(survey, anatomy) if survey.stripped else _find_brain(survey, anatomy)
    tissue = np.pad(tissue, 3)
    areas = []
    for axis in range(3):
        depth = 2 if survey.stripped and spacing[axis] < 2.5 else 1  # Stripped WM fades at an edge.
        near = np.any([np.roll(blank, shift, axis) for shift in range(-depth, depth + 1)], axis=0)
        faces = near & tissue & ~blank
        areas += [np.count_nonzero(faces & ~np.roll(faces, 1, axis)) / spacing[axis]]
    return float(max(areas) * spacing.prod() / 100 * (2 if survey.stripped else 1))


def _find_wm(survey: Survey, anatomy: Anatomy) -> np.ndarray:
    return anatomy.on(survey.brain.grid, anatomy.probability(*WHITE)) > 0.5


def _find_brain(survey: Survey, anatomy: Anatomy) -> np.ndarray:
    """Return the brain's tissue by intensity, since the network takes the last slice for CSF. The
    brainstem is left out, since any scan may cut it."""
    inside = anatomy.on(survey.brain.grid, anatomy.intracranial - anatomy.probability("brainstem"))
    from_csf, *from_others = (np.abs(survey.first.corrected - mean) for mean in survey.first.means)
    return (inside > 0.5) & (np.minimum(*from_others) < from_csf)


def smaller_side(anatomy: Anatomy) -> float:
    """Return the smaller hemisphere's share of the cortex."""
    cortex = anatomy.probability("cortex")
    right = float(cortex.sum(where=anatomy.right > 0) / max(cortex.sum(), 1))
    return min(right, 1 - right)


def fading_ml(survey: Survey, anatomy: Anatomy) -> float:
    """Return the mL of the largest piece in or beside the "cortex" that is only a smooth gradient.

    Where the signal fades away, the network ends the brain halfway down, with a rim of cortex.
    But true cortex is folded, so it has fine detail in proportion to its gradient.
    """
    brain, spacing = survey.brain, survey.brain.grid.spacing
    cortex = (anatomy.on(brain.grid, anatomy.probability("cortex")) > 0.5) & (brain.coverage > 0.9)
    if np.count_nonzero(cortex) < _FEWEST_CELLS:
        return 0.0
    image = survey.first.corrected / np.float32(survey.first.brightest)
    image = image * brain.coverage if survey.stripped else image
    smooth = blur(image, _DETAIL_MM / spacing)
    gradient2 = np.square(np.gradient(smooth, *spacing.tolist())).sum(axis=0)
    detail, slope = (
        blur(squares, _RIPPLE_MM / spacing) for squares in (np.square(image - smooth), gradient2)
    )
    folding = np.sqrt(detail / (slope + 1e-12))
    fading = folding < _UNFOLDED * np.median(folding[cortex])
    fading &= morphology.dilate(cortex, spacing, _BESIDE_CORTEX_MM)
    pieces = np.bincount(morphology.components(fading)[fading], minlength=1)
    return int(pieces.max()) * brain.grid.cell_ml


def dimmest(survey: Survey, anatomy: Anatomy) -> float | None:
    """Return how bright the cerebrum's dimmest region is, as a share of what its tissues predict.

    The bias field is smooth, so it cannot follow a local loss of signal, such as at 7 T.
    """
    brain, (fluid, grey, white) = survey.brain, survey.first.means
    in_grey, in_white = (
        anatomy.on(brain.grid, anatomy.probability(*names))[::2, ::2, ::2]
        for names in (("cortex", "hippocampus", "amygdala"), ("white_matter",))
    )
    is_tissue = (in_grey + in_white > 0.7) & (brain.coverage[::2, ::2, ::2] > 0.9)
    if np.count_nonzero(is_tissue) < _FEWEST_CELLS:
        return None
    expected = fluid + in_grey * (grey - fluid) + in_white * (white - fluid)
    ratios = survey.first.corrected[::2, ::2, ::2] / np.maximum(expected, 1e-3 * white)
    regional = weighted_blur(ratios, is_tissue, _REGION_MM / (2 * brain.grid.spacing))[is_tissue]
    return float(np.quantile(regional, 0.003) / np.median(regional))


def ghosting(survey: Survey, _: Anatomy) -> float | None:
    """Return how unevenly the air is lit, beyond noise, as a share of the brightest tissue."""
    if survey.stripped:
        return None
    head, brain = survey.head, survey.brain.grid
    image = head.averaged / survey.first.brightest
    outline = morphology.dilate(image > _HEAD_LEVEL, head.grid.spacing, _CLEAR_OF_HEAD_MM)
    closed = np.pad(outline, ((0, 0), (0, 0), (1, 0)), constant_values=True)
    air = ~morphology.fill_holes(closed)[..., 1:]
    first = (brain.origin - head.grid.origin) // head.grid.step
    levels = boxes.between(first + np.array(brain.shape) // 3, first + brain.shape)[2]
    values = image[..., levels][air[..., levels]]  # Lower down, eyes and jaw move in any scan.
    if len(values) < _FEWEST_CELLS:
        return None
    by_noise = 1.5 * survey.first.noise / np.sqrt(head.grid.step.prod())
    return float(max(np.ptp(np.quantile(values, [0.25, 0.95])) - by_noise, 0))


def ripple(survey: Survey, anatomy: Anatomy) -> float | None:
    """Return the detail in deep WM that noise does not explain, as a share of the GM-WM gap."""
    contrast, grid = survey.first, survey.brain.grid
    white = (anatomy.on(grid, anatomy.probability("white_matter")) > 0.9) & (
        survey.brain.coverage > 0.9
    )
    deep = morphology.erode(white, grid.spacing, 1.1 * grid.spacing.min())
    if np.count_nonzero(deep) < _FEWEST_CELLS:
        return None
    image, gap = contrast.corrected / contrast.brightest, np.ptp(contrast.relative_means[1:])
    fine = (image - weighted_blur(image, deep, _RIPPLE_MM / grid.spacing))[deep]
    variance = (1.4826 * np.median(np.abs(fine))) ** 2 - contrast.noise**2 / grid.step.prod()
    return float(np.sqrt(max(variance, 0)) / max(gap, _USUAL_GAP))


def masked_out(survey: Survey, anatomy: Anatomy) -> float | None:
    """Return the share of the cortex's core that lies outside a mask of the user's."""
    if survey.brain.kind != "file":
        return None
    head, (fluid, *tissues) = survey.head, survey.first.means
    region = survey.mask.region if isinstance(survey.mask, Without) else survey.mask
    inside = reduce_to_cells(survey.first.volume, region, head.grid, Runner())[1]
    bias = trilinear(survey.first.bias, survey.first.grid.coordinates(head.grid.centres()))
    from_tissue = np.minimum(*(np.abs(head.image / bias - mean) for mean in tissues))
    is_tissue = anatomy.on(head.grid, anatomy.probability(*CORTICES)) > 0.8
    is_tissue &= from_tissue < np.abs(head.image / bias - fluid)
    return float((head.coverage - inside)[is_tissue].clip(0).sum() / max(is_tissue.sum(), 1))
