"""A file that a user changed is never lost, and none of ours outlives its result."""

import json
import os
import shutil
from pathlib import Path

import nibabel as nib
import nrrd
import numpy as np
import pandas as pd
import pytest
from helpers import content, contents, record, rows, save, voxels

import voxopf

FIXTURES = Path(__file__).parents[1] / "fixtures"


def repaint(path, code=0):
    """Change a patch in place, as an editor does."""
    image = nib.load(path)
    values = voxels(image).copy()
    x, y, z = np.array(values.shape) // 2
    values[x + 4 : x + 9, y : y + 5, z + 3 : z + 8] = code
    save(path, values, image.affine)


def append(path):
    Path(path).write_bytes(Path(path).read_bytes() + b"mine\n")


def kept(name, folder="out"):
    return [content(path) for path in Path(folder).glob(f"voxopf_kept/*/{name}")]


@pytest.fixture(scope="module")
def finished(scan, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    voxopf.segment_many(scan.path, folder, structures=True, report=True)
    return folder


@pytest.fixture
def out(finished, cli):
    shutil.copytree(finished, "out")


@pytest.mark.parametrize("more", [["--pve"], ["--overwrite", "--seed", 1]])
def test_changed_files_are_kept(scan, out, cli, more):
    names = [f"brain_{end}" for end in ("mask.nii.gz", "dseg.tsv", "report.html", "dseg.json")]
    repaint(f"out/{names[0]}")
    append(f"out/{names[1]}")
    append(f"out/{names[2]}")
    Path(f"out/{names[3]}").write_text(json.dumps(record(f"out/{names[3]}") | {"seen": True}))
    mine = {name: content(f"out/{name}") for name in names}
    assert "skipped" in cli("segment", scan.path, "-o", "out").err
    said = cli("segment", scan.path, "-o", "out", *more).err
    for name in names:
        assert (kept(name) == [mine[name]] and name in said) or content(f"out/{name}") == mine[name]
    assert kept("brain_report.html") and kept("brain_dseg.json")


def test_labels_that_were_edited_in_place_are_counted_anew(scan, out, cli):
    repaint("out/brain_dseg.nii.gz", 1)
    mine, before = content("out/brain_dseg.nii.gz"), record("out/brain_dseg.json")
    assert "was edited" in cli("segment", scan.path, "-o", "out").err
    labels, after = voxels("out/brain_dseg.nii.gz"), record("out/brain_dseg.json")
    assert content("out/brain_dseg.nii.gz") == mine
    assert float(rows("out/summary.tsv")[0]["CSF_ml"]) == pytest.approx((labels == 1).sum() * 0.027)
    assert after["structures_ml"] != before["structures_ml"]
    assert "skipped" in cli("segment", scan.path, "-o", "out").err
    cli("segment", scan.path, "-o", "out", "--overwrite")
    assert kept("brain_dseg.nii.gz") == [mine]


def test_a_code_without_a_name_is_refused(scan, out, refused):
    repaint("out/brain_dseg.nii.gz", 9)
    before = contents("out")
    assert "--edits" in refused("segment", scan.path, "-o", "out") and contents("out") == before


def test_labels_of_0_3_that_were_edited_in_place(cli):
    shutil.copytree(FIXTURES / "folder_0.3", ".", dirs_exist_ok=True)
    repaint("out/brain_dseg.nii.gz", 1)
    mine = voxels("out/brain_dseg.nii.gz")
    cli("segment", "brain.nii.gz", "-o", "out")
    result = voxopf.load_result("out/brain_dseg.json")
    assert np.array_equal(voxels(result.labels), mine)
    assert result.volumes_ml["CSF"] == pytest.approx((mine == 1).sum() * 0.064)


def test_overwriting_keeps_corrections(scan, cli):
    strokes = (scan.labels == 3) & (np.arange(60) == 30)
    voxopf.segment_volume(scan.path).refine(2 * strokes.astype("u1")).save("out")
    corrected = voxels("out/brain_dseg.nii.gz")
    assert "holds corrections" in cli("segment", scan.path, "-o", "out", "--overwrite").err
    (copy,) = Path("out").glob("voxopf_kept/*/brain_dseg.nii.gz")
    assert np.array_equal(voxels(voxopf.segment_volume(scan.path, edits=copy).labels), corrected)


@pytest.mark.parametrize("name", ["summary.tsv", "structures.tsv", "index.html", "methods.md"])
def test_a_changed_table_or_page_is_kept_whatever_its_age(scan, out, cli, name):
    path = Path("out", name)
    if name.endswith(".tsv"):
        pd.read_csv(path, sep="\t").assign(age="1.234.567").to_csv(path, sep="\t", index=False)
    else:
        append(path)
    os.utime(path, (0, 0))
    mine = path.read_bytes()
    assert "voxopf_kept" in cli("segment", scan.path, "-o", "out").err
    assert kept(name) == [mine] and path.read_bytes() != mine
    assert "voxopf_kept" not in cli("segment", scan.path, "-o", "out").err


@pytest.mark.parametrize("with_the_ledger", [False, True])
def test_tables_without_their_records_are_kept(scan, out, cli, with_the_ledger):
    for path in [*Path("out").glob("brain_*"), *[Path("out/voxopf_ledger.txt")][with_the_ledger:]]:
        path.unlink()
    before = {
        name: content(f"out/{name}") for name in ("summary.tsv", "structures.tsv", "methods.md")
    }
    cli("segment", scan.head_path, "-o", "out", "--priors", "off")
    assert all(mine in contents("out").values() for mine in before.values())


def test_another_correction_with_equal_volumes_is_refused(scan, tmp_path):
    result, white = voxopf.segment_volume(scan.path), np.argwhere(scan.labels == 3)
    one, other = scan.labels.copy(), scan.labels.copy()
    one[tuple(white[100])] = other[tuple(white[200])] = 2
    path = result.refine(one).save(tmp_path)
    for unlike in (result.refine(other), result):
        with pytest.raises(voxopf.VoxopfError, match="--overwrite"):
            unlike.save(tmp_path)
    assert np.array_equal(voxels(result.refine(one).save(tmp_path)), one) and path.exists()


def test_changed_voxels_behind_a_header_are_noticed(scan, cli, refused):
    geometry = {"space": "RAS", "space directions": scan.affine[:3, :3], "encoding": "raw"}
    nrrd.write("T1.nhdr", scan.values, geometry, detached_header="voxels.dat")
    cli("segment", "T1.nhdr", "-o", "out")
    Path("voxels.dat").write_bytes(np.roll(scan.values, 1, 0).tobytes("F"))
    assert "made with another scan" in refused("segment", "T1.nhdr", "-o", "out")


def test_no_index_or_table_outlives_its_results(scan, cli):
    paths = [save(f"{name}.nii", scan.values, scan.affine) for name in "ab"]
    cli("segment", *paths, "-o", "out", "--report")
    assert Path("out/index.html").exists() and Path("out/structures.tsv").exists()
    cli("segment", *paths, "-o", "out", "--overwrite", "--priors", "off")
    shared = {path.name for path in Path("out").glob("[!ab]*")}
    assert shared == {"summary.tsv", "summary.json", "voxopf_ledger.txt"}
    assert not list(Path("out").glob("*.html"))


def test_the_index_stays_where_none_can_be_drawn(scan, out, cli, monkeypatch):
    monkeypatch.setattr("voxopf.cohort.summary.find_spec", lambda _: None)
    cli("segment", scan.head_path, "-o", "out")
    assert Path("out/index.html").is_file()


def test_stale_volumes_are_not_saved_again(out):
    repaint("out/brain_dseg.nii.gz", 1)
    with pytest.warns(voxopf.VoxopfWarning, match="since its volumes were counted"):
        loaded = voxopf.load_result("out/brain_dseg.json")
    with pytest.raises(voxopf.VoxopfError, match="since its volumes were counted"):
        loaded.save("elsewhere")


def test_saving_a_loaded_result_in_place_takes_nothing_away(out):
    before = contents("out")
    voxopf.load_result("out/brain_dseg.json").save("out")
    assert contents("out").keys() == before.keys()


def test_painted_lesions_outlast_later_edits(scan, cli):
    strokes = 77 * ((scan.labels == 3) & (np.arange(60) == 34)).astype("u1")
    plain = voxopf.segment_volume(scan.path)
    (painted := plain.refine(strokes)).save("out")
    with pytest.raises(voxopf.VoxopfError, match="--overwrite"):
        plain.save("out")
    labels = voxels("out/brain_dseg.nii.gz").copy()
    labels[tuple(np.argwhere(labels == 1)[0])] = 2
    save("out/brain_dseg.nii.gz", labels, scan.affine)
    cli("segment", scan.path, "-o", "out")
    assert record("out/brain_dseg.json")["lesions_ml"] == painted.lesions_ml > plain.lesions_ml + 5


def test_what_is_erased_in_place_is_counted_with_some_tissues(scan, cli, refused):
    command = ["segment", scan.path, "-o", "out", "--tissues", "gm,wm"]
    cli(*command)
    repaint("out/brain_dseg.nii.gz")
    cli(*command)
    labels = voxels("out/brain_dseg.nii.gz")
    assert record("out/brain_dseg.json")["volumes_ml"]["WM"] == pytest.approx(
        (labels == 3).sum() * 0.027
    )
    save("out/brain_dseg.nii.gz", labels[8:], scan.affine)
    assert "grid" in refused(*command)


def test_a_changed_map_of_0_3_is_kept_after_a_product_was_added(cli):
    shutil.copytree(FIXTURES / "folder_0.3", ".", dirs_exist_ok=True)
    repaint("out/brain_desc-structures_dseg.nii.gz")
    mine = content("out/brain_desc-structures_dseg.nii.gz")
    cli("segment", "brain.nii.gz", "-o", "out", "--lesions")
    cli("segment", "brain.nii.gz", "-o", "out", "--overwrite")
    assert kept("brain_desc-structures_dseg.nii.gz") == [mine]
