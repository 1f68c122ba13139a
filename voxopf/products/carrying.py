"""Carrying any image through a transform, onto another grid."""

import re
from collections.abc import Callable

import numpy as np

from voxopf.core import boxes
from voxopf.core.coarse import sample
from voxopf.core.errors import VoxopfError
from voxopf.io import names
from voxopf.io.labels import overlap_of_grids
from voxopf.io.sidecars import table_for
from voxopf.io.volume import Grid, Volume
from voxopf.register.fields import centres, transformed

_TILE = 96
_LEAST_FLAT = 0.4
"""In a label map, at least this share of the labelled voxels equal the next. In a scan, few do."""
_LEAST_CORRELATION = 0.5
"""In a scan, neighbouring voxels correlate at least this well. Codes that differ do not."""


def is_label_map(image: Volume, values: np.ndarray) -> bool:
    """Return whether an image holds codes: by its header, table or name, or else by its values."""
    finite = np.nan_to_num(values, posinf=0, neginf=0)
    if values.dtype.kind == "f" and not (finite == np.rint(finite)).all():
        return False
    if image.class_names or image.is_labels:
        return True
    for path in image.files[:1]:
        table = table_for(path)
        has_own_table = table is not None and table.name.startswith(names.stem(path))
        if has_own_table or re.search("_(dseg|mask)$", names.stem(path)):
            return True
    is_labelled = (finite != 0) & (finite != finite[0, 0, 0])  # The first voxel is background.
    pairs = is_labelled[1:] & is_labelled[:-1]
    one, other = finite[1:][pairs].astype(np.float32), finite[:-1][pairs].astype(np.float32)
    if len(one) <= np.count_nonzero(is_labelled) / 2 or np.mean(one == other) >= _LEAST_FLAT:
        return True
    return bool(np.var(one - other) > 2 * (1 - _LEAST_CORRELATION) * np.var(one))


def carry(
    image: Volume,
    space: Grid,
    transform: Callable[[np.ndarray], np.ndarray],
    onto: Grid,
    nearest: bool | None,
) -> np.ndarray:
    """Return an image that lies in ``space`` on the grid ``onto``. Past its edges, all is 0.

    ``transform`` takes the points of ``onto`` to that space. Unless ``nearest`` says which, label
    maps go by the nearest voxel, and other images are interpolated.
    """
    values = image.raw(boxes.whole(image.grid.shape))
    nearest = is_label_map(image, values) if nearest is None else nearest
    fields = values if nearest else _values_and_weights(values)
    out, to_voxels = np.zeros(onto.shape, fields.dtype), np.linalg.inv(image.grid.affine)
    is_reached = False
    for tile in boxes.tiles(boxes.whole(onto.shape), _TILE):
        affine = onto.affine.copy()
        affine[:3, 3] += affine[:3, :3] @ boxes.corner(tile)
        places = transformed(to_voxels, transform(centres(affine, boxes.size(tile))))
        inside = ((places > -0.5) & (places < np.subtract(values.shape, 0.5))).all(axis=-1)
        is_reached |= bool(inside.any())
        if nearest:
            out[tile][inside] = values[*np.rint(places[inside]).astype(int).T]
        else:
            out[tile][inside] = _interpolate(fields, places[inside])
    if not is_reached or overlap_of_grids(image.grid, space) < 0.5:
        raise VoxopfError(
            f"{image.title}: lies outside the space that it is to be carried from; align it first"
        )
    return onto.to_stored(out)


def _values_and_weights(values: np.ndarray) -> np.ndarray:
    """Return (x, y, z, 1) values or, if some are missing, those with a weight of 0 or 1 each."""
    if (is_finite := np.isfinite(values)).all():
        return np.ascontiguousarray(values, np.float32)[..., None]
    return np.ascontiguousarray(np.stack([np.where(is_finite, values, 0), is_finite], -1), "f4")


def _interpolate(fields: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Missing values do not spread: a place is NaN only where most of its weight is missing."""
    values, *weights = sample(fields, places).T
    if not weights:
        return values
    return np.divide(values, weights[0], out=np.full_like(values, np.nan), where=weights[0] >= 0.5)
