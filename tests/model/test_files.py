import errno
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import record, voxels
from networks import save_later

import voxopf
from voxopf.anatomy import network
from voxopf.features.lesions import LesionVector
from voxopf.features.regions import RegionVector
from voxopf.labels import freesurfer
from voxopf.model import files, shipped
from voxopf.model.archive import read_archive

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def later_network(tmp_path_factory):
    return save_later(tmp_path_factory.mktemp("network"))


@pytest.fixture(params=["shipped", "later"])
def is_later(request, later_network, monkeypatch):
    if request.param == "later":
        monkeypatch.setenv("VOXOPF_NETWORK", str(later_network))
    return request.param == "later"


def altered(source, target, **changes):
    with np.load(source) as arrays:
        np.savez(target, **{**arrays, **changes})
    return target


@pytest.mark.parametrize(
    ("scan_file", "name"),
    [("scan", name) for name in ("paper", "standard", "context", "svm", "forest")]
    + [("head", name) for name in ("paper", "standard", "context")],
)
def test_format_1_still_gives_its_labels(scan_file, name, tmp_path, is_later):
    """The labels also survive saving in today's format. A rival's vary with scikit-learn."""
    model = voxopf.load_model(FIXTURES / f"format1/{'head_' * (scan_file == 'head')}{name}.npz")
    model.save(tmp_path / "again.npz")
    assert model.classes == {"CSF": 1, "GM": 2, "WM": 3}
    with np.load(FIXTURES / f"format1/{scan_file}.npz") as scan:
        for given in (model, tmp_path / "again.npz"):
            labels = voxels(
                voxopf.segment_volume(scan["image"], scan["affine"], model=given).labels
            )
            unlike = np.count_nonzero(labels != scan[name]) / np.count_nonzero(scan[name])
            assert unlike <= (0.01 if name in ("svm", "forest") else 1e-4)


@pytest.mark.parametrize("name", ["paper", "standard", "context", "channels"])
@pytest.mark.slow
def test_format_2_still_opens_whole_and_keeps_its_dice(name, human, is_later, caplog):
    path = FIXTURES / f"format2/{name}.npz"
    model, stored = voxopf.load_model(path), read_archive(path)
    again = files.to_archive(model._fitted)
    assert {key for key, value in again.meta.items() if stored.meta.get(key) != value} == (
        {"target", "network", "recipe"} if name == "context" else {"target", "network"}
    )
    assert all(np.array_equal(array, stored.arrays[key]) for key, array in again.arrays.items())
    t2 = {"anatomy": "human", "voxel_size": 2, "contrast": (1, 0.5, 0.3)}
    channel = voxopf.make_phantom(**t2)[0] if name == "channels" else None
    with caplog.at_level("INFO", "voxopf"):
        result = voxopf.segment_volume(human.path, model=model, truth=human.truth, channel=channel)
    for tissue, released in record(FIXTURES / "format2/dice.json")[name].items():
        assert result.dice[tissue] > released - 0.005
    for text in (caplog.text, " ".join(result.info["notes"])):
        assert "another anatomy network" in text


def test_format_3_still_opens_whole_and_knows_its_network(human, is_later):
    path = FIXTURES / "format3/context.npz"
    model, stored = voxopf.load_model(path), read_archive(path)
    again = files.to_archive(model._fitted)
    assert again.meta.pop("target") == "tissues"
    assert again.meta.items() <= stored.meta.items() and len(again.meta) == len(stored.meta) - 3
    assert all(np.array_equal(array, stored.arrays[key]) for key, array in again.arrays.items())
    result = voxopf.segment_volume(human.path, model=model, truth=human.truth)
    assert result.dice == pytest.approx(record(FIXTURES / "format3/dice.json"), abs=0.005)
    assert model._fitted.network == stored.meta["network"] != result.info["network"]


@pytest.mark.parametrize("name", ["tissues", "lesions", "regions"])
def test_format_4_still_opens_whole(name):
    path = FIXTURES / f"format4/{name}.npz"
    stored = read_archive(path)
    again = files.to_archive(files.load(path, target=name))
    assert again.meta.items() <= stored.meta.items() and len(again.meta) == len(stored.meta) - 3
    assert again.arrays.keys() == stored.arrays.keys() - {"meta"}
    assert all(np.array_equal(array, stored.arrays[key]) for key, array in again.arrays.items())


@pytest.mark.parametrize(("name", "released"), record(FIXTURES / "model_digests.json").items())
def test_a_model_keeps_the_digest_that_saved_results_hold(name, released, tmp_path):
    model = files.load(FIXTURES / name)
    files.save(model, tmp_path / "again.npz")
    assert files.digest(model) == files.digest(files.load(tmp_path / "again.npz")) == released


@pytest.mark.parametrize(
    ("name", "target", "feature"),
    [
        ("lesions_plain", "lesions", LesionVector(1)),
        ("lesions_flair", "lesions", LesionVector(1)),
        ("lesions_both", "lesions", LesionVector(2)),
        ("parcels", "regions", RegionVector()),
    ],
)
def test_a_shipped_model_fits_the_features_and_the_network(name, target, feature, cli):
    """If a constant or the network has changed, train the shipped forests again."""
    path = shipped.FOLDER / f"{name}.npz"
    assert files.load(path, target).recipe.features == (feature,)
    facts = json.loads(cli("info", path, "--json").out)
    assert facts["target"] == target and facts["network"] == network.current().id
    codes = [0, 1] if target == "lesions" else [*freesurfer.PARCELS.values()]
    assert [*facts["classes"].values()] == codes
    assert feature.name in cli("info", path).out


def test_a_models_features_must_be_those_of_its_target(refused):
    path = FIXTURES / "format4/lesions.npz"
    meta = read_archive(path).meta
    for target, fault in (("tissues", "features"), ("regions", "features"), ("vessels", "target")):
        altered(path, "wrong.npz", meta=json.dumps(meta | {"target": target}))
        assert f"(bad {fault})" in refused("info", "wrong.npz")


@pytest.mark.parametrize("key", ["sides", "reach"])
def test_a_damaged_protocol_is_refused(key, refused):
    path = FIXTURES / "format4/regions.npz"
    array = read_archive(path).arrays[key]
    for wrong in (array[:1], array + 100):
        assert "(bad " in refused("info", altered(path, "wrong.npz", **{key: wrong}))


def test_a_model_of_this_network_gets_no_note(scan, model_path):
    result = voxopf.segment_volume(scan.path, model=model_path)
    assert result.model._fitted.network == result.info["network"] and not result.info["notes"]


def test_no_constant_is_left_to_a_default(model_path, tmp_path):
    for part in ("survey", "features"):
        stored = json.loads(str(np.load(model_path)["meta"]))["recipe"][part]
        for key in stored if part == "survey" else stored[0]:
            meta = json.loads(str(np.load(model_path)["meta"]))
            del (meta["recipe"][part] if part == "survey" else meta["recipe"][part][0])[key]
            with pytest.raises(voxopf.VoxopfError, match=key):
                voxopf.load_model(altered(model_path, tmp_path / "m.npz", meta=json.dumps(meta)))


def test_foreign_and_later_files_are_refused(model_path, refused, scan):
    meta = json.loads(str(np.load(model_path)["meta"]))
    altered(model_path, "later.npz", meta=json.dumps(meta | {"format_version": 99}))
    altered(model_path, "pickle.npz", nodes=np.array([{}], object))
    np.savez("foreign.npz", weights=np.ones(3))
    with zipfile.ZipFile("huge.npz", "w") as archive, archive.open("nodes.npy", "w") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 3)}
        np.lib.format.write_array_header_1_0(file, header)
    assert "later version" in refused("info", "later.npz")
    for name in ("pickle.npz", "foreign.npz", "huge.npz", scan.path):
        assert "not a voxopf model" in refused("segment", scan.path, "--model", name, "-o", "out")


def test_a_locked_file_is_not_called_damaged(model_path, monkeypatch):
    def locked(path):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    monkeypatch.setattr("voxopf.model.reading.read_archive", locked)
    with pytest.raises(voxopf.VoxopfError, match=r"npz: Permission denied$"):
        voxopf.load_model(model_path)


def test_a_file_cut_short_is_refused(model_path, tmp_path, rng):
    content = model_path.read_bytes()
    for length in (0, len(content) - 1, *rng.integers(0, len(content), 20)):
        (tmp_path / "cut.npz").write_bytes(content[:length])
        with pytest.raises(voxopf.VoxopfError, match="damaged"):
            voxopf.load_model(tmp_path / "cut.npz")


@pytest.mark.parametrize("key", ["nodes", "labels", "squared_costs", "predecessors", "seen0"])
def test_altered_arrays_are_refused_or_safe(model_path, tmp_path, scan, rng, key):
    array = files.to_archive(files.load(model_path)).arrays[key]
    spots = rng.random(array.shape) < 0.1
    wrong = [array[None], *(np.where(spots, value, array) for value in (1e300, np.nan, np.inf))]
    wrong += [array[:-1], array[:0]] * (key != "seen0")
    wrong += [np.where(spots, -2, array)] * (key != "nodes")
    wrong += [np.where(spots, 10**9, array)] * (key in ("labels", "predecessors"))
    for changed in wrong:
        with pytest.raises(voxopf.VoxopfError, match=r"damaged \(bad "):
            voxopf.load_model(altered(model_path, tmp_path / "m.npz", **{key: changed}))
    for changed in (array[::-1], 0 * array):
        model = altered(model_path, tmp_path / "m.npz", **{key: changed})
        result = voxopf.segment_volume(scan.path, model=model, probabilities=True)
        assert np.array_equal(voxels(result.labels) > 0, scan.truth > 0)
