"""This module wraps the optimum-path forest as a scikit-learn estimator."""

from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from voxopf.core.errors import UsageError, optional
from voxopf.opf import calibration, learning
from voxopf.opf.fitting import fit_forest
from voxopf.opf.forest import check_features

optional("sklearn", "OPFClassifier")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils import check_random_state, multiclass, validation  # noqa: E402


class OPFClassifier(ClassifierMixin, BaseEstimator):
    """Classify by a supervised optimum-path forest with Euclidean arcs, by default plain and exact.

    Parameters
    ----------
    learning : None, "swap" or "edit"
        Hold out an evaluation set Z2, and improve the training set Z1 with it: by the paper's
        swapping, or by dropping the samples that their neighbours in Z2 outvote.
    iterations : int
        The number of rounds of swapping.
    calibrate : bool
        Hold out Z2 and fit the probabilities' temperature on it.
    z2_fraction : float
        The share of the samples that is held out, if any is.
    random_state : None, int or RandomState
        The seed of the split and the swaps.

    Attributes
    ----------
    classes_ : (classes,)
    nodes_ : (nodes, features)
        The distinct training vectors, in lexicographic order.
    node_labels_, costs_, predecessors_ : (nodes,)
        Each node's class, path cost, and the node before it on its path (-1 for a prototype).
    prototypes_ : (prototypes,)
        Rows of ``nodes_``.
    learning_curve_ : (points,)
        The paper's accuracy on Z2 before each round and after the last. Empty without Z2.
    temperature_ : float
        Probabilities are a softmax of each class's best path cost, negated and divided by this
        temperature. Without calibration, it is the mean length of the forest's arcs.

    Examples
    --------
    >>> OPFClassifier().fit([[0], [1], [5], [6]], ["a", "a", "b", "b"]).predict([[2], [4]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        *,
        learning: str | None = None,
        iterations: int = 10,
        calibrate: bool = False,
        z2_fraction: float = 0.5,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.learning = learning
        self.iterations = iterations
        self.calibrate = calibrate
        self.z2_fraction = z2_fraction
        self.random_state = random_state

    def _check_parameters(self) -> None:
        if self.learning not in (None, "swap", "edit"):
            raise UsageError(f"learning cannot be {self.learning!r}; use None, 'swap' or 'edit'")
        if not isinstance(self.calibrate, bool | np.bool_):
            raise UsageError(f"calibrate cannot be {self.calibrate!r}; use True or False")
        if not isinstance(self.iterations, Integral) or self.iterations < 0:
            raise UsageError(f"iterations cannot be {self.iterations!r}; use a whole number")
        if not isinstance(self.z2_fraction, Real) or not 0 < self.z2_fraction < 1:
            raise UsageError(f"z2_fraction cannot be {self.z2_fraction!r}; it lies between 0 and 1")

    def fit(self, X: ArrayLike, y: ArrayLike) -> "OPFClassifier":
        self._check_parameters()
        samples, classes = validation.validate_data(self, X, y, dtype=np.float64)
        multiclass.check_classification_targets(classes)
        self.classes_, numbers = np.unique(classes, return_inverse=True)
        return self._fit(samples, numbers)

    def _fit(self, X: np.ndarray, y: np.ndarray) -> "OPFClassifier":
        rng = np.random.default_rng(0)
        z1, z2 = (X, y), (X[:0], y[:0])
        if self.learning or self.calibrate:
            rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
            z1_size = round(len(y) * (1 - self.z2_fraction))
            first, second, _ = learning.split(y, z1_size, len(y), rng)
            z1, z2 = (X[first], y[first]), (X[second], y[second])
        forest, z2, curve = fit_forest(
            z1, z2, len(self.classes_), self.learning, self.iterations, rng
        )
        self._forest = forest
        self.nodes_ = forest.nodes
        self.node_labels_ = self.classes_[forest.labels]
        self.costs_ = np.sqrt(forest.squared_costs)
        self.predecessors_ = forest.predecessors
        self.prototypes_ = forest.prototypes
        self.learning_curve_ = np.array(curve)
        if self.calibrate and len(z2[1]):
            self.temperature_ = calibration.fit_temperature(forest.evidence(z2[0]), z2[1])
        else:
            arcs = (forest.nodes - forest.nodes[forest.predecessors])[forest.predecessors >= 0]
            spans = arcs if len(arcs) else np.ptp(forest.nodes, axis=0, keepdims=True)
            self.temperature_ = float(np.linalg.norm(spans, axis=1).mean()) or 1.0
        return self

    def _check_samples(self, X: ArrayLike) -> np.ndarray:
        validation.check_is_fitted(self)
        samples = validation.validate_data(self, X, dtype=np.float64, order="C", reset=False)
        return check_features(samples)

    def predict(self, X: ArrayLike) -> np.ndarray:
        X = self._check_samples(X)
        return self.classes_[self._forest.predict(X)]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return probabilities (n, classes). The predicted class has the largest in its row."""
        X = self._check_samples(X)
        evidence = self._forest.evidence(X)
        return calibration.probabilities(evidence, self.temperature_, self._forest.predict(X))
