"""The forests that ship with voxopf. ``scripts/train_*.py`` make them."""

import functools
from pathlib import Path

import numpy as np

from voxopf.opf.forest import Forest

FOLDER = Path(__file__).parent / "forests"


@functools.cache
def load(name: str) -> Forest:
    with np.load(FOLDER / f"{name}.npz") as arrays:
        nodes, costs = (arrays[key].astype(np.float64) for key in ("nodes", "squared_costs"))
        labels, predecessors = (arrays[key].astype(np.int64) for key in ("labels", "predecessors"))
    return Forest(nodes, labels, costs, predecessors, int(labels.max()) + 1)


def save(forest: Forest, path: Path) -> None:
    """Its nodes must be exact in float16."""
    np.savez_compressed(
        path,
        nodes=forest.nodes.astype(np.float16),
        labels=forest.labels.astype(np.uint8),
        squared_costs=forest.squared_costs,
        predecessors=forest.predecessors.astype(np.int32),
    )
