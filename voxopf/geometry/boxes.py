"""A box of voxels is a tuple of three slices with explicit bounds."""

import itertools
from collections.abc import Callable, Iterable

import numpy as np

Box = tuple[slice, ...]


def between(low: Iterable[int], high: Iterable[int]) -> Box:
    return tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))


def whole(shape: Iterable[int]) -> Box:
    return tuple(slice(0, int(n)) for n in shape)


def corner(box: Box) -> np.ndarray:
    return np.array([s.start for s in box])


def size(box: Box) -> tuple[int, ...]:
    return tuple(s.stop - s.start for s in box)


def grow(box: Box, by: int | np.ndarray) -> Box:
    return between(corner(box) - by, corner(box) + size(box) + by)


def clip(box: Box, shape: Iterable[int]) -> Box:
    limit = list(shape)
    return between(np.clip(corner(box), 0, limit), np.clip(corner(box) + size(box), 0, limit))


def common(one: Box, other: Box) -> Box:
    """Return the intersection of two boxes, which is empty if they do not overlap."""
    return shift(clip(shift(one, -corner(other)), size(other)), corner(other))


def shift(box: Box, by: np.ndarray) -> Box:
    return between(corner(box) + by, corner(box) + size(box) + by)


def margins(inner: Box, outer: Box) -> list[tuple[int, int]]:
    """Return the widths that ``np.pad`` needs to bring ``inner`` up to ``outer``."""
    return [(i.start - o.start, o.stop - i.stop) for i, o in zip(inner, outer, strict=True)]


def padded(
    read: Callable[[Box], np.ndarray], shape: Iterable[int], box: Box, beyond: int = 0
) -> np.ndarray:
    """Return ``read(box)``, filled with ``beyond`` past the edges of a volume of this ``shape``."""
    if (within := clip(box, shape)) == box:
        return read(box)
    if not min(size(within)):
        return np.full(size(box), beyond, read(whole((1, 1, 1))).dtype)
    return np.pad(read(within), margins(within, box), constant_values=beyond)


def tiles(box: Box, edge: int | Iterable[int]) -> list[Box]:
    """Cover ``box`` with tiles, in a fixed order."""
    edges = [edge] * len(box) if isinstance(edge, int) else [int(e) for e in edge]
    spans = [
        [slice(at, min(at + e, s.stop)) for at in range(s.start, s.stop, e)]
        for s, e in zip(box, edges, strict=True)
    ]
    return list(itertools.product(*spans))


def around(mask: np.ndarray) -> Box:
    """Return the smallest box that holds every true voxel of a mask, which must have some."""
    rows = np.asarray(mask.any(axis=2))
    spans = [np.flatnonzero(hit) for hit in (rows.any(1), rows.any(0), mask.any(axis=(0, 1)))]
    return between([s[0] for s in spans], [s[-1] + 1 for s in spans])


def holds(box: Box, voxels: np.ndarray) -> np.ndarray:
    """Return which rows of ``voxels`` (n, 3) lie in ``box``."""
    offsets = voxels - corner(box)
    return ((offsets >= 0) & (offsets < size(box))).all(axis=1)


def nonzero(values: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return what ``np.nonzero`` does, but twenty times as fast where few voxels are set."""
    return np.unravel_index(np.flatnonzero(values != 0), values.shape)
