import json

import numpy as np
import pytest
from helpers import save

import voxopf


def test_scores_of_a_worked_example(cli):
    grid = np.diag([10.0, 10, 20, 1])
    save("truth.nii", np.array([0, 2, 2, 2, 2, 3, 3, 0], "u1").reshape(2, 2, 2), grid)
    save("found.nii", np.array([0, 2, 2, 2, 3, 3, 3, 3], "u1").reshape(2, 2, 2), grid)
    scores = json.loads(cli("evaluate", "found.nii", "truth.nii", "--json").out)
    assert scores["dice"] == {"CSF": None, "GM": 6 / 7, "WM": 4 / 6}
    assert scores["jaccard"] == {"CSF": None, "GM": 3 / 4, "WM": 2 / 4}
    assert scores["volumes_ml"] == pytest.approx({"CSF": 0, "GM": 6, "WM": 8})
    assert scores["accuracy"] == 1 - (1 / 4 + 1 / 4) / 4
    assert scores["confusion"] == [[1, 0, 0, 1], [0, 0, 0, 0], [0, 0, 3, 1], [0, 0, 0, 2]]
    assert "0.8571" in cli("evaluate", "found.nii", "truth.nii", "--surface").out


def test_surface_distances_are_in_mm():
    one, other = np.zeros((2, 9, 4, 140), "u1")
    one[2], other[5] = 3, 3
    scores = voxopf.evaluate((one, np.diag([2.0, 1, 1, 1])), other, surface=True)
    assert scores.hd95_mm == scores.mean_surface_mm == {"CSF": None, "GM": None, "WM": 6}
