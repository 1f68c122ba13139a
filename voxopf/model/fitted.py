"""A trained model joins a target, a recipe of features, a table of classes and a classifier."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from voxopf.features.recipe import Recipe
from voxopf.model.protocol import Protocol
from voxopf.opf import calibration, metric
from voxopf.opf.cells import FAR_BEHIND
from voxopf.opf.fitting import Classifier
from voxopf.opf.learning import Samples
from voxopf.options import Training


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """A model labels its ``target``, which is tissues, lesions or regions.

    ``codes`` maps each class's name to its code in a label map, in the classifier's order. A model
    of regions has a ``protocol`` instead, which says what its classifier's classes are.
    ``calibrated`` holds the temperature and calibration error, or the samples of Z2 to fit them
    on. It is None if the model gives no probabilities. ``training_voxels`` maps the checksum of
    each training scan to the flat indices of its voxels in Z1 and Z2. ``looks_t1`` says whether
    each training scan looked T1-weighted. ``network`` is the id of the anatomy network that
    surveyed the training scans, if one did. ``scores`` has each class's mean Dice on training scans
    that were left out.

    ``priors`` sets the default use of anatomical priors. It is "weigh" if the model was trained
    on a phantom, because a phantom teaches no anatomy. With "veto", the priors only keep dura and
    vessels out of GM and WM. With "none", they are not used.
    """

    training: Training
    recipe: Recipe
    codes: dict[str, int]
    classifier: Classifier
    calibrated: Samples | tuple[float, float] | None
    layers: metric.Layers = ()
    curve: tuple[float, ...] = ()
    training_voxels: dict[int, np.ndarray] = field(default_factory=dict)
    looks_t1: tuple[bool, ...] = (True,)
    priors: str = "none"
    network: str | None = None
    target: str = "tissues"
    protocol: Protocol | None = None
    scores: dict[str, float] = field(default_factory=dict)

    def embed(self, vectors: np.ndarray) -> np.ndarray:
        """Return the vectors as the classifier sees them, after the learned metric if any."""
        return metric.embed(vectors, self.layers)

    @cached_property
    def calibration(self) -> tuple[float, float]:
        """Return the temperature, from half the held-out samples, and its error on the others."""
        assert self.calibrated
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
        """Return each class's probability for each vector.

        ``favoured`` holds some rows and the amounts that :mod:`voxopf.segment.priors` takes off
        their path costs.
        """
        temperature = self.calibration[0]
        evidence = self.classifier.evidence(vectors, temperature)
        rows, head_starts = favoured or (np.empty(0, int), 0)
        if len(rows):
            evidence[rows] = self.classifier.evidence(vectors[rows]).clip(-FAR_BEHIND) + head_starts
        return calibration.probabilities(evidence, temperature, labels)
