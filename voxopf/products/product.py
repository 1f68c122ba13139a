"""These classes declare a product. docs/contributing.md shows how to add one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from voxopf.options import Settings
from voxopf.results.maps import Map
from voxopf.results.measures import Measure
from voxopf.results.result import Result
from voxopf.segment.chunks import MapMaker
from voxopf.survey.findings import Survey

if TYPE_CHECKING:
    from voxopf.pictures.canvas import Canvas
    from voxopf.pictures.view import View

Values = dict[Measure, Any]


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
