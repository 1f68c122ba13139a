"""This module refuses shapes, data types and affines that no scan can have."""

import math

import numpy as np
from numpy.typing import DTypeLike

from voxopf.core import limits
from voxopf.core.errors import VoxopfError


def checked_shape(
    shape: tuple[int, ...], dtype: DTypeLike, affine: np.ndarray | None, title: str
) -> tuple[int, ...]:
    """Return the shape with three axes, after refusing a header that cannot be a scan's."""
    shape = tuple(int(n) for n in shape)
    if len(shape) < 2 or min(shape) < 1 or math.prod(shape[3:]) > 1:
        raise VoxopfError(f"{title}: has shape {shape}; give a single 3D volume")
    if max(shape) > limits.EDGE or math.prod(shape) > limits.VOXELS:
        raise VoxopfError(
            f"{title}: shape {shape} is past the limit of {limits.EDGE} voxels an axis and "
            f"{limits.VOXELS:,} in all; check the header"
        )
    if np.dtype(dtype).kind not in "biuf":
        kind = "complex" if np.dtype(dtype).kind == "c" else "RGB or other non-numeric"
        raise VoxopfError(f"{title}: holds {kind} data; give one real magnitude image")
    if affine is None or not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise VoxopfError(f"{title}: its affine is missing, singular or not finite; mend it")
    return (*shape, 1)[:3]


def check_fits_in_memory(shape: tuple[int, ...], title: str) -> None:
    """Refuse an image that is too large for a format that can only be read whole."""
    if math.prod(shape) > limits.WHOLE_FILE_VOXELS:
        raise VoxopfError(f"{title}: shape {shape} is too large for this format; use NIfTI")
