"""A trained model: a feature recipe, a label table and a classifier."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from voxopf.features.recipe import Recipe
from voxopf.opf import calibration, metric
from voxopf.opf.fitting import Classifier
from voxopf.opf.learning import Samples
from voxopf.segment.settings import Training


@dataclass(frozen=True, eq=False, repr=False)
class Parts:
    """What a model is made of.

    ``seen`` maps the checksum of each training scan to the flat indices of its voxels in Z1 and
    Z2. ``calibrated`` is the temperature and calibration error, or the part of Z2 to find them on.
    ``looks_t1`` has the survey's verdict on each training scan.
    """

    training: Training
    recipe: Recipe
    codes: dict[str, int]
    classifier: Classifier
    calibrated: Samples | tuple[float, float]
    layers: metric.Layers = ()
    curve: tuple[float, ...] = ()
    seen: dict[int, np.ndarray] = field(default_factory=dict)
    looks_t1: tuple[bool, ...] = (True,)

    @cached_property
    def calibration(self) -> tuple[float, float]:
        """Fitted on one half of the held-out samples; the error is that on the other half."""
        samples, truth = self.calibrated
        if not isinstance(samples, np.ndarray) or not isinstance(truth, np.ndarray):
            return float(samples), float(truth)
        evidence = self.classifier.evidence(samples)
        temperature = calibration.fit_temperature(evidence[::2], truth[::2])
        chances = calibration.softmax(evidence[1::2], temperature)
        return temperature, calibration.calibration_error(chances, truth[1::2])

    def probabilities(self, vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
        temperature = self.calibration[0]
        evidence = self.classifier.evidence(vectors, temperature)
        return calibration.probabilities(evidence, temperature, labels)


def weigh(vectors: np.ndarray, recipe: Recipe, layers: metric.Layers = ()) -> np.ndarray:
    """Features as the classifier sees them."""
    if layers:
        return metric.embed(vectors, layers)
    weighted = vectors * np.float32(recipe.weight)
    weighted[:, 0] = vectors[:, 0]
    return weighted


class Model:
    """A trained model, from :func:`voxopf.train` or :func:`voxopf.load_model`."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    @property
    def method(self) -> str:
        return self._parts.training.method

    @property
    def classes(self) -> dict[str, int]:
        """Each class's name, and the code that it gets in a label map."""
        return dict(self._parts.codes)

    @property
    def learning_curve(self) -> list[float]:
        """The paper's accuracy on Z2, before each round of learning and after the last."""
        return list(self._parts.curve)

    @property
    def calibration_error(self) -> float:
        """The expected calibration error of the probabilities, on held-out samples of Z2."""
        return self._parts.calibration[1]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as arrays and JSON, whole or not at all."""
        from voxopf.segment.modelfile import save_parts

        save_parts(self._parts, Path(path).expanduser())

    def plot_learning_curve(self) -> Any:
        """A Matplotlib figure of :attr:`learning_curve`."""
        from voxopf.quality import plots

        return plots.learning_curves({self.method: [self.learning_curve]})

    def plot_features(self) -> Any:
        """A Matplotlib figure of the training samples in feature space, prototypes ringed."""
        from voxopf.quality import plots

        parts = self._parts
        axes = (
            ("learned 1", "learned 2")
            if parts.layers
            else ("intensity", "lowest neighbour (weighted)")
        )
        prototypes = getattr(parts.classifier, "prototypes", np.zeros(0, int))
        nodes, labels = parts.classifier.nodes, parts.classifier.labels
        return plots.feature_space(nodes, labels, prototypes, list(parts.codes), axes)

    def __repr__(self) -> str:
        kind, samples = self._parts.training.classifier, len(self._parts.classifier.nodes)
        return f"<voxopf.Model {self.method}, {kind}, {samples:,} samples of {list(self.classes)}>"
