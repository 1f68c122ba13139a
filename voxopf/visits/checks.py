"""These checks refuse visits that cannot be compared, and flag those that may mislead."""

import itertools
import zlib
from collections.abc import Sequence

import numpy as np

from voxopf.core.errors import VoxopfError
from voxopf.io.contrasts import FLAIR
from voxopf.visits.alignment import Pose
from voxopf.visits.visit import Visit

SENTENCES = {
    "poor_alignment": "The visits match poorly after alignment, which can pass for change.",
    "no_skull_scale": "The scale could not be taken from the skull, as {}. A scanner's drift, of a "
    "few tenths of a per cent, may pass for change.",
    "large_scale": "The skulls differ by over 2 % in volume, more than a scanner drifts. That was "
    "taken out, which is wrong for a child whose head has grown.",
    "other_voxel_size": "The visits differ in voxel size or sharpness, which can pass for change.",
    "other_contrast": "The visits differ in the contrast of GM and WM, which can pass for change.",
    "coarse_voxels": "Voxels over 1.5 mm make a change of volume uncertain by as much as a year's.",
    "partly_seen": "Part of the brain is out of view in some visit, and counts as unchanged.",
    "missing_flair": "The FLAIR of some visit was not given, so lesions were compared only between "
    "those that follow each other and both have one.",
}
_ANOTHER_PERSON, POORLY_ALIGNED = 0.5, 0.8
"""The detail of two people's brains correlates by about 0.3, and that of one's by over 0.9."""
_LARGEST_DRIFT, _UNLIKE_VOXELS, _UNLIKE_BLURS, _UNLIKE_CONTRASTS = 0.02, 1.1, 1.15, 0.04
_COARSE_MM, _LEAST_SEEN = 1.55, 0.95


def checksum(visit: Visit) -> int:
    return zlib.crc32(visit.picture.values.tobytes())


def check_comparable(visits: Sequence[Visit]) -> None:
    for one, other in itertools.combinations(visits, 2):
        if checksum(one) == checksum(other) and np.allclose(
            one.picture.affine[:3, :3], other.picture.affine[:3, :3], atol=1e-4
        ):
            raise VoxopfError(f"{other.name}: is the same scan as {one.name}; give each visit once")
        names = [visit.result.record["contrasts"][0] for visit in (one, other)]
        if names[0] != names[1]:
            raise VoxopfError(
                f"{other.name}: looks like a {names[1]}, and {one.name} like a {names[0]}; "
                "give the same contrast for each visit, or name it with --contrasts"
            )


def check_same_person(one: Visit, other: Visit, pose: Pose) -> None:
    if pose.likeness < _ANOTHER_PERSON:
        raise VoxopfError(
            f"{other.name}: does not match {one.name}, so they seem to be of different people; "
            "check the files, and that neither is mirrored"
        )


def find_flags(visits: Sequence[Visit], poses: Sequence[Pose], seen: float) -> dict[str, str]:
    """Return each raised flag with its sentence. All visits show the share ``seen``."""
    records = [visit.result.record for visit in visits]
    sizes = np.log([np.sort(visit.scan.grid.zooms) for visit in visits])
    blurs = np.log([blur for record in records if (blur := record["qc"].get("blur_mm"))] or [1])
    ratios = [grey / white for _, grey, white in (own["survey"]["tissue_means"] for own in records)]
    no_scale = next(filter(None, (pose.no_scale for pose in poses)), "")
    raised = {
        "poor_alignment": min(pose.likeness for pose in poses) < POORLY_ALIGNED,
        "no_skull_scale": no_scale,
        "large_scale": any(
            abs(np.linalg.det(pose.transform) - 1) > _LARGEST_DRIFT for pose in poses
        ),
        "other_voxel_size": np.ptp(sizes, axis=0).max() > np.log(_UNLIKE_VOXELS)
        or np.ptp(blurs) > np.log(_UNLIKE_BLURS),
        "other_contrast": np.ptp(ratios) > _UNLIKE_CONTRASTS,
        "coarse_voxels": sizes.max() > np.log(_COARSE_MM),
        "partly_seen": seen < _LEAST_SEEN,
        "missing_flair": any(FLAIR in own["contrasts"] for own in records)
        and not all(v.flair for v in visits),
    }
    return {
        word: SENTENCES[word].format(no_scale) for word, is_raised in raised.items() if is_raised
    }
