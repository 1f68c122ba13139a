"""Pictures of both hemispheres' cortex, from outside and from inside."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from voxopf.geometry import boxes
from voxopf.geometry.blur import quick_blur
from voxopf.geometry.interpolation import sample
from voxopf.pictures.canvas import Canvas

_VIEWS = (
    ("Left", 1, "outside"),
    ("Left", -1, "inside"),
    ("Right", 1, "inside"),
    ("Right", -1, "outside"),
)
_PIXEL_MM = 0.4
NO_VALUE = (0.8, 0.8, 0.8)


class Projection(NamedTuple):
    """Each pixel shows the voxel with a flat index in ``voxels``, in some ``light``, or NaN."""

    title: str
    voxels: np.ndarray
    light: np.ndarray


def project(left: np.ndarray, right: np.ndarray, zooms: np.ndarray) -> list[Projection]:
    """Return four views of two hemispheres, each of which is a mask in RAS order."""
    box = boxes.clip(boxes.grow(boxes.around(left | right), 2), left.shape)
    projections = []
    for side, way, title in _VIEWS:
        solid = (left if side == "Left" else right)[box][::way]
        indices, light = _cast_rays(solid, zooms)
        indices[0] = indices[0] if way > 0 else len(solid) - 1 - indices[0]
        voxels = np.ravel_multi_index((*(indices + boxes.corner(box)[:, None, None]),), left.shape)
        projections.append(
            Projection(f"{side}, from {title}", voxels.T[::-1, ::-way], light.T[::-1, ::-way])
        )
    return projections


def _cast_rays(solid: np.ndarray, zooms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cast rays along the first axis. Return the voxel (3, y, z) that each hits, and its light."""
    smooth = quick_blur(solid, 0.8 / zooms)
    is_surface = solid & (smooth > 0.5)
    first = is_surface.argmax(axis=0)
    gradient = [
        np.take_along_axis(g, first[None], 0)[0] for g in np.gradient(smooth, *zooms.tolist())
    ]
    facing = (gradient[0] / (np.linalg.norm(gradient, axis=0) + 1e-6)).clip(0)
    is_seen = is_surface.any(axis=0)
    # A point that lies below its surroundings is in a sulcus, so it is shaded.
    depth = np.where(is_seen, first, first[is_seen].max(initial=0)) * zooms[0]
    below = (depth - quick_blur(depth[None], 3 / zooms)[0]).clip(0)
    light = (0.35 + 0.65 * facing) * (0.4 + 0.6 * np.exp(-below / 3))
    # The picture is finer than the voxels, so the light and the outline are interpolated.
    y, z = np.meshgrid(
        *(
            np.arange(0, n - 1, _PIXEL_MM / mm)
            for n, mm in zip(first.shape, zooms[1:], strict=True)
        ),
        indexing="ij",
    )
    fields = quick_blur(np.stack([light * is_seen, is_seen], axis=-1)[None], 0.5)
    lit, seen = sample(fields, np.c_[0 * y.ravel(), y.ravel(), z.ravel()]).T.reshape(2, *y.shape)
    nearest = np.rint(y).astype(int), np.rint(z).astype(int)
    is_shown = (seen > 0.6) & is_seen[nearest]
    return np.array([first[nearest], *nearest]), np.where(is_shown, lit / seen.clip(0.1), np.nan)


def draw(
    projections: Sequence[Projection],
    colour: Callable[[np.ndarray], np.ndarray],
    scale: object = None,
    label: str = "",
) -> Canvas:
    """Draw the views side by side. ``colour`` returns the RGB of voxels, given their flat indices.

    ``scale`` is Matplotlib's mappable for a colour bar.
    """
    canvas = Canvas(10, 2.1 if scale is None else 2.7)
    for axes, (title, voxels, light) in zip(canvas.subplots(1, 4), projections, strict=True):
        axes.imshow(np.nan_to_num(colour(voxels) * light[..., None], nan=1).clip(0, 1))
        axes.set_title(title, fontsize=9)
        axes.set_axis_off()
    if scale is not None:
        bar = canvas.colorbar(scale, ax=canvas.axes, location="bottom", shrink=0.4, aspect=30)  # type: ignore[arg-type]
        bar.set_label(label, parse_math=False)
    return canvas
