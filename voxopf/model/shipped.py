"""The lesion and parcel forests ship as ordinary model files. See ``scripts/train_shipped.py``."""

import functools
from pathlib import Path

from voxopf.model import reading
from voxopf.model.fitted import FittedModel

FOLDER = Path(__file__).parent / "forests"


@functools.cache
def load(name: str) -> FittedModel:
    return reading.load(FOLDER / f"{name}.npz")
