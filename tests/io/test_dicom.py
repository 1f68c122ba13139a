from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
from helpers import canonical, contents, rows
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

import voxopf

PATIENT = "Zyxwv"


def save_series(folder, values, affine, number):
    """Axial slices, with the patient's name in every field that might leak it."""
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
        data.save_as(Path(folder) / f"IM{z}", enforce_file_format=True)


def test_a_series_gives_the_clean_labels_and_nothing_of_the_patient(scan, cli):
    save_series(f"{PATIENT}/a", scan.values, scan.affine, 5)
    cli("segment", PATIENT, "-o", "out", "--report")
    (row,) = rows("out/summary.tsv")
    converted, labels = (nib.load(f"out/{row['name']}{end}.nii.gz") for end in ("", "_dseg"))
    assert np.array_equal(canonical(labels), scan.labels)
    assert np.array_equal(canonical(converted), scan.values)
    assert np.allclose(nib.as_closest_canonical(labels).affine, scan.affine)
    assert "skipped" in cli("segment", PATIENT, "-o", "out", "--report").err
    assert voxopf.segment_volume(PATIENT).save("python").name == f"{row['name']}_dseg.nii.gz"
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
    assert not any(PATIENT.encode() in content for content in contents("out").values())
    cli("segment", PATIENT, "-o", "out", "--series", 12)
    assert [row["status"] for row in rows("out/summary.tsv")] == ["ok", "ok"]
    assert np.array_equal(canonical(voxopf.segment_volume(PATIENT, series=12).labels), scan.labels)
    with pytest.raises(voxopf.VoxopfError, match="no series 4"):
        voxopf.segment_volume(PATIENT, series=4)
