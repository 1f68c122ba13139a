"""How a product is declared. docs/contributing.md shows how to add one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from voxopf.segment.chunks import MapMaker
from voxopf.segment.figures import Figure
from voxopf.segment.maps import Map
from voxopf.segment.segmentation import Segmentation
from voxopf.survey.findings import Survey

Values = dict[Figure, Any]


@dataclass(frozen=True, eq=False)
class Product:
    """Maps and figures that follow from the labels. They are made again after an edit.

    Attributes
    ----------
    option
        The field of the settings that asks for it. If that needs anatomy, so does the product.
        A product that has no option is always made.
    applies
        Says whether it can be made of a result, in place of that rule about anatomy.
    make
        Fills its maps, by chunk or at once, and returns its figures' values.
    needs
        The products whose maps it reads. They stand before it in the list.
    always_measured
        Its figures are found even if its maps are not asked for.
    beyond_the_mask
        Its maps have values outside the brain's mask too, so its chunks cover all of the scan.
    method
        What ``methods.md`` says of it. It cites the papers of :mod:`voxopf.cohort.methods`.
    check
        Refuses a scan that it cannot be made of, before that is labelled.
    """

    option: str
    make: Callable[[Segmentation, MapMaker], Values]
    maps: tuple[Map, ...]
    figures: tuple[Figure, ...] = ()
    needs: tuple["Product", ...] = ()
    always_measured: bool = False
    check: Callable[[Survey], None] | None = None
    applies: Callable[[Segmentation], bool] | None = None
    beyond_the_mask: bool = False
    method: Callable[[Mapping[str, Any]], str] | str = ""
