"""A site's own model of lesions is trained on phantoms into which balls are painted."""

from pathlib import Path

import numpy as np
import pytest
from helpers import record, save, voxels
from scipy import ndimage

import voxopf

pytestmark = pytest.mark.slow


def patient(seed):
    """Save a FLAIR with bright balls, and the mask of a rater who draws only their cores."""
    image, truth = voxopf.make_phantom(
        anatomy="human", voxel_size=2, contrast=(0.15, 0.9, 0.75), seed=seed
    )
    deep = np.argwhere(ndimage.binary_erosion(voxels(truth) == 3, iterations=3))
    centres = np.ones(truth.shape, bool)
    centres[*deep[np.random.default_rng(seed).choice(len(deep), 12)].T] = False
    distance = ndimage.distance_transform_edt(centres)
    values = voxels(image) * (1 + 0.9 * (1 - distance / 5).clip(0) * (voxels(truth) == 3))
    save(f"{seed}.nii", values.astype("f4"), image.affine)
    save(f"{seed}_mask.nii", (distance < 1.5).astype("u1"), image.affine)
    return distance < 1.5


def test_a_sites_model_follows_its_rater(cli, refused, scan):
    *_, truth = map(patient, range(3))
    Path("list.tsv").write_text("image\tlabels\n0.nii\t0_mask.nii\n1.nii\t1_mask.nii\n")
    train = ("train", "--target", "lesions", "--manifest", "list.tsv", "--contrasts", "FLAIR")
    assert "left out: 0." in cli(*train, "-o", "site.npz").out

    def dice(folder, *more):
        cli(
            "segment", "2.nii", "--contrasts", "FLAIR", "--lesions", "--report", "-o", folder, *more
        )
        found = voxels(f"{folder}/2_desc-lesions_mask.nii.gz") > 0
        return 2 * (found & truth).sum() / (found.sum() + truth.sum())

    assert dice("own", "--model", "site.npz") > max(dice("shipped") + 0.1, 0.8)
    assert "own masks" in Path("own/methods.md").read_text("utf-8")
    assert "lesion_model" in record("own/2_dseg.json")["inputs"]
    line = refused(
        "segment", "2.nii", "--contrasts", "FLAIR", "-o", "shipped", "--model", "site.npz"
    )
    assert "made without --model of lesions" in line
    assert "needs FLAIR" in refused("segment", scan.path, "-o", "t1", "--model", "site.npz")
    save("0_mask.nii", 0 * truth.astype("u1"), np.eye(4))
    assert "cover none" in refused(
        "train",
        "--target",
        "lesions",
        "--image",
        scan.path,
        "--labels",
        save("none.nii", 0 * scan.truth, scan.affine),
        "-o",
        "x.npz",
    )
