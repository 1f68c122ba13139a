"""This module evens out what differs between aligned images, but is no change of the brain."""

from collections.abc import Sequence

import numpy as np

from voxopf.geometry.blur import quick_blur
from voxopf.geometry.interpolation import trilinear

_BIAS_MM, _STEP = 10.0, 2
_FLAT, _BRIGHT = 0.06, 0.55
"""A cell is flat if it changes by less than this a mm. Only bright cells show a bias field."""
_LEVELS = np.arange(0.25, 1.4, 0.15)
_FEWEST_CELLS = 60
_ROUNDS, _MOST = 8, 0.05
"""The field is fitted in this many rounds, in each of which a cell can ask for this much."""


def match_intensities(
    images: Sequence[np.ndarray], inside: np.ndarray, size: float
) -> list[np.ndarray]:
    """Return the images, of cells ``size`` mm wide, with their mean's bias field and contrast.

    Only flat places say what those are, because a border may have moved.
    """
    every = (slice(None, None, _STEP),) * 3
    mean = np.mean(images, axis=0)
    squares = sum(np.square(own[every]) for own in np.gradient(quick_blur(mean, 0.7), size))
    slope, level, is_inside = np.sqrt(squares), mean[every], inside[every]
    weights = ((is_inside & (level > _BRIGHT)) * np.exp(-np.square(slope / _FLAT))).astype(
        np.float32
    )
    sigma = _BIAS_MM / (size * _STEP)
    totals = quick_blur(weights, sigma) + 1e-3
    axes = [
        np.minimum(np.arange(n) / _STEP, m - 1)
        for n, m in zip(mean.shape, level.shape, strict=True)
    ]
    logs = [np.log(image[every].clip(0.1)) for image in images]
    even = []
    for image, own in zip(images, logs, strict=True):
        ratio, field = own - np.mean(logs, axis=0), np.zeros_like(own)
        for _ in range(_ROUNDS):  # One blur alone would flatten the field towards the brain's edge.
            field += quick_blur(weights * (ratio - field).clip(-_MOST, _MOST), sigma) / totals
        even.append(image * trilinear(np.exp(-field), axes))
    bands: dict[float, np.ndarray] = {}
    for centre in _LEVELS:
        if (band := is_inside & (np.abs(level - centre) < 0.075)).any():
            flat = band & (slope < min(np.quantile(slope[band], 0.1), 0.02))
            bands |= {centre: flat} if flat.sum() > _FEWEST_CELLS else {}
    level = np.mean([image[every] for image in even], axis=0)
    for image in even if bands else ():
        gaps = [np.median((image[every] - level)[flat]) for flat in bands.values()]
        image -= np.interp(image, [*bands], gaps).astype(np.float32)
    return even
