"""The optimum-path forest written the slow, obvious way."""

from collections import Counter

import numpy as np


def squared(a, b):
    total = 0.0
    for x, y in zip(a, b, strict=True):
        total += (float(x) - float(y)) * (float(x) - float(y))
    return total


def merge(samples, labels):
    votes = {}
    for row, label in zip(map(tuple, samples), labels, strict=True):
        votes.setdefault(row, Counter())[label] += 1
    nodes = sorted(votes)
    return np.array(nodes), np.array(
        [min(votes[n], key=lambda c: (-votes[n][c], c)) for n in nodes]
    )


def kruskal(nodes):
    n = len(nodes)
    group, arcs = list(range(n)), []
    for length, a, b in sorted(
        (squared(nodes[i], nodes[j]), i, j) for j in range(n) for i in range(j)
    ):
        if group[a] != group[b]:
            group = [group[a] if g == group[b] else g for g in group]
            arcs.append((length, a, b))
    return arcs


def path_costs(nodes, labels):
    """Squared costs over the complete graph, as the paper defines them."""
    prototypes = {end for _, a, b in kruskal(nodes) if labels[a] != labels[b] for end in (a, b)}
    costs = [0.0 if i in prototypes or not prototypes else np.inf for i in range(len(nodes))]
    left = set(range(len(nodes)))
    while left:
        s = min(left, key=costs.__getitem__)
        left.remove(s)
        for t in left:
            costs[t] = min(costs[t], max(costs[s], squared(nodes[s], nodes[t])))
    return np.array(costs)


def offers(nodes, costs, sample):
    lengths = [squared(node, sample) for node in nodes]
    return [(max(costs[i], length), length, i) for i, length in enumerate(lengths)]
