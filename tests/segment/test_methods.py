"""What the methods achieve, and that how they are run changes nothing."""

import dask.array
import numpy as np
import pytest
from helpers import contents, dice, record, voxels

import voxopf
from voxopf.core import limits

pytestmark = pytest.mark.slow

FEW = {"z1": 600, "z2": 3000}


def every_map(result):
    images = [result.labels, result.mask, *result.probabilities.values(), *result.pve.values()]
    return np.array([voxels(image) for image in images])


def test_no_labels_are_needed(scan):
    assert dice(scan.labels, scan.truth).min() > 0.87
    result = voxopf.segment_volume(scan.head_path, truth=scan.truth_path)
    assert min(result.dice.values()) > 0.7
    assert np.array_equal(
        voxels(result.labels), voxels(voxopf.segment_volume(scan.head_path).labels)
    )


@pytest.mark.parametrize(
    "options",
    [{"method": m} for m in ("paper", "standard", "context")]
    + [{"classifier": "svm", "kernel": k} for k in ("rbf", "linear", "poly")]
    + [{"classifier": "forest"}],
    ids=lambda options: "-".join(options.values()),
)
def test_chunks_threads_and_saving_change_nothing(procedural, tmp_path, options, unrecognised):
    model = voxopf.train(procedural.head_path, procedural.truth_path, **FEW, **options)
    model.save(tmp_path / "model.npz")
    extras = {"probabilities": True, "pve": True, "truth": procedural.truth_path}
    whole = voxopf.segment_volume(procedural.head_path, model=model, threads=1, **extras)
    pieces = voxopf.segment_volume(
        procedural.head_path, model=tmp_path / "model.npz", chunk=23, **extras
    )
    assert np.array_equal(every_map(whole), every_map(pieces))
    for key in ("dice", "dice_unseen", "volumes_ml", "pve_volumes_ml"):
        assert whole.info[key] == pieces.info[key]
    assert whole.dice["WM"] > 0.9
    labels = voxels(whole.labels)
    if "method" in options:  # A rival is slow, and shares this code.
        plain = voxopf.segment_volume(procedural.head_path, model=model)
        assert np.array_equal(voxels(plain.labels), labels)
    probabilities = np.array([voxels(image) for image in whole.probabilities.values()])
    assert np.allclose(probabilities.sum(axis=0), labels > 0, atol=1e-5)
    own = np.take_along_axis(probabilities, labels.clip(1)[None] - 1, 0)[0]
    assert np.array_equal(own, probabilities.max(axis=0))
    assert whole.info["calibration_error"] < 0.06


@pytest.mark.parametrize("method", ["paper", "standard", "context"])
def test_chunks_smaller_than_the_halo(procedural, method):
    model = voxopf.train(procedural.path, procedural.truth_path, method=method, **FEW)
    corner = procedural.values[4:18, 28:40, 30:39]
    one, other = (
        voxopf.segment_volume(corner, procedural.affine, model=model, mask="nonzero", chunk=chunk)
        for chunk in (2, 64)
    )
    assert np.array_equal(voxels(one.labels), voxels(other.labels))


def test_a_large_volume_passes_through_scratch_and_leaves_nothing(scan, cli, monkeypatch):
    options = [
        scan.path,
        "--probabilities",
        "--pve",
        "--save-corrected",
        "--truth",
        scan.truth_path,
    ]
    cli("segment", *options, "-o", "memory")
    monkeypatch.setattr(limits, "IN_MEMORY_VOXELS", 1000)
    cli("segment", *options, "-o", "disk", "--chunk", 32)
    memory, disk = (
        {k: v for k, v in contents(f).items() if k.suffix != ".json"} for f in ("memory", "disk")
    )
    assert memory == disk


def test_dask_arrays_in_and_out(scan):
    flipped = scan.affine @ np.diag([-1, 1, 1, 1])
    lazy = voxopf.segment_lazy(dask.array.from_array(scan.values[::-1], 25), flipped, chunk=40)
    assert isinstance(lazy, dask.array.Array)
    assert np.array_equal(lazy.compute()[::-1], scan.labels)


def test_the_papers_problem(scan, cli):
    labels = ["--train", scan.truth_path, "--truth", scan.truth_path]
    options = ["--method", "paper", "--mask", "truth", "--tissues", "gm,wm", "--z1", 1000]
    output = cli("segment", scan.head_path, *labels, *options, "-o", "out")
    assert "also trained on" in output.out and "taken from the truth" in output.out
    assert np.array_equal(voxels("out/head_dseg.nii.gz") > 0, scan.truth > 1)
    found = record("out/head_dseg.json")
    assert list(found["dice"]) == list(found["dice_unseen"]) == ["GM", "WM"]
    assert len(found["learning_curve"]) == 11
    assert found["learning_curve"][-1] > found["learning_curve"][0]


def test_a_model_carries_over_to_another_scanner(model_path, unrecognised):
    image, truth = voxopf.make_phantom(voxel_size=2, noise=6, bias=40, contrast=(0.15, 0.55, 1))
    result = voxopf.segment_volume(
        voxels(image) * 37.0, image.affine, model=model_path, truth=truth
    )
    assert min(result.dice["GM"], result.dice["WM"]) > 0.88
    assert "dice_unseen" not in result.info


def test_a_few_strokes_are_enough(scan):
    strokes = np.zeros_like(scan.truth)
    strokes[::6, :, 37] = scan.truth[::6, :, 37]
    dense, sparse = (
        dice(voxels(voxopf.segment_volume(scan.path, train=labels).labels), scan.truth)
        for labels in (scan.truth, strokes)
    )
    assert (sparse > dense - 0.04).all()


def test_context_learns_a_convention_that_intensity_cannot_show(procedural, unrecognised):
    def convention(codes):
        """White matter at the front is a class of its own, and CSF goes unlabelled."""
        return np.where((codes == 3) & (np.arange(72) > 40)[:, None], 9, codes * (codes > 1))

    options = {"label_scheme": "2=GM,3=WM,9=frontal", "zero_label": "background", "z1": 3000}
    model = voxopf.train(
        [procedural.path], [convention(procedural.truth)], method="context", **options
    )
    image, truth = voxopf.make_phantom(voxel_size=3, stripped=True)
    result = voxopf.segment_volume(image, model=model, probabilities=True)
    scores = voxopf.evaluate(
        result, convention(voxels(truth)), truth_scheme=options["label_scheme"]
    )
    assert min(scores.dice.values()) > 0.85
    assert list(result.probabilities) == ["background", "GM", "WM", "frontal"]


def test_fractions_match_the_true_ones(cli, unrecognised):
    cli("phantom", "-o", ".", "--voxel-size", 2, "--stripped", "--pve")
    cli("segment", "phantom_T1w.nii.gz", "-o", "out", "--pve")
    brain = voxels("phantom_truth_dseg.nii.gz") > 0
    for tissue, volume in record("out/phantom_T1w_dseg.json")["pve_volumes_ml"].items():
        found = voxels(f"out/phantom_T1w_label-{tissue}_pve.nii.gz")[brain]
        true = voxels(f"phantom_truth_label-{tissue}_pve.nii.gz")[brain]
        assert np.abs(found - true).mean() < 0.06
        assert volume == pytest.approx(found.sum() * 0.008, rel=1e-4)
        assert volume == pytest.approx(true.sum() * 0.008, rel=0.1)


def test_fractions_follow_trained_labels(unrecognised):
    image, truth = voxopf.make_phantom(voxel_size=2, stripped=True, noise=1, bias=0)
    generous = np.where((voxels(truth) == 3) & (voxels(image) < 950), 2, voxels(truth))
    result = voxopf.segment_volume(image, train=generous, pve=True, **FEW)
    shares, labels = np.array([voxels(part) for part in result.pve.values()]), voxels(result.labels)
    assert np.array_equal((shares.argmax(axis=0) + 1) * shares.any(axis=0), labels)
    assert result.volumes_ml["WM"] < 0.93 * (voxels(truth) == 3).sum() * 0.008
    assert result.info["pve_volumes_ml"] == pytest.approx(result.volumes_ml, rel=0.06)
