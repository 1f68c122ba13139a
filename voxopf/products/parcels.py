"""This product divides the cortex into 62 DKT parcels and measures them. See docs/cortex.md."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from voxopf.anatomy.structures import codes_of
from voxopf.core.errors import VoxopfError
from voxopf.core.parallel import Runner
from voxopf.cortex.thickness import Thickness
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.cells import MaskCells
from voxopf.geometry.coarse import CoarseGrid
from voxopf.labels import freesurfer
from voxopf.model import shipped
from voxopf.products import region_labelling, structures, thickness, warp
from voxopf.products.brain import ReducedBrain
from voxopf.products.product import Picture, Product, RegionRow, Task, Values
from voxopf.products.structures import STRUCTURES
from voxopf.results.maps import Map, Maps
from voxopf.results.measures import Measure
from voxopf.results.result import Result
from voxopf.segment.chunks import Blocks
from voxopf.survey.findings import Survey

if TYPE_CHECKING:
    from voxopf.pictures.canvas import Canvas
    from voxopf.pictures.view import View

PARCELS = Map(
    "parcels",
    "u2",
    "desc-parcels_dseg",
    "seg-parcels_dseg",
    sidecar={"Description": "Structures and DKT parcels, in FreeSurfer's codes", "Manual": False},
    table=freesurfer.WITH_PARCELS,
)
THICKNESS = Map("thickness", "f4", "thickness")
AREA = Map("area", "f4", "area")
"""Each cortical voxel has the area in mm² of the white surface beside it."""
_LEFT, _RIGHT = codes_of("cortex")
_CODES = max(freesurfer.PARCELS.values()) + 1
_LEAST_ML = 50


def _draw_numbers() -> bytes:
    from voxopf.products import drawings

    return drawings.draw_parcel_numbers()


def _derive(measure: str) -> Callable[[Mapping[str, Any]], dict[str, float] | None]:
    def derive(record: Mapping[str, Any]) -> dict[str, float] | None:
        values = {name: parcel[measure] for name, parcel in record.get("parcels", {}).items()}
        return values if any(values.values()) else None

    return derive


_by_parcel = partial(Measure, column="{}", by="Parcels", names=(*freesurfer.PARCELS,))
VOLUMES = _by_parcel(
    "parcels",
    "Volume",
    "mL",
    2,
    table="parcels.tsv",
    derive=_derive("volume_ml"),
    in_record="Each parcel's volume_ml, thickness_mm and area_cm2.",
    meaning="The cortex in the DKT parcel {}.",
)
THICKNESSES = _by_parcel(
    "thicknesses",
    "Thickness",
    "mm",
    2,
    table="thickness.tsv",
    derive=_derive("thickness_mm"),
    meaning="The distance from the white surface to the nearest pial point, as a mean over {}.",
    draw_names=_draw_numbers,
)
AREAS = _by_parcel("areas", "White surface", "cm²", 1, table="", derive=_derive("area_cm2"))
MEAN_THICKNESS = Measure(
    "thickness_mm",
    "Mean cortical thickness",
    "mm",
    2,
    "thickness_mm",
    meaning="The cortex's mean thickness over the white surface of both hemispheres.",
)
NO_THICKNESS = Measure(
    "thickness_missing",
    "No thickness is given",
    "",
    None,
    "thickness_missing",
    meaning="Why a scan with parcels has no thickness.",
    explains_missing="thickness",
)


@dataclass(frozen=True, eq=False)
class Cortex:
    """A cortex holds the reduced brain's structures, and the ``cells`` that contain any cortex.

    Each of those cells is on the ``right`` or not, and has a number of cortical ``voxels``.
    """

    brain: ReducedBrain
    codes: np.ndarray
    cells: MaskCells
    right: np.ndarray
    voxels: np.ndarray

    @classmethod
    def of(cls, result: Result) -> "Cortex":
        brain, read = ReducedBrain(result), result.maps[STRUCTURES].raw
        codes = brain.pick_voxels(read)
        left, right = codes == _LEFT, codes == _RIGHT
        if brain.grid.step.max() > 1:
            left, right = (
                brain.average_voxels(partial(_is, code, read)) for code in (_LEFT, _RIGHT)
            )
        cells = MaskCells(left + right > 0, brain.grid.spacing)
        voxels = (left + right).take(cells.flat) * brain.grid.step.prod()
        return cls(brain, codes, cells, right.take(cells.flat) > 0, voxels)

    def measure(self, result: Result, survey: Survey) -> tuple[Thickness, np.ndarray]:
        """Return the thickness, and the share of the white surface for each voxel of each cell."""
        found = thickness.measure(result, survey, self.brain, self.codes, self.cells)
        areas = np.bincount(found.cells, found.areas, len(self.voxels)) / self.voxels
        return found, areas.astype(np.float32)


def _is(code: int, read: Callable[[Box], np.ndarray], box: Box) -> np.ndarray:
    return read(box) == code


def _divide_cortex(result: Result, survey: Survey, cortex: Cortex, runner: Runner) -> np.ndarray:
    """Return each cell's parcel code. Its side is that of the structures."""
    model = shipped.load("parcels")
    brain = region_labelling.brain_for(model, result, survey, runner)
    codes = region_labelling.label_cells(model, brain, cortex.cells, runner)
    return codes % 1000 + np.uint16(1000) * (1 + cortex.right)


def with_area(result: Result, task: Task) -> Maps:
    """Return the result's maps, with an area beside any thickness. Before 0.5 none was saved."""
    if AREA in result.maps or not {THICKNESS, PARCELS} <= result.maps.keys():
        return result.maps
    structure_maps = _implied_structures(result.maps)
    cortex, maker = (
        Cortex.of(replace(result, maps=Maps(result.maps | structure_maps))),
        task.maker.for_maps(AREA),
    )
    grids = {AREA: cortex.cells.on_grid(cortex.measure(result, task.survey)[1])}
    maker.by_chunk(
        "Measuring the cortex", partial(_paint, structure_maps, cortex.brain.grid, grids)
    )
    return Maps(result.maps | maker.maps)


def _make(result: Result, task: Task) -> Values:
    cortex, why_not = Cortex.of(result), thickness.why_not(task.survey)
    cells = cortex.cells
    if len(cells.flat) * cortex.brain.grid.cell_ml < _LEAST_ML:
        title = task.survey.scan.title
        raise VoxopfError(f"{title}: its mask holds too little cortex for --parcels; widen it")
    jobs: list[Callable[[], Any]] = [
        partial(_divide_cortex, result, task.survey, cortex, task.maker.runner)
    ]
    if not why_not:  # Thickness runs alongside the parcels, since much of either job is serial.
        jobs.append(partial(cortex.measure, result, task.survey))
    codes, *measured = task.maker.runner.local().map(
        "Measuring the cortex", lambda job: job(), jobs
    )
    grids = {PARCELS: cells.on_grid((codes % 1000).astype(np.uint8))}
    areas: np.ndarray = np.zeros(_CODES)
    weighted = areas
    if why_not:
        del task.maker.maps[THICKNESS], task.maker.maps[AREA]
    else:
        ((found, by_voxel),) = measured
        grids |= {THICKNESS: cells.on_grid(found.by_cell), AREA: cells.on_grid(by_voxel)}
        areas = np.bincount(codes[found.cells], found.areas, _CODES)
        weighted = np.bincount(codes[found.cells], found.areas * found.millimetres, _CODES)
    paint = partial(_paint, result.maps.only(STRUCTURES), cortex.brain.grid, grids)
    counts = np.sum(task.maker.by_chunk("Naming parcels", paint), axis=0)
    parcels = {
        name: {
            "volume_ml": float(counts[code] * result.grid.voxel_ml),
            "thickness_mm": float(weighted[code] / areas[code]) if areas[code] else None,
            "area_cm2": None if why_not else float(areas[code] / 100),
        }
        for name, code in freesurfer.PARCELS.items()
    }
    mean = float(weighted.sum() / areas.sum()) if areas.any() else None
    return {VOLUMES: parcels, MEAN_THICKNESS: mean} | ({NO_THICKNESS: why_not} if why_not else {})


def _paint(maps: Maps, grid: CoarseGrid, grids: Blocks, box: Box) -> tuple[Blocks, np.ndarray]:
    """Return a chunk's maps and parcel counts. Each cortical voxel takes its cell's values."""
    codes = maps.read(STRUCTURES, box).astype(np.uint16, order="C")
    at = np.flatnonzero((codes == _LEFT) | (codes == _RIGHT))
    if not len(at):
        return {PARCELS: codes}, np.zeros(_CODES, int)
    axes = zip(
        np.unravel_index(at, codes.shape), boxes.corner(box) - grid.origin, grid.step, strict=True
    )
    cells = np.ravel_multi_index(
        [(i + first) // step for i, first, step in axes], grid.shape, "clip"
    )
    blocks = {key: np.zeros(codes.shape, np.float32) for key in grids.keys() - {PARCELS}}
    for key, block in blocks.items():
        block.put(at, grids[key].take(cells))
    if PARCELS in grids:
        codes.put(at, grids[PARCELS].take(cells) + np.where(codes.take(at) == _LEFT, 1000, 2000))
    return blocks | {PARCELS: codes}, np.bincount(codes.take(at), minlength=_CODES)


def _implied_structures(maps: Maps) -> Maps:
    """Return the structures that the parcels show, which spares reading the scan for them."""
    return Maps(
        {STRUCTURES: replace(maps[PARCELS], adjust=_merge_parcels)} if PARCELS in maps else {}
    )


def _merge_parcels(codes: np.ndarray) -> np.ndarray:
    return np.where(codes < 1000, codes, np.where(codes < 2000, _LEFT, _RIGHT)).astype(np.uint8)


def _region_rows(record: Mapping[str, Any]) -> Iterator[RegionRow]:
    """Yield a row for each parcel, and the thickness and area of each hemisphere's cortex."""
    parcels = record.get("parcels", {})
    for name, own in parcels.items():
        row = {"seg": "parcels", "index": freesurfer.PARCELS[name], "region": name}
        yield row | {"gm_ml": own["volume_ml"]} | own
    for code, side in ((_LEFT, "ctx-lh"), (_RIGHT, "ctx-rh")):
        known = [
            own for name, own in parcels.items() if name.startswith(side) and own["thickness_mm"]
        ]
        if area := sum(own["area_cm2"] for own in known):
            mean = sum(own["area_cm2"] * own["thickness_mm"] for own in known) / area
            yield {"seg": "structures", "index": code, "thickness_mm": mean, "area_cm2": area}


def _method(record: Mapping[str, Any]) -> str:
    thickness = (
        " Thickness was measured from the white surface to the nearest pial point, with closed "
        "sulci split between their banks (after Dahnke et al., 2013)."
    )
    return (
        "The cortex was divided into the 62 parcels of the Desikan-Killiany-Tourville protocol by "
        "an optimum-path forest, trained on 16 brains of Mindboggle-101 (Klein and Tourville, "
        "2012)."
    ) + (thickness if MEAN_THICKNESS.value(record) else "")


def _draw(key: Map, result: Result, survey: Survey, view: "View") -> "Canvas":
    from voxopf.products import drawings

    return drawings.draw_parcels(
        view, result.maps[PARCELS], result.maps[key] if key == THICKNESS else None
    )


_OF_PARCELS = (
    "Each parcel should be one piece whose borders lie in the sulci, and the two hemispheres "
    "should look alike."
)
_OF_THICKNESS = (
    "A sound cortex is thinnest in the occipital lobe and behind the central sulcus, and thickest "
    "in the temporal pole and the insula. A very thick patch is often dura."
)
PRODUCT = Product(
    "parcels",
    "parcels",
    _make,
    (PARCELS, THICKNESS, AREA),
    (VOLUMES, THICKNESSES, AREAS, MEAN_THICKNESS, NO_THICKNESS),
    (
        Picture("Parcels", PARCELS, partial(_draw, PARCELS), _OF_PARCELS),
        Picture("Cortical thickness", THICKNESS, partial(_draw, THICKNESS), _OF_THICKNESS),
    ),
    needs=(structures.PRODUCT, warp.PRODUCT),
    method=_method,
    region_rows=_region_rows,
    implies=_implied_structures,
    references={
        "Dahnke et al., 2013": "Dahnke R, Yotter RA, Gaser C (2013). Cortical thickness and "
        "central surface estimation. NeuroImage 65.",
        "Klein and Tourville, 2012": "Klein A, Tourville J (2012). 101 labeled brain images and a"
        " consistent human cortical labeling protocol. Frontiers in Neuroscience 6.",
    },
)
PRODUCTS = (PRODUCT,)
