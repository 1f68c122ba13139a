"""Lesions, painted into the realistic phantom: found, given, corrected and saved."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from helpers import record, rows, save, voxels, written_maps
from scipy import ndimage

import voxopf


def overlap(image, truth):
    found = voxels(image) > 0
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


@pytest.fixture(scope="module")
def patient(human):
    """Bands of about 20 mL beside both ventricles, in a T1 and in a FLAIR that lies elsewhere."""
    codes = voxels(human.result.structures)
    white = ndimage.binary_erosion(np.isin(codes, (2, 41, 4, 43))) & np.isin(codes, (2, 41))
    ventricles = np.isin(codes, (4, 43))
    lesions = white & (ndimage.distance_transform_edt(~ventricles) < 3.5)
    lesions[..., : int(np.nonzero(ventricles)[2].mean()) + 2] = False
    soft = ndimage.gaussian_filter(lesions.astype(float), 0.4)
    flair = voxopf.make_phantom(anatomy="human", voxel_size=2, noise=2, contrast=(0.15, 0.9, 0.75))
    moved = nib.affines.from_matvec(np.eye(3), (4, -6, 3)) @ human.affine
    t1 = nib.Nifti1Image(human.values * (1 - 0.35 * soft), human.affine)
    flair = nib.Nifti1Image((voxels(flair[0]) * (1 + 0.6 * soft)).astype("f4"), moved)
    options = {"lesions": True, "structures": True, "pve": True, "probabilities": True}
    result = voxopf.segment_volume(t1, channel=flair, **options)
    return SimpleNamespace(t1=t1, flair=flair, lesions=lesions, result=result, options=options)


def test_a_healthy_head_has_next_to_none(human):
    assert human.result.lesions_ml < 1 and human.result.lesions is None


def test_from_a_t1_and_a_flair_on_another_grid(patient, human):
    result = patient.result
    assert overlap(result.lesions, patient.lesions) > 0.8
    assert result.info["lesions_from"] == "T1w+FLAIR" and result.qc["flags"] == []
    found = voxels(result.lesions) > 0
    assert result.lesions_ml == pytest.approx(found.sum() * 0.008)
    assert result.info["lesion_count"] == ndimage.label(found)[1]
    for image in (result.pve["WM"], result.probabilities["WM"]):
        assert (voxels(image)[found] == 1).all()
    assert (voxels(result.labels)[patient.lesions] == 3).mean() > 0.95
    assert (voxels(result.structures)[found] == 77).mean() > 0.95
    ventricles = [r.structures_ml["Left-Lateral-Ventricle"] for r in (result, human.result)]
    assert ventricles[0] == pytest.approx(ventricles[1], abs=1)


@pytest.mark.parametrize(("kind", "name", "least"), [("t1", "T1w", 0.65), ("flair", "FLAIR", 0.75)])
def test_from_one_contrast(patient, kind, name, least):
    result = voxopf.segment_volume(getattr(patient, kind), lesions=True, convention="anatomy")
    assert overlap(result.lesions, patient.lesions) > least and result.info["lesions_from"] == name
    assert (voxels(result.labels)[patient.lesions] == 3).mean() > 0.9


def test_chunks_and_threads_change_nothing(patient):
    other = voxopf.segment_volume(
        patient.t1, channel=patient.flair, chunk=37, threads=1, **patient.options
    )
    for key, volume in written_maps(patient.result).items():
        assert np.array_equal(volume.data, other._maps[key].data), key


def test_the_users_own_mask_takes_the_place_of_ours(patient, human, cli, refused):
    half = patient.lesions & (np.arange(len(patient.lesions)) < 45)[:, None, None]
    nib.save(patient.t1, "t1.nii")
    save("own.nii", half.astype("u1"), human.affine)
    Path("all.tsv").write_text("image\tlesion_mask\nt1.nii\town.nii\n")
    cli("segment", "--manifest", "all.tsv", "-o", "out", "--lesions")
    assert np.array_equal(voxels("out/t1_desc-lesions_mask.nii.gz"), half)
    assert (voxels("out/t1_dseg.nii.gz")[half] == 3).all()
    (row,), saved = rows("out/summary.tsv"), voxopf.load_result("out/t1_dseg.json")
    assert float(row["lesions_ml"]) == pytest.approx(half.sum() * 0.008) == saved.lesions_ml
    assert row["lesions_from"] == record("out/t1_dseg.json")["lesions_from"] == "mask"
    assert np.array_equal(voxels(saved.lesions), half)
    save("brain.nii", human.truth, human.affine)
    assert "too much for lesions" in refused(
        "segment", "t1.nii", "--lesion-mask", "brain.nii", "-o", "other"
    )
    shutil.copy("t1.nii", "t2.nii")
    shared = ("t1.nii", "t2.nii", "--lesion-mask", "own.nii")
    assert "belongs to one scan" in refused("segment", *shared, "-o", "other", status=2)


def test_strokes_remove_a_lesion_and_add_it_again(patient):
    found = voxels(patient.result.lesions) > 0
    x, y, z = np.unravel_index(ndimage.distance_transform_edt(found).argmax(), found.shape)
    edits, near = np.zeros(found.shape, "u1"), np.s_[x - 2 : x + 3, y - 3 : y + 4, z - 1 : z + 2]
    edits[x, y - 2 : y + 3, z] = 3 * found[x, y - 2 : y + 3, z]
    removed = patient.result.refine(edits)
    assert (voxels(removed.lesions)[near] > 0).sum() < 0.4 * found[near].sum()
    assert removed.lesions_ml < patient.result.lesions_ml
    assert not (voxels(removed.structures)[voxels(removed.lesions) == 0] == 77).any()
    added = removed.refine(np.where(edits, 77, 0).astype("u1"))
    assert (voxels(added.lesions) > 0)[near][found[near]].all()
    assert added.classes == patient.result.classes
    assert added.lesions_ml == pytest.approx(patient.result.lesions_ml, abs=0.5)


def test_a_rerun_remembers_edits_of_lesions(scan, cli):
    deep = ndimage.binary_erosion(scan.labels == 3, iterations=2) & (np.arange(60) == 36)
    save("edits.nii", np.where(deep, 77, scan.labels).astype("u1"), scan.affine)
    cli("segment", scan.path, "-o", "out", "--edits", "edits.nii")
    cli("segment", scan.path, "-o", "out", "--lesions")
    assert voxels("out/brain_desc-lesions_mask.nii.gz")[deep].all()
    cli("segment", scan.path, "-o", "plain", "--edits", "edits.nii")
    with pytest.raises(voxopf.VoxopfError, match="other edits of its lesions"):
        voxopf.segment_volume(scan.path).save("plain")


def test_a_rerun_with_a_new_class_and_some_tissues_is_skipped(scan, cli):
    save("edits.nii", 4 * ((scan.labels == 3) & (np.arange(60) == 30)).astype("u1"), scan.affine)
    command = ("segment", scan.path, "-o", "out", "--edits", "edits.nii", "--tissues", "gm,wm")
    cli(*command)
    assert "skipped" in cli(*command).err


@pytest.mark.slow
@pytest.mark.parametrize("white", ["white", "fibres"])
def test_given_lesions_are_white_matter_for_any_model_and_are_reported(human, tmp_path, white):
    lesions = (
        ndimage.binary_erosion(human.truth == 3, iterations=2)
        & (np.arange(len(human.truth)) < 35)[:, None, None]
    )
    scan = np.where(lesions, 0.74, 1) * human.values, human.affine
    truth = save(tmp_path / "own_dseg.nii", human.truth, human.affine)
    (tmp_path / "own_dseg.tsv").write_text(f"index\tname\n1\tfluid\n2\tcortex\n3\t{white}\n")
    model = voxopf.train(human.path, truth, z1=1000, z2=4000)
    assert "cortex" in model.classes
    for options in ({"model": model}, {"priors": "off"}):
        result = voxopf.segment_volume(scan, lesion_mask=lesions, **options)
        assert (voxels(result.labels)[lesions] == 3).mean() > 0.98
        assert result.lesions_ml == pytest.approx(lesions.sum() * 0.008)
