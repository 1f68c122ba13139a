"""These declarations serve every map of a user's regions, whether a model or an atlas made it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from voxopf.core import limits
from voxopf.core.errors import Occupied
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.coarse import CoarseGrid
from voxopf.io.tables import as_markdown
from voxopf.labels.label_maps import LabelMap
from voxopf.labels.region_tables import Region
from voxopf.labels.schemes import FAST
from voxopf.products import parcels
from voxopf.products.parcels import AREA, THICKNESS
from voxopf.products.product import Picture, Product, RegionRow, Task, Values
from voxopf.results.maps import ANATOMICAL_TISSUES, MASK, Map, Maps
from voxopf.results.measures import Measure, Mixture
from voxopf.results.result import Result
from voxopf.segment.chunks import Blocks
from voxopf.survey.findings import Survey

if TYPE_CHECKING:
    from voxopf.pictures.canvas import Canvas
    from voxopf.pictures.view import View

_CODES = limits.CODE + 1
_MOSTLY_CORTEX = 0.5
"""A region gets a thickness only if the cortex is more than this share of its grey matter."""
_COLUMNS = (
    ("volume_ml", "Volume", "mL", 2),
    ("gm_ml", "Grey matter", "mL", 2),
    ("thickness_mm", "Thickness", "mm", 2),
    ("area_cm2", "White surface", "cm²", 1),
    ("dice", "Dice", "", 3),
)


def hidden(key: str, meaning: str) -> Measure:
    """Return a measure that only the record holds."""
    return Measure(key, "", "", None, table="", is_shown=False, meaning=meaning)


def in_bids(stem: str) -> str:
    """Return a stem as a label in a BIDS name, which has only letters and digits."""
    return re.sub("[^A-Za-z0-9]", "", stem) or stem.encode().hex()[:16]


def in_column(name: str) -> str:
    """Return the name of a summary's column. Its braces are doubled, as it is a template."""
    return name.replace("{", "{{").replace("}", "}}")


@dataclass(frozen=True)
class UsersRegions:
    """These are the regions of the file whose name has this ``stem``, and is given as ``key``."""

    key: str
    stem: str

    @property
    def map(self) -> Map:
        name, bids_name = (f"seg-{own}_dseg" for own in (self.stem, in_bids(self.stem)))
        sidecar = {"Description": f"The regions of {self.stem}", "Manual": False}
        return Map(
            "regions",
            "u2",
            name,
            bids_name,
            sidecar,
            label=self.stem,
            table_key=f"{self.key}:table",
        )

    @property
    def in_markdown(self) -> str:
        return as_markdown(self.stem)

    @property
    def source(self) -> Measure:
        """Return the measure that flags a cohort whose files had one name but other content."""
        mixture = Mixture(
            f"files called {self.stem}", "regions", "give each file a name of its own"
        )
        return replace(hidden(self.key, "A short digest of the file."), must_match=mixture)

    @property
    def measures(self) -> tuple[Measure, ...]:
        """Return the measures of the product that makes the map."""
        table = hidden(self.map.table_key, "The code, the name and the colour of each region.")
        return self.source, table, self.corrected

    @property
    def corrected(self) -> Measure:
        return hidden(self.map.corrected_key, "Whether the user has corrected the map.")

    @property
    def picture(self) -> Picture:
        caption = "Each region should fill the structure that it names, and keep to its own side."
        return Picture(self.map.title, self.map, partial(_draw, self.map.title), caption)

    def values(self, regions: list[Region], task: Task) -> Values:
        """Return the values of :attr:`measures` for a map that has just been made."""
        digest = str(task.settings.extras[self.key])[:8]
        return dict(zip(self.measures, (digest, [*map(list, regions)], False), strict=True))

    def paint(self, result: Result, task: Task, grid: CoarseGrid, codes: np.ndarray) -> None:
        """Fill the map. Each voxel of the brain's mask takes the code of its cell on ``grid``."""
        task.maker.by_chunk(
            "Naming regions", partial(_paint, self.map, result.maps.only(MASK), grid, codes)
        )

    def sizes_product(self) -> Product:
        """Return the product that measures each region, and scores it if a truth is given."""
        sizes = hidden(f"{self.key}:sizes", "Each region's measures, as in regions.tsv.")
        by = f"Regions of {self.stem}"
        shown = tuple(
            Measure(
                f"{sizes.key}:{column}",
                title,
                unit,
                digits,
                by=by,
                table="",
                derive=partial(_column, sizes.key, column),
            )
            for column, title, unit, digits in _COLUMNS
        )
        mean = Measure(
            f"{self.key}:dice",
            f"Mean Dice of {self.stem}",
            "",
            4,
            in_column(f"mean_dice_{self.stem}"),
            derive=partial(_mean_dice, sizes.key),
            meaning="The mean overlap of the regions with the truth.",
        )
        return Product(
            sizes.key,
            "",
            partial(self._measure, sizes),
            (),
            (sizes, *shown, mean),
            applies=lambda result, _: self.map in result.maps,
            recounts=True,
            region_rows=partial(self._rows, sizes.key),
        )

    def _measure(self, sizes: Measure, result: Result, task: Task) -> Values:
        volume, table = result.maps[self.map], self.map.described_by(result.record).table or {}
        if not volume.grid.is_same_as(result.grid):
            raise Occupied(f"{volume.title}: is no longer on its scan's grid; save it on that grid")
        truth = task.settings.input(f"{self.key}:truth")
        maps = parcels.with_area(result, task).only(self.map, ANATOMICAL_TISSUES, THICKNESS, AREA)
        tally = partial(_tally, self.map, maps, truth and truth.on(result.grid))
        sums = np.zeros((7, _CODES))
        for codes, part in task.maker.by_chunk("Measuring regions", tally):
            sums[:, codes] += part
        if unknown := {*np.flatnonzero(sums[0]).tolist()} - {0, *table.values()}:
            raise Occupied(
                f"{volume.title}: was changed, and its code {min(unknown)} has no name; repaint it"
            )
        earlier, found = sizes.value(result.record) or {}, {}
        for name, code in table.items():
            voxels, grey, cortex, area, weighted, true, shared = sums[:, code].tolist()
            own = {"volume_ml": voxels * result.grid.voxel_ml, "gm_ml": grey * result.grid.voxel_ml}
            if area and cortex > _MOSTLY_CORTEX * grey:
                own |= {"thickness_mm": weighted / area, "area_cm2": area / 100}
            if truth and voxels + true:
                own["dice"] = 2 * shared / (voxels + true)
            found[name] = own
        # An earlier score still holds if no truth is given now and the map is as it was.
        is_same = all(
            earlier.get(n, {}).get("volume_ml") == own["volume_ml"] for n, own in found.items()
        )
        if is_same and not truth:
            found = {name: earlier[name] | own for name, own in found.items()}
        return {sizes: found}

    def _rows(self, key: str, record: Mapping[str, Any]) -> Iterator[RegionRow]:
        for code, name, _ in record[self.map.table_key] if key in record["products"] else ():
            yield {"seg": self.stem, "index": code, "region": name} | record[key][name]


def _column(key: str, column: str, record: Mapping[str, Any]) -> dict[str, float | None] | None:
    values = {name: own.get(column) for name, own in record.get(key, {}).items()}
    return values if any(value is not None for value in values.values()) else None


def _mean_dice(key: str, record: Mapping[str, Any]) -> float | None:
    scores = [own["dice"] for own in record.get(key, {}).values() if "dice" in own]
    return float(np.mean(scores)) if scores else None


def _paint(
    key: Map, maps: Maps, grid: CoarseGrid, codes: np.ndarray, box: Box
) -> tuple[Blocks, None]:
    cells = (np.rint(along).astype(int) for along in grid.coordinates_of(box))
    return {key: codes[np.ix_(*cells)] * (maps.read(MASK, box) > 0)}, None


def _tally(
    key: Map, maps: Maps, truth: LabelMap | None, box: Box
) -> tuple[Blocks, tuple[np.ndarray, np.ndarray]]:
    """Return the codes in a chunk, and seven sums for each."""
    codes = np.rint(maps.read(key, box)).clip(0, limits.CODE).astype(np.uint16)
    true = truth.classes(box) if truth else np.zeros(boxes.size(box), np.uint16)
    at = np.nonzero(codes)
    own, millimetres, area = codes[at], maps.read(THICKNESS, box)[at], maps.read(AREA, box)[at]
    is_grey = maps.read(ANATOMICAL_TISSUES, box)[at] == FAST["GM"]
    sums = [
        np.bincount(own, w, _CODES)
        for w in (None, is_grey, millimetres > 0, area, area * millimetres)
    ]
    sums += [np.bincount(true[true > 0], None, _CODES), np.bincount(own, own == true[at], _CODES)]
    present = np.flatnonzero(sums[0] + sums[5])
    return {}, (present, np.array(sums)[:, present])


def _draw(title: str, result: Result, survey: Survey, view: "View") -> "Canvas":
    from voxopf.pictures import slices

    return slices.with_and_without(view, title)
