"""The spanning tree and the searches share these k-d trees, which are stored in flat arrays."""

from typing import NamedTuple

import numpy as np

from voxopf.core.jit import inline, kernel

LEAF_SIZE = 16
_ALWAYS_FEW, _TOO_MANY_TO_SCAN = 10, 200_000
"""With this few features, or with more points than this, a tree is used without a trial."""
_PROBES = 12
_MOST_LEAVES_VISITED = 0.2
"""A tree saves no time if a search for a neighbour has to visit more than this share of leaves."""


class Tree(NamedTuple):
    """The arrays hold one tree for each group of points. Node ``g`` is the root of group ``g``.

    Node ``i`` holds ``order[start[i]:stop[i]]`` inside the box ``low[i]`` to ``high[i]``. Its
    children are ``child[i]`` and ``child[i] + 1``, both later than ``i``; a leaf has -1.
    """

    order: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    child: np.ndarray
    low: np.ndarray
    high: np.ndarray


def search_stack() -> tuple[np.ndarray, np.ndarray]:
    """Return arrays for the nodes that a search has yet to visit, and for their distances."""
    return np.empty(128, np.int64), np.empty(128)


def build(points: np.ndarray, groups: np.ndarray, n_groups: int, leaf_size: int) -> Tree:
    """Split each group of ``points`` (n, d) at medians until leaves are small enough."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups, minlength=n_groups)
    most = n_groups + 4 * len(points) // leaf_size + 2
    start, stop, child = np.zeros((3, most), np.int64)
    stop[:n_groups] = np.cumsum(sizes)
    start[:n_groups] = stop[:n_groups] - sizes
    low = np.full((most, points.shape[1]), np.inf)
    high = -low
    n = _split_nodes(points[order], Tree(order, start, stop, child, low, high), n_groups, leaf_size)
    return Tree(order, start[:n], stop[:n], child[:n], low[:n], high[:n])


def is_worth_searching(points: np.ndarray) -> bool:
    """Return whether a k-d tree finds neighbours among ``points`` quicker than a scan of them all.

    That depends on how many dimensions the points really fill, and not on the number of features.
    So a few searches are tried.
    """
    if points.shape[1] <= _ALWAYS_FEW or len(points) > _TOO_MANY_TO_SCAN:
        return True
    tree = build(points, np.zeros(len(points), np.int64), 1, LEAF_SIZE)
    low, high = tree.low[tree.child < 0], tree.high[tree.child < 0]
    visited = []
    for probe in points[:: 1 + len(points) // _PROBES]:
        nearest = np.sort(np.square(points - probe).sum(axis=1))[:2].max()
        visited.append(np.square(probe.clip(low, high) - probe).sum(axis=1) <= nearest)
    return bool(np.mean(visited) < _MOST_LEAVES_VISITED)


@inline
def box_distance(points: np.ndarray, i: int, low: np.ndarray, high: np.ndarray, node: int) -> float:
    """Return the squared distance from point ``i`` to the box of a tree's ``node``."""
    total = 0.0
    for f in range(points.shape[1]):
        step = max(low[node, f] - points[i, f], points[i, f] - high[node, f], 0.0)
        total += step * step
    return total


@inline
def _quickselect(
    points: np.ndarray, order: np.ndarray, axis: int, left: int, right: int, k: int
) -> None:
    while left < right:
        pivot = points[k, axis]
        i, j = left, right
        while i <= j:
            while points[i, axis] < pivot:
                i += 1
            while points[j, axis] > pivot:
                j -= 1
            if i <= j:
                order[i], order[j] = order[j], order[i]
                for f in range(points.shape[1]):
                    points[i, f], points[j, f] = points[j, f], points[i, f]
                i += 1
                j -= 1
        if j < k:
            left = i
        if k < i:
            right = j


@kernel
def _split_nodes(points: np.ndarray, tree: Tree, count: int, leaf_size: int) -> int:
    order, start, stop, child, low, high = tree
    node = 0
    while node < count:
        first, last = start[node], stop[node]
        widest = 0
        for f in range(points.shape[1]):
            least, most = np.inf, -np.inf
            for i in range(first, last):
                least = min(least, points[i, f])
                most = max(most, points[i, f])
            low[node, f], high[node, f] = least, most
            if most - least > high[node, widest] - low[node, widest]:
                widest = f
        child[node] = -1
        if last - first > leaf_size:
            middle = (first + last) // 2
            _quickselect(points, order, widest, first, last - 1, middle)
            child[node] = count
            start[count], stop[count] = first, middle
            start[count + 1], stop[count + 1] = middle, last
            count += 2
        node += 1
    return count


def node_minimum(values: np.ndarray, tree: Tree) -> np.ndarray:
    """Return the least of the ``values``, which are in tree order, under every node."""
    least = np.empty(len(tree.start))
    _node_minimum(values, tree.start, tree.stop, tree.child, least)
    return least


@kernel
def _node_minimum(
    values: np.ndarray, start: np.ndarray, stop: np.ndarray, child: np.ndarray, least: np.ndarray
) -> None:
    for node in range(len(start) - 1, -1, -1):
        if child[node] >= 0:
            least[node] = min(least[child[node]], least[child[node] + 1])
        else:
            least[node] = np.inf
            for i in range(start[node], stop[node]):
                least[node] = min(least[node], values[i])
