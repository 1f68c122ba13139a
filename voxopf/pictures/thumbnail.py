"""A scan's small picture, for the cohort's index page."""

import io

import numpy as np
from PIL import Image, ImageColor

from voxopf.labels import schemes
from voxopf.pictures.view import View

_HEIGHT, _OPACITY = 96, 0.5


def of(view: View) -> bytes:
    """Return a JPEG of three planes of the scan side by side, with the labels over them."""
    colours = np.array([(0, 0, 0), *map(ImageColor.getrgb, schemes.colours(view.names).values())])
    panels, middle = [], view.middle
    for axis in (2, 1, 0):
        scan, numbers = (a.take(middle[axis], axis).T[::-1] for a in (view.image, view.classes))
        grey, opacity = np.interp(scan, view.window, (0, 255)), _OPACITY * (numbers > 0)
        mixed = (grey * (1 - opacity))[..., None] + colours[numbers] * opacity[..., None]
        aspect = np.divide(*np.delete(view.zooms * view.image.shape, axis)).clip(0.2, 3)
        panel = Image.fromarray(mixed.astype(np.uint8))
        panels.append(np.asarray(panel.resize((round(aspect * _HEIGHT), _HEIGHT))))
    Image.fromarray(np.hstack(panels)).save(buffer := io.BytesIO(), "JPEG", quality=85)
    return buffer.getvalue()
