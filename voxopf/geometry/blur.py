"""All Gaussian blurs go through this module. Their sigmas are measured in cells."""

from typing import Literal

import numpy as np

from voxopf.core.jit import kernel

Edges = Literal["symmetric", "constant", "edge"]
"""These say what lies past an array's edges, as they do for ``np.pad``."""


def blur(
    values: np.ndarray, sigmas: float | np.ndarray, edges: Edges = "symmetric", truncate: float = 3
) -> np.ndarray:
    """Return a map (x, y, z), or several (x, y, z, c), blurred by a Gaussian.

    The Gaussian is cut off at ``truncate`` sigmas.
    """
    taps = tuple(_taps(sigma, truncate) for sigma in np.broadcast_to(sigmas, 3))
    indices = tuple(
        np.pad(np.arange(1, length + 1), len(own) // 2, edges) - 1
        for length, own in zip(values.shape, taps, strict=False)
    )
    rows = np.ascontiguousarray(values, np.float32).reshape(*values.shape[:2], -1)
    channels = rows.shape[2] // values.shape[2]
    padded_row = np.empty(len(indices[2]) * channels, np.float32)
    out = np.empty_like(rows)
    _blur(rows, taps, indices, channels, np.empty_like(out[0]), padded_row, out)
    return out.reshape(values.shape)


def quick_blur(values: np.ndarray, sigmas: float | np.ndarray) -> np.ndarray:
    """Return a blur with a shorter tail and repeated edges, as registration and the cortex use."""
    return blur(values, sigmas, "edge", 2.5)


def weighted_blur(values: np.ndarray, weights: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Return the Gaussian mean of ``values`` over the cells that have weight."""
    sums = blur(values * weights, sigmas, "constant")
    return sums / np.maximum(blur(weights, sigmas, "constant"), 1e-4)


def _taps(sigma: float, truncate: float) -> np.ndarray:
    reach = int(truncate * sigma + 0.5)
    taps = np.exp(-0.5 * np.square(np.arange(-reach, reach + 1) / sigma))
    return (taps / taps.sum()).astype(np.float32)


@kernel
def _blur(
    rows: np.ndarray,
    taps: tuple[np.ndarray, ...],
    indices: tuple[np.ndarray, ...],
    channels: int,
    plane: np.ndarray,
    padded_row: np.ndarray,
    out: np.ndarray,
) -> None:
    """Blur along all three axes a plane at a time, so that the work stays in the processor's cache.

    ``indices`` say which element each position of a padded axis holds; -1 stands for a zero.
    """
    nx, ny, length = rows.shape
    reach = len(taps[2]) // 2
    middle = padded_row[reach * channels :]
    for x in range(nx):
        for y in range(ny):
            target = plane[y]
            target[:] = 0
            for t, tap in enumerate(taps[0]):
                if indices[0][x + t] >= 0:
                    source = rows[indices[0][x + t], y]
                    for i in range(length):
                        target[i] += tap * source[i]
        for y in range(ny):
            padded_row[:] = 0
            for t, tap in enumerate(taps[1]):
                if indices[1][y + t] >= 0:
                    source = plane[indices[1][y + t]]
                    for i in range(length):
                        middle[i] += tap * source[i]
            for offset in range(reach):
                for z in (offset, len(indices[2]) - 1 - offset):
                    for c in range(channels if indices[2][z] >= 0 else 0):
                        padded_row[z * channels + c] = middle[indices[2][z] * channels + c]
            target = out[x, y]
            target[:] = 0
            for t, tap in enumerate(taps[2]):
                source = padded_row[t * channels :]
                for i in range(length):
                    target[i] += tap * source[i]
