"""Measure a scan's noise in full-resolution patches."""

import math

import numpy as np

from voxopf.geometry import boxes
from voxopf.io.volume import Volume
from voxopf.survey.findings import Brain, SurveyRules


def measure_noise(
    volume: Volume, brain: Brain, bias: np.ndarray, bright: np.ndarray, rules: SurveyRules
) -> float:
    """Return the bias-corrected noise's sigma near the ``bright`` cells, where it is Gaussian."""
    grid = volume.grid
    finest = [int(a) for a in np.argsort(grid.zooms, kind="stable") if grid.shape[a] > 2][:2]
    samples = []
    for box in brain.patches(bright, rules.noise_patches, rules.noise_patch_edge):
        box = boxes.clip(box, grid.shape)
        values = volume.read(box)
        values = np.where(brain.measured.inside(box, values), values, np.nan)
        samples.append(_filter_patch(values / brain.grid.interpolate(bias, box), finest).ravel())
    return robust_sigma(np.concatenate(samples))


def _filter_patch(patch: np.ndarray, axes: list[int]) -> np.ndarray:
    """Return differences along ``axes`` that cancel smooth anatomy but keep noise variance."""
    for axis in axes:
        patch = np.diff(patch, 2, axis) / math.sqrt(6)
    return patch


def robust_sigma(samples: np.ndarray) -> float:
    """Return a robust standard deviation that, unlike a median, integer data do not quantise."""
    sizes = np.abs(samples[np.isfinite(samples)])
    if not len(sizes):
        return 0.0
    # The smallest nine tenths of normal deviates have a mean size of 0.6574.
    return float(np.sort(sizes)[: math.ceil(0.9 * len(sizes))].mean(dtype=float) / 0.6574)
