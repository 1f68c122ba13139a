"""This module measures each region's volume at each visit, from how the visits' borders differ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxopf.anatomy.classes import VENTRICLES
from voxopf.anatomy.structures import codes_of
from voxopf.core.parallel import Runner
from voxopf.geometry import boxes, morphology
from voxopf.geometry.grids import Lattice
from voxopf.geometry.transforms import voxel_indices
from voxopf.labels import freesurfer
from voxopf.products.parcels import PARCELS
from voxopf.register.groupwise import register_group
from voxopf.register.jacobians import determinants
from voxopf.visits.matching import match_intensities
from voxopf.visits.visit import Visit, resample_picture

BRAIN, VENTRICULAR = "brain", "ventricles"
_GREY, _WHITE, _FLUID = (freesurfer.TISSUE_CODES[tissue] for tissue in ("GM", "WM", "CSF"))
_GROUPS = {
    BRAIN: (*_GREY, *_WHITE),
    "GM": _GREY,
    "WM": _WHITE,
    "CSF": _FLUID,
    VENTRICULAR: codes_of(*VENTRICLES),
}
_CODES = 3000
_LEAST_SEEN = 0.8
"""A region is left out if the visits all show less than this share of it."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """The visits' ``images`` lie on one ``lattice``, as do their ``growths`` against their mean.

    ``volumes_ml`` has each region's volume at each visit. ``brain`` marks the tissue, and ``seen``
    is the share of it that every visit shows.
    """

    lattice: Lattice
    images: list[np.ndarray]
    growths: list[np.ndarray]
    brain: np.ndarray
    volumes_ml: dict[str, np.ndarray]
    seen: float

    @property
    def white_level(self) -> float:
        """Return the intensity to show as white."""
        return 1.15 * float(np.quantile(self.images[0][self.brain][::50], 0.99))

    def in_order(self, order: list[int]) -> "Comparison":
        images, growths = ([own[number] for number in order] for own in (self.images, self.growths))
        volumes = {name: millilitres[order] for name, millilitres in self.volumes_ml.items()}
        return replace(self, images=images, growths=growths, volumes_ml=volumes)


def compare(
    visits: Sequence[Visit], transforms: Sequence[np.ndarray], lattice: Lattice, runner: Runner
) -> Comparison:
    """Return the visits' comparison. Each transform takes the lattice's world to a visit's."""
    has_parcels = all(PARCELS in visit.result.maps for visit in visits)

    def resample_visit(number: int) -> tuple[np.ndarray, np.ndarray]:
        visit, affine = visits[number], transforms[number] @ lattice.affine
        labels = visit.labels(PARCELS) if has_parcels else visit.structures
        image = resample_picture(visit.picture, affine, lattice.shape, "cubic")
        return image, resample_picture(labels, affine, lattice.shape, "nearest")

    images, codes = zip(
        *runner.map("Resampling visits", resample_visit, range(len(visits))), strict=True
    )
    # Stripping differs between visits and would pass for change, so only what all show counts.
    cell, is_shown = np.ones(3), np.all([image > 0 for image in images], axis=0)
    inside = morphology.erode(is_shown, cell, 1.8) & morphology.dilate(
        np.any(codes, axis=0), cell, 1
    )
    matched = match_intensities(images, inside, lattice.size)
    mean = sum(matched) / np.float32(len(visits))
    displacements = register_group([np.where(inside, own, mean) for own in matched], inside, runner)
    growths = runner.map("Comparing visits", _growth, displacements)
    # A region is what the visits' labels make of it on average, so it is the same for them all.
    at = [np.flatnonzero(own) for own in codes]

    def sum_by_code(values: np.ndarray) -> np.ndarray:
        sums = (
            np.bincount(own.take(w), values.take(w), _CODES)
            for own, w in zip(codes, at, strict=True)
        )
        return np.sum([*sums], axis=0) * lattice.size**3 / 1000 / len(visits)

    sums, whole, shown = (
        np.array([*map(sum_by_code, growths)]),
        sum_by_code(np.ones_like(mean)),
        sum_by_code(is_shown),
    )
    volumes = {}
    for name, own in _regions(has_parcels).items():
        if whole[own].any() and (
            name in _GROUPS or shown[own].sum() > _LEAST_SEEN * whole[own].sum()
        ):
            volumes[name] = sums[:, own].sum(axis=1)
    is_brain = np.isin(np.arange(_CODES), _GROUPS[BRAIN])
    seen = float(shown[is_brain].sum() / whole[is_brain].sum())
    return Comparison(
        lattice, matched, growths, is_brain[codes[0]] | is_brain[codes[-1]], volumes, seen
    )


def _growth(displacement: np.ndarray) -> np.ndarray:
    return determinants(displacement + voxel_indices(boxes.whole(displacement.shape[:3])))


def _regions(has_parcels: bool) -> dict[str, list[int]]:
    """Return each region's codes. Lesions are no region here, because they come and go."""
    regions = {name: [*codes] for name, codes in _GROUPS.items()}
    regions |= {
        name: [code]
        for name, code in freesurfer.STRUCTURES.items()
        if code not in codes_of("csf", "lesion")
    }
    if has_parcels:
        regions |= {name: [code] for name, code in freesurfer.PARCELS.items()}
        for side, first in (("Left", 1000), ("Right", 2000)):
            regions[f"{side}-Cerebral-Cortex"] = [*range(first, first + 1000)]
    return regions
