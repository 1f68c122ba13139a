"""Training cases for the lesion forests: real patients, with more lesions and other scanners."""

import nibabel as nib
import numpy as np
from scipy import ndimage


def _field(shape, spacing, rng):
    """Smooth noise of about unit size, which changes over ``spacing`` voxels."""
    coarse = rng.normal(0, 1.5, [n // spacing + 2 for n in shape]).astype("f4")
    return ndimage.zoom(coarse, np.divide(shape, coarse.shape), order=1)


def painted(t1, flair, white, shape, rng):
    """Both scans with lesions of this ``shape`` in their ``white`` matter, and where those lie.

    A lesion fades out over a mm or two, and is stronger in its core. A wide halo may lie around it,
    as "dirty" white matter does, which raters leave out.
    """
    lesions = shape & white
    edge = ndimage.gaussian_filter(lesions.astype("f4"), rng.uniform(0.6, 1))
    core = ndimage.gaussian_filter(lesions.astype("f4"), 2)
    halo = np.minimum(3 * ndimage.gaussian_filter(core, 3), 1)
    halo *= ndimage.gaussian_filter(white.astype("f4"), 1)
    strength = (0.65 * edge + 0.35 * core) * np.exp(0.2 * _field(t1.shape, 12, rng))
    dirt = rng.uniform(0, 0.7)
    strength = (1 - dirt / 2) * strength + dirt * halo * (1 - edge / 2)
    brighter = rng.uniform(0.35, 0.8) * np.median(flair[white]) * strength
    darker = rng.uniform(0.25, 0.55) * strength * np.exp(0.3 * core * _field(t1.shape, 8, rng))
    return t1 * (1 - darker.clip(max=0.85)), flair + brighter * (flair > 0), lesions


def rescanned(t1, flair, lesions, affine, size, rng):
    """Return the three with their affine, in voxels of this ``size`` and with more noise.

    Slices of 6 mm or more have gaps between them, as in clinical scans.
    """

    def averaged(values):
        counts, gap = np.floor_divide(values.shape, size), size[2] // 6
        blocks = values[tuple(map(slice, counts * size))].reshape(np.c_[counts, size].ravel())
        return blocks[..., gap : size[2] - gap].mean((1, 3, 5), dtype="f4")

    def noisy(values):
        sigma = rng.uniform(0, 0.04) * np.median(values[values > 0])
        return np.abs(values + rng.normal(0, sigma, values.shape).astype("f4")) * (values > 0)

    affine = affine @ nib.affines.from_matvec(np.diag(size), np.subtract(size, 1) / 2)
    return noisy(averaged(t1)), noisy(averaged(flair)), averaged(lesions) >= 0.45, affine
