"""Whether the network has recognised a human brain. It draws structures into anything."""

import numpy as np

_NUCLEI = ("thalamus", "caudate", "putamen", "pallidum")
_BASE = ("hippocampus", "amygdala", "brainstem", "ventral_diencephalon")
RECOGNISED = 0.55
"""Real heads score .65 to .85; turned heads and the procedural phantom under .5."""
_WITHOUT_THE_BASE = 0.1
"""A slab may miss the base of the brain. Its nuclei alone then count, less this."""


def confidence(probabilities: np.ndarray, classes: tuple[str, ...]) -> float:
    """How sure the network is of the deep structures, where it puts them."""

    def sureness(names: tuple[str, ...]) -> float:
        maps = (probabilities[classes.index(name)] for name in names)
        return float(np.mean([np.square(p).sum() / (p.sum() + 1) for p in maps]))

    nuclei = sureness(_NUCLEI)
    return max((nuclei + sureness(_BASE)) / 2, nuclei - _WITHOUT_THE_BASE)
