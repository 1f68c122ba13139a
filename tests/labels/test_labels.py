"""Label maps, schemes and their tables are read in the forms in which users have them."""

import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import dice, record, rows, save, voxels

import voxopf

PERFECT = {"CSF": 1, "GM": 1, "WM": 1}
TO_BIDS = np.array([0, 3, 1, 2], np.uint8)


def test_values_are_rounded_and_never_truncated(scan):
    near = np.array([0.004, 0.9882, 2.0235, 2.9999999993])[scan.truth]
    for codes in (near, scan.truth.astype(np.int64)):
        assert voxopf.evaluate((codes, scan.affine), scan.truth_path).dice == PERFECT
    with pytest.raises(voxopf.VoxopfError, match=r"1\.5.*interpolated"):
        voxopf.evaluate((scan.truth * 0.75, scan.affine), scan.truth_path)


def test_labels_meet_the_image_in_world_space(scan, cli, refused):
    turned = nib.load(scan.truth_path).as_reoriented([[2, -1], [0, 1], [1, -1]])
    assert voxopf.evaluate(scan.truth_path, turned).dice == PERFECT
    save("nudged.nii", scan.truth, scan.affine + 1e-6 * np.eye(4, k=1))
    assert "resampled" not in cli("evaluate", scan.truth_path, "nudged.nii").err
    finer = scan.affine @ nib.affines.from_matvec(np.eye(3) / 2, [-0.25] * 3)
    save("fine.nii", np.kron(scan.truth, np.ones((2, 2, 2), "u1")), finer)
    output = cli("evaluate", scan.truth_path, "fine.nii", "--json")
    assert "resampled" in output.err and json.loads(output.out)["dice"] == PERFECT
    save("far.nii", scan.truth, scan.affine + 160 * np.eye(4, k=3))
    assert "barely overlaps" in refused("evaluate", scan.truth_path, "far.nii")


@pytest.mark.parametrize(
    "table",
    [
        "index\tname\n1\tGM\n2\tWM\n3\tCSF\n",
        '\ufeffIndex\tNAME\t\r\n\t\t\r\n0\tBackground\t\r\n1\t"Gray Matter"\t\r\n'
        "2.0\twhite matter \t\r\n\r\n3\tCerebrospinal Fluid\t\r\n",
        "Tissues, by code;\n\nindex;name\n1;GM\n2;WM\n3;CSF\n",
        '"","index","name","mapping"\n"1",1,"GM",NA\n"2",2,"WM",NA\n"3",3,"CSF",NA\n',
        '"index"\t"name"\n"1"\t1\t"GM"\n"2"\t2\t"WM"\n"3"\t3\t"CSF"\n',
        "index\tname\tmapping\n1\tCortical Gray Matter\t8\n2\tCerebral WM\t2\n3\tFluid\t3\n",
        "index\tname\tabbreviation\n1\tCortical Gray Matter\tCGM\n2\tB\tWM\n3\tC\tCSF\n",
    ],
)
def test_a_table_beside_the_labels_names_their_codes(scan, tmp_path, table):
    path = save(tmp_path / "sub-1_dseg.nii.gz", TO_BIDS[scan.truth], scan.affine)
    (tmp_path / "sub-1_dseg.tsv").write_bytes(table.encode())
    assert voxopf.evaluate(path, scan.truth_path).dice == PERFECT
    one, other = (
        voxopf.segment_volume(scan.path, train=labels, z1=300, z2=0).labels
        for labels in (path, scan.truth_path)
    )
    assert np.array_equal(voxels(one), voxels(other))


@pytest.mark.parametrize("role", ["train", "truth"])
def test_bids_order_without_a_table_is_warned_of(scan, role):
    with pytest.warns(voxopf.VoxopfWarning, match="CSF < GM < WM"):
        voxopf.segment_volume(scan.path, **{role: TO_BIDS[scan.truth]})


def test_schemes_come_from_the_flag_or_the_name(scan, tmp_path):
    codes = np.where(scan.truth == 0, 7, scan.truth)
    glial = np.where((codes == 2) & (np.arange(60) < 30), 8, codes)
    for name, values in (("phantom_1.0mm_normal_crisp", glial), ("subject04_crisp_v", codes)):
        path = save(tmp_path / f"{name}.nii", values, scan.affine)
        assert voxopf.evaluate(scan.truth_path, path).dice == PERFECT
    vessels = save(tmp_path / "subject05_crisp.nii", glial, scan.affine)
    assert voxopf.evaluate(scan.truth_path, vessels).dice["GM"] < 0.9
    scheme = "1=CSF,2=GM,8=GM,3=WM,7=background"
    assert voxopf.evaluate(scan.truth_path, vessels, truth_scheme=scheme).dice == PERFECT
    with pytest.raises(voxopf.VoxopfError, match=r"codes 7, 8.*brainweb20"):
        voxopf.evaluate(scan.truth_path, (glial, scan.affine))


def test_one_class_is_refused_and_a_rare_one_trains(scan):
    with pytest.raises(voxopf.VoxopfError, match="only GM"):
        voxopf.train(scan.path, scan.truth * (scan.truth == 2))
    rare = scan.truth * (scan.truth > 1)
    rare.flat[np.flatnonzero((scan.truth == 1) & (scan.values < 350))[:4]] = 1
    assert voxopf.segment_volume(scan.path, train=rare).volumes_ml["CSF"] > 0


def test_a_missing_tissue(scan):
    without = (scan.truth * (scan.truth > 1), scan.affine)
    scores = voxopf.evaluate(without, without)
    assert (scores.dice, scores.mean_dice) == ({"CSF": None, "GM": 1, "WM": 1}, 1)
    assert voxopf.evaluate(without, scan.truth_path).dice["CSF"] == 0


def test_classes_of_any_name_and_code(scan, cli):
    save("own.nii", np.array([0, 4, 300, 7], "i2")[scan.truth], scan.affine)
    scheme = "4==1+1,300=../<b>cortex</b>,301=../<b>cortex</b>,7=a\tb"
    options = ["--label-scheme", scheme, "--probabilities", "--report"]
    cli("segment", scan.path, "--train", "own.nii", *options, "-o", "deep/out")
    labels = voxels("deep/out/brain_dseg.nii.gz")
    assert labels.dtype == "u2"
    assert (
        dice(np.select([labels == 4, labels == 300, labels == 7], [1, 2, 3]), scan.truth).min()
        > 0.85
    )
    assert [p.name for p in Path("deep").iterdir()] == ["out"]
    assert len(list(Path("deep/out").glob("*probseg*"))) == 3
    assert [r["name"] for r in rows("deep/out/brain_dseg.tsv")] == [
        "'=1+1",
        "a\tb",
        "../<b>cortex</b>",
    ]
    assert "'=1+1_ml" in rows("deep/out/summary.tsv")[0]
    assert "<b>" not in Path("deep/out/brain_report.html").read_text()
    scores = voxopf.evaluate("deep/out/brain_dseg.nii.gz", "own.nii", truth_scheme=scheme)
    assert scores.volumes_ml == record("deep/out/brain_dseg.json")["volumes_ml"]


def test_a_general_lookup_table_counts_only_the_classes_in_the_map(scan):
    scheme = ",".join(f"{code}=part {code}" for code in range(1, 1300))
    labels = (scan.truth, scan.affine)
    scores = voxopf.evaluate(labels, labels, label_scheme=scheme, truth_scheme=scheme)
    assert scores.dice == {"part 1": 1, "part 2": 1, "part 3": 1}
    many = (np.arange(1300).reshape(13, 10, 10), np.eye(4))
    with pytest.raises(voxopf.VoxopfError, match="1299 classes"):
        voxopf.evaluate(many, many, label_scheme=scheme, truth_scheme=scheme)


def test_evaluating_a_result_warns_of_a_truth_in_another_order(scan):
    with pytest.warns(voxopf.VoxopfWarning, match="CSF < GM < WM"):
        voxopf.evaluate(voxopf.segment_volume(scan.path), np.array([0, 3, 1, 2])[scan.truth])


def test_a_bids_label_map_has_bids_order_or_its_data_sets_table(scan, tmp_path):
    (tmp_path / "dataset_description.json").write_text("{}")
    path = save(
        tmp_path / "sub-01/anat/sub-01_desc-x_dseg.nii.gz", TO_BIDS[scan.truth], scan.affine
    )
    assert voxopf.evaluate(path, scan.truth_path).dice == PERFECT
    save(path, scan.truth, scan.affine)
    with pytest.warns(voxopf.VoxopfWarning, match="another order"):
        voxopf.evaluate(path, scan.truth_path)
    (tmp_path / "desc-other_dseg.tsv").write_text("index\tname\n1\tWM\n")
    (tmp_path / "dseg.tsv").write_text("index\tname\n1\tCSF\n2\tGM\n3\tWM\n")
    assert voxopf.evaluate(path, scan.truth_path).dice == PERFECT


def test_masks_as_users_have_them(scan):
    brain = scan.truth > 0
    for mask in (np.where(brain, 0.8, 0.3), scan.values * 0.37, scan.values / scan.values.max()):
        assert np.array_equal(voxels(voxopf.segment_volume(scan.head_path, mask=mask).mask), brain)
    with pytest.warns(voxopf.VoxopfWarning, match="28 mm off.*cut through the brain"):
        voxopf.segment_volume(scan.head_path, mask=(brain, scan.affine + 28 * np.eye(4, k=3)))
