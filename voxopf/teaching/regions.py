"""This module trains a model of a user's regions on scans and their label maps."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from voxopf.core import limits
from voxopf.core.errors import VoxopfError, warn
from voxopf.features.recipe import Recipe
from voxopf.features.regions import SIDE, RegionVector
from voxopf.geometry import boxes
from voxopf.geometry.cells import MaskCells
from voxopf.io.images import open_volume
from voxopf.labels import region_tables
from voxopf.labels.region_maps import RegionMap, open_regions
from voxopf.labels.region_tables import Region
from voxopf.labels.sides import split_side
from voxopf.model import region_training
from voxopf.model.fitted import FittedModel
from voxopf.model.region_training import LabelledScan, Lesson
from voxopf.options import Settings
from voxopf.pipeline import segmenting
from voxopf.products import making, region_labelling, warp
from voxopf.products.brain import ReducedBrain
from voxopf.segment.inputs import Inputs
from voxopf.segment.resources import Resources
from voxopf.survey.placement import place_on_scan
from voxopf.teaching import steps

_FOLDS, _FOLDS_EFFORT = 3, 1 / 3
_LEAST_OF_USUAL, _LEAST_OF_TWO = 0.8, 0.4
"""A map disagrees if its Dice is under 0.8 of the others', or under 0.4 if there are only two."""
Look = tuple[str, tuple[float, ...]]
"""A look is a contrast's name, and the levels of CSF, GM and WM in it."""


def read_scans(
    subjects: Sequence[Inputs], settings: Settings, resources: Resources
) -> tuple[list[LabelledScan], Lesson]:
    """Return each scan's samples, and what they are to teach."""
    maps = [*map(partial(_open_labels, settings, resources), subjects)]
    regions = _merge_regions(maps)
    # Every scan is given the contrast of the first.
    first = steps.prepare(subjects[0], settings, resources).survey.first
    look = (first.name, region_labelling.tissue_levels(first))
    read = partial(_read_scan, settings, look, len(subjects))
    scans = steps.for_each_scan(
        read, [*zip(range(len(maps)), subjects, maps, strict=True)], resources
    )
    protocol = region_training.find_protocol(scans, regions, look[1])
    if lost := [region.name for region in regions if region.code not in protocol.sides]:
        warn(f"The model cannot learn {', '.join(lost)}: too few such voxels lie in the brain")
    codes = {region.name: region.code for region in regions}
    recipe = Recipe(local=(), channels=(look[0],), for_target=(RegionVector(),))
    return scans, Lesson(settings.training, recipe, codes, protocol)


def _open_labels(settings: Settings, resources: Resources, inputs: Inputs) -> RegionMap:
    assert inputs.train is not None
    volume = open_volume(inputs.train, title="labels", scratch=resources.scratch)
    return open_regions(volume, settings.training.label_scheme)


def _merge_regions(maps: Sequence[RegionMap]) -> list[Region]:
    """Return the regions of all the maps. A map that has a table names those of the others too."""
    merged: dict[int, Region] = {}
    for own in maps:
        for region in own.regions:
            if region.name != f"region {region.code}" and (
                merged.setdefault(region.code, region).name != region.name
            ):
                raise VoxopfError(
                    f"{own.labels.volume.title}: calls code {region.code} '{region.name}', and an "
                    f"earlier map calls it '{merged[region.code].name}'; use one table for all"
                )
    codes = {region.code for own in maps for region in own.regions}
    if len(codes) > limits.CLASSES:
        raise VoxopfError(f"the label maps hold {len(codes):,} regions; {limits.CLASSES:,} can be")
    return region_tables.complete(merged.values(), codes)


def _read_scan(
    settings: Settings,
    look: Look,
    count: int,
    item: tuple[int, Inputs, RegionMap],
    resources: Resources,
) -> LabelledScan:
    number, inputs, regions = item
    prepared = steps.prepare(inputs, settings, resources)
    survey, title = prepared.survey, regions.labels.volume.title
    labels = place_on_scan(regions.labels, survey, resources.runner)
    making.check_scan(survey, with_warp := Settings(space="mni"))
    result = segmenting.segment(prepared).result
    result = making.add_products(result, [warp.PRODUCT], with_warp, lambda: survey, resources)
    if not region_labelling.is_alike(survey.first, *look):
        warn(f"{survey.scan.title}: has another contrast than the first scan's {look[0]}")
    brain = region_labelling.reduce_brain(result, survey, *look, resources.runner)
    cells = MaskCells(brain.codes > 0, brain.grid.spacing)
    codes = ReducedBrain(result).pick_voxels(labels.classes).take(cells.flat)
    tiles = boxes.tiles(boxes.whole(result.grid.shape), 128)
    sizes = sum(
        np.bincount(labels.classes(tile).ravel(), minlength=limits.CODE + 1) for tile in tiles
    )
    outside = (sizes / brain.grid.step.prod() - np.bincount(codes, minlength=limits.CODE + 1)).clip(
        0
    )
    inside = int(np.count_nonzero(codes))
    steps.check_inside(title, inside, max(inside + outside[1:].sum(), 1))
    rng = np.random.default_rng([settings.training.seed, number])
    sampled = region_training.sample_cells(brain, cells, codes, count, settings.training, rng)
    scan = LabelledScan(title, sampled, outside, survey.census.checksum)
    _check_sides(scan, regions.regions)
    return scan


def _check_sides(scan: LabelledScan, regions: list[Region]) -> None:
    named = np.zeros(limits.CODE + 1)
    named[[region.code for region in regions]] = [split_side(region.name)[0] for region in regions]
    if np.sum(named[scan.cells.codes] * scan.cells.vectors[:, SIDE]) < 0:
        warn(f"{scan.title}: its left regions lie on the scan's right; check if one is mirrored")


def _name_disagreeing(scans: Sequence[LabelledScan], scores: list[dict[str, float]]) -> None:
    means = np.array([np.mean([*own.values()] or np.nan) for own in scores])
    for number, scan in enumerate(scans if np.isfinite(means).all() else ()):
        usual = np.median(np.delete(means, number))
        if means[number] < (_LEAST_OF_USUAL * usual if len(scans) > 2 else _LEAST_OF_TWO):
            warn(
                f"{scan.title}: disagrees with the other label maps, which give it a mean Dice of "
                f"{means[number]:.2f}; check its codes and that it fits its scan, or leave it out"
            )


def train_model(
    subjects: Sequence[Inputs], settings: Settings, resources: Resources
) -> FittedModel:
    scans, lesson = read_scans(subjects, settings, resources)

    def fit(some: Sequence[LabelledScan], is_final: bool) -> FittedModel:
        return region_training.fit(some, lesson, 1 if is_final else _FOLDS_EFFORT)

    model, scores = steps.fit_and_score(
        scans, subjects, fit, region_training.score, _FOLDS, resources.runner
    )
    _name_disagreeing(scans, scores)
    return model
