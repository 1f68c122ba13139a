"""The forests that find lesions. ``scripts/lesions/train.py`` makes them; see docs/lesions.md."""

import functools
from pathlib import Path

import numpy as np

from voxopf.opf.forest import Forest

SHIPPED = Path(__file__).parent / "lesions"


@functools.cache
def load(kind: str) -> Forest:
    """For one of the kinds of :mod:`voxopf.features.lesions`. Class 1 is "lesion"."""
    with np.load(SHIPPED / f"{kind}.npz") as arrays:
        nodes, costs = (arrays[name].astype(np.float64) for name in ("nodes", "squared_costs"))
        labels, predecessors = (
            arrays[name].astype(np.int64) for name in ("labels", "predecessors")
        )
    return Forest(nodes, labels, costs, predecessors, 2)


def save(forest: Forest, path: Path) -> None:
    """Its nodes must be exact in float16."""
    np.savez_compressed(
        path,
        nodes=forest.nodes.astype(np.float16),
        labels=forest.labels.astype(np.uint8),
        squared_costs=forest.squared_costs,
        predecessors=forest.predecessors.astype(np.int32),
    )
