"""This module resamples any image through a transform, onto another grid."""

import re

import numpy as np

from voxopf.core.errors import VoxopfError
from voxopf.geometry import boxes
from voxopf.geometry.grids import Grid, overlap_of_grids
from voxopf.geometry.resampling import Interpolation, resample
from voxopf.geometry.transforms import Affine, Transform, voxel_indices
from voxopf.io import names
from voxopf.io.volume import Volume
from voxopf.labels.sidecars import table_for

_LEAST_FLAT = 0.4
"""At least this share of a label map's voxels equal their neighbour. In a scan, few do."""
_LEAST_CORRELATION = 0.5
"""In a scan, neighbouring voxels correlate at least this well. A label map's codes may not."""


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
    transform: Transform,
    onto: Grid,
    nearest: bool | None,
) -> np.ndarray:
    """Return an image that lies in ``space``, resampled to ``onto``. It is 0 past its edges.

    ``transform`` takes the points of ``onto`` to that space. If ``nearest`` is None, label maps
    take the nearest voxel, and other images are interpolated linearly.
    """
    values = image.raw(boxes.whole(image.grid.shape))
    nearest = is_label_map(image, values) if nearest is None else nearest
    to_image = Affine(onto.affine).then(transform).then(Affine(image.grid.affine).inverse())
    whole = boxes.whole(onto.shape)
    probes = to_image(voxel_indices(boxes.whole(np.floor_divide(onto.shape, 4) + 1)) * 4)
    is_reached = boxes.holds(boxes.grow(boxes.whole(values.shape), 4), probes.reshape(-1, 3)).any()
    if not is_reached or overlap_of_grids(image.grid, space) < 0.5:
        raise VoxopfError(
            f"{image.title}: lies outside the space that it is to be carried from; align it first"
        )
    interpolation: Interpolation = "nearest" if nearest else "linear"
    return onto.to_stored(
        resample(values.__getitem__, values.shape, to_image, whole, interpolation)
    )
