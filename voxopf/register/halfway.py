"""This module aligns two images of one head and one contrast, and treats both alike.

Both images are moved by half, so that neither is blurred more than the other by interpolation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import nibabel as nib
import numpy as np

from voxopf.geometry.blur import quick_blur
from voxopf.geometry.interpolation import sample
from voxopf.geometry.transforms import Affine

_ROUNDS = 12
_RADIUS_MM = 70.0
_ROTATIONS = [np.cross(np.eye(3), axis).T for axis in np.eye(3)]
_STRETCHES = [
    np.eye(3)[:, [a]] @ np.eye(3)[[b]] + np.eye(3)[:, [b]] @ np.eye(3)[[a]]
    for a in range(3)
    for b in range(a + 1)
]
_SETTLED_MM = 0.002


class Picture(NamedTuple):
    """The ``values`` are about 1 in white matter, and NaN where the image has no data."""

    values: np.ndarray
    affine: np.ndarray

    def blurred(self, sigma_mm: float) -> "Picture":
        """Return the picture blurred, in cells of up to that size."""
        spacing = nib.affines.voxel_sizes(self.affine)
        step = np.maximum(sigma_mm // spacing, 1).astype(int)
        is_known = np.isfinite(self.values)
        fields = np.stack([np.where(is_known, self.values, 0), is_known], axis=-1, dtype=np.float32)
        sums = quick_blur(fields, sigma_mm / spacing)[:: step[0], :: step[1], :: step[2]]
        values = np.where(sums[..., 1] > 0.6, sums[..., 0] / sums[..., 1].clip(0.1), np.nan)
        values[[0, -1]] = values[:, [0, -1]] = values[..., [0, -1]] = np.nan
        return Picture(values, self.affine @ np.diag([*step, 1]))

    def at(self, transform: np.ndarray, points: np.ndarray) -> np.ndarray:
        to_cells = Affine(np.linalg.solve(self.affine, transform))
        return sample(self.values[..., None], to_cells(points))[:, 0].astype(float)


def square_root(transform: np.ndarray) -> np.ndarray:
    """Return the affine that gives the ``transform`` if it is applied twice."""
    root, inverse = transform, np.eye(4)
    for _ in range(20):  # This is the iteration of Denman and Beavers.
        root, inverse = (root + np.linalg.inv(inverse)) / 2, (inverse + np.linalg.inv(root)) / 2
    return root


def refine(
    pair: Sequence[Picture], start: np.ndarray, points: np.ndarray, may_stretch: bool = False
) -> np.ndarray:
    """Return the affine from the first picture's world to the second's, improved from ``start``.

    They are compared at ``points`` (n, 3) of the first's world. The change is rigid unless it
    ``may_stretch``. A slow change of gain is allowed for, and places that differ weigh little.
    """
    forward = square_root(start)
    backward, points = np.linalg.inv(forward), Affine(forward)(points).astype(float)
    centre = points.mean(axis=0)
    offsets = (points - centre) / _RADIUS_MM
    linear = np.array(_ROTATIONS + (_STRETCHES if may_stretch else []))
    products = [offsets[:, a] * offsets[:, b] for a in range(3) for b in range(a + 1)]
    gains = np.c_[np.ones(len(points)), offsets, *products]

    def mean_at(shift: np.ndarray) -> np.ndarray:
        return (pair[0].at(backward, points + shift) + pair[1].at(forward, points + shift)) / 2

    for _ in range(_ROUNDS):
        one, other = pair[0].at(backward, points), pair[1].at(forward, points)
        gradient = np.transpose([mean_at(axis / 2) - mean_at(-axis / 2) for axis in np.eye(3)])
        motions = np.einsum("na,kab,nb->nk", gradient, linear, offsets)
        design = np.c_[gradient, motions, gains * (one + other)[:, None], np.ones(len(points))]
        is_known = np.isfinite(design).all(axis=1)
        if is_known.sum() < 20 * design.shape[1]:
            break
        step = _robust_fit(design[is_known], (one - other)[is_known])[: 3 + len(linear)]
        matrix = np.einsum("k,kab", step[3:], linear) / _RADIUS_MM
        generator = nib.affines.from_matvec(matrix, step[:3] - matrix @ centre) * [
            [1],
            [1],
            [1],
            [0],
        ]
        # Cayley's map keeps a rotation a rotation, and gives the inverse for the opposite step.
        half = np.linalg.solve(np.eye(4) - generator / 4, np.eye(4) + generator / 4)
        forward, backward = forward @ half, backward @ np.linalg.inv(half)
        if np.abs(step).max() < _SETTLED_MM:
            break
    return (forward @ np.linalg.inv(backward)).round(7)


def _robust_fit(design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return least squares' solution, with rows that fit badly weighted down by Cauchy's rule."""
    weights = np.ones(len(targets))
    for _ in range(3):
        # einsum does without BLAS, whose rounding may follow the number of threads.
        weighted = design * weights[:, None]
        normal = np.einsum("na,nb->ab", weighted, design) + 1e-6 * np.eye(design.shape[1])
        solution = np.linalg.solve(normal, np.einsum("na,n->a", weighted, targets))
        errors = targets - np.einsum("na,a->n", design, solution)
        weights = 1 / (1 + np.square(errors / (4 * np.median(np.abs(errors)) + 1e-9)))
    return solution
