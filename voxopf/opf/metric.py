"""A learned metric maps many features to a few, in which distance tells the classes apart.

A forest weighs all features alike, so dozens of weak features would drown the good ones.
"""

import itertools

import numpy as np
from threadpoolctl import threadpool_limits

from voxopf.core.jit import kernel

Layers = tuple[np.ndarray, ...]
"""A layer is a float32 matrix (inputs + 1, outputs) with the bias last. ReLUs join the layers."""

_BATCH = 512


def embed(samples: np.ndarray, layers: Layers) -> np.ndarray:
    """Apply the layers to ``samples`` (n, d) without BLAS, whose rounding depends on the batch."""
    for depth, layer in enumerate(layers, 1):
        out = np.empty((len(samples), layer.shape[1]), np.float32)
        _apply_layer(np.ascontiguousarray(samples, np.float32), layer, out)
        samples = out if depth == len(layers) else np.maximum(out, 0, out=out)
    return samples


@kernel
def _apply_layer(samples: np.ndarray, layer: np.ndarray, out: np.ndarray) -> None:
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
    jitter: np.ndarray,
    rng: np.random.Generator,
    steps: int = 20_000,
) -> Layers:
    """Fit layers of the given ``widths`` so that a linear rule on their output separates classes.

    That rule is then thrown away. Each row of ``jitter`` is a direction in which samples vary from
    one source to the next. Noise is added along those directions, so the metric learns to ignore
    them.
    """
    centre, spread = samples.mean(axis=0), samples.std(axis=0) + np.float32(1e-3)
    scaled = (samples - centre) / spread
    jitter = (jitter / spread).astype(np.float32)
    sizes = (samples.shape[1], *widths, n_classes)
    layers = [
        np.vstack([rng.normal(0, (1 / a) ** 0.5, (a, b)), np.zeros(b)]).astype(np.float32)
        for a, b in itertools.pairwise(sizes)
    ]
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    steps = min(steps, 500 + len(samples) // 20)
    # The products are too small for threads, and their rounding may follow the number of threads.
    with threadpool_limits(1, "blas"):
        for step in range(1, steps + 1):
            rows = rng.integers(0, len(scaled), _BATCH)
            batch = scaled[rows] + rng.standard_normal((_BATCH, len(jitter)), np.float32) @ jitter
            rate = 0.005 * min(step / 100, 1 - step / (steps + 1))
            gradients = _gradients(layers, batch, labels[rows])
            # The optimiser is Adam, with decoupled weight decay.
            for layer, gradient, (mean, square) in zip(layers, gradients, moments, strict=True):
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient * gradient - square)
                layer -= rate * (mean / (np.sqrt(square) + 1e-7) + 0.1 * layer)
    layers[0][:-1] /= spread[:, None]
    layers[0][-1] -= centre @ layers[0][:-1]
    return tuple(layers[:-1])


def _gradients(layers: list[np.ndarray], batch: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """Return the cross-entropy's gradient for each layer. The last two layers have no ReLU."""
    inputs = []
    for depth, layer in enumerate(layers):
        inputs.append(batch)
        batch = batch @ layer[:-1] + layer[-1]
        if depth < len(layers) - 2:
            np.maximum(batch, 0, out=batch)
    error = np.exp((batch - batch.max(axis=1, keepdims=True)).clip(-30))
    error /= error.sum(axis=1, keepdims=True)
    error[np.arange(len(labels)), labels] -= 1
    gradients = []
    for depth in reversed(range(len(layers))):
        gradients.append(np.vstack([inputs[depth].T @ error, error.sum(axis=0)]))
        if depth:
            error = error @ layers[depth][:-1].T
            if depth < len(layers) - 1:
                error *= inputs[depth] > 0
    return gradients[::-1]
