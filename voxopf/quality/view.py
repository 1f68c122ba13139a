"""A result reduced to what pictures need, whatever the size of the scan."""

from dataclasses import dataclass

import numpy as np

from voxopf.core import boxes
from voxopf.core.coarse import trilinear
from voxopf.io.labels import renumbering
from voxopf.io.volume import thinned
from voxopf.segment.maps import LABELS, MASK, MapKey
from voxopf.segment.segmentation import Segmentation

_MOST = 256


@dataclass(frozen=True, eq=False)
class View:
    """RAS arrays with voxels of ``zooms``. Classes are 0, or ``i + 1`` for ``names[i]``."""

    image: np.ndarray
    mask: np.ndarray
    bias: np.ndarray
    classes: np.ndarray
    truth: np.ndarray | None
    names: tuple[str, ...]
    zooms: np.ndarray

    @property
    def middle(self) -> list[int]:
        """A voxel near the brain's centre, but off the midline, which shows little."""
        box = boxes.around(self.mask)
        shares = (0.62, 0.5, 0.58)
        return [int(s.start + f * (s.stop - s.start)) for s, f in zip(box, shares, strict=True)]


def of_segmentation(result: Segmentation) -> View:
    grid, contrast = result.maps.grid, result.survey.first
    codes, truth, names = result.plan.written, result.truth, result.totals.names
    step = -(-np.array(grid.shape) // _MOST)

    def stored(key: MapKey) -> np.ndarray:
        return thinned(lambda box: result.maps.read(key, box), grid.shape, step)

    numbers = np.zeros(max(codes.values()) + 1, np.uint16)
    numbers[list(codes.values())] = [names.index(name) + 1 for name in codes]
    true = None
    if truth:
        true = renumbering(truth.names, names)[thinned(truth.classes, grid.shape, step)]
    voxels = [np.arange(0, n, s) for n, s in zip(grid.shape, step, strict=True)]
    return View(
        image=np.nan_to_num(thinned(contrast.volume.read, grid.shape, step), posinf=0, neginf=0),
        mask=stored(MASK) > 0,
        bias=trilinear(contrast.bias, contrast.grid.places(voxels)),
        classes=numbers[stored(LABELS)],
        truth=true,
        names=names,
        zooms=grid.zooms * step,
    )
