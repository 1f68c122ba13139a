"""This module puts a person's visits into one space that favours none of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import nibabel as nib
import numpy as np

from voxopf.anatomy.classes import NUCLEI
from voxopf.anatomy.structures import codes_of
from voxopf.core.parallel import Runner
from voxopf.geometry import morphology
from voxopf.geometry.grids import Lattice
from voxopf.geometry.transforms import Affine
from voxopf.register import halfway
from voxopf.register.halfway import Picture
from voxopf.register.labels import align_landmarks
from voxopf.register.maps import Labels
from voxopf.visits.visit import SKULL_MM, Visit

_POINTS = 30_000
_COARSE_MM, _FINE_MM = 4.0, 1.0
_LANDMARKS = codes_of(*NUCLEI, "hippocampus", "amygdala", "cerebellar_white_matter")
_CLEAR_OF_BRAIN_MM = 2.0
_LEAST_SKULL_SEEN, _LEAST_SKULL_LIKENESS = 0.6, 0.8
_MARGIN_MM = 6


@dataclass(frozen=True)
class Pose:
    """``transform`` takes one visit's world to another's.

    ``likeness`` is the correlation of the two brains' detail. ``no_scale`` says why the transform
    is rigid, and is empty if its scale was taken from the skull.
    """

    transform: np.ndarray
    likeness: float
    no_scale: str


def find_pose(
    pair: Sequence[Visit],
    pictures: Sequence[Picture],
    start: np.ndarray | None,
    with_scale: bool,
    runner: Runner,
) -> Pose:
    """Return the pose of the second of two visits' ``pictures`` against the first.

    The search begins at ``start``, or else at the centres of the visits' structures.
    """
    first, codes = pair[0], pair[0].structures.values
    jobs = [(picture, sigma) for sigma in (_COARSE_MM, _FINE_MM) for picture in pictures]
    blurred = runner.map("Aligning visits", lambda job: job[0].blurred(job[1]), jobs)
    coarse, fine = blurred[:2], blurred[2:]
    points = first.points_in(~np.isin(codes, [0, *codes_of("csf")]), _POINTS)
    transform = halfway.refine(
        coarse, _match_structures(pair) if start is None else start, points[::4]
    )
    transform, no_scale = halfway.refine(fine, transform, points), "it was not sought"
    if with_scale:
        transform, no_scale = _scale_by_skull(pair, fine, transform)
    if not no_scale:  # The brain may lie a little differently in the skull.
        transform = halfway.refine(fine, transform, points)
    details = [
        f.at(own, points) - c.at(own, points)
        for f, c, own in zip(fine, coarse, (np.eye(4), transform), strict=True)
    ]
    return Pose(transform, _correlate(*details)[0], no_scale)


def _match_structures(pair: Sequence[Visit]) -> np.ndarray:
    maps = [Labels(*visit.structures) for visit in pair]
    similarity = align_landmarks(maps[0], maps[1], _LANDMARKS)
    centres = [visit.points_in(visit.structures.values, 1000).mean(axis=0) for visit in pair]
    if similarity is None:
        return nib.affines.from_matvec(np.eye(3), centres[1] - centres[0])
    rotation = similarity[:3, :3] / np.cbrt(np.linalg.det(similarity))
    return nib.affines.from_matvec(rotation, Affine(similarity)(centres[0]) - rotation @ centres[0])


def _correlate(one: np.ndarray, other: np.ndarray) -> tuple[float, float]:
    """Return the correlation where both have values, and the share of the places where they do."""
    is_known = np.isfinite(one + other)
    if is_known.sum() < 100:
        return 0.0, 0.0
    one, other = (own[is_known] - own[is_known].mean() for own in (one, other))
    return float(
        (one * other).sum() / np.sqrt(np.square(one).sum() * np.square(other).sum() + 1e-12)
    ), float(is_known.mean())


def _scale_by_skull(
    pair: Sequence[Visit], pictures: Sequence[Picture], rigid: np.ndarray
) -> tuple[np.ndarray, str]:
    """Return the affine that matches the skulls, or else the ``rigid`` one with the reason why."""
    if any(visit.result.record.get("stripped", False) for visit in pair):
        return rigid, "a scan is stripped"
    codes, affine = pair[0].structures
    step = np.maximum(2 // nib.affines.voxel_sizes(affine), 1).astype(int)
    affine = affine @ np.diag([*step, 1])
    spacing = nib.affines.voxel_sizes(affine)
    margin = np.ceil(SKULL_MM / spacing).astype(int)
    inside = np.pad(codes[:: step[0], :: step[1], :: step[2]] > 0, np.c_[margin, margin])
    distance = np.sqrt(
        morphology.squared_distance(morphology.fill_holes(inside), spacing, SKULL_MM)
    )
    cells = np.argwhere((distance > _CLEAR_OF_BRAIN_MM) & (distance < SKULL_MM - 3))
    rng = np.random.default_rng(0)
    cells = cells[np.sort(rng.integers(len(cells), size=2 * _POINTS))]
    points = Affine(affine)(cells - margin + rng.uniform(-0.5, 0.5, cells.shape))
    scaled = halfway.refine(pictures, rigid, points, may_stretch=True)
    likeness, seen = _correlate(pictures[0].at(np.eye(4), points), pictures[1].at(scaled, points))
    if seen < _LEAST_SKULL_SEEN:
        return rigid, "too little of the skull is in view"
    return (scaled, "") if likeness > _LEAST_SKULL_LIKENESS else (rigid, "the skulls do not match")


def middle(transforms: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the transforms from the mean of some worlds to each, given those from one world."""
    from scipy.linalg import expm, logm

    moved = [*transforms]
    for _ in range(4):
        mean = expm(np.mean([logm(own).real for own in moved], axis=0))
        moved = [own @ np.linalg.inv(mean) for own in moved]
    return [own.round(7) for own in moved]


def lattice_around(visits: Sequence[Visit], transforms: Sequence[np.ndarray]) -> Lattice:
    """Return a lattice in the common space that holds every visit's brain."""
    points = np.vstack(
        [
            Affine(np.linalg.solve(transform, visit.structures.affine))(
                np.argwhere(visit.structures.values[::2, ::2, ::2]) * 2
            )
            for visit, transform in zip(visits, transforms, strict=True)
        ]
    )
    size = round(max(1, 0.6 * min(visit.scan.grid.zooms.min() for visit in visits)), 1)
    low = np.floor(points.min(axis=0)) - _MARGIN_MM
    shape = np.ceil((points.max(axis=0) + _MARGIN_MM - low) / size).astype(int)
    return Lattice(tuple(low.tolist()), float(size), tuple(shape.tolist()))
