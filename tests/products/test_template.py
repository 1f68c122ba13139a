"""Template space, on the realistic phantom."""

import os
import subprocess
from types import SimpleNamespace

import nibabel as nib
import nitransforms
import numpy as np
import pytest
from helpers import record, voxels
from nitransforms.io.itk import ITKDisplacementsField
from nitransforms.resampling import apply
from scipy.spatial.transform import Rotation

import voxopf
from voxopf.geometry.grids import plain_grid
from voxopf.geometry.transforms import cell_centres
from voxopf.products import warp
from voxopf.products.brain import ReducedBrain
from voxopf.register.jacobians import determinants
from voxopf.results.maps import MASK

SPACE = "MNI152NLin2009cAsym"
THERE, BACK = (
    f"from-{a}_to-{b}_mode-image_xfm.nii.gz" for a, b in (("T1w", SPACE), (SPACE, "T1w"))
)


@pytest.fixture(scope="module")
def out(human, tmp_path_factory):
    """Of a scan that is stored in another order, lies askew, and is far from the origin."""
    folder = tmp_path_factory.mktemp("template")
    turn = Rotation.from_euler("xyz", [14, -8, 10], degrees=True).as_matrix()
    image = nib.Nifti1Image(
        human.values, nib.affines.from_matvec(turn, (60, -90, 30)) @ human.affine
    )
    nib.save(image.as_reoriented([[2, -1], [0, -1], [1, 1]]), folder / "a.nii")
    voxopf.segment_volume(folder / "a.nii", space="mni", structures=True, pve=True).save(folder)
    return folder


@pytest.fixture(scope="module")
def result(out):
    return voxopf.load_result(out / "a_dseg.json")


def field(result, key=warp.TO_TEMPLATE):
    return warp.read_field(result._maps[key])


def alike(one, other):
    return (one == other)[(one > 0) | (other > 0)].mean()


def test_structures_go_to_their_place_and_come_back(result):
    there = result.to_template(result.structures)
    template = nib.Nifti1Image(*warp.template())
    names = voxopf.evaluate(
        there, template, label_scheme="freesurfer", truth_scheme="freesurfer"
    ).dice
    assert min(names[f"Left-{n}"] for n in ("Thalamus", "Putamen", "Cerebral-White-Matter")) > 0.75
    assert there.shape == (193, 229, 193) and result.info["template_fit"] > 0.96
    assert alike(voxels(result.from_template(there)), voxels(result.structures)) > 0.95
    assert result.qc["flags"] == []


def test_neither_way_folds(result):
    for own in (field(result), field(result, warp.FROM_TEMPLATE)):
        assert (
            determinants(own(cell_centres(own.lattice.affine, own.lattice.shape)))[
                1:-1, 1:-1, 1:-1
            ].min()
            / 8
            > 0.05
        )


def test_modulated_fractions_sum_to_the_scans(result, out):
    by_anatomy = voxopf.segment_volume(out / "a.nii", convention="anatomy", pve=True)
    for tissue, image in result.modulated.items():
        millilitres = voxels(image).sum() * 1.5**3 / 1000
        assert millilitres == pytest.approx(by_anatomy.info["pve_volumes_ml"][tissue], rel=0.01)
    plain = sum(voxels(out / f"a_space-{SPACE}_label-{t}_pve.nii.gz") for t in ("CSF", "GM", "WM"))
    assert plain.max() < 1.001 and np.isclose(plain[45:65, 50:80, 50:70], 1).all()


def test_a_scan_is_interpolated_and_a_mask_is_not(result, out):
    assert voxels(result.to_template(result.mask)).dtype == np.uint8
    scan = nib.load(out / "a.nii")
    warped = voxels(result.to_template(voxels(scan).astype("i2")))
    assert (warped != np.rint(warped)).mean() > 0.5


def test_lone_labels_keep_their_codes(result, rng):
    codes = np.zeros(result.labels.shape, "i2")
    codes[*rng.choice(np.argwhere(voxels(result.mask)), 30).T] = rng.choice([70, 300], 30)
    assert {*np.unique(voxels(result.to_template(codes)))} == {0, 70, 300}


def test_missing_values_do_not_spread(result):
    inside = voxels(result.mask) > 0
    values = np.where(inside, np.indices(inside.shape)[0] + 0.5, np.nan)
    found = np.nan_to_num(voxels(result.to_template(values))) > 0
    assert found.sum() == pytest.approx(voxels(result.to_template(result.mask)).sum(), rel=0.01)


def test_an_image_that_lies_elsewhere_is_refused(result):
    far = nib.affines.from_matvec(np.eye(3), (500, 0, 0)) @ result.labels.affine
    for carry in (result.to_template, result.from_template):
        with pytest.raises(voxopf.VoxopfError, match="lies outside"):
            carry((voxels(result.labels), far))


def test_template_maps_follow_anatomy_unless_a_convention_is_given(human):
    default, anatomy, appearance = (
        voxopf.segment_volume(human.path, space="mni", convention=convention)
        for convention in (None, "anatomy", "appearance")
    )
    assert np.array_equal(voxels(default.labels), voxels(appearance.labels))
    grey = [voxels(result.modulated["GM"]) for result in (default, anatomy, appearance)]
    assert np.array_equal(grey[0], grey[1]) and np.abs(grey[0] - grey[2]).max() > 0.5
    assert default.info["template_convention"] == "anatomy"


def test_nitransforms_moves_points_as_we_do(result, out):
    there = result.to_template(result.structures)
    for name, source, expected in (
        (THERE, result.structures, there),
        (BACK, there, result.from_template(there)),
    ):
        shifts = ITKDisplacementsField.from_filename(out / f"a_{name}")
        coarse = expected.slicer[::3, ::3, ::3]
        moved = apply(nitransforms.DenseFieldTransform(shifts), source, reference=coarse, order=0)
        assert alike(voxels(moved), voxels(coarse)) > 0.93  # It reads a field by splines.


def test_ants_moves_images_as_we_do(result, out):
    python = os.environ.get("VOXOPF_PEERS_PYTHON") or pytest.skip("needs a Python with ANTsPy")
    nib.save(there := result.to_template(result.structures), out / "there.nii")
    script = f"""import ants
own, there = ants.image_read("a_desc-structures_dseg.nii.gz"), ants.image_read("there.nii")
ants.apply_transforms(there, own, ["a_{THERE}"], "nearestNeighbor").to_file("ants_there.nii")
ants.apply_transforms(own, there, ["a_{BACK}"], "nearestNeighbor").to_file("ants_back.nii")"""
    subprocess.run([python, "-c", script], cwd=out, check=True, timeout=200)
    assert alike(voxels(out / "ants_there.nii"), voxels(there)) > 0.999
    assert alike(voxels(out / "ants_back.nii"), voxels(result.from_template(there))) > 0.999


@pytest.mark.parametrize("oddity", ["forms", "shear"])
@pytest.mark.filterwarnings("ignore::voxopf.VoxopfWarning")
@pytest.mark.slow
def test_ants_places_the_maps_of_a_scan_with_an_odd_header(human, tmp_path, oddity):
    python = os.environ.get("VOXOPF_PEERS_PYTHON") or pytest.skip("needs a Python with ANTsPy")
    shear = np.eye(4)
    shear[1, 2] = 0.2 * (oddity == "shear")
    image = nib.Nifti1Image(human.values, human.affine @ shear)
    image.set_qform(np.diag([2, 2, 2, 1]) if oddity == "forms" else None, oddity == "forms")
    image.set_sform(human.affine @ shear, "aligned")
    image.to_filename(tmp_path / "a.nii")
    result = voxopf.segment_volume(tmp_path / "a.nii", space="mni", structures=True)
    result.save(tmp_path)
    nib.save(there := result.to_template(result.structures), tmp_path / "there.nii")
    script = f"""import ants
own, there = ants.image_read("a_desc-structures_dseg.nii.gz"), ants.image_read("there.nii")
ants.apply_transforms(there, own, ["a_{THERE}"], "nearestNeighbor").to_file("ants_there.nii")"""
    subprocess.run([python, "-c", script], cwd=tmp_path, check=True, timeout=200)
    assert alike(voxels(tmp_path / "ants_there.nii"), voxels(there)) > 0.98
    assert any("ITK" in warning for warning in result.info["warnings"])


@pytest.mark.parametrize("gap", ["cut", "excluded"])
@pytest.mark.slow
def test_a_gap_is_not_filled(human, gap):
    top = np.nonzero(human.truth)[2].max() - 15
    above = np.broadcast_to(np.arange(human.truth.shape[2]) >= top, human.truth.shape)
    given = (
        {"image": human.values[..., :top]}
        if gap == "cut"
        else {"image": human.values, "exclude": above}
    )
    result = voxopf.segment_volume(**given, affine=human.affine, space="mni")
    crown = nib.affines.apply_affine(
        np.linalg.inv(human.affine), field(result)(np.array([[-15, -25, 72]]))
    )
    assert crown[0, 2] == pytest.approx(top + 10, abs=4)
    lost = (human.labels > 0)[above].sum() * 0.008 * (gap == "excluded")
    assert result.info["excluded_ml"] == pytest.approx(lost, rel=0.05)


@pytest.mark.slow
def test_a_rerun_adds_the_template_and_then_keeps_it(scan, cli):
    for extras in ([], ["--space", "MNI"], ["--masks"]):
        cli("segment", scan.path, "-o", "out", "--format", "zarr", *extras)
    saved = record("out/brain_dseg.json")
    assert saved["settings"]["space"] == SPACE and f"brain_{THERE}" in saved["outputs"]
    assert voxopf.load_result("out/brain_dseg.json").modulated["GM"].shape == (113, 137, 117)


def test_refusals(human, scan, procedural, refused):
    with pytest.raises(voxopf.VoxopfError, match='space="mni"'):
        human.result.to_template(human.path)
    assert SPACE in refused("segment", scan.path, "-o", "out", "--space", "talairach", status=2)
    assert "no human brain" in refused("segment", procedural.path, "-o", "out", "--space", "mni")


def test_a_poor_fit_is_flagged(scan, monkeypatch):
    monkeypatch.setattr(warp, "_LEAST_FIT", 0.999)
    quality = voxopf.segment_volume(scan.path, space="mni").qc
    assert (
        quality["flags"][-1] == "template_fit" and "fits the template" in quality["sentences"][-1]
    )


def test_fine_voxels_are_reduced_in_their_place():
    grid = plain_grid((9, 8, 7), nib.affines.from_matvec(np.diag([0.5, 0.5, 1]), (3, -2, 1)))
    mask = SimpleNamespace(extent=np.s_[2:8, 2:6, 1:5])
    brain = ReducedBrain(SimpleNamespace(grid=grid, maps={MASK: mask}))
    world, inner = cell_centres(grid.affine, grid.shape), np.s_[1:-1, 1:-1, 1:-1]
    assert brain.grid.shape == (5, 4, 6)
    for reduce, affine in (
        (brain.average_voxels, brain.affine),
        (brain.pick_voxels, brain.picked_affine),
    ):
        reduced = np.stack([reduce(world[..., axis].__getitem__) for axis in range(3)], -1)
        assert np.allclose(reduced[inner], cell_centres(affine, brain.grid.shape)[inner])
