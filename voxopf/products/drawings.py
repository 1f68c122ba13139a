"""This module draws the warp and the hemispheres. Importing it imports Matplotlib."""

import functools
import io
from pathlib import Path

import nibabel as nib
import numpy as np

from voxopf.anatomy.classes import MIXED_WHITE, WHITE
from voxopf.anatomy.structures import codes_of
from voxopf.geometry.blur import weighted_blur
from voxopf.geometry.interpolation import sample
from voxopf.geometry.transforms import Transform, cell_centres
from voxopf.io.volume import Volume
from voxopf.labels import freesurfer
from voxopf.pictures import hemispheres
from voxopf.pictures.canvas import Canvas
from voxopf.pictures.hemispheres import Projection
from voxopf.pictures.view import View
from voxopf.register.maps import Labels

TEMPLATE_PARCELS = Path(__file__).parent / "data" / "parcels.npz"
"""This file holds the template's parcels, as ``scripts/train_shipped.py`` finds them."""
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


def project_structures(codes: np.ndarray, zooms: np.ndarray) -> list[Projection]:
    """Return the views of the cerebrum in a map of structures, or of parcels."""
    (left_cortex, right_cortex), (left_white, right_white) = map(
        codes_of, ("cortex", "white_matter")
    )
    hemisphere = codes.astype(np.uint16) // 1000
    left = np.isin(codes, (left_cortex, left_white)) | (hemisphere == 1)
    right = np.isin(codes, (right_cortex, right_white)) | (hemisphere == 2)
    return hemispheres.project(left, right, zooms)


def draw_parcels(view: View, parcels: Volume, thickness: Volume | None) -> Canvas:
    """Draw each hemisphere from outside and from inside, by its parcels or by its thickness."""
    from matplotlib import cm, colors

    codes = view.subsample(parcels.raw)
    projections = project_structures(codes, view.zooms)
    if not thickness:
        palette = np.full((codes.max() + 1, 3), hemispheres.NO_VALUE)
        for name, code in freesurfer.PARCELS.items():
            palette[code : code + 1] = colors.to_rgb(freesurfer.COLOURS[name])
        return hemispheres.draw(projections, lambda voxels: palette[codes.take(voxels)])
    values = view.subsample(thickness.read)
    values = weighted_blur(values, (values > 0).astype(np.float32), 1.5 / view.zooms)
    scale = cm.ScalarMappable(colors.Normalize(*_THICKNESS_MM), "viridis")

    def colour(voxels: np.ndarray) -> np.ndarray:
        is_cortex = codes.take(voxels)[..., None] > 1000
        return np.where(
            is_cortex, scale.to_rgba(values.take(voxels))[..., :3], hemispheres.NO_VALUE
        )

    return hemispheres.draw(projections, colour, scale, "mm")


@functools.cache
def template_parcels() -> tuple[np.ndarray, list[Projection]]:
    """Return the template's map of parcels, and its views."""
    with np.load(TEMPLATE_PARCELS) as arrays:
        codes = arrays["codes"]
    return codes, project_structures(codes, np.ones(3))


@functools.cache
def draw_parcel_numbers() -> bytes:
    """Return the template's views as a PNG that a page can colour. See ``Measure.draw_names``."""
    from PIL import Image

    codes, projections = template_parcels()
    numbers = np.zeros(codes.max() + 1, np.uint8)
    numbers[[*freesurfer.PARCELS.values()]] = np.arange(len(freesurfer.PARCELS)) + 1
    voxels = np.hstack([view.voxels[::2, ::2] for view in projections])
    light = np.hstack([view.light[::2, ::2] for view in projections])
    is_brain = np.isfinite(light)
    grey = np.rint(np.nan_to_num(light) * 31) * 8
    channels = [numbers[codes.take(voxels)] * is_brain, grey, 255 * ~is_brain]
    Image.fromarray(np.dstack(channels).astype(np.uint8)).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()
