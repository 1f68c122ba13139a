"""A trained model: a feature recipe, a label table and a classifier."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from voxopf.features.recipe import Recipe
from voxopf.opf import calibration, metric
from voxopf.opf.cells import FAR_BEHIND
from voxopf.opf.fitting import Classifier
from voxopf.opf.learning import Samples
from voxopf.options import Training


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """What a model is made of.

    ``training_voxels`` maps the checksum of each training scan to the flat indices of its voxels in
    Z1 and Z2. ``calibrated`` is the temperature and calibration error, or the part of Z2 to find
    them on. ``looks_t1`` has the survey's verdict on each training scan. ``network`` is the id of
    the anatomy network that they were surveyed with, if any.

    ``priors`` is the say that anatomy has by default: "weigh" if a phantom was trained on, since
    that knows no anatomy; "veto", which only keeps dura and vessels out of GM and WM; or "none".
    """

    training: Training
    recipe: Recipe
    codes: dict[str, int]
    classifier: Classifier
    calibrated: Samples | tuple[float, float]
    layers: metric.Layers = ()
    curve: tuple[float, ...] = ()
    training_voxels: dict[int, np.ndarray] = field(default_factory=dict)
    looks_t1: tuple[bool, ...] = (True,)
    priors: str = "none"
    network: str | None = None

    def embed(self, vectors: np.ndarray) -> np.ndarray:
        """Vectors as the classifier sees them: through the learned metric, if there is one."""
        return metric.embed(vectors, self.layers)

    @cached_property
    def calibration(self) -> tuple[float, float]:
        """Fitted on one half of the held-out samples; the error is that on the other half."""
        samples, truth = self.calibrated
        if not isinstance(samples, np.ndarray) or not isinstance(truth, np.ndarray):
            return float(samples), float(truth)
        evidence = self.classifier.evidence(samples)
        temperature = calibration.fit_temperature(evidence[::2], truth[::2])
        probabilities = calibration.softmax(evidence[1::2], temperature)
        return temperature, calibration.calibration_error(probabilities, truth[1::2])

    def probabilities(
        self,
        vectors: np.ndarray,
        labels: np.ndarray,
        favoured: tuple[np.ndarray, np.ndarray] | None,
    ) -> np.ndarray:
        """``favoured`` is some rows and their head starts: see :mod:`voxopf.segment.priors`."""
        temperature = self.calibration[0]
        evidence = self.classifier.evidence(vectors, temperature)
        rows, head_starts = favoured or (np.empty(0, int), 0)
        if len(rows):
            evidence[rows] = self.classifier.evidence(vectors[rows]).clip(-FAR_BEHIND) + head_starts
        return calibration.probabilities(evidence, temperature, labels)
