from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import zarr
from helpers import voxels
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader

import voxopf
from voxopf.io.images import open_volume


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
    labels = voxopf.segment_volume(tmp_path / "T1.ome.zarr").labels
    assert np.array_equal(voxels(labels), scan.labels) and np.allclose(labels.affine, scan.affine)


def test_zarr_without_geometry_is_refused(scan, tmp_path):
    zarr.save_array(tmp_path / "T1.zarr", scan.values)
    with pytest.raises(voxopf.VoxopfError, match="voxel size is unknown"):
        voxopf.segment_volume(tmp_path / "T1.zarr")
