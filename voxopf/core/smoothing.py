"""A quick Gaussian, for the products. A default run has no need to compile it."""

import numpy as np

from voxopf.core.jit import kernel


def blurred(maps: np.ndarray, sigmas: float | np.ndarray) -> np.ndarray:
    """Of a map (x, y, z) or of several (x, y, z, c). ``sigmas`` are in cells. Edges repeat."""
    taps = tuple(map(_taps, np.broadcast_to(sigmas, 3)))
    rows = np.ascontiguousarray(maps, np.float32).reshape(*maps.shape[:2], -1)
    channels, out = rows.shape[2] // maps.shape[2], np.empty_like(rows)
    row = np.empty((maps.shape[2] + len(taps[2]) - 1) * channels, np.float32)
    _blur(rows, taps, channels, np.empty_like(out[0]), row, out)
    return out.reshape(maps.shape)


def _taps(sigma: float) -> np.ndarray:
    reach = max(int(2.5 * sigma + 0.5), 1)
    taps = np.exp(-0.5 * np.square(np.arange(-reach, reach + 1) / sigma))
    return (taps / taps.sum()).astype(np.float32)


@kernel
def _blur(
    rows: np.ndarray,
    taps: tuple[np.ndarray, ...],
    channels: int,
    plane: np.ndarray,
    row: np.ndarray,
    out: np.ndarray,
) -> None:
    """All three axes, a plane at a time, so that the work stays in the processor's cache."""
    (nx, ny, length), (along_x, along_y, along_z) = rows.shape, taps
    margin = len(along_z) // 2 * channels
    middle, end = row[margin:], row[margin + length - channels :]
    for x in range(nx):
        for y in range(ny):
            target = plane[y]
            target[:] = 0
            for t, tap in enumerate(along_x):
                source = rows[min(max(x + t - len(along_x) // 2, 0), nx - 1), y]
                for i in range(length):
                    target[i] += tap * source[i]
        for y in range(ny):
            row[:] = 0
            for t, tap in enumerate(along_y):
                source = plane[min(max(y + t - len(along_y) // 2, 0), ny - 1)]
                for i in range(length):
                    middle[i] += tap * source[i]
            for i in range(margin):
                row[i], end[channels + i] = middle[i % channels], end[i % channels]
            target = out[x, y]
            target[:] = 0
            for t, tap in enumerate(along_z):
                source = row[t * channels :]
                for i in range(length):
                    target[i] += tap * source[i]
