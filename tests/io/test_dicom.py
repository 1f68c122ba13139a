import os
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
from helpers import canonical, contents, record, rows, save
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid
from scipy import ndimage

import voxopf
from voxopf.cohort import discovery
from voxopf.geometry import boxes
from voxopf.io.images import open_series, open_volume

PATIENT, FOLDER = "Zyxwv", "visit1"


def save_series(folder, values, affine, number, change=None):
    """Save axial slices, with the patient's name in every field that might leak it."""
    Path(folder).mkdir(parents=True)
    series, study = generate_uid(), generate_uid(entropy_srcs=["one visit"])
    for z in range(values.shape[2]):
        data = pydicom.Dataset()
        data.update({
            "SOPClassUID": MRImageStorage, "SOPInstanceUID": generate_uid(), "Modality": "MR",
            "SeriesInstanceUID": series, "StudyInstanceUID": study, "SeriesNumber": number,
            "InstanceNumber": z + 1, "SeriesDescription": f"mprage {number}",
            "PatientName": PATIENT, "PatientID": PATIENT, "ImageComments": PATIENT,
            "ImageType": ["ORIGINAL", "PRIMARY"], "PixelSpacing": [3, 3], "SliceThickness": 3,
            "ImageOrientationPatient": [-1, 0, 0, 0, -1, 0],
            "ImagePositionPatient": ((affine @ [0, 0, z, 1])[:3] * [-1, -1, 1]).tolist(),
        })  # fmt: skip
        data.set_pixel_data(np.ascontiguousarray(values[..., z].T), "MONOCHROME2", 16)
        data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        if change:
            change(data, z)
        data.save_as(Path(folder) / f"IM{z}", enforce_file_format=True)


def test_a_series_gives_the_clean_labels_and_no_tag_of_the_patient(scan, cli):
    save_series(f"{PATIENT}/a", scan.values, scan.affine, 5)
    Path(PATIENT).rename(FOLDER)
    cli("segment", FOLDER, "-o", "out", "--report")
    (row,) = rows("out/summary.tsv")
    assert rows("out/private_sources.tsv") == [
        {"name": row["name"], "source": str(Path(FOLDER).absolute())}
    ]
    assert "dcm2niix" in Path("out/methods.md").read_text("utf-8")
    converted, labels = (nib.load(f"out/{row['name']}{end}.nii.gz") for end in ("", "_dseg"))
    assert np.array_equal(canonical(labels), scan.labels)
    assert np.array_equal(canonical(converted), scan.values)
    assert np.allclose(nib.as_closest_canonical(labels).affine, scan.affine)
    assert "skipped" in cli("segment", FOLDER, "-o", "out", "--report").err
    assert voxopf.segment_volume(FOLDER).save("python").name == f"{row['name']}_dseg.nii.gz"
    assert Path(f"python/{row['name']}.nii.gz").is_file()
    written = [
        converted.header.binaryblock,
        *contents("out").values(),
        *contents("python").values(),
    ]
    assert not any(PATIENT.encode() in content for content in written)
    assert PATIENT not in str([*contents("out")])


def test_several_series_get_a_list_and_a_choice(scan, cli, refused):
    save_series(f"{PATIENT}/a", scan.head, scan.affine, 3)
    save_series(f"{PATIENT}/b", scan.values, scan.affine, 12)
    line = refused("segment", PATIENT, "-o", "out")
    assert "--series: 3 (mprage 3, 60 x 72 x 60), 12 (mprage 12" in line
    cli("segment", PATIENT, scan.path, "-o", "out", status=1)
    assert [row["status"] for row in rows("out/summary.tsv")] == ["ok", "failed"]
    leaks = [path.name for path, data in contents("out").items() if PATIENT.encode() in data]
    assert leaks == ["private_sources.tsv"] and PATIENT not in str([*contents("out")])
    assert not any(b"mprage" in content for content in contents("out").values())
    cli("segment", PATIENT, "-o", "out", "--series", 12)
    assert [row["status"] for row in rows("out/summary.tsv")] == ["ok", "ok"]
    assert np.array_equal(canonical(voxopf.segment_volume(PATIENT, series=12).labels), scan.labels)
    with pytest.raises(voxopf.VoxopfError, match="no series 4"):
        voxopf.segment_volume(PATIENT, series=4)


SMALL = np.random.default_rng(0).integers(1, 999, (20, 24, 12)).astype("i2")
GRID = np.diag([3.0, 3, 3, 1])


def cut(number, length):
    return lambda: (path := Path(f"in/a/IM{number}")).write_bytes(path.read_bytes()[:length])


LOSSES = {
    "one in the middle": lambda: Path("in/a/IM4").unlink(),
    "every other": lambda: [Path(f"in/a/IM{z}").unlink() for z in range(1, 12, 2)],
    "the last empty": cut(11, 0),
    "the last a stub": cut(11, 200),
    "the last cut in its header": cut(11, 600),
    "the last cut in its pixels": cut(11, -100),
    "the first all zeros": lambda: Path("in/a/IM0").write_bytes(bytes(2000)),
    "all but stubs": lambda: [cut(z, 300)() for z in range(12)],
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_series_that_lacks_slices_is_refused_and_no_other_taken(refused, loss):
    save_series("in/a", SMALL, GRID, 5)
    LOSSES[loss]()
    assert "slices are missing" in refused("segment", "in", "-o", "out")
    save_series("in/b", SMALL, GRID, 3)
    assert "not whole" in (line := refused("segment", "in", "-o", "out")) or "missing" in line
    assert "slices are missing" in refused("segment", "in", "-o", "out", "--series", 5)
    assert not list(Path().glob("out/*.gz"))
    assert open_series(Path("in"), "3", None).grid.shape == SMALL.shape


def test_a_gap_in_one_series_spares_another_in_its_folder(cli):
    save_series("in/a", SMALL, GRID, 5)
    save_series("in/b", SMALL, GRID, 7)
    for path in Path("in/b").iterdir():
        path.rename(f"in/a/IM{100 + int(path.name[2:])}")
    cut(4, 0)()
    assert open_series(Path("in"), "7", None).grid.shape == SMALL.shape
    with pytest.raises(voxopf.VoxopfError, match="slices are missing"):
        open_series(Path("in"), "5", None)


def test_a_converted_scan_beside_its_series_is_the_scan(scan, cli):
    save_series("in", SMALL, GRID, 5)
    save("in/t1.nii", scan.values, scan.affine)
    assert "DICOM files are passed over" in cli("segment", "in", "-o", "out").err
    assert [row["name"] for row in rows("out/summary.tsv")] == ["t1"]


def with_overlay(data, _):
    fields = [(0x10, "US", 24), (0x11, "US", 20), (0x40, "CS", "G"), (0x50, "SS", [1, 1])]
    for field in [*fields, (0x100, "US", 1), (0x102, "US", 0), (0x3000, "OW", b"\1" * 60)]:
        data.add_new((0x6000, field[0]), *field[1:])


def without_file_meta(path):
    data = pydicom.dcmread(path)
    data.preamble = None
    del data.file_meta
    data.save_as(path, implicit_vr=True, little_endian=True)


@pytest.mark.parametrize("form", ["overlay", "bare", "no preamble", "buried", "linked", "twice"])
def test_a_whole_series_is_read_however_it_was_exported(cli, form):
    save_series("in/z", SMALL, GRID, 5, with_overlay if form == "overlay" else None)
    for path in Path("in/z").iterdir():
        if form == "bare":
            without_file_meta(path)
        elif form == "no preamble":
            path.write_bytes(path.read_bytes()[132:])
    for number in range(250 * (form == "buried")):
        Path(f"in/{number}.txt").write_text("" if number % 2 else "A report.")
    if form == "linked":
        Path("in/z").rename("elsewhere")
        Path("in/z").symlink_to("../elsewhere")
        Path("elsewhere/loop").symlink_to("../in")
    if form == "twice":
        shutil.copytree("in/z", "in/again")
    assert discovery.expand(Path("in")) == [Path("in")]
    volume = open_volume("in")
    assert np.array_equal(volume.raw(boxes.whole(SMALL.shape)), SMALL)
    assert np.allclose(volume.grid.affine, GRID)


@pytest.mark.parametrize("degrees", [14.93, -14.93, None])
def test_a_tilted_gantry_gives_one_series_that_lies_where_its_slices_do(degrees, cli):
    def tilt(data, z):
        data.ImagePositionPatient, data.GantryDetectorTilt = [0, 0.8 * z, 3 * z], degrees

    values = np.zeros_like(SMALL)
    values[4:9, 8:13, 7:10] = 100
    save_series("in/a", values, GRID, 5, tilt)
    volume = open_volume("in")
    found = volume.read(boxes.whole(volume.grid.shape))
    centre = nib.affines.apply_affine(volume.grid.affine, ndimage.center_of_mass(found))
    assert centre == pytest.approx([18, 30 - 0.8 * 8, 24], abs=0.5)
    assert found.sum() * volume.grid.voxel_ml == pytest.approx(values.sum() * 0.027, rel=0.01)


def test_the_converters_complaints_reach_the_record_and_the_table(scan, cli):
    save_series(f"{PATIENT}/a", scan.values, scan.affine, 5)
    Path(f"{PATIENT}/a/IM0").unlink()
    cli("segment", PATIENT, "-o", "out")
    (row,) = rows("out/summary.tsv")
    assert "Patient Position" in row["notes"] and "start at number 2" in row["notes"]
    assert (
        voxopf.segment_volume(PATIENT).info["notes"]
        == record(f"out/{row['name']}_dseg.json")["notes"]
    )


def test_a_converted_scan_that_was_defaced_is_not_replaced(scan, cli, refused):
    save_series("in/a", scan.values, scan.affine, 5)
    cli("segment", "in", "-o", "out")
    path = save(f"out/{rows('out/summary.tsv')[0]['name']}.nii.gz", scan.values // 2, scan.affine)
    assert "was changed" in refused("segment", "in", "-o", "out")
    assert np.array_equal(canonical(nib.load(path)), scan.values // 2)


def test_a_channel_gets_a_series_of_its_own(scan, cli):
    t2, _ = voxopf.make_phantom(anatomy="human", voxel_size=3, contrast=(1, 0.5, 0.3))
    save_series("in/a", scan.values, scan.affine, 5)
    save_series(
        "in/b",
        canonical(t2),
        t2.affine,
        7,
        lambda data, _: data.update({"SeriesDescription": "tse"}),
    )
    cli("segment", "in", "--channel", "in", "--series", "5,7", "-o", "out")
    found = record(next(Path("out").glob("*_dseg.json")))
    assert found["input"].startswith("series5") and found["contrasts"] == ["T1w", "T2w"]
    assert len([*Path("out").glob("series7*.nii.gz")]) == 1
    result = voxopf.segment_volume(scan.path, channel="in", series=7)
    assert result.info["contrasts"] == ["T1w", "T2w"]


def test_a_header_that_names_the_contrast_overrules_the_guess(scan, tmp_path):
    timing = {"InversionTime": 2500, "EchoTime": 100, "ScanningSequence": ["SE", "IR"]}
    save_series(tmp_path / "a", scan.values, scan.affine, 5, lambda data, _: data.update(timing))
    result = voxopf.segment_volume(tmp_path / "a")
    assert result.info["contrasts"] == ["FLAIR"] and "contrast" in result.qc["flags"]


def test_only_the_chosen_series_is_converted(cli, monkeypatch):
    for folder, number in (("a", 5), ("b", 5), ("c", 7)):
        save_series(f"in/{folder}", SMALL, GRID, number)
    counts, run = [], subprocess.run

    def count_and_run(command, cwd, **options):
        counts.append(len([*cwd.glob("*.dcm")]))
        return run(command, cwd=cwd, **options)

    monkeypatch.setattr(subprocess, "run", count_and_run)
    with pytest.raises(voxopf.VoxopfError, match=r"3 series.*: 5 \(.*, 5a \(.*, 7 \("):
        open_volume("in")
    assert open_series(Path("in"), "5a", None).title.startswith("series5a-")
    assert counts == [SMALL.shape[2]]


def test_a_rerun_and_a_refused_run_convert_nothing(scan, cli, refused, monkeypatch):
    save_series("in", scan.values, scan.affine, 5)
    cli("segment", "in", "-o", "out")
    with monkeypatch.context() as patch:
        patch.delattr(subprocess, "run")
        assert "skipped" in cli("segment", "in", "-o", "out").err
        assert "--seed" in refused("segment", "in", "-o", "out", "--seed", 1)
    shutil.rmtree("in")
    save_series("in", scan.values // 2, scan.affine, 5)
    cli("segment", "in", "-o", "out")
    assert len([*Path("out").glob("series5-????????.nii.gz")]) == 2


def test_an_echo_is_chosen_by_its_suffix(cli):
    def two_echoes(data, z):
        data.EchoNumbers = 1 + z // 6
        data.EchoTime = 10 * data.EchoNumbers
        data.ImagePositionPatient = [0, 0, 3 * (z % 6)]

    save_series("in", SMALL, GRID, 5, two_echoes)
    with pytest.raises(voxopf.VoxopfError, match=r"5_e1 .*5_e2 "):
        open_volume("in")
    volume = open_series(Path("in"), "5_e2", None)
    assert np.array_equal(volume.raw(boxes.whole(volume.grid.shape)), SMALL[..., 6:])


def test_an_accented_folder_is_read_in_an_ascii_locale(cli):
    save_series("Müller/a", SMALL, GRID, 5)
    code = (
        "import sys, pathlib; from voxopf.io.images import open_volume;"
        "print(open_volume(sys.argv[1], scratch=pathlib.Path(sys.argv[1])).title)"
    )
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    title = subprocess.check_output([sys.executable, "-c", code, "Müller"], env=os.environ | locale)
    assert title.decode().strip() == open_volume("Müller").title


def test_only_dicom_needs_pydicom(cli, monkeypatch):
    save_series("in", SMALL, GRID, 5)
    save("in/t1.nii", SMALL, GRID)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.warns(voxopf.VoxopfWarning, match="passed over"):
        (path,) = discovery.expand(Path("in"))
    assert open_volume(path).grid.shape == SMALL.shape
    with pytest.raises(voxopf.VoxopfError, match="needs the package pydicom"):
        open_volume("in")
