"""Drawing a value for each region on the cortex."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from voxopf.api.result import Result
from voxopf.core import limits
from voxopf.core.errors import UsageError
from voxopf.geometry.transforms import Affine
from voxopf.io import names
from voxopf.io.images import Source
from voxopf.labels import freesurfer
from voxopf.products import atlas, warp
from voxopf.products.brain import ReducedBrain
from voxopf.products.parcels import PARCELS
from voxopf.products.structures import STRUCTURES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from voxopf.pictures.hemispheres import Projection

_Drawable = tuple[np.ndarray, Mapping[str, int], list["Projection"]]
"""A drawable is a map of codes, each region's code by name, and the views of that map."""


def plot_regions(
    values: Mapping[Any, float | None],
    seg: Source = "parcels",
    *,
    result: Result | None = None,
    cmap: str | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    label: str = "",
) -> "Figure":
    """Return a Matplotlib figure of both hemispheres, with each region coloured by its value.

    Parameters
    ----------
    values
        A dictionary or a pandas Series, by the regions' names or codes. A region without a value,
        or with NaN, is grey.
    seg
        "parcels", or an atlas as for ``segment_volume``. Either is drawn on the template.
    result
        Draw on this result's own cortex instead. ``seg`` then names one of its maps, which may be
        a model's. The result must have been made with ``parcels`` or ``structures``.
    cmap, vmin, vmax, label
        The colour bar's. By default, values of both signs get a scale that is centred on 0.
    """
    from voxopf.pictures import hemispheres

    from matplotlib import cm, colors  # isort: skip

    codes, table, projections = (
        _on_template(seg) if result is None else _on_result(result, str(seg))
    )
    by_code = _by_code(values, table)
    low, high = np.nanmin(by_code), np.nanmax(by_code)
    if has_both_signs := low < 0 < high:
        high = max(high, -low)
        low = -high
    bounds = colors.Normalize(low if vmin is None else vmin, high if vmax is None else vmax)
    scale = cm.ScalarMappable(bounds, cmap or ("RdBu_r" if has_both_signs else "viridis"))
    palette = np.where(
        np.isnan(by_code)[:, None], hemispheres.NO_VALUE, scale.to_rgba(by_code)[:, :3]
    )
    return hemispheres.draw(projections, lambda voxels: palette[codes.take(voxels)], scale, label)


def _by_code(values: Mapping[Any, float | None], table: Mapping[str, int]) -> np.ndarray:
    if not hasattr(values, "items"):
        raise UsageError(
            "values must give each region's name or code; pass a dictionary or a Series"
        )
    by_code = np.full(limits.CODE + 1, np.nan)
    codes = {key: code for name, code in table.items() for key in (name, code)}
    seen = set()
    for region, value in values.items():
        if region not in codes:
            raise UsageError(
                f"there is no region {region!r}; they are called like {next(iter(table))!r}"
            )
        if codes[region] in seen:
            raise UsageError(
                f"the region {region!r} has several values; give one, such as their mean"
            )
        seen.add(codes[region])
        by_code[codes[region]] = np.nan if value is None else value
    by_code[np.isinf(by_code)] = np.nan
    if np.isnan(by_code).all():
        raise UsageError("no region has a value to draw")
    return by_code


def _on_template(seg: Source) -> _Drawable:
    from voxopf.products import drawings

    if isinstance(seg, str) and seg == "parcels":
        codes, projections = drawings.template_parcels()
        return codes, freesurfer.PARCELS, projections
    if isinstance(seg, str) and not names.suffix(Path(seg)):
        raise UsageError(
            f"seg cannot be {seg!r}; give parcels, an atlas's file, or a result= that has it"
        )
    own, (structures, affine) = atlas.open_input(seg).value, warp.template()
    codes = own.fit(structures, affine, np.ones(3), lambda _: Affine(np.eye(4)))
    table = {region.name: region.code for region in own.regions}
    return codes, table, drawings.project_structures(structures, np.ones(3))


def _on_result(result: Result, seg: str) -> _Drawable:
    from voxopf.products import drawings

    maps, brain = result._maps, ReducedBrain(result._result)
    known = {
        key.label or key.key: key for key in maps if key.table_key or key in (PARCELS, STRUCTURES)
    }
    if seg not in known:
        raise UsageError(f"this result has no map {seg!r}; it has {', '.join(known) or 'none'}")
    if not (cerebrum := known.get("parcels") or known.get("structures")):
        raise UsageError("this result has no cortex to draw on; make it with structures=True")
    structures, codes = (
        brain.pick_voxels(maps[key].raw).astype(int) for key in (cerebrum, known[seg])
    )
    return (
        codes,
        known[seg].table or {},
        drawings.project_structures(structures, brain.grid.spacing),
    )
