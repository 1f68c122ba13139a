"""This module finds distances in mm, and connected components, on a coarse grid.

It does without scipy.ndimage, whose import would lengthen every default run.
"""

import numpy as np

from voxopf.core.jit import kernel


def squared_distance(targets: np.ndarray, spacing: np.ndarray, reach: float) -> np.ndarray:
    """Return the squared mm to the nearest true cell: exact up to ``reach``, and larger beyond."""
    field = (~targets).astype(np.float32, order="C")
    field *= np.float32((1.5 * reach) ** 2)
    nx, ny, nz = field.shape
    out = np.empty_like(field)
    layouts = ((1, nx, ny * nz), (nx, ny, nz), (nx * ny, nz, 1))
    for layout, step in zip(layouts, spacing, strict=True):
        flat = (layout[0], -1)
        _spread(field.reshape(flat), layout[2], float(step), int(reach / step), out.reshape(flat))
        field, out = out, field
    return field


@kernel
def _spread(field: np.ndarray, stride: int, step: float, cells: int, out: np.ndarray) -> None:
    """Run the distance transform along one axis, whose neighbours lie ``stride`` apart in a row."""
    for row in range(len(field)):
        source, target = field[row], out[row]
        for i in range(len(source)):
            target[i] = source[i]
        for k in range(1, min(cells, len(source) // stride - 1) + 1):
            squared_offset = np.float32((k * step) ** 2)
            later, shifted = source[k * stride :], target[k * stride :]
            for i in range(len(later)):
                target[i] = min(target[i], later[i] + squared_offset)
            for i in range(len(later)):
                shifted[i] = min(shifted[i], source[i] + squared_offset)


def dilate(mask: np.ndarray, spacing: np.ndarray, radius: float) -> np.ndarray:
    return squared_distance(mask, spacing, radius) <= radius**2


def erode(mask: np.ndarray, spacing: np.ndarray, radius: float) -> np.ndarray:
    return ~dilate(~mask, spacing, radius)


def depth(mask: np.ndarray, spacing: np.ndarray, reach: float) -> np.ndarray:
    """Return how many mm below the mask's surface each cell lies, up to ``reach``."""
    return np.sqrt(squared_distance(~mask, spacing, reach)).clip(max=reach)


def components(mask: np.ndarray) -> np.ndarray:
    """Number the face-connected parts from 1."""
    parts = -np.ascontiguousarray(np.pad(mask, 1), np.int32)
    steps = np.array([sign * n // parts.itemsize for n in parts.strides for sign in (-1, 1)])
    _number_components(parts.ravel(), steps, np.empty(parts.size, np.int32))
    return parts[1:-1, 1:-1, 1:-1]


@kernel
def _number_components(parts: np.ndarray, steps: np.ndarray, stack: np.ndarray) -> None:
    """Give a new number to each cell that is still -1, and flood its component with that number."""
    count = 0
    for first in range(len(parts)):
        if parts[first] < 0:
            count += 1
            parts[first], stack[0], top = count, first, 1
            while top:
                top -= 1
                cell = stack[top]
                for step in steps:
                    if parts[cell + step] < 0:
                        parts[cell + step], stack[top] = count, cell + step
                        top += 1


def main_parts(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return the largest component, and any large one not far below it, such as a hemisphere."""
    parts = components(mask)
    sizes = np.bincount(parts[mask], minlength=1)
    heights = np.bincount(parts[mask], np.nonzero(mask)[2] * spacing[2], 1) / sizes.clip(1)
    return mask & ((sizes >= 0.3 * sizes.max()) & (heights > heights[sizes.argmax()] - 20))[parts]


def fill_holes(mask: np.ndarray) -> np.ndarray:
    parts = components(np.pad(~mask, 1, constant_values=True))
    return parts[1:-1, 1:-1, 1:-1] != parts[0, 0, 0]
