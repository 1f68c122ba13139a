"""One rule reads every mask, whichever option it is given to."""

import numpy as np
import pytest
from helpers import save, voxels
from scipy import ndimage

import voxopf
from voxopf.geometry import boxes
from voxopf.labels.masks import open_mask

DISTANCES = np.linalg.norm(np.indices((40, 40, 40)).T - 19.3, axis=-1).T
BALL = DISTANCES < 9
PROBABILITIES = 1 / (1 + np.exp(DISTANCES - 9))


def read(values):
    return open_mask((values, np.eye(4))).classes(boxes.whole(values.shape)) > 0


@pytest.mark.parametrize(
    ("top", "dtype"), [(1, "f4"), (100, "f4"), (255, "f8"), (100, "u1"), (255, "u1")]
)
def test_probabilities_count_over_half_of_their_range(top, dtype):
    values = (PROBABILITIES * top + 0.5 * (dtype == "u1")).astype(dtype)
    assert np.array_equal(read(values), values > top / 2)


def test_probabilities_that_are_never_sure_keep_their_range():
    assert np.array_equal(read(0.7 * PROBABILITIES), 0.7 * PROBABILITIES > 0.5)


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize("top", [1, 255])
def test_a_resampled_mask_keeps_its_volume(top, order):
    moved = ndimage.shift(BALL * np.float32(top), 0.4, order=order)
    assert read(moved).sum() == pytest.approx(BALL.sum(), rel=0.03)


@pytest.mark.parametrize("codes", [(1, 2, 4), (2, 41, 251), (1, 100, 255)])
def test_every_code_counts(codes):
    values = np.select([DISTANCES < 4, DISTANCES < 7, BALL], codes[::-1]).astype("f4")
    assert np.array_equal(read(values), BALL)


def test_missing_values_are_outside():
    assert np.array_equal(read(np.where(BALL, 1, np.nan)), BALL)


@pytest.mark.parametrize("millimetres", [3, 0.3])
@pytest.mark.parametrize("clipped_at", [100, 90])
def test_a_stripped_scan_is_a_mask_of_all_its_voxels(scan, clipped_at, millimetres):
    values = scan.values.clip(max=np.percentile(scan.values[scan.values > 0], clipped_at))
    mask = open_mask((values, np.diag([millimetres] * 3 + [1])))
    assert np.array_equal(mask.classes(boxes.whole(values.shape)) > 0, values > 0)


def test_a_negative_background_is_outside():
    assert np.array_equal(read(np.where(BALL, 1, -1).astype("i2")), BALL)


@pytest.mark.parametrize("option", ["mask", "exclude", "lesion_mask"])
def test_each_option_goes_by_the_rule_and_records_it(scan, option, tmp_path):
    region = scan.truth > 0 if option == "mask" else (scan.truth == 3) & (np.arange(60) > 40)
    graded = 100 * ndimage.gaussian_filter(region.astype("f4"), 0.7)
    path = save(tmp_path / "graded.nii", graded, scan.affine)
    found, expected = (
        voxopf.segment_volume(scan.head_path, **{option: mask}) for mask in (path, graded > 50)
    )
    assert np.array_equal(voxels(found.labels), voxels(expected.labels))
    assert found.lesions_ml == expected.lesions_ml
    assert any("over 50 were taken" in note for note in found.info["notes"])
