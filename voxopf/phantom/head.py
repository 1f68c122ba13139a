"""A procedural head, as nested surfaces. Lengths are in mm, in RAS coordinates about its middle."""

import numpy as np
from scipy import ndimage

from voxopf.geometry.interpolation import trilinear
from voxopf.model.training_phantom import covered, waves

EXTENT = np.array([181.0, 217.0, 181.0])
LAYERS = ("skin", "fat", "bone", "CSF", "GM", "WM")
"""From the outside in."""

_BELOW_SKULL = (-11.5, -9.0, -6.0)
"""Where skin, fat and bone begin, as depths below the skull's inner surface."""


def _ellipsoid(at: list[np.ndarray], centre: tuple[float, ...], radii: np.ndarray) -> np.ndarray:
    """About the depth below an ellipsoid's surface; negative outside."""
    scaled = [(a - c) / float(r) for a, c, r in zip(at, centre, radii, strict=True)]
    norm = np.sqrt(sum(s * s for s in scaled) + 1e-12)
    slope = np.sqrt(sum((s / float(r)) ** 2 for s, r in zip(scaled, radii, strict=True)) + 1e-15)
    return (1 - norm) * norm / slope


def _both(a: np.ndarray, b: np.ndarray, rounding: float) -> np.ndarray:
    """The intersection of two solids, with its edge rounded off."""
    overlap = np.maximum(rounding - np.abs(a - b), 0)
    return np.minimum(a, b) - overlap * overlap / (4 * rounding)


def _either(a: np.ndarray, b: np.ndarray, rounding: float) -> np.ndarray:
    return -_both(-a, -b, rounding)


class Head:
    """Holds the depth below three surfaces on a 1 mm grid, from which any finer one is read."""

    def __init__(self, rng: np.random.Generator) -> None:
        axes = [(np.arange(n) - (n - 1) / 2).astype(np.float32) for n in EXTENT]
        x, y, z = np.meshgrid(*axes, indexing="ij", sparse=True)
        side = np.abs(x)

        def solid(centre: tuple[float, ...], *radii: float, at: list | None = None) -> np.ndarray:
            return _ellipsoid(at or [side, y, z], centre, np.array(radii) * rng.uniform(0.96, 1.02))

        narrowed = [side * (1 + y / 900), y, z]
        cerebrum = _both(solid((0, 0, 10), 67, 87, 62, at=narrowed), z + 24, 12)
        cerebrum = _either(cerebrum, solid((40, 10, -20), 21, 40, 20), 8)
        cerebellum = solid((19, -46, -42), 30, 29, 20)
        stem = solid((0, -8, -42), 11, 12, 42)
        stem = _either(stem, solid((0, -28, -42), 8, 20, 8, at=[side + 0.6 * (y + 8), y, z]), 4)
        skull = _either(_either(cerebrum, cerebellum, 14), stem, 10) + 2.5

        depth = cerebrum - 17 - 3.5 * waves(axes, 45.0, rng)
        sulci = np.hypot(_from_folds(axes, rng), np.maximum(depth, 0))
        below_callosum = np.minimum(40 - np.abs(y), 30 - z).clip(0)
        sulci = np.minimum(sulci, np.hypot(x, below_callosum))
        pial = _both(cerebrum, sulci - 0.7 * np.exp(0.4 * waves(axes, 35.0, rng)), 2.5)
        white = pial - 3.0 * np.exp(0.13 * waves(axes, 30.0, rng))
        for nucleus in (solid((12, -12, 2), 9, 15, 9), solid((27, 9, 1), 6, 16, 10)):
            white = np.minimum(white, -nucleus)
        arched = [side - y * y / 130, y, z + y * y / 110]
        ventricles = solid((8, -4, 19), 6, 36, 7, at=arched)
        folia = np.abs(np.sin(np.arctan2(z + 38, -y - 22) * 9)) * np.hypot(z + 38, y + 22) / 9
        leaves = np.hypot(folia, np.maximum(cerebellum - 9, 0)) - 0.3
        lobe = np.minimum(np.minimum(cerebellum, leaves), -cerebrum - 1)
        pial = np.maximum(np.maximum(np.minimum(pial, -ventricles), lobe), stem)
        white = np.maximum(np.maximum(np.minimum(white, -ventricles), lobe - 3.2), stem)
        self._depths = [d.astype(np.float32) for d in (skull, pial, white)]

    def fractions(self, places: list[np.ndarray], width: float) -> np.ndarray:
        """Each layer's share (layers, x, y, z) of small voxels of ``width`` at ``places``."""
        cells = [np.clip(p + (n - 1) / 2, 0, n - 1) for p, n in zip(places, EXTENT, strict=True)]
        skull, pial, white = (trilinear(depth, cells) for depth in self._depths)
        depths = [*(skull - d for d in _BELOW_SKULL), skull, pial, white]
        within = np.stack([covered(depth, width) for depth in depths])
        for layer in range(1, len(within)):
            np.minimum(within[layer], within[layer - 1], out=within[layer])
            within[layer - 1] -= within[layer]
        return within


def _from_folds(axes: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """The distance to the zeros of a random field, drawn out along rays from the middle."""
    coarse = [axis[::2] for axis in axes]
    points = np.array(np.meshgrid(*coarse, indexing="ij"))
    reach = np.sqrt(sum((p / r) ** 2 for p, r in zip(points, (62, 80, 62), strict=True))) + 1e-6
    on_surface = points / reach**0.45 / 2 + (EXTENT[:, None, None, None] - 1) / 4
    field = ndimage.map_coordinates(waves(coarse, 27.0, rng, 24), on_surface, order=1)
    slope = np.sqrt(np.square(np.gradient(field, 2.0)).sum(axis=0))
    signed = field / (0.6 * slope + 0.4 * np.median(slope))
    return np.abs(trilinear(signed, [np.arange(len(axis)) / 2 for axis in axes]))
