"""Running every chunk of a scan, and what results."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from voxopf.core import boxes
from voxopf.core.boxes import Box
from voxopf.io.labels import LabelMap
from voxopf.io.stores import Store, new_stores
from voxopf.io.volume import Grid
from voxopf.model.fitted import FittedModel
from voxopf.segment import nuisance
from voxopf.segment.counting import Counter, Tally, Totals
from voxopf.segment.maps import BBR_WM, MapKey, MapPlan
from voxopf.segment.predictor import ChunkPredictor
from voxopf.segment.resources import Resources
from voxopf.survey.findings import Survey


@dataclass(frozen=True, eq=False)
class Maps:
    """A result's maps, and the scratch folders that hold them if they are large."""

    stores: dict[MapKey, Store]
    grid: Grid
    folders: tuple[object, ...] = ()

    def read(self, key: MapKey, box: Box) -> np.ndarray:
        """The values in a canonical box."""
        return self.grid.to_canonical(self.stores[key][self.grid.stored_box(box)])


@dataclass(frozen=True, eq=False)
class Segmentation:
    """``mask_kind`` is the mask as it was asked for, and ``files`` are the job's inputs."""

    predictor: ChunkPredictor
    plan: MapPlan
    maps: Maps
    totals: Totals
    truth: LabelMap | None
    mask_kind: str
    files: tuple[Path, ...]
    warnings: list[str]
    timings: dict[str, float]

    @property
    def survey(self) -> Survey:
        return self.predictor.survey

    @property
    def model(self) -> FittedModel:
        return self.predictor.model

    @property
    def volumes_ml(self) -> dict[str, float]:
        millilitres = self.totals.everywhere.sum(axis=0)[1:] * self.maps.grid.voxel_ml
        return dict(zip(self.plan.written, millilitres.tolist(), strict=False))

    @property
    def trained_on_this_scan(self) -> bool:
        return self.survey.census.checksum in self.model.training_voxels


def chunks_of(grid: Grid, resources: Resources) -> list[Box]:
    """In the file's own axes."""
    return boxes.tiles(boxes.whole(grid.stored_shape), int(resources.chunk))


def run_chunks(
    predictor: ChunkPredictor, truth: LabelMap | None, resources: Resources
) -> tuple[Maps, Totals]:
    grid, plan, chunk = predictor.survey.scan.grid, predictor.plan, int(resources.chunk)
    stores, folder = new_stores(grid, plan.types, chunk, plan.settings.format, resources.scratch)
    counter = Counter(plan, truth, training_voxels(predictor.model, predictor.survey))
    # A cluster's workers can write to a folder, but not to this process's memory.
    in_reach = stores if folder or resources.runner.client is None else {}
    chunks = chunks_of(grid, resources)
    work = partial(_run_chunk, predictor, counter, in_reach)
    done = resources.runner.map("Classifying", work, chunks)
    for box, (_, unwritten) in zip(chunks, done, strict=True):
        for key, block in unwritten.items():
            stores[key][box] = block
    if BBR_WM in stores:  # The one map that needs all of the brain at once.
        whole = boxes.whole(grid.stored_shape)
        stores[BBR_WM][whole] = nuisance.mend_surface(stores[BBR_WM][whole] > 0).view(np.uint8)
    return Maps(stores, grid, (folder,)), counter.total([tally for tally, _ in done])


def training_voxels(model: FittedModel, survey: Survey) -> np.ndarray | None:
    flat, shape = model.training_voxels.get(survey.census.checksum), survey.scan.grid.shape
    if flat is None:
        return None
    return np.column_stack(np.unravel_index(flat[flat < np.prod(shape)], shape))


def _run_chunk(
    predictor: ChunkPredictor, counter: Counter, stores: dict[MapKey, Store], stored: Box
) -> tuple[Tally, dict[MapKey, np.ndarray]]:
    """Count a chunk's maps, write those that have a store, and return the others."""
    grid = predictor.survey.scan.grid
    box = grid.canonical_box(stored)
    maps, unwritten = predictor.maps(box), {}
    for key in maps.keys() & predictor.plan.types.keys():
        if key in stores:
            stores[key][stored] = grid.to_stored(maps[key])
        else:
            unwritten[key] = grid.to_stored(maps[key])
    return counter.tally(box, maps), unwritten
