"""Affine registration starts from landmarks, and is then refined on maps."""

from collections.abc import Callable

import nibabel as nib
import numpy as np

from voxopf.geometry.grids import Lattice

_ROUNDS = 7
_STIFFNESS = 2e-3
"""This share of the largest curvature damps what the maps hardly show, such as a slab's height."""


def fit_landmarks(source: np.ndarray, target: np.ndarray, may_scale: bool = True) -> np.ndarray:
    """Return the affine that best takes points (n, 3) to others, by Umeyama's method (1991).

    The affine is made of a rotation, a translation and, if ``may_scale``, one scale factor.
    """
    one, other = source - source.mean(axis=0), target - target.mean(axis=0)
    left, lengths, right = np.linalg.svd(other.T @ one)
    signs = [1, 1, np.linalg.det(left @ right)]
    linear = left * signs @ right
    if may_scale:
        linear = linear * (lengths @ signs) / np.square(one).sum()
    return nib.affines.from_matvec(linear, target.mean(axis=0) - linear @ source.mean(axis=0))


def refine_affine(
    fixed: np.ndarray,
    lattice: Lattice,
    moving: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    transform: np.ndarray,
) -> np.ndarray:
    """Return an affine (4, 4) improved by Gauss-Newton steps on two maps' squared difference.

    Given an affine, ``moving`` returns its maps on the lattice, and the cells in which they count.
    """
    centre = np.argwhere(fixed.any(axis=-1)).mean(axis=0)
    radius = max(lattice.shape) / 4
    to_centred = nib.affines.from_matvec(np.eye(3), -centre) @ np.linalg.inv(lattice.affine)
    for _ in range(_ROUNDS):
        maps, counted = moving(transform)
        gradients = np.stack(np.gradient((fixed + maps) / 2, axis=(0, 1, 2)), -1)[counted]
        coordinates = np.c_[(np.argwhere(counted) - centre) / radius, np.ones(len(gradients))]
        # einsum does without BLAS, whose rounding may follow the number of threads.
        design = np.einsum("nca,nb->abnc", gradients, coordinates).reshape(12, -1)
        normal = np.einsum("an,bn->ab", design, design)
        normal += (_STIFFNESS * normal.diagonal().max() + 1e-9) * np.eye(12)
        residuals = (fixed - maps)[counted].ravel()
        step = np.linalg.solve(normal, np.einsum("an,n->a", design, residuals))
        change = np.eye(4)
        change[:3] += step.reshape(3, 4) / [radius, radius, radius, 1]
        transform = transform @ np.linalg.solve(to_centred, change @ to_centred)
    return transform.round(6)
