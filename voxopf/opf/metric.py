"""A learned metric maps many features to a few, in which distance tells the classes apart.

A forest weighs all features alike, so dozens of weak features would drown the good ones.
"""

import itertools
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from voxopf.core.jit import kernel

Layers = tuple[np.ndarray, ...]
"""A layer is a float32 matrix (inputs + 1, outputs) with the bias last. ReLUs join the layers."""

BATCH = 512
_PULL = 1.0
"""In :func:`learn_clusters`, this weighs a sample's distance from its class's centre."""


def embed(samples: np.ndarray, layers: Layers) -> np.ndarray:
    """Apply the layers to ``samples`` (n, d) without BLAS, whose rounding depends on the batch."""
    for depth, layer in enumerate(layers, 1):
        out = np.empty((len(samples), layer.shape[1]), np.float32)
        active = np.empty(samples.shape[1], np.uint32)
        _apply_layer(np.ascontiguousarray(samples, np.float32), layer, active, out)
        samples = out if depth == len(layers) else np.maximum(out, 0, out=out)
    return samples


@kernel
def _apply_layer(
    samples: np.ndarray, layer: np.ndarray, active: np.ndarray, out: np.ndarray
) -> None:
    """Add up the inputs that are not 0, in order. Taking four at a time spares loads and stores."""
    for n in range(len(samples)):
        sample, sums, count = samples[n], out[n], 0
        for i in range(len(sample)):
            active[count] = i
            count += sample[i] != 0
        for j in range(len(sums)):
            sums[j] = layer[-1, j]
        for k in range(0, count - 3, 4):
            a, b, c, d = active[k], active[k + 1], active[k + 2], active[k + 3]
            u, v, w, x = sample[a], sample[b], sample[c], sample[d]
            for j in range(len(sums)):
                partial = sums[j] + u * layer[a, j] + v * layer[b, j]
                sums[j] = partial + w * layer[c, j] + x * layer[d, j]
        for k in range(count - count % 4, count):
            a = active[k]
            u = sample[a]
            for j in range(len(sums)):
                sums[j] += u * layer[a, j]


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
    layers = _random_layers((samples.shape[1], *widths, n_classes), rng)

    def gradients() -> list[np.ndarray]:
        rows = rng.integers(0, len(scaled), BATCH)
        batch = scaled[rows] + rng.standard_normal((BATCH, len(jitter)), np.float32) @ jitter
        return _gradients(layers, batch, labels[rows])

    _descend(layers, gradients, min(steps, 500 + len(samples) // 20), 0.005, 0.1)
    return _for_raw_inputs(layers[:-1], centre, spread)


def learn_clusters(
    draw_batch: Callable[[], tuple[np.ndarray, np.ndarray]],
    n_classes: int,
    widths: tuple[int, ...],
    noise: float,
    steps: int,
    rng: np.random.Generator,
) -> Layers:
    """Fit layers that map each class's samples near a centre of its own, and far from the others.

    Unlike :func:`learn_metric`, this shrinks the differences within a class, which a forest of
    many classes would otherwise need countless samples to cover. The centres are then thrown away.
    ``draw_batch`` returns random samples with their classes. Each feature gets ``noise`` times its
    own spread added to it, so that the metric relies on no single one.
    """
    some = np.vstack([draw_batch()[0] for _ in range(40)])
    centre, spread = some.mean(axis=0), some.std(axis=0) + np.float32(1e-2)
    noises = np.float32(noise) * rng.standard_normal(some.shape, np.float32)
    layers = _random_layers((some.shape[1], *widths), rng)
    centres = rng.standard_normal((n_classes, widths[-1]), np.float32)

    def gradients() -> list[np.ndarray]:
        batch, labels = draw_batch()
        added = noises[rng.integers(len(noises) - len(batch)) :][: len(batch)]
        return _cluster_gradients(layers, centres, (batch - centre) / spread + added, labels)

    _descend([*layers, centres], gradients, steps, 0.004, 0.03)
    return _for_raw_inputs(layers, centre, spread)


def _random_layers(sizes: tuple[int, ...], rng: np.random.Generator) -> list[np.ndarray]:
    return [
        np.vstack([rng.normal(0, (1 / a) ** 0.5, (a, b)), np.zeros(b)]).astype(np.float32)
        for a, b in itertools.pairwise(sizes)
    ]


def _for_raw_inputs(layers: list[np.ndarray], centre: np.ndarray, spread: np.ndarray) -> Layers:
    """Return layers that were fitted to standardised samples, for samples as they come."""
    weights = layers[0][:-1] / spread[:, None]
    bias = layers[0][-1] - np.einsum("i,ij", centre, weights)
    return (np.vstack([weights, bias]).astype(np.float32), *layers[1:])


def _descend(
    arrays: list[np.ndarray],
    gradients: Callable[[], list[np.ndarray]],
    steps: int,
    peak_rate: float,
    decay: float,
) -> None:
    """Improve the arrays in place by Adam, with decoupled weight decay and a falling rate."""
    moments = [np.zeros((2, *array.shape), np.float32) for array in arrays]
    # The products are too small for threads, and their rounding may follow the number of threads.
    with threadpool_limits(1, "blas"):
        for step in range(1, steps + 1):
            rate = peak_rate * min(step / 100, 1 - step / (steps + 1))
            for array, gradient, (mean, square) in zip(arrays, gradients(), moments, strict=True):
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient * gradient - square)
                array -= rate * (mean / (np.sqrt(square) + 1e-7) + decay * array)


def _gradients(layers: list[np.ndarray], batch: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """Return the cross-entropy's gradient for each layer. The last one is the linear rule."""
    *inputs, points = _forward(layers[:-1], batch)
    error = _softmax_error(points @ layers[-1][:-1] + layers[-1][-1], labels)
    own = np.vstack([points.T @ error, error.sum(axis=0)])
    return [*_backward(layers[:-1], inputs, error @ layers[-1][:-1].T), own]


def _cluster_gradients(
    layers: list[np.ndarray], centres: np.ndarray, batch: np.ndarray, labels: np.ndarray
) -> list[np.ndarray]:
    """Return the gradients for the layers and then for the centres.

    A class's logit is minus half the squared distance to its centre. The loss is the cross-entropy,
    plus ``_PULL`` times half the squared distance to the right centre.
    """
    *inputs, points = _forward(layers, batch)
    error = _softmax_error(points @ centres.T - 0.5 * np.square(centres).sum(axis=1), labels)
    error[np.arange(len(labels)), labels] -= _PULL
    for_centres = error.T @ points - error.sum(axis=0)[:, None] * centres
    return [*_backward(layers, inputs, error @ centres + _PULL * points), for_centres]


def _softmax_error(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    error = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(-30))
    error /= error.sum(axis=1, keepdims=True)
    error[np.arange(len(labels)), labels] -= 1
    return error


def _forward(layers: list[np.ndarray], batch: np.ndarray) -> list[np.ndarray]:
    """Return each layer's input, and then the last one's output."""
    values = [batch]
    for depth, layer in enumerate(layers, 1):
        out = values[-1] @ layer[:-1] + layer[-1]
        values.append(out if depth == len(layers) else np.maximum(out, 0, out=out))
    return values


def _backward(
    layers: list[np.ndarray], inputs: list[np.ndarray], error: np.ndarray
) -> list[np.ndarray]:
    """Return each layer's gradient, given the loss's gradient at the last layer's output."""
    gradients = []
    for depth in reversed(range(len(layers))):
        gradients.append(np.vstack([inputs[depth].T @ error, error.sum(axis=0)]))
        if depth:
            error = error @ layers[depth][:-1].T
            error *= inputs[depth] > 0
    return gradients[::-1]
