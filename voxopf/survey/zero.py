"""Find a scan's true zero. A bias field multiplies, so any added constant must be removed first."""

from dataclasses import dataclass

import numpy as np

from voxopf.core.errors import log

_COMMON = 0.05
"""A value at the bottom of the range is a background if this share of the voxels have it."""
_APART, _FEWEST_SHADES = 1.5, 16
"""An extreme is a fill value if it is this many times any other of this many or more values."""
_NEGLIGIBLE = 0.02
"""An offset under this share of the intensity range is noise, or is harmless."""
_DARKEST_TISSUE = 0.15
"""Where the zero is lost, the darkest voxels are put this far above it, as a share of the range."""
_NEAR = 0.3
"""A background this share of the range below the darkest tissue is a fill value, not the zero."""
_LARGEST = 1e12
"""Larger values are scaled down, so that their squares fit a float32."""


@dataclass(frozen=True)
class Zero:
    """This correction sets the background's ``fills`` to 0, and shifts and scales other values."""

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

    def log_changes(self, title: str) -> None:
        if self.offset:
            log.info("%s: its zero is at %.4g, so that offset is removed", title, self.offset)
        for fill in filter(None, self.fills):
            log.info("%s: voxels of %.5g are taken for background", title, fill)


def find_zero(sample: np.ndarray) -> Zero | None:
    """Return the correction that a sample of a scan's values calls for, or None."""
    values = np.sort(sample[np.isfinite(sample)])
    fills = _find_overflows(values)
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
    span = high - floor
    offset = 0.0
    is_air = np.mean(values < floor + 0.1 * span) > 3 * _COMMON
    if is_flat and not has_zeros:  # The scan is stripped, and its background is not 0.
        fills.append(floor)
        # The background is also the zero, unless tissue lies far above it or already starts at 0.
        if low - floor < _NEAR * span and abs(low) > 2 * _NEGLIGIBLE * span:
            offset = floor
        elif low < -_NEGLIGIBLE * span:
            offset = low - _DARKEST_TISSUE * (high - low)
    # The scan is of a whole head, and its air does not lie at 0.
    elif is_air and abs(floor) > _NEGLIGIBLE * span and (not has_zeros or low < -0.1 * span):
        offset = floor
    elif np.quantile(values, 0.25) < -0.1 * span:  # The scan was z-scored within a mask.
        fills.append(0.0)
        offset = floor - _DARKEST_TISSUE * span
    # The scan is signed, so the air's intensity lies between those of the tissues.
    elif np.mean(values < -0.1 * span) > _COMMON / 2 * np.mean(np.abs(values) > 0.1 * span):
        offset = floor
        # If many values lie near 0, the zeros are noise and not background.
        has_zeros &= np.mean(np.abs(values) < _NEGLIGIBLE * span) < 3 * _COMMON
    scale = 2.0 ** -np.ceil(np.log2(span)) if span > _LARGEST else 1.0
    if has_zeros and offset:
        fills.append(0.0)
    return Zero(tuple(fills), offset, float(scale)) if fills or offset or scale != 1 else None


def _find_overflows(ascending: np.ndarray) -> list[float]:
    """Return extreme fill values, such as the 32767 that a converter leaves in the background."""
    shades, counts = np.unique(ascending, return_counts=True)
    if len(shades) < _FEWEST_SHADES:
        return []
    reach = _APART * float(np.abs(shades[1:-1]).max())
    return [float(shades[end]) for end in (0, -1) if abs(shades[end]) > reach and counts[end] > 5]
