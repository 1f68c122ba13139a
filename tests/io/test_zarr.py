import pickle
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import zarr
from helpers import voxels
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader

import voxopf
from voxopf.geometry import boxes
from voxopf.geometry.grids import plain_grid
from voxopf.io import ngff
from voxopf.io.images import open_volume
from voxopf.io.omezarr import create_zarr
from voxopf.io.volume import Scan
from voxopf.segment import checks


def test_another_reader_opens_what_is_written(scan, cli):
    turned = nib.load(scan.path).as_reoriented([[1, -1], [0, 1], [2, 1]])
    nib.save(turned, "T1.nii")
    cli("segment", "T1.nii", "-o", "out", "--format", "zarr", "--chunk", 40)
    (node,) = Reader(parse_url("out/T1_dseg.nii.zarr"))()
    assert np.array_equal(node.data[0].compute().T, voxels(voxopf.segment_volume(turned).labels))
    assert node.metadata["coordinateTransformations"][0][0]["scale"] == [3, 3, 3]
    assert np.allclose(open_volume(Path("out/T1_dseg.nii.zarr")).grid.stored_affine, turned.affine)
    assert voxopf.evaluate("out/T1_dseg.nii.zarr", (scan.labels, scan.affine)).mean_dice == 1
    cli("segment", "T1.nii", "-o", "out", "--format", "zarr", "--overwrite")


@pytest.mark.parametrize("version", [2, 3])
def test_plain_ome_zarr_is_read(scan, tmp_path, version):
    group = zarr.open_group(tmp_path / "T1.ome.zarr", mode="w", zarr_format=version)
    group.create_array("s0", data=scan.values.T[None, None], chunks=(1, 1, 16, 32, 32))
    changes = [
        {"type": "scale", "scale": [1, 1, 3000, 3000, 3000]},
        {"type": "translation", "translation": [0, 0, *(1000 * scan.affine[2::-1, 3])]},
    ]
    axes = [{"name": "t"}, {"name": "c"}, *({"name": n, "unit": "micrometer"} for n in "zyx")]
    scales = [{"axes": axes, "datasets": [{"path": "s0", "coordinateTransformations": changes}]}]
    group.attrs.update(
        {"multiscales": scales} if version == 2 else {"ome": {"multiscales": scales}}
    )
    with pytest.warns(voxopf.VoxopfWarning, match="no orientation"):
        labels = voxopf.segment_volume(tmp_path / "T1.ome.zarr").labels
    assert np.array_equal(voxels(labels), scan.labels) and np.allclose(labels.affine, scan.affine)


def test_zarr_without_geometry_is_refused(scan, tmp_path):
    zarr.save_array(tmp_path / "T1.zarr", scan.values)
    with pytest.raises(voxopf.VoxopfError, match="voxel size is unknown"):
        voxopf.segment_volume(tmp_path / "T1.zarr")


def written(path, values, scales, **arrays):
    group = zarr.open_group(path, mode="w", zarr_format=2)
    for name, data in {"0": values, **arrays}.items():
        group.create_array(name, data=np.array(data))
    group.attrs["multiscales"] = [{"datasets": [{"path": "0"}]} | scales]
    return path


def level(*changes):
    return {"datasets": [{"path": "0", "coordinateTransformations": list(changes)}]}


@pytest.mark.parametrize("as_object", [False, True])
@pytest.mark.parametrize("shift", [0, 150])
def test_orientation(scan, tmp_path, as_object, shift):
    values = ("inferior-to-superior", "anterior-to-posterior", "right-to-left")
    axes = [
        {"name": name, "orientation": {"type": "anatomical", "value": v} if as_object else v}
        for name, v in zip("zyx", values, strict=True)
    ]
    affine = nib.affines.from_matvec(np.eye(3), [-shift] * 3) @ scan.affine
    first = (affine @ [59, 71, 0, 1])[:3] * [-1, -1, 1]
    changes = level(
        {"type": "scale", "scale": [3] * 3},
        {"type": "translation", "translation": first[::-1].tolist()},
    )
    volume = open_volume(
        written(tmp_path / "a.zarr", scan.values[::-1, ::-1].T, {"axes": axes} | changes)
    )
    assert np.array_equal(volume.raw(boxes.whole(scan.values.shape)), scan.values)
    assert np.allclose(volume.grid.affine, affine)


def test_other_versions_scales_and_units(scan, tmp_path):
    for version, scales, values in (
        ("0.2", {}, scan.values.T[None, None]),
        ("0.3", {"axes": [*"zyx"]}, scan.values.T),
    ):
        with pytest.warns(voxopf.VoxopfWarning, match="no voxel size"):
            volume = open_volume(
                written(tmp_path / "a.zarr", values, scales | {"version": version})
            )
        assert np.array_equal(volume.raw(boxes.whole(scan.values.shape)), scan.values)
    axes = [{"name": name, "unit": "decimeter"} for name in "zyx"]
    steps = [{"type": "scale", "path": "size"}, {"type": "translation", "translation": [1, 2, 3]}]
    newest = {"version": "0.6", "coordinateSystems": [{"name": "world", "axes": axes}]}
    newest |= level({"type": "sequence", "transformations": steps, "output": {"name": "world"}})
    for scales in (newest, {"axes": axes} | level(*steps)):
        grid = open_volume(
            written(tmp_path / "a.zarr", scan.values.T, scales, size=[0.03, 0.02, 0.01])
        ).grid
        assert np.allclose(
            grid.affine, nib.affines.from_matvec(np.diag([1, 2, 3]), [300, 200, 100])
        )
    axes[0]["unit"] = "furlong"
    for scales, cause in ((newest, "furlong"), (newest | {"version": "0.12"}, "OME-Zarr 0.12")):
        with pytest.raises(voxopf.VoxopfError, match=cause) as refusal:
            open_volume(written(tmp_path / "a.zarr", scan.values.T, scales, size=[1] * 3))
        assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize("order", [[[0, -1], [1, -1], [2, 1]], [[2, -1], [0, 1], [1, -1]]])
def test_by_its_ome_metadata_alone_a_map_overlays_its_scan(scan, tmp_path, order):
    image = nib.load(scan.path).as_reoriented(order)
    path = voxopf.segment_volume(image, format="zarr").save(tmp_path)
    shutil.rmtree(path / "nifti")
    volume = open_volume(path)
    assert np.allclose(volume.grid.stored_affine, image.affine)
    assert np.array_equal(volume.raw(boxes.whole(scan.labels.shape)), scan.labels)


def test_a_worker_that_joins_later_and_cannot_see_a_map_says_so(scan, tmp_path):
    path = voxopf.segment_volume(scan.path, format="zarr").save(tmp_path)
    sent = pickle.dumps(open_volume(path))
    shutil.rmtree(path)
    with pytest.raises(voxopf.VoxopfError, match="workers cannot see"):
        pickle.loads(sent)


def test_a_vast_image_is_refused_or_announced(tmp_path, caplog):
    group = zarr.open_group(path := tmp_path / "vast.zarr", mode="w", zarr_format=2)
    array = group.create_array("0", shape=(5000,) * 3, chunks=(50,) * 3, dtype="u1")
    group.attrs["multiscales"] = [ngff.describe(np.diag([0.05] * 3 + [1]))]
    with pytest.raises(voxopf.VoxopfError, match="has no chunks"):
        voxopf.segment_volume(path)
    array[0, 0, 0] = 1
    with pytest.raises(voxopf.VoxopfError, match="raise --chunk"):
        voxopf.segment_volume(path, chunk=16)
    checks.size(Scan((open_volume(path),)), 128, threads=5)
    assert "expect about 25 minutes" in caplog.text


def test_chunks_that_are_written_directly_are_those_that_zarr_reads(tmp_path, rng):
    expected = np.zeros((21, 30, 45), np.float32)
    array = create_zarr(
        tmp_path / "a", plain_grid(expected.shape, np.eye(4)), expected.dtype, (16,) * 3
    )
    for tile in boxes.tiles(boxes.whole(expected.shape), 16)[1::2]:
        part = boxes.grow(tile, -1)
        expected[part] = array[part] = rng.random(boxes.size(part))
    assert np.array_equal(zarr.open(tmp_path / "a/0")[:].T, expected)
    for index in (np.s_[3:20, 0:17, 15:45], np.s_[4, ::2, -3:], np.s_[...]):
        assert np.array_equal(array[index], expected[index])
