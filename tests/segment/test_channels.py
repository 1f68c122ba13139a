"""Further contrasts of one head."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import dice, record, save, voxels
from scipy.spatial.transform import Rotation

import voxopf
from voxopf.geometry import boxes
from voxopf.io.images import open_volume
from voxopf.io.volume import resample_volume

pytestmark = pytest.mark.slow

T2 = (1, 0.55, 0.35)
MOVE = nib.affines.from_matvec(
    Rotation.from_rotvec([7, -3, 4], degrees=True).as_matrix(), [3, -9, 5]
)


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    """A noisy T1, and a T2 whose header puts the head elsewhere."""
    folder = tmp_path_factory.mktemp("visit")
    t1, truth = voxopf.make_phantom(anatomy="human", voxel_size=2, noise=8)
    t2, _ = voxopf.make_phantom(anatomy="human", voxel_size=1.8, noise=3, contrast=T2, seed=1)
    save(folder / "T1.nii", voxels(t1), t1.affine)
    save(folder / "T2.nii", voxels(t2)[..., :-12], MOVE @ t2.affine)
    return folder / "T1.nii", folder / "T2.nii", voxels(truth)


def test_a_moved_t2_is_aligned_and_helps(visit):
    t1, t2, truth = visit
    alone, both = (voxopf.segment_volume(t1, channel=c) for c in ((), t2))
    assert (dice(voxels(both.labels), truth) > dice(voxels(alone.labels), truth)).all()
    mapping = both._segmentation.survey.contrasts[1].volume.data.mapping
    expected = np.linalg.solve(nib.load(t2).affine, MOVE @ nib.load(t1).affine)
    brain = np.argwhere(truth)[::100]
    errors = nib.affines.apply_affine(mapping, brain) - nib.affines.apply_affine(expected, brain)
    assert 1.8 * np.linalg.norm(errors, axis=1).max() < 0.7 and both.info["warnings"] == []
    pieces = voxopf.segment_volume(t1, channel=[t2], chunk=31, threads=1)
    assert np.array_equal(voxels(pieces.labels), voxels(both.labels))


def test_a_model_names_its_channels_and_needs_them(visit, cli, refused):
    t1, t2, truth = visit
    save("truth.nii", truth, nib.load(t1).affine)
    cli(
        "train",
        "--image",
        t1,
        "--channel",
        t2,
        "--labels",
        "truth.nii",
        "--z1",
        2000,
        "-o",
        "m.npz",
    )
    assert "T1w, T2w" in cli("info", "m.npz").out
    assert "--channel for T2w" in refused("segment", t1, "--model", "m.npz", "-o", "out")
    Path("list.tsv").write_text(f"image\tchannel1\ttruth\n{t1}\t{t2}\ttruth.nii\n")
    cli("segment", "--manifest", "list.tsv", "--model", "m.npz", "-o", "out")
    assert record("out/T1_dseg.json")["dice"]["WM"] > 0.88
    assert "one scan" in refused("segment", t1, t2, "--channel", t2, "-o", "o", status=2)


def test_a_poor_alignment_is_warned_of(visit):
    other, _ = voxopf.make_phantom(voxel_size=3, contrast=T2)
    with pytest.warns(voxopf.VoxopfWarning, match="aligns poorly"):
        voxopf.segment_volume(visit[0], channel=other)


@pytest.mark.parametrize("seed", range(3))
def test_resampling(seed):
    rng = np.random.default_rng(seed)
    values = rng.random((6, 7, 8)) * (rng.random((6, 7, 8)) > 0.1)
    move = nib.affines.from_matvec(np.eye(3) + rng.normal(0, 0.1, (3, 3)), rng.normal(0, 1, 3))
    source = open_volume((values, np.eye(4)))
    volume = resample_volume(source, move, source)
    found = volume.read(boxes.whole(values.shape))
    assert np.array_equal(volume.read(np.s_[2:4, 3:7, 1:2]), found[2:4, 3:7, 1:2])
    for voxel in np.ndindex(values.shape):
        place, expected = nib.affines.apply_affine(move, voxel), 0
        nearest = np.rint(place).astype(int)
        if (nearest >= 0).all() and (nearest < values.shape).all() and values[tuple(nearest)]:
            for near in np.floor(place) + np.array([*np.ndindex(4, 4, 4)]) - 1:
                d = np.abs(near - place)
                weights = np.where(
                    d < 1, 1.5 * d**3 - 2.5 * d**2 + 1, -0.5 * d**3 + 2.5 * d**2 - 4 * d + 2
                )
                value = values[tuple(near.clip(0, np.subtract(values.shape, 1)).astype(int))]
                expected += weights.prod() * (value or values[tuple(nearest)])
        assert found[voxel] == pytest.approx(expected, abs=1e-5)


def test_a_channel_that_is_too_thick_to_count_is_in_the_record(visit):
    t2 = nib.load(visit[1]).slicer[..., ::3]
    with pytest.warns(voxopf.VoxopfWarning, match="has no say"):
        assert "has no say" in voxopf.segment_volume(visit[0], channel=t2).info["warnings"][0]
