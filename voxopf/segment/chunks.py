"""The work on one chunk: features, labels, the maps that were asked for, and counts."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from voxopf import boxes
from voxopf.boxes import Box
from voxopf.features.context import Context
from voxopf.features.recipe import Block, Recipe, local_features, partial_volumes
from voxopf.features.survey import Survey
from voxopf.io.labels import LabelMap
from voxopf.io.schemes import TISSUES
from voxopf.opf.learning import confusion
from voxopf.quality.scores import renumbering
from voxopf.segment.model import Parts, weigh
from voxopf.segment.settings import Settings, output_codes

_ROWS = 2**17
"""Voxels classified at a time: few enough that their features stay in the processor's cache."""
_PVE_UNIT = 2**16
"""Fractions are summed as integers, so that the order of the chunks cannot change a volume."""


@dataclass(frozen=True)
class Tally:
    """A chunk's counts and PVE sums.

    ``counts`` are the non-zero ``cells`` of two stacked confusion matrices: over all voxels, and
    over those that were trained on. Whole matrices would add up, with many classes and chunks.
    """

    cells: tuple[np.ndarray, ...]
    counts: np.ndarray
    fractions: np.ndarray
    not_stored: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Segmenter:
    """All that a chunk's task needs.

    ``written`` are the classes to write and score; ``files`` are the job's inputs.
    """

    survey: Survey
    parts: Parts
    settings: Settings
    written: tuple[str, ...]
    truth: LabelMap | None
    context: Context | None
    files: tuple[Path, ...]

    @cached_property
    def codes(self) -> dict[str, int]:
        return output_codes(self.parts.codes, self.settings.bids_order)

    @cached_property
    def scored(self) -> tuple[str, ...]:
        extra = self.truth.names if self.truth and not self.settings.tissues else ()
        return tuple(dict.fromkeys((*self.written, *extra)))

    @cached_property
    def probability_maps(self) -> dict[str, str]:
        """The map of each class. Only letters and digits of its name reach a file's name."""
        plain = {name: re.sub("[^A-Za-z0-9]", "", name)[:40] for name in self.codes}
        folded = [text.lower() for text in plain.values()]
        if "" in folded or len({*folded}) < len(folded):
            plain = {name: f"{text}x{self.codes[name]}" for name, text in plain.items()}
        asked = self.settings.probabilities
        return {name: f"label-{text}_probseg" for name, text in plain.items() if asked}

    @cached_property
    def pve_maps(self) -> dict[str, str]:
        return {name: f"label-{name}_pve" for name in TISSUES if self.settings.pve}

    @cached_property
    def types(self) -> dict[str, np.dtype]:
        """Every map that is made, by the end of its file's name."""
        codes = np.min_scalar_type(max(self.codes.values()))
        floats = [*self.probability_maps.values(), *self.pve_maps.values()]
        floats += ["corrected", "bias"] if self.settings.save_corrected else []
        return {"dseg": codes, "mask": np.dtype("u1"), **dict.fromkeys(floats, np.dtype("f4"))}

    @cached_property
    def seen(self) -> np.ndarray | None:
        """The voxels (n, 3) of this very scan that the model was trained on, if any."""
        flat, shape = self.parts.seen.get(self.survey.checksum), self.survey.volume.grid.shape
        if flat is None:
            return None
        return np.column_stack(np.unravel_index(flat[flat < np.prod(shape)], shape))

    def maps(self, box: Box) -> dict[str, np.ndarray]:
        """The maps in a canonical box. Those that are all zero may be left out."""
        survey, maps = self.survey, {}
        if self.settings.save_corrected:
            maps["bias"] = survey.lattice.interpolate(survey.bias, box)
            values = np.nan_to_num(survey.volume.read(box), posinf=0, neginf=0)
            maps["corrected"] = values / maps["bias"]
        block = local_features(survey, self.parts.recipe, box)
        if block is None:
            return maps
        for key, values in self._columns(block).items():
            # Padded: with strides of a power of two, changing the axis order thrashes the cache.
            maps[key] = np.zeros(np.add(boxes.size(box), 2), self.types[key])[2:, 2:, 2:]
            maps[key][boxes.shift(block.box, -boxes.corner(box))][block.inside] = values
        return maps

    def _columns(self, block: Block) -> dict[str, Any]:
        """The value of each map at each voxel of the block's mask."""
        parts, n = self.parts, len(block.vectors)
        codes = np.array([c * (name in self.written) for name, c in self.codes.items()])
        keys = ("dseg", *self.probability_maps.values())
        columns: dict[str, Any] = {key: np.empty(n, self.types[key]) for key in keys}
        for first in range(0, n, _ROWS):
            rows = slice(first, first + _ROWS)
            vectors = block.vectors[rows]
            if self.context:
                vectors = self.context.extend(vectors, block.voxels(rows))
            vectors = weigh(vectors, parts.recipe, parts.layers)
            labels = parts.classifier.predict(vectors)
            columns["dseg"][rows] = codes[labels]
            if self.probability_maps:
                for key, chances in zip(
                    keys[1:], parts.probabilities(vectors, labels).T, strict=True
                ):
                    columns[key][rows] = chances
        if self.pve_maps:
            recipe = parts.recipe if parts.recipe.corrected else Recipe()
            clean = (
                block if parts.recipe.corrected else local_features(self.survey, recipe, block.box)
            )
            assert clean is not None
            columns |= zip(
                self.pve_maps.values(), partial_volumes(clean.vectors, recipe).T, strict=True
            )
        return {**columns, "mask": 1}

    def labels(self, stored: Box) -> np.ndarray:
        """The label map in a box of the file's own axes."""
        grid = self.survey.volume.grid
        found = self.maps(grid.canonical_box(stored)).get("dseg")
        return (
            np.zeros(boxes.size(stored), self.types["dseg"])
            if found is None
            else grid.to_stored(found)
        )

    def run(self, stores: dict[str, Any], stored: Box) -> Tally:
        """Make a chunk's maps, write those that have a store within reach, and count."""
        grid = self.survey.volume.grid
        box = grid.canonical_box(stored)
        maps = self.maps(box)
        for key in maps.keys() & stores.keys():
            stores[key][stored] = grid.to_stored(maps[key])
        fractions = [
            np.rint(maps.get(key, np.zeros(1)) * _PVE_UNIT).sum(dtype=np.int64) / _PVE_UNIT
            for key in self.pve_maps.values()
        ]
        rest = {key: grid.to_stored(maps[key]) for key in maps.keys() - stores.keys()}
        counts = np.stack(self._count(box, maps.get("dseg")))
        cells = np.nonzero(counts)
        return Tally(cells, counts[cells], np.array(fractions), rest)

    def _count(self, box: Box, codes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        n = len(self.scored) + 1
        counts, seen = np.zeros((2, n, n), np.int64)
        written = [self.codes[name] for name in self.written]
        if self.truth is None:
            if codes is not None:
                counts[0, 1:] = [np.count_nonzero(codes == code) for code in written]
            return counts, seen
        numbers = np.zeros(max(written) + 1, np.uint16)
        numbers[written] = np.arange(len(written)) + 1
        true = renumbering(self.truth.names, self.scored)[self.truth.classes(box)]
        found = np.zeros_like(true) if codes is None else numbers[codes]
        if self.seen is not None:
            at = tuple((self.seen[boxes.holds(box, self.seen)] - boxes.corner(box)).T)
            seen = confusion(true[at], found[at], n)
        return confusion(true, found, n), seen
