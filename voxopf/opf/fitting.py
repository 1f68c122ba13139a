"""This module fits a forest to a training set Z1, which an evaluation set Z2 may improve."""

import numpy as np

from voxopf.core.parallel import SERIAL, Runner
from voxopf.opf import learning, rivals
from voxopf.opf.forest import Forest, train
from voxopf.opf.learning import Samples

Classifier = Forest | rivals.Rival


def fit_forest(
    z1: Samples,
    z2: Samples,
    n_classes: int,
    rule: str | None,
    iterations: int,
    rng: np.random.Generator,
    *,
    with_curve: bool = True,
    runner: Runner = SERIAL,
) -> tuple[Forest, Samples, list[float]]:
    """Return the trained forest, Z2 after learning by ``rule`` (swap, edit or None), and a curve.

    The curve holds the accuracy on Z2 before each round of learning and after the last.
    """
    curve: list[float] = []
    if len(z2[1]) and iterations and rule == "swap":
        z1, z2, curve = learning.swap(z1, z2, n_classes, iterations, rng)
    elif len(z2[1]) and iterations and rule == "edit":
        curve = [learning.score(train(*z1, n_classes)[0], z2)] if with_curve else []
        z1 = learning.edit(z1, z2, n_classes, runner=runner)
    forest, _ = train(*z1, n_classes)
    if with_curve and len(z2[1]):
        curve.append(learning.score(forest, z2))
    return forest, z2, curve
