"""The bias field: a polynomial in log intensity, fitted together with a three-tissue mixture."""

from functools import partial
from operator import call

import numpy as np

from voxopf.core.parallel import Runner
from voxopf.survey.polynomial import DEGREE, DEGREES, Polynomial

_SAMPLES = 24_000
_ROUNDS = (1, 1, 2, 2, 3, 3, 4, 4, 4, 4, 4, 4)
"""The polynomial's degree in each round. Starting stiff keeps it from fitting anatomy."""
_FIRST_QUANTILES = (0.01, 0.4, 0.88)
"""Where CSF, GM and WM typically lie among a T1 brain's intensities."""
_FIRST_SPREADS, _FIRST_SHARES = (0.3, 0.1, 0.07), (0.1, 0.45, 0.45)
"""The mixture's start, in log intensity: the darker a tissue, the more its noise shows."""
_OUTLIER_DENSITY = 0.02
"""A cell that no tissue explains better than this counts for little."""
_CLEARLY_BETTER = 0.12
"""The gain in log likelihood a cell at which the free fit takes over. Mild fields give .05."""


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
    return _fit(image, brain & (image > 0), degree, 0)[0]


def fit_any_bias(image: np.ndarray, brain: np.ndarray, runner: Runner) -> np.ndarray:
    """The same, unless the field is too strong for it, as with head coils and at 7 T.

    Then degrees 1 and 2 go free. That is not the rule, as a free fit also bends to anatomy.
    """
    brain = brain & (image > 0)
    fits = (partial(_fit, image, brain, DEGREE, 0), partial(_fit_freely, image, brain))
    (cautious, its_fit), (free, free_fit) = runner.local().map("Fitting the bias", call, fits)
    return free if free_fit > its_fit + _CLEARLY_BETTER else cautious


def _fit_freely(image: np.ndarray, brain: np.ndarray) -> tuple[np.ndarray, float]:
    cells = flat_cells(image, brain, share=1.0)
    polynomial, logs = Polynomial(image.shape, cells), np.log(image.ravel()[cells], dtype=float)
    terms, weights = polynomial.terms[DEGREES <= 2], np.ones(len(cells))
    for _ in range(8):  # Leans on the brighter cells, since dark ones gather at the surface.
        normal = (terms * weights) @ terms.T + 1e-6 * np.eye(len(terms))
        trend = np.linalg.solve(normal, terms @ (weights * logs))
        residual = logs - trend @ terms
        weights = np.where(residual > 0, 1, 0.1) / np.maximum(np.abs(residual), 0.03)
    rough = polynomial.gain(trend)
    rest, likelihood = _fit(image / rough, brain, DEGREE, 2)
    return rough * rest, likelihood


def _fit(image: np.ndarray, brain: np.ndarray, degree: int, free: int) -> tuple[np.ndarray, float]:
    """The field, and the mixture's log likelihood a cell. Degrees up to ``free`` go unchecked."""
    cells = flat_cells(image, brain)
    logs = np.log(image.ravel()[cells], dtype=np.float64)
    polynomial = Polynomial(image.shape, cells)
    means = np.log(first_guess(image, brain))[:, None]
    stiffness = np.where(free < DEGREES, DEGREES**2, 0)
    spread, weights = np.c_[list(_FIRST_SPREADS)], np.c_[list(_FIRST_SHARES)]
    field = np.zeros(len(cells))
    for order in [n for n in _ROUNDS if n <= degree]:
        residual = logs - field
        for _ in range(2):
            belief = weights / spread * np.exp(-0.5 * np.square((residual - means) / spread))
            belief /= (density := belief.sum(axis=0) + _OUTLIER_DENSITY)
            mass = belief.sum(axis=1, keepdims=True) + 1e-9
            means = (belief @ residual)[:, None] / mass
            scatter = (belief * np.square(residual - means)).sum(axis=1, keepdims=True)
            spread, weights = np.sqrt(scatter / mass + 1e-4), mass / mass.sum()
        precision = belief / np.square(spread)
        terms = polynomial.terms[: np.count_nonzero(order >= DEGREES)]
        scaled = terms * np.sqrt(precision.sum(axis=0))
        normal = scaled @ scaled.T
        # The penalty matters where tissues are broad, as in real scans. There a free polynomial
        # would bend to anatomy: cortex is darker than the deep nuclei.
        normal += np.diag(len(cells) * stiffness[: len(terms)] + 1e-6)
        coefficients = np.linalg.solve(normal, terms @ (precision * (logs - means)).sum(axis=0))
        field = coefficients @ terms
    return polynomial.gain(coefficients), float(np.log(density).mean())
