"""Features that tell white-matter lesions: the paper's, with the network's view of the place.

There are three kinds of vector, each with a forest of its own: from a "plain" contrast, in which
lesions lie on the way from WM to CSF (T1 or T2); from a "flair"; and from "both".
The shipped forests hold these very numbers, so any change here means training them again.
"""

from collections.abc import Iterator
from typing import NamedTuple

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
_LEAST_LESION, _LEAST_WHITE = 0.03, 0.1
"""The probability that makes a voxel a candidate: of a lesion or, with a FLAIR, of white matter."""
_MOST_PLAIN, _LEAST_FLAIR = 0.95, 0.5
"""A candidate is also unlike WM, in the units of :func:`_plain_levels` and :func:`_flair_unit`."""
_MOST_FLUID = 0.2
"""A candidate is less likely than this to be the CSF around the brain, where flow can be bright."""
_BESIDE_A_VENTRICLE = 0.12
"""In a T2, a voxel that holds a little of a ventricle looks just like a lesion. So no voxel is a
candidate there if the ventricles' blurred probability is over this."""
_RINGS_MM = (1, 2, 4)
_NEAR_MM, _PEAK_BLUR_MM = 2.0, 0.7
_OVER_CORTEX = 0.08
_BRIGHTEST_ML = 0.5


class _Around(NamedTuple):
    """A voxel's smoothed value; the least and greatest within 2 mm; and the median at 4 mm."""

    own: np.ndarray
    least: np.ndarray
    greatest: np.ndarray
    far: np.ndarray


class _Place(NamedTuple):
    """The network's probabilities. The cortex and ventricles are blurred, to say "near"."""

    lesion: np.ndarray
    white: np.ndarray
    cortex: np.ndarray
    ventricles: np.ndarray
    stem: np.ndarray


def shows_lesions(contrast: Contrast) -> bool:
    """Return whether lesions can be told in a contrast. In a PD scan they look like GM and CSF."""
    return contrast.name in (T1W, T2W, FLAIR) and not contrast.is_infantile


class LesionFeatures:
    """Of one surveyed scan with anatomy. All its candidates lie in ``box``."""

    def __init__(self, survey: Survey) -> None:
        anatomy = survey.anatomy
        assert anatomy is not None
        plain = (c for c in survey.contrasts if shows_lesions(c) and c.name != FLAIR)
        self._plain = min(plain, key=lambda contrast: contrast.name != T1W, default=None)
        self._survey, self._flair = survey, survey.flair
        used = [contrast for contrast in (self._plain, self._flair) if contrast]
        self.contrast_names = "+".join(contrast.name for contrast in used)
        self.kinds = KINDS if used[1:] else ("flair" if self._flair else "plain",)

        lesion = survey.lesion_probability
        white = anatomy.probability(*WHITE, *MIXED_WHITE)
        self._flair_unit = _flair_unit(self._flair, anatomy, lesion) if self._flair else 1.0
        gate = np.maximum(lesion / _LEAST_LESION, white / _LEAST_WHITE if self._flair else 0)
        gate *= ~_below_the_cerebellum(anatomy)
        cells = boxes.clip(boxes.grow(boxes.around(gate >= min(gate.max(), 1)), 3), gate.shape)
        self._grid, self._gate = anatomy.grid.crop(cells), gate[cells]
        self.box = boxes.clip(anatomy.grid.voxels(cells), survey.scan.grid.shape)
        cortex, ventricles = (
            blur(anatomy.probability(*names)[cells], _NEAR_MM / self._grid.spacing)
            for names in (CORTICES, VENTRICLES)
        )
        stem = anatomy.probability(*STEM)
        self._places = np.stack([lesion[cells], white[cells], cortex, ventricles, stem[cells]], -1)
        self._fluid = anatomy.probability("outside", "csf")[cells]

    def of(self, box: Box) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """The candidates in a box, by kind: their voxels (n, 3), and their vectors.

        Where one of two contrasts does not reach, the other decides alone.
        """
        survey, wanted = self._survey, self._grid.interpolate(self._gate, box) > 1
        if not wanted.any():
            return
        part = boxes.around(wanted)
        box, wanted = boxes.shift(part, boxes.corner(box)), wanted[part]
        wanted &= survey.mask.inside(box, survey.first.volume.read(box))
        wanted &= self._grid.interpolate(self._fluid, box) < _MOST_FLUID
        voxels = np.argwhere(wanted) + boxes.corner(box)
        plain, flair = (self._around(c, box, voxels) for c in (self._plain, self._flair))
        has_plain, has_flair = plain[0] > 0, flair[0] > 0
        if self._plain:
            plain = _plain_levels(self._plain, plain)
        if self._flair:
            flair = (flair / self._flair.relative_means[2] - 1) / self._flair_unit
        place = sample(self._places, self._grid.locate(voxels)).T
        is_bright = has_flair & (flair[0] > _LEAST_FLAIR)
        is_dark = has_plain & (plain[0] < _MOST_PLAIN) & (place[0] > _LEAST_LESION)
        if self._plain and self._plain.name == T2W:
            is_dark &= _Place(*place).ventricles < _BESIDE_A_VENTRICLE
        by_kind = {
            "both": is_bright & has_plain,
            "flair": is_bright & ~has_plain,
            "plain": is_dark & ~has_flair,
        }
        for kind in self.kinds:
            rows = by_kind[kind]
            seen = (_Around(*plain[:, rows]), _Around(*flair[:, rows]), _Place(*place[:, rows]))
            yield kind, voxels[rows], np.stack(_columns(kind, *seen), axis=1, dtype=np.float32)

    def _around(self, contrast: Contrast | None, box: Box, voxels: np.ndarray) -> np.ndarray:
        """The rows of :class:`_Around`. A voxel that the contrast lacks is 0.

        Neighbours lie so many mm along each axis, so that the voxels' size matters little.
        """
        if not contrast:
            return np.zeros((len(_Around._fields), len(voxels)), np.float32)
        grid = self._survey.scan.grid
        steps = np.rint(np.outer(_RINGS_MM, 1 / grid.zooms)).astype(int)
        outer = boxes.grow(box, steps[-1])
        within = boxes.clip(outer, grid.shape)
        values = np.nan_to_num(contrast.volume.read(within), posinf=0, neginf=0)
        image = np.pad(contrast.relative(within, values), boxes.margins(within, outer), "edge")
        at = np.ravel_multi_index((*(voxels - boxes.corner(outer)).T,), image.shape)
        strides = np.array([image.shape[1] * image.shape[2], image.shape[2], 1])
        own = image.take(at)
        near, middle, far = (image.take(at + np.c_[np.r_[s, -s]]) for s in steps * strides)
        smoothed = (2 * own + near.sum(axis=0)) / 8 * (own > 0)
        least, greatest = np.minimum(middle.min(axis=0), own), np.maximum(middle.max(axis=0), own)
        if contrast is self._flair:
            greatest = _peaks(image, grid.zooms, steps[1]).take(at)
        return np.stack([smoothed, least, greatest, np.median(far, axis=0)])


def _below_the_cerebellum(anatomy: Anatomy) -> np.ndarray:
    """Return the cells of the lower medulla and the cord, where flow makes a FLAIR bright.

    Down is the way from the thalamus to the brainstem, however the head lies.
    """
    names, spacing = ("thalamus", "brainstem", "cerebellar_white_matter"), anatomy.grid.spacing
    thalamus, stem, cerebellum = (
        np.argwhere(anatomy.probability(name)[::2, ::2, ::2] > 0.5) * 2 * spacing for name in names
    )
    if not min(len(thalamus), len(stem), len(cerebellum)):
        return np.zeros(anatomy.grid.shape, bool)
    down = stem.mean(axis=0) - thalamus.mean(axis=0)
    along = zip(np.indices(anatomy.grid.shape, sparse=True), spacing * down, strict=True)
    lowest = np.quantile((cerebellum * down).sum(axis=1), 0.99)
    return sum(cells * step for cells, step in along) > lowest


def _peaks(image: np.ndarray, zooms: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The greatest in a whole cube. Six neighbours would miss the core of a small lesion."""
    from scipy import ndimage

    smoothed = blur(image, _PEAK_BLUR_MM / zooms, truncate=2)
    return ndimage.maximum_filter(smoothed, 2 * reach + 1)


def _columns(kind: str, plain: _Around, flair: _Around, place: _Place) -> list[np.ndarray]:
    """Each feature, times its weight in the forest's distance."""
    lesion, nearness = np.sqrt(place.lesion), [2 * place.cortex, place.ventricles]
    if kind == "plain":
        return [2 * plain.own, plain.least, plain.greatest, plain.far, 2 * lesion, *nearness]
    columns = [1.5 * flair.own, 0.7 * flair.greatest, 0.5 * flair.far]
    columns += [lesion, place.white, *nearness, place.stem / 2]
    return [*columns, plain.own, plain.greatest] if kind == "both" else columns


def _plain_levels(contrast: Contrast, values: np.ndarray) -> np.ndarray:
    """WM is 1 and GM 0.6, in any contrast. Beyond GM, a T1's CSF is about 0."""
    fluid, grey, white = contrast.relative_means
    steps = (values - white) / (grey - white)
    to_fluid = max((fluid - grey) / (grey - white), 1)
    return np.interp(steps, [-1, 1, 1 + to_fluid], [1.4, 0.6, 0])


def _flair_unit(flair: Contrast, anatomy: Anatomy, lesion: np.ndarray) -> float:
    """About where a lesion's border lies, as a share over WM.

    That is half-way to this scan's brightest lesions, but always over nearly all of its cortex.
    """
    image = flair.corrected / flair.means[2] - 1
    cortex = image[(anatomy.on(flair.grid, anatomy.probability("cortex")) > 0.5) & (image > -1)]
    lesions = np.sort(image[anatomy.on(flair.grid, lesion) > 0.3])
    brightest = lesions[-round(_BRIGHTEST_ML / flair.grid.cell_ml + 0.5) :]
    over_cortex = np.quantile(np.append(cortex, 0), 0.9) + _OVER_CORTEX
    return float(max(over_cortex, brightest.sum() / max(len(brightest), 1) / 2, _OVER_CORTEX))
