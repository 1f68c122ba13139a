"""The survey, step by step. It runs once for a scan, in bounded memory."""

import numpy as np

from voxopf.core import boxes
from voxopf.core.coarse import CoarseGrid
from voxopf.core.errors import VoxopfError, warn
from voxopf.core.parallel import Runner
from voxopf.io.volume import Scan, Volume
from voxopf.survey import by_intensity
from voxopf.survey.census import take_census
from voxopf.survey.findings import Brain, Survey, SurveyRules
from voxopf.survey.masks import Everything, Labelled, NonZero, Outline, Region
from voxopf.survey.reduction import reduce_clipped


def survey_scan(scan: Scan, mask: str | Labelled, rules: SurveyRules, runner: Runner) -> Survey:
    """``mask`` is auto, nonzero, extract or none, or the voxels of a label map.

    A mask of only some tissues is surveyed with all of them, since the fits expect three.
    """
    volume = scan.channels[0]
    census = take_census(volume, rules.cell_mm, runner)
    if count := census.not_finite:
        warn(f"{volume.title}: {count:,} voxels are NaN or infinite, and lie outside the mask")
    brain, image = _find_brain(volume, census.grid, mask, runner)
    contrast = by_intensity.measure_contrast(volume, image, brain, rules)
    given = mask if isinstance(mask, Labelled) else Everything() if mask == "none" else None
    return Survey(scan, census, brain, given or brain.region, (contrast,))


def _find_brain(
    volume: Volume, grid: CoarseGrid, mask: str | Labelled, runner: Runner
) -> tuple[Brain, np.ndarray]:
    """The brain, and the scan on its grid."""
    region: Region = NonZero() if isinstance(mask, str) else Labelled(mask.labels)
    image, coverage = reduce_clipped(volume, region, grid, runner)
    kind = mask if isinstance(mask, str) else "file"
    if kind in ("auto", "extract", "none"):
        head, filled = image * coverage, coverage > 0.5
        region, how = by_intensity.find_brain(head, filled, grid, kind, volume.title)
        kind = how if kind == "auto" else kind
        if isinstance(region, Outline) and how == "extract":
            coverage = coverage * (region.level > 0)
        elif isinstance(region, Outline):  # Faint voxels have thinned the cells at the edge.
            image, coverage = reduce_clipped(volume, region, grid, runner)
    if not (coverage * image).any():
        raise VoxopfError(f"{volume.title}: the mask is empty; give one that covers the brain")
    box = boxes.clip(boxes.grow(boxes.around(coverage > 0), 1), coverage.shape)
    return Brain(region, kind, grid.crop(box), coverage[box].copy()), image[box].copy()
