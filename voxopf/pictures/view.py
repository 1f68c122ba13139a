"""A result reduced to what pictures need, whatever the size of the scan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import nibabel as nib
import numpy as np

from voxopf.core import limits
from voxopf.core.errors import UsageError
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.grids import Grid
from voxopf.geometry.interpolation import trilinear
from voxopf.io.volume import Volume, subsample
from voxopf.labels.label_maps import LabelMap, renumbering
from voxopf.labels.schemes import Scheme
from voxopf.results.maps import LABELS, MASK, Map, Maps
from voxopf.results.result import Result
from voxopf.survey.findings import Survey

_MOST_VOXELS = 2**24
_MARGIN_MM = 14


@dataclass(frozen=True, eq=False)
class View:
    """RAS arrays of every ``step``-th voxel in a ``box`` of the scan, with voxel size ``zooms``.

    ``classes`` is ``i + 1`` for ``names[i]``, or else 0. ``overlays`` has the other label maps by
    title, each numbered in the same way, and with its classes' names and colours.
    """

    image: np.ndarray
    mask: np.ndarray
    bias: np.ndarray
    classes: np.ndarray
    overlays: dict[str, tuple[np.ndarray, dict[str, str]]]
    truth: np.ndarray | None
    names: tuple[str, ...]
    zooms: np.ndarray
    affine: np.ndarray
    box: Box
    step: np.ndarray

    def subsample(self, read: Callable[[Box], np.ndarray]) -> np.ndarray:
        """Return a map on the scan's grid, cropped and subsampled like the view's arrays."""
        return _read_subsampled(read, self.box, self.step)

    @property
    def middle(self) -> list[int]:
        """A voxel near the brain's centre. It is off the midline, where a slice shows little."""
        box = boxes.around(self.mask)
        shares = (0.62, 0.5, 0.58)
        return [int(s.start + f * (s.stop - s.start)) for s, f in zip(box, shares, strict=True)]

    @cached_property
    def window(self) -> tuple[float, float]:
        """The intensities to show as black and white: about the brain's lowest and highest."""
        values = self.image[self.mask] if self.mask.any() else self.image.ravel()
        low, high = np.percentile(values[:: 1 + len(values) // 200_000], [3, 99.5]).tolist()
        return max(low, 0), max(high + 0.2 * abs(high - low), 1.01 * low, 1e-30)

    def voxel_at(self, point: Sequence[float]) -> list[int]:
        """Return the indices of the view's voxel at a point in world coordinates (mm)."""
        if np.shape(point) != (3,):
            raise UsageError("at takes three numbers: x, y and z in mm")
        voxel = np.rint(np.linalg.solve(self.affine, [*point, 1])[:3])
        if not ((voxel >= 0) & (voxel < self.image.shape)).all():
            raise UsageError(
                f"at={tuple(point)} lies outside the scan; give world coordinates in mm"
            )
        return voxel.astype(int).tolist()


def _choose_step(box: Box, zooms: np.ndarray) -> np.ndarray:
    """Return each axis's stride. The finest axis is thinned first, so thick slices are kept."""
    step = np.ones(3, int)
    while np.prod(boxes.size(box) / step) > _MOST_VOXELS:
        step[np.argmin(zooms * step)] += 1
    return step


def _read_subsampled(read: Callable[[Box], np.ndarray], box: Box, step: np.ndarray) -> np.ndarray:
    return subsample(lambda part: read(boxes.shift(part, boxes.corner(box))), boxes.size(box), step)


def numbered(volume: Volume, codes: dict[str, int], names: tuple[str, ...], on: Grid) -> LabelMap:
    """Return one of voxopf's label maps on the grid ``on``, with its classes numbered from 1."""
    lookup = np.zeros(limits.CODE + 1, np.uint16)
    lookup[list(codes.values())] = [names.index(name) + 1 for name in codes]
    return LabelMap(volume, Scheme("the result's", {}, codes), names, lookup).on(on)


def overlays(maps: Maps) -> dict[Map, LabelMap]:
    """Return the products' label maps, on the scan's grid."""
    return {
        key: numbered(volume, key.table, (*key.table,), maps[LABELS].grid)
        for key, volume in maps.items()
        if key.table and key != LABELS
    }


def of_maps(
    maps: Maps,
    scan: Volume | None,
    codes: dict[str, int],
    names: tuple[str, ...],
    cropped: bool = False,
) -> View:
    """Return a view of the maps over the scan, or else the mask. Cropping keeps brain and skull."""
    grid = maps[LABELS].grid
    box = boxes.whole(grid.shape)
    if cropped:
        margin = np.ceil(_MARGIN_MM / grid.zooms).astype(int)
        box = boxes.clip(boxes.grow(maps[MASK].extent, margin), grid.shape)
    small = partial(_read_subsampled, box=box, step=(step := _choose_step(box, grid.zooms)))
    mask = small(maps[MASK].raw) > 0
    image = small(scan.read) if scan else mask.astype(np.float32)
    return View(
        image=np.nan_to_num(image, copy=False, posinf=0, neginf=0),
        mask=mask,
        bias=np.broadcast_to(np.float32(1), mask.shape),
        classes=small(numbered(maps[LABELS], codes, names, grid).classes),
        overlays={key.title: (small(m.classes), key.colours) for key, m in overlays(maps).items()},
        truth=None,
        names=names,
        zooms=grid.zooms * step,
        affine=grid.affine @ nib.affines.from_matvec(np.diag(step), boxes.corner(box)),
        box=box,
        step=step,
    )


def of_result(
    result: Result, survey: Survey, truth: LabelMap | None = None, cropped: bool = False
) -> View:
    """Return a view with the scan, its bias field and any truth."""
    contrast = survey.first
    extra = truth.names if truth and not result.record["settings"]["tissues"] else ()
    names = tuple(dict.fromkeys((*result.classes, *extra)))
    view = of_maps(result.maps, contrast.volume, result.classes, names, cropped)
    true = renumbering(truth.names, names)[view.subsample(truth.classes)] if truth else None
    voxels = [np.arange(s.start, s.stop, step) for s, step in zip(view.box, view.step, strict=True)]
    return replace(
        view, truth=true, bias=trilinear(contrast.bias, contrast.grid.coordinates(voxels))
    )
