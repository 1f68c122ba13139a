"""The two jobs: segmenting one scan, and training on several."""

from collections.abc import Sequence

from voxopf.core.errors import UsageError
from voxopf.features.assembly import FeatureSet
from voxopf.io.labels import LabelMap
from voxopf.model import training
from voxopf.model.fitted import FittedModel
from voxopf.options import Settings
from voxopf.segment.inputs import Inputs, check_together
from voxopf.segment.prepared import PreparedScan
from voxopf.segment.resources import Resources
from voxopf.segment.segmentation import Segmentation


def prepare(
    inputs: Inputs, model: FittedModel | None, settings: Settings, resources: Resources
) -> PreparedScan:
    check_together(inputs, model is not None, settings)
    return PreparedScan(inputs, settings, resources, model.recipe if model else None)


def segment(
    inputs: Inputs, model: FittedModel | None, settings: Settings, resources: Resources
) -> Segmentation:
    return prepare(inputs, model, settings, resources).segment(model)


def labelled_scan(
    inputs: Inputs, settings: Settings, resources: Resources
) -> tuple[FeatureSet, LabelMap]:
    """A scan to learn from."""
    if settings.tissues and inputs.mask_kind != "truth":
        raise UsageError("in training, --tissues goes with --mask truth")
    prepared = PreparedScan(inputs, settings, resources)
    assert prepared.labels is not None
    return prepared.features(), prepared.labels


def train_model(
    subjects: Sequence[Inputs], settings: Settings, resources: Resources
) -> FittedModel:
    scans = (labelled_scan(inputs, settings, resources) for inputs in subjects)
    return training.from_labels(scans, len(subjects), settings.training, resources.runner)
