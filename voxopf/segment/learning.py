"""This module trains a model on labelled scans."""

from collections.abc import Sequence

from voxopf.core.errors import UsageError
from voxopf.features.assembly import FeatureSet
from voxopf.labels.label_maps import LabelMap
from voxopf.model import training
from voxopf.model.fitted import FittedModel
from voxopf.options import Settings
from voxopf.segment.identity import Job
from voxopf.segment.inputs import Inputs
from voxopf.segment.prepared import PreparedScan
from voxopf.segment.resources import Resources


def labelled_scan(
    inputs: Inputs, settings: Settings, resources: Resources
) -> tuple[FeatureSet, LabelMap]:
    """Return the features and the labels of one training scan."""
    if settings.tissues and inputs.mask_kind != "truth":
        raise UsageError("in training, --tissues goes with --mask truth")
    prepared = PreparedScan(inputs, Job(settings, None), resources)
    assert prepared.labels is not None
    return prepared.features, prepared.labels


def train_model(
    subjects: Sequence[Inputs], settings: Settings, resources: Resources
) -> FittedModel:
    scans = (labelled_scan(inputs, settings, resources) for inputs in subjects)
    return training.from_labels(scans, len(subjects), settings.training, resources.runner)
