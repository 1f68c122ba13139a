"""This module turns a classifier's evidence (n, classes) into probabilities by one temperature."""

import functools

import numpy as np


def softmax(evidence: np.ndarray, temperature: float) -> np.ndarray:
    weights = np.array(evidence.T, np.float64, order="C")  # NumPy is slow along short rows.
    weights -= weights.max(axis=0)
    weights /= temperature
    np.exp(weights, out=weights)
    weights /= functools.reduce(np.add, weights)
    return weights.T


def probabilities(evidence: np.ndarray, temperature: float, labels: np.ndarray) -> np.ndarray:
    """Return rows that sum to 1. Each row's label gets the largest entry, even if evidence ties."""
    by_class = softmax(evidence, temperature).T
    largest = np.nextafter(by_class.max(axis=0), 2.0).clip(max=1.0)
    np.put_along_axis(by_class, labels[None], largest[None], axis=0)
    return by_class.T


def fit_temperature(evidence: np.ndarray, truth: np.ndarray) -> float:
    """Return the temperature with the least Brier score, which a few wrong labels cannot skew."""
    gaps = evidence.max(axis=1, keepdims=True) - evidence
    gaps = gaps[(gaps > 0) & np.isfinite(gaps)]
    if not len(gaps):
        return 1.0
    wanted = np.eye(evidence.shape[1])[truth]
    best = float(np.median(gaps)) / 8
    for step in (8.0, 2.0, 2**0.5, 2**0.25, 2**0.125):
        trials = (best, best / step, best * step)
        best = min(trials, key=lambda t: np.square(softmax(evidence, t) - wanted).sum())
    return best


def calibration_error(probabilities: np.ndarray, truth: np.ndarray, bins: int = 15) -> float:
    """Return the expected gap between the winning class's probability and how often it is right."""
    confidence = probabilities.max(axis=1)
    gap = confidence - (probabilities.argmax(axis=1) == truth)
    bin_of = (confidence * bins * 0.9999).astype(int)
    return float(np.abs(np.bincount(bin_of, gap)).sum() / len(gap))
