import numpy as np
import pytest
import reference
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import distance_matrix

from voxopf.opf import kdtree
from voxopf.opf.cells import OVERRULE
from voxopf.opf.forest import train
from voxopf.opf.spanning import spanning_tree


def draw(rng, kind, n, d):
    if kind == "continuous":
        return rng.normal(size=(n, d))
    if kind == "integer":
        return rng.integers(0, 2 + 24 // d, (n, d)).astype(float)
    return np.random.default_rng(0).normal(size=(40, d))[rng.integers(0, 40, n)]


@pytest.fixture(params=[(k, d) for k in ("continuous", "integer", "copies") for d in (1, 3, 7, 20)])
def problem(request):
    kind, d = request.param
    rng = np.random.default_rng(d)
    samples = draw(rng, kind, 140, d)
    labels = np.digitize(samples[:, 0] + rng.normal(0, 0.4, 140), np.quantile(samples, [0.3, 0.7]))
    return samples, labels, draw(rng, kind, 50, d)


def test_spanning_tree_is_kruskals(problem):
    nodes, _ = reference.merge(*problem[:2])
    arcs, lengths = spanning_tree(nodes)
    assert list(zip(lengths, *arcs.T, strict=True)) == reference.kruskal(nodes)


def test_forest_is_the_quadratic_one(problem):
    samples, labels, queries = problem
    forest, node_of = train(samples, labels, 3)
    nodes, node_labels = reference.merge(samples, labels)
    costs = reference.path_costs(nodes, node_labels)
    assert np.array_equal(forest.nodes[node_of], samples)
    assert np.array_equal(forest.labels, node_labels)
    assert np.array_equal(forest.squared_costs, costs)
    for node, parent in enumerate(forest.predecessors):
        if parent >= 0:
            assert node_labels[parent] == node_labels[node]
            assert costs[node] == max(costs[parent], reference.squared(nodes[node], nodes[parent]))
    offers = [reference.offers(nodes, costs, query) for query in queries]
    assert forest.index.winners(queries).tolist() == [min(o)[2] for o in offers]
    assert np.array_equal(forest.predict(queries), node_labels[[min(o)[2] for o in offers]])
    paths = np.sqrt(np.array(offers)[..., 0])
    best = np.column_stack([paths[:, node_labels == c].min(1, initial=np.inf) for c in range(3)])
    margins = best - best.min(axis=1, keepdims=True)
    assert np.array_equal(forest.index.margins(queries, np.inf), margins)
    assert np.array_equal(
        forest.index.margins(queries, 0.3), np.where(margins > 0.3, np.inf, margins)
    )


def test_row_order_does_not_matter(problem):
    samples, labels, _ = problem
    order = np.random.default_rng(1).permutation(len(labels))
    one, other = train(samples, labels, 3)[0], train(samples[order], labels[order], 3)[0]
    for name in ("nodes", "labels", "squared_costs", "predecessors"):
        assert np.array_equal(getattr(one, name), getattr(other, name))


@pytest.mark.parametrize("kind", ["continuous", "integer"])
@pytest.mark.parametrize("d", [1, 2, 3, 4])
def test_cells_give_the_searchs_labels(kind, d):
    rng = np.random.default_rng(d)
    samples = draw(rng, kind, 1500, d)
    forest, _ = train(samples, (samples.sum(axis=1) > np.median(samples.sum(axis=1))) * 2, 3)
    for _ in range(2):  # The second pass meets cells that are judged already.
        queries = 1.2 * draw(rng, kind, 20_000, d)
        assert np.array_equal(forest.predict(queries), forest.labels[forest.index.winners(queries)])


@pytest.mark.parametrize("n_classes", [3, 4, 20])
@pytest.mark.parametrize("d", [1, 3, 6])
def test_head_starts_come_off_the_path_costs(d, n_classes):
    """The fourth class and later ones have no sample, so only a veto can choose them."""
    rng = np.random.default_rng(d)
    samples = rng.normal(size=(300, d))
    forest, _ = train(samples, np.digitize(samples.sum(axis=1), [-0.5, 0.5]), n_classes)
    for _ in range(2):  # The second pass meets cells that are judged already.
        queries = 1.2 * rng.normal(size=(4000, d))
        starts = rng.exponential(size=(4000, n_classes)) ** 3 * (rng.random((4000, 1)) < 0.8)
        starts = np.where(rng.random(starts.shape) < 0.5, 0, starts / 10).astype(np.float32)
        starts[::50, -1] = OVERRULE
        lengths = np.square(queries[:, None] - forest.nodes).sum(axis=2)
        paths = np.sqrt(np.maximum(lengths, forest.squared_costs))
        best = [paths[:, forest.labels == c].min(1, initial=1e20) for c in range(n_classes)]
        helped = np.transpose(best) - starts
        chosen = helped[np.arange(4000), forest.predict_with_head_starts(queries, starts)]
        assert np.allclose(chosen, helped.min(axis=1), rtol=0, atol=1e-9)


def test_a_tie_cannot_hand_a_subtree_to_the_wrong_class():
    forest, _ = train(np.array([[1], [2], [0], [3], [0]]), np.array([0, 0, 1, 0, 0]), 2)
    assert forest.predict(np.array([[0.0], [1], [2], [3]])).tolist() == [0, 0, 0, 0]


def test_one_sample_is_a_forest():
    forest, _ = train(np.array([[4.0, 2.0]]), np.array([1]), 2)
    assert set(forest.predict(np.zeros((3000, 2)))) == {1}


@pytest.mark.parametrize(("dimensions", "has_a_tree"), [(2, True), (40, False)])
def test_many_features_get_a_tree_if_they_fill_few_dimensions(dimensions, has_a_tree):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2300, dimensions)) @ rng.normal(size=(dimensions, 40))
    samples, queries = points[:2000], points[2000:]
    assert kdtree.is_worth_searching(samples) == has_a_tree
    forest, _ = train(samples, np.digitize(samples[:, 0] + rng.normal(size=2000), [-2, 0, 2]), 5)
    lengths = minimum_spanning_tree(distance_matrix(samples, samples)).data
    assert np.allclose(spanning_tree(forest.nodes)[1], np.sort(lengths) ** 2)
    winners = [
        min(reference.offers(forest.nodes, forest.squared_costs, q))[2] for q in queries[:20]
    ]
    assert np.array_equal(forest.predict(queries[:20]), forest.labels[winners])
    assert np.array_equal(forest.predict(queries), forest.labels[forest.index.winners(queries)])


@pytest.mark.parametrize("kind", ["continuous", "integer"])
@pytest.mark.parametrize("room", [2**23, 2000])
def test_shortlists_give_the_margins_of_a_search(kind, room, monkeypatch):
    monkeypatch.setattr("voxopf.opf.shortlists._MOST_ENTRIES", room)
    rng = np.random.default_rng(0)
    samples = draw(rng, kind, 300, 3)
    labels = np.digitize(samples[:, 0] + rng.normal(0, 0.4, 300), np.quantile(samples, [0.3, 0.7]))
    forest, queries = train(samples, labels, 4)[0], 1.2 * draw(rng, kind, 20_000, 3)
    for temperature in (np.inf, 0.05):
        expected = -forest.index.margins(queries, 16 * temperature)
        assert np.array_equal(forest.evidence(queries, temperature), expected)
    assert forest._shortlists._used > 1000
