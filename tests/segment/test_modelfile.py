import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import voxels

import voxopf

FIXTURES = Path(__file__).parents[1] / "fixtures"


def altered(source, target, **changes):
    with np.load(source) as arrays:
        np.savez(target, **{**arrays, **changes})
    return target


@pytest.mark.parametrize("name", ["paper", "standard", "context", "svm", "forest"])
def test_format_1_still_gives_its_labels(name):
    """At least 99 % of them: the survey may improve, and rivals follow scikit-learn's version."""
    with np.load(FIXTURES / "format1/scan.npz") as scan:
        model = voxopf.load_model(FIXTURES / f"format1/{name}.npz")
        result = voxopf.segment_volume(scan["image"], scan["affine"], model=model)
        assert model.classes == {"CSF": 1, "GM": 2, "WM": 3}
        assert (voxels(result.labels) == scan[name])[scan["image"] > 0].mean() >= 0.99


def test_foreign_and_later_files_are_refused(model_path, refused, scan):
    meta = json.loads(str(np.load(model_path)["meta"]))
    altered(model_path, "later.npz", meta=json.dumps(meta | {"format_version": 2}))
    altered(model_path, "pickle.npz", nodes=np.array([{}], object))
    np.savez("foreign.npz", weights=np.ones(3))
    with zipfile.ZipFile("huge.npz", "w") as archive, archive.open("nodes.npy", "w") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 3)}
        np.lib.format.write_array_header_1_0(file, header)
    assert "later version" in refused("info", "later.npz")
    for name in ("pickle.npz", "foreign.npz", "huge.npz", scan.path):
        assert "not a voxopf model" in refused("segment", scan.path, "--model", name, "-o", "out")


def test_a_file_cut_short_is_refused(model_path, tmp_path, rng):
    content = model_path.read_bytes()
    for length in (0, len(content) - 1, *rng.integers(0, len(content), 20)):
        (tmp_path / "cut.npz").write_bytes(content[:length])
        with pytest.raises(voxopf.VoxopfError, match="damaged"):
            voxopf.load_model(tmp_path / "cut.npz")


@pytest.mark.parametrize("key", ["nodes", "labels", "squared_costs", "predecessors", "seen0"])
def test_altered_arrays_are_refused_or_safe(model_path, tmp_path, scan, rng, key):
    array = np.load(model_path)[key]
    changes = [
        array[:-1],
        array[:0],
        array[None],
        array[::-1],
        0 * array,
        array.astype("f4"),
        -array,
    ]
    for value in (-2, 10**9, 1e30, 1e300, np.nan, np.inf):
        spots = rng.random(array.shape) < 0.1
        changes.append(np.where(spots, value, array))
    outcomes = set()
    for changed in changes:
        try:
            model = voxopf.load_model(altered(model_path, tmp_path / "m.npz", **{key: changed}))
        except voxopf.VoxopfError:
            outcomes.add("refused")
        else:
            result = voxopf.segment_volume(scan.path, model=model, probabilities=True)
            assert np.array_equal(voxels(result.labels) > 0, scan.truth > 0)
            outcomes.add("safe")
    assert outcomes == {"refused", "safe"}
