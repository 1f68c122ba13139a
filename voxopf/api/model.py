"""The public class of a trained model."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from voxopf.io.images import PathLike
from voxopf.labels.schemes import BACKGROUND
from voxopf.model import files
from voxopf.model.fitted import FittedModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Model:
    """A trained model, from :func:`voxopf.train` or :func:`voxopf.load_model`."""

    def __init__(self, fitted: FittedModel, file: PathLike | None = None) -> None:
        self._fitted, self._file = fitted, file

    def get_filename(self) -> str:
        """Return the file that the model was loaded from or saved to, or else its target.

        A model's regions are named after it.
        """
        return str(self._file or self._fitted.target)

    @property
    def target(self) -> str:
        """What the model labels: "tissues", "lesions" or "regions"."""
        return self._fitted.target

    @property
    def left_out_dice(self) -> dict[str, float]:
        """The mean Dice of each region, or of the lesions, on training scans that were left out."""
        return dict(self._fitted.scores)

    @property
    def holds(self) -> str:
        """A sentence on what the model carries of its training scans."""
        return str(files.describe(self._fitted)["holds"])

    @property
    def method(self) -> str:
        return self._fitted.training.method

    @property
    def classes(self) -> dict[str, int]:
        """Each class's name, and the code that it gets in a label map."""
        return dict(self._fitted.codes)

    @property
    def learning_curve(self) -> list[float]:
        """The paper's accuracy on Z2, before each round of learning and after the last."""
        return list(self._fitted.curve)

    @property
    def calibration_error(self) -> float | None:
        """The expected calibration error of the probabilities, on held-out samples of Z2."""
        return self._fitted.calibration[1] if self._fitted.calibrated else None

    def save(self, path: PathLike) -> None:
        """Write the model as arrays and JSON, whole or not at all."""
        files.save(self._fitted, Path(path).expanduser())
        self._file = path

    def plot_learning_curve(self) -> "Figure":
        """Return a Matplotlib figure of :attr:`learning_curve`."""
        from voxopf.pictures import plots

        return plots.learning_curves({self.method: [self.learning_curve]})

    def plot_features(self) -> "Figure":
        """Return a Matplotlib figure of the training samples' features, with prototypes ringed."""
        from voxopf.pictures import plots

        fitted = self._fitted
        axes = (
            ("learned 1", "learned 2")
            if fitted.layers
            else ("intensity", "lowest neighbour (weighted)")
        )
        prototypes = getattr(fitted.classifier, "prototypes", np.zeros(0, int))
        nodes, labels = fitted.classifier.nodes, fitted.classifier.labels
        classes = list(fitted.codes)
        if fitted.protocol:
            names = {code: name for name, code in fitted.codes.items()}
            classes = [names.get(max(pair), BACKGROUND) for pair in fitted.protocol.sides.tolist()]
        return plots.feature_space(nodes, labels, prototypes, classes, axes)

    def __repr__(self) -> str:
        kind, samples = self._fitted.training.classifier, len(self._fitted.classifier.nodes)
        if self.target != "tissues":
            return f"<voxopf.Model of {self.target}, {len(self.classes)} classes>"
        return f"<voxopf.Model {self.method}, {kind}, {samples:,} samples of {list(self.classes)}>"


def load_model(path: PathLike) -> Model:
    """Open a model file. A damaged file, or one of another kind, raises :class:`VoxopfError`."""
    return Model(files.load(Path(path).expanduser()), path)
