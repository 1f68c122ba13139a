"""This module names the structures at full resolution, in FreeSurfer's codes."""

from functools import cached_property

import numpy as np

from voxopf.anatomy.classes import CORTICES, NUCLEI, STEM, VENTRICLES, WHITE
from voxopf.anatomy.prediction import Anatomy
from voxopf.core.jit import kernel
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.transposing import in_c_order
from voxopf.labels.freesurfer import TABLE

_BY_TISSUE = (("csf", *VENTRICLES), (*CORTICES, *NUCLEI), (*WHITE, *STEM))
_UNNAMED = (("abnormal",), ("abnormal",), ("abnormal", "lesion"))
"""These classes name no voxel, and count for their tissue's first structure, so that a cavity is
not called a ventricle. The code for lesions is kept for those that the forest finds."""


def codes_of(*classes: str) -> list[int]:
    """Return the codes of some of the network's classes, on both sides."""
    return sorted({code for name in classes for code in TABLE[name][2:]})


class StructureNamer:
    """The namer gives each voxel the likeliest structure among those of the voxel's own tissue.

    So a border between tissues is as sharp as the labels, and the network draws only the others.
    """

    def __init__(self, anatomy: Anatomy) -> None:
        self._anatomy = anatomy
        self._codes = np.array([TABLE.get(name, [0] * 4)[2:] for name in anatomy.classes], np.uint8)
        self._firsts = np.array([anatomy.classes.index(names[0]) for names in _BY_TISSUE])
        self._unnamed = np.array([anatomy.probability(*names) for names in _UNNAMED])
        self._likeliest = np.empty((3, *anatomy.grid.shape), np.uint8)
        for tissue, names in enumerate(_BY_TISSUE):
            likeliest, first = self._likeliest[tissue], self._firsts[tissue]
            likeliest[:], most = first, anatomy.probabilities[first] + self._unnamed[tissue]
            for number in (anatomy.classes.index(n) for n in names[1:] if n in anatomy.classes):
                np.copyto(likeliest, number, where=anatomy.probabilities[number] > most)
                np.maximum(most, anatomy.probabilities[number], out=most)

    def likeliest_tissues(self, box: Box) -> np.ndarray:
        """Return the tissues (1 CSF, 2 GM, 3 WM) of a box's voxels, by the network alone."""
        grey, white = (self._anatomy.grid.interpolate(field, box) for field in self._grey_and_white)
        is_fluid = 1 - grey - white > np.maximum(grey, white)
        return 1 + (1 + (white > grey).view(np.uint8)) * ~is_fluid

    @cached_property
    def _grey_and_white(self) -> list[np.ndarray]:
        return [self._anatomy.probability(*names) for names in _BY_TISSUE[1:]]

    def codes(self, tissues: np.ndarray, box: Box) -> np.ndarray:
        """Return the structure codes of a box, from its ``tissues`` (1 CSF, 2 GM, 3 WM, else 0)."""
        anatomy = self._anatomy
        out = np.zeros(tissues.shape, np.uint8)
        if not tissues.any():
            return out
        part = boxes.around(tissues)
        box = boxes.shift(part, boxes.corner(box))
        named = np.zeros(boxes.size(part), np.uint8)
        coordinates = tuple(anatomy.grid.coordinates_of(box))
        right = anatomy.grid.interpolate(anatomy.right, box)
        tissues = in_c_order(tissues[part], np.uint8)
        maps = (self._likeliest, anatomy.probabilities, self._firsts, self._unnamed)
        _name_voxels(tissues, coordinates, *maps, right, self._codes, named)
        out[part] = named
        return out


@kernel
def _name_voxels(
    tissues: np.ndarray,
    coordinates: tuple[np.ndarray, ...],
    likeliest: np.ndarray,
    probabilities: np.ndarray,
    firsts: np.ndarray,
    unnamed: np.ndarray,
    right: np.ndarray,
    codes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Give each voxel the best of the structures that are likeliest in the eight cells near it."""
    _, nx, ny, nz = likeliest.shape
    for x in range(tissues.shape[0]):
        i, u = int(coordinates[0][x]), coordinates[0][x] % 1
        for y in range(tissues.shape[1]):
            j, v = int(coordinates[1][y]), coordinates[1][y] % 1
            for z in range(tissues.shape[2]):
                tissue = np.int64(tissues[x, y, z]) - 1
                if tissue < 0:
                    continue
                k = int(coordinates[2][z])
                xs = (i, min(i + 1, nx - 1))
                ys = (j, min(j + 1, ny - 1))
                zs = (k, min(k + 1, nz - 1))
                best, candidates = int(likeliest[tissue, i, j, k]), 0
                for c in range(8):
                    candidates |= 1 << likeliest[tissue, xs[c >> 2], ys[c >> 1 & 1], zs[c & 1]]
                if candidates != 1 << best:
                    most, w = -1.0, coordinates[2][z] - k
                    for number in range(len(probabilities)):
                        if candidates >> number & 1:
                            total = 0.0
                            for c in range(8):
                                weight = (u if c & 4 else 1 - u) * (v if c & 2 else 1 - v)
                                weight *= w if c & 1 else 1 - w
                                cell = (xs[c >> 2], ys[c >> 1 & 1], zs[c & 1])
                                total += weight * probabilities[number][cell]
                                if number == firsts[tissue]:
                                    total += weight * unnamed[tissue][cell]
                            if total > most:
                                best, most = number, total
                out[x, y, z] = codes[best, int(right[x, y, z] > 0)]
