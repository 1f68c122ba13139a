"""This module rigidly aligns a PET, a diffusion map or any other image with a brain's tissues.

Such an image is roughly a weighted sum of the blurred tissue maps. The alignment seeks the pose in
which such a sum fits it best, so it needs neither the scan's intensities nor a second brain mask.
"""

from typing import NamedTuple

import nibabel as nib
import numpy as np

from voxopf.geometry.blur import quick_blur, weighted_blur
from voxopf.geometry.interpolation import sample
from voxopf.geometry.transforms import Affine
from voxopf.register import rigid

_POINTS = 12_000
_COARSE_MM, _MIDDLE_MM, _FINE_MM = 6.0, 3.0, 1.5
_OWN_BLUR_MM = 3.0
"""The image may be blurred by up to this sigma, so the sum also has tissue maps that are."""


class Image(NamedTuple):
    """The ``values`` (x, y, z, channels) lie in cells of about 2 mm. NaN stands for no data."""

    values: np.ndarray
    affine: np.ndarray

    @property
    def spacing(self) -> np.ndarray:
        return nib.affines.voxel_sizes(self.affine)

    def centre(self, weights: np.ndarray) -> np.ndarray:
        return nib.affines.apply_affine(
            self.affine, np.average(np.indices(weights.shape).reshape(3, -1), 1, weights.ravel())
        )


class Aligner:
    """An aligner finds and scores affines from the tissues' world to the image's."""

    def __init__(self, tissues: Image, image: Image) -> None:
        values = image.values[..., 0]
        known = np.isfinite(values)
        low, high = np.quantile(values[known & (values != 0)], [0.001, 0.999])
        values = np.where(known, values.clip(min(low, 0), max(high, 0)) / max(high, -low), 0)
        bright = (np.abs(values) > np.abs(values[known]).mean()) + 1e-9
        self._centre = tissues.centre(tissues.values.sum(axis=-1))
        translation = image.centre(bright) - self._centre
        self._starts = [np.eye(4), nib.affines.from_matvec(np.eye(3), translation)]
        cells = np.argwhere(tissues.values.sum(axis=-1) > 0.5)
        rng = np.random.default_rng(0)
        # The points lie between cells, or interpolation's blur would favour some translations.
        coordinates = cells[rng.integers(len(cells), size=_POINTS)] + rng.uniform(
            -0.5, 0.5, (_POINTS, 3)
        )
        points = Affine(tissues.affine)(coordinates).astype(float)

        def tissues_at(sigma: float) -> np.ndarray:
            return sample(quick_blur(tissues.values, sigma / tissues.spacing), coordinates)

        inside = known.astype(np.float32)
        inside[[0, -1]] = inside[:, [0, -1]] = inside[..., [0, -1]] = 0
        levels = {
            sigma: (
                np.hstack([tissues_at(sigma), tissues_at(np.hypot(sigma, _OWN_BLUR_MM))]),
                weighted_blur(values, known.astype(np.float32), sigma / image.spacing),
            )
            for sigma in (_COARSE_MM, _MIDDLE_MM, _FINE_MM)
        }

        def compare(
            sigma: float, less: float = 0, rows: np.ndarray | slice = slice(None)
        ) -> _Mismatch:
            """Return the mismatch at one blur, less that at another to leave only the detail."""
            pairs = zip(levels[sigma], levels.get(less, (0, 0)), strict=True)
            predictors, blurred = (fine - coarse for fine, coarse in pairs)
            maps = Image(np.stack([blurred, inside], axis=-1), image.affine)
            return _Mismatch(points[rows], predictors[rows], maps)

        self._steps = [compare(_COARSE_MM), compare(_MIDDLE_MM), compare(_FINE_MM, _COARSE_MM)]
        # Any two brains have much the same outline, so the score leaves it out.
        is_deep = levels[_COARSE_MM][0][:, : tissues.values.shape[3]].sum(axis=1) > 0.97
        self._detail = compare(_FINE_MM, _MIDDLE_MM, is_deep) if is_deep.any() else None

    def fit(self) -> np.ndarray:
        """Return the best rigid transform."""
        return rigid.minimise(self._steps, self._starts)[0]

    def fit_mirrored(self, transform: np.ndarray) -> np.ndarray:
        """Return the best transform near a rigid one that also swaps left and right."""
        mirror = nib.affines.from_matvec(np.diag([-1.0, 1, 1]), [2 * self._centre[0], 0, 0])
        return rigid.minimise(self._steps, [transform @ mirror])[0]

    def score(self, transform: np.ndarray) -> float:
        """Return the share of the image's fine detail that the tissues explain, from 0 to 1.

        Another person's brain would explain much of its coarse pattern, but little of that detail.
        """
        return rigid.explained_share(self._detail, transform) if self._detail else 0.0


class _Mismatch:
    """This measures how much of an image a weighted sum of ``predictors`` (n, k) fails to fit."""

    def __init__(self, points: np.ndarray, predictors: np.ndarray, image: Image) -> None:
        self.points, self._image = points, image
        self._design = np.c_[predictors, np.ones(len(points))]

    def _sample(self, transform: np.ndarray) -> np.ndarray:
        to_cells = Affine(np.linalg.solve(self._image.affine, transform))
        return sample(self._image.values, to_cells(self.points)).T.astype(float)

    def is_known(self, transform: np.ndarray) -> np.ndarray:
        return self._sample(transform)[1] > 0.99

    def residuals(self, transform: np.ndarray, is_known: np.ndarray) -> np.ndarray:
        values, design = self._sample(transform)[0][is_known], self._design[is_known]
        if not (spread := values.std()):
            return np.resize([1.0, -1.0], len(values))  # Nothing explains a flat image.
        # einsum does without BLAS, whose rounding may follow the number of threads.
        normal = np.einsum("na,nb->ab", design, design) + 1e-6 * np.eye(design.shape[1])
        weights = np.linalg.solve(normal, np.einsum("na,n->a", design, values))
        return (values - np.einsum("na,a->n", design, weights)) / spread
