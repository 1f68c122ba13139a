"""The procedural head is made of nested surfaces, in RAS coordinates in mm from its middle."""

import numpy as np
from scipy import ndimage

from voxopf.geometry.interpolation import trilinear
from voxopf.model.training_phantom import covered, waves

EXTENT = np.array([181.0, 217.0, 181.0])
LAYERS = ("skin", "fat", "bone", "CSF", "GM", "WM")
"""The layers are listed from the outside in."""

_BELOW_SKULL = (-11.5, -9.0, -6.0)
"""Skin, fat and bone begin at these depths in mm below the skull's inner surface."""


def _ellipsoid(at: list[np.ndarray], centre: tuple[float, ...], radii: np.ndarray) -> np.ndarray:
    """Return the approximate depth below an ellipsoid's surface, which is negative outside."""
    scaled = [(a - c) / float(r) for a, c, r in zip(at, centre, radii, strict=True)]
    norm = np.sqrt(sum(s * s for s in scaled) + 1e-12)
    gradient = np.sqrt(sum((s / float(r)) ** 2 for s, r in zip(scaled, radii, strict=True)) + 1e-15)
    return (1 - norm) * norm / gradient


def _intersect(a: np.ndarray, b: np.ndarray, rounding: float) -> np.ndarray:
    """Return the depth in the intersection of two solids, with its edge rounded off."""
    overlap = np.maximum(rounding - np.abs(a - b), 0)
    return np.minimum(a, b) - overlap * overlap / (4 * rounding)


def _unite(a: np.ndarray, b: np.ndarray, rounding: float) -> np.ndarray:
    return -_intersect(-a, -b, rounding)


class Head:
    """A head holds the depths below the skull, pial and white surfaces, on a 1 mm grid."""

    def __init__(self, rng: np.random.Generator) -> None:
        axes = [(np.arange(n) - (n - 1) / 2).astype(np.float32) for n in EXTENT]
        x, y, z = np.meshgrid(*axes, indexing="ij", sparse=True)
        side = np.abs(x)

        def solid(centre: tuple[float, ...], *radii: float, at: list | None = None) -> np.ndarray:
            return _ellipsoid(at or [side, y, z], centre, np.array(radii) * rng.uniform(0.96, 1.02))

        narrowed = [side * (1 + y / 900), y, z]
        cerebrum = _intersect(solid((0, 0, 10), 67, 87, 62, at=narrowed), z + 24, 12)
        cerebrum = _unite(cerebrum, solid((40, 10, -20), 21, 40, 20), 8)
        cerebellum = solid((19, -46, -42), 30, 29, 20)
        stem = solid((0, -8, -42), 11, 12, 42)
        stem = _unite(stem, solid((0, -28, -42), 8, 20, 8, at=[side + 0.6 * (y + 8), y, z]), 4)
        skull = _unite(_unite(cerebrum, cerebellum, 14), stem, 10) + 2.5

        depth = cerebrum - 17 - 3.5 * waves(axes, 45.0, rng)
        sulci = np.hypot(_distance_to_folds(axes, rng), np.maximum(depth, 0))
        below_callosum = np.minimum(40 - np.abs(y), 30 - z).clip(0)
        sulci = np.minimum(sulci, np.hypot(x, below_callosum))
        pial = _intersect(cerebrum, sulci - 0.7 * np.exp(0.4 * waves(axes, 35.0, rng)), 2.5)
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

    def fractions(self, coordinates: list[np.ndarray], width: float) -> np.ndarray:
        """Return each layer's share (layers, x, y, z) of voxels that are ``width`` mm wide."""
        axes = zip(coordinates, EXTENT, strict=True)
        cells = [np.clip(along + (n - 1) / 2, 0, n - 1) for along, n in axes]
        skull, pial, white = (trilinear(depth, cells) for depth in self._depths)
        depths = [*(skull - d for d in _BELOW_SKULL), skull, pial, white]
        within = np.stack([covered(depth, width) for depth in depths])
        for layer in range(1, len(within)):
            np.minimum(within[layer], within[layer - 1], out=within[layer])
            within[layer - 1] -= within[layer]
        return within


def _distance_to_folds(axes: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Return the distance to the zeros of a random field, stretched along rays from the middle."""
    coarse = [axis[::2] for axis in axes]
    points = np.array(np.meshgrid(*coarse, indexing="ij"))
    reach = np.sqrt(sum((p / r) ** 2 for p, r in zip(points, (62, 80, 62), strict=True))) + 1e-6
    on_surface = points / reach**0.45 / 2 + (EXTENT[:, None, None, None] - 1) / 4
    field = ndimage.map_coordinates(waves(coarse, 27.0, rng, 24), on_surface, order=1)
    gradient = np.sqrt(np.square(np.gradient(field, 2.0)).sum(axis=0))
    signed = field / (0.6 * gradient + 0.4 * np.median(gradient))
    return np.abs(trilinear(signed, [np.arange(len(axis)) / 2 for axis in axes]))
