"""This module draws the warp and the hemispheres. Importing it imports Matplotlib."""

import nibabel as nib
import numpy as np

from voxopf.anatomy.classes import MIXED_WHITE, WHITE
from voxopf.anatomy.structures import codes_of
from voxopf.geometry import boxes
from voxopf.geometry.blur import quick_blur
from voxopf.geometry.interpolation import sample
from voxopf.geometry.transforms import Transform, cell_centres
from voxopf.io.volume import Volume
from voxopf.pictures.canvas import Canvas
from voxopf.pictures.view import View
from voxopf.register.maps import Labels

_TEMPLATE_PLANES = ((2, -12), (2, 10), (2, 46), (1, -20), (0, -24))
"""Each plane is given by an axis and its coordinate in mm along that axis."""
_OUTLINES = {"template's white matter": "#f0e442", "template's brain": "#d55e00"}
_THICKNESS_MM = (1.5, 3.5)


def draw_in_template(template: Labels, field: Transform, view: View) -> Canvas:
    """Draw the template's outlines over the scan. ``field`` maps template points to the scan."""
    codes, affine = template
    canvas, image = Canvas(10, 2.9), view.image[..., None]
    aspects = [np.divide(*np.delete(codes.shape, axis)) for axis, _ in _TEMPLATE_PLANES]
    panels = canvas.subplots(1, len(aspects), width_ratios=aspects)
    world = cell_centres(affine, codes.shape)
    for axes, (axis, millimetres) in zip(panels, _TEMPLATE_PLANES, strict=True):
        index = round(millimetres - affine[axis, 3])
        own, points = codes.take(index, axis), field(world.take(index, axis))
        coords = nib.affines.apply_affine(np.linalg.inv(view.affine), points).reshape(-1, 3)
        seen = ((coords > -0.5) & (coords < np.subtract(view.image.shape, 0.5))).all(axis=1)
        warped = (sample(image, coords.astype(np.float32))[:, 0] * seen).reshape(own.shape)
        axes.imshow(warped.T, origin="lower", cmap="gray", clim=view.window)
        parts = np.isin(own, codes_of(*WHITE, *MIXED_WHITE)), ~np.isin(own, [0, *codes_of("csf")])
        for part, colour in zip(parts, _OUTLINES.values(), strict=True):
            axes.contour(part.T, [0.5], colors=colour, linewidths=0.5)
        axes.set_title(f"{'xyz'[axis]} = {millimetres} mm", fontsize=9)
        axes.set_axis_off()
    canvas.key(_OUTLINES)
    return canvas


def _cast_rays(solid: np.ndarray, zooms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cast rays along the first axis, and return the index and shading of each one's first hit."""
    smooth = quick_blur(solid, 0.8 / zooms)
    at = (solid & (smooth > 0.5)).argmax(axis=0)
    gradient = [np.take_along_axis(s, at[None], 0)[0] for s in np.gradient(smooth, *zooms.tolist())]
    facing = (gradient[0] / (np.linalg.norm(gradient, axis=0) + 1e-6)).clip(0)
    seen = np.take_along_axis(solid, at[None], 0)[0]
    # A point that lies below its surroundings is in a sulcus, so it is shaded.
    depth = np.where(seen, at, at[seen].max(initial=0)) * zooms[0]
    below = (depth - quick_blur(depth[None], 3 / zooms)[0]).clip(0)
    return at, np.where(seen, (0.35 + 0.65 * facing) * (0.4 + 0.6 * np.exp(-below / 3)), np.nan)


def draw_hemispheres(view: View, thickness: Volume | None = None) -> Canvas:
    """Draw each hemisphere from outside and from inside, by its parcels or its thickness."""
    from matplotlib import cm, colors

    numbers, names = view.overlays["Parcels"]
    box, canvas = boxes.around(view.mask), Canvas(10, 2.6 if thickness else 2.1)
    scale = cm.ScalarMappable(colors.Normalize(*_THICKNESS_MM), "viridis")
    palette = colors.to_rgba_array(["black", *names.values()])
    if thickness:
        millimetres = view.subsample(thickness.read)[box]
        weights = quick_blur(millimetres > 0, 1.5 / view.zooms)
        millimetres = quick_blur(millimetres, 1.5 / view.zooms) / (weights + 1e-6)
    looks = (
        ("Left", 1, "outside"),
        ("Left", -1, "inside"),
        ("Right", 1, "inside"),
        ("Right", -1, "outside"),
    )
    for axes, (side, way, title) in zip(canvas.subplots(1, 4), looks, strict=True):
        is_cortex = np.array([False, *(n.startswith(f"ctx-{side[0].lower()}h") for n in names)])
        is_white = np.array([False, *(n == f"{side}-Cerebral-White-Matter" for n in names)])
        at, light = _cast_rays((is_cortex | is_white)[numbers[box][::way]], view.zooms)
        seen = np.take_along_axis(numbers[box][::way], at[None], 0)[0]
        picture = palette[seen]
        if thickness:
            picture = scale.to_rgba(np.take_along_axis(millimetres[::way], at[None], 0)[0])
        picture = np.where(is_cortex[seen, None], picture[..., :3], 0.8) * light[..., None]
        picture = np.nan_to_num(picture, nan=1).transpose(1, 0, 2)[:, ::-way]
        axes.imshow(picture, origin="lower", aspect=view.zooms[2] / view.zooms[1])
        axes.set_title(f"{side}, from {title}", fontsize=9)
        axes.set_axis_off()
    if thickness:
        canvas.colorbar(scale, ax=canvas.axes, location="bottom", shrink=0.4, aspect=30, label="mm")
    return canvas
