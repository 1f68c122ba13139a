"""The training phantom is a small block of folded cortex, which is imaged like a given scan."""

import numpy as np

_EDGE = 60
_FOLD_WAVELENGTH_MM = 30.0
_TYPICAL_HALF_SULCUS_MM = 1.0
_TYPICAL_RIBBON_MM = 2.8
_RAMP_VOXELS = 1.1
"""One tissue blends into the next over this width."""


def waves(
    axes: list[np.ndarray], wavelength: float, rng: np.random.Generator, count: int = 12
) -> np.ndarray:
    """Return a random field of unit variance and one wavelength, on the grid of ``axes`` (mm)."""
    directions = rng.normal(size=(3, count))
    directions *= 2 * np.pi / wavelength / np.linalg.norm(directions, axis=0)
    x, y, z = (np.outer(k, axis) for k, axis in zip(directions, axes, strict=True))
    plane = (x + rng.uniform(0, 2 * np.pi, (count, 1)))[:, :, None] + y[:, None]
    across = np.concatenate([np.cos(plane), -np.sin(plane)]).astype(np.float32)
    along = np.concatenate([np.cos(z), np.sin(z)]).astype(np.float32)
    return np.einsum("wxy,wz->xyz", across, along * np.float32(np.sqrt(2 / count)))


def covered(distance: np.ndarray, width: np.ndarray | float) -> np.ndarray:
    """Return the share of a voxel on the positive side of a surface at a signed ``distance``."""
    return (distance / width + 0.5).clip(0, 1)


def cortex_fractions(zooms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the CSF, GM and WM fractions (3, n, n, n) in voxels of the given size."""
    zooms = zooms * max(0.7 / zooms.min(), 1.0)  # Finer voxels would hold too few folds.
    axes = [np.arange(_EDGE) * zoom for zoom in zooms]
    folds = waves(axes, _FOLD_WAVELENGTH_MM, rng)
    squared_gradient = np.square(np.gradient(folds))
    squared_zooms = np.square(zooms, dtype=np.float32)[:, None, None, None]
    per_mm = np.sqrt((squared_gradient / squared_zooms).sum(0)) + 1e-6
    width = _RAMP_VOXELS * np.sqrt(squared_gradient.sum(axis=0)) / per_mm + 1e-3
    from_sulcus = np.abs(folds) / (0.7 * per_mm + 0.3 * per_mm.mean())
    half_gap = _TYPICAL_HALF_SULCUS_MM * np.exp(0.7 * waves(axes, 30.0, rng))
    ribbon = _TYPICAL_RIBBON_MM * np.exp(0.25 * waves(axes, 24.0, rng))
    csf = covered(half_gap - from_sulcus, width) - covered(-half_gap - from_sulcus, width)
    white = np.minimum(covered(from_sulcus - half_gap - ribbon, width), 1 - csf)
    return np.stack([csf, 1 - csf - white, white])


def rician(signal: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    real, imaginary = rng.standard_normal((2, *signal.shape), np.float32) * np.float32(sigma)
    return np.sqrt(np.square(signal + real) + np.square(imaginary))
