"""``voxopf fast``, as FAST's callers use it."""

import os
import subprocess
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import dice, posix_only, save, voxels

import voxopf

pytestmark = pytest.mark.slow

PVE = ["pve_0", "pve_1", "pve_2", "pveseg", "mixeltype"]


def endings(base, suffix=".nii.gz"):
    base = Path(base)
    return {
        p.name[len(base.name) + 1 : -len(suffix)]
        for p in base.parent.glob(f"{base.name}_*{suffix}")
    }


@pytest.fixture
def brain(human, cli):
    return save("brain.nii.gz", (human.values * (human.truth > 0)).astype("f4"), human.affine)


@pytest.fixture
def installed(cli, monkeypatch):
    cli("fast", "--install", "my bin")
    monkeypatch.setenv("PATH", f"{Path('my bin').absolute()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("FSLOUTPUTTYPE", "NIFTI_GZ")
    monkeypatch.setenv("NIPYPE_NO_ET", "1")  # Else it asks a server for its latest version.


@posix_only
@pytest.mark.parametrize(
    "options",
    [
        {"segments": True, "no_bias": True, "probability_maps": True, "args": "-I 0"},
        {"segments": True, "probability_maps": True, "output_biasfield": True}
        | {"output_biascorrected": True, "img_type": 1, "number_classes": 3, "hyper": 0.1},
    ],
    ids=["as sMRIPrep", "every output"],
)
def test_nipype(brain, human, installed, options):
    from nipype.interfaces import fsl

    outputs = fsl.FAST(in_files=[str(brain.absolute())], **options).run().outputs
    assert dice(voxels(outputs.partial_volume_map), human.truth)[1:].min() > 0.82
    for files in (
        outputs.partial_volume_files,
        outputs.probability_maps,
        outputs.tissue_class_files,
    ):
        maps = np.array([voxels(path) for path in files])
        assert np.allclose(maps.sum(axis=0), voxels(brain) > 0, atol=1e-5)
        assert np.array_equal(
            (maps.argmax(axis=0) + 1) * maps.any(axis=0), voxels(outputs.tissue_class_map)
        )
    if "output_biasfield" in options:
        bias = voxels(outputs.bias_field)
        assert np.allclose(bias * voxels(outputs.restored_image), voxels(brain), rtol=1e-5)
        assert (bias[human.truth == 0] == 1).all() and np.ptp(bias) > 0.1


@pytest.mark.parametrize(
    ("line", "base", "written"),
    [
        ("brain", "brain", ["seg", *PVE]),
        ("-o e/fast brain.nii.gz", "e/fast", ["seg", *PVE]),
        (
            "-o T1 -l 20 -b -B -t 1 --iter=10 --nopve --fixed=0 -v brain",
            "T1",
            ["seg", "bias", "restore"],
        ),
        ("-g -t 1 --out=s.nii.gz brain", "s", ["seg", "seg_0", "seg_1", "seg_2", *PVE]),
    ],
    ids=["MRtrix", "epi_reg", "fsl_anat", "sienax"],
)
def test_the_other_callers(brain, cli, line, base, written):
    said = cli("fast", *line.split()).err
    assert endings(base) == {*written} and said.count("no effect") == ("--iter" in line)
    for ending in written:
        image = nib.load(f"{base}_{ending}.nii.gz")
        assert image.get_data_dtype() == ("i4" if "seg" in ending or "mixel" in ending else "f4")
    if "mixeltype" in written:
        csf, grey, white = (voxels(f"{base}_pve_{n}.nii.gz") > 0 for n in range(3))
        expected = np.select([csf & grey, csf & white, grey & white, grey, white], [3, 4, 5, 1, 2])
        assert np.array_equal(voxels(f"{base}_mixeltype.nii.gz"), expected)


def test_an_unstripped_t2_before_the_t1(brain, human, cli):
    t2, _ = voxopf.make_phantom(anatomy="human", voxel_size=2, contrast=(1, 0.5, 0.3), seed=3)
    nib.save(t2, "T2.nii")
    cli("fast", "-S", 2, "-b", "-B", "T2", "brain")
    assert dice(voxels("brain_seg.nii.gz"), human.truth)[1:].min() > 0.85
    assert not voxels("brain_seg.nii.gz")[human.truth == 0].any()
    for number, values in ((2, voxels(t2)), (1, voxels(brain))):
        product = voxels(f"brain_bias_{number}.nii.gz") * voxels(f"brain_restore_{number}.nii.gz")
        assert np.allclose(product, values, rtol=1e-5)


def test_the_type_decides_where_there_is_no_anatomy(cli):
    image, truth = voxopf.make_phantom(
        voxel_size=2, stripped=True, contrast=(1, 0.55, 0.35), noise=2
    )
    nib.save(image, "T2.nii")
    assert "warning" not in cli("fast", "-t", 2, "T2").err
    assert dice(voxels("T2_pveseg.nii.gz"), voxels(truth)).min() > 0.85


@pytest.mark.parametrize(
    ("kind", "suffix"), [("NIFTI", ".nii"), ("NIFTI_PAIR", ".img"), ("NIFTI_PAIR_GZ", ".hdr.gz")]
)
def test_output_types_and_no_bias(scan, cli, monkeypatch, kind, suffix):
    monkeypatch.setenv("FSLOUTPUTTYPE", kind)
    cli("fast", "-N", "-b", "--nopve", "-o", "a", scan.path)
    assert endings("a", suffix) == {"seg", "bias"} and (voxels(f"a_bias{suffix}") == 1).all()
    assert np.allclose(nib.load(f"a_seg{suffix}").affine, scan.affine)
    assert dice(voxels(f"a_seg{suffix}"), scan.truth).min() > 0.8


@pytest.mark.parametrize("flags", ["-n 4", "-n 2", "-t 4", "-S 2", "-A a b c"])
def test_what_cannot_be_honoured_is_refused(scan, refused, flags):
    assert flags[:2] in refused("fast", *flags.split(), "-o", "a", scan.path, status=2)


@posix_only
def test_installing_replaces_only_our_own(cli, refused, installed):
    cli("fast", "--install", "my bin")
    assert subprocess.run(["fast", "-n", "4", "x"], capture_output=True).returncode == 2
    Path("my bin/fast").write_text("FSL's")
    assert "not voxopf's" in refused("fast", "--install", "my bin")
    assert Path("my bin/fast").read_text() == "FSL's"


def test_classes_rise_with_intensity_in_a_pd(cli):
    options = {"anatomy": "human", "voxel_size": 2, "stripped": True, "noise": 1}
    image, truth = voxopf.make_phantom(contrast=(1, 0.85, 0.65), **options)
    nib.save(image, "PD.nii")
    assert "WM, GM, CSF" in cli("fast", "-t", 3, "-g", "-p", "PD").err
    labels = voxels("PD_seg.nii.gz")
    assert dice(np.array([0, 3, 2, 1])[labels], voxels(truth)).min() > 0.75
    for kind in ("pve", "seg", "prob"):
        maps = np.array([voxels(f"PD_{kind}_{number}.nii.gz") for number in range(3)])
        assert np.array_equal((maps.argmax(axis=0) + 1) * maps.any(axis=0), labels)


def test_no_map_of_an_earlier_run_is_left_unless_it_was_changed(scan, cli, monkeypatch):
    cli("fast", "-g", "-o", "a", scan.path)
    changed = nib.load("a_pve_1.nii.gz")
    nib.save(nib.Nifti1Image(voxels(changed) / 2, None, changed.header), "a_pve_1.nii.gz")
    monkeypatch.setenv("FSLOUTPUTTYPE", "NIFTI_PAIR")
    assert (
        "a_pve_1.nii.gz: is not of this run"
        in cli("fast", "-b", "--nopve", "-o", "a", scan.path).err
    )
    cli("fast", "--nopve", "-o", "a", scan.path)
    assert {path.name for path in Path().iterdir()} == {"a_pve_1.nii.gz", "a_seg.hdr", "a_seg.img"}


def test_too_many_channels(scan, refused):
    assert "8 channels at most" in refused("fast", "-S", 50, *[scan.path] * 50, status=2)
    assert "8 channels" in refused(
        "segment", scan.path, *["--channel", scan.path] * 50, "-o", "a", status=2
    )
