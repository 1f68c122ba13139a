"""Priors, conventions, structures and masks, on the realistic phantom."""

import nibabel as nib
import numpy as np
import pytest
from helpers import dice, voxels, written_maps
from scipy import ndimage

import voxopf
from voxopf.phantom.human import LABEL_MAP
from voxopf.products.fmri_masks import BBR_WM, DEEP_WM, VENTRICLES
from voxopf.segment import priors


@pytest.fixture(scope="module")
def aseg(human):
    """The label map that the phantom was painted from, on the phantom's grid."""
    codes = voxels(nib.as_closest_canonical(nib.load(LABEL_MAP)))
    codes = codes[ndimage.find_objects((codes > 0).astype(int))[0]][..., -205:]
    codes = np.pad(codes, ((4, 4), (4, 4), (0, 4)))
    places = nib.affines.apply_affine(
        human.affine, np.moveaxis(np.indices(human.truth.shape), 0, -1)
    )
    return ndimage.map_coordinates(codes, (places + np.subtract(codes.shape, 1) / 2).T, order=0).T


def test_the_two_conventions(human, aseg):
    by_anatomy = voxels(voxopf.segment_volume(human.path, convention="anatomy").labels)
    assert dice(by_anatomy, human.truth)[1:].min() > 0.9
    pallidum, stem = np.isin(aseg, (13, 52)), aseg == 16
    assert (human.labels[pallidum] == 3).mean() > 0.8
    assert min((by_anatomy[pallidum] == 2).mean(), (by_anatomy[stem] == 3).mean()) > 0.75


def test_structures(human, aseg, tmp_path):
    result = human.result
    scores = voxopf.evaluate(result, aseg, truth_scheme="freesurfer")
    for name in ("Thalamus", "Putamen", "Hippocampus", "Cerebellum-Cortex", "Cerebral-Cortex"):
        assert min(scores.dice[f"Left-{name}"], scores.dice[f"Right-{name}"]) > 0.72
    assert result.structures_ml == pytest.approx(scores.volumes_ml)
    assert voxopf.segment_volume(human.path).structures_ml == result.structures_ml
    result.save(tmp_path)
    saved = tmp_path / "human_desc-structures_dseg.nii.gz"
    assert voxopf.evaluate(saved, aseg, truth_scheme="freesurfer").dice == scores.dice
    with pytest.warns(voxopf.VoxopfWarning, match="names other classes"):
        voxopf.evaluate(saved, human.truth)
    assert result.icv_ml == pytest.approx((human.truth > 0).sum() * 0.008, rel=0.04)
    assert result.icv_ml >= sum(result.volumes_ml.values())


def test_masks_for_fmri(human, aseg):
    deep, fluid, white = (human.result._maps[k].data > 0 for k in (DEEP_WM, VENTRICLES, BBR_WM))
    assert np.isin(aseg[deep], (2, 41)).mean() > 0.98 and deep.sum() * 0.008 > 80
    assert np.isin(aseg[fluid], (4, 43, 136, 137, 163, 164)).mean() > 0.95 and fluid.sum() > 100
    assert ndimage.label(white)[1] == ndimage.label(~white)[1] == 1
    assert (white == (human.truth == 3))[human.truth > 0].mean() > 0.9


def test_chunks_threads_and_axis_order_change_nothing(human, fresh_anatomy):
    everything = {"structures": True, "masks": True, "pve": True, "probabilities": True}
    turn = [[2, -1], [0, 1], [1, -1]]
    image = nib.load(human.path).as_reoriented(turn)
    other = voxopf.segment_volume(image, chunk=29, threads=1, **everything)
    for key, volume in written_maps(human.result).items():
        assert np.array_equal(nib.apply_orientation(volume.data, turn), other._maps[key].data), key
    probabilities = np.array([voxels(p) for p in human.result.probabilities.values()])
    assert np.allclose(probabilities.sum(axis=0), human.labels > 0, atol=1e-5)
    for maps in (probabilities, np.array([voxels(p) for p in human.result.pve.values()])):
        assert np.array_equal((maps.argmax(axis=0) + 1) * (human.labels > 0), human.labels)


def test_a_model_saved_from_a_run_gives_its_labels(human, tmp_path):
    human.result.model.save(tmp_path / "model.npz")
    again = voxopf.segment_volume(human.path, model=tmp_path / "model.npz")
    assert np.array_equal(voxels(again.labels), human.labels)


@pytest.mark.slow
def test_context_learns_from_the_priors_and_needs_them(human, procedural, tmp_path):
    options = {"method": "context", "z1": 3000, "z2": 20_000}
    voxopf.train(human.path, human.truth, **options).save(tmp_path / "context.npz")
    result = voxopf.segment_volume(human.path, model=tmp_path / "context.npz")
    assert dice(voxels(result.labels), human.truth)[1:].min() > 0.92
    with pytest.raises(voxopf.VoxopfError, match="needs anatomy"):
        voxopf.segment_volume(procedural.path, model=tmp_path / "context.npz")
    with pytest.raises(voxopf.VoxopfError, match="only one of"):
        voxopf.train([human.path, procedural.path], [human.truth, procedural.truth], **options)


def test_options_that_need_anatomy(human, refused):
    line = refused("segment", human.path, "-o", "out", "--priors", "off", "--masks", status=2)
    assert "--masks needs anatomy" in line


@pytest.mark.parametrize("by_structure", [False, True])
def test_head_starts(rng, by_structure):
    parts = rng.dirichlet(np.full(5, 0.3), 300).T.astype("f4")
    winners, slopes = rng.integers(4, size=300), rng.uniform(1, 9, (4, 4)).astype("f4")
    found, expected = np.zeros((2, 300, 4), "f4")
    rule = priors.Convention(2.0, 0.05, 1.3, by_structure)
    lesions = parts[3] * rng.random((2, 300), "f4")
    rows, starts = priors.find_head_starts(
        np.vstack([parts[:4], lesions]), winners, slopes, rule, 0.9
    )
    found[rows] = starts
    assert starts.any(axis=1).all()
    for row, winner, lesion, (cortex, nuclei, white, mixed, fluid) in zip(
        expected, winners, lesions[0 if by_structure else 1], parts.T, strict=True
    ):
        deep = nuclei + mixed
        both = (
            (1.3 * (cortex + nuclei), white + mixed)
            if by_structure
            else (cortex + deep, white + deep)
        )
        logs = np.log(np.array([fluid, *both]) + 0.05)
        own = (fluid, cortex + nuclei, white + mixed, 1)[winner]
        if winner < 3 and (
            fluid > 0.9 or ((by_structure or winner == 2) and fluid > 0.4 and own < 0.02)
        ):
            row[0] = priors.OVERRULE * (winner > 0)
        elif winner < 3 and lesion > max(own, 0.2) and white + mixed > 0.5:
            row[2] = priors.OVERRULE * (winner < 2)
        elif winner < 3:
            row[:3] = (2 * (logs - logs[winner]) / slopes[winner, :3]).clip(0)
            kept = priors._LEFT_TO_INTENSITY
            row[1:3] /= kept + (1 - kept) * (1 - deep) ** 2 if by_structure and winner else 1
    assert np.allclose(found, expected, rtol=1e-4, atol=1e-4)
