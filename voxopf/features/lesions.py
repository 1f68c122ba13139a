"""A white-matter lesion is recognised by each contrast's intensities and the network's priors.

The shipped forests were trained on these features, so a change to them means training those again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from voxopf.anatomy.classes import CORTICES, MIXED_WHITE, NUCLEI, STEM, VENTRICLES, WHITE
from voxopf.anatomy.prediction import Anatomy
from voxopf.geometry import boxes
from voxopf.geometry.blur import blur
from voxopf.geometry.boxes import Box
from voxopf.geometry.interpolation import sample
from voxopf.io.contrasts import FLAIR, T1W, T2W
from voxopf.survey.findings import Contrast, Survey

_PRIORS = 9


@dataclass(frozen=True)
class LesionVector:
    """These constants choose the candidate voxels, and make vectors of so many ``channels``.

    Each channel gives a voxel's own value, and the least, greatest and median value of its
    neighbours at each distance in ``rings_mm``. The last three columns are the paper's features.
    """

    name: ClassVar = "lesion_vector"
    halo: ClassVar = 0  # LesionFeatures reads its own margin around a box.

    channels: int = 1
    least_lesion: float = 0.03
    least_white: float = 0.1
    """A candidate must exceed ``least_lesion`` or, if there is a FLAIR, ``least_white``."""
    most_plain: float = 0.95
    least_flair: float = 0.4
    """A candidate exceeds ``least_flair`` in a FLAIR or, with none, is under ``most_plain``."""
    most_fluid: float = 0.2
    """A candidate must be unlikely to be the CSF around the brain, where flow can be bright."""
    most_ventricle: float = 0.12
    """In a T2, a candidate's blurred probability of ventricle must be under this, because a voxel
    that holds a little of a ventricle looks just like a lesion."""
    rings_mm: tuple[float, ...] = (8.0, 4.0, 2.0, 1.0)
    prior_blur_mm: float = 2.0
    peak_blur_mm: float = 0.7
    over_cortex: float = 0.08
    brightest_ml: float = 0.5

    @property
    def width_a_channel(self) -> int:
        return 3 * len(self.rings_mm) + 3

    @property
    def width(self) -> int:
        return _PRIORS + self.channels * self.width_a_channel


def shows_lesions(contrast: Contrast) -> bool:
    """Return whether lesions can be told in a contrast. In a PD scan they look like GM and CSF."""
    return contrast.name in (T1W, T2W, FLAIR) and not contrast.is_infantile


class LesionFeatures:
    """This class finds candidate lesion voxels, all in ``box``, in a survey that has anatomy.

    The last of the ``contrasts`` chooses the candidates, and should be the FLAIR if there is one.
    """

    def __init__(
        self, survey: Survey, contrasts: Sequence[Contrast], constants: LesionVector
    ) -> None:
        anatomy = survey.anatomy
        assert anatomy is not None
        self._survey, self.contrasts, self._constants = survey, contrasts, constants
        lesion = survey.lesion_probability
        white = anatomy.probability(*WHITE, *MIXED_WHITE)
        self._flair_units = {
            c: _flair_unit(c, anatomy, lesion, constants) for c in contrasts if c.name == FLAIR
        }
        gate = lesion / constants.least_lesion
        if self._flair_units:
            gate = np.maximum(gate, white / constants.least_white)
        gate *= ~_below_the_cerebellum(anatomy)
        cells = boxes.clip(boxes.grow(boxes.around(gate >= min(gate.max(), 1)), 3), gate.shape)
        self._grid = anatomy.grid.crop(cells)
        self._gate = gate[cells]
        self.box = boxes.clip(anatomy.grid.voxels(cells), survey.scan.grid.shape)
        self._fluid = anatomy.probability("outside", "csf")[cells]
        sharp = [lesion[cells], white[cells], anatomy.probability(*STEM)[cells], self._fluid]
        sharp += [anatomy.probability(*names)[cells] for names in (NUCLEI, VENTRICLES)]
        near = (anatomy.probability(*CORTICES)[cells], sharp[0], sharp[-1])
        blurred = [blur(own, constants.prior_blur_mm / self._grid.spacing) for own in near]
        self._priors = np.stack([*sharp, *blurred], axis=-1)

    def of(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """Return the voxels (n, 3) and the vectors of the candidates that every contrast covers."""
        survey, constants, leading = self._survey, self._constants, self.contrasts[-1]
        wanted = self._grid.interpolate(self._gate, box) > 1
        if not wanted.any():
            return np.zeros((0, 3), int), np.zeros((0, constants.width), np.float32)
        part = boxes.around(wanted)
        box = boxes.shift(part, boxes.corner(box))
        wanted = wanted[part]
        wanted &= survey.mask.inside(box, survey.first.volume.read(box))
        wanted &= self._grid.interpolate(self._fluid, box) < constants.most_fluid
        voxels = np.argwhere(wanted) + boxes.corner(box)
        readers = [_Neighbours(contrast, box, constants) for contrast in self.contrasts]
        voxels = voxels[np.all([reader.values(voxels) > 0 for reader in readers], axis=0)]
        own = self._rescale(leading, readers[-1].smoothed(voxels))
        voxels = voxels[
            own > constants.least_flair if leading.name == FLAIR else own < constants.most_plain
        ]
        priors = sample(self._priors, self._grid.locate(voxels))
        if leading.name == T2W:
            is_clear = priors[:, -1] < constants.most_ventricle
            voxels, priors = voxels[is_clear], priors[is_clear]
        pairs = zip(self.contrasts, readers, strict=True)
        columns = [np.sqrt(priors), *(self._columns(*pair, voxels) for pair in pairs)]
        return voxels, np.hstack(columns, dtype=np.float32)

    def _columns(self, contrast: Contrast, reader: "_Neighbours", voxels: np.ndarray) -> np.ndarray:
        own = self._rescale(contrast, reader.values(voxels))
        columns = [
            reader.smoothed(voxels),
            reader.peaks(voxels) if contrast.name == FLAIR else reader.values(voxels),
        ]
        columns = [self._rescale(contrast, column) for column in columns]
        for ring in reader.rings(voxels):
            ring = np.sort(self._rescale(contrast, ring), axis=0)
            columns += [
                (ring[2] + ring[3]) / 2,
                np.minimum(ring[0], own),
                np.maximum(ring[-1], own),
            ]
        return np.transpose([*columns, own])

    def _rescale(self, contrast: Contrast, values: np.ndarray) -> np.ndarray:
        """Return a FLAIR's excess over WM in its own unit, or any other contrast's levels."""
        if contrast.name != FLAIR:
            return _plain_levels(contrast, values)
        return ((values / contrast.relative_means[2] - 1) / self._flair_units[contrast]).clip(-2, 4)


class _Neighbours:
    """This class reads a contrast without its bias, at and around the voxels of a box.

    The neighbours lie at fixed distances in mm, so that the voxel size matters little.
    """

    def __init__(self, contrast: Contrast, box: Box, constants: LesionVector) -> None:
        grid = contrast.volume.grid
        self._sigmas = constants.peak_blur_mm / grid.zooms
        self._steps = np.rint(np.outer(constants.rings_mm, 1 / grid.zooms)).astype(int)
        self._outer = boxes.grow(box, self._steps.max(axis=0))
        within = boxes.clip(self._outer, grid.shape)
        values = np.nan_to_num(contrast.volume.read(within), posinf=0, neginf=0)
        image = contrast.remove_bias(within, values)
        self._image = np.pad(image, boxes.margins(within, self._outer), "edge")
        self._strides = np.array([self._image[0].size, self._image.shape[2], 1])

    def _flat(self, voxels: np.ndarray) -> np.ndarray:
        return np.ravel_multi_index((*(voxels - boxes.corner(self._outer)).T,), self._image.shape)

    def values(self, voxels: np.ndarray) -> np.ndarray:
        return self._image.take(self._flat(voxels))

    def rings(self, voxels: np.ndarray, rings: slice = slice(None)) -> list[np.ndarray]:
        """Return the values (6, n) of the neighbours along the axes, for each distance."""
        at = self._flat(voxels)
        return [
            self._image.take(at + np.c_[np.r_[s, -s]]) for s in self._steps[rings] * self._strides
        ]

    def smoothed(self, voxels: np.ndarray) -> np.ndarray:
        return (2 * self.values(voxels) + self.rings(voxels, slice(-1, None))[0].sum(axis=0)) / 8

    def peaks(self, voxels: np.ndarray) -> np.ndarray:
        """Return the maximum over a cube, as six neighbours would miss a small lesion's core."""
        from scipy import ndimage

        blurred = blur(self._image, self._sigmas, truncate=2)
        return ndimage.maximum_filter(blurred, 2 * self._steps[-2] + 1).take(self._flat(voxels))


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
