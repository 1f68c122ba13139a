"""This module reads LibOPF's binary data sets."""

import os
from pathlib import Path

import numpy as np

from voxopf.core.errors import VoxopfError


def read_libopf(path: str | os.PathLike[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return a LibOPF ``.dat`` file's features (samples, features) and labels, which start at 1."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise VoxopfError(f"{path}: no such file; check the path")
    header = np.fromfile(path, "<i4", 3).tolist()
    has_counts = len(header) == 3 and min(header) > 0
    if not has_counts or path.stat().st_size != 12 + 4 * header[0] * (2 + header[2]):
        raise VoxopfError(
            f"{path}: is not a LibOPF data set, or is cut short; convert text with LibOPF's txt2opf"
        )
    rows = np.fromfile(path, "<i4", offset=12).reshape(header[0], -1)
    features = rows[:, 2:].view("<f4").astype(np.float64)
    if not np.isfinite(features).all():
        raise VoxopfError(f"{path}: holds features that are NaN or infinite; remove those samples")
    return features, rows[:, 1].astype(np.int64)
