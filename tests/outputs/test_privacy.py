"""No written file holds a folder's name, and none holds a file's name that a manifest replaced."""

import json
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import contents, record, rows, save

import voxopf

FIXTURES = Path(__file__).parents[1] / "fixtures"


def holding(folder, *words):
    """The files whose name or content holds one of the words, or the working folder's path."""
    words = [word.encode() for word in (*words, str(Path.cwd()))]
    found = contents(folder).items()
    return [str(p) for p, data in found if any(w in data + bytes(p) for w in words)]


def test_a_manifests_name_stands_in_for_every_path(scan, cli):
    image = nib.Nifti1Image(scan.head, scan.affine)
    image.set_qform(np.eye(4), "scanner")  # Its warning names the file.
    Path("Doe_Jane").mkdir()
    image.to_filename("Doe_Jane/Roe.nii")
    save("Doe_Jane/Roe_mask.nii", 0.9 * (scan.truth > 0), scan.affine)
    save("Doe_Jane/Roe_lesions.nii", ((scan.truth == 3) & (np.arange(60) == 40)) * 1.0, scan.affine)
    t2 = voxopf.make_phantom(anatomy="human", voxel_size=3, contrast=(1, 0.5, 0.3))[0]
    t2.slicer[..., ::3].to_filename("Doe_Jane/Roe_t2.nii")
    Path("Doe_Jane/Roe_broken.nii").write_text("no image")
    Path("list.csv").write_text(
        "name,image,channel1,mask,lesion_mask\n"
        "P001,Doe_Jane/Roe.nii,Doe_Jane/Roe_t2.nii,Doe_Jane/Roe_mask.nii,Doe_Jane/Roe_lesions.nii\n"
        "P002,Doe_Jane/Roe_broken.nii,,,\nP003,Doe_Jane/Roe_missing.nii,,,\n"
        "P004,Doe_Jane/Roe.nii,,Doe_Jane/Roe_missing.nii,\n"
    )
    command = ["segment", "--manifest", Path("list.csv").absolute(), "-o", "out", "--report"]
    assert "Roe_broken.nii" in cli(*command, status=1).err
    assert [row["status"] for row in rows("out/summary.tsv")] == ["ok", *["failed"] * 3]
    assert holding("out", "Doe_Jane", "Roe_", "Roe.") == []
    assert "refused" in str([cli(*command, "--seed", 1, status=1), rows("out/summary.tsv")])
    assert holding("out", "Doe_Jane", "Roe_", "Roe.") == []


def test_a_rerun_goes_by_content(scan, cli):
    for folder in ("Doe_Jane", "elsewhere"):
        Path("list.csv").write_text(f"name,image\nP001,{folder}/{folder}.nii\n")
        save(f"{folder}/{folder}.nii", scan.values, scan.affine)
        said = cli("segment", "--manifest", "list.csv", "-o", "out").err
    assert "skipped" in said


def test_scans_of_one_name_are_told_apart_only_in_the_private_table(scan, cli):
    paths = [
        save(f"{folder}/T1.nii", values, scan.affine).absolute()
        for folder, values in (("Doe_Jane", scan.values), ("Doe_John", scan.head))
    ]
    assert "is private" in cli("segment", *paths, "-o", "out", "--report").err
    assert holding("out", "Doe_J") == ["private_sources.tsv"]
    links = {row["source"]: row["name"] for row in rows("out/private_sources.tsv")}
    kinds = [record(f"out/{links[str(path)]}_dseg.json")["mask"] for path in paths]
    assert kinds == ["nonzero", "extract"]


def test_python_saves_no_folder(scan, model_path, cli):
    path = save("Doe_Jane/T1.nii", scan.values, scan.affine).absolute()
    truth = save("Doe_Jane/truth.nii", scan.truth, scan.affine).absolute()
    model = shutil.copy(model_path, path.parent)
    voxopf.segment_volume(path, model=model, truth=truth, report=True).save("out")
    voxopf.train(path, truth, z1=300, z2=1000).save("out/model.npz")
    assert holding("out", "Doe_Jane") == []
    with np.load("out/model.npz") as arrays:
        assert not any(b"Doe_Jane" in arrays[name].tobytes() for name in arrays)


def test_a_bids_derivative_holds_no_folder_of_its_source(scan, cli):
    save("Doe_Jane/sub-01/anat/sub-01_T1w.nii", scan.values, scan.affine)
    Path("Doe_Jane/dataset_description.json").write_text("{}")
    cli("bids", Path("Doe_Jane").absolute(), "out", "participant", "--report")
    assert holding("out", "Doe_Jane") == []


@pytest.mark.filterwarnings("ignore::voxopf.VoxopfWarning")
def test_the_tables_drop_the_paths_of_an_earlier_release(scan, cli):
    shutil.copytree(FIXTURES / "folder_0.4/out", "out")
    old = record("out/brain_dseg.json")
    old |= {"input": "Doe_Jane/brain.nii.gz", "source": "/data/Doe_Jane/brain.nii.gz"}
    Path("out/brain_dseg.json").write_text(json.dumps(old))
    cli("segment", scan.head_path, "-o", "out")
    assert holding("out", "Doe_Jane") == ["brain_dseg.json"] and len(rows("out/summary.tsv")) == 2
