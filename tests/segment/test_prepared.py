import threading

import numpy as np
import pytest
from helpers import voxels

import voxopf
from voxopf.core.errors import Cancelled
from voxopf.core.parallel import Runner
from voxopf.features.assembly import FeatureSet
from voxopf.options import Settings
from voxopf.results.maps import LABELS
from voxopf.segment.identity import Job
from voxopf.segment.inputs import Inputs
from voxopf.segment.prepared import PreparedScan
from voxopf.segment.resources import Resources


def test_new_labels_cost_neither_a_survey_nor_features(scan, monkeypatch):
    stages = []
    resources = Resources(Runner(progress=lambda stage, *_: stages.append(stage)))
    prepared = PreparedScan(Inputs(scan.path), Job(Settings(), None), resources, keep_features=True)
    strokes = scan.truth * (np.arange(60) == 37)
    expected = voxels(voxopf.segment_volume(scan.path, train=strokes).labels)
    prepared.segment(labels=prepared.open_labels(scan.truth_path, None))
    assert {"Surveying", "Training", "Classifying"} <= {*stages}
    stages.clear()
    monkeypatch.delattr(FeatureSet, "_compute_block")
    again = prepared.segment(labels=prepared.open_labels((strokes, scan.affine), None))
    assert "Surveying" not in stages
    assert np.array_equal(again.maps[LABELS].data, expected)


@pytest.mark.parametrize("moment", ["Surveying", "Training", "Classifying"])
def test_it_can_be_cancelled(scan, moment):
    cancel, stages = threading.Event(), []

    def progress(stage, *_):
        stages.append(stage)
        if stage == moment:
            cancel.set()

    resources = Resources(Runner(2, None, progress, cancel), chunk=20)
    with pytest.raises(Cancelled):
        PreparedScan(Inputs(scan.path), Job(Settings(), None), resources).segment()
    assert stages.index(moment) == len(stages) - 1
