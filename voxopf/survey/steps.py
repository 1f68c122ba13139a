"""Run the survey's steps in order. The survey runs once for each scan, in bounded memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from voxopf.anatomy.inference import find_anatomy
from voxopf.anatomy.prediction import Anatomy
from voxopf.core.errors import VoxopfError, log, warn
from voxopf.core.parallel import Runner
from voxopf.geometry import boxes
from voxopf.io.contrasts import PDW, T2W
from voxopf.io.volume import Scan, Volume
from voxopf.labels.label_maps import LabelMap
from voxopf.labels.masks import union
from voxopf.survey import by_anatomy, by_intensity, placement
from voxopf.survey.abnormal import find_abnormality
from voxopf.survey.bias import fit_any_bias, fit_bias
from voxopf.survey.census import Census, take_census
from voxopf.survey.channels import align_channel, measure_channel
from voxopf.survey.findings import Brain, Head, Hints, Survey, SurveyRules
from voxopf.survey.masks import Everything, Labelled, NonZero, Outline, Region, Without
from voxopf.survey.reduction import reduce_clipped, reduce_to_cells
from voxopf.survey.resolution import measure_resolution
from voxopf.survey.zero import find_zero


@dataclass(frozen=True, eq=False)
class SurveyRequest:
    """A request says how to survey a scan. Each of its masks is still on its own grid.

    ``mask`` is "auto", "nonzero", "extract", "none" or a label map's voxels. A mask of only some
    tissues is surveyed with all of them, since the fits expect three. ``needs_anatomy`` says
    whether an option needs it. ``stated`` has each channel's contrast, where that is known.
    """

    mask: str | Labelled
    exclude: LabelMap | None
    lesion_mask: LabelMap | None
    priors: str
    rules: SurveyRules
    needs_anatomy: bool
    hints: Hints
    stated: tuple[str | None, ...]
    keep_abnormal: bool

    @property
    def unmeasured(self) -> list[LabelMap]:
        return [mask for mask in (self.exclude, self.lesion_mask) if mask]

    @property
    def masks(self) -> list[LabelMap]:
        if isinstance(self.mask, Labelled):
            return [self.mask.labels, *self.unmeasured]
        return self.unmeasured

    def with_masks(self, change: Callable[[LabelMap], LabelMap]) -> "SurveyRequest":
        mask = self.mask
        return replace(
            self,
            mask=replace(mask, labels=change(mask.labels)) if isinstance(mask, Labelled) else mask,
            exclude=self.exclude and change(self.exclude),
            lesion_mask=self.lesion_mask and change(self.lesion_mask),
        )

    def without_masks(self) -> "SurveyRequest":
        return replace(self, mask="auto", exclude=None, lesion_mask=None)


@dataclass(frozen=True, eq=False)
class _Overview:
    """An overview holds what is known of one channel before any mask is applied.

    ``volume`` has its ``offset`` removed. ``guide`` is the anatomy, if the rules let it guide the
    mask and the measurements. ``fit_bias`` is used wherever no anatomy guides them.
    """

    scan: Scan
    volume: Volume
    census: Census
    offset: float
    head: Head
    anatomy: Anatomy | None
    looked_for_anatomy: bool
    guide: Anatomy | None
    fit_bias: by_intensity.BiasFitter


def survey_scan(scan: Scan, request: SurveyRequest, runner: Runner) -> Survey:
    # A mask that may have been drawn on a further channel has to wait until that is aligned.
    must_wait = any(placement.possible_channels(mask, scan) != [0] for mask in request.masks)
    placed = request.without_masks() if must_wait else request.with_masks(lambda m: m.on(scan.grid))
    overview = _take_overview(scan, request, runner)
    survey = _measure_first_channel(overview, placed, runner)
    add_channels = _align_channels(survey, request, runner)
    if must_wait:
        unmasked = add_channels(survey)
        placed = request.with_masks(lambda mask: placement.place_on_scan(mask, unmasked, runner))
        survey = _measure_first_channel(overview, placed, runner)
    if survey.anatomy and survey.first.route == "anatomy":
        anatomy = survey.anatomy
        abnormality = find_abnormality(survey, not request.keep_abnormal, runner)
        if abnormality and abnormality.is_left_out:
            excluded = union(abnormality.mask, placed.exclude)
            survey = _measure_first_channel(overview, replace(placed, exclude=excluded), runner)
        resolution = measure_resolution(survey.first, anatomy, runner)
        survey = replace(survey, abnormality=abnormality, resolution=resolution)
    return add_channels(survey)


def _align_channels(
    first: Survey, request: SurveyRequest, runner: Runner
) -> Callable[[Survey], Survey]:
    """Align each further channel. Return a function that adds them to a survey of the first."""
    alone = replace(request.without_masks(), hints=Hints(request.hints.has_bias), priors="auto")
    if not first.anatomy:  # Brain extraction by intensity works only on a T1.
        alone = replace(alone, priors="off", mask="nonzero")
    aligned = []
    seen = {first.census.checksum: first.scan.title}
    for volume, stated in zip(first.scan.channels[1:], request.stated[1:], strict=True):
        overview = _take_overview(Scan((volume,)), alone, runner)
        if twin := seen.get(overview.census.checksum):
            raise VoxopfError(f"{volume.title}: is the same image as {twin}; give it only once")
        seen[overview.census.checksum] = volume.title
        own = _measure_first_channel(overview, replace(alone, stated=(stated,)), runner)
        aligned.append((own, align_channel(first, own, runner)))

    def add_channels(survey: Survey) -> Survey:
        further = (measure_channel(survey, *pair, request.hints, runner) for pair in aligned)
        return replace(survey, contrasts=(survey.first, *further))

    return add_channels


def _take_overview(scan: Scan, request: SurveyRequest, runner: Runner) -> _Overview:
    volume = scan.channels[0]
    census = take_census(volume, request.rules.cell_mm, runner)
    if count := census.not_finite:
        warn(f"{volume.title}: {count:,} voxels are NaN or infinite, and lie outside the mask")
    if request.rules.version <= 1:
        return _take_version_1_overview(scan, census, request, runner)
    offset = 0.0
    if zero := find_zero(census.sample):
        zero.log_changes(volume.title)
        offset = zero.offset
        volume = replace(volume, adjust=zero)
        census = take_census(volume, request.rules.cell_mm, runner)
    head, anatomy = _find_head(volume, census, request.priors, runner)
    looked = request.priors != "off"
    fit = partial(fit_any_bias, runner=runner)
    return _Overview(scan, volume, census, offset, head, anatomy, looked, anatomy, fit)


def _take_version_1_overview(
    scan: Scan, census: Census, request: SurveyRequest, runner: Runner
) -> _Overview:
    """Return the overview that format-1 models were trained with, which must never change.

    It keeps the scan's zero and fits only mild bias fields. Anatomy never guides it, and is sought
    only if the user insists or an option needs it.
    """
    volume = scan.channels[0]
    priors = "off" if request.priors == "auto" and not request.needs_anatomy else request.priors
    head, anatomy = _find_head(volume, census, priors, runner)
    return _Overview(scan, volume, census, 0.0, head, anatomy, priors != "off", None, fit_bias)


def _measure_first_channel(overview: _Overview, request: SurveyRequest, runner: Runner) -> Survey:
    """Find the first channel's mask and measure its tissues. The masks are on the scan's grid."""
    volume, head, anatomy, guide = overview.volume, overview.head, overview.anatomy, overview.guide
    rules, mask, stated = request.rules, request.mask, request.stated[0]
    stripped = bool(anatomy and by_anatomy.is_stripped(head, anatomy))
    soft_edge = bool(guide and stripped and by_anatomy.has_halo(head, guide))
    if feathered := soft_edge and mask == "auto":
        log.info("%s: is stripped with a soft edge, so its halo is left out", volume.title)
        request = replace(request, mask="extract")
    brain, image = _find_brain(volume, head, guide, stripped, request, runner)
    brain = replace(brain, kind="feathered") if feathered else brain
    if guide and brain.kind == "file" and not by_anatomy.covers_the_tissues(brain, guide):
        # The tissues cannot be measured in so small a mask, so measure them in the whole brain.
        extract = replace(request, mask="extract")
        whole, whole_image = _find_brain(volume, head, guide, stripped, extract, runner)
        if by_anatomy.covers_the_tissues(whole, guide):
            brain = replace(whole, kind="file")
            image = whole_image
    if guide and by_anatomy.covers_the_tissues(brain, guide):
        around = None if request.unmeasured else head
        contrast = by_anatomy.measure_contrast(
            volume, image, brain, around, guide, rules, request.hints, runner
        )
    else:
        hints = replace(request.hints, bright_csf=request.hints.bright_csf or stated in (T2W, PDW))
        contrast = by_intensity.measure_contrast(
            volume, image, brain, rules, hints, overview.fit_bias
        )
    region = brain.region
    if isinstance(mask, Labelled) or mask == "none":
        region = mask if isinstance(mask, Labelled) else Everything()
    elif guide and brain.kind in ("extract", "feathered"):
        region = by_anatomy.intracranial_region(guide, contrast, with_black_csf=not stripped)
    return Survey(
        scan=overview.scan,
        census=overview.census,
        brain=brain,
        mask=Without(region, request.exclude) if request.exclude else region,
        contrasts=(replace(contrast, stated=stated),),
        head=head,
        anatomy=anatomy,
        looked_for_anatomy=overview.looked_for_anatomy,
        stripped=stripped,
        soft_edge=soft_edge,
        excluded=request.exclude,
        lesion_mask=request.lesion_mask,
        offset=overview.offset,
    )


def _find_head(
    volume: Volume, census: Census, priors: str, runner: Runner
) -> tuple[Head, Anatomy | None]:
    """Return the scan on the census's grid and, unless ``priors`` is "off", any anatomy in it."""
    head = Head(census.grid, *reduce_clipped(volume, NonZero(), census.grid, runner))
    title = volume.title
    if priors == "off":
        return head, None
    anatomy = find_anatomy(head.averaged, head.grid, runner, insist=priors == "on")
    if not anatomy and priors == "on":
        raise VoxopfError(f"{title}: no brain was found in it; check it, or give --priors off")
    return head, anatomy


def _find_brain(
    volume: Volume,
    head: Head,
    anatomy: Anatomy | None,
    stripped: bool,
    request: SurveyRequest,
    runner: Runner,
) -> tuple[Brain, np.ndarray]:
    """Return the brain, and the scan's cell means on the brain's cropped grid."""
    grid, image, coverage = head.grid, head.image, head.coverage
    mask = request.mask
    region: Region = NonZero()
    if isinstance(mask, Labelled):
        region = Labelled(mask.labels)
        kind = "file"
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
        elif isinstance(region, Outline):  # Faint voxels have lowered the edge cells' means.
            image, coverage = reduce_clipped(volume, region, grid, runner)
    measured = region
    for marked in request.unmeasured:
        coverage = coverage * (reduce_to_cells(volume, Labelled(marked), grid, runner)[1] == 0)
        measured = Without(measured, marked)
    if not (coverage * image).any():
        raise VoxopfError(f"{volume.title}: the mask is empty; give one that covers the brain")
    box = boxes.clip(boxes.grow(boxes.around(coverage > 0), 1), coverage.shape)
    return Brain(region, measured, kind, grid.crop(box), coverage[box].copy()), image[box].copy()
