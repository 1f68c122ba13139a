"""This module draws a subject's change. Importing it imports Matplotlib."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from voxopf.geometry import boxes
from voxopf.geometry.blur import weighted_blur
from voxopf.pictures.canvas import Canvas
from voxopf.visits import lesions
from voxopf.visits.measuring import LesionChange, Measured
from voxopf.visits.volumes import Comparison

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PLANES = ((2, 0.38), (2, 0.56), (2, 0.74), (1, 0.52), (0, 0.66))
"""Each plane is given by an axis, and by how far along the brain it lies."""
_BLUR_MM = 3.0
_MOST_PERCENT = 5.0
_PLOTTED = {
    "Brain": ("brain",),
    "Ventricles": ("ventricles",),
    "Hippocampi": ("Left-Hippocampus", "Right-Hippocampus"),
    "Thalami": ("Left-Thalamus", "Right-Thalamus"),
}


def _planes(brain: np.ndarray) -> list[tuple[int, int]]:
    box = boxes.around(brain)
    return [(axis, int(box[axis].start + share * boxes.size(box)[axis])) for axis, share in _PLANES]


def _show(axes: "Axes", values: np.ndarray, plane: tuple[int, int], **style: Any) -> Any:
    axes.set_axis_off()
    if not axes.images:
        axes.text(
            0.01, 0.98, "L" if plane[0] else "P", color="white", va="top", transform=axes.transAxes
        )
    return axes.imshow(values.take(plane[1], plane[0]).T, origin="lower", **style)


def _row(canvas: Any, comparison: Comparison, number: int) -> list[tuple["Axes", tuple[int, int]]]:
    planes, image = _planes(comparison.brain), comparison.images[number]
    ratios = [np.divide(*np.delete(image.shape, axis)) for axis, _ in planes]
    panels = [*zip(canvas.subplots(1, len(planes), width_ratios=ratios), planes, strict=True)]
    for axes, plane in panels:
        _show(axes, image, plane, cmap="gray", vmin=0, vmax=comparison.white_level)
    return panels


def draw_visit(comparison: Comparison, number: int) -> Canvas:
    """Draw one visit in the common space. Every visit is drawn in just the same place."""
    canvas = Canvas(12, 2.9)
    _row(canvas, comparison, number)
    return canvas


def draw_loss(canvas: Any, comparison: Comparison) -> None:
    """Draw the tissue's change of volume from the first visit to the last."""
    brain, (first, *_, last) = comparison.brain.astype(np.float32), comparison.growths
    percent = 100 * weighted_blur(
        last - first, brain, np.full(3, _BLUR_MM / comparison.lattice.size)
    )
    shown = np.ma.masked_array(percent, brain == 0)
    panels = _row(canvas, comparison, -1)
    for axes, plane in panels:
        image = _show(
            axes, shown, plane, cmap="RdBu_r", vmin=-_MOST_PERCENT, vmax=_MOST_PERCENT, alpha=0.75
        )
    label = "Change of the tissue's volume since the first visit (%)"
    canvas.colorbar(
        image,
        ax=[axes for axes, _ in panels],
        location="bottom",
        shrink=0.4,
        aspect=30,
        label=label,
    )


def draw_volumes(canvas: Any, visits: Sequence[Mapping[str, Any]]) -> None:
    has_days = visits[0]["days"] is not None
    times = [visit["days"] if has_days else number for number, visit in enumerate(visits, 1)]
    for axes, (title, regions) in zip(
        canvas.subplots(1, len(_PLOTTED)), _PLOTTED.items(), strict=True
    ):
        volumes = np.array(
            [sum(visit["volumes_ml"].get(own, np.nan) for own in regions) for visit in visits]
        )
        axes.plot(times, volumes, "o-", color="#0072b2")
        if np.isfinite(volumes).all():  # A fixed least range keeps noise from looking like change.
            reach = max(0.7 * np.ptp(volumes), 0.02 * volumes[0])
            axes.set_ylim(np.median([volumes.min(), volumes.max()]) + np.array([-reach, reach]))
            title = f"{title}: {100 * (volumes[-1] / volumes[0] - 1):+.2f} %"
        axes.set(title=title, xlabel="Days" if has_days else "Visit", ylabel="mL")
        if not has_days:
            axes.set_xticks(times)


def draw_change(measured: Measured) -> Canvas:
    canvas = Canvas(12, 6.2)
    rows = canvas.add_gridspec(2, height_ratios=(3.5, 2.7))
    above, below = canvas.add_subfigure(rows[0]), canvas.add_subfigure(rows[1])
    draw_loss(above, measured.comparison)
    draw_volumes(below, measured.record["visits"])
    return canvas


def draw_lesions(change: LesionChange) -> Canvas:
    """Draw both FLAIRs in five slices through the changes, and the later one with them outlined."""
    canvas, changes = Canvas(12, 8.6), change.changes
    heights = np.nonzero(changes if changes.any() else change.flairs.around.white)[2]
    planes = [(2, int(z)) for z in np.quantile(heights, np.linspace(0.1, 0.9, 5), method="nearest")]
    grid = canvas.subplots(3, len(planes))
    for row, flair in zip(grid, (*change.flairs.flairs, change.flairs.flairs[1]), strict=True):
        for axes, plane in zip(row, planes, strict=True):
            _show(axes, flair.image, plane, cmap="gray", vmin=0, vmax=2)
    for axes, (axis, index) in zip(grid[2], planes, strict=True):
        for name, code in lesions.KINDS.items():
            if (mask := code == changes.take(index, axis).T).any():
                axes.contour(mask, [0.5], colors=lesions.COLOURS[name], linewidths=0.9)
    canvas.key(lesions.COLOURS)
    return canvas
