"""A phantom's anatomy is the procedural head or a label map, painted as fractions on any grid."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import nibabel as nib
import numpy as np

from voxopf.core import limits
from voxopf.core.errors import UsageError, VoxopfError
from voxopf.geometry.boxes import Box
from voxopf.geometry.grids import Grid, plain_grid
from voxopf.io.images import Source
from voxopf.labels.label_maps import open_labels
from voxopf.labels.schemes import TISSUES
from voxopf.phantom.head import EXTENT, LAYERS, Head

Shape = int | Sequence[int] | None
VoxelSize = float | Sequence[float] | None

MATERIALS = ("muscle", *LAYERS)
"""The last three materials are the tissues CSF, GM and WM."""

_AROUND_THE_BRAIN = {
    "brainweb": {"fat": [4], "muscle": [5, 9], "skin": [6], "bone": [7]},
    "brainweb20": {"fat": [4, 11], "muscle": [5, 8, 10], "skin": [6, 9], "bone": [7]},
}


class PaintedBox(NamedTuple):
    """A box has a signal, tissue shares (3, x, y, z), and the largest share of anything else."""

    signal: np.ndarray
    tissues: np.ndarray
    rest: np.ndarray


def _mix_materials(fractions: np.ndarray, signals: dict[str, float]) -> PaintedBox:
    """Return a painted box, from each material's share (materials, x, y, z) of each voxel."""
    signal = np.einsum("c...,c", fractions, np.array([signals[m] for m in MATERIALS], "f4"))
    rest = np.maximum(fractions[:-3].max(axis=0), 1 - fractions.sum(axis=0))
    return PaintedBox(signal, fractions[-3:], rest)


def grid_about(extent: np.ndarray, shape: Shape, voxel_size: VoxelSize, frame: np.ndarray) -> Grid:
    """Return a grid centred on ``frame``'s origin. A missing shape or size covers ``extent`` mm."""
    try:
        zooms = np.broadcast_to(np.array(1 if voxel_size is None else voxel_size, float), 3)
        counts = np.broadcast_to(np.array(2 if shape is None else shape, int), 3)
    except (ValueError, OverflowError) as error:
        raise UsageError("shape and voxel size each take one number, or three") from error
    if not ((zooms >= 0.01) & (zooms <= 20)).all() or counts.min() < 1:
        raise UsageError("a phantom needs a positive shape, and voxels of 0.01 to 20 mm")
    if shape is None:
        counts = np.rint(extent / zooms).clip(1).astype(int)
    elif voxel_size is None:
        zooms = np.full(3, min((extent / counts).max(), 20))
    if counts.max() > limits.EDGE or counts.prod() > limits.VOXELS:
        raise UsageError(f"a phantom of shape {counts.tolist()} is past the limit of size")
    affine = nib.affines.from_matvec(np.diag(zooms), -zooms * (counts - 1) / 2)
    return plain_grid(tuple(counts.tolist()), frame @ affine)


def _subvoxel_offsets(counts: np.ndarray) -> np.ndarray:
    """Return the centres (n, 3) of a voxel's equal parts, in voxels from the voxel's centre."""
    return np.array(list(itertools.product(*((np.arange(n) + 0.5) / n - 0.5 for n in counts))))


class Procedural:
    def __init__(
        self,
        shape: Shape,
        voxel_size: VoxelSize,
        signals: dict[str, float],
        rng: np.random.Generator,
    ) -> None:
        self._signals = signals
        self.grid = grid_about(EXTENT, shape, voxel_size, np.eye(4))
        self._head = Head(rng)

    def paint(self, box: Box) -> PaintedBox:
        zooms, origin = self.grid.zooms, self.grid.affine[:3, 3]
        counts = np.ceil(zooms / 1.2).astype(int)
        centres = [o + z * np.r_[s] for o, z, s in zip(origin, zooms, box, strict=True)]
        total = np.zeros((len(MATERIALS), *map(len, centres)), np.float32)
        for part in _subvoxel_offsets(counts) * zooms:
            coordinates = [centre + offset for centre, offset in zip(centres, part, strict=True)]
            total[1:] += self._head.fractions(coordinates, 1.1 * float((zooms / counts).mean()))
        return _mix_materials(total / np.float32(counts.prod()), self._signals)


class FromLabels:
    """This anatomy paints a label map. Partial volumes come from the map's grid, if it is finer."""

    def __init__(
        self,
        source: Source,
        scheme: str | None,
        shape: Shape,
        voxel_size: VoxelSize,
        signals: dict[str, float],
    ) -> None:
        self._signals = signals
        labels = open_labels(source, scheme, title="anatomy")
        if unknown := [name for name in labels.names if name not in TISSUES]:
            raise VoxopfError(
                f"{labels.volume.title}: has the class {unknown[0]}, whose T1 signal is not known; "
                "name only CSF, GM, WM and background"
            )
        lookup = np.zeros(limits.CODE + 1, np.uint16)
        for name, codes in _AROUND_THE_BRAIN.get(labels.scheme.title, {}).items():
            lookup[codes] = MATERIALS.index(name) + 1
        for code, name in labels.scheme.meaning.items():
            if name in TISSUES:
                lookup[code] = MATERIALS.index(name) + 1
        own = labels.volume.grid
        middle = nib.affines.apply_affine(own.affine, (np.array(own.shape) - 1) / 2)
        frame = nib.affines.from_matvec(own.affine[:3, :3] / own.zooms, middle)
        self.grid = grid_about(own.zooms * own.shape, shape, voxel_size, frame)
        self.files = labels.volume.files
        to_labels = np.linalg.solve(own.affine, self.grid.affine)
        offsets = _subvoxel_offsets(np.rint(self.grid.zooms / own.zooms).clip(1).astype(int))
        mappings = [to_labels @ nib.affines.from_matvec(np.eye(3), offset) for offset in offsets]
        self._views = [replace(labels, lookup=lookup, mapping=mapping) for mapping in mappings]

    def paint(self, box: Box) -> PaintedBox:
        numbers = np.arange(1, len(MATERIALS) + 1, dtype=np.uint16)[:, None, None, None]
        first, *rest = (view.classes(box) for view in self._views)
        # One part weighs a little more, so that a tie for the truth favours no tissue.
        total = (first == numbers) * np.float32(1.001)
        for classes in rest:
            total += classes == numbers
        return _mix_materials(total / np.float32(len(self._views) + 0.001), self._signals)
