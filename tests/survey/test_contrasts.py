"""A scan's contrast is recognised or stated, and decides how the scan is used."""

from pathlib import Path

import numpy as np
import pytest
from helpers import record, rows, save, voxels

import voxopf
from voxopf.io import contrasts


def phantom(*signals):
    return voxopf.make_phantom(anatomy="human", voxel_size=3, noise=2, contrast=signals)[0]


@pytest.mark.parametrize(
    ("signals", "name", "is_doubted"),
    [
        ((0.28, 0.74, 1), "T1w", False),
        ((1, 0.44, 0.28), "T2w", False),
        ((0.15, 1, 0.8), "FLAIR", False),
        ((1, 0.9, 0.74), "PDw", False),
        ((0.05, 1, 0.3), "other", True),
    ],
    ids=["T1", "T2", "FLAIR", "PD", "PET"],
)
def test_a_contrast_is_recognised(signals, name, is_doubted):
    result = voxopf.segment_volume(phantom(*signals))
    assert result.info["contrasts"] == [name]
    assert ("contrast" in result.qc["flags"]) == is_doubted
    assert (result.lesions_ml is None) == (name in ("PDw", "other"))


def test_a_healthy_t2_has_no_rim_of_lesions(human):
    means = human.result.info["survey"]["tissue_means"]
    t2 = np.interp(human.values, means, (250, 110, 70)) * (human.truth > 0)
    assert voxopf.segment_volume(t2, human.affine).lesions_ml < 2


def test_what_the_user_says_overrules_a_name_which_overrules_the_guess(cli, refused):
    image = phantom(0.15, 1, 0.8)
    for name in ("plain", "sub-01_T1w", "my_T1w"):
        image.to_filename(f"{name}.nii")
    cli("segment", "plain.nii", "sub-01_T1w.nii", "my_T1w.nii", "-o", "out")
    found = [record(f"out/{n}_dseg.json")["contrasts"] for n in ("plain", "sub-01_T1w", "my_T1w")]
    assert found == [["FLAIR"], ["T1w"], ["FLAIR"]]
    assert "contrast" in record("out/sub-01_T1w_dseg.json")["qc"]["flags"]
    Path("list.tsv").write_text("image\tcontrasts\nsub-01_T1w.nii\tflair\n")
    cli("segment", "--manifest", "list.tsv", "-o", "listed")
    cli("segment", "sub-01_T1w.nii", "--contrasts", "FLAIR", "-o", "said")
    for folder in ("listed", "said"):
        assert record(f"{folder}/sub-01_T1w_dseg.json")["contrasts"] == ["FLAIR"]
    command = ["segment", "plain.nii", "-o", "out", "--contrasts"]
    assert "--overwrite" in refused(*command, "T1w")
    assert "use T1w, T2w, FLAIR, PDw" in refused(*command, "DWI", status=2)


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ({"InversionTime": 2.5, "EchoTime": 0.1, "SeriesDescription": "t2_tirm"}, "FLAIR"),
        ({"InversionTime": 0.9, "EchoTime": 0.003}, "T1w"),
        ({"ScanningSequence": "SE_IR", "RepetitionTime": 2, "EchoTime": 0.02}, None),
        ({"SeriesDescription": "Ax T1 FLAIR"}, "T1w"),
        ({"ScanningSequence": "SE", "RepetitionTime": 3, "EchoTime": 0.012}, "PDw"),
        ({"SeriesDescription": "t2_tse_tra"}, "T2w"),
        ({"SeriesDescription": "t2star"}, None),
        ({"Modality": "PT"}, "other"),
    ],
)
def test_a_dicom_header_tells_the_contrast(header, name):
    assert contrasts.from_dicom(header) == name


def test_a_flair_beside_a_t1_moves_no_label_but_its_lesions(scan):
    both = voxopf.segment_volume(scan.path, channel=phantom(0.15, 1, 0.8), lesions=True)
    alone = voxopf.segment_volume(scan.path)
    assert both.info["lesions_from"] == "T1w+FLAIR" and both.info["tissue_contrasts"] == ["T1w"]
    assert both.volumes_ml == pytest.approx(alone.volumes_ml, rel=0.003)


def test_a_flair_that_covers_part_of_the_brain_is_flagged(scan):
    part = phantom(0.15, 1, 0.8).slicer[..., 30:]
    assert "partial_channel" in voxopf.segment_volume(scan.path, channel=part).qc["flags"]


def test_loads_of_mixed_sources_are_flagged(scan, cli):
    lesions = (scan.truth == 3) & (np.arange(60) == 40)
    save("lesions.nii", lesions.astype("u1"), scan.affine)
    save("b.nii", scan.head, scan.affine)
    Path("list.tsv").write_text(f"image\tlesion_mask\n{scan.path}\tlesions.nii\nb.nii\t\n")
    assert "mix lesion sources" in cli("segment", "--manifest", "list.tsv", "-o", "out").err
    assert sum("mixed_lesion_sources" in row["qc_flags"] for row in rows("out/summary.tsv")) == 1


def test_one_image_given_twice_is_refused(scan, tmp_path):
    copy, t2 = save(tmp_path / "copy.nii", scan.values, scan.affine), phantom(1, 0.5, 0.3)
    for channels in ([scan.path], [copy], [t2, (voxels(t2), t2.affine)]):
        with pytest.raises(voxopf.VoxopfError, match="same image"):
            voxopf.segment_volume(scan.path, channel=channels)


def test_a_t1_decides_the_tissues_even_if_the_flair_stands_first(scan):
    grid = {"shape": scan.head.shape, "voxel_size": 3}
    flair = voxopf.make_phantom(anatomy="human", contrast=(0.15, 1, 0.8), **grid)[0]
    result = voxopf.segment_volume(flair, channel=scan.head_path, pve=True)
    assert result.info["tissue_contrasts"] == ["T1w"]
    expected = voxopf.segment_volume(scan.head_path).volumes_ml["GM"]
    for volumes in (result.volumes_ml, result.info["pve_volumes_ml"]):
        assert volumes["GM"] == pytest.approx(expected, rel=0.05)
