"""This module allocates a scan's maps and fills them, chunk by chunk or all at once."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

import numpy as np

from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.grids import Grid
from voxopf.io import stores
from voxopf.io.scratch import Scratch
from voxopf.io.volume import Volume
from voxopf.results.maps import Map, Maps
from voxopf.segment.resources import Resources

Counted = TypeVar("Counted")
Blocks = dict[Map, np.ndarray]
"""Blocks hold the values of some maps in one canonical box. An all-zero block may be left out."""


class MapMaker:
    """A map maker allocates blank ``maps`` for a scan on ``grid``, and fills them.

    Values for any other map are dropped. Chunks are cropped to the box ``within``, if it is given.
    """

    def __init__(
        self,
        maps: Iterable[Map],
        grid: Grid,
        file_format: str,
        resources: Resources,
        within: Box | None = None,
    ) -> None:
        self._within = within or boxes.whole(grid.shape)
        self._grid, self.runner = grid, resources.runner
        self._format, self._resources = file_format, resources
        self._edges: tuple[int, ...] = (resources.chunk,) * 3
        shape = grid.stored_shape
        if file_format != "zarr" and max(shape) <= 3 * resources.chunk:
            # When there are few chunks, equal sizes balance the threads' load best.
            self._edges = tuple(math.ceil(n / math.ceil(n / resources.chunk)) for n in shape)
        grids = {key: key.grid(grid) if key.grid else grid for key in maps}
        self._transforms = {key: on for key, on in grids.items() if key.is_transform}
        layouts = {key: (on, key.dtype) for key, on in grids.items() if not key.is_transform}
        self.maps = Maps(stores.new_volumes(layouts, self._edges, file_format, resources.scratch))

    def for_maps(self, *maps: Map) -> "MapMaker":
        """Return a maker of other maps, which are not part of the result."""
        return MapMaker(maps, self._grid, self._format, self._resources)

    def by_chunk(self, stage: str, work: Callable[[Box], tuple[Blocks, Counted]]) -> list[Counted]:
        """Run ``work`` on each chunk through Dask, perhaps on a cluster, and return its tallies."""
        grid, runner = self._grid, self.runner
        tiles = map(grid.canonical_box, boxes.tiles(boxes.whole(grid.stored_shape), self._edges))
        chunks = [box for tile in tiles if min(boxes.size(box := boxes.common(tile, self._within)))]
        # Other processes can write to a map on disk, but not to one in this process's memory.
        in_reach = Maps({k: v for k, v in self.maps.items() if v.keep or not runner.scheduler})
        scratches = {own.keep for own in self.maps.values() if isinstance(own.keep, Scratch)}
        for scratch in scratches:
            scratch.note_contents()
        done = runner.map(stage, partial(_run_chunk, work, {*self.maps}, in_reach), chunks)
        for box, (unwritten, _) in zip(chunks, done, strict=True):
            for key, values in unwritten.items():
                stores.put(self.maps[key], box, values)
        for scratch in scratches:
            scratch.check_contents()
            scratch.note_contents()
        return [tally for _, tally in done]

    def put(self, key: Map, values: np.ndarray) -> None:
        """Store a whole map. The ``values`` lie on the map's own grid, in canonical order."""
        if key in self._transforms:
            self.maps[key] = Volume(values, self._transforms[key])
        elif key in self.maps:
            stores.put(self.maps[key], boxes.whole(values.shape), values)


def _run_chunk(
    work: Callable[[Box], tuple[Blocks, Counted]], kept: set[Map], in_reach: Maps, box: Box
) -> tuple[Blocks, Counted]:
    blocks, tally = work(box)
    for key in blocks.keys() & in_reach.keys():
        stores.put(in_reach[key], box, blocks[key])
    return {key: blocks[key] for key in blocks.keys() & kept - in_reach.keys()}, tally
