"""The rivals are scikit-learn's SVM and random forest, behind the optimum-path forest's methods."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from voxopf.core.errors import optional
from voxopf.opf.cells import FAR_BEHIND
from voxopf.opf.learning import Samples, accuracy, confusion

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_TUNING_SAMPLES = 5000


@dataclass(frozen=True, eq=False)
class Rival:
    """A rival keeps its training samples and is refitted on loading, so files need no pickle."""

    kind: str
    nodes: np.ndarray
    labels: np.ndarray
    n_classes: int
    options: Mapping[str, object]

    @cached_property
    def _centre_and_scale(self) -> tuple[np.ndarray, float]:
        """Return the mean, and one scale for all features, which keeps their relative weights."""
        return self.nodes.mean(axis=0), float(np.sqrt(self.nodes.var(axis=0).sum())) or 1.0

    @cached_property
    def fitted(self) -> "BaseEstimator":
        if self.kind == "svm":
            estimator = optional("sklearn.svm", "the SVM").SVC(
                kernel=self.options["kernel"],
                C=self.options["C"],
                gamma=self.options["gamma"],
                coef0=1,
            )
        else:
            estimator = optional("sklearn.ensemble", "the random forest").RandomForestClassifier(
                100, min_samples_leaf=self.options["leaf"], random_state=self.options["seed"]
            )
        return estimator.fit(self._standardise(self.nodes), self.labels)

    def _standardise(self, samples: np.ndarray) -> np.ndarray:
        return (samples - self._centre_and_scale[0]) / self._centre_and_scale[1]

    def predict(self, samples: np.ndarray) -> np.ndarray:
        return self.evidence(samples).argmax(axis=1)

    def predict_with_head_starts(self, samples: np.ndarray, head_starts: np.ndarray) -> np.ndarray:
        """Return each row's class after ``head_starts`` (n, classes) are added to the evidence."""
        return (self.evidence(samples).clip(-FAR_BEHIND) + head_starts).argmax(axis=1)

    def evidence(self, samples: np.ndarray, temperature: float = np.inf) -> np.ndarray:
        if self.kind == "svm":
            scores = self.fitted.decision_function(self._standardise(samples))
            scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        else:
            scores = np.log(self.fitted.predict_proba(self._standardise(samples)) + 1e-3)
        evidence = np.full((len(samples), self.n_classes), -np.inf)
        evidence[:, self.fitted.classes_] = scores
        return evidence


def tune(kind: str, z1: Samples, z2: Samples, n_classes: int, kernel: str, seed: int) -> Rival:
    """Fit on Z1 with each of a few settings, and keep the one that does best on Z2."""
    if kind == "svm":
        gammas = {"rbf": (0.3, 3.0, 30.0), "poly": (0.3, 1.0), "linear": (1.0,)}[kernel]
        grid = [{"kernel": kernel, "C": c, "gamma": g} for c in (1.0, 10.0, 100.0) for g in gammas]
    else:
        grid = [{"leaf": leaf, "seed": seed % 2**32} for leaf in (1, 10)]
    x2, y2 = (part[:: 1 + len(part) // _TUNING_SAMPLES] for part in (z2 if len(z2[1]) else z1))
    trials = (Rival(kind, z1[0].astype(float), z1[1], n_classes, options) for options in grid)
    return max(trials, key=lambda rival: accuracy(confusion(y2, rival.predict(x2), n_classes)))
