"""Features that tell cortical parcels: where a cell lies, which way it faces, and how deep it is.

The shipped forest holds these very numbers, so any change here means training it again.
"""

from collections.abc import Callable

import numpy as np

from voxopf.anatomy.structures import codes_of
from voxopf.cortex.cells import MaskCells, normalise
from voxopf.geometry.blur import quick_blur
from voxopf.geometry.interpolation import sample
from voxopf.geometry.transforms import Affine
from voxopf.register.affine import fit_landmarks

_FACING, _IN_A_BEND, _BURIED, _SIDE = 4.0, 12.0, 15.0, 8.0
"""Their weights beside a mm of the template. Each side learns from the other, but less."""
_FACING_MM, _BEND_MM, _BURIED_MM = 1.5, 3.0, 6.0
FACING = slice(3, 6)


def parcel_features(
    codes: np.ndarray,
    affine: np.ndarray,
    cells: MaskCells,
    right: np.ndarray,
    to_template: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """(n, 9) for some cortical ``cells`` of a map of structures. The left is mirrored."""
    spacing, out = cells.spacing, np.empty((len(right), 9), np.float32)
    out[:, :3] = to_template(Affine(affine / np.r_[spacing, 1])(cells.coordinates))
    turn = fit_landmarks(cells.coordinates[::97].astype(float), out[::97, :3].astype(float))
    turn[:3, 3] = 0
    white = np.isin(np.arange(256), codes_of("white_matter", "lesion")).astype("f4").take(codes)
    white = quick_blur(white, _FACING_MM / spacing)
    out[:, FACING] = _FACING * normalise(Affine(turn)(cells.gradient(white)))
    out[:, 0:4:3] *= np.where(right, 1, -1)[:, None]
    tissue = np.isin(np.arange(256), [0, *codes_of("csf")], invert=True).take(codes)
    out[:, 6] = _IN_A_BEND * _around(white, cells, np.sqrt(_BEND_MM**2 - _FACING_MM**2))
    out[:, 7] = _BURIED * _around(tissue, cells, _BURIED_MM)
    out[:, 8] = _SIDE * right
    return out


def _around(field: np.ndarray, cells: MaskCells, millimetres: float) -> np.ndarray:
    """A wide mean about each cell. Cells of about 2 mm will do for that."""
    step = np.maximum(2.5 // cells.spacing, 1).astype(int)
    coarse, spacing = field[:: step[0], :: step[1], :: step[2]], cells.spacing * step
    places = cells.coordinates / spacing.astype(np.float32)
    return sample(quick_blur(coarse, millimetres / spacing)[..., None], places)[:, 0]
