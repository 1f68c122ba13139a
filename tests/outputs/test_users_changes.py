"""A file that a user changed is never replaced unasked, and none of ours outlives its result."""

import json
import shutil
from pathlib import Path

import nibabel as nib
import nrrd
import numpy as np
import pandas as pd
import pytest
from helpers import contents, record, rows, save, voxels

import voxopf

FIXTURES = Path(__file__).parents[1] / "fixtures"


def repaint(path):
    """As an editor does: a few voxels, in place."""
    image = nib.load(path)
    values = voxels(image).copy()
    values[tuple(np.argwhere(values)[[500, 900]].T)] = 0
    save(path, values, image.affine)


def append(path):
    Path(path).write_bytes(Path(path).read_bytes() + b"mine\n")


@pytest.fixture(scope="module")
def finished(scan, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    voxopf.segment_many(scan.path, folder, structures=True, report=True)
    return folder


@pytest.fixture
def out(finished, cli):
    shutil.copytree(finished, "out")


@pytest.mark.parametrize("more", [[], ["--pve"]])
@pytest.mark.parametrize(
    ("ending", "change"),
    [
        *((f"{name}.nii.gz", repaint) for name in ("dseg", "mask", "desc-structures_dseg")),
        *((name, append) for name in ("dseg.tsv", "report.html")),
    ],
)
def test_a_changed_file_stops_a_rerun(scan, out, refused, ending, change, more):
    change(f"out/brain_{ending}")
    Path("out/brain_thumbnail.jpg").unlink()  # Even one that has something to mend.
    before, line = contents("out"), refused("segment", scan.path, "-o", "out", *more)
    assert f"brain_{ending}: was changed" in line and ("--edits" in line) == (
        ending == "dseg.nii.gz"
    )
    assert contents("out") == before


def test_the_way_that_the_refusal_points_to_keeps_the_changes(scan, out, cli):
    repaint("out/brain_dseg.nii.gz")
    with pytest.raises(voxopf.VoxopfError, match="--edits"):
        voxopf.segment_volume(scan.path).save("out")
    shutil.copy("out/brain_dseg.nii.gz", "mine.nii.gz")
    cli("segment", scan.path, "-o", "out", "--edits", "mine.nii.gz", "--overwrite")
    assert np.array_equal(voxels("out/brain_dseg.nii.gz"), voxels("mine.nii.gz"))


def test_labels_of_0_3_that_were_edited_in_place(refused):
    shutil.copytree(FIXTURES / "folder_0.3", ".", dirs_exist_ok=True)
    repaint("out/brain_dseg.nii.gz")
    before = contents("out")
    assert (
        "--edits" in refused("segment", "brain.nii.gz", "-o", "out") and contents("out") == before
    )


def test_a_changed_chunk_of_a_zarr_map(scan, cli, refused):
    cli("segment", scan.path, "-o", "first", "--format", "zarr")
    shutil.copytree("first", "out", copy_function=shutil.copy)
    assert "skipped" in cli("segment", scan.path, "-o", "out", "--format", "zarr").err
    shutil.copy("out/brain_mask.nii.zarr/0/0/0/0", "out/brain_dseg.nii.zarr/0/0/0/0")
    assert "was changed" in refused("segment", scan.path, "-o", "out", "--format", "zarr")


def test_a_changed_record_is_skipped_but_not_written_again(scan, out, cli, refused):
    path = Path("out/brain_dseg.json")
    path.write_text(json.dumps(record(path) | {"notes": ["Seen, and fine."]}))
    assert "skipped" in cli("segment", scan.path, "-o", "out").err
    assert "brain_dseg.json: was changed" in refused("segment", scan.path, "-o", "out", "--pve")
    assert record(path)["notes"] == ["Seen, and fine."]


@pytest.mark.parametrize("table", ["summary", "structures"])
@pytest.mark.parametrize("column", ["age", "ICV_ml"])
def test_a_changed_table(scan, out, cli, refused, table, column):
    frame = pd.read_csv(path := Path(f"out/{table}.tsv"), sep="\t")
    frame.to_csv(path, sep="\t", index=False, float_format="%.6f")  # Only saved again.
    cli("segment", scan.path, "-o", "out")
    frame.assign(**{column: 41}).to_csv(path, sep="\t", index=False)
    assert f"{table}.tsv: was changed" in refused("segment", scan.head_path, "-o", "out")
    assert rows(path)[0][column] == "41"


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
    assert {path.name for path in Path("out").glob("[!ab]*")} == {"summary.tsv", "summary.json"}
    assert not Path("out/structures.tsv").exists() and not list(Path("out").glob("*.html"))


def test_a_changed_index_is_kept(scan, out, cli):
    cli("segment", scan.head_path, "-o", "out")
    index = Path("out/index.html")
    index.write_text(mine := index.read_text("utf-8").replace("<h1>", "<h1>Mine: "), "utf-8")
    assert "voxopf_index.html" in cli("segment", scan.head_path, "-o", "out").err
    assert index.read_text("utf-8") == mine and Path("out/voxopf_index.html").exists()


@pytest.mark.parametrize(("old", "new"), [("\tok\t", "\tfailed\t"), ("name\t", "My study\nname\t")])
def test_a_verdict_or_a_title_in_the_summary_is_kept(scan, out, refused, old, new):
    table = Path("out/summary.tsv")
    table.write_text(table.read_text("utf-8").replace(old, new, 1), "utf-8")
    assert "summary.tsv: was changed" in refused("segment", scan.path, "-o", "out")
