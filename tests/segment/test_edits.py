"""Painted corrections."""

from pathlib import Path

import numpy as np
import pytest
from helpers import record, save, voxels
from scipy import ndimage
from scipy.sparse import csgraph, lil_array

import voxopf
from voxopf.segment import spreading


def stroke_in(region, code):
    """A short line through the deepest part of a region."""
    x, y, z = np.unravel_index(ndimage.distance_transform_edt(region).argmax(), region.shape)
    edits = np.zeros(region.shape, np.uint8)
    edits[x, y - 2 : y + 3, z] = code
    return edits


@pytest.fixture(scope="module")
def thalamus(human):
    return voxels(human.result.structures) == 10


@pytest.mark.parametrize(("code", "name"), [(2, "GM"), (4, "class 4"), (255, None)])
def test_a_stroke_claims_its_structure_and_everything_follows(human, thalamus, code, name):
    edits = stroke_in(thalamus, code)
    result = human.result.refine(edits)
    labels, expected = voxels(result.labels), result.classes.get(name, 0)
    changed = labels != human.labels
    assert (labels[edits > 0] == expected).all() and (labels[thalamus] == expected).mean() > 0.8
    assert np.count_nonzero(changed & ~thalamus) < 0.3 * thalamus.sum()
    assert result.info["edits"]["changed_voxels"] == changed.sum()
    assert np.array_equal(voxels(result.mask), labels > 0)
    for tissue, own in result.classes.items():
        assert result.volumes_ml[tissue] == pytest.approx((labels == own).sum() * 0.008)
        assert np.array_equal(voxels(result.probabilities[tissue])[changed], labels[changed] == own)
    assert (voxels(result.pve["GM"])[changed] == (name == "GM")).all()
    named = voxels(result.structures) == 10
    assert result.structures_ml["Left-Thalamus"] == pytest.approx(named.sum() * 0.008)
    assert np.array_equal(voxels(human.result.labels), human.labels)


def test_without_anatomy_it_stops_at_edges_and_within_20_mm(scan):
    result = voxopf.segment_volume(scan.path)
    edits = stroke_in(scan.truth == 3, 7)
    labels = voxels(result.refine(edits, label_scheme="7=lesion").labels)
    assert (labels == 7).sum() > 10 * (edits > 0).sum() and (
        scan.truth[labels == 7] == 3
    ).mean() > 0.99
    assert ndimage.distance_transform_edt(edits == 0, 3)[labels != scan.labels].max() <= 20
    assert np.array_equal(voxels(result.refine(0 * edits).labels), scan.labels)
    edits[0, 0, 0] = 2
    assert voxels(result.refine(edits).labels)[0, 0, 0] == 2


def test_excluded_voxels_and_unwritten_tissues_stay_0(human):
    edits = stroke_in(human.truth == 3, 3) + stroke_in(human.truth == 1, 1)
    lesion = ndimage.binary_dilation(edits == 3, iterations=3)
    result = voxopf.segment_volume(human.path, exclude=lesion, tissues="gm,wm", edits=edits)
    assert np.array_equal(voxels(result.labels)[lesion], edits[lesion])
    assert list(result.volumes_ml) == ["GM", "WM"] and not (voxels(result.labels) == 1).any()


def test_the_command_and_one_stroke_after_another_agree(human, thalamus, cli):
    one, other = stroke_in(thalamus, 2), stroke_in(voxels(human.result.structures) == 16, 9)
    save("edits.nii", one + other, human.affine)
    Path("edits.tsv").write_text("index\tname\n9\tstem\n")
    cli(
        "segment",
        human.path,
        "--edits",
        "edits.nii",
        "-o",
        "out",
        "--chunk",
        40,
        "--format",
        "zarr",
    )
    stepwise = human.result.refine(one).refine(other, label_scheme="9=stem")
    assert voxopf.evaluate(stepwise, "out/human_dseg.nii.zarr").mean_dice == 1
    assert record("out/human_dseg.json")["edits"] == stepwise.info["edits"]
    assert list(stepwise.classes) == ["CSF", "GM", "WM", "stem"]


def test_an_edited_copy_is_taken_as_it_is(human, thalamus, tmp_path):
    copy = human.labels.copy()
    copy[stroke_in(thalamus, 1) > 0], copy[20:24, 50:54, 70] = 4, 0
    labels = voxels(human.result.refine(copy).labels)
    assert np.array_equal(labels, copy)
    named_like_bids = save(tmp_path / "sub-01_desc-fixed_dseg.nii.gz", copy, human.affine)
    assert np.array_equal(voxels(human.result.refine(named_like_bids).labels), copy)


@pytest.mark.parametrize("seed", range(4))
def test_the_forest_reaches_what_the_cheapest_paths_do(seed):
    rng, shape, root = np.random.default_rng(seed), (7, 8, 9), (3, 4, 4)
    image, zooms = rng.normal(0, 0.2 + 0.3 * (seed % 2), shape).astype("f4"), rng.uniform(1, 2.5, 3)
    structures = np.where(rng.random(shape) < 0.2, 5, seed % 2).astype("u1")
    passable, aim = rng.random(shape) < 0.9, np.float32(0.1)
    low, high = sorted((image[root], aim))
    inside = structures[root] > 0
    tolerance = spreading._TOLERANCE_IN_STRUCTURE if inside else spreading._TOLERANCE
    tolls = 1 + (np.maximum(low - image, image - high).clip(0) / tolerance) ** 4
    tolls += spreading._BARRIER * (structures != structures[root])
    graph, number = lil_array((image.size, image.size)), np.arange(image.size).reshape(shape)
    for voxel in np.argwhere(passable):
        for step in np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)]):
            if ((voxel + step >= 0) & (voxel + step < shape)).all():
                graph[number[*(voxel + step)], number[*voxel]] = tolls[*voxel] * zooms @ abs(step)
    costs = csgraph.dijkstra(graph.tocsr(), indices=number[root]).reshape(shape)
    roots = np.full(shape, -1, np.int32)
    spreading.grow_forest(
        image,
        structures,
        passable,
        np.array([root]),
        aim[None],
        zooms,
        spreading._HANDICAP_ELSEWHERE,
        roots,
    )
    handicap = spreading._HANDICAP_IN_STRUCTURE if inside else spreading._HANDICAP_ELSEWHERE
    assert np.array_equal(roots == 0, costs < handicap)


def test_a_copy_in_another_order_needs_its_scheme(human):
    in_bids_order = np.array([0, 3, 1, 2], "u1")[human.labels]
    with pytest.raises(voxopf.VoxopfError, match=r"another order.*--label-scheme"):
        human.result.refine(in_bids_order)
    result = human.result.refine(in_bids_order, label_scheme="bids")
    assert np.array_equal(voxels(result.labels), human.labels) and result.info["warnings"] == []


@pytest.mark.parametrize("cause", ["of the brain", "mL of air"])
def test_edits_that_are_no_correction_are_warned_of(human, cause):
    edits = np.roll(human.labels, 1, 0) if cause == "of the brain" else human.labels.copy()
    edits[:8, :8, -8:] = 2 * (cause == "mL of air")
    with pytest.warns(voxopf.VoxopfWarning):
        warnings = human.result.refine(edits).info["warnings"]
    assert cause in warnings[0]


def test_refining_uses_the_scratch_folder(scan, tmp_path):
    result = voxopf.segment_volume(scan.path, format="zarr", scratch=tmp_path)
    refined = result.refine(stroke_in(scan.truth == 3, 2))
    assert all(
        tmp_path in volume.data.path.parents for key, volume in refined._maps.items() if key.name
    )
