"""Where a scan's zero is. A bias field multiplies, so an added constant has to go first."""

from dataclasses import dataclass

import numpy as np

_COMMON = 0.05
"""A value that this share of the voxels have, at the bottom of the range, is a background."""
_APART, _FEWEST_SHADES = 1.5, 16
"""An extreme is a fill value if it is this many times any other, in a scan of many shades."""
_NEGLIGIBLE = 0.02
"""Of the range. An offset that small is noise, or harmless."""
_DARKEST_TISSUE = 0.15
"""Where the zero is lost, the darkest voxels are put this far above it, as a share of the range."""
_NEAR = 0.3
"""Of the range. A background further below the darkest tissue is a fill value, not the zero."""
_LARGEST = 1e12
"""Larger values are scaled down, so that their squares fit a float32."""


@dataclass(frozen=True)
class Zero:
    """``fills`` are values that mean "nothing here". ``offset`` is taken from all others."""

    fills: tuple[float, ...] = ()
    offset: float = 0.0
    scale: float = 1.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            values = values.astype(np.float32)
        shifted = (values - np.float32(self.offset)) * np.float32(self.scale)
        for fill in self.fills:
            shifted[values == np.float32(fill)] = 0
        return shifted


def find_zero(sample: np.ndarray) -> Zero | None:
    """From a sample of a scan's values. None if they can stay as they are."""
    values = np.sort(sample[np.isfinite(sample)])
    fills = _overflows(values)
    has_zeros = np.isin(values, [0, *fills]).mean() > _COMMON
    values = values[~np.isin(values, [0, *fills])]
    if len(values) < 100:
        return None
    floor = float(values[len(values) // 1000])
    is_flat = np.mean(values == floor) > _COMMON
    rest = values[values > floor] if is_flat else values
    if not len(rest):
        return None
    low, high = np.quantile(rest, [0.01, 0.99]).tolist()
    span, offset = high - floor, 0.0
    is_air = np.mean(values < floor + 0.1 * span) > 3 * _COMMON
    if is_flat and not has_zeros:  # Stripped, with a background that is not 0.
        fills.append(floor)
        # That is the zero too, unless the tissue lies far above it or starts at 0 by itself.
        if low - floor < _NEAR * span and abs(low) > 2 * _NEGLIGIBLE * span:
            offset = floor
        elif low < -_NEGLIGIBLE * span:
            offset = low - _DARKEST_TISSUE * (high - low)
    # A whole head whose air does not lie at 0.
    elif is_air and abs(floor) > _NEGLIGIBLE * span and (not has_zeros or low < -0.1 * span):
        offset = floor
    elif np.quantile(values, 0.25) < -0.1 * span:  # Z-scored within a mask.
        fills.append(0.0)
        offset = floor - _DARKEST_TISSUE * span
    # Signed: the air lies amid the tissues.
    elif np.mean(values < -0.1 * span) > _COMMON / 2 * np.mean(np.abs(values) > 0.1 * span):
        offset = floor
        has_zeros &= np.mean(np.abs(values) < _NEGLIGIBLE * span) < 3 * _COMMON  # Or it is noise.
    scale = 2.0 ** -np.ceil(np.log2(span)) if span > _LARGEST else 1.0
    if has_zeros:
        fills += [0.0] * bool(offset)
    return Zero(tuple(fills), offset, float(scale)) if fills or offset or scale != 1 else None


def _overflows(ascending: np.ndarray) -> list[float]:
    """Such as the 32767 that an overflowing converter leaves in the background."""
    shades, counts = np.unique(ascending, return_counts=True)
    if len(shades) < _FEWEST_SHADES:
        return []
    reach = _APART * float(np.abs(shades[1:-1]).max())
    return [float(shades[end]) for end in (0, -1) if abs(shades[end]) > reach and counts[end] > 5]
