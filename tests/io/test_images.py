"""Scans are read in the forms in which users have them."""

import gzip
import itertools
import tracemalloc
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import canonical, dice, record, save, save_minc1, save_minc2, voxels

import voxopf
from voxopf.geometry import boxes
from voxopf.io.images import open_volume

pytestmark = pytest.mark.filterwarnings("error::voxopf.VoxopfWarning")


def labels_of(*source):
    return canonical(voxopf.segment_volume(*source).labels)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("T1.nii", nib.Nifti1Image),
        ("T1.NII.GZ", nib.Nifti1Image),
        ("déjà vu.nii.gz", nib.Nifti2Image),
        ("T1.hdr", nib.Nifti1Pair),
        ("T1.img", nib.Nifti1Pair),
        ("T1.mgz", nib.MGHImage),
    ],
)
def test_formats(scan, cli, name, kind):
    Path("my scäns").mkdir()
    nib.save(kind(scan.values, scan.affine), f"my scäns/{name}")
    cli("segment", f"my scäns/{name}", "-o", "out")
    assert np.array_equal(voxels(f"out/{name.split('.')[0]}_dseg.nii.gz"), scan.labels)


@pytest.mark.parametrize(("write", "zipped"), [(save_minc1, 0), (save_minc1, 1), (save_minc2, 0)])
def test_minc(scan, tmp_path, write, zipped):
    write(path := tmp_path / "T1.mnc", scan.values, scan.affine)
    if zipped:
        content, path = path.read_bytes(), tmp_path / "T1.mnc.gz"
        path.write_bytes(gzip.compress(content))
    labels = voxopf.segment_volume(path).labels
    assert np.array_equal(voxels(labels), scan.labels.T)
    assert np.array_equal(canonical(labels), scan.labels)


@pytest.mark.parametrize("seed", range(12))
def test_any_order_flip_byte_order_and_type(scan, tmp_path, seed):
    rng = np.random.default_rng(seed)
    turn = np.column_stack([[*itertools.permutations(range(3))][seed % 6], rng.choice([-1, 1], 3)])
    whole_head = seed % 4 == 0
    turned = nib.Nifti1Image(scan.head if whole_head else scan.values, scan.affine).as_reoriented(
        turn
    )
    header = nib.Nifti1Header(endianness="<>"[seed // 6])
    header.set_data_dtype(["i2", "u2", "i4", "u4", "i8", "f4", "f8"][seed % 7])
    nib.save(nib.Nifti1Image(voxels(turned), turned.affine, header), tmp_path / "T1.nii")
    labels = voxopf.segment_volume(tmp_path / "T1.nii", chunk=int(rng.integers(20, 60))).labels
    assert labels.shape == turned.shape and np.allclose(labels.affine, turned.affine)
    assert np.array_equal(
        canonical(labels), labels_of(scan.head_path) if whole_head else scan.labels
    )


def test_slope_and_intercept(scan, tmp_path):
    image = nib.Nifti1Image((scan.values - 100) * 4, scan.affine)
    image.header.set_slope_inter(0.25, 100)
    nib.save(image, tmp_path / "T1.nii.gz")
    assert np.array_equal(labels_of(tmp_path / "T1.nii.gz"), scan.labels)


def test_trailing_axes(scan, tmp_path):
    image = nib.Nifti1Image(scan.values[..., None], scan.affine)
    image.header["pixdim"][4] = 0
    nib.save(image, tmp_path / "T1.nii")
    assert np.array_equal(labels_of(tmp_path / "T1.nii"), scan.labels)
    one = labels_of(scan.values[..., 35:36], scan.affine)
    assert one.shape == (60, 72, 1)
    assert dice(one, scan.truth[..., 35:36]).min() > 0.75
    with pytest.raises(voxopf.VoxopfError, match=r"\(60, 72, 60, 2\)"):
        labels_of(np.stack([scan.values] * 2, -1), scan.affine)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_background_that_is_not_finite(scan, value):
    with pytest.warns(voxopf.VoxopfWarning, match=f"{(scan.truth == 0).sum():,} voxels"):
        found = labels_of(np.where(scan.truth > 0, scan.values, value), scan.affine)
    assert np.array_equal(found, scan.labels)


@pytest.mark.parametrize("which", ["values", "head"])
def test_scale_outliers_and_padding(procedural, unrecognised, which):
    values = getattr(procedural, which).astype(float)
    clean, spiked = labels_of(values, procedural.affine), values.copy()
    spiked[20, 30, 35], spiked[40, 40, 40] = -300, 1e6
    padded = labels_of(np.pad(values, ((7, 30), (0, 3), (11, 0))), procedural.affine)[
        7:-30, :-3, 11:
    ]
    assert dice(padded, clean).min() >= 0.995
    for changed in (values * 1000, values * 0.001, spiked):
        assert dice(labels_of(changed, procedural.affine), clean).min() >= 0.995


@pytest.mark.parametrize(("unit", "scale"), [("meter", 1e-3), ("micron", 1e3), ("unknown", 1)])
def test_units(scan, tmp_path, unit, scale):
    image = nib.Nifti1Image(scan.values, np.diag([scale, scale, scale, 1]) @ scan.affine)
    image.header.set_xyzt_units(unit)
    nib.save(image, tmp_path / "T1.nii")
    result = voxopf.segment_volume(tmp_path / "T1.nii")
    assert np.array_equal(voxels(result.labels), scan.labels)
    assert result.volumes_ml["GM"] == pytest.approx((scan.labels == 2).sum() * 0.027, rel=1e-5)
    assert result.labels.header.get_xyzt_units()[0] == unit


def test_thick_slices(unrecognised):
    image, truth = voxopf.make_phantom(voxel_size=(1, 1, 3), stripped=True)
    result = voxopf.segment_volume(image, truth=truth)
    assert result.volumes_ml["WM"] == pytest.approx((voxels(truth) == 3).sum() * 0.003, rel=0.02)
    assert min(result.dice.values()) > 0.92


def test_outputs_have_the_sform_twice_if_the_forms_disagree(scan, cli):
    header = nib.Nifti1Header(endianness=">")
    image = nib.Nifti1Image(scan.values / 7, None, header)
    image.set_qform(np.diag([-3, 3, 3, 1]), "scanner")
    image.set_sform(scan.affine, "mni")
    image.header.set_xyzt_units("mm", "msec")
    image.header["cal_max"] = 900
    nib.save(image, "T1.nii")
    assert "qform and sform disagree" in cli("segment", "T1.nii", "-o", "out").err
    assert "-copysform2qform" in record("out/T1_dseg.json")["warnings"][0]
    written = nib.load("out/T1_dseg.nii.gz")
    header = written.header
    assert np.allclose(header.get_qform(), scan.affine)
    assert np.allclose(header.get_sform(), scan.affine)
    assert (header["qform_code"], header["sform_code"], header["intent_code"]) == (1, 4, 1002)
    assert (header.get_xyzt_units(), header["cal_max"]) == (("mm", "msec"), 0)
    assert (header.get_data_dtype(), header.endianness) == ("u1", nib.volumeutils.native_code)
    assert (written.dataobj.slope, written.dataobj.inter) == (1, 0)


def test_refusals_name_the_file_and_the_cause(scan, refused):
    rgb = np.zeros((5, 5, 5), [("R", "u1"), ("G", "u1"), ("B", "u1")])
    for name, values in {"flat": np.ones((9, 9, 9)), "rgb": rgb, "z": scan.values + 1j}.items():
        save(f"{name}.nii", values, scan.affine)
    Path("cut.nii.gz").write_bytes(scan.path.read_bytes()[:-2000])
    Path("text.nii").write_text("not an image")
    Path("notes.txt").write_text("not an image")
    Path("odd.rawb").write_bytes(bytes(1000))
    Path("dicom").mkdir()
    Path("dicom/IM0001.dcm").write_bytes(bytes(128) + b"DICM")
    causes = {
        "flat.nii": "constant",
        "rgb.nii": "RGB",
        "z.nii": "complex",
        "cut.nii.gz": "cut short",
        "text.nii": "not an image",
        "notes.txt": "NIfTI",
        "odd.rawb": "size",
        "dicom": "slices are missing",
        "absent.nii": "no such file",
    }
    for name, cause in causes.items():
        line = refused("segment", name, "-o", "out")
        assert name in line and cause in line
    save("empty.nii", 0 * scan.truth, scan.affine)
    assert "empty" in refused("segment", scan.path, "--mask", "empty.nii", "-o", "out")
    assert not list(Path().glob("out/*dseg*"))


@pytest.mark.parametrize("name", ["T1.nii", "T1.nii.gz"])
@pytest.mark.parametrize(
    ("edge", "cause"), [(2000, "claims more data"), (30_000, "past the limit")]
)
def test_a_lying_header_allocates_nothing(tmp_path, name, edge, cause):
    header = nib.Nifti1Image(np.zeros((2, 2, 2), "f4"), np.eye(4)).header
    header["dim"][1:4], header["vox_offset"] = edge, 352
    content = header.binaryblock + bytes(5000)
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    tracemalloc.start()
    with pytest.raises(voxopf.VoxopfError, match=cause):
        open_volume(tmp_path / name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


@pytest.mark.parametrize(
    ("name", "dtype", "shape", "step", "first"),
    [
        ("t1.rawb", "u1", (181, 217, 36), (1, 1, 5), (-90, -126, -72)),
        ("t1.raws.gz", ">u2", (181, 217, 60), (1, 1, 3), (-90, -126, -72)),
        ("t1.raws", "<u2", (181, 217, 181), (1, 1, 1), (-90, -126, -72)),
        ("subject04_t1w.rawb.gz", "u1", (256, 256, 181), (1, 1, 1), (-127.75, -145.75, -72.25)),
    ],
)
def test_brainweb_raw(tmp_path, name, dtype, shape, step, first):
    values = np.zeros(shape, dtype)
    values[3, 20, 7] = 200
    content = values.tobytes("F")
    (tmp_path / name).write_bytes(gzip.compress(content, 1) if name.endswith("gz") else content)
    volume = open_volume(tmp_path / name)
    assert np.array_equal(volume.raw(boxes.whole(shape)), values)
    assert np.array_equal(volume.grid.affine, nib.affines.from_matvec(np.diag(step) * 1.0, first))


def test_brainwebs_scaled_labels(tmp_path):
    codes = np.resize(np.arange(12), (181, 217, 20))
    np.rint(codes * 4095 / 255).astype(">u2").T.tofile(path := tmp_path / "subject05_crisp.raws")
    assert np.array_equal(open_volume(path).raw(boxes.whole(codes.shape)), codes)


def test_a_headers_warning_is_recorded_when_the_mask_is_an_array(scan):
    image = nib.Nifti1Image(scan.head, scan.affine)
    image.set_qform(np.diag([-3, 3, 3, 1]), "scanner")
    with pytest.warns(voxopf.VoxopfWarning, match="disagree"):
        result = voxopf.segment_volume(image, mask=scan.truth > 0)
    assert sum("disagree" in warning for warning in result.info["warnings"]) == 1
