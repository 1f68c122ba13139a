"""The bias field: a polynomial in log intensity, fitted together with a three-tissue mixture."""

import itertools

import numpy as np
from numpy.polynomial.legendre import legvander

_SAMPLES = 24_000
_ROUNDS = (1, 1, 2, 2, 3, 3, 4, 4, 4, 4, 4, 4)
"""The polynomial's degree in each round. Starting stiff keeps it from fitting anatomy."""
_FIRST_QUANTILES = (0.01, 0.4, 0.88)
"""Where CSF, GM and WM typically lie among a T1 brain's intensities."""
_FIRST_SPREADS, _FIRST_SHARES = (0.3, 0.1, 0.07), (0.1, 0.45, 0.45)
"""The mixture's start, in log intensity: the darker a tissue, the more its noise shows."""
_OUTLIER_DENSITY = 0.02
"""A cell that no tissue explains better than this counts for little."""
_OVERSHOOT = 0.05
"""How far the log field may pass its range in the brain. Outside, a polynomial runs away."""


def flat_cells(image: np.ndarray, brain: np.ndarray, share: float = 0.5) -> np.ndarray:
    """Flat indices of the brain's cells that differ least from their neighbours: pure tissue."""
    cells = np.flatnonzero(brain)
    cells = cells[:: max(len(cells) // int(_SAMPLES / share), 1)]
    values, place = image.ravel(), np.unravel_index(cells, image.shape)
    roughness = np.zeros(len(cells), np.float32)
    strides = (image.shape[1] * image.shape[2], image.shape[2], 1)
    for at, n, stride in zip(place, image.shape, strides, strict=True):
        ahead, behind = values[cells + stride * (at < n - 1)], values[cells - stride * (at > 0)]
        roughness += np.square(ahead - behind)
    return cells[roughness <= np.quantile(roughness, share)]


def first_guess(image: np.ndarray, brain: np.ndarray) -> np.ndarray:
    """Rough tissue means, from all cells: among the flat ones, one tissue may have a majority."""
    values = image[brain]
    values = values[:: 1 + len(values) // _SAMPLES].astype(float)
    dark, middle, bright = np.quantile(values, _FIRST_QUANTILES)
    return np.array([dark, min(middle, dark + 0.75 * (bright - dark)), bright])


def fit_bias(image: np.ndarray, brain: np.ndarray, degree: int = 4) -> np.ndarray:
    """The multiplicative field over the whole of ``image``, with a mean near 1 in the brain."""
    cells = flat_cells(image, brain & (image > 0))
    logs = np.log(image.ravel()[cells], dtype=np.float64)
    place = np.unravel_index(cells, image.shape)
    bases = [
        legvander(np.clip((np.arange(n) - at.min()) / max(np.ptp(at), 1) * 2 - 1, -1.1, 1.1), 4)
        for n, at in zip(image.shape, place, strict=True)
    ]
    powers = np.array(
        sorted((p for p in itertools.product(range(5), repeat=3) if sum(p) <= 4), key=sum)
    )
    along = [basis.T[:, at] for basis, at in zip(bases, place, strict=True)]
    design = np.array([along[0][i] * along[1][j] * along[2][k] for i, j, k in powers])
    means = np.log(first_guess(image, brain & (image > 0)))[:, None]
    spread, weights = np.c_[list(_FIRST_SPREADS)], np.c_[list(_FIRST_SHARES)]
    field = np.zeros(len(cells))
    for order in [n for n in _ROUNDS if n <= degree]:
        residual = logs - field
        for _ in range(2):
            belief = weights / spread * np.exp(-0.5 * np.square((residual - means) / spread))
            belief /= belief.sum(axis=0) + _OUTLIER_DENSITY
            mass = belief.sum(axis=1, keepdims=True) + 1e-9
            means = (belief @ residual)[:, None] / mass
            scatter = (belief * np.square(residual - means)).sum(axis=1, keepdims=True)
            spread, weights = np.sqrt(scatter / mass + 1e-4), mass / mass.sum()
        precision = belief / np.square(spread)
        terms = design[: np.count_nonzero(powers.sum(axis=1) <= order)]
        scaled = terms * np.sqrt(precision.sum(axis=0))
        normal = scaled @ scaled.T
        # The penalty matters where tissues are broad, as in real scans. There a free polynomial
        # would bend to anatomy: cortex is darker than the deep nuclei.
        normal += np.diag(len(cells) * powers.sum(axis=1)[: len(terms)] ** 2 + 1e-6)
        coefficients = np.linalg.solve(normal, terms @ (precision * (logs - means)).sum(axis=0))
        field = coefficients @ terms
    coefficients[0] -= field.mean()
    field -= field.mean()
    cube = np.zeros((5, 5, 5), np.float32)
    # Rounded, and summed without BLAS, whose last digits may follow its number of threads.
    cube[tuple(powers[: len(coefficients)].T)] = coefficients.round(5)
    for basis in bases:
        cube = np.einsum("ijk,in->jkn", cube, np.ascontiguousarray(basis.T, np.float32))
    bounds = (
        np.array([field.min() - _OVERSHOOT, field.max() + _OVERSHOOT]).round(3).astype(np.float32)
    )
    return np.exp(cube.clip(*bounds), order="C")
