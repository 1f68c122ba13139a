"""Floors under the figures of docs/accuracy.md, on the data that VOXOPF_DATA names."""

import nibabel as nib
import nibabel.processing
import numpy as np
import pytest
from artefacts import ARTEFACTS, Head
from helpers import voxels

import voxopf

pytestmark = pytest.mark.slow


@pytest.fixture
def truth(data):
    return data / "brainweb/phantom_1.0mm_normal_crisp.nii.gz"


def brainweb(data, ending):
    return data / f"brainweb/t1_icbm_normal_1mm_{ending}.nii.gz"


def at_least(result, *floors):
    return all(found >= floor for found, floor in zip(result.dice.values(), floors, strict=True))


def test_the_papers_problem(data, truth):
    options = {
        "train": truth,
        "truth": truth,
        "method": "paper",
        "mask": "truth",
        "tissues": "gm,wm",
    }
    one, other = (
        voxopf.segment_volume(brainweb(data, "pn3_rf20"), chunk=chunk, threads=threads, **options)
        for chunk, threads in ((37, 2), (256, 1))
    )
    assert at_least(one, 0.955, 0.940)
    assert np.array_equal(voxels(one.labels), voxels(other.labels))


@pytest.mark.parametrize(
    ("ending", "floors"),
    [
        ("pn3_rf20_brain", (0.964, 0.9638, 0.9694)),
        ("pn7_rf20_brain", (0.950, 0.9486, 0.9567)),
        ("pn3_rf20", (0.8, 0.957, 0.9686)),
    ],
)
def test_no_labels(data, truth, ending, floors):
    assert at_least(voxopf.segment_volume(brainweb(data, ending), truth=truth), *floors)


@pytest.mark.parametrize("classifier", ["svm", "forest"])
def test_rivals(data, truth, classifier):
    options = {"train": truth, "truth": truth, "classifier": classifier}
    slab = nib.load(brainweb(data, "pn3_rf20_brain")).slicer[:, :, 80:100]
    result = voxopf.segment_volume(slab, priors="off", z1=2000, z2=10_000, **options)
    assert at_least(result, *[0.95] * 3)


def test_a_real_head(data):
    found = voxels(voxopf.segment_volume(data / "heads/T1_head_ext2.nii.gz").mask) > 0
    other = voxels(data / "heads/T1_head_ext2_deepbet_mask.nii.gz") > 0
    assert 2 * (found & other).sum() / (found.sum() + other.sum()) >= 0.96


def test_brainwebs_own_formats(data, truth):
    raw = data / "brainweb/t1_icbm_normal_5mm_pn0_rf0.rawb"
    assert at_least(voxopf.segment_volume(raw, truth=truth), 0.7, 0.9, 0.93)
    subject = data / "brainweb/subject04_crisp_v.mnc.gz"
    read_plainly = nib.load(subject)
    white = (np.rint(read_plainly.get_fdata(dtype="f4")) == 3, read_plainly.affine)
    expected = nibabel.processing.resample_from_to(
        nib.Nifti1Image(white[0].astype("u1"), white[1]), nib.load(truth), order=0
    )
    one, other = voxels(truth) == 3, voxels(expected) > 0
    scores = voxopf.evaluate(truth, subject)
    assert scores.truth_volumes_ml["WM"] == pytest.approx(white[0].sum() / 8000, rel=0.002)
    assert scores.dice["WM"] == pytest.approx(
        2 * (one & other).sum() / (one.sum() + other.sum()), abs=0.005
    )


def test_a_raw_3_tesla_head_against_freesurfer(data):
    options = {"truth": data / "heads/aomic1_aseg.mgz", "truth_scheme": "freesurfer-tissues"}
    result = voxopf.segment_volume(data / "heads/aomic1_T1w.mgz", convention="anatomy", **options)
    assert at_least(result, 0, 0.89, 0.93) and result.qc["flags"] == []


def test_a_void_at_the_back_of_a_real_head_is_flagged(data):
    """No signal within 35 mm of a point behind the brain, and little for 15 mm more."""
    scan = nib.as_closest_canonical(nib.load(data / "heads/aomic1_T1w.mgz"))
    distances = np.linalg.norm(np.indices(scan.shape, "f4").T - np.float32((153, 34, 113)), axis=-1)
    faded = voxels(scan) * ((distances.T - 35) / 15).clip(0, 1)
    assert voxopf.segment_volume(faded, scan.affine).qc["flags"] == ["signal_loss"]


def test_an_old_brains_structures_against_the_experts(data):
    result = voxopf.segment_volume(data / "miccai2012/1125_T1w.nii.gz", structures=True)
    experts = data / "miccai2012/1125_manual.nii.gz"
    with pytest.warns(voxopf.VoxopfWarning, match="--truth-scheme neuromorphometrics-tissues"):
        voxopf.evaluate(result.labels, experts, truth_scheme="neuromorphometrics")
    tissues = voxopf.evaluate(result.labels, experts, truth_scheme="neuromorphometrics-tissues")
    assert min(tissues.dice["GM"], tissues.dice["WM"]) > 0.88
    dice = voxopf.evaluate(result, experts, truth_scheme="neuromorphometrics").dice
    assert min(dice[f"Left-{n}"] for n in ("Thalamus", "Putamen", "Hippocampus")) > 0.75
    assert result.qc["flags"] == []


def test_a_patients_lesions_are_white_matter_and_gadolinium_adds_no_cortex(data):
    """The lesion forests were trained on this patient."""
    plain, enhanced = (
        voxopf.segment_volume(data / f"ms/ms19_{name}.nii.gz") for name in ("T1", "T1POST")
    )
    assert (voxels(plain.labels)[voxels(data / "ms/ms19_lesions.nii.gz") > 0] == 2).mean() < 0.2
    assert enhanced.volumes_ml["GM"] == pytest.approx(plain.volumes_ml["GM"], rel=0.03)
    assert ["enhanced" in result.qc["flags"] for result in (plain, enhanced)] == [False, True]


def test_a_clinical_t2_against_its_t1(data):
    t1, t2 = (
        voxopf.segment_volume(data / f"clinical/{n}W.nii.gz", convention="anatomy")
        for n in ("T1", "T2")
    )
    dice = voxopf.evaluate(t1, t2.labels).dice
    assert min(dice["GM"], dice["WM"]) > 0.8


def test_a_thick_flair_with_narrow_ventricles_takes_a_channel(data):
    flair, t1 = (data / f"clinical/heavy_{name}.nii.gz" for name in ("FLAIR", "T1W"))
    result = voxopf.segment_volume(flair, channel=t1)
    assert result.info["lesions_from"] == "T1w+FLAIR" and 10 < result.lesions_ml < 30
    assert sum(ml for name, ml in result.structures_ml.items() if "Lateral" in name) < 11


def test_an_old_brains_flair_is_recognised(data):
    result = voxopf.segment_volume(data / "elderly/misnamed_FLAIR.nii.gz")
    assert result.info["contrasts"] == ["FLAIR"] and "abnormal" not in result.qc["flags"]


@pytest.mark.filterwarnings("error::voxopf.VoxopfWarning")
def test_a_patients_flair_aligns_and_moves_no_sound_tissue(data):
    t1, flair = (data / f"ms/ms07_{name}.nii.gz" for name in ("T1", "FLAIR"))
    alone, both = voxopf.segment_volume(t1), voxopf.segment_volume(t1, channel=flair)
    assert both.volumes_ml["GM"] == pytest.approx(alone.volumes_ml["GM"], rel=0.003)
    assert voxopf.segment_volume(flair, channel=t1).info["warnings"] == []


def test_a_glioma_is_left_out(data):
    scan = data / "gliomas/glioma10_T1.nii.gz"
    result = voxopf.segment_volume(scan)
    tumour = voxels(scan.with_name(scan.name.replace("T1", "tumour"))) > 0
    found = voxels(result.abnormal) > 0
    assert 2 * (found & tumour).sum() / (found.sum() + tumour.sum()) > 0.65
    assert (voxels(result.labels)[tumour] == 2).mean() < 0.25


@pytest.fixture(scope="module")
def sound_head(data):
    image = nib.as_closest_canonical(nib.load(data / "heads/aomic1_T1w.mgz"))
    scan = voxels(image).astype("f4"), image.affine
    return scan, voxopf.segment_volume(scan, structures=True)


@pytest.mark.parametrize(
    ("artefact", "flag"),
    [
        ("Dura, 1.6 mm outside the brain", None),
        ("Signed, with GM at 0", None),
        ("Stripped, then a spline", None),
        ("Temporal lobes lose 60 %", "signal_loss"),
    ],
)
def test_an_artefact_is_steady_or_flagged(sound_head, artefact, flag):
    scan, clean = sound_head
    head = Head(*scan, voxels(clean.labels), voxels(clean.structures))
    result = voxopf.segment_volume(ARTEFACTS[artefact](head))
    if flag:
        assert flag in result.qc["flags"]
    else:
        for tissue in ("GM", "WM"):
            assert result.volumes_ml[tissue] == pytest.approx(clean.volumes_ml[tissue], rel=0.03)
        assert result.lesions_ml < clean.lesions_ml + 2
