"""The shipped network and the naming kernel, against plain references."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest
from networks import save_plain, shipped_weights
from scipy import ndimage

from voxopf.anatomy import network, orientations, structures
from voxopf.anatomy.prediction import Anatomy
from voxopf.core.parallel import Runner
from voxopf.geometry import boxes
from voxopf.geometry.coarse import CoarseGrid
from voxopf.labels.freesurfer import TABLE

CLASSES = network.current().classes


def test_the_parts_match_one_plain_graph(human, tmp_path, monkeypatch):
    image, shipped = network.scale_intensities(human.values)[20:68, 40:56, 50:66], network.current()
    monkeypatch.setenv("VOXOPF_NETWORK", str(save_plain(tmp_path, shipped_weights(), CLASSES)))
    plain = network.current()
    assert np.abs(shipped.logits(image, Runner()) - plain.logits(image, Runner())).max() < 1e-3
    assert sum(path.stat().st_size for path in network.SHIPPED.iterdir()) < 10e6
    assert human.result.info["network"] == shipped.id != plain.id


def test_the_shipped_parts_are_those_that_the_script_exports():
    export = runpy.run_path(Path(__file__).parents[2] / "scripts/anatomy/export.py")
    weights = export["read_weights"](network.SHIPPED)
    assert {name: export["model"](name, weights).graph for name in export["PARTS"]} == {
        path.stem: onnx.load(path).graph for path in network.SHIPPED.glob("*.onnx")
    }


def test_threads_change_nothing(human):
    image = network.scale_intensities(human.values)[16:64, 20:84, 40:88]
    assert all(
        np.array_equal(*(network.current().logits(image, Runner(k)) for k in (1, n)))
        for n in (2, 5)
    )


def test_every_turn_can_be_undone(rng):
    image = rng.random((2, 3, 4))
    assert len({turn.apply(image).tobytes() for turn in orientations.OTHER_ORIENTATIONS}) == 23
    for turn in orientations.OTHER_ORIENTATIONS:
        assert np.array_equal(turn.undo(turn.apply(image)), image)
        assert np.array_equal(turn.undo(turn.apply(image)[None]), image[None])


@pytest.mark.parametrize("seed", range(3))
def test_naming(seed):
    rng = np.random.default_rng(seed)
    grid = CoarseGrid(np.full(3, 0.3), np.array([2, 1.3, 2.2]), (3, 4, 3), np.full(3, 2.0))
    probabilities = rng.random((len(CLASSES), 3, 4, 3), np.float32) ** 6
    right = rng.normal(size=(3, 4, 3))
    tissues = rng.integers(4, size=(7, 6, 7))
    found = structures.StructureNamer(Anatomy("", CLASSES, grid, probabilities, right)).codes(
        (tissues + 1) % 4, boxes.whole((7, 6, 7))
    )
    assert not found[tissues == 3].any()
    *_, lesion, abnormal = probabilities
    probabilities[1:4] += [abnormal, abnormal, abnormal + lesion]
    for voxel in np.argwhere(tissues < 3):
        place = grid.locate(voxel).clip(0, np.subtract(grid.shape, 1))
        own = [CLASSES.index(name) for name in structures._BY_TISSUE[tissues[tuple(voxel)]]]
        ends = [(int(p), min(int(p) + 1, n - 1)) for p, n in zip(place, grid.shape, strict=True)]
        candidates = {
            own[probabilities[(own, *cell)].argmax()] for cell in itertools.product(*ends)
        }
        *there, side = (
            ndimage.map_coordinates(f, place[:, None], order=1)[0] for f in (*probabilities, right)
        )
        best = CLASSES[max(candidates, key=there.__getitem__)]
        assert found[tuple(voxel)] == TABLE[best][3 if side > 0 else 2]
