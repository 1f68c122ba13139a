"""Branch and bound finds the node that minimises max(its path cost, its distance to a sample)."""

import functools

import numpy as np

from voxopf.core.jit import kernel
from voxopf.opf import kdtree


class Index:
    """The index has a k-d tree for each class, with the nodes in each leaf sorted by path cost.

    In high dimensions each tree is a single leaf, and the search is a scan in order of cost.
    """

    def __init__(
        self, nodes: np.ndarray, labels: np.ndarray, squared_costs: np.ndarray, n_classes: int
    ) -> None:
        self.nodes, self.labels, self.n_classes = nodes, labels, n_classes
        leaf_size = len(nodes) if nodes.shape[1] >= kdtree.DENSE_FROM else 16
        tree = kdtree.build(nodes, labels, n_classes, leaf_size)
        leaf = np.searchsorted(np.sort(tree.stop[tree.child < 0]), np.arange(len(nodes)), "right")
        order = tree.order[np.lexsort((squared_costs[tree.order], leaf))]
        costs = squared_costs[order]
        cheapest = kdtree.node_minimum(costs, tree)
        self._arrays = (nodes[order], costs, cheapest, tree._replace(order=order))

    def winners(self, samples: np.ndarray) -> np.ndarray:
        """Return each sample's winning node: the least by (path cost, distance, node number)."""
        return self._search(samples, 0.0)[0]

    def margins(self, samples: np.ndarray, reach: float) -> np.ndarray:
        """Return how far each class's cost (n, classes) trails the best, or inf past ``reach``."""
        costs = np.sqrt(self._search(samples, reach)[1])
        least = functools.reduce(np.minimum, costs.T)  # min(axis=1) is slow on short rows.
        costs -= least[:, None]
        costs[costs > reach] = np.inf
        return costs

    def _search(self, samples: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
        samples = np.array(samples, np.float64, order="C")
        winners = np.empty(len(samples), np.int64)
        costs = np.empty((len(samples) if reach else 0, self.n_classes))
        # The search overshoots so that rounding never decides which classes are within reach.
        _branch_and_bound(
            *self._arrays, samples, reach * 1.001, *kdtree.search_stack(), winners, costs
        )
        return winners, costs


@kernel
def _branch_and_bound(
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
    """Search the trees. No point under a node costs less than max(cheapest there, box distance)."""
    node_numbers, start, stop, child, low, high = tree
    n_classes = class_costs.shape[1]
    leader = 0
    for q in range(len(samples)):
        best = (np.inf, np.inf, 0)
        first = leader  # Neighbouring samples tend to share a class, and an early bound prunes.
        for offset in range(n_classes):
            label = (first + offset) % n_classes
            cost, distance, winner = best
            if reach > 0:
                cost, distance = max(cost, (np.sqrt(cost) + reach) ** 2), np.inf
            found = False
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
                        offer = (max(length, costs[i]), length, node_numbers[i])
                        if offer < (cost, distance, winner):
                            cost, distance, winner = offer
                            found = True
            if reach > 0:
                class_costs[q, label] = cost if found else np.inf
            if found and (cost, distance, winner) < best:
                best, leader = (cost, distance, winner), label
        winners[q] = best[2]
