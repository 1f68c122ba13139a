"""The survey, step by step. It runs once for a scan, in bounded memory."""

from dataclasses import dataclass, replace

import numpy as np

from voxopf.anatomy.inference import find_anatomy
from voxopf.anatomy.prediction import Anatomy
from voxopf.core import boxes
from voxopf.core.errors import VoxopfError, log, warn
from voxopf.core.parallel import Runner
from voxopf.io.labels import LabelMap
from voxopf.io.volume import Scan, Volume
from voxopf.survey import by_anatomy, by_intensity
from voxopf.survey.census import Census, take_census
from voxopf.survey.findings import Brain, Head, Hints, Survey, SurveyRules
from voxopf.survey.masks import Everything, Labelled, NonZero, Outline, Region, Without
from voxopf.survey.reduction import reduce, reduce_clipped
from voxopf.survey.zero import find_zero


@dataclass(frozen=True, eq=False)
class SurveyRequest:
    """``mask`` is auto, nonzero, extract or none, or the voxels of a label map. One of only some
    tissues is surveyed with all of them, since the fits expect three.

    Rules of version 1 never use anatomy. It is then looked for only if an option ``needs_anatomy``.
    """

    mask: str | Labelled
    exclude: LabelMap | None
    lesion_mask: LabelMap | None
    priors: str
    rules: SurveyRules
    needs_anatomy: bool
    hints: Hints

    @property
    def unmeasured(self) -> list[LabelMap]:
        return [mask for mask in (self.exclude, self.lesion_mask) if mask]


def survey_scan(scan: Scan, request: SurveyRequest, runner: Runner) -> Survey:
    survey = _survey_first(scan, request, runner)
    if len(scan.channels) == 1:
        return survey
    from voxopf.survey.channels import measure_channel

    alone = replace(request, mask="auto", exclude=None, lesion_mask=None)
    alone = replace(
        alone, priors="auto" if survey.anatomy else "off", hints=Hints(request.hints.has_bias)
    )
    if not survey.anatomy:  # Extraction by intensity only knows a T1.
        alone = replace(alone, mask="nonzero")
    further = (
        measure_channel(
            survey, _survey_first(Scan((volume,)), alone, runner), request.hints, runner
        )
        for volume in scan.channels[1:]
    )
    return replace(survey, contrasts=(survey.first, *further))


def _survey_first(scan: Scan, request: SurveyRequest, runner: Runner) -> Survey:
    rules, mask = request.rules, request.mask
    volume, census, offset = _zeroed(scan.channels[0], rules, runner)
    head, anatomy = Head(census.grid, *reduce_clipped(volume, NonZero(), census.grid, runner)), None
    has_a_use = rules.version > 1 or request.needs_anatomy
    if looks_for_anatomy := request.priors == "on" or (request.priors == "auto" and has_a_use):
        anatomy = _anatomy(head, request.priors, volume.title, runner)
    guide = anatomy if rules.version > 1 else None
    stripped = bool(anatomy and by_anatomy.is_stripped(head, anatomy))
    soft_edge = bool(guide and stripped and by_anatomy.has_halo(head, guide))
    if feathered := soft_edge and mask == "auto":
        log.info("%s: is stripped with a soft edge, so its halo is left out", volume.title)
        request = replace(request, mask="extract")
    brain, image = _find_brain(volume, head, guide, stripped, request, runner)
    brain = replace(brain, kind="feathered") if feathered else brain
    if guide and brain.kind == "file" and not by_anatomy.covers_the_tissues(brain, guide):
        # The tissues cannot be measured in so small a mask, so they are in all of the brain.
        whole, its_image = _find_brain(
            volume, head, guide, stripped, replace(request, mask="extract"), runner
        )
        if by_anatomy.covers_the_tissues(whole, guide):
            brain, image = replace(whole, kind="file"), its_image
    if guide and by_anatomy.covers_the_tissues(brain, guide):
        around = None if request.unmeasured else head
        contrast = by_anatomy.measure_contrast(
            volume, image, brain, around, guide, rules, request.hints, runner
        )
    else:
        contrast = by_intensity.measure_contrast(volume, image, brain, rules, request.hints, runner)
    region = brain.region
    if isinstance(mask, Labelled) or mask == "none":
        region = mask if isinstance(mask, Labelled) else Everything()
    elif guide and brain.kind in ("extract", "feathered"):
        region = by_anatomy.intracranial_region(guide, contrast, with_black_csf=not stripped)
    if request.exclude:
        region = Without(region, request.exclude)
    found = (head, anatomy, looks_for_anatomy, stripped, soft_edge)
    marked = (request.exclude, request.lesion_mask)
    return Survey(scan, census, brain, region, (contrast,), *found, *marked, offset)


def _zeroed(volume: Volume, rules: SurveyRules, runner: Runner) -> tuple[Volume, Census, float]:
    """The volume with no offset and a background of 0, its census, and the offset that it had."""
    census = take_census(volume, rules.cell_mm, runner)
    if count := census.not_finite:
        warn(f"{volume.title}: {count:,} voxels are NaN or infinite, and lie outside the mask")
    if rules.version > 1 and (zero := find_zero(census.sample)):
        if zero.offset:
            log.info(
                "%s: its zero is at %.4g, so that offset is removed", volume.title, zero.offset
            )
        for fill in filter(None, zero.fills):
            log.info("%s: voxels of %.5g are taken for background", volume.title, fill)
        volume = replace(volume, adjust=zero)
        return volume, take_census(volume, rules.cell_mm, runner), zero.offset
    return volume, census, 0.0


def _anatomy(head: Head, priors: str, title: str, runner: Runner) -> Anatomy | None:
    anatomy = find_anatomy(head.averaged, head.grid, runner, insist=priors == "on")
    if not anatomy and priors == "on":
        raise VoxopfError(f"{title}: no brain was found in it; check it, or give --priors off")
    return anatomy


def _find_brain(
    volume: Volume,
    head: Head,
    anatomy: Anatomy | None,
    stripped: bool,
    request: SurveyRequest,
    runner: Runner,
) -> tuple[Brain, np.ndarray]:
    """The brain, and the scan on its grid."""
    grid, image, coverage, mask = head.grid, head.image, head.coverage, request.mask
    region: Region = NonZero()
    if isinstance(mask, Labelled):
        region, kind = Labelled(mask.labels), "file"
        image, coverage = reduce_clipped(volume, region, grid, runner)
    elif (kind := mask) != "nonzero":
        if anatomy:
            region, how = by_anatomy.find_brain(head, anatomy, stripped, kind, volume.title)
        else:
            region, how = by_intensity.find_brain(head, kind, volume.title)
        kind = how if kind == "auto" else kind
        if isinstance(region, Outline) and how == "extract":
            level = anatomy.on(grid, region.level) if anatomy else region.level
            coverage = coverage * (level > 0)
        elif isinstance(region, Outline):  # Faint voxels have thinned the cells at the edge.
            image, coverage = reduce_clipped(volume, region, grid, runner)
    measured = region
    for marked in request.unmeasured:
        coverage = coverage * (reduce(volume, Labelled(marked), grid, runner)[1] == 0)
        measured = Without(measured, marked)
    if not (coverage * image).any():
        raise VoxopfError(f"{volume.title}: the mask is empty; give one that covers the brain")
    box = boxes.clip(boxes.grow(boxes.around(coverage > 0), 1), coverage.shape)
    return Brain(region, measured, kind, grid.crop(box), coverage[box].copy()), image[box].copy()
