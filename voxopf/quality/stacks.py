"""Slices as plain images: the stacks that a report scrolls through, and a scan's thumbnail."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from voxopf.core import boxes
from voxopf.io import schemes
from voxopf.quality.view import View

_MOST_SLICES = 48
_MARGIN_MM = 14
_THUMBNAIL_HEIGHT = 96
_PLANES = {"Axial": (2, "LR"), "Coronal": (1, "LR"), "Sagittal": (0, "PA")}


class Stack(NamedTuple):
    """Some ``slices``, one above the other, as a JPEG of the scan and a PNG of each overlay."""

    title: str
    sides: str
    slices: int
    aspect: float
    scan: bytes
    overlays: dict[str, bytes]


def _encoded(image: Image.Image, kind: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def _grey(view: View, values: np.ndarray) -> Image.Image:
    return Image.fromarray((255 * (values / view.white_point).clip(0, 1)).astype(np.uint8))


def _coloured(numbers: np.ndarray, names: tuple[str, ...]) -> Image.Image:
    colours = dict(enumerate(schemes.colours(names).values(), 1))
    image = Image.fromarray(numbers.clip(max=255).astype(np.uint8))
    image.putpalette([c for n in range(256) for c in ImageColor.getrgb(colours.get(n, "#999"))])
    return image


def _head(view: View) -> boxes.Box:
    margin = np.ceil(_MARGIN_MM / view.zooms).astype(int)
    return boxes.clip(boxes.grow(boxes.around(view.mask), margin), view.mask.shape)


def _upright(values: np.ndarray, axis: int, indices: np.ndarray) -> np.ndarray:
    """The slices one above the other, each with the top of the head, or its front, at the top."""
    return np.concatenate([values.take(index, axis).T[::-1] for index in indices])


def stacks(view: View) -> list[Stack]:
    box, layers = _head(view), {"Tissues": (view.classes, view.names)} | view.overlays
    made, brain = [], boxes.around(view.mask[box])
    for title, (axis, sides) in _PLANES.items():
        span = np.r_[brain[axis]]
        indices = span[:: -(-len(span) // _MOST_SLICES)]
        width, height = np.delete(view.zooms * boxes.size(box), axis)
        scan = _encoded(_grey(view, _upright(view.image[box], axis, indices)), "JPEG", quality=80)
        overlays = {
            name: _encoded(
                _coloured(_upright(numbers[box], axis, indices), names), "PNG", transparency=0
            )
            for name, (numbers, names) in layers.items()
        }
        made.append(Stack(title, sides, len(indices), float(width / height), scan, overlays))
    return made


def thumbnail(view: View) -> bytes:
    """Three planes side by side, with the labels over them, as a JPEG."""
    box, panels = _head(view), []
    for axis, _ in _PLANES.values():
        index = np.array([view.middle[axis] - box[axis].start])
        numbers = _upright(view.classes[box], axis, index)
        panel = _grey(view, _upright(view.image[box], axis, index)).convert("RGB")
        opacity = Image.fromarray((numbers > 0) * np.uint8(130))
        panel.paste(_coloured(numbers, view.names).convert("RGB"), mask=opacity)
        aspect = np.divide(*np.delete(view.zooms * boxes.size(box), axis)).clip(0.2, 3)
        panels.append(panel.resize((round(aspect * _THUMBNAIL_HEIGHT), _THUMBNAIL_HEIGHT)))
    return _encoded(
        Image.fromarray(np.hstack([np.asarray(panel) for panel in panels])), "JPEG", quality=85
    )
