"""Affine registration: from landmarks, and then from maps."""

from collections.abc import Callable

import nibabel as nib
import numpy as np

from voxopf.geometry.grids import Lattice

_ROUNDS = 7
_STIFFNESS = 2e-3
"""Holds back what the maps hardly show, such as the height of a slab. A share of the firmest."""


def fit_landmarks(here: np.ndarray, there: np.ndarray, may_scale: bool = True) -> np.ndarray:
    """Return the rotation, scale and shift that best take points (n, 3) to others.

    This is the method of Umeyama, 1991.
    """
    one, other = here - here.mean(axis=0), there - there.mean(axis=0)
    left, lengths, right = np.linalg.svd(other.T @ one)
    signs = [1, 1, np.linalg.det(left @ right)]
    linear = left * signs @ right
    if may_scale:
        linear = linear * (lengths @ signs) / np.square(one).sum()
    return nib.affines.from_matvec(linear, there.mean(axis=0) - linear @ here.mean(axis=0))


def refined(
    fixed: np.ndarray,
    lattice: Lattice,
    moving: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    move: np.ndarray,
) -> np.ndarray:
    """Gauss-Newton steps on the squared difference of two maps, from ``move``.

    Given a move, ``moving`` returns its maps on the lattice, and the cells in which they count.
    """
    centre = np.argwhere(fixed.any(axis=-1)).mean(axis=0)
    radius = max(lattice.shape) / 4
    to_centred = nib.affines.from_matvec(np.eye(3), -centre) @ np.linalg.inv(lattice.affine)
    for _ in range(_ROUNDS):
        maps, counted = moving(move)
        slopes = np.stack(np.gradient((fixed + maps) / 2, axis=(0, 1, 2)), -1)[counted]
        places = np.c_[(np.argwhere(counted) - centre) / radius, np.ones(len(slopes))]
        # einsum does without BLAS, whose rounding may follow the number of threads.
        design = np.einsum("nca,nb->abnc", slopes, places).reshape(12, -1)
        normal = np.einsum("an,bn->ab", design, design)
        normal += (_STIFFNESS * normal.diagonal().max() + 1e-9) * np.eye(12)
        step = np.linalg.solve(
            normal, np.einsum("an,n->a", design, (fixed - maps)[counted].ravel())
        )
        change = np.eye(4)
        change[:3] += step.reshape(3, 4) / [radius, radius, radius, 1]
        move = move @ np.linalg.solve(to_centred, change @ to_centred)
    return move.round(6)
