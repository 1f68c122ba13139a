import numpy as np
import pytest

from voxopf.core.parallel import Runner
from voxopf.opf import calibration, learning
from voxopf.opf.forest import train
from voxopf.opf.neighbours import nearest


def overlapping(n, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2, n)
    return rng.normal(size=(n, 2)) + [2.0, 0.0] * labels[:, None], labels


def test_accuracy_is_the_papers():
    # Class 0: FP 1/4, FN 2/10. Class 1: FP 2/10, FN 1/4.
    assert learning.accuracy(np.array([[8, 2], [1, 3]])) == pytest.approx(1 - 0.9 / 4)


def test_split_is_stratified_disjoint_and_seeded():
    labels = np.repeat([0, 1, 2], [700, 298, 2])
    z1, z2, z3 = learning.split(labels, 100, 300, np.random.default_rng(0))
    assert sorted(np.concatenate([z1, z2, z3])) == list(range(1000))
    assert np.bincount(labels[z1]).tolist() == [70, 30, 1]
    assert np.bincount(labels[z2])[0] == 210
    assert np.array_equal(z1, learning.split(labels, 100, 300, np.random.default_rng(0))[0])


def test_path_totals_match_walking_each_path():
    forest, _ = train(*overlapping(300, 0), 2)
    values = np.random.default_rng(0).integers(-3, 4, 300).astype(float)
    expected = np.zeros(300)
    for node, value in enumerate(values):
        while node >= 0:
            expected[node] += value
            node = forest.predecessors[node]
    assert np.array_equal(learning.path_totals(values, forest.predecessors), expected)


def test_swapping_keeps_the_samples_and_never_takes_one_back():
    z1, z2 = overlapping(200, 1), overlapping(600, 2)
    pool = {(*x, y) for z in (z1, z2) for x, y in zip(*z, strict=True)}
    before, gone = set(map(tuple, z1[0])), set()
    for rounds in range(1, 7):
        new1, new2, curve = learning.swap(z1, z2, 2, rounds, np.random.default_rng(0))
        now = set(map(tuple, new1[0]))
        assert {(*x, y) for z in (new1, new2) for x, y in zip(*z, strict=True)} == pool
        assert (len(now), len(curve)) == (200, rounds)
        assert not now & gone
        gone, before = gone | (before - now), now
    assert gone


def test_an_irrelevant_sample_is_traded_for_a_misclassified_one():
    z1 = np.array([[0.0], [10.0], [1.0]]), np.array([0, 1, 1])
    z2 = np.array([[1.1], [1.2], [-0.1], [9.0], [0.2]]), np.array([0, 0, 0, 1, 1])
    (x1, _), _, _ = learning.swap(z1, z2, 2, 1, np.random.default_rng(0))
    assert x1.ravel().tolist() == [0.0, 10.0, 0.2]


def test_learning_and_editing_beat_the_plain_forest():
    z1, z2, z3 = overlapping(1000, 1), overlapping(10_000, 2), overlapping(10_000, 3)
    swapped = learning.swap(z1, z2, 2, 10, np.random.default_rng(0))[0]
    plain, learned, edited = (
        learning.score(train(*z, 2)[0], z3) for z in (z1, swapped, learning.edit(z1, z2, 2))
    )
    assert learned > plain + 0.02
    assert edited > plain + 0.04


@pytest.mark.parametrize(("features", "decimals"), [(1, 0), (3, 0), (3, 9), (20, 9)])
def test_nearest_neighbours(rng, features, decimals):
    points, samples = (rng.normal(size=(n, features)).round(decimals) for n in (500, 70))
    lengths = np.linalg.norm(samples[:, None] - points, axis=2)
    rows = nearest(points, samples, 31)
    assert np.array_equal(rows, nearest(points, samples, 31, Runner(len(samples) + 1)))
    assert all(len({*found}) == 31 for found in rows)
    assert np.allclose(np.take_along_axis(lengths, rows, 1), np.sort(lengths)[:, :31])


def test_editing_keeps_a_rare_class():
    (x, y), z2 = overlapping(200, 1), overlapping(2000, 2)
    y[:3] = 2
    assert (learning.edit((x, y), z2, 3)[1] == 2).sum() == 3


def test_the_temperature_is_recovered():
    rng = np.random.default_rng(0)
    evidence = rng.normal(size=(20_000, 3))
    probabilities = calibration.softmax(evidence, 0.3)
    truth = (rng.random((20_000, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    assert calibration.fit_temperature(evidence, truth) == pytest.approx(0.3, rel=0.1)
    assert calibration.calibration_error(probabilities, truth) < 0.01
    assert calibration.calibration_error(calibration.softmax(evidence, 0.05), truth) > 0.1
