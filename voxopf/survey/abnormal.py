"""Find cavities, infarcts and tumours by growing the cores that the network marks as abnormal."""

from dataclasses import dataclass

import numpy as np

from voxopf.anatomy.classes import VENTRICLES
from voxopf.anatomy.prediction import Anatomy
from voxopf.core.parallel import Runner
from voxopf.geometry import boxes, morphology
from voxopf.geometry.blur import blur
from voxopf.geometry.boxes import Box
from voxopf.geometry.coarse import CoarseGrid
from voxopf.geometry.grids import plain_grid
from voxopf.io.contrasts import T1W
from voxopf.io.volume import Volume
from voxopf.labels.label_maps import LabelMap
from voxopf.labels.masks import as_mask
from voxopf.survey.findings import Abnormality, Survey
from voxopf.survey.masks import Labelled, Region
from voxopf.survey.reduction import reduce_to_cells

_LEAST_CORE_ML = 3.0
_HEALTHY_MARGIN = 0.15
"""A cell stands out if it is brighter than GM and WM by this share, or darker by twice as much."""
_LEAST_STANDING_OUT, _SURE, _LEAST_SURE_ML = 0.35, 0.8, 1.5
"""Except in a T1, this share of a core must stand out, as must this many mL with a probability over
``_SURE``. A true mass does, but the healthy gyri that the network marks in an aged FLAIR do not."""
_LEAST_UNLIKE_WHITE = 0.5
"""In a T1 a tumour may look like GM, but at least this share of its core is unlike WM."""
_NEEDED_IF_ODD, _NEEDED_IF_WHITE, _NEEDED_IF_HEALTHY = 0.08, 0.3, 0.7
"""A cell needs these probabilities to join a core: if it looks odd, if it looks like WM beside a
faint tumour, and if it looks like healthy tissue beside a core that stands out."""
_NEEDED_AROUND_CAVITY = 0.25
"""An odd cell needs this probability to join a cavity, lest the cavity spread into the sulci."""
_OEDEMA_WEIGHT, _OEDEMA_MM = 0.25, 20.0
"""The network takes oedema for lesions, so their probability has this weight this near a core."""
_DRAWN_BY_THE_USER = 0.1
"""A core counts as drawn by the user if their masks cover this share of it."""
_BESIDE_A_MASK_MM = 4.0
_FRINGE = 0.1
"""This share of a core may lie beyond the user's mask, since the network draws cores larger."""


def find_abnormality(survey: Survey, may_leave_out: bool, runner: Runner) -> Abnormality | None:
    """Return the abnormality that the user's masks do not already cover, or None.

    It is not left out if the user has drawn any of it or has given an empty mask to exclude, since
    their mask may be a correction of this one. Nor is it left out if the network is nowhere sure.
    """
    anatomy = survey.anatomy
    grid = survey.brain.grid
    assert anatomy is not None
    probability = anatomy.probability("abnormal")
    if np.count_nonzero(probability > 0.5) * anatomy.grid.cell_ml < _LEAST_CORE_ML:
        return None
    probability = anatomy.on(grid, probability)
    drawn, is_corrected = _read_user_masks(survey, runner)
    undrawn = ~morphology.dilate(drawn, grid.spacing, _BESIDE_A_MASK_MM)
    level = np.full(grid.shape, -1, np.float32)
    cores = _find_cores(survey, probability)
    sure = [c for c in cores if np.sum(probability[c] > _SURE) * grid.cell_ml > _LEAST_SURE_ML]
    for core in sure or cores:
        is_corrected |= bool(drawn[core].mean() > _DRAWN_BY_THE_USER)
        rest = core & undrawn
        if rest.sum() > max(_LEAST_CORE_ML / grid.cell_ml, _FRINGE * core.sum()):
            level = np.maximum(level, _grow_core(survey, anatomy, probability, core))
    if level.max() <= 0:
        return None
    voxels = _AbnormalVoxels(survey.first.volume, survey.mask, survey.lesion_mask, grid, level)
    mask = as_mask(Volume(voxels, plain_grid(voxels.shape, survey.scan.grid.affine), "abnormal"))
    if pieces := _measure_pieces(survey, anatomy, mask, runner):
        return Abnormality(
            mask, pieces, is_left_out=may_leave_out and bool(sure) and not is_corrected
        )
    return None


def _read_user_masks(survey: Survey, runner: Runner) -> tuple[np.ndarray, bool]:
    """Return the cells that the user has marked, and whether the mask to exclude is empty."""
    drawn = np.zeros(survey.brain.grid.shape, bool)
    excludes_nothing = False
    for mask in filter(None, (survey.excluded, survey.lesion_mask)):
        covered = _measure_coverage(survey, mask, runner) > 0
        excludes_nothing |= mask is survey.excluded and not covered.any()
        drawn |= covered
    return drawn, excludes_nothing


def _measure_coverage(survey: Survey, mask: LabelMap, runner: Runner) -> np.ndarray:
    return reduce_to_cells(survey.first.volume, Labelled(mask), survey.brain.grid, runner)[1]


def _measure_oddness(survey: Survey) -> tuple[np.ndarray, np.ndarray]:
    """Return, from 0 to 1, how far each cell is from the range of GM and WM, and from WM alone."""
    contrast = survey.first
    image = blur(contrast.corrected / contrast.brightest, 1.2 / contrast.grid.spacing)
    _, grey, white = contrast.relative_means
    brighter = (image / max(grey, white) - 1) / (2 * _HEALTHY_MARGIN)
    darker = (1 - image / min(grey, white)) / (4 * _HEALTHY_MARGIN)
    unlike_white = 2 * np.abs((image - white) / (grey - white)) - 0.5
    return np.maximum(brighter, darker).clip(0, 1), unlike_white.clip(0, 1)


def _find_cores(survey: Survey, probability: np.ndarray) -> list[np.ndarray]:
    """Return a mask of each piece that the network finds abnormal and whose intensity agrees."""
    cell_ml = survey.brain.grid.cell_ml
    numbers = morphology.components(probability > 0.5)
    standing_out, unlike_white = (oddness > 0.5 for oddness in _measure_oddness(survey))
    is_large = np.bincount(numbers.ravel())[1:] * cell_ml > _LEAST_CORE_ML
    cores = []
    for number in np.flatnonzero(is_large) + 1:
        core = numbers == number
        if survey.first.name == T1W:
            is_true = unlike_white[core].mean() > _LEAST_UNLIKE_WHITE
        else:
            sure_ml = np.count_nonzero(standing_out[core] & (probability[core] > _SURE)) * cell_ml
            is_true = standing_out[core].mean() > _LEAST_STANDING_OUT and sure_ml > _LEAST_SURE_ML
        if is_true:
            cores.append(core)
    return cores


def _grow_core(
    survey: Survey, anatomy: Anatomy, probability: np.ndarray, core: np.ndarray
) -> np.ndarray:
    """Return a field on the brain's grid that is positive in the cells that belong to a core."""
    contrast = survey.first
    grid = survey.brain.grid
    standing_out, unlike_white = _measure_oddness(survey)
    if contrast.name == T1W and np.median(standing_out[core]) < 0.9:
        needed = _NEEDED_IF_WHITE + (_NEEDED_IF_ODD - _NEEDED_IF_WHITE) * unlike_white
    else:
        nearest = np.abs(np.median(contrast.corrected[core]) - contrast.means).argmin()
        least = _NEEDED_AROUND_CAVITY if nearest == 0 else _NEEDED_IF_ODD
        needed = _NEEDED_IF_HEALTHY + (least - _NEEDED_IF_HEALTHY) * standing_out
    near = morphology.dilate(core, grid.spacing, _OEDEMA_MM)
    oedema = anatomy.on(grid, anatomy.probability("lesion")) * near
    level = probability + _OEDEMA_WEIGHT * oedema - needed
    level = np.minimum(level, 0.5 - anatomy.on(grid, anatomy.probability(*VENTRICLES)))
    numbers = morphology.components(level > 0)
    grown = morphology.fill_holes(np.isin(numbers, numbers[core]) & (level > 0))
    return np.where(grown, np.abs(level), -np.abs(level)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class _AbnormalVoxels:
    """This lazy array marks ``region`` where ``level`` is positive, except in ``lesions``."""

    scan: Volume
    region: Region
    lesions: LabelMap | None
    grid: CoarseGrid
    level: np.ndarray
    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scan.grid.shape

    def __getitem__(self, box: Box) -> np.ndarray:
        if not min(boxes.size(box)):
            return np.zeros(boxes.size(box), np.uint8)
        inside = self.grid.interpolate(self.level, box) > 0
        if inside.any():
            inside &= self.region.inside(box, self.scan.read(box))
        if self.lesions:
            inside &= self.lesions.classes(box) == 0
        return inside.view(np.uint8)


def _measure_pieces(
    survey: Survey, anatomy: Anatomy, mask: LabelMap, runner: Runner
) -> list[tuple[float, float]]:
    """Return each piece's volume in mL and its share in the right hemisphere, the largest first."""
    grid = survey.brain.grid
    coverage = _measure_coverage(survey, mask, runner)
    numbers = morphology.components(morphology.dilate(coverage > 0, grid.spacing, 4.0)).ravel()
    cells = np.bincount(numbers, coverage.ravel())[1:]
    on_the_right = np.bincount(numbers, (coverage * (anatomy.on(grid, anatomy.right) > 0)).ravel())
    millilitres = cells * grid.step.prod() * survey.scan.grid.voxel_ml
    pieces = zip(millilitres.tolist(), (on_the_right[1:] / cells).tolist(), strict=True)
    return sorted(pieces, reverse=True)
