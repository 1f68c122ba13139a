"""These classes declare a product. docs/contributing.md shows how to add one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from voxopf.io.images import open_volume
from voxopf.io.tables import files_digest
from voxopf.options import ProductInput, Settings
from voxopf.results.maps import Map, Maps
from voxopf.results.measures import Measure
from voxopf.results.result import Result
from voxopf.segment.chunks import MapMaker
from voxopf.survey.findings import Survey

if TYPE_CHECKING:
    from voxopf.pictures.canvas import Canvas
    from voxopf.pictures.view import View

Values = dict[Measure, Any]
RegionRow = dict[str, Any]
"""A row of ``regions.tsv`` has at least the keys seg and index."""


@dataclass(frozen=True, eq=False)
class Task:
    """A task is given to a product with the result. The product fills the ``maker``'s maps."""

    settings: Settings
    maker: MapMaker
    find_survey: Callable[[], Survey]

    @property
    def survey(self) -> Survey:
        """Return the survey. For a saved result, the scan is read only if a product calls this."""
        return self.find_survey()


class Picture(NamedTuple):
    """A picture appears in a result's report if the result has the map ``of``.

    Names in braces in its ``caption`` stand for the record's values.
    """

    title: str
    of: Map
    draw: Callable[[Result, Survey, "View"], "Canvas"]
    caption: str = ""


class Flag(NamedTuple):
    """A flag has a ``word`` for ``qc_flags``, a ``sentence``, and a test of the record."""

    word: str
    sentence: str
    is_raised: Callable[[Mapping[str, Any]], bool]


@dataclass(frozen=True, eq=False)
class Product:
    """A product is maps and measures that follow from the labels. It is made again after an edit.

    Attributes
    ----------
    name
        This is the product's key in the record's ``products``.
    option
        This setting asks for the maps. If the setting needs anatomy, so does the product. A product
        that has no option is always made.
    make
        This function fills the maps, by chunk or at once, and returns the measures' values.
    needs
        The product reads these products' maps. They stand before it in the catalogue.
    always_measured
        If this is true, the measures are taken even when the maps are not asked for.
    check
        This function refuses an unsuitable scan, before the scan is labelled.
    applies
        This function says whether a result can have the product. It replaces the anatomy rule.
    made_with
        This function returns the setting that the maps depend on, if not the option's value.
    beyond_the_mask
        If this is true, the maps have values outside the brain's mask, so chunks cover the scan.
    method
        This text describes the product in ``methods.md``.
    references
        These are the papers that the method cites, keyed by their citation in the text.
    recounts
        If this is true, the product takes its measures again whenever any other product is added.
    region_rows
        This function returns the product's cells of ``regions.tsv``, given a record.
    region_cells
        This function returns cells for every row of that table, given a record and the row.
    implies
        This function returns maps of earlier products that can be read out of this product's maps.
    """

    name: str
    option: str
    make: Callable[[Result, Task], Values]
    maps: tuple[Map, ...]
    measures: tuple[Measure, ...] = ()
    pictures: tuple[Picture, ...] = ()
    flags: tuple[Flag, ...] = ()
    needs: tuple["Product", ...] = ()
    always_measured: bool = False
    check: Callable[[Survey], None] | None = None
    applies: Callable[[Result, Settings], bool] | None = None
    made_with: Callable[[Settings], object] | None = None
    beyond_the_mask: bool = False
    method: Callable[[Mapping[str, Any]], str] | str = ""
    references: Mapping[str, str] = field(default_factory=dict)
    recounts: bool = False
    region_rows: Callable[[Mapping[str, Any]], Iterable[RegionRow]] | None = None
    region_cells: Callable[[Mapping[str, Any], RegionRow], RegionRow] | None = None
    implies: Callable[[Maps], Maps] | None = None


def open_image(source: Any) -> ProductInput:
    volume = open_volume(source)
    return ProductInput(volume, files_digest(volume.files) if volume.files else True, volume.files)


@dataclass(frozen=True, eq=False)
class Family:
    """A family has products for each file that its ``option`` names.

    ``open`` checks a file before any scan is segmented. ``build`` takes the key OPTION:STEM and the
    stem. The first product has that key as its name and option, and starts the others' names.
    """

    option: str
    build: Callable[[str, str], Sequence[Product]]
    open: Callable[[Any], ProductInput] = open_image
