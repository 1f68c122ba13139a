"""Represent smooth fields over a coarse grid as polynomials of degree 4 or less."""

import itertools

import numpy as np
from numpy.polynomial.legendre import legvander

DEGREE = 4
_POWERS = np.array(
    sorted((p for p in itertools.product(range(DEGREE + 1), repeat=3) if sum(p) <= DEGREE), key=sum)
)
DEGREES = _POWERS.sum(axis=1)
"""This array holds the degree of each term, in ascending order."""
_OVERSHOOT = 0.05
"""A log field is clipped this far past its range in the brain, as a polynomial diverges outside."""


class Polynomial:
    """This basis of Legendre polynomials spans some ``cells``, given by their flat indices.

    ``terms`` (terms, cells) holds the value of each term at each of those cells.
    """

    def __init__(self, shape: tuple[int, ...], cells: np.ndarray) -> None:
        indices = np.unravel_index(cells, shape)
        self._bases = [
            legvander(
                np.clip((np.arange(n) - at.min()) / max(np.ptp(at), 1) * 2 - 1, -1.1, 1.1), DEGREE
            )
            for n, at in zip(shape, indices, strict=True)
        ]
        x, y, z = (basis.T.take(at, axis=1) for basis, at in zip(self._bases, indices, strict=True))
        self.terms = np.empty((len(_POWERS), len(cells)))
        for term, (i, j, k) in zip(self.terms, _POWERS, strict=True):
            np.multiply(x[i] * y[j], z[k], out=term)

    def gain(self, coefficients: np.ndarray, overshoot: float = _OVERSHOOT) -> np.ndarray:
        """Return the exponential of a log field over the whole grid. It is near 1 at the cells."""
        field = coefficients @ self.terms[: len(coefficients)]
        coefficients = coefficients.copy()
        coefficients[0] -= field.mean()
        field -= field.mean()
        cube = np.zeros((DEGREE + 1,) * 3, np.float32)
        # BLAS's last digits may vary with its thread count, so round the inputs and sum without it.
        cube[tuple(_POWERS[: len(coefficients)].T)] = coefficients.round(5)
        for basis in self._bases:
            cube = np.einsum("ijk,in->jkn", cube, np.ascontiguousarray(basis.T, np.float32))
        bounds = np.array([field.min() - overshoot, field.max() + overshoot]).round(3)
        return np.exp(cube.clip(*bounds.astype(np.float32)), order="C")
