"""A change of a lesion is recognised by two aligned FLAIRs, their difference, and the anatomy.

The shipped forest was trained on these features, so a change to them means training it again.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from voxopf.geometry.blur import quick_blur
from voxopf.geometry.cells import MaskCells

LOG_SPREADS = 2
"""This column holds the logarithm of the difference over its noise."""


@dataclass(frozen=True)
class ChangeVector:
    """A candidate is brighter than it was by ``least_spreads`` times the difference's noise.
    It must lie in or beside a lesion that its own visit shows, by ``least_lesion``.

    Distances are in mm. The last three columns are the paper's features, of the difference.
    """

    name: ClassVar = "change_vector"
    halo: ClassVar = 0  # The vectors are computed for the whole brain at once.
    width: ClassVar = 23

    least_spreads: float = 1.0
    least_lesion: float = 0.03
    least_brightness: float = 1.05
    fine_mm: float = 0.8
    wide_mm: float = 2.0
    near_mm: tuple[float, ...] = (1.0, 2.0)
    peak_mm: float = 3.0


class Aligned(NamedTuple):
    """A FLAIR's ``image`` is 1 in normal white matter. ``lesions`` is what its own visit found."""

    image: np.ndarray
    lesions: np.ndarray


class Surroundings(NamedTuple):
    """These masks hold for both visits. Candidates lie ``inside``, and cells are ``size`` mm."""

    inside: np.ndarray
    white: np.ndarray
    cortex: np.ndarray
    ventricles: np.ndarray
    size: float


def brightened(
    now: Aligned, then: Aligned, around: Surroundings, constants: ChangeVector
) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices and the vectors of the cells that may have become lesion."""
    from scipy import ndimage

    def blurred(values: np.ndarray, millimetres: float) -> np.ndarray:
        return quick_blur(values, millimetres / around.size)

    def greatest(values: np.ndarray, millimetres: float) -> np.ndarray:
        return ndimage.maximum_filter(
            values, 2 * max(round(millimetres / around.size), 1) + 1
        ).take(at)

    after, before = (blurred(own.image, constants.fine_mm) for own in (now, then))
    difference = np.where(around.inside, after - before, np.float32(0))
    is_normal = around.inside & around.white & ~now.lesions & ~then.lesions
    spread = (
        max(1.48 * float(np.median(np.abs(difference[is_normal]))), 0.005)
        if is_normal.any()
        else 1.0
    )
    is_candidate = (difference > constants.least_spreads * spread) & (
        after > constants.least_brightness
    )
    is_candidate &= blurred(now.lesions, constants.wide_mm) > constants.least_lesion
    cells = MaskCells(np.pad(is_candidate[1:-1, 1:-1, 1:-1], 1), np.full(3, around.size))
    at = cells.flat
    own, peak = difference.take(at), greatest(difference, constants.peak_mm)
    level, was = after.take(at), before.take(at)
    columns = [level, was, np.log(own / spread), np.log(peak / spread), own / peak, peak]
    columns += [level - greatest(before, millimetres) for millimetres in constants.near_mm]
    columns += [greatest(after, constants.peak_mm), greatest(-difference, constants.peak_mm)]
    columns += [
        blurred(values, constants.wide_mm).take(at) for values in (difference, np.abs(difference))
    ]
    columns.append(np.linalg.norm(cells.gradient(before), axis=1))
    for mask in (now.lesions, then.lesions):
        columns += [blurred(mask, mm).take(at) for mm in (constants.fine_mm, constants.wide_mm)]
    columns += [blurred(mask, constants.wide_mm).take(at) for mask in around[1:4]]
    neighbours = difference.take(at + np.r_[0, cells.steps][:, None])
    return at, np.stack([*columns, own, neighbours.min(0), neighbours.max(0)], axis=1, dtype="f4")
