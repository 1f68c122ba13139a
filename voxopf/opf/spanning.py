"""This module finds the minimum spanning tree of the complete Euclidean graph.

Arcs are ordered by (squared distance, lower node, higher node), so the tree is unique.
"""

import numpy as np

from voxopf.core.jit import inline, kernel
from voxopf.opf import kdtree


def spanning_tree(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the arcs (n - 1, 2) and their squared lengths, in ascending order."""
    n = len(points)
    arcs, lengths = np.empty((n - 1, 2), np.int64), np.empty(n - 1)
    if kdtree.is_worth_searching(points):
        _boruvka(points, arcs, lengths)
    else:
        _prim(points, np.full(n, np.inf), np.zeros(n, np.int64), arcs, lengths)
    arcs.sort(axis=1)
    rank = np.lexsort((arcs[:, 1], arcs[:, 0], lengths))
    return arcs[rank], lengths[rank]


@inline
def _precedes(length: float, a: int, b: int, other: float, c: int, d: int) -> bool:
    if length != other:
        return length < other
    if min(a, b) != min(c, d):
        return min(a, b) < min(c, d)
    return max(a, b) < max(c, d)


@inline
def _squared_distance(points: np.ndarray, i: int, j: int) -> float:
    total = 0.0
    for f in range(points.shape[1]):
        step = points[i, f] - points[j, f]
        total += step * step
    return total


@kernel
def _prim(
    points: np.ndarray, best: np.ndarray, source: np.ndarray, arcs: np.ndarray, lengths: np.ndarray
) -> None:
    last = 0
    for arc in range(len(lengths)):
        best[last] = -1.0  # A negative length marks a node as part of the tree.
        pick = -1
        for i in range(len(points)):
            if best[i] < 0:
                continue
            length = _squared_distance(points, last, i)
            if _precedes(length, last, i, best[i], source[i], i):
                best[i], source[i] = length, last
            if pick < 0 or _precedes(best[i], source[i], i, best[pick], source[pick], pick):
                pick = i
        arcs[arc, 0], arcs[arc, 1], lengths[arc] = source[pick], pick, best[pick]
        last = pick


def _boruvka(points: np.ndarray, arcs: np.ndarray, lengths: np.ndarray) -> None:
    """Join each component to its nearest until one is left. Points are numbered in tree order."""
    n = len(points)
    tree = kdtree.build(points, np.zeros(n, np.int64), 1, kdtree.LEAF_SIZE)
    points = points[tree.order]
    component = np.arange(n)
    neighbour = np.full(n, -1)
    floor = np.zeros(n)
    found = 0
    stack = kdtree.search_stack()
    while found < n - 1:
        ids = component.astype(np.float64)
        lowest = kdtree.node_minimum(ids, tree)
        highest = -kdtree.node_minimum(-ids, tree)
        owner = np.where(lowest == highest, lowest, -1).astype(np.int64)
        best = np.full(n, np.inf)
        ends = np.zeros((n, 2), np.int64)
        _find_shortest_exits(points, tree, owner, component, neighbour, floor, *stack, best, ends)
        found = _join_components(component, best, ends, arcs, lengths, found)
    arcs[:] = tree.order[arcs]


@kernel
def _find_shortest_exits(
    points: np.ndarray,
    tree: kdtree.Tree,
    owner: np.ndarray,
    component: np.ndarray,
    neighbour: np.ndarray,
    floor: np.ndarray,
    stack: np.ndarray,
    bounds: np.ndarray,
    best: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Fill ``best`` and ``ends`` with the shortest arc that leaves each component.

    Between rounds a point remembers its nearest outside ``neighbour``, if it found one, and a lower
    bound, ``floor``, on that distance. Components only grow, so most points need no new search.
    """
    numbers, start, stop, child, low, high = tree
    for i in range(len(points)):
        c, j = component[i], neighbour[i]
        if j >= 0 and component[j] == c:
            neighbour[i] = -1
        elif j >= 0 and _precedes(
            floor[i], numbers[i], numbers[j], best[c], numbers[ends[c, 0]], numbers[ends[c, 1]]
        ):
            best[c], ends[c, 0], ends[c, 1] = floor[i], i, j

    for i in range(len(points)):
        c = component[i]
        if neighbour[i] >= 0 or floor[i] > best[c]:
            continue
        shortest, a, b = best[c], numbers[ends[c, 0]], numbers[ends[c, 1]]
        stack[0], bounds[0], top = 0, 0.0, 1
        while top:
            top -= 1
            node = stack[top]
            if bounds[top] > shortest or owner[node] == c:
                continue
            near = child[node]
            if near < 0:
                for j in range(start[node], stop[node]):
                    if component[j] != c:
                        length = _squared_distance(points, i, j)
                        if _precedes(length, numbers[i], numbers[j], shortest, a, b):
                            shortest, a, b = length, numbers[i], numbers[j]
                            neighbour[i] = j
                continue
            far = near + 1
            to_near = kdtree.box_distance(points, i, low, high, near)
            to_far = kdtree.box_distance(points, i, low, high, far)
            if to_far < to_near:
                near, far, to_near, to_far = far, near, to_far, to_near
            stack[top], bounds[top] = far, to_far
            stack[top + 1], bounds[top + 1] = near, to_near
            top += 2
        floor[i] = shortest
        if neighbour[i] >= 0:
            best[c], ends[c, 0], ends[c, 1] = shortest, i, neighbour[i]


@inline
def _find_root(parent: np.ndarray, i: int) -> int:
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@kernel
def _join_components(
    component: np.ndarray,
    best: np.ndarray,
    ends: np.ndarray,
    arcs: np.ndarray,
    lengths: np.ndarray,
    found: int,
) -> int:
    for c in range(len(best)):
        if best[c] < np.inf:
            a, b = _find_root(component, ends[c, 0]), _find_root(component, ends[c, 1])
            if a != b:
                component[max(a, b)] = min(a, b)
                arcs[found, 0], arcs[found, 1], lengths[found] = ends[c, 0], ends[c, 1], best[c]
                found += 1
    for i in range(len(component)):
        component[i] = _find_root(component, i)
    return found
