"""This module trains a model of white-matter lesions on scans and their masks."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from voxopf.core.errors import VoxopfError, warn
from voxopf.features.lesions import LesionFeatures, LesionVector, shows_lesions
from voxopf.features.recipe import Recipe
from voxopf.geometry import boxes
from voxopf.io.contrasts import FLAIR, T1W, T2W
from voxopf.labels.masks import open_mask
from voxopf.model import lesion_training
from voxopf.model.fitted import FittedModel
from voxopf.model.lesion_training import MaskedScan
from voxopf.options import Settings
from voxopf.segment.inputs import Inputs
from voxopf.segment.lesions import check_mask
from voxopf.segment.resources import Resources
from voxopf.survey.placement import place_on_scan
from voxopf.teaching import steps

_FOLDS = 5
_TILE = 96
_RANKS = {T2W: 1, T1W: 2, FLAIR: 3}
"""The contrast of the highest rank chooses the candidates."""
_LEAST_AMONG_CANDIDATES = 0.4


def _read_scan(
    settings: Settings, numbered: tuple[int, Inputs], resources: Resources
) -> tuple[MaskedScan, tuple[str, ...]]:
    """Return a training scan's samples, and the contrasts that they were made of."""
    number, inputs = numbered
    assert inputs.train is not None
    mask = open_mask(
        inputs.train, title="lesion mask", scratch=resources.scratch, may_be_empty=True
    )
    check_mask(mask)
    survey = steps.prepare(inputs, settings, resources).survey
    mask, title = place_on_scan(mask, survey, resources.runner), mask.volume.title
    contrasts = sorted(survey.contrasts, key=lambda contrast: _RANKS.get(contrast.name, 0))
    if not shows_lesions(contrasts[-1]):
        raise VoxopfError(
            f"{survey.scan.title}: its contrast ({contrasts[-1].name}) cannot show lesions; add a "
            "FLAIR, a T1 or a T2, or name the contrasts with --contrasts"
        )
    features = LesionFeatures(survey, contrasts, LesionVector(len(contrasts)))
    vectors, marks, total, inside = [], [], 0, 0
    for tile in boxes.tiles(boxes.whole(survey.scan.grid.shape), _TILE):
        marked, (voxels, own) = mask.classes(tile) > 0, features.of(tile)
        vectors.append(own)
        marks.append(marked[*(voxels - boxes.corner(tile)).T])
        total += int(marked.sum())
        inside += int((marked & survey.mask.inside(tile, survey.first.volume.read(tile))).sum())
    steps.check_inside(title, inside, total)
    is_lesion, voxel_ml = np.concatenate(marks), survey.scan.grid.voxel_ml
    if is_lesion.sum() < _LEAST_AMONG_CANDIDATES * total:
        warn(
            f"{title}: may not fit its scan, as only {is_lesion.sum() / total:.0%} of it is white "
            f"matter that looks abnormal in the {contrasts[-1].name}; check that it is that scan's"
        )
    rng = np.random.default_rng([settings.training.seed, number])
    rows, weights = lesion_training.sample_candidates(is_lesion, rng)
    samples = np.vstack(vectors)[rows], is_lesion[rows], weights * voxel_ml
    scan = MaskedScan(title, *samples, total * voxel_ml, survey.census.checksum)
    return scan, tuple(contrast.name for contrast in contrasts)


def read_scans(
    subjects: Sequence[Inputs], settings: Settings, resources: Resources
) -> tuple[list[MaskedScan], Recipe]:
    read = steps.for_each_scan(partial(_read_scan, settings), [*enumerate(subjects)], resources)
    channels = read[0][1]
    for scan, own in read:
        if own != channels:
            raise VoxopfError(
                f"{scan.title}: goes with a {' and '.join(own)}, and the first mask with a "
                f"{' and '.join(channels)}; give the same contrasts, or name them with --contrasts"
            )
    recipe = Recipe(local=(), channels=channels, for_target=(LesionVector(len(channels)),))
    return [scan for scan, _ in read], recipe


def train_model(
    subjects: Sequence[Inputs], settings: Settings, resources: Resources
) -> FittedModel:
    scans, recipe = read_scans(subjects, settings, resources)

    def fit(scans: Sequence[MaskedScan], is_final: bool) -> FittedModel:
        return lesion_training.fit(scans, recipe, settings.training)

    return steps.fit_and_score(
        scans, subjects, fit, lesion_training.score, _FOLDS, resources.runner
    )[0]
