"""A result reduced to what pictures need, whatever the size of the scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxopf.core import boxes
from voxopf.core.coarse import trilinear
from voxopf.core.errors import UsageError
from voxopf.io.labels import LabelMap, renumbering
from voxopf.io.schemes import Scheme
from voxopf.io.volume import Grid, Volume, thinned
from voxopf.segment.maps import LABELS, MASK, Maps
from voxopf.segment.segmentation import Segmentation

_MOST = 256


@dataclass(frozen=True, eq=False)
class View:
    """RAS arrays with voxels of ``zooms``. Classes are 0, or ``i + 1`` for ``names[i]``.

    ``overlays`` has the other label maps by title, numbered likewise, each with its names.
    """

    image: np.ndarray
    mask: np.ndarray
    bias: np.ndarray
    classes: np.ndarray
    overlays: dict[str, tuple[np.ndarray, tuple[str, ...]]]
    truth: np.ndarray | None
    names: tuple[str, ...]
    zooms: np.ndarray
    affine: np.ndarray

    @property
    def middle(self) -> list[int]:
        """A voxel near the brain's centre, but off the midline, which shows little."""
        box = boxes.around(self.mask)
        shares = (0.62, 0.5, 0.58)
        return [int(s.start + f * (s.stop - s.start)) for s, f in zip(box, shares, strict=True)]

    @property
    def white_point(self) -> float:
        """The intensity to show as white."""
        top = 1.1 * np.percentile(self.image[self.mask] if self.mask.any() else self.image, 99)
        return max(float(top), 1e-30)

    def voxel_at(self, point: Sequence[float]) -> list[int]:
        """From world coordinates in mm."""
        if np.shape(point) != (3,):
            raise UsageError("at takes three numbers: x, y and z in mm")
        voxel = np.rint(np.linalg.solve(self.affine, [*point, 1])[:3])
        if not ((voxel >= 0) & (voxel < self.image.shape)).all():
            raise UsageError(
                f"at={tuple(point)} lies outside the scan; give world coordinates in mm"
            )
        return voxel.astype(int).tolist()


def _step(grid: Grid) -> np.ndarray:
    return -(-np.array(grid.shape) // _MOST)


def numbered(volume: Volume, codes: dict[str, int], names: tuple[str, ...], on: Grid) -> LabelMap:
    """One of our own label maps, on any grid."""
    lookup = np.zeros(max(codes.values()) + 1, np.uint16)
    lookup[list(codes.values())] = [names.index(name) + 1 for name in codes]
    return LabelMap(volume, Scheme("the result's", {}, codes), names, lookup).on(on)


def overlays(maps: Maps) -> dict[str, LabelMap]:
    """The products' label maps by title, on the scan's grid."""
    return {
        key.key.capitalize(): numbered(volume, key.table, (*key.table,), maps[LABELS].grid)
        for key, volume in maps.items()
        if key.table and key != LABELS
    }


def of_maps(maps: Maps, scan: Volume | None, codes: dict[str, int], names: tuple[str, ...]) -> View:
    """Without a ``scan``, the labels lie over their mask."""
    step = _step(grid := maps[LABELS].grid)
    mask = thinned(maps[MASK].raw, grid.shape, step) > 0
    image = thinned(scan.read, grid.shape, step) if scan else mask.astype(np.float32)
    return View(
        image=np.nan_to_num(image, posinf=0, neginf=0),
        mask=mask,
        bias=np.broadcast_to(np.float32(1), mask.shape),
        classes=thinned(numbered(maps[LABELS], codes, names, grid).classes, grid.shape, step),
        overlays={
            t: (thinned(m.classes, grid.shape, step), m.names) for t, m in overlays(maps).items()
        },
        truth=None,
        names=names,
        zooms=grid.zooms * step,
        affine=grid.affine @ np.diag([*step, 1]),
    )


def of_segmentation(result: Segmentation) -> View:
    contrast, truth, names = result.survey.first, result.truth, result.totals.names
    shape, step, true = result.survey.scan.grid.shape, _step(result.survey.scan.grid), None
    if truth:
        true = renumbering(truth.names, names)[thinned(truth.classes, shape, step)]
    voxels = [np.arange(0, n, s) for n, s in zip(shape, step, strict=True)]
    plain = of_maps(result.maps, contrast.volume, result.plan.written, names)
    return replace(plain, truth=true, bias=trilinear(contrast.bias, contrast.grid.places(voxels)))
