"""A cortical parcel is recognised by a cell's position, its surface normal and its depth.

The shipped forest was trained on these features, so a change to them means training it again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from voxopf.anatomy.structures import codes_of
from voxopf.cortex.cells import MaskCells, normalise
from voxopf.geometry.blur import quick_blur
from voxopf.geometry.interpolation import sample
from voxopf.geometry.transforms import Affine
from voxopf.register.affine import fit_landmarks

FACING = slice(3, 6)
"""These columns of a vector hold the normal of the white surface."""


@dataclass(frozen=True)
class ParcelVector:
    """A cell's vector holds its template coordinates, normal, curvature, depth and hemisphere.

    The weights are relative to 1 mm in the template. Each ``_mm`` is the width of a Gaussian blur.
    The hemisphere's weight lets each side learn from the other side, but less than from itself.
    """

    name: ClassVar = "parcel_vector"
    halo: ClassVar = 0  # The vectors are computed for the whole brain at once.
    width: ClassVar = 9

    normal_weight: float = 4.0
    curvature_weight: float = 12.0
    depth_weight: float = 15.0
    hemisphere_weight: float = 8.0
    normal_mm: float = 1.5
    curvature_mm: float = 3.0
    depth_mm: float = 6.0


def parcel_features(
    codes: np.ndarray,
    affine: np.ndarray,
    cells: MaskCells,
    right: np.ndarray,
    to_template: Callable[[np.ndarray], np.ndarray],
    constants: ParcelVector = ParcelVector(),
) -> np.ndarray:
    """Return vectors (n, 9) for cortical ``cells`` of a structure map, with the left mirrored."""
    spacing = cells.spacing
    out = np.empty((len(right), constants.width), np.float32)
    out[:, :3] = to_template(Affine(affine / np.r_[spacing, 1])(cells.coordinates))
    rotation = fit_landmarks(cells.coordinates[::97].astype(float), out[::97, :3].astype(float))
    rotation[:3, 3] = 0
    white = np.isin(np.arange(256), codes_of("white_matter", "lesion")).astype("f4").take(codes)
    white = quick_blur(white, constants.normal_mm / spacing)
    out[:, FACING] = constants.normal_weight * normalise(Affine(rotation)(cells.gradient(white)))
    out[:, 0:4:3] *= np.where(right, 1, -1)[:, None]
    tissue = np.isin(np.arange(256), [0, *codes_of("csf")], invert=True).take(codes)
    further_blur_mm = np.sqrt(constants.curvature_mm**2 - constants.normal_mm**2)
    out[:, 6] = constants.curvature_weight * _local_mean(white, cells, further_blur_mm)
    out[:, 7] = constants.depth_weight * _local_mean(tissue, cells, constants.depth_mm)
    out[:, 8] = constants.hemisphere_weight * right
    return out


def _local_mean(field: np.ndarray, cells: MaskCells, millimetres: float) -> np.ndarray:
    """Return a field's wide Gaussian mean at each cell. A grid of about 2 mm is fine enough."""
    step = np.maximum(2.5 // cells.spacing, 1).astype(int)
    coarse = field[:: step[0], :: step[1], :: step[2]]
    spacing = cells.spacing * step
    coordinates = cells.coordinates / spacing.astype(np.float32)
    return sample(quick_blur(coarse, millimetres / spacing)[..., None], coordinates)[:, 0]
