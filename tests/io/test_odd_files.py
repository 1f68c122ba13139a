"""These files are sound, though a strict reader would refuse or misread them."""

import gzip
import struct
from pathlib import Path

import nibabel as nib
import nrrd
import numpy as np
import pytest
from helpers import save, save_minc1, save_minc2, voxels
from scipy.io import netcdf_file

import voxopf
from voxopf.geometry import boxes
from voxopf.io.images import open_volume

pytestmark = pytest.mark.filterwarnings("error::voxopf.VoxopfWarning")
LPS = np.diag([-1, -1, 1])


def assert_same(path, scan):
    volume = open_volume(path)
    assert np.array_equal(volume.raw(boxes.whole(volume.grid.shape)), scan.values)
    assert np.allclose(volume.grid.affine, scan.affine, atol=1e-3)


def patched(path, offset, packed):
    content = bytearray(Path(path).read_bytes())
    content[offset : offset + len(packed)] = packed
    Path(path).write_bytes(content)
    return Path(path)


@pytest.mark.parametrize("zipped", [False, True])
def test_a_voxel_offset_of_zero(scan, tmp_path, zipped):
    path = patched(save(tmp_path / "T1.nii", scan.values, scan.affine), 108, struct.pack("f", 0))
    if zipped:
        (tmp_path / "T1.nii.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert_same(tmp_path / ("T1.nii" + ".gz" * zipped), scan)


@pytest.mark.parametrize("sform", [0, 1])
def test_a_quaternion_just_over_unit_length(scan, tmp_path, sform):
    image = nib.load(scan.path).as_reoriented([[0, 1], [1, -1], [2, -1]])
    image.set_qform(image.affine, 1)
    image.set_sform(image.affine, sform)
    nib.save(image, tmp_path / "T1.nii")
    assert_same(path := patched(tmp_path / "T1.nii", 256, struct.pack("f", 1.0000002)), scan)
    assert np.allclose(
        nib.load(voxopf.segment_volume(path).save(tmp_path)).get_qform(), image.affine
    )


@pytest.mark.parametrize("name", ["T1.nii.gz", "T1.mgz", "T1.mgh.gz"])
def test_bytes_after_the_gzip_but_not_a_wrong_checksum(scan, tmp_path, name):
    kind = nib.Nifti1Image if "nii" in name else nib.MGHImage
    plain = kind(scan.values, scan.affine).to_bytes()
    content = gzip.compress(plain[:100]) + gzip.compress(plain[100:])
    (path := tmp_path / name).write_bytes(content + b"more bytes")
    assert_same(path, scan)
    path.write_bytes(content[:-8] + bytes(4) + content[-4:])
    with pytest.raises(voxopf.VoxopfError, match="damaged"):
        open_volume(path)


def test_a_name_that_lies_about_compression(scan, tmp_path):
    (tmp_path / "plain.nii.gz").write_bytes(gzip.decompress(scan.path.read_bytes()))
    (tmp_path / "zipped.nii").write_bytes(scan.path.read_bytes())
    for name, cause in (("plain.nii.gz", "not compressed"), ("zipped.nii", "add .gz")):
        with pytest.raises(voxopf.VoxopfError, match=cause):
            open_volume(tmp_path / name)


def test_mgh(scan, tmp_path):
    nib.save(nib.MGHImage(scan.values.astype("u2"), scan.affine), path := tmp_path / "T1.mgh")
    assert_same(patched(path, 0, struct.pack(">i", 1 | 3 << 8)), scan)
    with pytest.warns(voxopf.VoxopfWarning, match="left and right are a guess"):
        open_volume(patched(path, 28, bytes(2)))


def test_minc(scan, tmp_path):
    save_minc2(path := tmp_path / "T1.mnc", scan.values, scan.affine)
    (tmp_path / "T1.mnc.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert_same(tmp_path / "T1.mnc.gz", scan)
    save_minc1(
        path := tmp_path / "fine.mnc", scan.values, np.diag([1e3, 1e3, 1e3, 1]) @ scan.affine
    )
    with netcdf_file(path, "a") as file:
        for axis in "xyz":
            file.variables[f"{axis}space"].units = b"um"
    assert_same(path, scan)
    path.write_bytes(path.read_bytes().replace(b"step", b"stop"))
    with pytest.warns(voxopf.VoxopfWarning, match="no voxel size"):
        open_volume(path)


def test_an_identity_sform_beside_a_true_pixdim(scan, tmp_path):
    path = save(tmp_path / "T1.nii", scan.values, np.eye(4))
    with pytest.warns(voxopf.VoxopfWarning, match="voxel size is 1 x 1 x 1 .* 3 x 3 x 3"):
        open_volume(patched(path, 80, struct.pack("3f", 3, 3, 3)))


def nrrd_header(affine, space="left-posterior-superior"):
    flip = LPS if space[0] == "l" else np.eye(3)
    return {
        "space": space,
        "space directions": (flip @ affine[:3, :3]).T,
        "space origin": flip @ affine[:3, 3],
    }


@pytest.mark.parametrize("name", ["T1.nrrd", "T1.nhdr"])
@pytest.mark.parametrize("space", ["left-posterior-superior", "right-anterior-superior"])
def test_nrrd(scan, cli, name, space):
    turned = nib.load(scan.path).as_reoriented([[1, -1], [2, 1], [0, -1]])
    nrrd.write(name, voxels(turned), nrrd_header(turned.affine, space))
    assert_same(Path(name), scan)
    cli("segment", name, "-o", "out")
    assert voxopf.evaluate("out/T1_dseg.nii.gz", (scan.labels, scan.affine)).mean_dice == 1


@pytest.mark.parametrize("layered", [False, True])
def test_slicers_segments_keep_their_names(scan, tmp_path, layered):
    header = nrrd_header(scan.affine @ nib.affines.from_matvec(np.eye(3), [4, 0, 0]))
    truth, names = scan.truth[4:], ["White Matter", "CSF", "gray matter"]
    segments = [(truth == code).astype("u1") for code in (3, 1, 2)]
    for n, name in enumerate(names):
        fields = {"Name": name, "Layer": n * layered, "LabelValue": 1 if layered else n + 1}
        header |= {f"Segment{n}_{key}": str(value) for key, value in fields.items()}
    if layered:
        header["space directions"] = np.vstack([[np.nan] * 3, header["space directions"]])
    data = np.array(segments) if layered else sum((n + 1) * s for n, s in enumerate(segments))
    nrrd.write(str(path := tmp_path / "drawn.seg.nrrd"), data, header)
    assert voxopf.evaluate(scan.truth_path, path).mean_dice == 1
    path.write_bytes(path.read_bytes().replace(b":=CSF", ":=liquide céphalique".encode()))
    assert "liquide céphalique" in voxopf.train(scan.path, path, z1=300, z2=0).classes
    if layered:
        nrrd.write(str(path), np.ones_like(data), header)
        with pytest.raises(voxopf.VoxopfError, match="'White Matter' and 'CSF' overlap"):
            open_volume(path)


def test_nrrd_with_a_latin_1_comment(scan, tmp_path):
    header = {"space": "RAS", "space directions": scan.affine[:3, :3]}
    nrrd.write(
        str(path := tmp_path / "a.nrrd"), scan.values, header | {"space origin": scan.affine[:3, 3]}
    )
    path.write_bytes(path.read_bytes().replace(b"\n", "\n# Université\n".encode("latin-1"), 1))
    assert_same(path, scan)


def test_nrrd_with_a_unit_for_each_axis(scan, tmp_path):
    header = {"spacings": [0.3, 0.3, 3], "units": ["cm", "cm", "mm"]}
    nrrd.write(str(tmp_path / "a.nrrd"), scan.values, header)
    with pytest.warns(voxopf.VoxopfWarning, match="no orientation"):
        assert open_volume(tmp_path / "a.nrrd").grid.zooms.tolist() == [3, 3, 3]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("LIST\na.raw\nb.raw", "several files"),
        ("s%02d.raw 1 2 1", "several files"),
        ("a.raw", "a.raw is missing"),
    ],
)
def test_nrrd_whose_voxels_lie_elsewhere(tmp_path, files, cause):
    fields = "type: uchar\ndimension: 3\nsizes: 4 4 2\nencoding: raw"
    (tmp_path / "a.nhdr").write_text(f"NRRD0004\n{fields}\ndata file: {files}\n")
    with pytest.raises(voxopf.VoxopfError, match=cause):
        open_volume(tmp_path / "a.nhdr")
