"""This module measures the change between a person's visits, for the commands and for Python."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from voxopf import __version__
from voxopf.cohort import changes
from voxopf.core.parallel import Runner
from voxopf.io.volume import Volume
from voxopf.visits import alignment, checks, lesions, volumes
from voxopf.visits.lesions import AlignedFlairs
from voxopf.visits.visit import Visit
from voxopf.visits.volumes import Comparison


@dataclass(frozen=True, eq=False)
class LesionChange:
    """The ``changes`` lie on the ``flairs``' lattice, and the ``map`` on the later visit's grid."""

    flairs: AlignedFlairs
    changes: np.ndarray
    map: Volume


@dataclass(frozen=True, eq=False)
class Measured:
    """The ``record`` is ``SUBJECT_change.json``. A key of ``lesions`` is the later visit."""

    record: dict[str, Any]
    comparison: Comparison
    lesions: dict[int, LesionChange]


def measure(visits: Sequence[Visit], days: Sequence[float | None], runner: Runner) -> Measured:
    """Return the change of ``visits`` that are in order, and have so many days since the first."""
    runner = runner.local()
    runner.map("Reading visits", lambda visit: visit.picture, visits)
    checks.check_comparable(visits)
    # The visits are taken by their checksums, so the order that was given changes no volume.
    order = np.argsort([*map(checks.checksum, visits)], kind="stable").tolist()
    first, *others = ordered = [visits[number] for number in order]

    def find_poses(with_scale: bool) -> list[alignment.Pose]:
        pairs = ((first, other) for other in others)
        return [
            alignment.find_pose(p, [v.picture for v in p], None, with_scale, runner) for p in pairs
        ]

    poses = find_poses(with_scale=True)
    for other, pose in zip(others, poses, strict=True):
        checks.check_same_person(first, other, pose)
    if (why := next(filter(None, (p.no_scale for p in poses)), "")) and not all(
        p.no_scale for p in poses
    ):
        poses = [replace(pose, no_scale=why) for pose in find_poses(with_scale=False)]
    transforms = alignment.middle([np.eye(4), *(pose.transform for pose in poses)])
    compared = volumes.compare(
        ordered, transforms, alignment.lattice_around(ordered, transforms), runner
    )
    back = np.argsort(order).tolist()
    compared, transforms = compared.in_order(back), [transforms[number] for number in back]
    flags = checks.find_flags(visits, poses, compared.seen)
    changed = {}
    for number, pair in enumerate(pairwise(visits), 1):
        if pair[0].flair and pair[1].flair:
            start = transforms[number] @ np.linalg.inv(transforms[number - 1])
            changed[number] = _compare_lesions(pair, start, runner)
    if any(own.flairs.likeness < checks.POORLY_ALIGNED for own in changed.values()):
        flags["poor_alignment"] = checks.SENTENCES["poor_alignment"]
    entries = []
    for number, (visit, day) in enumerate(zip(visits, days, strict=True)):
        scale = np.linalg.det(transforms[number]) / np.linalg.det(transforms[0])
        by_region = compared.volumes_ml.items()
        entry = {
            "name": visit.name,
            "days": day,
            "change_percent": {
                name: float(100 * (ml[number] / ml[0] - 1)) for name, ml in by_region
            },
            "volumes_ml": {name: float(ml[number]) for name, ml in by_region},
            "skull_scale_percent": None if why else float(100 * (scale - 1)),
            "basis": changes.basis_of(visit.result.record),
            "qc_flags": visit.result.record["qc"]["flags"],
        }
        if own := changed.get(number):
            entry |= lesions.count_changes(
                own.map.grid.to_canonical(np.asarray(own.map.data)), own.map.grid.voxel_ml
            )
        elif changed:
            entry |= dict.fromkeys(lesions.count_changes(np.zeros((1, 1, 1)), 1))
        entries.append(entry)
    record = {
        "change_format": changes.FORMAT,
        "version": __version__,
        "visits": entries,
        "likeness": min(pose.likeness for pose in poses),
        "flags": [*flags],
        "sentences": [*flags.values()],
    }
    return Measured(record, compared, changed)


def _compare_lesions(pair: Sequence[Visit], start: np.ndarray, runner: Runner) -> LesionChange:
    flairs, grid = AlignedFlairs.of(pair, start, runner), pair[1].result.grid
    found = flairs.find_changes(runner)
    return LesionChange(
        flairs, found, Volume(grid.to_stored(flairs.on_later_grid(found, pair[1])), grid)
    )
