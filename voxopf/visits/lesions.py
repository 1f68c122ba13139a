"""This module finds the lesions that came, grew or shrank between two visits' FLAIRs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxopf.anatomy.classes import CORTICES, MIXED_WHITE, NUCLEI, VENTRICLES, WHITE
from voxopf.anatomy.structures import codes_of
from voxopf.core.parallel import Runner
from voxopf.features.changes import LOG_SPREADS, Aligned, ChangeVector, Surroundings, brightened
from voxopf.geometry import boxes, morphology
from voxopf.geometry.blur import quick_blur, weighted_blur
from voxopf.geometry.grids import Lattice
from voxopf.geometry.interpolation import sample, trilinear
from voxopf.geometry.resampling import resample
from voxopf.geometry.transforms import Affine, voxel_indices
from voxopf.model import lesion_training, shipped
from voxopf.register.groupwise import register_group
from voxopf.results.maps import LESION_VOXELS
from voxopf.visits import alignment
from voxopf.visits.visit import Visit, resample_picture

NEW, GROWN, SHRUNK = 1, 2, 3
KINDS = {"new": NEW, "grown": GROWN, "shrunk": SHRUNK}
COLOURS = {"new": "#ff30c8", "grown": "#f0e442", "shrunk": "#56b4e9"}
_GAIN_MM = 10.0
_CLEAR_SPREADS, _LEAST_CORE_ML = 2.5, 0.01
"""A piece that differs by 2.5 times the noise counts as changed if the forest chose 0.01 mL."""
_SPECK_ML = 0.015
"""A smaller change is dropped, as a small error of alignment would give one."""
_WAS_THERE, _TOUCHING = 1.1, 0.1
"""A piece is a growth if this share of its rim was a lesion, and this much brighter than WM."""


@dataclass(frozen=True, eq=False)
class AlignedFlairs:
    """Two FLAIRs lie on a ``lattice`` half-way between them. ``transforms`` lead to the visits."""

    lattice: Lattice
    transforms: list[np.ndarray]
    flairs: list[Aligned]
    around: Surroundings
    likeness: float

    @classmethod
    def of(cls, pair: Sequence[Visit], start: np.ndarray, runner: Runner) -> "AlignedFlairs":
        """Return two visits' FLAIRs. ``start`` takes the first scan's world to the second's."""
        pictures = runner.map("Aligning FLAIRs", lambda visit: visit.flair_picture, pair)
        pose = alignment.find_pose(pair, pictures, start, False, runner)
        transforms = alignment.middle([np.eye(4), pose.transform])
        lattice = alignment.lattice_around(pair, transforms)

        def resample_visit(number: int) -> list[np.ndarray]:
            visit, onto = pair[number], (transforms[number] @ lattice.affine, lattice.shape)
            labels = (visit.structures, visit.labels(LESION_VOXELS))
            image = resample_picture(pictures[number], *onto, "cubic")
            return [image, *(resample_picture(own, *onto, "nearest") for own in labels)]

        images, codes, lesions = zip(
            *runner.map("Resampling FLAIRs", resample_visit, range(2)), strict=True
        )

        def either(*classes: str) -> np.ndarray:
            is_wanted = np.isin(np.arange(256), codes_of(*classes))
            return is_wanted[codes[0]] | is_wanted[codes[1]]

        cell, white = np.ones(3), either(*WHITE, *MIXED_WHITE)
        is_shown = morphology.erode((images[0] > 0) & (images[1] > 0), cell, 1)
        cortex, is_lesion = either(*CORTICES), (lesions[0] | lesions[1]) > 0
        is_normal = is_shown & white & ~cortex & ~is_lesion & ~either(*VENTRICLES)
        even = [image / _level(image, is_normal, lattice.size) for image in images]
        counted = is_shown & (codes[0] > 0) & ~morphology.dilate(is_lesion, cell, 2)
        warped = _without_atrophy(even, counted, runner)
        inside = is_shown & (white | is_lesion | either(*NUCLEI))
        around = Surroundings(inside, white, cortex, either(*VENTRICLES), lattice.size)
        flairs = [Aligned(image, own > 0) for image, own in zip(warped, lesions, strict=True)]
        return cls(lattice, transforms, flairs, around, pose.likeness)

    def find_changes(self, runner: Runner) -> np.ndarray:
        """Return a map of NEW, GROWN and SHRUNK on the lattice."""
        model = shipped.load("lesion_changes")

        def find(order: int) -> np.ndarray:
            now, then = self.flairs[::order]
            at, vectors = brightened(now, then, self.around, ChangeVector())
            is_chosen, is_likely = (np.zeros(self.lattice.shape, bool) for _ in range(2))
            is_chosen.put(at[lesion_training.find(model, vectors)], True)
            is_likely.put(at[vectors[:, LOG_SPREADS] > np.log(_CLEAR_SPREADS)], True)
            # As raters do, extend each chosen core over the clearly changed cells that touch it.
            pieces = morphology.components(is_chosen | is_likely)
            cores = np.bincount(pieces[is_chosen], minlength=pieces.max() + 1)
            return (cores * self.lattice.size**3 / 1000 >= _LEAST_CORE_ML)[pieces]

        return self.name_changes(*runner.map("Finding changes", find, (-1, 1)))

    def name_changes(self, came: np.ndarray, went: np.ndarray) -> np.ndarray:
        """Return the map of the changes, given masks of where lesions came and went."""
        from scipy import ndimage

        cell_ml = self.lattice.size**3 / 1000
        pieces, gone = (_number_pieces(own, cell_ml) for own in (came, went))
        before = self.flairs[0]
        rims = ndimage.maximum_filter(pieces, 3) * (pieces == 0)
        was_lesion = before.lesions & (before.image > _WAS_THERE)
        rim, touching, engulfed = (
            np.bincount(own[own > 0], minlength=pieces.max() + 1)
            for own in (rims, rims * was_lesion, pieces * was_lesion)
        )
        has_grown = (touching > _TOUCHING * rim) | (engulfed * cell_ml > _SPECK_ML)
        kinds = np.where(has_grown, GROWN, NEW).astype(np.uint8)
        kinds[0] = 0
        return np.where(gone > 0, np.uint8(SHRUNK), kinds[pieces])

    def on_later_grid(self, changes: np.ndarray, later: Visit) -> np.ndarray:
        grid = later.result.grid
        to_cells = Affine(np.linalg.solve(self.transforms[1] @ self.lattice.affine, grid.affine))
        return resample(
            changes.__getitem__, changes.shape, to_cells, boxes.whole(grid.shape), "nearest"
        )


def _level(image: np.ndarray, is_normal: np.ndarray, size: float) -> np.ndarray:
    """Return the level of normal white matter around each cell."""
    weights = is_normal[::3, ::3, ::3] + np.float32(1e-3)
    values = np.where(is_normal[::3, ::3, ::3], image[::3, ::3, ::3], 1)
    level = weighted_blur(values, weights, np.full(3, _GAIN_MM / (3 * size)))
    return trilinear(level, [np.minimum(np.arange(n) / 3, (n - 1) // 3) for n in image.shape])


def _without_atrophy(
    images: list[np.ndarray], counted: np.ndarray, runner: Runner
) -> list[np.ndarray]:
    """Return the images warped smoothly to their mean, so that atrophy moves no border."""
    halves = [quick_blur(image, 0.8)[::2, ::2, ::2] for image in images]
    displacements = register_group(halves, counted[::2, ::2, ::2], runner)
    cells = voxel_indices(boxes.whole(counted.shape)).reshape(-1, 3)

    def warp(number: int) -> np.ndarray:
        moved = cells + 2 * sample(quick_blur(displacements[number], 1), cells / 2)
        return sample(images[number][..., None], moved).reshape(counted.shape)

    return runner.map("Aligning FLAIRs", warp, range(2))


def _number_pieces(mask: np.ndarray, cell_ml: float) -> np.ndarray:
    pieces = morphology.components(mask)
    return pieces * (np.bincount(pieces[mask], minlength=1) * cell_ml > _SPECK_ML)[pieces]


def count_changes(changes: np.ndarray, voxel_ml: float) -> dict[str, float]:
    """Return the number and the volume of each kind of change, as a record holds them."""
    from scipy import ndimage

    found: dict[str, float] = {}
    for name, code in KINDS.items():
        found[f"{name}_lesion_count"] = ndimage.label(changes == code, np.ones((3, 3, 3)))[1]
        found[f"{name}_lesions_ml"] = np.count_nonzero(changes == code) * voxel_ml
    return found
