"""This module finds a scan's white-matter lesions, before its tissues are labelled."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from voxopf.core.errors import VoxopfError, warn
from voxopf.core.parallel import Runner
from voxopf.features.lesions import LesionFeatures, LesionVector, shows_lesions
from voxopf.geometry import boxes, morphology
from voxopf.geometry.boxes import Box
from voxopf.geometry.grids import Grid, plain_grid
from voxopf.io.contrasts import FLAIR, T1W
from voxopf.io.volume import Volume
from voxopf.labels.label_maps import LabelMap
from voxopf.model import lesion_training, shipped
from voxopf.model.fitted import FittedModel
from voxopf.survey.findings import Contrast, Survey

FROM_MASK = "mask"
_TILE = 96
_SPECK_ML = 0.0055
"""Smaller lesions are dropped. At 5.5 voxels of 1 mm, rounding in a header cannot tip the test."""
_MOST_ML = 400
"""A larger lesion mask is refused. The heaviest loads are about 150 mL, the smallest brains 600."""
_MOSTLY_INSIDE, _NEARLY_ALL = 0.9, 0.999
_NONE = np.zeros((0, 3), int)


@dataclass(frozen=True, eq=False)
class Lesions:
    """Lesions are the ``voxels`` (n, 3) on a ``grid``.

    ``source`` names the contrasts searched, is FROM_MASK, or is empty if none can show lesions.
    """

    voxels: np.ndarray
    grid: Grid
    source: str

    @property
    def millilitres(self) -> float:
        return len(self.voxels) * self.grid.voxel_ml

    def become_white(self, model: FittedModel, convention: str) -> bool:
        """Return whether lesions are relabelled as WM.

        They are if the model uses priors, if the convention is anatomy, or if the user gave them.
        """
        return model.priors != "none" or convention == "anatomy" or self.source == FROM_MASK

    def within(self, box: Box) -> np.ndarray:
        mask = np.zeros(boxes.size(box), bool)
        mask[*(self.voxels[boxes.holds(box, self.voxels)] - boxes.corner(box)).T] = True
        return mask

    def as_volume(self) -> Volume:
        return Volume(
            _LesionVoxels(self, self.grid.shape), plain_grid(self.grid.shape, self.grid.affine)
        )

    def numbers(self) -> np.ndarray:
        """Return each voxel's lesion number, from 0. Voxels join at faces, after any of 0.5 mm or
        less are grouped into cells of about 1 mm."""
        if not len(self.voxels):
            return np.zeros(0, int)
        cells = self.voxels // (1 / self.grid.zooms).astype(int).clip(1)
        cells -= cells.min(axis=0)
        mask = np.zeros(cells.max(axis=0) + 1, bool)
        mask[*cells.T] = True
        return morphology.components(mask)[*cells.T] - 1

    def without_specks(self) -> "Lesions":
        numbers = self.numbers()
        millilitres = np.bincount(numbers) * self.grid.voxel_ml
        return replace(self, voxels=self.voxels[millilitres[numbers] > _SPECK_ML])

    def _flat(self, voxels: np.ndarray) -> np.ndarray:
        return np.ravel_multi_index((*voxels.T,), self.grid.shape)

    def repainted(self, voxels: np.ndarray, is_lesion: np.ndarray) -> "Lesions":
        own, painted = self._flat(self.voxels), self._flat(voxels)
        return replace(
            self, voxels=np.vstack([self.voxels[~np.isin(own, painted)], voxels[is_lesion]])
        )


@dataclass(frozen=True, eq=False)
class _LesionVoxels:
    lesions: Lesions
    shape: tuple[int, ...]
    dtype = np.dtype(np.uint8)

    def __getitem__(self, box: Box) -> np.ndarray:
        return self.lesions.within(box).view(np.uint8)


def lesions_in(mask: Volume, source: str) -> Lesions:
    """Return the lesions that a result's map of them holds."""
    if isinstance(mask.data, _LesionVoxels):
        return replace(mask.data.lesions, source=source)
    tiles = boxes.tiles(boxes.whole(mask.grid.shape), _TILE)
    found = [np.argwhere(mask.raw(tile)) + boxes.corner(tile) for tile in tiles]
    return Lesions(np.vstack(found), mask.grid, source)


def find_lesions(survey: Survey, runner: Runner, model: FittedModel | None = None) -> Lesions:
    """Return the lesions that a user's ``model`` finds, or else the shipped ones.

    Where one of a model's contrasts has no data, a shipped model of the others decides.
    """
    plain = [c for c in survey.contrasts if shows_lesions(c) and c.name != FLAIR]
    plain = sorted(plain, key=lambda contrast: contrast.name != T1W)[:1]
    flair = [survey.flair] if survey.flair else []
    by_kind = {"both": [*plain, *flair] if plain and flair else [], "flair": flair, "plain": plain}
    choices = [(model, _contrasts_for(model, survey))] if model else []
    choices += [(shipped.load(f"lesions_{kind}"), own) for kind, own in by_kind.items() if own]
    found, earlier = [_NONE], list[list[Contrast]]()
    for own_model, contrasts in choices:
        if any({*others} <= {*contrasts} or all(map(_covers_all, others)) for others in earlier):
            continue
        (constants,) = own_model.recipe.features
        assert isinstance(constants, LesionVector)
        features = LesionFeatures(survey, contrasts, constants)
        classify = partial(_classify, features, own_model, [*earlier])
        found += runner.map("Finding lesions", classify, boxes.tiles(features.box, _TILE))
        earlier.append(contrasts)
    source = "+".join(contrast.name for contrast in earlier[0]) if earlier else ""
    return Lesions(np.vstack(found), survey.scan.grid, source).without_specks()


def _covers_all(contrast: Contrast) -> bool:
    return contrast.share_seen > _NEARLY_ALL


def _contrasts_for(model: FittedModel, survey: Survey) -> list[Contrast]:
    """Return the scan's contrasts that a model of lesions was trained on, in its order."""
    chosen: list[Contrast] = []
    for name in model.recipe.channels:
        fitting = [c for c in survey.contrasts if c.name == name and c not in chosen]
        if not fitting:
            has = ", ".join(contrast.name for contrast in survey.contrasts)
            raise VoxopfError(
                f"{survey.scan.title}: the lesion model needs {', '.join(model.recipe.channels)}, "
                f"and this scan has {has}; give a --channel, or name them with --contrasts"
            )
        chosen.append(fitting[0])
    return chosen


def _classify(
    features: LesionFeatures, model: FittedModel, earlier: list[list[Contrast]], box: Box
) -> np.ndarray:
    """Return a box's lesion voxels, but for those that some ``earlier`` contrasts all cover."""
    voxels, vectors = features.of(box)
    voxels = voxels[lesion_training.find(model, vectors)]
    for contrasts in earlier if len(voxels) else ():
        at = (*(voxels - boxes.corner(box)).T,)
        voxels = voxels[~np.all([c.volume.read(box)[at] > 0 for c in contrasts], axis=0)]
    return voxels


def check_mask(mask: LabelMap) -> None:
    """Refuse a lesion mask as large as a brain mask, which would turn the whole brain into WM."""
    grid = mask.volume.grid
    tiles = boxes.tiles(boxes.whole(grid.shape), _TILE)
    millilitres = sum(np.count_nonzero(mask.classes(tile)) for tile in tiles) * grid.voxel_ml
    if millilitres > _MOST_ML:
        raise VoxopfError(
            f"{mask.volume.title}: covers {millilitres:,.0f} mL, too much for lesions; "
            "give a mask of them alone"
        )


def given_lesions(survey: Survey, mask: LabelMap, runner: Runner) -> Lesions:
    """Return the voxels of the user's lesion ``mask`` that lie inside the brain's mask."""
    tiles = boxes.tiles(boxes.whole(survey.scan.grid.shape), _TILE)
    voxels, counts = zip(
        *runner.map("Reading lesions", partial(_read_in_brain, survey, mask), tiles), strict=True
    )
    lesions = Lesions(np.vstack(voxels), survey.scan.grid, FROM_MASK)
    if len(lesions.voxels) < _MOSTLY_INSIDE * sum(counts):
        share = 1 - len(lesions.voxels) / sum(counts)
        warn(
            f"{mask.volume.title}: {share:.0%} of it lies outside the brain's mask, and is not "
            "counted; check that it is aligned with the scan"
        )
    return lesions


def _read_in_brain(survey: Survey, mask: LabelMap, box: Box) -> tuple[np.ndarray, int]:
    if not (marked := mask.classes(box) > 0).any():
        return _NONE, 0
    inside = survey.mask.inside(box, survey.first.volume.read(box))
    return np.argwhere(marked & inside) + boxes.corner(box), int(np.count_nonzero(marked))
