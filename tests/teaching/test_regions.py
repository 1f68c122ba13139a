"""A protocol is taught on phantoms. Its labels are model-labelled: structures under other codes."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from helpers import contents, record, rows, save, voxels

import voxopf
from voxopf.cli.main import run

pytestmark = pytest.mark.slow

NAMES = {7: "Left thalamus", 300: "Right thalamus", 12: "<b>stem</b>", 2: "Left putamen"}
FROM_STRUCTURES = {10: 7, 49: 300, 16: 12, 12: 2}


def head(seed, **options):
    return voxopf.make_phantom(anatomy="human", voxel_size=2.5, seed=seed, **options)[0]


def drawn(image):
    structures = voxels(voxopf.segment_volume(image, structures=True).structures)
    return np.select(
        [structures == s for s in FROM_STRUCTURES], [*FROM_STRUCTURES.values()]
    ).astype("i2")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Two labelled heads and their model, and a third head with its truth and its saved result."""
    folder = tmp_path_factory.mktemp("Doe_Jane")
    for seed, name in enumerate("abc"):
        image = head(seed)
        image.to_filename(folder / f"{name}.nii.gz")
        save(folder / f"{name}_drawn.nii.gz", drawn(image), image.affine)
    table = "".join(f"{code}\t{name}\t#0000{code % 100:02}\n" for code, name in NAMES.items())
    (folder / "labels.tsv").write_text("index\tname\tcolor\n" + table)
    (folder / "list.csv").write_text(
        "image,labels\na.nii.gz,a_drawn.nii.gz\nb.nii.gz,b_drawn.nii.gz\n"
    )
    model, scan, truth = (folder / name for name in ("mylab.npz", "c.nii.gz", "c_drawn.nii.gz"))
    assert not run(
        ["train", "--target", "regions", "--manifest", f"{folder}/list.csv", "-o", str(model)]
    )
    assert not run(
        [
            *map(
                str,
                [
                    "segment",
                    scan,
                    "--model",
                    model,
                    "--truth",
                    truth,
                    "--report",
                    "-o",
                    folder / "out",
                ],
            )
        ]
    )
    codes = voxels(folder / "out/c_seg-mylab_dseg.nii.gz")
    return SimpleNamespace(
        folder=folder, model=model, scan=scan, truth=truth, codes=codes, affine=image.affine
    )


@pytest.fixture
def rerun(lab, cli):
    shutil.copytree(lab.folder / "out", "out")
    return lambda *more, **how: cli("segment", lab.scan, "-o", "out", *more, **how)


def own_rows(folder="out"):
    return {
        int(row["index"]): row for row in rows(f"{folder}/regions.tsv") if row["seg"] == "mylab"
    }


def test_the_map_and_the_tables_have_the_users_codes_names_and_scores(lab):
    out, truth = lab.folder / "out", voxels(lab.truth)
    assert {*np.unique(lab.codes)} == {0, *NAMES}
    for code, row in own_rows(out).items():
        found, true = lab.codes == code, truth == code
        dice = 2 * (found & true).sum() / (found.sum() + true.sum())
        assert row["region"] == NAMES[code] and float(row["dice"]) == pytest.approx(dice, abs=1e-4)
        assert float(row["volume_ml"]) == pytest.approx(found.sum() * 2.5**3 / 1000, abs=1e-3)
        assert dice > 0.85
    assert {r["index"]: r["color"] for r in rows(out / "c_seg-mylab_dseg.tsv")}["12"] == "#000012"
    (summary,) = rows(out / "summary.tsv")
    assert float(summary["mean_dice_mylab"]) > 0.85 and summary["dice_note_mylab"] == "n/a"
    page = (out / "c_report.html").read_text("utf-8")
    assert (
        "> Regions of mylab</label>" in page and "<b>stem" not in page and "&lt;b&gt;stem" in page
    )
    assert "trained on 2 labelled scans" in (out / "methods.md").read_text("utf-8")
    assert not any(b"Doe_Jane" in content for content in contents(out).values())
    loaded = voxopf.load_result(out / "c_dseg.json")
    assert np.array_equal(voxels(loaded.region_maps["mylab"]), lab.codes)
    assert [row["region"] for row in loaded.regions] == [
        r["region"] for r in rows(out / "regions.tsv")
    ]


def test_a_region_without_a_twin_is_never_mirrored(lab):
    model = voxopf.load_model(lab.model)
    assert sorted(model._fitted.protocol.sides.tolist()) == [[0, 0], [2, 0], [7, 300], [12, 12]]
    assert (nib.affines.apply_affine(lab.affine, np.argwhere(lab.codes == 2))[:, 0] < 0).all()


def test_the_model_says_how_good_it_is_and_what_it_holds(lab, cli):
    model, said = voxopf.load_model(lab.model), cli("info", lab.model).out
    assert model.target == "regions" and model.classes == {n: c for c, n in NAMES.items()}
    assert (
        model.left_out_dice.keys() == model.classes.keys()
        and min(model.left_out_dice.values()) > 0.8
    )
    assert model.holds in said and "Left-out Dice" in said and "no image" in model.holds
    assert "drawn" not in str(np.load(lab.model)["meta"])
    assert json.loads(cli("info", lab.model, "--json").out)["left_out_dice"] == model.left_out_dice


def test_chunks_threads_and_axis_order_change_nothing(lab):
    turn = [[2, -1], [0, 1], [1, -1]]
    image = nib.load(lab.scan).as_reoriented(turn)
    result = voxopf.segment_volume(image, model=voxopf.load_model(lab.model), chunk=31, threads=1)
    assert np.array_equal(
        voxels(result.region_maps["mylab"]), nib.apply_orientation(lab.codes, turn)
    )


def test_training_is_the_same_on_one_thread_and_from_python(lab, tmp_path):
    model = voxopf.train(manifest=lab.folder / "list.csv", target="regions", threads=1)
    model.save(tmp_path / "again.npz")
    with np.load(lab.model) as ours, np.load(tmp_path / "again.npz") as theirs:
        assert all(np.array_equal(ours[key], theirs[key]) for key in ours)


def test_a_score_on_a_training_scan_says_so(lab, cli):
    scan, truth = lab.folder / "a.nii.gz", lab.folder / "a_drawn.nii.gz"
    assert (
        "also trained on"
        in cli("segment", scan, "--model", lab.model, "--truth", truth, "-o", "out").out
    )


def test_another_contrast_is_flagged_and_still_labelled(lab):
    result = voxopf.segment_volume(
        head(5, contrast=(1, 0.5, 0.3)), model=lab.model, truth=lab.truth
    )
    assert "model_contrast" in result.qc["flags"]
    assert min(row["dice"] for row in result.regions if row["seg"] == "mylab") > 0.7


def test_it_is_added_to_a_saved_result_and_kept_when_more_is_added(lab, cli):
    cli("segment", lab.scan, "-o", "out")
    before = Path("out/c_dseg.nii.gz").read_bytes()
    cli("segment", lab.scan, "-o", "out", "--model", lab.model, "--truth", lab.truth)
    assert "skipped" in cli("segment", lab.scan, "-o", "out", "--model", lab.model).err
    cli("segment", lab.scan, "-o", "out", "--pve")
    assert np.array_equal(voxels("out/c_seg-mylab_dseg.nii.gz"), lab.codes)
    assert (
        own_rows() == own_rows(lab.folder / "out")
        and Path("out/c_dseg.nii.gz").read_bytes() == before
    )


def test_strokes_correct_the_regions_and_leave_the_tissues(lab, rerun):
    strokes, tissues = np.zeros_like(lab.codes), voxels("out/c_dseg.nii.gz")
    inside = np.argwhere(lab.codes == 300)
    strokes[*inside[:5].T], strokes[*inside[-5:].T] = 7, 255
    rerun("--model", lab.model, "--edits", save("strokes.nii", strokes, lab.affine))
    corrected = voxels("out/c_seg-mylab_dseg.nii.gz")
    assert (corrected[strokes == 7] == 7).all() and not corrected[strokes == 255].any()
    assert {*lab.codes[corrected != lab.codes]} == {300} and (corrected != lab.codes).sum() < 80
    assert np.array_equal(voxels("out/c_dseg.nii.gz"), tissues) and "dice" not in own_rows()[7]
    refined = voxopf.load_result(lab.folder / "out/c_dseg.json").refine(strokes)
    assert np.array_equal(voxels(refined.region_maps["mylab"]), corrected)
    again = refined.refine(np.zeros_like(strokes), label_scheme="fast")
    assert (
        np.array_equal(voxels(again.region_maps["mylab"]), corrected)
        and again.regions == refined.regions
    )
    rerun("--model", lab.model, "--overwrite")
    kept = Path("out").glob("voxopf_kept/*/c_seg-mylab_dseg.nii.gz")
    assert any(np.array_equal(voxels(path), corrected) for path in kept)


def test_a_map_that_was_edited_in_place_is_measured_again_and_can_be_trained_on(lab, rerun):
    edited = np.where(lab.codes == 2, 0, lab.codes).astype("f4")
    path = save("out/c_seg-mylab_dseg.nii.gz", edited, lab.affine)
    with pytest.warns(voxopf.VoxopfWarning, match="has changed"):
        voxopf.load_result("out/c_dseg.json")
    rerun()
    assert float(own_rows()[2]["volume_ml"]) == 0 and np.array_equal(voxels(path), edited)
    assert "skipped" in rerun("--model", lab.model).err
    model = voxopf.train(lab.scan, path, target="regions")
    assert {*model.classes} == {NAMES[code] for code in (7, 12, 300)} and not model.left_out_dice
    save(path, edited + 50 * (edited == 7), lab.affine)
    assert "code 57 has no name" in rerun(status=1).err
    rerun("--overwrite")
    assert len([*Path("out").glob("voxopf_kept/*/c_seg-mylab_dseg.nii.gz")]) == 1


def test_a_truth_of_tissues_still_scores_the_tissues(lab):
    truth = voxopf.make_phantom(anatomy="human", voxel_size=2.5)[1]
    result = voxopf.segment_volume(lab.scan, model={"other": lab.model}, truth=truth)
    assert result.dice["WM"] > 0.8 and {row["seg"] for row in result.regions} == {
        "structures",
        "other",
    }


def test_bids_names_the_map_with_letters_and_digits(lab, cli):
    save("study/sub-01/anat/sub-01_T1w.nii.gz", voxels(lab.scan), lab.affine)
    Path("study/dataset_description.json").write_text("{}")
    cli("bids", "study", "out", "participant", "--model", shutil.copy(lab.model, "my_lab.npz"))
    assert np.array_equal(voxels("out/sub-01/anat/sub-01_seg-mylab_dseg.nii.gz"), lab.codes)
    assert "my_lab" in record("out/sub-01/anat/sub-01_seg-mylab_dseg.json")["Description"]


def test_maps_that_do_not_fit_or_disagree_are_named(lab, cli, refused):
    scans = [word for name in "abc" for word in ("--image", lab.folder / f"{name}.nii.gz")]
    good = [word for name in "ab" for word in ("--labels", lab.folder / f"{name}_drawn.nii.gz")]
    train = ("train", "--target", "regions", "-o", "model.npz", *scans, *good, "--labels")
    shifted = save("shifted.nii", np.roll(voxels(lab.truth), 6, axis=1), lab.affine)
    warnings = [line for line in cli(*train, shifted).err.splitlines() if "disagrees" in line]
    assert len(warnings) == 1 and "shifted.nii" in warnings[0]
    outside = save("outside.nii", np.roll(voxels(lab.truth), 36, axis=0), lab.affine)
    assert "outside.nii: does not fit its scan" in refused(*train, outside, "--overwrite")


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (("--classifier", "svm"), "only for --target tissues"),
        (("--priors", "off"), "needs anatomy"),
        (("--target", "vessels"), "target cannot be"),
        (("--image", "a.nii"), "either in a --manifest"),
    ],
)
def test_options_that_do_not_apply_are_refused(lab, refused, more, cause):
    train = ("train", "--target", "regions", "--manifest", lab.folder / "list.csv", "-o", "m.npz")
    assert cause in refused(*train, *more, status=2)


def test_a_model_cannot_take_the_name_of_other_outputs(lab, refused):
    for name in ("parcels.npz", "my-lab.npz"):
        models = ("--model", lab.model, "--model", shutil.copy(lab.model, name))
        assert "would share its outputs" in refused(
            "segment", lab.scan, "-o", "out", *models, status=2
        )
