"""The lesion and parcel forests ship as ordinary model files, made by ``scripts/train_*.py``."""

import functools
from pathlib import Path

from voxopf.model import reading
from voxopf.opf.forest import Forest

FOLDER = Path(__file__).parent / "forests"


@functools.cache
def load(name: str) -> Forest:
    forest = reading.load(FOLDER / f"{name}.npz", target=None).classifier
    assert isinstance(forest, Forest)
    return forest
