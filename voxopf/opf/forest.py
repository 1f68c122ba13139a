"""Training takes prototypes from the spanning tree, and finds each node's cheapest path."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from voxopf.core.errors import VoxopfError
from voxopf.core.jit import kernel
from voxopf.opf.cells import LabelCells, MarginCells
from voxopf.opf.search import Index
from voxopf.opf.shortlists import Shortlists
from voxopf.opf.spanning import spanning_tree

LARGEST = 1e150
"""Features must be smaller than this, or their squared distances overflow."""

_REACH = 16.0
"""A class that trails by this many temperatures is too improbable to be worth a search."""


@dataclass(frozen=True, eq=False)
class Forest:
    """This is a trained optimum-path forest. Its classes are numbered from 0.

    Attributes
    ----------
    nodes : (n, d) float64
        The distinct training vectors, in lexicographic order.
    labels, squared_costs, predecessors : (n,)
        Each node's class, squared path cost, and the node before it (-1 for a root).
    """

    nodes: np.ndarray
    labels: np.ndarray
    squared_costs: np.ndarray
    predecessors: np.ndarray
    n_classes: int

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def index(self) -> Index:
        return Index(self.nodes, self.labels, self.squared_costs, self.n_classes)

    @cached_property
    def _cells(self) -> LabelCells:
        return LabelCells(self.index)

    @cached_property
    def _margin_cells(self) -> MarginCells:
        return MarginCells(self.index)

    @cached_property
    def _shortlists(self) -> Shortlists:
        return Shortlists(self.index, self.squared_costs)

    @property
    def prototypes(self) -> np.ndarray:
        return np.flatnonzero(self.predecessors < 0)

    def predict(self, samples: np.ndarray) -> np.ndarray:
        """Return the class (n,) of each row of ``samples`` (n, d)."""
        return self._cells.classify(samples)

    def predict_with_head_starts(self, samples: np.ndarray, head_starts: np.ndarray) -> np.ndarray:
        """Return each row's class after ``head_starts`` (n, classes) are taken off path costs."""
        return self._margin_cells.classify(samples, head_starts)

    def evidence(self, samples: np.ndarray, temperature: float = np.inf) -> np.ndarray:
        """Return the winner's path cost minus each class's best: (n, classes), at most 0.

        A class too far behind to matter at ``temperature`` is not searched, and gets -inf.
        """
        return -self._shortlists.margins(samples, _REACH * temperature)


def check_features(samples: np.ndarray) -> np.ndarray:
    samples = np.asarray(samples, np.float64)
    if not (np.abs(samples) < LARGEST).all():
        raise VoxopfError(f"features must be finite and smaller than {LARGEST:g}")
    return samples


def train(samples: np.ndarray, labels: np.ndarray, n_classes: int) -> tuple[Forest, np.ndarray]:
    """Return the forest, and the node that each row of ``samples`` became."""
    nodes, labels, node_of = _merge_duplicates(check_features(samples), labels, n_classes)
    arcs, lengths = spanning_tree(nodes)
    crossing = labels[arcs[:, 0]] != labels[arcs[:, 1]]
    costs = np.full(len(nodes), np.inf if crossing.any() else 0.0)
    costs[arcs[crossing]] = 0.0
    predecessors = np.full(len(nodes), -1)
    ends = arcs.ravel()
    by_node = np.argsort(ends, kind="stable")
    first = np.concatenate([[0], np.cumsum(np.bincount(ends, minlength=len(nodes)))])
    stack = np.empty_like(predecessors)
    _propagate_costs(ends, lengths, by_node, first, stack, costs, predecessors)
    return Forest(nodes, labels, costs, predecessors, n_classes), node_of


def _merge_duplicates(
    samples: np.ndarray, labels: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct rows, their majority labels (the lowest in a tie) and each row's node."""
    order = np.lexsort(samples.T[::-1])
    ordered = samples[order]
    is_new = np.concatenate([[True], (ordered[1:] != ordered[:-1]).any(axis=1)])
    node_of = np.empty(len(samples), np.int64)
    node_of[order] = np.cumsum(is_new) - 1
    pairs, votes = np.unique(node_of * n_classes + labels, return_counts=True)
    node, label = np.divmod(pairs, n_classes)
    ranked = np.lexsort((label, -votes, node))
    winners = ranked[np.diff(node[ranked], prepend=-1) > 0]
    return ordered[is_new], label[winners], node_of


@kernel
def _propagate_costs(
    ends: np.ndarray,
    lengths: np.ndarray,
    by_node: np.ndarray,
    first: np.ndarray,
    stack: np.ndarray,
    costs: np.ndarray,
    predecessors: np.ndarray,
) -> None:
    """Open the arcs from short to long. An arc from a reached node conquers all nodes behind it.

    Arc ``a`` joins ``ends[2a]`` and ``ends[2a + 1]``. Both ends of an arc between classes are
    prototypes, so no path ever crosses such an arc.
    """
    for arc in range(len(lengths)):
        source, target = ends[2 * arc], ends[2 * arc + 1]
        if costs[source] > costs[target]:
            source, target = target, source
        if costs[source] == np.inf or costs[target] < np.inf:
            continue
        costs[target], predecessors[target] = lengths[arc], source
        stack[0], top = target, 1
        while top:
            top -= 1
            node = stack[top]
            for k in range(first[node], first[node + 1]):
                other = ends[by_node[k] ^ 1]
                if by_node[k] // 2 < arc and costs[other] == np.inf:
                    costs[other], predecessors[other] = lengths[arc], node
                    stack[top] = other
                    top += 1
