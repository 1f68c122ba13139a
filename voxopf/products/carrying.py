"""Carrying any image through a transform, onto another grid."""

import numpy as np

from voxopf.core import boxes
from voxopf.core.coarse import sample
from voxopf.io.volume import Grid, Volume
from voxopf.register.fields import Field, centres, transformed

_TILE = 96
_LEAST_FLAT = 0.4
"""In a label map, at least this share of the labelled voxels equal the next. In a scan, few do."""


def looks_like_labels(values: np.ndarray) -> bool:
    """The first voxel is taken for the background."""
    labelled, before = values[1:, ::2, ::2], values[:-1, ::2, ::2]
    inside = (labelled != 0) & (labelled != values[0, 0, 0])
    labelled, before = labelled[inside], before[inside]
    is_flat = (labelled == before).sum() >= _LEAST_FLAT * len(labelled)
    return bool((labelled == np.rint(labelled)).all() and (is_flat or len(np.unique(labelled)) < 3))


def carried(image: Volume, field: Field, onto: Grid, nearest: bool | None) -> np.ndarray:
    """``field`` takes the points of ``onto`` to the image's. Past the image's edges, all is 0.

    Unless ``nearest`` says which, label maps go by the nearest voxel, and others are interpolated.
    """
    values = image.raw(boxes.whole(image.grid.shape))
    if not (nearest := looks_like_labels(values) if nearest is None else nearest):
        values = np.ascontiguousarray(values, np.float32)
    out, to_voxels = np.zeros(onto.shape, values.dtype), np.linalg.inv(image.grid.affine)
    for tile in boxes.tiles(boxes.whole(onto.shape), _TILE):
        affine = onto.affine.copy()
        affine[:3, 3] += affine[:3, :3] @ boxes.corner(tile)
        places = transformed(to_voxels, field(centres(affine, boxes.size(tile))))
        inside = ((places > -0.5) & (places < np.subtract(values.shape, 0.5))).all(axis=-1)
        if nearest:
            out[tile][inside] = values[*np.rint(places[inside]).astype(int).T]
        else:
            out[tile][inside] = sample(values[..., None], places[inside])[:, 0]
    return onto.to_stored(out)
