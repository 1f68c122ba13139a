"""This module finds the small displacements that take each of some aligned images to their mean.

The displacements sum to 0, so no image is favoured. They are in cells: the mean's cell ``p`` lies
at ``p + displacement[p]`` in an image.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from voxopf.core.parallel import Runner
from voxopf.geometry.blur import quick_blur
from voxopf.geometry.cells import MaskCells
from voxopf.geometry.interpolation import sample, trilinear

_FLUID, _ELASTIC = 1.5, 0.7
"""Each step is blurred by the first sigma, and then the whole displacement by the second."""
_LEVELS = ((4, 6), (2, 8), (1, 10))
"""Each level takes every so many cells, and has so many rounds."""
_FLOOR = 2e-4


def register_group(
    images: Sequence[np.ndarray], counted: np.ndarray, runner: Runner
) -> list[np.ndarray]:
    """Return each image's displacement (x, y, z, 3). Only the ``counted`` cells exert a force."""
    displacements: list[np.ndarray] = []
    for step, rounds in _LEVELS:
        small = runner.map("Comparing visits", partial(_reduce, step), [*images, counted])
        mask = np.pad(small.pop()[1:-1, 1:-1, 1:-1] > 0.5, 1)
        cells = MaskCells(mask, np.ones(3))
        displacements = [_upsample(own, mask.shape) for own in displacements] or [
            np.zeros((*mask.shape, 3), np.float32) for _ in images[1:]
        ]
        for _ in range(rounds):
            displacements = _improve(small, cells, displacements, runner)
    return [-np.sum(displacements, axis=0), *displacements]


def _reduce(step: int, image: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(quick_blur(image, step / 2)[::step, ::step, ::step])


def _upsample(displacement: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    axes = [
        np.minimum(np.arange(n) / 2, m - 1) for n, m in zip(shape, displacement.shape, strict=False)
    ]
    return np.stack([2 * trilinear(displacement[..., axis], axes) for axis in range(3)], axis=-1)


def _improve(
    images: Sequence[np.ndarray], cells: MaskCells, displacements: list[np.ndarray], runner: Runner
) -> list[np.ndarray]:
    """Return the displacements of all images but the first, after one of Lucas and Kanade's steps.

    Its weight is a scalar, so that a faint border moves as far as a strong one.
    """
    at_cells = [own.reshape(-1, 3)[cells.flat] for own in displacements]
    pairs = [*zip(images, [-sum(at_cells), *at_cells], strict=True)]
    warped = runner.map(
        "Comparing visits", lambda p: sample(p[0][..., None], cells.coordinates + p[1])[:, 0], pairs
    )
    mean = np.mean(images, axis=0)
    mean.put(cells.flat, values := sum(warped) / np.float32(len(images)))
    gradient = cells.gradient(mean)

    def blur(rows: np.ndarray) -> np.ndarray:
        field = np.zeros((mean.size, rows.shape[1]), np.float32)
        field[cells.flat] = rows
        return quick_blur(field.reshape(*mean.shape, -1), _FLUID)

    forces = [(values - own)[:, None] * gradient for own in warped[1:]]
    *pulls, strength = runner.map(
        "Comparing visits", blur, [*forces, np.einsum("na,na->n", gradient, gradient)[:, None]]
    )
    strength += np.float32(_FLOOR)
    for pull, own in zip(pulls, displacements, strict=True):
        pull /= strength
        pull += own
    return runner.map("Comparing visits", partial(quick_blur, sigmas=_ELASTIC), pulls)
