"""A toy product, declared here alone, reaches everything. docs/contributing.md points to this."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import record, rows, voxels

import voxopf
from voxopf.cli import console, options
from voxopf.geometry import boxes
from voxopf.geometry.grids import plain_grid
from voxopf.options import Settings, extra
from voxopf.outputs.layout import OutputPaths
from voxopf.products import catalogue, making
from voxopf.products.product import Product
from voxopf.segment.figures import Figure
from voxopf.segment.inputs import Inputs
from voxopf.segment.maps import LABELS, Map
from voxopf.segment.resources import Resources


@dataclass(frozen=True)
class ToySettings(Settings):
    sketch: bool = extra("Write a sketch of the white matter")


def half_resolution(grid):
    return plain_grid(tuple((n + 1) // 2 for n in grid.shape), grid.affine @ np.diag([2, 2, 2, 1]))


SKETCH = Map(
    "sketch",
    "u2",
    name="sketch",
    bids_name="desc-sketch_dseg",
    sidecar={"Description": "White matter, roughly"},
    table={"Sketched": 40_000},
    grid=half_resolution,
)
CELLS = Figure("sketched_cells", "Sketched", "cells", digits=0, column="sketched")


def make(result, maker):
    labels = result.maps.read(LABELS, boxes.whole(result.survey.scan.grid.shape))
    white = labels[::2, ::2, ::2] == result.plan.codes["WM"]
    maker.put(SKETCH, white * 40_000)
    return {CELLS: int(white.sum())}


TOY = Product("sketch", make, maps=(SKETCH,), figures=(CELLS,))


@pytest.fixture(params=["nifti", "zarr"])
def result(request, scan, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(catalogue, "PRODUCTS", (*catalogue.PRODUCTS, TOY))
    settings = ToySettings(sketch=True, report=True, format=request.param)
    return voxopf.Result(making.segment(Inputs(scan.path), None, settings, Resources()))


@pytest.mark.parametrize("edited", [False, True])
def test_it_is_written_listed_shown_and_loaded(result, scan, capsys, edited):
    if edited:
        result = result.refine(
            np.where(np.c_[:60][..., None] < 20, 2, scan.labels) * (scan.labels > 0)
        )
    expected = voxels(result.labels)[::2, ::2, ::2] == 3
    cells, all_of_them = int(expected.sum()), (scan.labels[::2, ::2, ::2] == 3).sum()
    assert (cells < all_of_them) == edited
    suffix = result.save("out").name.removeprefix("brain_dseg")
    assert f"brain_sketch{suffix}" in record("out/brain_dseg.json")["outputs"]
    assert [(r["index"], r["name"]) for r in rows("out/brain_sketch.tsv")] == [
        ("40000", "Sketched")
    ]
    assert [*rows("out/summary.tsv")[0].items()][-1] == ("sketched", str(cells))
    page, line = Path("out/brain_report.html").read_text("utf-8"), f"Sketched: {cells:,} cells"
    console.result(result.info)
    assert line in page and line in capsys.readouterr().out and "> Sketch</label>" in page
    loaded = voxopf.load_result("out/brain_dseg.json")
    sketch = loaded._image(SKETCH)
    assert np.array_equal(voxels(sketch), 40_000 * expected)
    assert np.allclose(nib.affines.voxel_sizes(sketch.affine), 6)
    assert loaded.info["sketched_cells"] == cells


def test_its_flag_and_bids_name_follow_from_the_declarations():
    (flag,) = options.flags("sketch", kinds=(ToySettings,))
    assert (flag.opts, flag.is_flag, flag.section) == (["--sketch"], True, "Outputs")
    path = OutputPaths(Path(), "sub-01", bids=True).map(SKETCH, "nifti")
    assert path.name == "sub-01_desc-sketch_dseg.nii.gz"
