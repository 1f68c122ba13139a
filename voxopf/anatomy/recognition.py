"""The network draws structures into anything, so this module checks that it saw a human brain."""

import numpy as np

_NUCLEI = ("thalamus", "caudate", "putamen", "pallidum")
_BASE = ("hippocampus", "amygdala", "brainstem", "ventral_diencephalon")
RECOGNISED = 0.55
"""Real heads score .65 to .85. Rotated heads and the procedural phantom score under .5."""
_WITHOUT_THE_BASE = 0.1
"""A slab may miss the base of the brain. Its nuclei alone then count, with this penalty."""


def confidence(probabilities: np.ndarray, classes: tuple[str, ...]) -> float:
    """Return how sure the network is of the deep structures where it puts them, from 0 to 1."""

    def mean_confidence(names: tuple[str, ...]) -> float:
        maps = (probabilities[classes.index(name)] for name in names)
        return float(np.mean([np.square(p).sum() / (p.sum() + 1) for p in maps]))

    nuclei = mean_confidence(_NUCLEI)
    return max((nuclei + mean_confidence(_BASE)) / 2, nuclei - _WITHOUT_THE_BASE)
