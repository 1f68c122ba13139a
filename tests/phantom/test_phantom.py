import nibabel as nib
import numpy as np
import pytest
from helpers import contents, save, voxels

import voxopf

SMALL = ["--shape", "40,48,70", "--voxel-size", "4,4,2.5"]


@pytest.mark.slow
def test_files_follow_the_seed_alone(cli, refused):
    cli("phantom", "-o", "a", *SMALL, "--threads", 1, "--pve")
    cli("phantom", "-o", "b", *SMALL, "--threads", 2, "--pve")
    assert contents("a") == contents("b")
    assert nib.load("a/phantom_T1w.nii.gz").header.get_zooms() == (4, 4, 2.5)
    truth = voxels("a/phantom_truth_dseg.nii.gz")
    shares = np.array(
        [voxels(f"a/phantom_truth_label-{t}_pve.nii.gz") for t in ("CSF", "GM", "WM")]
    )
    assert np.array_equal(shares.argmax(axis=0)[truth > 0] + 1, truth[truth > 0])
    assert shares.min() >= 0 and shares.sum(axis=0).max() < 1.0001
    assert "--overwrite" in refused("phantom", "-o", "a", *SMALL, "--seed", 1)
    cli("phantom", "-o", "a", *SMALL, "--seed", 1, "--overwrite")
    assert (voxels("a/phantom_truth_dseg.nii.gz") != truth).mean() > 0.02


def test_an_anatomy_is_imaged_with_the_noise_and_bias_asked_for(tmp_path):
    path = save(tmp_path / "white.nii", np.full((45, 55, 45), 3, "u1"), np.diag([3.0, 3, 3, 1]))
    noisy, biased = (
        voxels(voxopf.make_phantom(anatomy=path, voxel_size=3, noise=noise, bias=bias)[0])
        for noise, bias in ((5, 0), (0, 40))
    )
    assert noisy.std() / noisy.mean() == pytest.approx(0.05, rel=0.02)
    assert 750 < biased.min() < 830 and 1170 < biased.max() < 1250


def test_a_finer_anatomy_gives_partial_volumes_in_place():
    codes = np.full((8, 8, 8), 2, "u1")
    codes[:3] = 3
    affine = nib.affines.from_matvec(np.diag([-0.5, 0.5, 0.5]), [10, 20, 30])
    image, _ = voxopf.make_phantom(anatomy=(codes, affine), noise=0, bias=0)
    assert voxels(image)[:, 0, 0].tolist() == [740, 740, 870, 1000]
    assert image.affine[:3, 3].tolist() == [6.75, 20.25, 30.25]
