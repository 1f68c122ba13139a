"""The manual's links lead somewhere, and its commands run."""

import os
import re
import shlex
import shutil
from pathlib import Path

import columns
import nibabel as nib
import numpy as np
import pytest
from helpers import rows, save, save_libopf

import voxopf
from voxopf.io.images import open_volume

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
STUDY = ROOT / "docs/study.md"
ELSEWHERE = {
    "voxopf fetch": "io/test_fetch.py",
    "voxopf view": "plugin/test_widget.py",
    "voxopf fast --install": "cli/test_fsl_fast.py",
    "--scheduler": "cohort/test_workers.py",
    "dicom/": "io/test_dicom.py",
    "--method context": "segment/test_anatomy.py",
    "subject04_crisp": "test_real_data.py",
    "--target regions": "teaching/test_regions.py",
    "mylab.npz": "teaching/test_regions.py",
    "site.npz": "teaching/test_lesion_models.py",
    "--atlas": "products/test_atlases.py",
    "voxopf change": "visits/test_change.py",
    "--longitudinal": "visits/test_change.py",
    "T1 --train TRUTH": "test_real_data.py",
}
"""Commands that need a server, a screen or real data, or that take minutes; and what runs them."""


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    own = [line for line in lines if line.startswith("voxopf ")]
    return [line for line in own if not any(mark in line for mark in ELSEWHERE)]


def run(page, cli):
    """Run each command as the page has it, and check what it says that it wrote."""
    for line in commands(page):
        arguments = shlex.split(line, comments=True)[1:]
        quicker = {"compare": ["--repeats", "1"], "phantom": ["--voxel-size", "3"]}
        said = cli(*arguments, *quicker.get(arguments[0], [])).err
        assert "warning:" not in said, line
        for kind, path in re.findall(r"(Labels|Model|Summary): (.+)", said):
            if kind == "Labels":
                assert np.count_nonzero(open_volume(path).data[:]) > 20_000, line
            elif kind == "Model":
                assert voxopf.load_model(path).classes, line
            else:
                assert {row["status"] for row in rows(path)} == {"ok"}, line


@pytest.fixture(scope="module")
def files(scan, model_path, tmp_path_factory):
    """One for each name that the manual uses."""
    folder, rng = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)
    for name in (
        "T1",
        "a",
        "b",
        "scans/c",
        "study/sub-01/anat/sub-01_T1w",
        "study/sub-02/anat/sub-02_T1w",
    ):
        save(folder / f"{name}.nii.gz", scan.values, scan.affine)
    flair = {"shape": (60, 72, 60), "voxel_size": 3, "contrast": (0.15, 0.9, 0.75)}
    voxopf.make_phantom(anatomy="human", **flair)[0].to_filename(folder / "FLAIR.nii.gz")
    few = rng.random(scan.truth.shape) < 0.01
    maps = {"labels": scan.truth, "truth": scan.truth, "strokes": scan.truth * few}
    maps |= {"edits": scan.truth * few * (np.arange(60) == 30), "lesions": few & (scan.truth == 3)}
    for name, values in maps.items():
        save(folder / f"{name}.nii.gz", values.astype("u1"), scan.affine)
    nib.save(nib.MGHImage(np.int32([0, 24, 3, 2])[scan.truth], scan.affine), folder / "aseg.mgz")
    voxopf.segment_volume(scan.path, save_corrected=True, format="zarr").save(folder / "zarr")
    (folder / "zarr/brain_corrected.nii.zarr").rename(folder / "big.nii.zarr")
    save_libopf(folder / "cone-torus.dat", rng.normal(size=(90, 2)), np.arange(90) % 3 + 1)
    (folder / "study/dataset_description.json").write_text("{}")
    (folder / "cohort.tsv").write_text("image\na.nii.gz\n")
    shutil.copy(model_path, folder / "model.npz")
    return folder


@pytest.mark.parametrize(
    "page", [p for p in PAGES if commands(p) and p != STUDY], ids=os.path.basename
)
@pytest.mark.slow
def test_a_pages_commands_run(page, files, cli):
    shutil.copytree(files, ".", dirs_exist_ok=True)
    run(page, cli)


@pytest.mark.slow
def test_patients_and_controls_become_one_table(files, cli):
    shutil.copytree(files, ".", dirs_exist_ok=True)
    Path("people.csv").write_text(*blocks(STUDY, "csv"))
    run(STUDY, cli)
    exec(*blocks(STUDY, "python"), names := {})
    table = names["table"]
    assert [*table.lesions_from] == ["T1w+FLAIR", "T1w"] and table["ctx-lh-insula_ml"].min() > 3
    assert [Path(path).is_file() for path in names["maps"]] == [True, True]


@pytest.mark.parametrize("page", ["../README", "python", "vbm"])
@pytest.mark.slow
def test_a_pages_python_runs(page, files, monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))
    names = {"voxopf": voxopf}
    for block in blocks(ROOT / f"docs/{page}.md", "python"):
        exec(block.replace('anatomy="human"', 'anatomy="human", voxel_size=3'), names)
    assert names["result"].volumes_ml["GM"] > 400


def test_what_is_tested_elsewhere_has_its_file():
    assert all((ROOT / "tests" / name).is_file() for name in ELSEWHERE.values())


def test_the_links_of_the_manual_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / (file or page.name)
            assert target.exists(), (page, file)
            if anchor:
                heading = "(?im)^#+ " + anchor.replace("-", ",?[ -]") + "$"
                assert re.search(
                    heading, target.read_text("utf-8").replace("'", "").replace(".", "")
                ), (
                    page,
                    anchor,
                )


def test_the_page_of_columns_is_current_and_lists_every_key(human):
    page = columns.PAGE.read_text("utf-8")
    assert page == columns.page(), "run scripts/columns.py"
    info = human.result.info
    keys = [*info, *(f"{part}.{key}" for part in ("qc", "survey") for key in info[part])]
    assert not [key for key in keys if f"| `{key}` |" not in page]
