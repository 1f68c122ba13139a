"""All resampling goes through this module. It reads an image a box at a time, by a transform."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.interpolation import sample, sample_cubic, sample_nearest
from voxopf.geometry.transforms import Transform, voxel_indices

Interpolation = Literal["nearest", "linear", "cubic"]

_MOST_VOXELS = 2**24
"""No more voxels than this are read at once. A box that needs more is split."""
_MOST_POINTS = 2**21
"""No more points than this are transformed at once."""


def resample(
    read: Callable[[Box], np.ndarray],
    shape: tuple[int, ...],
    to_source: Transform,
    box: Box,
    interpolation: Interpolation,
    beyond: float = 0,
) -> np.ndarray:
    """Return a ``box`` of the target's voxels, taken from a source image of this ``shape``.

    ``read`` returns a box of the source, and ``to_source`` takes the target's voxel indices to the
    source's. The result is ``beyond`` outside the source, and does not depend on how boxes are cut.
    Nearest values keep the source's type. Linear ones are NaN where most weight is missing.
    """
    count = math.prod(boxes.size(box))
    if count <= _MOST_POINTS:
        coordinates = to_source(voxel_indices(box)).reshape(-1, 3)
        needed = _box_around(coordinates, shape)
        if math.prod(boxes.size(needed)) <= _MOST_VOXELS:
            values = _SAMPLERS[interpolation](read(needed), boxes.corner(needed), coordinates)
            if beyond:
                values[
                    ((coordinates <= -0.5) | (coordinates >= np.subtract(shape, 0.5))).any(axis=1)
                ] = beyond
            return values.reshape(boxes.size(box))
    axis = int(np.argmax(boxes.size(box)))
    edges = [-(-n // 2) if i == axis else n for i, n in enumerate(boxes.size(box))]
    halves = boxes.tiles(box, edges)
    return np.concatenate(
        [resample(read, shape, to_source, h, interpolation, beyond) for h in halves], axis
    )


def _box_around(coordinates: np.ndarray, shape: tuple[int, ...]) -> Box:
    """Return the source's voxels that these points need. The box holds at least one voxel."""
    if not len(coordinates):
        return boxes.whole((1, 1, 1))
    low = np.floor([column.min() for column in coordinates.T]) - 1
    high = np.floor([column.max() for column in coordinates.T]) + 3
    low = np.clip(low, 0, np.subtract(shape, 1))
    return boxes.between(low, np.clip(high, low + 1, shape))


def _sample_linear(values: np.ndarray, origin: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    coordinates = coordinates - origin.astype(np.float32)
    is_inside = ((coordinates > -0.5) & (coordinates < np.subtract(values.shape, 0.5))).all(axis=1)
    if (is_finite := np.isfinite(values)).all():
        found = sample(np.ascontiguousarray(values, np.float32)[..., None], coordinates)[:, 0]
    else:
        fields = np.stack([np.where(is_finite, values, 0), is_finite], axis=-1)
        sums, weights = sample(np.ascontiguousarray(fields, np.float32), coordinates).T
        found = np.divide(sums, weights, out=np.full_like(sums, np.nan), where=weights >= 0.5)
    return np.where(is_inside, found, np.float32(0))


def _sample_cubic(values: np.ndarray, origin: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    return sample_cubic(np.nan_to_num(values, posinf=0, neginf=0), origin, coordinates)


_SAMPLERS = {"nearest": sample_nearest, "linear": _sample_linear, "cubic": _sample_cubic}
