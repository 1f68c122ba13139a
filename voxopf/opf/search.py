"""Branch and bound finds the node that minimises max(its path cost, its distance to a sample)."""

import functools

import numpy as np

from voxopf.core.jit import inline, kernel
from voxopf.opf import kdtree

Offer = tuple[float, float, int]
"""A node offers a sample a squared path cost, a squared distance and its number. The least wins."""


class Index:
    """The index has a k-d tree for each class, with the nodes in each leaf sorted by path cost.

    If the nodes fill many dimensions, each tree is a single leaf, which is scanned in that order.
    """

    def __init__(
        self, nodes: np.ndarray, labels: np.ndarray, squared_costs: np.ndarray, n_classes: int
    ) -> None:
        self.nodes, self.labels, self.n_classes = nodes, labels, n_classes
        leaf_size = kdtree.LEAF_SIZE if kdtree.is_worth_searching(nodes) else len(nodes)
        tree = kdtree.build(nodes, labels, n_classes, leaf_size)
        leaf = np.searchsorted(np.sort(tree.stop[tree.child < 0]), np.arange(len(nodes)), "right")
        order = tree.order[np.lexsort((squared_costs[tree.order], leaf))]
        costs = squared_costs[order]
        cheapest = kdtree.node_minimum(costs, tree)
        self._arrays = (nodes[order], costs, cheapest, tree._replace(order=order))

    def winners(self, samples: np.ndarray) -> np.ndarray:
        """Return each sample's winning node: the least by (path cost, distance, node number)."""
        return self._search(samples, 0.0)[0]

    def classes(self, samples: np.ndarray) -> np.ndarray:
        """Return the class of each sample's winning node, without having to find that node."""
        samples = np.array(samples, np.float64, order="C")
        classes, is_beaten = np.empty(len(samples), np.int32), np.empty(self.n_classes, np.bool_)
        _find_classes(*self._arrays, samples, *kdtree.search_stack(), is_beaten, classes)
        return classes

    def margins(self, samples: np.ndarray, reach: float) -> np.ndarray:
        """Return how far each class's cost (n, classes) trails the best, or inf past ``reach``."""
        return behind_the_best(self.squared_costs(samples, reach), reach)

    def squared_costs(self, samples: np.ndarray, reach: float) -> np.ndarray:
        """Return each class's squared cost (n, classes). One that is past ``reach`` may be inf."""
        return self._search(samples, reach)[1]

    def _search(self, samples: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
        samples = np.array(samples, np.float64, order="C")
        winners = np.empty(len(samples), np.int64)
        costs = np.empty((len(samples) if reach else 0, self.n_classes))
        # The search overshoots so that rounding never decides which classes are within reach.
        _find_winners(*self._arrays, samples, reach * 1.001, *kdtree.search_stack(), winners, costs)
        return winners, costs


def behind_the_best(squared_costs: np.ndarray, reach: float) -> np.ndarray:
    costs = np.sqrt(squared_costs)
    least = functools.reduce(np.minimum, costs.T)  # min(axis=1) is slow on short rows.
    costs -= least[:, None]
    costs[costs > reach] = np.inf
    return costs


@inline
def _search_class(
    points: np.ndarray,
    costs: np.ndarray,
    cheapest: np.ndarray,
    tree: kdtree.Tree,
    samples: np.ndarray,
    q: int,
    label: int,
    offer: Offer,
    any_will_do: bool,
    stack: np.ndarray,
    bounds: np.ndarray,
) -> Offer:
    """Return the best offer that a class makes to sample ``q``, or else the given ``offer``.

    No point under a tree's node costs less than max(the cheapest there, the distance to its box).
    """
    node_numbers, start, stop, child, low, high = tree
    cost, distance, winner = offer
    stack[0], top = label, 1
    bounds[0] = kdtree.box_distance(samples, q, low, high, label)
    while top:
        top -= 1
        node, gap = stack[top], bounds[top]
        bound = max(gap, cheapest[node])
        if bound > cost or (bound == cost and gap > distance):
            continue
        near = child[node]
        if near >= 0:
            far = near + 1
            to_near = kdtree.box_distance(samples, q, low, high, near)
            to_far = kdtree.box_distance(samples, q, low, high, far)
            if to_far < to_near:
                near, far, to_near, to_far = far, near, to_far, to_near
            stack[top], bounds[top] = far, to_far
            stack[top + 1], bounds[top + 1] = near, to_near
            top += 2
            continue
        for i in range(start[node], stop[node]):
            if costs[i] > cost:
                break
            length = 0.0
            for f in range(points.shape[1]):
                step = points[i, f] - samples[q, f]
                length += step * step
            if length <= cost:
                own = (max(length, costs[i]), length, node_numbers[i])
                if own < (cost, distance, winner):
                    cost, distance, winner = own
                    top = 0 if any_will_do else top
    return cost, distance, winner


@kernel
def _find_winners(
    points: np.ndarray,
    costs: np.ndarray,
    cheapest: np.ndarray,
    tree: kdtree.Tree,
    samples: np.ndarray,
    reach: float,
    stack: np.ndarray,
    bounds: np.ndarray,
    winners: np.ndarray,
    class_costs: np.ndarray,
) -> None:
    """Find each sample's winning node, and the cost of each class within ``reach`` of that."""
    n_classes = class_costs.shape[1]
    leader = 0
    for q in range(len(samples)):
        best = (np.inf, np.inf, 0)
        first = leader  # Neighbouring samples tend to share a class, and an early bound prunes.
        for offset in range(n_classes):
            label = (first + offset) % n_classes
            limit = best
            if reach > 0:
                limit = (max(best[0], (np.sqrt(best[0]) + reach) ** 2), np.inf, 0)
            offer = _search_class(
                points, costs, cheapest, tree, samples, q, label, limit, False, stack, bounds
            )
            if reach > 0:
                class_costs[q, label] = offer[0] if offer < limit else np.inf
            if offer < limit and offer < best:
                best, leader = offer, label
        winners[q] = best[2]


@kernel
def _find_classes(
    points: np.ndarray,
    costs: np.ndarray,
    cheapest: np.ndarray,
    tree: kdtree.Tree,
    samples: np.ndarray,
    stack: np.ndarray,
    bounds: np.ndarray,
    is_beaten: np.ndarray,
    classes: np.ndarray,
) -> None:
    """Let the classes outbid each other in turn, until only one is left.

    A class drops out when it cannot better the leader's offer, so the last one left is the winner.
    The leader's own best offer is never needed, and finding it would take most of the time.
    """
    label = 0
    for q in range(len(samples)):
        is_beaten[:] = False
        best, leader, rivals = (np.inf, np.inf, 0), -1, len(is_beaten)
        while rivals:
            if label != leader and not is_beaten[label]:
                offer = _search_class(
                    points, costs, cheapest, tree, samples, q, label, best, True, stack, bounds
                )
                if offer < best:
                    rivals -= leader < 0
                    best, leader = offer, label
                else:
                    is_beaten[label] = True
                    rivals -= 1
            label = label + 1 if label + 1 < len(is_beaten) else 0
        classes[q] = label = leader  # The next sample is likely to have the same class.
