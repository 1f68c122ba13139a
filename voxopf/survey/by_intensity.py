"""Find the brain and measure its tissues from intensity alone, without the network's anatomy."""

from collections.abc import Callable

import numpy as np

from voxopf.core.errors import VoxopfError, log, warn
from voxopf.geometry import morphology
from voxopf.geometry.coarse import CoarseGrid
from voxopf.io.volume import Volume
from voxopf.survey import extraction, tissues
from voxopf.survey.findings import Brain, Contrast, Head, Hints, SurveyRules
from voxopf.survey.masks import NonZero, Outline, Region
from voxopf.survey.noise import measure_noise
from voxopf.survey.weighting import guess_contrast

BiasFitter = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A bias fitter takes an image and a mask of its brain, and returns the bias field."""
FAINT = 0.05
"""Resampling leaves less than this share of the brain's intensity where there were zeros."""
_HEAD_MM = (50, 2000)
_DEEPEST_MM = 12.0
_BRIGHTEST_CSF = 0.5
"""In any T1, CSF is darker than this share of white matter."""


def find_brain(head: Head, kind: str, title: str) -> tuple[Region, str]:
    """Return the brain and its kind, "nonzero" or "extract". ``kind`` may force "extract"."""
    image, grid = head.averaged, head.grid
    core = extraction.find_core(image, grid.spacing)
    floor = FAINT * float(np.median(image[core])) if core.any() else 0.0
    filled = head.coverage > 0.5
    signal = filled & (image > floor)
    stripped = kind != "extract" and extraction.is_stripped(image, core, signal, grid.spacing)
    if kind == "auto":
        log_mask_choice(title, stripped)
    if not stripped:
        return _extract_brain(image, core, grid, title), "extract"
    if not core.any() or np.count_nonzero(filled) < 1.1 * np.count_nonzero(signal):
        return NonZero(), "nonzero"
    return remove_background(head, floor, title), "nonzero"


def log_mask_choice(title: str, stripped: bool) -> None:
    what = ("a stripped brain", "nonzero") if stripped else ("a whole head", "extract")
    log.info("%s: looks like %s, so the mask is '%s'", title, *what)


def remove_background(head: Head, floor: float, title: str) -> Region:
    """Return a stripped brain's non-zero voxels, less a background of values under ``floor``."""
    spacing = head.grid.spacing
    signal = (head.coverage > 0.5) & (head.averaged > floor)
    log.info("%s: the background is not quite 0; values under %.3g count as 0 there", title, floor)
    solid = morphology.fill_holes(morphology.main_parts(signal, spacing))
    inner = morphology.erode(solid, spacing, 1.8 * spacing.max())
    outer = morphology.dilate(solid, spacing, 1.8 * spacing.max())
    level = np.select([inner, outer], [1, Outline.rim / 2], -1).astype(np.float32)
    return Outline(head.grid, level, floor)


def _extract_brain(head: np.ndarray, core: np.ndarray, grid: CoarseGrid, title: str) -> Outline:
    span = max(head.shape * grid.spacing)
    if not _HEAD_MM[0] < span < _HEAD_MM[1]:
        raise VoxopfError(
            f"{title}: spans {span:,.1f} mm, which no human head does; "
            "check its voxel size and units, or give a --mask"
        )
    if not core.any():
        raise VoxopfError(f"{title}: no brain was found; give a --mask")
    region = Outline(grid, *extraction.outline_brain(head, core, grid.spacing))
    if not extraction.is_plausible(region.level > 0, grid.spacing):
        warn(f"{title}: the brain found has an unlikely size; check the mask")
    return region


def measure_contrast(
    volume: Volume,
    image: np.ndarray,
    brain: Brain,
    rules: SurveyRules,
    hints: Hints,
    fit_bias: BiasFitter,
) -> Contrast:
    """Return the contrast of ``volume``, which ``image`` shows on the brain's grid."""
    full = (brain.coverage >= 0.9 * brain.coverage[image > 0].max()) & (image > 0)
    bias = fit_bias(image, full) if hints.has_bias else np.ones_like(image)
    image = image / bias
    depth = morphology.depth(brain.coverage > 0.5, brain.grid.spacing, _DEEPEST_MM)
    deep = full & (depth >= rules.below_skull_mm)
    pure = deep if deep.sum() > 0.2 * full.sum() else full
    # The fit takes the darkest tissue for CSF. A negated T2 has its tissues in that order.
    if hints.bright_csf:
        means = -tissues.fit_tissue_means(-image, full, pure)
    else:
        means = tissues.fit_tissue_means(image, full, pure)
    noise = measure_noise(volume, brain, bias, full & (image >= image[full].mean() * 0.999), rules)
    looks_t1 = not hints.bright_csf and tissues.brightest_is_deepest(
        image[full], depth[full], means
    )
    # The only cells known to be pure are those above the brightest tissue's mean.
    above = image[brain.coverage > 0.5][::5] / means.max() - 1
    spreads = np.full(3, 1.4826 * np.median(np.append(above[above > 0], 0)))
    saw_csf = not looks_t1 or means[0] <= _BRIGHTEST_CSF * means.max()
    return Contrast(
        volume=volume,
        grid=brain.grid,
        bias=bias,
        corrected=image,
        means=means,
        noise=noise / means.max(),
        looks_t1=looks_t1,
        route="intensity",
        spreads=spreads,
        guess=guess_contrast(means),
        saw_csf=saw_csf,
    )
