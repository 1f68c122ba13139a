"""The cells of a thin mask as a list, so that work on them passes over the rest of the grid."""

import numpy as np

from voxopf.core.jit import kernel


class Cells:
    """Those of a mask, numbered in order. None may lie on the mask's edge.

    ``flat`` are their indices in a raveled array, and ``places`` (n, 3) their centres in mm.
    ``steps`` (6,) lead to a cell's face neighbours in such an array, and ``moves`` (6, 3) in mm.
    ``neighbours`` (n, 6) are those by number, or -1. ``numbers`` has each cell's on the grid.
    """

    def __init__(self, mask: np.ndarray, spacing: np.ndarray) -> None:
        self.flat, self.spacing = np.flatnonzero(mask), spacing
        strides = np.array([mask.shape[1] * mask.shape[2], mask.shape[2], 1])
        self.steps = np.r_[strides, -strides]
        self.moves = np.r_[np.diag(spacing), -np.diag(spacing)].astype(np.float32)
        self.places = np.empty((len(self.flat), 3), np.float32)
        self.neighbours = np.empty((len(self.flat), 6), np.int32)
        self.numbers = np.full(mask.shape, -1, np.int32)
        self.numbers.ravel()[self.flat] = np.arange(len(self.flat))
        _describe(
            self.flat, self.steps, spacing, self.numbers.ravel(), self.places, self.neighbours
        )

    def slopes(self, field: np.ndarray) -> np.ndarray:
        """A field's gradient (n, 3) at each cell, by the mm."""
        out = np.empty_like(self.places)
        _slopes(field.ravel(), self.flat, self.steps, self.spacing, out)
        return out

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        grid = np.zeros(self.numbers.shape, values.dtype)
        grid.ravel()[self.flat] = values
        return grid


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows (n, 3) of length 1, or 0."""
    return vectors / (np.sqrt(np.einsum("na,na->n", vectors, vectors)) + np.float32(1e-9))[:, None]


@kernel
def _slopes(
    field: np.ndarray, flat: np.ndarray, steps: np.ndarray, spacing: np.ndarray, out: np.ndarray
) -> None:
    for n in range(len(flat)):
        for axis in range(3):
            rise = field[flat[n] + steps[axis]] - field[flat[n] - steps[axis]]
            out[n, axis] = rise / (2 * spacing[axis])


@kernel
def _describe(
    flat: np.ndarray,
    steps: np.ndarray,
    spacing: np.ndarray,
    numbers: np.ndarray,
    places: np.ndarray,
    neighbours: np.ndarray,
) -> None:
    for n in range(len(flat)):
        rest = flat[n]
        for axis in range(3):
            index, rest = divmod(rest, steps[axis])
            places[n, axis] = index * spacing[axis]
        for face in range(6):
            neighbours[n, face] = numbers[flat[n] + steps[face]]
