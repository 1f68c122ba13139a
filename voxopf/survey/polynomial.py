"""Smooth fields over a coarse grid, as polynomials of degree 4 or less."""

import itertools

import numpy as np
from numpy.polynomial.legendre import legvander

DEGREE = 4
_POWERS = np.array(
    sorted((p for p in itertools.product(range(DEGREE + 1), repeat=3) if sum(p) <= DEGREE), key=sum)
)
DEGREES = _POWERS.sum(axis=1)
"""Of each term, ascending."""
_OVERSHOOT = 0.05
"""How far a log field may pass its range in the brain. Outside, a polynomial runs away."""


class Polynomial:
    """Legendre polynomials that span some ``cells``, given by their flat indices.

    ``terms`` (terms, cells) holds the value of each term at each of them.
    """

    def __init__(self, shape: tuple[int, ...], cells: np.ndarray) -> None:
        place = np.unravel_index(cells, shape)
        self._bases = [
            legvander(
                np.clip((np.arange(n) - at.min()) / max(np.ptp(at), 1) * 2 - 1, -1.1, 1.1), DEGREE
            )
            for n, at in zip(shape, place, strict=True)
        ]
        x, y, z = (basis.T.take(at, axis=1) for basis, at in zip(self._bases, place, strict=True))
        self.terms = np.empty((len(_POWERS), len(cells)))
        for term, (i, j, k) in zip(self.terms, _POWERS, strict=True):
            np.multiply(x[i] * y[j], z[k], out=term)

    def gain(self, coefficients: np.ndarray, overshoot: float = _OVERSHOOT) -> np.ndarray:
        """The exponential of a log field, over the whole grid, and about 1 at the cells."""
        field, coefficients = coefficients @ self.terms[: len(coefficients)], coefficients.copy()
        coefficients[0] -= field.mean()
        field -= field.mean()
        cube = np.zeros((DEGREE + 1,) * 3, np.float32)
        # Rounded, and summed without BLAS, whose last digits may follow its number of threads.
        cube[tuple(_POWERS[: len(coefficients)].T)] = coefficients.round(5)
        for basis in self._bases:
            cube = np.einsum("ijk,in->jkn", cube, np.ascontiguousarray(basis.T, np.float32))
        bounds = np.array([field.min() - overshoot, field.max() + overshoot]).round(3)
        return np.exp(cube.clip(*bounds.astype(np.float32)), order="C")
