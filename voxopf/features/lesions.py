"""A white-matter lesion is recognised by the paper's intensity features and the network's priors.

There are three kinds of vector, and each has its own forest. "plain" comes from a T1 or T2, in
which a lesion's intensity lies between WM and CSF. "flair" comes from a FLAIR, and "both" from the
two. The shipped forests were trained on these features, so a change means training them again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from voxopf.anatomy.classes import CORTICES, MIXED_WHITE, STEM, VENTRICLES, WHITE
from voxopf.anatomy.prediction import Anatomy
from voxopf.geometry import boxes
from voxopf.geometry.blur import blur
from voxopf.geometry.boxes import Box
from voxopf.geometry.interpolation import sample
from voxopf.io.contrasts import FLAIR, T1W, T2W
from voxopf.survey.findings import Contrast, Survey

KINDS = ("both", "flair", "plain")


@dataclass(frozen=True)
class LesionVector:
    """These constants choose the candidate voxels and make their vectors of one ``kind``."""

    name: ClassVar = "lesion_vector"
    halo: ClassVar = 0  # LesionFeatures reads its own margin around a box.

    kind: str = "both"
    least_lesion: float = 0.03
    least_white: float = 0.1
    """A candidate must exceed ``least_lesion`` or, if there is a FLAIR, ``least_white``."""
    most_plain: float = 0.95
    least_flair: float = 0.5
    """A candidate exceeds ``least_flair`` in a FLAIR or, with none, is under ``most_plain``."""
    most_fluid: float = 0.2
    """A candidate must be unlikely to be the CSF around the brain, where flow can be bright."""
    most_ventricle: float = 0.12
    """In a T2, a candidate's blurred probability of ventricle must be under this, because a voxel
    that holds a little of a ventricle looks just like a lesion."""
    rings_mm: tuple[float, ...] = (1.0, 2.0, 4.0)
    prior_blur_mm: float = 2.0
    peak_blur_mm: float = 0.7
    over_cortex: float = 0.08
    brightest_ml: float = 0.5
    plain_weights: tuple[float, ...] = (2.0, 1.0, 1.0, 1.0, 2.0, 2.0, 1.0)
    flair_weights: tuple[float, ...] = (1.5, 0.7, 0.5, 1.0, 1.0, 2.0, 1.0, 0.5)
    """The weights scale the columns of ``_vectors`` in the forest's distance."""

    @property
    def width(self) -> int:
        return {"plain": 7, "flair": 8, "both": 10}[self.kind]


class _Intensities(NamedTuple):
    """A voxel has a smoothed value, its 2 mm neighbours' extremes, and its 4 mm ones' median."""

    own: np.ndarray
    least: np.ndarray
    greatest: np.ndarray
    far: np.ndarray


class _Priors(NamedTuple):
    """The network gives these probabilities. Cortex and ventricles are blurred to show nearness."""

    lesion: np.ndarray
    white: np.ndarray
    cortex: np.ndarray
    ventricles: np.ndarray
    stem: np.ndarray


def shows_lesions(contrast: Contrast) -> bool:
    """Return whether lesions can be told in a contrast. In a PD scan they look like GM and CSF."""
    return contrast.name in (T1W, T2W, FLAIR) and not contrast.is_infantile


class LesionFeatures:
    """This class finds candidate lesion voxels, all in ``box``, in a survey that has anatomy."""

    def __init__(self, survey: Survey, constants: LesionVector = LesionVector()) -> None:
        anatomy = survey.anatomy
        assert anatomy is not None
        plain = (c for c in survey.contrasts if shows_lesions(c) and c.name != FLAIR)
        self._plain = min(plain, key=lambda contrast: contrast.name != T1W, default=None)
        self._flair = survey.flair
        self._survey = survey
        self._constants = constants
        used = [contrast for contrast in (self._plain, self._flair) if contrast]
        self.contrast_names = "+".join(contrast.name for contrast in used)
        self.kinds = KINDS if used[1:] else ("flair" if self._flair else "plain",)

        lesion = survey.lesion_probability
        white = anatomy.probability(*WHITE, *MIXED_WHITE)
        gate = lesion / constants.least_lesion
        if self._flair:
            self._flair_unit = _flair_unit(self._flair, anatomy, lesion, constants)
            gate = np.maximum(gate, white / constants.least_white)
        gate *= ~_below_the_cerebellum(anatomy)
        cells = boxes.clip(boxes.grow(boxes.around(gate >= min(gate.max(), 1)), 3), gate.shape)
        self._grid = anatomy.grid.crop(cells)
        self._gate = gate[cells]
        self.box = boxes.clip(anatomy.grid.voxels(cells), survey.scan.grid.shape)
        cortex, ventricles = (
            blur(anatomy.probability(*names)[cells], constants.prior_blur_mm / self._grid.spacing)
            for names in (CORTICES, VENTRICLES)
        )
        stem = anatomy.probability(*STEM)
        self._priors = np.stack([lesion[cells], white[cells], cortex, ventricles, stem[cells]], -1)
        self._fluid = anatomy.probability("outside", "csf")[cells]

    def of(self, box: Box) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Yield each kind, with the voxels (n, 3) and the vectors of its candidates in a box.

        Where one of two contrasts has no data, the other contrast decides alone.
        """
        survey = self._survey
        constants = self._constants
        wanted = self._grid.interpolate(self._gate, box) > 1
        if not wanted.any():
            return
        part = boxes.around(wanted)
        box = boxes.shift(part, boxes.corner(box))
        wanted = wanted[part]
        wanted &= survey.mask.inside(box, survey.first.volume.read(box))
        wanted &= self._grid.interpolate(self._fluid, box) < constants.most_fluid
        voxels = np.argwhere(wanted) + boxes.corner(box)
        plain, flair = (self._intensities(c, box, voxels) for c in (self._plain, self._flair))
        has_plain, has_flair = plain[0] > 0, flair[0] > 0
        if self._plain:
            plain = _plain_levels(self._plain, plain)
        if self._flair:
            flair = (flair / self._flair.relative_means[2] - 1) / self._flair_unit
        priors = sample(self._priors, self._grid.locate(voxels)).T
        is_bright = has_flair & (flair[0] > constants.least_flair)
        is_dark = has_plain & (plain[0] < constants.most_plain)
        is_dark &= priors[0] > constants.least_lesion
        if self._plain and self._plain.name == T2W:
            is_dark &= _Priors(*priors).ventricles < constants.most_ventricle
        by_kind = {
            "both": is_bright & has_plain,
            "flair": is_bright & ~has_plain,
            "plain": is_dark & ~has_flair,
        }
        for kind in self.kinds:
            rows = by_kind[kind]
            vectors = _vectors(
                kind,
                _Intensities(*plain[:, rows]),
                _Intensities(*flair[:, rows]),
                _Priors(*priors[:, rows]),
                constants,
            )
            yield kind, voxels[rows], vectors

    def _intensities(self, contrast: Contrast | None, box: Box, voxels: np.ndarray) -> np.ndarray:
        """Return the rows of :class:`_Intensities`, with 0 where the contrast has no data.

        The neighbours lie at fixed distances in mm, so that the voxel size matters little.
        """
        if not contrast:
            return np.zeros((len(_Intensities._fields), len(voxels)), np.float32)
        grid = self._survey.scan.grid
        steps = np.rint(np.outer(self._constants.rings_mm, 1 / grid.zooms)).astype(int)
        outer = boxes.grow(box, steps[-1])
        within = boxes.clip(outer, grid.shape)
        values = np.nan_to_num(contrast.volume.read(within), posinf=0, neginf=0)
        image = np.pad(contrast.remove_bias(within, values), boxes.margins(within, outer), "edge")
        at = np.ravel_multi_index((*(voxels - boxes.corner(outer)).T,), image.shape)
        strides = np.array([image.shape[1] * image.shape[2], image.shape[2], 1])
        own = image.take(at)
        near, middle, far = (image.take(at + np.c_[np.r_[s, -s]]) for s in steps * strides)
        smoothed = (2 * own + near.sum(axis=0)) / 8 * (own > 0)
        least = np.minimum(middle.min(axis=0), own)
        greatest = np.maximum(middle.max(axis=0), own)
        if contrast is self._flair:
            greatest = _peaks(image, self._constants.peak_blur_mm / grid.zooms, steps[1]).take(at)
        return np.stack([smoothed, least, greatest, np.median(far, axis=0)])


def _below_the_cerebellum(anatomy: Anatomy) -> np.ndarray:
    """Return the cells of the lower medulla and the cord, where flow makes a FLAIR bright.

    The direction from the thalamus to the brainstem counts as down, however the head lies.
    """
    names = ("thalamus", "brainstem", "cerebellar_white_matter")
    spacing = anatomy.grid.spacing
    thalamus, stem, cerebellum = (
        np.argwhere(anatomy.probability(name)[::2, ::2, ::2] > 0.5) * 2 * spacing for name in names
    )
    if not min(len(thalamus), len(stem), len(cerebellum)):
        return np.zeros(anatomy.grid.shape, bool)
    down = stem.mean(axis=0) - thalamus.mean(axis=0)
    along = zip(np.indices(anatomy.grid.shape, sparse=True), spacing * down, strict=True)
    lowest = np.quantile((cerebellum * down).sum(axis=1), 0.99)
    return sum(cells * step for cells, step in along) > lowest


def _peaks(image: np.ndarray, sigmas: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Return the maximum over a cube, because six neighbours would miss a small lesion's core."""
    from scipy import ndimage

    return ndimage.maximum_filter(blur(image, sigmas, truncate=2), 2 * reach + 1)


def _vectors(
    kind: str, plain: _Intensities, flair: _Intensities, priors: _Priors, constants: LesionVector
) -> np.ndarray:
    """Return the weighted features of one kind, with a row for each candidate."""
    lesion = np.sqrt(priors.lesion)
    if kind == "plain":
        columns = [*plain, lesion, priors.cortex, priors.ventricles]
        weights = constants.plain_weights
    else:
        columns = [flair.own, flair.greatest, flair.far, lesion]
        columns += [priors.white, priors.cortex, priors.ventricles, priors.stem]
        weights = constants.flair_weights
    columns = [weight * column for weight, column in zip(weights, columns, strict=True)]
    if kind == "both":
        columns += [plain.own, plain.greatest]
    return np.stack(columns, axis=1, dtype=np.float32)


def _plain_levels(contrast: Contrast, values: np.ndarray) -> np.ndarray:
    """Rescale a T1 or T2 so that WM is 1, GM is 0.6 and CSF is about 0."""
    fluid, grey, white = contrast.relative_means
    steps = (values - white) / (grey - white)
    to_fluid = max((fluid - grey) / (grey - white), 1)
    return np.interp(steps, [-1, 1, 1 + to_fluid], [1.4, 0.6, 0])


def _flair_unit(
    flair: Contrast, anatomy: Anatomy, lesion: np.ndarray, constants: LesionVector
) -> float:
    """Return how much brighter than WM a lesion's border is in a FLAIR, as a share of WM.

    The border lies half-way to the scan's brightest lesions, but above nearly all of its cortex.
    """
    image = flair.corrected / flair.means[2] - 1
    cortex = image[(anatomy.on(flair.grid, anatomy.probability("cortex")) > 0.5) & (image > -1)]
    lesions = np.sort(image[anatomy.on(flair.grid, lesion) > 0.3])
    brightest = lesions[-round(constants.brightest_ml / flair.grid.cell_ml + 0.5) :]
    over_cortex = np.quantile(np.append(cortex, 0), 0.9) + constants.over_cortex
    half_way = brightest.sum() / max(len(brightest), 1) / 2
    return float(max(over_cortex, half_way, constants.over_cortex))
