"""A scan's result is the same kind of value whether it was just made or was loaded."""

from dataclasses import dataclass

from voxopf.geometry.grids import Grid
from voxopf.results.maps import LABELS, Maps
from voxopf.results.record import Record


@dataclass(frozen=True, eq=False)
class Result:
    """The ``maps`` are read on demand, from memory or from their files."""

    record: Record
    maps: Maps

    @property
    def grid(self) -> Grid:
        return self.maps[LABELS].grid

    @property
    def classes(self) -> dict[str, int]:
        """Return the classes that the label map holds, each with its code."""
        return {name: self.record["codes"][name] for name in self.record["volumes_ml"]}
