"""A result reduced to what pictures need, whatever the size of the scan."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from voxopf import boxes
from voxopf.features.lattice import trilinear
from voxopf.features.survey import Survey
from voxopf.io.labels import LabelMap
from voxopf.io.volume import thinned
from voxopf.quality.scores import renumbering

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


def reduced_view(
    survey: Survey,
    stores: dict[str, Any],
    codes: dict[str, int],
    truth: LabelMap | None,
    names: tuple[str, ...],
) -> View:
    grid, lattice = survey.volume.grid, survey.lattice
    step = -(-np.array(grid.shape) // _MOST)

    def stored(key: str) -> np.ndarray:
        return thinned(
            lambda b: grid.to_canonical(stores[key][grid.stored_box(b)]), grid.shape, step
        )

    numbers = np.zeros(max(codes.values()) + 1, np.uint16)
    numbers[list(codes.values())] = [names.index(name) + 1 for name in codes]
    true = None
    if truth:
        true = renumbering(truth.names, names)[thinned(truth.classes, grid.shape, step)]
    voxels = [np.arange(0, n, s) for n, s in zip(grid.shape, step, strict=True)]
    return View(
        image=np.nan_to_num(thinned(survey.volume.read, grid.shape, step), posinf=0, neginf=0),
        mask=stored("mask") > 0,
        bias=trilinear(survey.bias, lattice.places(voxels)),
        classes=numbers[stored("dseg")],
        truth=true,
        names=names,
        zooms=grid.zooms * step,
    )
