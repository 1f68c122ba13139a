"""Fit the bias field, a polynomial in log intensity, together with a three-tissue mixture."""

from functools import partial
from operator import call

import numpy as np

from voxopf.core.parallel import Runner
from voxopf.survey.polynomial import DEGREE, DEGREES, Polynomial

_SAMPLES = 24_000
_ROUNDS = (1, 1, 2, 2, 3, 3, 4, 4, 4, 4, 4, 4)
"""Each round fits a polynomial of this degree. Starting low keeps it from fitting anatomy."""
_FIRST_QUANTILES = (0.01, 0.4, 0.88)
"""CSF, GM and WM typically lie at these quantiles of a T1 brain's intensities."""
_FIRST_SPREADS, _FIRST_SHARES = (0.3, 0.1, 0.07), (0.1, 0.45, 0.45)
"""The mixture starts from these values. In log intensity, a darker tissue has a wider spread."""
_OUTLIER_DENSITY = 0.02
"""A cell counts for little if the mixture's density at its intensity is below this value."""
_CLEARLY_BETTER = 0.12
"""The free fit is used if it gains this much log likelihood per cell. Mild fields gain 0.05."""


def flat_cells(image: np.ndarray, brain: np.ndarray, share: float = 0.5) -> np.ndarray:
    """Return flat indices of the cells with the weakest gradient, which hold pure tissue."""
    cells = np.flatnonzero(brain)
    cells = cells[:: max(len(cells) // int(_SAMPLES / share), 1)]
    values = image.ravel()
    indices = np.unravel_index(cells, image.shape)
    roughness = np.zeros(len(cells), np.float32)
    strides = (image.shape[1] * image.shape[2], image.shape[2], 1)
    for at, n, stride in zip(indices, image.shape, strides, strict=True):
        ahead, behind = values[cells + stride * (at < n - 1)], values[cells - stride * (at > 0)]
        roughness += np.square(ahead - behind)
    return cells[roughness <= np.quantile(roughness, share)]


def guess_tissue_means(image: np.ndarray, brain: np.ndarray) -> np.ndarray:
    """Return three rough means. All cells are used, since one tissue may dominate the flat ones."""
    values = image[brain]
    values = values[:: 1 + len(values) // _SAMPLES].astype(float)
    dark, middle, bright = np.quantile(values, _FIRST_QUANTILES)
    return np.array([dark, min(middle, dark + 0.75 * (bright - dark)), bright])


def fit_bias(image: np.ndarray, brain: np.ndarray, degree: int = 4) -> np.ndarray:
    """Return the multiplicative bias field over ``image``. Its mean in the brain is near 1."""
    return _fit_with_mixture(image, brain & (image > 0), degree, 0)[0]


def fit_any_bias(image: np.ndarray, brain: np.ndarray, runner: Runner) -> np.ndarray:
    """Return the bias field, even if it is too strong for ``fit_bias``, as with head coils or 7 T.

    Degrees 1 and 2 lose their penalty only for such a field, since a free fit also follows anatomy.
    """
    brain = brain & (image > 0)
    fits = (partial(_fit_with_mixture, image, brain, DEGREE, 0), partial(_fit_freely, image, brain))
    (cautious, cautious_fit), (free, free_fit) = runner.local().map("Fitting the bias", call, fits)
    return free if free_fit > cautious_fit + _CLEARLY_BETTER else cautious


def _fit_freely(image: np.ndarray, brain: np.ndarray) -> tuple[np.ndarray, float]:
    cells = flat_cells(image, brain, share=1.0)
    polynomial = Polynomial(image.shape, cells)
    logs = np.log(image.ravel()[cells], dtype=float)
    terms = polynomial.terms[DEGREES <= 2]
    weights = np.ones(len(cells))
    for _ in range(8):  # The fit favours bright cells, since dark ones gather at the surface.
        normal = (terms * weights) @ terms.T + 1e-6 * np.eye(len(terms))
        trend = np.linalg.solve(normal, terms @ (weights * logs))
        residual = logs - trend @ terms
        weights = np.where(residual > 0, 1, 0.1) / np.maximum(np.abs(residual), 0.03)
    rough = polynomial.gain(trend)
    rest, likelihood = _fit_with_mixture(image / rough, brain, DEGREE, 2)
    return rough * rest, likelihood


def _fit_with_mixture(
    image: np.ndarray, brain: np.ndarray, degree: int, free: int
) -> tuple[np.ndarray, float]:
    """Return the field and the log likelihood per cell. Degrees up to ``free`` have no penalty."""
    cells = flat_cells(image, brain)
    logs = np.log(image.ravel()[cells], dtype=np.float64)
    polynomial = Polynomial(image.shape, cells)
    means = np.log(guess_tissue_means(image, brain))[:, None]
    stiffness = np.where(free < DEGREES, DEGREES**2, 0)
    spread, weights = np.c_[list(_FIRST_SPREADS)], np.c_[list(_FIRST_SHARES)]
    field = np.zeros(len(cells))
    for order in [n for n in _ROUNDS if n <= degree]:
        residual = logs - field
        for _ in range(2):
            posterior = weights / spread * np.exp(-0.5 * np.square((residual - means) / spread))
            density = posterior.sum(axis=0) + _OUTLIER_DENSITY
            posterior /= density
            mass = posterior.sum(axis=1, keepdims=True) + 1e-9
            means = (posterior @ residual)[:, None] / mass
            scatter = (posterior * np.square(residual - means)).sum(axis=1, keepdims=True)
            spread = np.sqrt(scatter / mass + 1e-4)
            weights = mass / mass.sum()
        precision = posterior / np.square(spread)
        terms = polynomial.terms[: np.count_nonzero(order >= DEGREES)]
        scaled = terms * np.sqrt(precision.sum(axis=0))
        normal = scaled @ scaled.T
        # The penalty matters where tissues are broad, as in real scans. There a free polynomial
        # would bend to anatomy: cortex is darker than the deep nuclei.
        normal += np.diag(len(cells) * stiffness[: len(terms)] + 1e-6)
        coefficients = np.linalg.solve(normal, terms @ (precision * (logs - means)).sum(axis=0))
        field = coefficients @ terms
    return polynomial.gain(coefficients), float(np.log(density).mean())
