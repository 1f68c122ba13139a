"""The survey's coarse grid: a reduced copy of the scan, and smooth fields read back from it."""

import zlib
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from voxopf import boxes
from voxopf.boxes import Box
from voxopf.errors import VoxopfError
from voxopf.io.volume import Volume
from voxopf.jit import kernel
from voxopf.parallel import Runner

_TILE = 120
"""Not a power of two, whose strides would make changing the axis order thrash the cache."""
_STRAY = 3
"""A plane with this few non-zero voxels does not count towards the head's extent."""


class Region(Protocol):
    """A set of voxels, asked for box by box."""

    def inside(self, box: Box, values: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Lattice:
    """Cells of ``step`` voxels, starting at the head's own corner so that padding is immaterial."""

    origin: np.ndarray
    step: np.ndarray
    shape: tuple[int, ...]
    spacing: np.ndarray

    def voxels(self, cells: Box) -> Box:
        low = self.origin + boxes.corner(cells) * self.step
        return boxes.between(low, low + boxes.size(cells) * self.step)

    def crop(self, cells: Box) -> "Lattice":
        origin = boxes.corner(self.voxels(cells))
        return Lattice(origin, self.step, boxes.size(cells), self.spacing)

    def places(self, voxels: list[np.ndarray]) -> list[np.ndarray]:
        """Indices of voxels along each axis, as coordinates among the cells."""
        axes = zip(voxels, self.origin, self.step, self.shape, strict=True)
        return [np.clip((at - origin + 0.5) / step - 0.5, 0, n - 1) for at, origin, step, n in axes]

    def interpolate(self, field: np.ndarray, box: Box) -> np.ndarray:
        """A float32 field on the lattice at the voxels of ``box``; constant past its edges."""
        return trilinear(field, self.places([np.arange(s.start, s.stop) for s in box]))


def trilinear(field: np.ndarray, places: list[np.ndarray]) -> np.ndarray:
    """``field`` at every combination of the ascending, in-range coordinates in ``places``."""
    out = np.empty([len(p) for p in places], np.float32)
    below = [p.astype(np.uint32) for p in places]
    parts = [(p - b).astype(np.float32) for p, b in zip(places, below, strict=True)]
    row = np.zeros(field.shape[2] + 1, np.float32)
    _trilinear(np.ascontiguousarray(field, np.float32), tuple(below), tuple(parts), row, out)
    return out


@kernel
def _trilinear(
    field: np.ndarray,
    below: tuple[np.ndarray, ...],
    parts: tuple[np.ndarray, ...],
    row: np.ndarray,
    out: np.ndarray,
) -> None:
    (xs, ys, zs), (us, vs, ws) = below, parts
    for i in range(len(xs)):
        x0, x1, u = xs[i], min(xs[i] + 1, field.shape[0] - 1), us[i]
        for j in range(len(ys)):
            y0, y1, v = ys[j], min(ys[j] + 1, field.shape[1] - 1), vs[j]
            for z in range(field.shape[2]):
                near = field[x0, y0, z] + v * (field[x0, y1, z] - field[x0, y0, z])
                far = field[x1, y0, z] + v * (field[x1, y1, z] - field[x1, y0, z])
                row[z] = near + u * (far - near)
            for k in range(len(zs)):
                low = row[zs[k]]
                out[i, j, k] = low + ws[k] * (row[zs[k] + np.uint32(1)] - low)


def _census(volume: Volume, box: Box) -> tuple[list[np.ndarray], int, float, float, int]:
    values = volume.raw(box)
    finite = np.isfinite(values) if values.dtype.kind == "f" else None
    if finite is not None:
        values = np.where(finite, values, 0)
    signal = (values != 0).view(np.uint8)
    rows, columns = signal.sum(2, np.uint8), signal.sum(0, np.uint8)  # A tile is under 256 wide.
    bad = 0 if finite is None else finite.size - np.count_nonzero(finite)
    excerpt = zlib.crc32(values[::5, ::5, ::5].astype(np.float32).tobytes())
    return [rows.sum(1), rows.sum(0), columns.sum(0)], bad, values.min(), values.max(), excerpt


def anchor(volume: Volume, runner: Runner) -> tuple[Lattice, int, int]:
    """Lay cells of about 2 mm over the non-zero voxels.

    Also returns how many voxels are not finite, and a checksum by which to know the scan again.
    """
    shape, zooms = volume.grid.shape, volume.grid.zooms
    tiles = boxes.tiles(boxes.whole(shape), _TILE)
    planes, bad, least, most, excerpts = zip(
        *runner.map("Reading", partial(_census, volume), tiles), strict=True
    )
    if min(least) == max(most):
        raise VoxopfError(f"{volume.title}: the image is constant; give a T1 scan")
    spans = []
    for axis, n in enumerate(shape):
        counts = np.zeros(n)
        for tile, found in zip(tiles, planes, strict=True):
            counts[tile[axis]] += found[axis]
        spans.append(np.flatnonzero(counts > (_STRAY if counts.max() > 30 * _STRAY else 0)))
    origin = np.array([span[0] for span in spans])
    extent = np.array([span[-1] + 1 for span in spans]) - origin
    longest = (extent * zooms).max()
    step = np.rint(np.clip(2.0, longest / 160, longest / 70) / zooms).clip(1, extent).astype(int)
    lattice = Lattice(origin, step, tuple(int(n) for n in -(-extent // step)), step * zooms)
    return lattice, sum(bad), zlib.crc32(np.array(excerpts).tobytes())


def _reduce_tile(
    volume: Volume, region: Region, lattice: Lattice, cells: Box
) -> tuple[np.ndarray, np.ndarray]:
    box = boxes.clip(lattice.voxels(cells), volume.grid.shape)
    values = volume.read(box)
    totals, counts = np.zeros(boxes.size(cells)), np.zeros(boxes.size(cells), np.float32)
    _block_sums(values, region.inside(box, values), lattice.step, totals, counts)
    return (totals / np.maximum(counts, 1)).astype(np.float32), counts / float(lattice.step.prod())


@kernel
def _block_sums(
    values: np.ndarray, inside: np.ndarray, step: np.ndarray, totals: np.ndarray, counts: np.ndarray
) -> None:
    cell = (np.arange(values.shape[2]) // step[2]).astype(np.uint32)
    for x in range(values.shape[0]):
        for y in range(values.shape[1]):
            i, j = x // step[0], y // step[1]
            for z in range(values.shape[2]):
                if inside[x, y, z]:
                    totals[i, j, cell[z]] += values[x, y, z]
                    counts[i, j, cell[z]] += 1


def reduce(
    volume: Volume, region: Region, lattice: Lattice, runner: Runner
) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the mean of its voxels in ``region``, and their share of the cell."""
    tiles = boxes.tiles(boxes.whole(lattice.shape), np.maximum(_TILE // lattice.step, 1))
    means, shares = np.empty((2, *lattice.shape), np.float32)
    found = runner.map("Surveying", partial(_reduce_tile, volume, region, lattice), tiles)
    for tile, (mean, share) in zip(tiles, found, strict=True):
        means[tile], shares[tile] = mean, share
    return means, shares
