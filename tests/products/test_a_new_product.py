"""The product in ``tests/sketch.py`` reaches everything, with one line of registration."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import contents, record, rows, save, voxels
from sketch import SKETCH

import voxopf
from voxopf.api.result import result_of
from voxopf.cli import console, options
from voxopf.cohort import summary
from voxopf.options import Settings, product
from voxopf.outputs.folder import Folder
from voxopf.outputs.layout import OutputPaths
from voxopf.pipeline import saving, segmenting
from voxopf.pipeline.jobs import open_job
from voxopf.products import catalogue
from voxopf.segment.inputs import Inputs
from voxopf.segment.resources import Resources


@dataclass(frozen=True)
class ToySettings(Settings):
    sketch: str | None = product(
        "sketch", "Sketch the white matter in a mask", "MASK", is_file=True
    )


@pytest.fixture(autouse=True)
def registered(scan, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(catalogue, "Settings", ToySettings)
    save("Doe_Jane/all.nii", np.ones_like(scan.truth), scan.affine)


@pytest.mark.parametrize("file_format", ["nifti", "zarr"])
@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.filterwarnings("ignore:.*the edits change")
def test_it_is_written_listed_shown_and_loaded(scan, capsys, edited, file_format):
    job = open_job(ToySettings(sketch="Doe_Jane/all.nii", report=True, format=file_format))
    result = result_of(segmenting.segment(segmenting.prepare(Inputs(scan.path), job, Resources())))
    if edited:
        result = result.refine(
            np.where(np.c_[:60][..., None] < 20, 2, scan.labels) * (scan.labels > 0)
        )
    expected = voxels(result.labels)[::2, ::2, ::2] == 3
    cells, all_of_them = int(expected.sum()), (scan.labels[::2, ::2, ::2] == 3).sum()
    assert (cells < all_of_them) == edited
    suffix = result.save("out").name.removeprefix("brain_dseg")
    assert f"brain_sketch{suffix}" in record("out/brain_dseg.json")["outputs"]
    assert [(r["index"], r["name"]) for r in rows("out/brain_sketch.tsv")] == [
        ("40000", "Sketched")
    ]
    (row,) = rows("out/summary.tsv")
    assert row["sketched"] == str(cells) and "sketchy" in row["qc_flags"]
    page, line = Path("out/brain_report.html").read_text("utf-8"), f"Sketched: {cells:,} cells"
    console.result(result.info)
    assert line in page and line in capsys.readouterr().out
    assert "> Sketch</label>" in page and "<h2>The sketch</h2>" in page
    assert "Suzuki CTN (2009)" in Path("out/methods.md").read_text("utf-8")
    assert not any(b"Doe_Jane" in content for content in contents("out").values())
    loaded = voxopf.load_result("out/brain_dseg.json")
    sketch = loaded._image(SKETCH)
    assert np.array_equal(voxels(sketch), 40_000 * expected)
    assert np.allclose(nib.affines.voxel_sizes(sketch.affine), 6)
    assert loaded.info["sketched_cells"] == cells


def test_it_is_added_to_a_saved_result_and_follows_its_input_file(scan):
    def run(**options):
        job, paths = open_job(ToySettings(**options)), OutputPaths(Path("out"), "brain")
        made = saving.segment_into(
            Folder(paths.folder), paths, Inputs(scan.path), job, Resources(), False
        )
        return made["status"], summary.rebuild(paths.folder)["brain"].get("sketched")

    assert run() == ("ok", None)
    _, cells = run(sketch="Doe_Jane/all.nii")
    assert run(sketch="Doe_Jane/all.nii") == run() == ("skipped", cells)
    save("Doe_Jane/all.nii", (scan.truth * (np.arange(60) > 30)), scan.affine)
    assert 0 < run(sketch="Doe_Jane/all.nii")[1] < cells


def test_its_flag_and_bids_name_follow_from_the_declarations():
    (flag,) = options.flags("sketch", kinds=(ToySettings,))
    assert (flag.opts, flag.metavar, flag.section) == (["--sketch"], "MASK", "Inputs")
    path = OutputPaths(Path(), "sub-01", bids=True).map(SKETCH, "nifti")
    assert path.name == "sub-01_desc-sketch_dseg.nii.gz"
