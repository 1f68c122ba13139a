"""The shipped network and the naming kernel, against plain references."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest
from scipy import ndimage

from voxopf.anatomy import network, structures, turns
from voxopf.anatomy.prediction import Anatomy
from voxopf.anatomy.classes import CLASSES
from voxopf.core import boxes
from voxopf.core.coarse import CoarseGrid
from voxopf.core.parallel import Runner
from voxopf.io.freesurfer import TABLE


def plain_network(image):
    weights = {
        tensor.name: onnx.numpy_helper.to_array(tensor).astype(float)
        for path in network.WEIGHTS.values()
        for tensor in onnx.load(path).graph.initializer
    }

    def convolved(x, name, stride=1):
        kernel = weights[f"{name}.weight"]
        x = np.pad(x, [(0, 0), *[(kernel.shape[2] // 3,) * 2] * 3])
        windows = np.lib.stride_tricks.sliding_window_view(x, kernel.shape[2:], (1, 2, 3))
        windows = windows[:, ::stride, ::stride, ::stride]
        return np.tensordot(kernel, windows, ((1, 2, 3, 4), (0, 4, 5, 6))) + bias(name)

    def bias(name):
        return weights[f"{name}.bias"][:, None, None, None]

    def enlarged(x, name):
        spread = np.einsum("ixyz,ioabc->oxaybzc", x, weights[f"{name}.weight"])
        return spread.reshape(-1, *np.multiply(x.shape[1:], 2)) + bias(name)

    def block(x, name):
        return (x + convolved(convolved(x, f"{name}.first").clip(0), f"{name}.second")).clip(0)

    x, skips = convolved(convolved(2 * image[None] - 0.5, "stem").clip(0), "entry").clip(0), []
    for level in range(4):
        skips.append(x)
        x = block(convolved(x, f"down.{level}", 2), f"encode.{level}")
    for level in reversed(range(4)):
        x = (enlarged(block(x, f"decode.{level}"), f"up.{level}") + skips.pop()).clip(0)
    return convolved(convolved(x, "exit").clip(0), "head")


def test_the_network_matches_a_plain_one(human):
    image = network.scaled(human.values)[20:68, 40:56, 50:66]
    assert np.abs(network.logits(image, Runner(1)) - plain_network(image)).max() < 1e-3
    assert sum(path.stat().st_size for path in network.WEIGHTS.values()) < 10e6


def test_the_shipped_parts_are_those_that_the_script_exports():
    export = runpy.run_path(Path(__file__).parents[2] / "scripts/anatomy/export.py")
    weights = export["read_weights"](network.WEIGHTS["head"].parent)
    assert {name: export["model"](name, weights).graph for name in export["PARTS"]} == {
        name: onnx.load(path).graph for name, path in network.WEIGHTS.items()
    }


def test_threads_change_nothing(human):
    image = network.scaled(human.values)[16:64, 20:84, 40:88]
    assert all(
        np.array_equal(network.logits(image, Runner(1)), network.logits(image, Runner(n)))
        for n in (2, 5)
    )


def test_every_turn_can_be_undone(rng):
    image = rng.random((2, 3, 4))
    assert len({turn.apply(image).tobytes() for turn in turns.OTHER_ORIENTATIONS}) == 23
    for turn in turns.OTHER_ORIENTATIONS:
        assert np.array_equal(turn.undo(turn.apply(image)), image)
        assert np.array_equal(turn.undo(turn.apply(image)[None]), image[None])


@pytest.mark.parametrize("seed", range(3))
def test_naming(seed):
    rng = np.random.default_rng(seed)
    grid = CoarseGrid(np.full(3, 0.3), np.array([2, 1.3, 2.2]), (3, 4, 3), np.full(3, 2.0))
    probabilities, right = rng.random((19, 3, 4, 3), np.float32) ** 6, rng.normal(size=(3, 4, 3))
    tissues = rng.integers(4, size=(7, 6, 7))
    found = structures.StructureNamer(Anatomy(grid, probabilities, right)).codes(
        tissues, boxes.whole((7, 6, 7))
    )
    assert not found[tissues == 3].any()
    for voxel in np.argwhere(tissues < 3):
        place = grid.locate(voxel).clip(0, np.subtract(grid.shape, 1))
        own = [CLASSES.index(name) for name in structures._BY_TISSUE[tissues[tuple(voxel)]]]
        ends = [(int(p), min(int(p) + 1, n - 1)) for p, n in zip(place, grid.shape, strict=True)]
        candidates = {own[probabilities[(own, *cell)].argmax()] for cell in itertools.product(*ends)}
        *there, side = (
            ndimage.map_coordinates(f, place[:, None], order=1)[0] for f in (*probabilities, right)
        )
        best = CLASSES[max(candidates, key=there.__getitem__)]
        assert found[tuple(voxel)] == TABLE[best][3 if side > 0 else 2]
