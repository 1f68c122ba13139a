"""A learned metric: a map from many features to a few, in which distance tells classes apart.

A forest weighs all features alike, so dozens of unequal worth would drown the good ones.
"""

import itertools

import numpy as np
from threadpoolctl import threadpool_limits

from voxopf.core.jit import kernel

Layers = tuple[np.ndarray, ...]
"""Float32 matrices (inputs + 1, outputs), the last row a constant; rectified in between."""

_BATCH = 512


def embed(samples: np.ndarray, layers: Layers) -> np.ndarray:
    """Not through BLAS, whose rounding of a row depends on the rows that come with it."""
    for depth, layer in enumerate(layers, 1):
        out = np.empty((len(samples), layer.shape[1]), np.float32)
        _affine(np.ascontiguousarray(samples, np.float32), layer, out)
        samples = out if depth == len(layers) else np.maximum(out, 0, out=out)
    return samples


@kernel
def _affine(samples: np.ndarray, layer: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(samples)):
        for j in range(out.shape[1]):
            out[n, j] = layer[-1, j]
        for i in range(samples.shape[1]):
            value = samples[n, i]
            if value != 0:
                for j in range(out.shape[1]):
                    out[n, j] += value * layer[i, j]


def learn_metric(
    samples: np.ndarray,
    labels: np.ndarray,
    n_classes: int,
    widths: tuple[int, ...],
    shifts: np.ndarray,
    rng: np.random.Generator,
    steps: int = 20_000,
) -> Layers:
    """Fit layers of the given ``widths`` so that a linear rule on their output separates classes.

    That rule is then thrown away. Each row of ``shifts`` is a direction in which samples vary
    from one source to the next; samples are jittered along them, so the metric comes to ignore it.
    """
    centre, spread = samples.mean(axis=0), samples.std(axis=0) + np.float32(1e-3)
    scaled, shifts = (samples - centre) / spread, (shifts / spread).astype(np.float32)
    sizes = (samples.shape[1], *widths, n_classes)
    layers = [
        np.vstack([rng.normal(0, (1 / a) ** 0.5, (a, b)), np.zeros(b)]).astype(np.float32)
        for a, b in itertools.pairwise(sizes)
    ]
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    steps = min(steps, 500 + len(samples) // 20)
    # The products are too small to share, and their rounding may follow the number of threads.
    with threadpool_limits(1, "blas"):
        for step in range(1, steps + 1):
            rows = rng.integers(0, len(scaled), _BATCH)
            batch = scaled[rows] + rng.standard_normal((_BATCH, len(shifts)), np.float32) @ shifts
            rate = 0.005 * min(step / 100, 1 - step / (steps + 1))
            for layer, slope, (mean, square) in zip(
                layers, _slopes(layers, batch, labels[rows]), moments, strict=True
            ):  # Adam, with decoupled weight decay.
                mean += 0.1 * (slope - mean)
                square += 0.01 * (slope * slope - square)
                layer -= rate * (mean / (np.sqrt(square) + 1e-7) + 0.1 * layer)
    layers[0][:-1] /= spread[:, None]
    layers[0][-1] -= centre @ layers[0][:-1]
    return tuple(layers[:-1])


def _slopes(layers: list[np.ndarray], batch: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """The gradient of the cross-entropy. The last two layers are not rectified."""
    inputs = []
    for depth, layer in enumerate(layers):
        inputs.append(batch)
        batch = batch @ layer[:-1] + layer[-1]
        if depth < len(layers) - 2:
            np.maximum(batch, 0, out=batch)
    error = np.exp((batch - batch.max(axis=1, keepdims=True)).clip(-30))
    error /= error.sum(axis=1, keepdims=True)
    error[np.arange(len(labels)), labels] -= 1
    slopes = []
    for depth in reversed(range(len(layers))):
        slopes.append(np.vstack([inputs[depth].T @ error, error.sum(axis=0)]))
        if depth:
            error = error @ layers[depth][:-1].T
            if depth < len(layers) - 1:
                error *= inputs[depth] > 0
    return slopes[::-1]
