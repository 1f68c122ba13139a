"""This module registers one label map to another, of which parts may be missing."""

import nibabel as nib
import numpy as np

from voxopf.geometry import morphology
from voxopf.geometry.grids import Lattice
from voxopf.geometry.interpolation import trilinear
from voxopf.geometry.transforms import Affine, DisplacementField
from voxopf.register import affine
from voxopf.register.demons import Level, demons, warp_maps
from voxopf.register.jacobians import unfold
from voxopf.register.maps import CHANNELS, Labels, halve_maps, paint_labels
from voxopf.register.warps import LEAST_JACOBIAN, MOST_JACOBIAN, Warp

UNKNOWN = 255
"""Voxels with this code may hold anything."""
_LEVELS = (Level(20, 3, 0.8, 2), Level(30, 2, 0.5, 1.5), Level(6, 1.2, 0.35, 2))
"""The three levels have cells of four times, twice and once the lattice's size."""
_LEAST_COARSE_JACOBIAN = 0.15
_GAP_MM, _GAP_REACH_MM = 10.0, 22.0
"""A fixed cell further than the first distance from any moving label shows a gap in the moving
labels. Every empty cell within the second distance of that cell belongs to the gap."""
_NEAR_MM = 12.0
_WHOLE_LANDMARK = 0.4
"""A landmark is used only if it has more than this share of its volume in the fixed labels."""


def align_landmarks(fixed: Labels, moving: Labels, codes: list[int]) -> np.ndarray | None:
    """Return a first affine from the centres of some labels, or None if too few are present."""
    here, whole = _centres_and_volumes(fixed, codes)
    there, found = _centres_and_volumes(moving, codes)
    seen = found > _WHOLE_LANDMARK * whole
    return affine.fit_landmarks(here[seen], there[seen]) if seen.sum() > 3 else None


def _centres_and_volumes(labels: Labels, codes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels' centres (n, 3) in mm and volumes in mm³, from every second voxel."""
    thinned, to_world = labels.codes[::2, ::2, ::2], labels.affine @ np.diag([2, 2, 2, 1])
    where = np.nonzero(np.isin(np.arange(256), codes)[thinned])
    counts, *sums = (np.bincount(thinned[where], w, 256)[codes] for w in (None, *where))
    centres = nib.affines.apply_affine(to_world, np.transpose(sums / counts.clip(1)))
    return centres, counts * abs(np.linalg.det(to_world))


def register(
    fixed: Labels, moving: Labels, signatures: np.ndarray, lattice: Lattice, start: np.ndarray
) -> Warp:
    """Return the warp on a ``lattice`` over the fixed labels, from the rough affine ``start``."""
    middle = lattice.halve()
    targets = _pyramid(paint_labels(fixed, signatures, lattice))
    within = np.abs(paint_labels(fixed, signatures, middle)).sum(axis=-1) > 0
    near = morphology.dilate(within, np.full(3, middle.size), _NEAR_MM)

    def paint_coarsely(transform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counted = near & _find_known_cells(moving, middle, transform, within)
        maps = paint_labels(moving, signatures, middle, transform)
        return halve_maps(maps), counted[::2, ::2, ::2]

    transform = affine.refine_affine(targets[0], middle.halve(), paint_coarsely, start)
    counted = near & _find_known_cells(moving, middle, transform, within)
    masks = counted[::2, ::2, ::2].copy(), counted, _upsample(counted, lattice.shape) > 0.75
    sources = _pyramid(paint_labels(moving, signatures, lattice, transform))
    displacement = np.zeros((*masks[0].shape, 3), np.float32)
    scale = np.linalg.det(transform)
    for target, source, mask, level in zip(targets, sources, masks, _LEVELS, strict=True):
        if mask.shape != displacement.shape[:3]:
            components = [2 * _upsample(displacement[..., n], mask.shape) for n in range(3)]
            displacement = np.stack(components, -1)
        displacement = demons(target, source, mask, displacement, level)
        least = LEAST_JACOBIAN / scale if level is _LEVELS[-1] else _LEAST_COARSE_JACOBIAN
        unfold(displacement, min(least, 0.5), MOST_JACOBIAN)
    one, other = target[mask], warp_maps(source, displacement)[mask]
    fit = 2 * np.sum(one * other, dtype=float) / np.sum(one**2 + other**2 + 1e-9, dtype=float)
    field = DisplacementField(displacement * np.float32(lattice.size), lattice)
    return Warp(field.then(Affine(transform)), float(fit))


def _pyramid(maps: np.ndarray) -> list[np.ndarray]:
    middle = halve_maps(maps)
    return [halve_maps(middle), middle, maps]


def _upsample(field: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    axes = zip(shape, field.shape, strict=True)
    return trilinear(field, [np.minimum(np.arange(n) / 2, coarse - 1) for n, coarse in axes])


def _find_known_cells(
    moving: Labels, lattice: Lattice, transform: np.ndarray, within: np.ndarray
) -> np.ndarray:
    """Return the cells clear of unknown voxels, and of any gap ``within`` the fixed labels."""
    marks = np.zeros((256, CHANNELS))
    marks[1:UNKNOWN, 0] = marks[UNKNOWN, 1] = 1
    shares = paint_labels(moving, marks, lattice, transform)
    spacing = np.full(3, lattice.size)
    filled = shares[..., 0] > 0
    seeds = within & ~morphology.dilate(filled, spacing, _GAP_MM)
    gaps = ~filled & morphology.dilate(seeds, spacing, _GAP_REACH_MM)
    return ~morphology.dilate(gaps | (shares[..., 1] > 0), spacing, lattice.size)
