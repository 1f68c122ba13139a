"""The cells of a thin mask are listed, so that work on them skips the rest of the grid."""

import numpy as np

from voxopf.core.jit import kernel


class MaskCells:
    """The cells of a mask are numbered in order. No cell may lie on the array's edge.

    ``flat`` (n,) indexes the cells in a raveled array; ``coordinates`` (n, 3) are centres in mm.
    ``steps`` (6,) lead to the face neighbours in such an array, and ``offsets`` (6, 3) do so in mm.
    ``neighbours`` (n, 6) and ``numbers`` (x, y, z) hold cells' numbers, or -1 outside the mask.
    """

    def __init__(self, mask: np.ndarray, spacing: np.ndarray) -> None:
        if any(mask.take([0, -1], axis).any() for axis in range(3)):
            raise ValueError("the mask touches its array's edge")
        self.flat = np.flatnonzero(mask)
        self.spacing = spacing
        strides = np.array([mask.shape[1] * mask.shape[2], mask.shape[2], 1])
        self.steps = np.r_[strides, -strides]
        self.offsets = np.r_[np.diag(spacing), -np.diag(spacing)].astype(np.float32)
        self.coordinates = np.empty((len(self.flat), 3), np.float32)
        self.neighbours = np.empty((len(self.flat), 6), np.int32)
        self.numbers = np.full(mask.shape, -1, np.int32)
        self.numbers.ravel()[self.flat] = np.arange(len(self.flat))
        _locate_cells(
            self.flat, self.steps, spacing, self.numbers.ravel(), self.coordinates, self.neighbours
        )

    def gradient(self, field: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return a field's gradient (n, 3) per mm, at all the cells or at some ``rows`` of them."""
        out = np.empty((len(flat := self.flat[rows]), 3), np.float32)
        _gradient(field.ravel(), flat, self.steps, self.spacing, out)
        return out

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        grid = np.zeros(self.numbers.shape, values.dtype)
        grid.ravel()[self.flat] = values
        return grid


def normalise(vectors: np.ndarray) -> np.ndarray:
    """Return the ``vectors`` (n, 3) scaled to length 1. A zero vector stays zero."""
    return vectors / (np.sqrt(np.einsum("na,na->n", vectors, vectors)) + np.float32(1e-9))[:, None]


@kernel
def _gradient(
    field: np.ndarray, flat: np.ndarray, steps: np.ndarray, spacing: np.ndarray, out: np.ndarray
) -> None:
    for n in range(len(flat)):
        for axis in range(3):
            difference = field[flat[n] + steps[axis]] - field[flat[n] - steps[axis]]
            out[n, axis] = difference / (2 * spacing[axis])


@kernel
def _locate_cells(
    flat: np.ndarray,
    steps: np.ndarray,
    spacing: np.ndarray,
    numbers: np.ndarray,
    coordinates: np.ndarray,
    neighbours: np.ndarray,
) -> None:
    for n in range(len(flat)):
        rest = flat[n]
        for axis in range(3):
            index, rest = divmod(rest, steps[axis])
            coordinates[n, axis] = index * spacing[axis]
        for face in range(6):
            neighbours[n, face] = numbers[flat[n] + steps[face]]
