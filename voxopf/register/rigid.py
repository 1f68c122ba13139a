"""This module rigidly registers two images of one brain, whatever their contrasts."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Protocol

import nibabel as nib
import numpy as np

from voxopf.geometry import morphology
from voxopf.geometry.blur import weighted_blur
from voxopf.geometry.interpolation import sample

_POINTS = 30_000
_BINS = 24
_BLURS_MM = (4.0, 1.0)
"""The images are aligned with the first blur, and then with the second."""


class BrainImage(NamedTuple):
    """The image has cells of ``spacing`` mm. ``coverage`` is each cell's share of brain."""

    values: np.ndarray
    coverage: np.ndarray
    affine: np.ndarray
    spacing: np.ndarray

    @property
    def centre(self) -> np.ndarray:
        return nib.affines.apply_affine(self.affine, np.argwhere(self.coverage > 0).mean(axis=0))


class Mismatch(Protocol):
    """A mismatch compares two images at some ``points`` (n, 3) of the fixed one's world."""

    points: np.ndarray

    def is_known(self, transform: np.ndarray) -> np.ndarray: ...

    def residuals(self, transform: np.ndarray, is_known: np.ndarray) -> np.ndarray: ...


def register_rigidly(
    fixed: BrainImage, moving: BrainImage, starts: Sequence[np.ndarray]
) -> tuple[np.ndarray, float]:
    """Return the affine from the fixed world to the moving one, and the correlation ratio there.

    The search begins at whichever of the ``starts`` fits best.
    """
    return minimise([_Mismatch(fixed, moving, sigma) for sigma in _BLURS_MM], starts)


def minimise(
    mismatches: Sequence[Mismatch], starts: Sequence[np.ndarray]
) -> tuple[np.ndarray, float]:
    """Return the rigid transform that lessens each mismatch in turn, and its score on the last."""
    transform = max(starts, key=partial(explained_share, mismatches[0]))
    for mismatch in mismatches:
        if explained_share(mismatch, transform):
            transform = _refine(mismatch, transform)
    return transform.round(6), explained_share(mismatches[-1], transform)


def explained_share(mismatch: Mismatch, transform: np.ndarray) -> float:
    """Return 1 for images that predict each other, and 0 for those that barely overlap."""
    is_known = mismatch.is_known(transform)
    if is_known.mean() <= 0.1:
        return 0.0
    return 1 - float(mismatch.residuals(transform, is_known).var())


class _Mismatch:
    """This measures how much of the moving image the fixed image's intensity fails to predict."""

    def __init__(self, fixed: BrainImage, moving: BrainImage, sigma_mm: float) -> None:
        rng = np.random.default_rng(0)
        cells = np.argwhere(morphology.erode(fixed.coverage > 0.5, fixed.spacing, 3.0))
        cells = cells if len(cells) else np.argwhere(fixed.coverage > 0)
        # The points lie between cells, or interpolation's blur would favour some translations.
        chosen = cells[rng.integers(len(cells), size=_POINTS)]
        coordinates = chosen + rng.uniform(-0.5, 0.5, (_POINTS, 3))
        self.points = nib.affines.apply_affine(fixed.affine, coordinates)
        values = sample(_blur_within_brain(fixed, sigma_mm), coordinates)[:, 0]
        low, high = np.quantile(values, [0.01, 0.99])
        self._bins = np.digitize(values, np.linspace(low, high, _BINS))
        self._moving = _blur_within_brain(moving, sigma_mm)
        self._to_cells = np.linalg.inv(moving.affine)

    def _sample(self, transform: np.ndarray) -> np.ndarray:
        coordinates = nib.affines.apply_affine(self._to_cells @ transform, self.points)
        return sample(self._moving, coordinates).T.astype(float)

    def is_known(self, transform: np.ndarray) -> np.ndarray:
        """Return which points land in the moving image's brain."""
        return self._sample(transform)[1] > 0.99

    def residuals(self, transform: np.ndarray, is_known: np.ndarray) -> np.ndarray:
        """Return each known point's error, in standard deviations of the moving image."""
        values, bins = self._sample(transform)[0][is_known], self._bins[is_known]
        expected = np.bincount(bins, values) / np.bincount(bins).clip(1)
        return (values - expected[bins]) / (values.std() + 1e-9)


def _blur_within_brain(image: BrainImage, sigma_mm: float) -> np.ndarray:
    """Return (x, y, z, 2): the blurred image, and 1 where that is known. Its border is unknown."""
    known = (image.coverage > 0.5).astype(np.float32)
    values = weighted_blur(image.values, known, sigma_mm / image.spacing)
    known[[0, -1]] = known[:, [0, -1]] = known[..., [0, -1]] = 0
    return np.stack([values, known], axis=-1)


def _refine(mismatch: Mismatch, start: np.ndarray) -> np.ndarray:
    from scipy.optimize import least_squares
    from scipy.spatial.transform import Rotation
    from threadpoolctl import threadpool_limits

    centre = mismatch.points.mean(axis=0)
    is_known = mismatch.is_known(start)

    def transform(parameters: np.ndarray) -> np.ndarray:
        """Return the affine. Degrees and mm have 100 added, so relative steps are not tiny."""
        rotation = Rotation.from_rotvec(parameters[:3] - 100, degrees=True).as_matrix()
        translation = centre - rotation @ centre + parameters[3:] - 100
        return start @ nib.affines.from_matvec(rotation, translation)

    with threadpool_limits(1, "blas"):  # Rounding may follow the number of threads.
        best = least_squares(
            lambda parameters: mismatch.residuals(transform(parameters), is_known),
            np.full(6, 100.0),
            diff_step=1e-3,
            xtol=1e-5,
            max_nfev=25,
        )
    return transform(best.x)
