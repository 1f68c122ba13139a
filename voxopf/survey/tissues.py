"""Measure a scan's three tissue means without labels."""

import math

import numpy as np

from voxopf.survey.bias import flat_cells, guess_tissue_means

_BINS, _ROUNDS = 160, 30
_FIRST_SPREAD, _FIRST_SHARES = 0.05, (0.05, 0.3, 0.35, 0.1, 0.2)
"""The mixture starts with this share of the range as spread, and these tissue and shelf weights."""
_LEAST_GAPS = (0, 0.02, 0.04)
"""The means are kept this far above the first, or the shelf between two would have no width."""
_WIDEST = 1.5
"""No tissue's variance may exceed this multiple of the two bright tissues' mean variance."""
_erf = np.vectorize(math.erf, otypes=[float])


def fit_tissue_means(image: np.ndarray, brain: np.ndarray, pure: np.ndarray) -> np.ndarray:
    """Return the intensities of the three pure tissues, in ascending order.

    The darkest and the brightest are measured in ``pure``, a part of the mask ``brain``. The fit
    has three Gaussians and, between each two, the flat shelf that partial volumes make in the
    histogram. Without the shelves every mean would be drawn towards its neighbour.
    """
    values = image.ravel()[flat_cells(image, pure)].astype(float)
    low, high = np.quantile(values, [0.0002, 0.999])
    span = max(high - low, 1e-3 * abs(high), 1e-30)
    counts, edges = np.histogram((values - low) / span, _BINS, (-0.05, 1.05))
    x = (edges[1:] + edges[:-1]) / 2
    start = guess_tissue_means(image, brain)
    means = ((start - low) / span).clip(0, 1)
    spread = np.full(3, _FIRST_SPREAD)
    weights = np.array(_FIRST_SHARES)
    for _ in range(_ROUNDS):
        means = _separate_means(means)
        z = (x - means[:, None]) / spread[:, None]
        steps = _erf(z / math.sqrt(2)) / 2
        peaks = np.exp(-z * z / 2) / (spread[:, None] * math.sqrt(2 * math.pi))
        shelves = (steps[:-1] - steps[1:]).clip(0) / np.diff(means)[:, None]
        posterior = weights[:, None] * np.vstack([peaks, shelves])
        posterior *= counts / (posterior.sum(axis=0) + 1e-3)
        mass = posterior.sum(axis=1) + 1e-6
        weights = mass / mass.sum()
        means = ((posterior[:3] * x).sum(axis=1) + 1e-6 * means) / mass[:3]
        variance = (posterior[:3] * np.square(x - means[:, None])).sum(axis=1) / mass[:3]
        # A dark class with few pure cells would otherwise widen and climb the shelf.
        spread = np.sqrt(
            np.minimum(variance, _WIDEST * np.average(variance[1:], weights=mass[1:3])) + 3e-5
        )
    dark, _, bright = low + span * _separate_means(means)
    # Cortex is too thin to have many flat cells, so take the median of all cells nearest its mean.
    middle = start[1]
    everywhere = image[brain]
    everywhere = np.sort(everywhere[:: 1 + len(everywhere) // 100_000])
    for _ in range(12):
        first, last = np.searchsorted(everywhere, [(dark + middle) / 2, (middle + bright) / 2])
        middle = everywhere[min((first + last) // 2, len(everywhere) - 1)]
    share = np.clip((middle - dark) / (bright - dark), 0.1, 0.9)
    return np.array([dark, dark + share * (bright - dark), bright])


def _separate_means(means: np.ndarray) -> np.ndarray:
    gaps = np.array(_LEAST_GAPS)
    return np.maximum.accumulate(means - gaps) + gaps


def brightest_is_deepest(values: np.ndarray, depths: np.ndarray, means: np.ndarray) -> bool:
    """Return whether the brightest tissue lies deepest, as in a T1 but not a T2, PD or FLAIR."""
    tissue = np.digitize(values, (means[1:] + means[:-1]) / 2)
    mean = np.bincount(tissue, depths, 3) / np.maximum(np.bincount(tissue, minlength=3), 1)
    return bool(mean[2] >= mean[:2].max())
