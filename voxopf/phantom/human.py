"""The human phantom is a real head's label map, painted with the tissues' signals.

The map is one of SynthSeg's, by Billot, Iglesias and colleagues (Apache 2.0; see NOTICE). The
anatomy network was not trained on it.
"""

from pathlib import Path

import nibabel as nib
import numpy as np

from voxopf.geometry import boxes
from voxopf.geometry.blur import blur
from voxopf.geometry.boxes import Box
from voxopf.geometry.interpolation import trilinear
from voxopf.phantom.anatomy import PaintedBox, Shape, VoxelSize, grid_about

NAME = "human"
LABEL_MAP = Path(__file__).parent / "data" / "head.nii.gz"

_CSF = (4, 5, 14, 15, 24, 43, 44, 72, 136, 137, 163, 164)
_GREY = {
    0.0: (3, 42, 17, 53, 18, 54),
    0.1: (8, 47, 11, 50, 26, 58),
    0.3: (12, 51, 30, 62),
    0.45: (10, 49),
    0.75: (13, 52),
}
_WHITE = {0.8: (16, 28, 60, 85), 0.9: (7, 46), 1.0: (2, 41, 25, 57)}
"""FreeSurfer's codes are grouped by where their signal lies from GM's (0) to WM's (1)."""
_SCALP = {
    0.1: (515,),
    0.45: (502, 514),
    0.55: (507, 508),
    0.65: (509,),
    0.8: (511, 512, 530),
    0.9: (516,),
}
"""The other codes are grouped by signal: bone, vessels, muscle, mucosa, skin and nerves, marrow."""
_EYES_AND_SPINAL_FLUID = 506
_NECK = 205
"""The label map is cut off this many mm below the crown."""


class Human:
    """This anatomy's truth follows the structures, as with ``--convention anatomy``."""

    def __init__(self, shape: Shape, voxel_size: VoxelSize, signals: dict[str, float]) -> None:
        codes = np.asarray(nib.as_closest_canonical(nib.load(LABEL_MAP)).dataobj, np.int16)
        codes = codes[boxes.around(codes > 0)][..., -_NECK:]
        codes = np.pad(codes, ((4, 4), (4, 4), (0, 4)))
        self.grid = grid_about(np.array(codes.shape, float), shape, voxel_size, np.eye(4))
        signal, tissue = np.zeros(600, np.float32), np.zeros(600, np.uint8)
        signal[[*_CSF, _EYES_AND_SPINAL_FLUID]] = signals["CSF"]
        tissue[list(_CSF)] = 1
        for number, table in ((2, _GREY), (3, _WHITE)):
            for whiteness, group in table.items():
                signal[list(group)] = np.interp(whiteness, (0, 1), (signals["GM"], signals["WM"]))
                tissue[list(group)] = number
        for level, group in _SCALP.items():
            signal[list(group)] = level
        tissues = tissue[codes]
        # A blur of a voxel's width makes the partial volumes.
        widths = np.maximum(self.grid.zooms / np.sqrt(12), 0.42)
        maps = (signal[codes], *(tissues == number for number in (1, 2, 3)))
        self._maps = [blur(values, widths) for values in maps]

    def paint(self, box: Box) -> PaintedBox:
        axes = zip(box, self.grid.zooms, self.grid.affine[:3, 3], self._maps[0].shape, strict=True)
        cells = [(first + z * np.r_[s] + (n - 1) / 2).clip(0, n - 1) for s, z, first, n in axes]
        signal, *tissues = (trilinear(values, cells) for values in self._maps)
        return PaintedBox(signal, np.array(tissues), 1 - np.sum(tissues, axis=0))
