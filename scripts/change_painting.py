"""Pairs of FLAIRs whose lesions differ in a known way, made from real patients' scans."""

from typing import NamedTuple

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

_SLICES_MM = (1, 3, 3, 4)


class PaintedVisit(NamedTuple):
    """``motion`` takes the patient's world to the ``scan``'s.

    The mask of the ``lesions`` lies on the patient's grid.
    """

    scan: tuple[np.ndarray, np.ndarray]
    motion: np.ndarray
    lesions: np.ndarray


def _noise(shape: tuple[int, ...], sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Return noise of unit size that changes over about ``sigma`` voxels."""
    coarse = rng.standard_normal([int(n / sigma / 1.5) + 2 for n in shape], np.float32)
    return 1.6 * ndimage.zoom(coarse, np.divide(shape, coarse.shape), order=1)


def paint_visit(
    flair: np.ndarray,
    lesions: np.ndarray,
    white: np.ndarray,
    affine: np.ndarray,
    rng: np.random.Generator,
) -> PaintedVisit:
    """Return a visit in which some real lesions are missing or smaller, and others are added.

    ``white`` is the normal white matter. The scan has its own pose, slices, contrast and noise.
    """
    shape = flair.shape
    level = ndimage.gaussian_filter(flair * white, 5) / (
        ndimage.gaussian_filter(white.astype("f4"), 5) + 1e-4
    )
    typical = np.median(flair[white])
    level = level.clip(0.8 * typical, 1.2 * typical)
    pieces, count = ndimage.label(lesions)
    is_small = np.bincount(pieces.ravel()) < 1500
    erased = (is_small & (rng.random(count + 1) < 0.2))[pieces] & lesions
    erased |= (rng.random(count + 1) < 0.25)[pieces] & lesions & ~ndimage.binary_erosion(lesions)
    erased |= lesions & (_noise(shape, 8, rng) > 1.2)
    fading = ndimage.gaussian_filter(
        (ndimage.binary_dilation(erased, iterations=2) & ~(lesions & ~erased)).astype("f4"), 0.6
    )
    left = (0.35 + 0.2 * _noise(shape, 12, rng)).clip(0, 0.7)  # Many a lesion only fades.
    values = flair - (1 - left) * fading * (flair - level).clip(0)
    # Lesions that stay also vary a little in brightness, which raters do not count.
    values += (
        ndimage.gaussian_filter(lesions.astype("f4"), 1)
        * (values - level).clip(0)
        * 0.05
        * _noise(shape, 8, rng)
    )
    kept = lesions & ~erased
    places = np.argwhere(ndimage.binary_erosion(white | kept))
    near = np.argwhere(white & ndimage.binary_dilation(kept, iterations=2))
    for centre in [*rng.choice(places, 14), *rng.choice(near if len(near) else places, 8)]:
        box = tuple(slice(max(at - 12, 0), at + 13) for at in centre)
        offsets = (
            np.moveaxis(
                np.mgrid[
                    tuple(slice(s.start, min(s.stop, n)) for s, n in zip(box, shape, strict=True))
                ],
                0,
                -1,
            )
            - centre
        )
        radii = np.exp(rng.uniform(0.5, 1.7)) * rng.uniform(0.7, 1.3, 3)
        distance = np.linalg.norm(offsets @ Rotation.random(rng=rng).as_matrix() / radii, axis=-1)
        ball = (distance < 1) & (white | lesions)[box]
        strength = ndimage.gaussian_filter(ball * (1.2 - 0.4 * distance), rng.uniform(0.6, 1))
        kept[box] |= ball
        values[box] += strength * (level[box] * (1 + 0.15 * 6 ** rng.random()) - values[box]).clip(
            0
        )
    return PaintedVisit(*_scan(values / typical, affine, rng), kept)


def _scan(
    values: np.ndarray, affine: np.ndarray, rng: np.random.Generator
) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    shape, is_brain = values.shape, values > 0
    values = np.where(
        values > 1,
        1 + (values - 1) * rng.uniform(0.94, 1.06),
        values.clip(0) ** rng.uniform(0.8, 1.3),
    )
    # Flow and motion leave patches in a real FLAIR, and no two scans have quite the same shape.
    values *= 1 + 0.06 * _noise(shape, 40, rng) + rng.uniform(0.005, 0.03) * _noise(shape, 2, rng)
    rotation = Rotation.from_rotvec(rng.normal(0, 0.06, 3)).as_matrix()
    centre = np.divide(shape, 2)
    back = nib.affines.from_matvec(rotation, centre - rotation @ centre + rng.normal(0, 1, 3))
    points = np.einsum("ab,b...->a...", back[:3, :3].astype("f4"), np.indices(shape, "f4"))
    points += back[:3, 3, None, None, None] + [0.25 * _noise(shape, 12, rng) for _ in range(3)]
    values = ndimage.map_coordinates(values * is_brain, points, order=1)
    thick = int(rng.choice(_SLICES_MM))
    values = values[..., : shape[2] // thick * thick].reshape(*shape[:2], -1, thick).mean(axis=3)
    values = np.abs(values + rng.uniform(0.01, 0.05) * rng.standard_normal(values.shape)) * (
        values > 0.03
    )
    grid = affine @ nib.affines.from_matvec(np.diag([1, 1, thick]), [0, 0, (thick - 1) / 2])
    return (values.astype("f4"), grid), affine @ np.linalg.inv(affine @ back)
