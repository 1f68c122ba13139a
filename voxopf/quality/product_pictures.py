"""A report's pictures of the products: lesions, the fit to the template, and the hemispheres."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import nibabel as nib
import numpy as np

from voxopf.anatomy.classes import MIXED_WHITE, WHITE
from voxopf.anatomy.structures import codes_of
from voxopf.geometry import boxes
from voxopf.geometry.blur import quick_blur
from voxopf.geometry.interpolation import sample
from voxopf.geometry.transforms import cell_centres
from voxopf.io import schemes
from voxopf.products import abnormal, lesions, parcels, warp
from voxopf.quality import slices
from voxopf.quality.canvas import Canvas
from voxopf.quality.view import View
from voxopf.segment.maps import Maps
from voxopf.segment.segmentation import Segmentation
from voxopf.survey.findings import Contrast

_TEMPLATE_PLANES = ((2, -12), (2, 10), (2, 46), (1, -20), (0, -24))
"""An axis, and the mm along it."""
_OUTLINES = {"template's white matter": "#f0e442", "template's brain": "#d55e00"}
_THICKNESS_MM = (1.5, 3.5)


def drawings(result: Segmentation) -> dict[str, Callable[[View], Canvas]]:
    """By title, those for which there are maps."""
    maps = result.maps
    every = {
        lesions.LESIONS: ("Lesions", partial(_lesions, result.survey.flair)),
        abnormal.ABNORMAL: ("Mass or cavity", partial(slices.with_and_without, title="Abnormal")),
        warp.TO_TEMPLATE: ("The scan, warped to the template", partial(_in_the_template, maps)),
        parcels.PARCELS: ("Parcels", partial(_hemispheres, None)),
        parcels.THICKNESS: ("Cortical thickness", partial(_hemispheres, maps)),
    }
    return dict(drawing for key, drawing in every.items() if key in maps)


def _lesions(flair: Contrast | None, view: View) -> Canvas:
    """Over the FLAIR if there is one, which also shows how well that is aligned."""
    if flair:
        view = replace(view, image=np.nan_to_num(view.thinned(flair.volume.read)))
    return slices.with_and_without(view, "Lesions")


def _in_the_template(maps: Maps, view: View) -> Canvas:
    (codes, affine), field = warp.template(), warp.template_to_scan(maps)
    canvas, image = Canvas(10, 2.9), view.image[..., None]
    aspects = [np.divide(*np.delete(codes.shape, axis)) for axis, _ in _TEMPLATE_PLANES]
    panels, world = (
        canvas.subplots(1, len(aspects), width_ratios=aspects),
        cell_centres(affine, codes.shape),
    )
    for axes, (axis, millimetres) in zip(panels, _TEMPLATE_PLANES, strict=True):
        index = round(millimetres - affine[axis, 3])
        own, points = codes.take(index, axis), field(world.take(index, axis))
        places = nib.affines.apply_affine(np.linalg.inv(view.affine), points).reshape(-1, 3)
        seen = ((places > -0.5) & (places < np.subtract(view.image.shape, 0.5))).all(axis=1)
        warped = (sample(image, places.astype(np.float32))[:, 0] * seen).reshape(own.shape)
        axes.imshow(warped.T, origin="lower", cmap="gray", clim=view.window)
        parts = np.isin(own, codes_of(*WHITE, *MIXED_WHITE)), ~np.isin(own, [0, *codes_of("csf")])
        for part, colour in zip(parts, _OUTLINES.values(), strict=True):
            axes.contour(part.T, [0.5], colors=colour, linewidths=0.5)
        axes.set_title(f"{'xyz'[axis]} = {millimetres} mm", fontsize=9)
        axes.set_axis_off()
    canvas.key(_OUTLINES)
    return canvas


def _first_seen(solid: np.ndarray, zooms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Looking along the first axis: the index of each ray's first voxel, and the light on it."""
    smooth = quick_blur(solid, 0.8 / zooms)
    at = (solid & (smooth > 0.5)).argmax(axis=0)
    slopes = [np.take_along_axis(s, at[None], 0)[0] for s in np.gradient(smooth, *zooms.tolist())]
    facing = (slopes[0] / (np.linalg.norm(slopes, axis=0) + 1e-6)).clip(0)
    seen = np.take_along_axis(solid, at[None], 0)[0]
    # What lies below its surroundings is a sulcus, and in the shade.
    depth = np.where(seen, at, at[seen].max(initial=0)) * zooms[0]
    below = (depth - quick_blur(depth[None], 3 / zooms)[0]).clip(0)
    return at, np.where(seen, (0.35 + 0.65 * facing) * (0.4 + 0.6 * np.exp(-below / 3)), np.nan)


def _hemispheres(thickness_in: Maps | None, view: View) -> Canvas:
    """Each from outside and from inside: in the parcels' colours, or by their thickness."""
    from matplotlib import cm, colors

    numbers, names = view.overlays["Parcels"]
    box, canvas = boxes.around(view.mask), Canvas(10, 2.6 if thickness_in else 2.1)
    scale = cm.ScalarMappable(colors.Normalize(*_THICKNESS_MM), "viridis")
    palette = colors.to_rgba_array(["black", *schemes.colours(names).values()])
    if thickness_in:
        millimetres = view.thinned(thickness_in[parcels.THICKNESS].read)[box]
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
        at, light = _first_seen((is_cortex | is_white)[numbers[box][::way]], view.zooms)
        seen = np.take_along_axis(numbers[box][::way], at[None], 0)[0]
        picture = palette[seen]
        if thickness_in:
            picture = scale.to_rgba(np.take_along_axis(millimetres[::way], at[None], 0)[0])
        picture = np.where(is_cortex[seen, None], picture[..., :3], 0.8) * light[..., None]
        picture = np.nan_to_num(picture, nan=1).transpose(1, 0, 2)[:, ::-way]
        axes.imshow(picture, origin="lower", aspect=view.zooms[2] / view.zooms[1])
        axes.set_title(f"{side}, from {title}", fontsize=9)
        axes.set_axis_off()
    if thickness_in:
        canvas.colorbar(scale, ax=canvas.axes, location="bottom", shrink=0.4, aspect=30, label="mm")
    return canvas
