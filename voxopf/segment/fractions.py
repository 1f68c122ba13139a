"""Partial-volume fractions that follow the labels.

A voxel is pure unless a face neighbour has another tissue. There it is a linear mix of the two,
which is half and half at the intensity where the labels change. So a voxel's largest fraction is
its label's, whichever model gave that.
"""

import itertools

import numpy as np

from voxopf.core.jit import kernel

NO_TISSUE = 3
"""In maps of tissues, which number CSF, GM and WM from 0."""
_MOST = 0.499
_FEWEST_FACES = 200


def border_levels(patches: list[tuple[np.ndarray, np.ndarray]], means: np.ndarray) -> np.ndarray:
    """For each two tissues (3, 3), the mean intensity on the faces between them.

    A patch is a map of tissues and its image. Tissues that seldom touch get their midpoint.
    """
    totals, faces = np.zeros((2, 4, 4))
    for (tissues, image), axis in itertools.product(patches, range(3)):
        kinds, values = np.moveaxis(tissues, axis, 0), np.moveaxis(image, axis, 0)
        np.add.at(totals, (kinds[1:], kinds[:-1]), (values[1:] + values[:-1]) / 2)
        np.add.at(faces, (kinds[1:], kinds[:-1]), 1)
    totals, faces = (totals + totals.T)[:3, :3], (faces + faces.T)[:3, :3]
    return np.where(faces < _FEWEST_FACES, np.add.outer(means, means) / 2, totals / faces.clip(1))


def mix(
    tissues: np.ndarray, image: np.ndarray, means: np.ndarray, borders: np.ndarray
) -> np.ndarray:
    """CSF, GM and WM fractions (3, x, y, z) of all but the outermost voxels of a tissue map."""
    out = np.zeros((3, *np.subtract(tissues.shape, 2)), np.float32)
    steps = means - means[:, None]
    slopes = 1 / np.where(np.abs(steps) < 1e-6, 1e-6, steps)
    _mix(np.ascontiguousarray(tissues, np.uint8), np.ascontiguousarray(image), slopes, borders, out)
    return out


@kernel
def _mix(
    tissues: np.ndarray, image: np.ndarray, slopes: np.ndarray, borders: np.ndarray, out: np.ndarray
) -> None:
    for x in range(1, tissues.shape[0] - 1):
        for y in range(1, tissues.shape[1] - 1):
            for z in range(1, tissues.shape[2] - 1):
                own = tissues[x, y, z]
                if own == NO_TISSUE:
                    continue
                near = (1 << tissues[x - 1, y, z]) | (1 << tissues[x + 1, y, z])
                near |= (1 << tissues[x, y - 1, z]) | (1 << tissues[x, y + 1, z])
                near |= (1 << tissues[x, y, z - 1]) | (1 << tissues[x, y, z + 1])
                partner, most = own, 0.0
                for other in range(3):
                    if other != own and near >> other & 1:
                        part = 0.5 + (image[x, y, z] - borders[own, other]) * slopes[own, other]
                        if part > most:
                            partner, most = other, part
                out[partner, x - 1, y - 1, z - 1] = min(most, _MOST)
                out[own, x - 1, y - 1, z - 1] = 1 - min(most, _MOST)
