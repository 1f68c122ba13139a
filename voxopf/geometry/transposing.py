"""Files hold voxels with x fastest and kernels want z fastest, so blocks are often transposed.

NumPy takes up to ten times as long for that as the kernel here, because a block's strides make its
rows compete for the same few places in the processor's cache.
"""

import numpy as np
from numpy.typing import DTypeLike

from voxopf.core.jit import kernel

_FEWEST_VOXELS = 2**17


def assign(target: np.ndarray, source: np.ndarray) -> None:
    """Do ``target[:] = source`` for two blocks of one shape."""
    fastest = [int(np.argmin(np.abs(block.strides))) for block in (target, source)]
    if source.ndim != 3 or source.size < _FEWEST_VOXELS or fastest[0] == fastest[1]:
        target[:] = source
        return
    order = (3 - sum(fastest), *fastest)
    source = source.astype(target.dtype, copy=False).transpose(order)
    plane = np.empty((source.shape[1], source.shape[2] | 1), target.dtype)
    _transpose_planes(source, plane, target.transpose(order))


@kernel
def _transpose_planes(source: np.ndarray, plane: np.ndarray, target: np.ndarray) -> None:
    """Copy through one ``plane``. Axis 2 runs fastest in the source, and axis 1 in the target."""
    for n in range(len(source)):
        for i in range(source.shape[1]):
            for j in range(source.shape[2]):
                plane[i, j] = source[n, i, j]
        for j in range(source.shape[2]):
            for i in range(source.shape[1]):
                target[n, i, j] = plane[i, j]


def in_c_order(block: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Return a copy of a block in which z runs fastest."""
    assign(copy := np.empty(block.shape, dtype), block)
    return copy
