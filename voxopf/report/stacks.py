"""What a report's viewer shows: some slices of each plane, at the scan's own resolution.

A page holds a fixed number of pixels, so a finer scan gets fewer slices.
"""

import io
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.io.volume import Volume
from voxopf.labels import schemes
from voxopf.pictures import view as views
from voxopf.pictures.view import View
from voxopf.results.maps import LABELS
from voxopf.results.result import Result

_PLANES = {"Axial": (2, "LR"), "Coronal": (1, "LR"), "Sagittal": (0, "PA")}
_PIXELS, _MOST_EDGE = 2_200_000, 768
"""These limit the pixels in all slices of one plane, and along the edge of one slice."""
_MOST_SLICES = 80
_JPEG_BYTES, _QUALITIES = 330_000, (92, 85, 75, 60, 40)
_TILE = 128


class Stack(NamedTuple):
    """One plane's slices, stacked vertically, each with the head's top or front at the top.

    ``scan`` is a JPEG. ``labels`` is deflated, and holds each pixel's index into the viewer's
    ``combinations``: all the low bytes, then all the high ones. A pixel's world coordinates are its
    slice's entry in ``corners``, plus ``across`` for each column and ``down`` for each row.
    """

    title: str
    sides: str
    axis: int
    width: int
    height: int
    corners: list[list[float]]
    across: list[float]
    down: list[float]
    scan: bytes
    labels: bytes


class Viewer(NamedTuple):
    """The data of a report's viewer. ``layers`` has each overlay's class names and colours. Each of
    the ``combinations`` has a class number for each layer, counted from 1, or 0 for none."""

    layers: dict[str, list[tuple[str, str]]]
    combinations: list[list[int]]
    stacks: list[dict[str, object]]


class _Cut(NamedTuple):
    """The voxels of one stack, by their indices along each axis."""

    axis: int
    indices: list[np.ndarray]

    @classmethod
    def of(cls, view: View, axis: int) -> "_Cut":
        indices = [np.r_[s][:: -(-(s.stop - s.start) // _MOST_EDGE)] for s in view.box]
        brain = boxes.around(view.mask)[axis]
        span = np.arange(brain.start * view.step[axis], (brain.stop - 1) * view.step[axis] + 1)
        fitting = min(_PIXELS // np.delete([*map(len, indices)], axis).prod(), _MOST_SLICES)
        indices[axis] = view.box[axis].start + span[:: -(-len(span) // fitting)]
        return cls(axis, indices)


def _read_slices(read: Callable[[Box], np.ndarray], box: Box, cuts: list[_Cut]) -> list[np.ndarray]:
    """Return each cut's slices as (n, height, width). The map is read once, a tile at a time."""
    dtype = read(boxes.whole((1, 1, 1))).dtype
    found = [np.zeros([*map(len, cut.indices)], dtype) for cut in cuts]
    for tile in boxes.tiles(box, _TILE):
        values = read(tile)
        for out, cut in zip(found, cuts, strict=True):
            pairs = [*zip(cut.indices, tile, strict=True)]
            part = tuple(slice(*np.searchsorted(at, (s.start, s.stop))) for at, s in pairs)
            out[part] = values[
                np.ix_(*(at[p] - s.start for (at, s), p in zip(pairs, part, strict=True)))
            ]
    return [
        np.moveaxis(values, cut.axis, 0).transpose(0, 2, 1)[:, ::-1]
        for values, cut in zip(found, cuts, strict=True)
    ]


def _encode_jpeg(slices: np.ndarray, window: tuple[float, float]) -> bytes:
    """Return the slices as one JPEG, at the best quality that fits in ``_JPEG_BYTES``."""
    grey = (np.nan_to_num(slices) - window[0]) * (255 / max(window[1] - window[0], 1e-30))
    image = Image.fromarray(grey.clip(0, 255).astype(np.uint8).reshape(-1, slices.shape[2]))
    for quality in _QUALITIES:
        image.save(buffer := io.BytesIO(), "JPEG", quality=quality, optimize=True)
        if buffer.tell() < _JPEG_BYTES:
            break
    return buffer.getvalue()


def _stack(title: str, cut: _Cut, affine: np.ndarray, scan: bytes, rows: np.ndarray) -> Stack:
    x, y = np.delete(range(3), cut.axis)
    corners = np.ones((len(cut.indices[cut.axis]), 4))
    corners[:, cut.axis] = cut.indices[cut.axis]
    corners[:, x], corners[:, y] = cut.indices[x][0], cut.indices[y][-1]
    across, up = (affine[:3, n] * max(np.ptp(cut.indices[n][:2]), 1) for n in (x, y))
    return Stack(
        title=title,
        sides=_PLANES[title][1],
        axis=cut.axis,
        width=len(cut.indices[x]),
        height=len(cut.indices[y]),
        corners=(corners @ affine[:3].T).round(2).tolist(),
        across=across.tolist(),
        down=(-up).tolist(),
        scan=scan,
        labels=zlib.compress(rows.view(np.uint8).reshape(-1, 2).T.tobytes()),
    )


def viewer(result: Result, scan: Volume, view: View) -> Viewer:
    grid, cuts = result.grid, [_Cut.of(view, axis) for axis, _ in _PLANES.values()]
    tissues = views.numbered(result.maps[LABELS], result.classes, view.names, grid)
    layers = {"Tissues": tissues} | {k.title: m for k, m in views.overlays(result.maps).items()}
    scans = _read_slices(scan.read, view.box, cuts)
    rows, combinations = np.zeros(sum(own.size for own in scans), int), np.zeros((1, 0), int)
    for layer in layers.values():
        numbers = np.concatenate([a.ravel() for a in _read_slices(layer.classes, view.box, cuts)])
        rows = rows * (count := len(layer.names) + 1) + numbers
        is_used = np.bincount(rows) > 0
        earlier, own = np.divmod(np.flatnonzero(is_used), count)
        rows, combinations = (is_used.cumsum() - 1)[rows], np.c_[combinations[earlier], own]
    parts = np.split(rows.astype("<u2"), np.cumsum([own.size for own in scans])[:-1])
    stacks = [
        _stack(title, cut, grid.affine, _encode_jpeg(own, view.window), part)._asdict()
        for title, cut, own, part in zip(_PLANES, cuts, scans, parts, strict=True)
    ]
    colours = {"Tissues": [*schemes.colours(view.names).items()]}
    colours |= {title: [*own.items()] for title, (_, own) in view.overlays.items()}
    return Viewer(colours, combinations.tolist(), stacks)
