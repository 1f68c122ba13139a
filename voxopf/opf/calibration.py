"""Probabilities from a classifier's evidence, with one temperature."""

import numpy as np


def softmax(evidence: np.ndarray, temperature: float) -> np.ndarray:
    weights = np.exp((evidence - evidence.max(axis=1, keepdims=True)) / temperature)
    return weights / weights.sum(axis=1, keepdims=True)


def probabilities(evidence: np.ndarray, temperature: float, labels: np.ndarray) -> np.ndarray:
    """Rows that sum to 1, and whose largest entry is the label's even where evidence ties."""
    probabilities = softmax(evidence, temperature)
    rows = np.arange(len(labels))
    probabilities[rows, labels] = np.nextafter(probabilities.max(axis=1), 2.0).clip(max=1.0)
    return probabilities


def fit_temperature(evidence: np.ndarray, truth: np.ndarray) -> float:
    """The temperature with the least Brier score, which a few wild labels cannot drag."""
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
    """The expected gap between the winner's probability and how often the winner is right."""
    confidence = probabilities.max(axis=1)
    gap = confidence - (probabilities.argmax(axis=1) == truth)
    return float(
        np.abs(np.bincount((confidence * bins * 0.9999).astype(int), gap)).sum() / len(gap)
    )
