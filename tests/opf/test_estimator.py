import contextlib

import numpy as np
import pytest
from helpers import save_libopf
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import voxopf
from voxopf import OPFClassifier
from voxopf.opf.calibration import calibration_error


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "options", [{}, {"learning": "swap"}, {"learning": "edit", "calibrate": True}]
)
def test_scikit_learns_checks(options):
    results = check_estimator(OPFClassifier(**options))
    assert sum(result["status"] == "passed" for result in results) > 40


def test_pipelines_and_searches_with_string_labels():
    x, y = make_blobs(600, cluster_std=2.5, random_state=1)
    y = np.array(["csf", "grey", "white"])[y]
    pipeline = make_pipeline(StandardScaler(), OPFClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"opfclassifier__learning": [None, "swap", "edit"]}).fit(x, y)
    assert search.best_score_ > cross_val_score(pipeline, x, y).mean() > 0.8
    fitted = search.best_estimator_[-1]
    assert len(fitted.learning_curve_) > 1 and not fitted.costs_[fitted.prototypes_].any()
    assert np.array_equal(
        fitted.classes_[search.predict_proba(x).argmax(axis=1)], search.predict(x)
    )


def test_calibrating_lowers_the_calibration_error():
    x, y = make_blobs(12_000, cluster_std=3, random_state=1)
    plain, calibrated = (
        calibration_error(model.fit(x[::2], y[::2]).predict_proba(x[1::2]), y[1::2])
        for model in (OPFClassifier(), OPFClassifier(calibrate=True, random_state=0))
    )
    assert calibrated < plain


@pytest.mark.parametrize("features", [2, 5, 30])
def test_opfython_agrees_without_ties(features, tmp_path):
    x, y = make_blobs(700, features, cluster_std=2.0 * features**0.6, random_state=features)
    with contextlib.chdir(tmp_path):  # It opens a log file where it is imported.
        from opfython.models import SupervisedOPF

        theirs = SupervisedOPF(distance="euclidean")
        theirs.fit(x[:200].copy(), y[:200])
        expected = theirs.predict(x[200:].copy())
    assert OPFClassifier().fit(x[:200], y[:200]).predict(x[200:]).tolist() == expected
    assert expected != y[200:].tolist()


def test_text_is_refused_for_the_switch():
    with pytest.raises(voxopf.VoxopfError, match="calibrate cannot be 'false'"):
        OPFClassifier(calibrate="false").fit([[0], [1]], [0, 1])


def test_libopf_files(tmp_path, rng):
    features, labels = rng.random((9, 4), np.float32), np.arange(9) % 3 + 1
    save_libopf(path := tmp_path / "set.dat", features, labels)
    x, y = voxopf.read_libopf(path)
    assert np.array_equal(x, features) and np.array_equal(y, labels)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(voxopf.VoxopfError, match="cut short"):
        voxopf.read_libopf(path)
