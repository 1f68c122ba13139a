"""Align each further channel with the first, and measure it on the first channel's grid."""

import numpy as np

from voxopf.anatomy.classes import CORTICES, VENTRICLES, WHITE
from voxopf.core.errors import VoxopfError, log, warn
from voxopf.core.parallel import Runner
from voxopf.io.volume import resample_volume
from voxopf.survey import alignment, by_anatomy
from voxopf.survey.findings import Contrast, Hints, Survey
from voxopf.survey.masks import NonZero
from voxopf.survey.reduction import reduce_to_cells
from voxopf.survey.weighting import guess_contrast

_LEAST_CORRELATION_RATIO, _LEAST_LIKENESS = 0.55, 0.65
"""Two images are aligned if they pass either bound. Their anatomies correlate by 0.72 or more for
one head, and by 0.57 or less for two. The correlation ratio of two heads is under 0.4."""
_PURE = 0.2
"""A cell is pure if it lies within this share of the way from its tissue's mean to the nearest."""
_NOISE_KEPT = 0.85
"""Cubic resampling keeps this share of the noise, on average."""
_FEWEST_CELLS, _ENOUGH_CELLS = 30, 60


def align_channel(first: Survey, own: Survey, runner: Runner) -> np.ndarray:
    """Return the transform (4, 4) from the first channel's world to that of the channel ``own``."""
    runner.report("Aligning")
    title = own.scan.title
    transform, agreement = alignment.align(first, own)
    likeness = alignment.correlate_anatomies(first, own, transform)
    if agreement < _LEAST_CORRELATION_RATIO and likeness < _LEAST_LIKENESS:
        warn(f"{title}: aligns poorly with {first.scan.title}; check that it shows the same head")
    centre = first.scan.grid.affine @ [*np.divide(first.scan.grid.shape, 2), 1]
    distance = np.linalg.norm(transform @ centre - centre)
    log.info("%s: aligned, %.1f mm from where its header puts it", title, distance)
    return transform


def measure_channel(
    first: Survey, own: Survey, transform: np.ndarray, hints: Hints, runner: Runner
) -> Contrast:
    """Return a channel's contrast on the grid of ``first``. ``own`` surveys the channel alone."""
    title = own.scan.title
    volume = resample_volume(own.first.volume, transform, first.first.volume)
    grid = first.brain.grid
    image, coverage = reduce_to_cells(volume, NonZero(), grid, runner)
    pure = _find_pure_cells(first)
    tissues = [cells & (coverage > 0.9) & (image > 0) for cells in pure]
    if min(map(np.count_nonzero, tissues)) < _FEWEST_CELLS:
        raise VoxopfError(
            f"{title}: shows too little of the brain in {first.scan.title}; leave it out"
        )
    bias = by_anatomy.regress_bias(image, [cells.astype(np.float32) for cells in tissues])
    bias = bias if hints.has_bias else np.ones_like(image)
    image /= bias
    medians = np.array([np.median(image[cells]) for cells in tissues], float)
    means = by_anatomy.separate_means(medians)
    spreads = np.array([by_anatomy.estimate_spread(image[cells]) for cells in tissues])
    noise = _NOISE_KEPT * own.first.noise * own.first.brightest / means.max()
    noise *= float(np.median(own.first.bias[own.brain.coverage > 0.5]))
    looks_t1 = bool(np.all(np.diff(means) > 0))
    lesions = None
    if first.anatomy and own.anatomy:
        lesions = own.anatomy.probability("lesion")
        lesions = alignment.resample_anatomy_map(lesions, own, first, transform)
    return Contrast(
        volume=volume,
        grid=grid,
        bias=bias,
        corrected=image,
        means=means,
        noise=noise,
        looks_t1=looks_t1,
        route=first.first.route,
        spreads=spreads / means.max(),
        guess=own.first.guess if own.first.route == "anatomy" else guess_contrast(means),
        stated=own.first.stated,
        lesion_probability=lesions,
        transform=transform,
        share_seen=float(coverage[pure[1] | pure[2]].mean()),
    )


def _find_pure_cells(survey: Survey) -> list[np.ndarray]:
    """Return masks of pure CSF, GM and WM, by the first channel's intensity and any anatomy."""
    contrast, brain, anatomy = survey.first, survey.brain, survey.anatomy
    gaps = np.abs(contrast.means - contrast.means[:, None]) + np.diag([np.inf] * 3)
    cells = []
    for mean, gap, names in zip(
        contrast.means, gaps.min(axis=1), (VENTRICLES, CORTICES, WHITE), strict=True
    ):
        own = brain.coverage > 0.9
        apart = np.abs(contrast.corrected - mean)
        if anatomy:
            own &= anatomy.on(brain.grid, anatomy.probability(*names)) > 0.5
        pure = own & (apart < _PURE * gap)
        if anatomy and np.count_nonzero(pure) < _ENOUGH_CELLS < np.count_nonzero(own):
            # Narrow ventricles in thick slices have next to no pure cell, so take the purest.
            pure = own & (apart < np.sort(apart[own])[_ENOUGH_CELLS])
        cells.append(pure)
    return cells
