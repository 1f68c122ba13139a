"""Charts of the intensities by tissue, of learning curves, and of the feature space."""

import numpy as np

from voxopf.core.errors import UsageError
from voxopf.labels import schemes
from voxopf.pictures.canvas import Canvas
from voxopf.pictures.view import View

_LINES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")


def histograms(view: View) -> Canvas:
    canvas, colours = Canvas(10, 3), schemes.colours(view.names)
    axes, corrected = canvas.subplots(), view.image / view.bias
    edges = np.histogram_bin_edges(
        [], 90, tuple(np.percentile(corrected[view.mask], [0.05, 99.95]))
    )
    for number, colour in enumerate(colours.values(), 1):
        counts, _ = np.histogram(corrected[view.classes == number], edges)
        millilitres = counts * view.zooms.prod() / 1000
        axes.stairs(millilitres, edges, fill=True, facecolor=(colour, 0.7), edgecolor="0.2", lw=0.7)
    axes.set(xlabel="intensity after bias correction", ylabel="mL")
    canvas.key(colours)
    return canvas


def learning_curves(curves: dict[str, list[list[float]]]) -> Canvas:
    """Plot each named curve as the mean of its repeats, in a band of one standard deviation."""
    if not any(len(repeat) for repeats in curves.values() for repeat in repeats):
        raise UsageError("there is no learning curve: it needs an OPF that learned from labels")
    canvas = Canvas(6.5, 4)
    axes = canvas.subplots()
    for (name, repeats), colour in zip(curves.items(), _LINES, strict=False):
        mean, spread = np.mean(repeats, axis=0), np.std(repeats, axis=0)
        axes.plot(mean, marker="o", color=colour, label=name)
        axes.fill_between(range(len(mean)), mean - spread, mean + spread, color=(colour, 0.2), lw=0)
    axes.set(xlabel="rounds of learning", ylabel="accuracy on Z2")
    axes.locator_params(axis="x", integer=True)
    axes.legend(frameon=False)
    return canvas


def feature_space(
    nodes: np.ndarray,
    labels: np.ndarray,
    prototypes: np.ndarray,
    names: list[str],
    titles: tuple[str, str],
) -> Canvas:
    """Plot the first two features of the training samples, with the prototypes ringed."""
    canvas, colours = Canvas(6.5, 5), schemes.colours(names)
    axes = canvas.subplots()
    x, y = nodes[:, 0], nodes[:, 1]
    palette = np.array(list(colours.values()))
    shown = np.random.default_rng(0).permutation(len(nodes))[:10_000]
    axes.scatter(x[shown], y[shown], c=palette[labels[shown]], s=5, linewidths=0)
    if len(prototypes):
        rings: dict = {"edgecolors": "black", "linewidths": 0.6, "label": "prototypes"}
        axes.scatter(x[prototypes], y[prototypes], c=palette[labels[prototypes]], s=16, **rings)
        axes.legend(frameon=False)
    axes.set(xlabel=titles[0], ylabel=titles[1])
    canvas.key(colours)
    return canvas
