"""This module applies a model of regions to a result, and prepares a result for training."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from voxopf.core.parallel import Runner
from voxopf.cortex.vote import vote_on_borders
from voxopf.features.intensity import LEVELS, to_levels
from voxopf.features.regions import SIDE, Brain, RegionFeatures, RegionVector
from voxopf.geometry.blur import quick_blur
from voxopf.geometry.boxes import Box
from voxopf.geometry.cells import MaskCells
from voxopf.geometry.transforms import cell_centres
from voxopf.labels.freesurfer import TISSUE_CODES
from voxopf.model import region_training
from voxopf.model.fitted import FittedModel
from voxopf.model.protocol import cells_at
from voxopf.products import warp
from voxopf.products.brain import ReducedBrain
from voxopf.products.structures import STRUCTURES
from voxopf.results.result import Result
from voxopf.survey.findings import Contrast, Survey

_PART = 2**15
_SIMULATED_BLUR_MM = 0.6


def tissue_levels(contrast: Contrast) -> tuple[float, ...]:
    """Return the intensities that CSF, GM and WM have in the image of a :class:`Brain`."""
    return tuple(np.take(LEVELS, contrast.means.argsort().argsort()).tolist())


def is_alike(contrast: Contrast, name: str, levels: Sequence[float]) -> bool:
    """Return whether a scan has the contrast of a model's training scans."""
    return contrast.name == name and tissue_levels(contrast) == tuple(levels)


def reduce_brain(
    result: Result, survey: Survey, name: str, levels: Sequence[float], runner: Runner
) -> Brain:
    """Return the brain as a model of regions sees it, whose scans had this contrast and levels.

    If the scan has another contrast, an image of the right one is simulated from its tissues.
    """
    assert survey.anatomy
    reduced, contrast = ReducedBrain(result), survey.first
    codes = reduced.pick_voxels(result.maps[STRUCTURES].raw)

    def make_image() -> np.ndarray:
        if is_alike(contrast, name, levels):
            image = reduced.average_voxels(partial(_read_levels, contrast)).clip(0)
            return np.where(codes > 0, image, np.float32(levels[0]))
        by_code = np.full(256, levels[0], np.float32)
        for level, own in zip(levels, TISSUE_CODES.values(), strict=True):
            by_code[[code for code in own if code < 256]] = level
        return quick_blur(by_code.take(codes), _SIMULATED_BLUR_MM / reduced.grid.spacing)

    # The template is not symmetric. Taking the mean of the positions in it and in its mirror image
    # treats both sides alike, and evens out the errors of each registration.
    grid = survey.anatomy.grid
    points = cell_centres(result.grid.affine @ grid.to_voxels, grid.shape)
    jobs = [
        lambda: warp.scan_to_mirrored_template(result, survey)(points),
        lambda: warp.scan_to_template(result)(points),
        make_image,
    ]
    mirrored, direct, image = runner.local().map("Registering", lambda job: job(), jobs)
    return Brain(reduced.grid, codes, image, survey.anatomy, (mirrored + direct) / 2)


def _read_levels(contrast: Contrast, box: Box) -> np.ndarray:
    values = np.nan_to_num(contrast.volume.read(box), posinf=0, neginf=0)
    return to_levels(contrast.remove_bias(box, values), contrast, LEVELS)


def brain_for(model: FittedModel, result: Result, survey: Survey, runner: Runner) -> Brain:
    assert model.protocol
    return reduce_brain(result, survey, model.recipe.channels[0], model.protocol.levels, runner)


def cells_in_reach(model: FittedModel, brain: Brain) -> MaskCells:
    """Return the brain's cells that lie near enough to one of the model's regions."""
    assert model.protocol
    cells = MaskCells(brain.codes > 0, brain.grid.spacing)
    is_near = model.protocol.reach.take(cells_at(brain.mirrored_positions(cells)))
    return cells if is_near.all() else MaskCells(cells.on_grid(is_near), cells.spacing)


def label_cells(model: FittedModel, brain: Brain, cells: MaskCells, runner: Runner) -> np.ndarray:
    """Return the code (n,) that the model gives each cell."""
    (constants,), lesson = model.recipe.features, region_training.lesson_of(model)
    assert isinstance(constants, RegionVector)
    features = RegionFeatures(brain, cells, constants)
    model.classifier.predict(model.classifier.nodes[:1])  # The threads then share one index.

    def classify(first: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        vectors = features.vectors(slice(first, first + _PART))
        points = region_training.to_forest_space(lesson, model.layers, vectors)
        return model.classifier.predict(points), points, vectors[:, SIDE] > 0

    # The features' maps are too large to send to a cluster's workers.
    parts = runner.local().map("Labelling regions", classify, range(0, len(cells.flat) + 1, _PART))
    classes, points, is_right = (np.concatenate(own) for own in zip(*parts, strict=True))
    return lesson.protocol.codes(vote_on_borders(cells, classes, points), is_right)
