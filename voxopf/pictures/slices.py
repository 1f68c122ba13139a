"""Pictures of a result's slices, in true proportions and with the subject's left on the left."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from voxopf.geometry import boxes
from voxopf.labels import schemes
from voxopf.pictures.canvas import Canvas
from voxopf.pictures.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage

_SIDES = ("PA", "LR", "LR")
_ERRORS = {"wrong tissue": "#d55e00", "missed": "#56b4e9", "not in the truth": "#f0e442"}

Plane = tuple[int, int]
"""A plane is given by an axis and an index along that axis."""


def _show(axes: "Axes", view: View, values: np.ndarray, plane: Plane, **style: Any) -> "AxesImage":
    width, height = np.delete(view.zooms * view.image.shape, plane[0])
    picture = values.take(plane[1], plane[0]).T
    return axes.imshow(picture, origin="lower", extent=(0, width, 0, height), **style)


def _draw_panels(
    canvas: Canvas, view: View, planes: list[Plane], rows: int = 1
) -> Iterator[tuple["Axes", Plane]]:
    """Draw the scan in one panel for each plane, and yield each panel's axes with its plane."""
    extent, columns = view.zooms * view.image.shape, len(planes) // rows
    aspects = [np.divide(*np.delete(extent, axis)).clip(0.2, 5) for axis, _ in planes[:columns]]
    canvas.set_size_inches(10, min(rows * 10 / sum(aspects) + 0.45, 12))
    grid = canvas.subplots(rows, columns, width_ratios=aspects, squeeze=False)
    black, white = view.window
    for axes, plane in zip(grid.flat, planes, strict=True):
        _show(axes, view, view.image, plane, cmap="gray", vmin=black, vmax=white)
        axes.set_axis_off()
        for x, side, letter in zip((0.02, 0.98), ("left", "right"), _SIDES[plane[0]], strict=True):
            axes.text(x, 0.97, letter, color="white", ha=side, va="top", transform=axes.transAxes)
        yield axes, plane


def _three_planes(view: View, at: Sequence[float] | None = None) -> list[Plane]:
    voxel = view.middle if at is None else view.voxel_at(at)
    return [(axis, voxel[axis]) for axis in (2, 1, 0)]


def _paint(
    view: View, numbers: np.ndarray, colours: dict[str, str], alpha: float, planes: list[Plane]
) -> Canvas:
    from matplotlib.colors import ListedColormap

    canvas, palette = Canvas(), ListedColormap(["none", *colours.values()])
    limits = {"vmin": -0.5, "vmax": len(colours) + 0.5}
    shown = np.ma.masked_equal(numbers, 0)
    for axes, plane in _draw_panels(canvas, view, planes, -(-len(planes) // 5)):
        _show(
            axes, view, shown, plane, cmap=palette, alpha=alpha, interpolation="nearest", **limits
        )
    canvas.key(colours)
    return canvas


def overlay(view: View, at: Sequence[float] | None = None) -> Canvas:
    return _paint(view, view.classes, schemes.colours(view.names), 0.65, _three_planes(view, at))


def mosaic(view: View) -> Canvas:
    span = boxes.around(view.mask)[2]
    planes = [(2, int(z)) for z in np.linspace(span.start, span.stop - 1, 12)[1:-1]]
    return _paint(view, view.classes, schemes.colours(view.names), 0.65, planes)


def with_and_without(view: View, title: str) -> Canvas:
    """Draw five slices without and with an overlay. Each stands for a fifth of the overlay."""
    numbers, colours = view.overlays[title]
    heights = np.nonzero(numbers if numbers.any() else view.mask)[2]
    planes = [(2, int(z)) for z in np.quantile(heights, np.linspace(0.1, 0.9, 5), method="nearest")]
    canvas = _paint(view, numbers, colours, 0.65, 2 * planes)
    for axes in canvas.axes[: len(planes)]:
        axes.images[-1].remove()
    return canvas


def other_image(view: View, values: np.ndarray, outlined: np.ndarray) -> Canvas:
    """Draw another image of the brain in three planes, with the outline of a mask over it."""
    canvas, shown = Canvas(), np.ma.masked_array(values, ~view.mask | np.isnan(values))
    low, high = np.percentile(shown.compressed(), [1, 99]) if shown.count() else (0, 1)
    for axes, plane in _draw_panels(canvas, view, _three_planes(view)):
        image = _show(axes, view, shown, plane, cmap="magma", vmin=low, vmax=high)
        mask = outlined.take(plane[1], plane[0]).T
        if mask.any():
            axes.contour(
                mask,
                [0.5],
                colors="#56f0e9",
                linewidths=0.5,
                extent=image.get_extent(),
                origin="lower",
            )
    canvas.colorbar(image, ax=canvas.axes, location="bottom", shrink=0.4, aspect=30)
    canvas.set_figheight(canvas.get_figheight() + 0.3)
    return canvas


def errors(view: View) -> Canvas:
    kinds = np.select(
        [view.classes == view.truth, view.classes == 0, view.truth == 0], [0, 2, 3], 1
    )
    return _paint(view, kinds, _ERRORS, 1.0, _three_planes(view))


def mask_outline(view: View) -> Canvas:
    from scipy import ndimage

    planes, edge = _three_planes(view), np.zeros(view.mask.shape, np.uint8)
    for axis, index in planes:
        inside = view.mask.take(index, axis)
        np.moveaxis(edge, axis, 0)[index] = inside & ~ndimage.binary_erosion(inside)
    return _paint(view, edge, {"edge of the mask": "#d55e00"}, 1.0, planes)


def bias_field(view: View) -> Canvas:
    canvas, field = Canvas(), np.ma.masked_array(view.bias, ~view.mask)
    reach = max(float(np.abs(field - 1).max()), 0.05)
    for axes, plane in _draw_panels(canvas, view, _three_planes(view)):
        shown = _show(axes, view, field, plane, cmap="PuOr_r", vmin=1 - reach, vmax=1 + reach)
    canvas.colorbar(shown, ax=canvas.axes, location="bottom", shrink=0.4, aspect=30, label="gain")
    canvas.set_figheight(canvas.get_figheight() + 0.4)
    return canvas
