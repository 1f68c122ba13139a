import json
import shutil
import subprocess
import sysconfig
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import VOXOPF, record, rows, save, voxels

import voxopf
from voxopf.outputs.layout import OutputPaths
from voxopf.products import template_fractions

pytestmark = pytest.mark.slow

SCANS = {
    "01": ["ses-a/anat/sub-01_ses-a_acq-fast_run-1", "ses-b/anat/sub-01_ses-b"],
    "02": ["anat/sub-02"],
}


def issues(folder):
    """The validator's errors, and the recommended fields of a map's sidecar that it misses."""
    validator = Path(sysconfig.get_path("scripts")) / "bids-validator-deno"
    done = subprocess.run([validator, folder, "--json"], capture_output=True, text=True)
    return [
        issue
        for issue in json.loads(done.stdout)["issues"]["issues"]
        if issue["severity"] == "error"
        or (issue["code"] == "SIDECAR_KEY_RECOMMENDED" and "T1w" not in issue["location"])
    ]


@pytest.fixture
def study(scan, cli):
    for label, stems in SCANS.items():
        for stem in stems:
            save(f"study/sub-{label}/{stem}_T1w.nii.gz", scan.values, scan.affine)
    Path("study/dataset_description.json").write_text('{"Name": "x", "BIDSVersion": "1.10.0"}')


def test_jobs_share_a_valid_derivative(study, scan):
    from bids import BIDSLayout

    extras = ["--probabilities", "--pve", "--save-corrected", "--report"]
    command = [
        *VOXOPF,
        "bids",
        "study",
        "out",
        "participant",
        *extras,
        "--participant-label",
    ]
    jobs = [subprocess.Popen([*command, label]) for label in SCANS]
    assert [job.wait() for job in jobs] == [0, 0]
    assert len(rows("out/summary.tsv")) == 3
    assert record("out/dataset_description.json")["GeneratedBy"][0]["Name"] == "voxopf"
    assert [(r["index"], r["name"]) for r in rows("out/dseg.tsv")] == [
        ("1", "GM"),
        ("2", "WM"),
        ("3", "CSF"),
    ]
    layout = BIDSLayout("out", validate=False, is_derivative=True)
    (found,) = layout.get(
        session="a", run=1, acquisition="fast", suffix="dseg", extension=".nii.gz"
    )
    assert np.array_equal(voxels(found.path), np.array([0, 3, 1, 2])[scan.labels])
    assert len(layout.get(desc="brain", suffix="mask", extension=".nii.gz")) == 3
    assert issues("out") == []


def test_a_map_in_the_template_names_one_space():
    paths = OutputPaths(Path(), "sub-01_space-ACPC_res-2_desc-preproc", bids=True)
    there = paths.map(template_fractions.WARPED.of_class("GM"), "nifti").name
    assert there.startswith(paths.prefix) and there == (
        "sub-01_space-MNI152NLin2009cAsym_label-GM_desc-ACPC2PreprocPve_probseg.nii.gz"
    )
    assert paths.record.name == "sub-01_space-ACPC_seg-tissues_res-2_desc-preproc_dseg.json"


def test_every_output_is_valid_also_from_a_derivative(human, cli):
    name = "sub-01/anat/sub-01_desc-preproc"
    save(f"prep/{name}_T1w.nii.gz", human.values, human.affine)
    t2, _ = voxopf.make_phantom(anatomy="human", voxel_size=2, contrast=(1, 0.5, 0.3))
    t2.to_filename(f"prep/{name}_T2w.nii.gz")
    Path("prep/dataset_description.json").write_text("{}")
    every = "--probabilities --pve --save_corrected --report --structures --masks --channel T2w"
    every += " --lesions --space mni --parcels"
    cli("bids", "prep", "out", "participant", "--skip_bids_validator", *every.split())
    assert "1 scans, 0 flagged" in cli("bids", "prep", "out", "group").err
    assert issues("out") == [] and Path("out/index.html").is_file()
    assert [row["name"] for row in rows("out/structures.tsv")] == ["sub-01_desc-preproc"]
    assert record(f"out/{name}Brain_mask.json")["Sources"] == [
        f"bids:source:{name}_{suffix}.nii.gz" for suffix in ("T1w", "T2w")
    ]
    from bids import BIDSLayout

    layout = BIDSLayout("out", validate=False, is_derivative=True)
    structures = "out/sub-01/anat/sub-01_seg-structures_desc-preproc_dseg"
    own = layout.get_metadata(str(Path(f"{structures}.nii.gz").absolute()))
    assert own.keys() == {"Description", "Manual", "Sources", "SpatialReference"}
    assert None not in own.values()
    for path in Path("out").rglob("*_probseg.nii.gz"):
        assert nib.load(path).get_fdata().max() <= 1 + 1e-6, path
    colours = {row["name"]: row["color"] for row in rows(f"{structures}.tsv")}
    assert (colours["Left-Pallidum"], colours["Right-Pallidum"]) == ("#0c30ff", "#0d30ff")
    loaded = voxopf.load_result("out/sub-01/anat/sub-01_seg-tissues_desc-preproc_dseg.json")
    assert loaded.classes == {"CSF": 3, "GM": 1, "WM": 2} and len(loaded.pve) == 3


def test_sessions_and_filters(study, cli, refused):
    def names(*options):
        shutil.rmtree("out", ignore_errors=True)
        cli("bids", "study", "out", "participant", *options)
        return [row["name"] for row in rows("out/summary.tsv") if row["status"] == "ok"]

    first, second = "sub-01_ses-a_acq-fast_run-1", "sub-01_ses-b"
    assert names("--session_label", "ses-b") == [second]
    assert names("--session-label", "a", "b", "--participant-label", "01") == [first, second]
    for query, expected in (
        ({"run": 1}, [first]),
        ({"run": "01"}, [first]),
        ({"acquisition": None, "session": "*"}, [second]),
    ):
        Path("filter.json").write_text(json.dumps({"t1w": {"datatype": "anat", **query}}))
        assert names("--bids-filter-file", "filter.json") == expected
    assert cli("bids", "--version").out == f"voxopf {voxopf.__version__}\n"
    assert "participant level first" in refused("bids", "study", "empty", "group")
    assert "too many" in refused("bids", "study", "out", "participant", "01", status=2)


def test_labels_follow_one_flag(study, cli, refused):
    cli("bids", "study", "out", "participant", "--participant_label", "sub-01", "02")
    assert len(rows("out/summary.tsv")) == 3
    assert "sub-09" in refused("bids", "study", "out", "participant", "--participant-label", "09")
    assert "itself" in refused("bids", "study", "study", "participant", status=2)


def test_a_participant_without_a_scan_gets_a_warning_and_a_row(study, scan, cli):
    def statuses():
        return {row["name"]: row["status"] for row in rows("out/summary.tsv")}

    save("study/sub-03/anat/sub-03_UNIT1.nii.gz", scan.values, scan.affine)
    Path("study/sub-04/func").mkdir(parents=True)
    Path("study/participants.tsv").write_text("participant_id\tage\nsub-01\t30\nsub-05\t31\n")
    said = cli("bids", "study", "out", "participant", "--channel", "T2w").err
    for name in ("sub-03", "sub-04", "sub-05"):
        assert (
            f"warning: {Path('study', name)}: has no T1w" in said and statuses()[name] == "failed"
        )
    assert '"UNIT1"' in said and "has no T2w" in rows("out/summary.tsv")[0]["notes"]
    cli("bids", "study", "out", "participant", "--participant-label", "04", status=1)
    Path("filter.json").write_text('{"t1w": {"suffix": "UNIT1"}}')
    cli("bids", "study", "out", "participant", "--bids-filter-file", "filter.json")
    assert (
        statuses()["sub-03"] == statuses()["sub-02"] == "ok" and len(rows("out/summary.tsv")) == 6
    )
    assert "sub-02" in cli("bids", "study", "out", "participant", "--session-label", "b").err
    assert statuses()["sub-02_ses-b"] == "failed"


def test_the_flags_of_other_bids_apps_are_accepted(study, cli):
    usual = ["-v", "--n_cpus", 1, "--mem_mb", 8000, "--omp-nthreads", 1, "--work-dir", "work"]
    cli("bids", "study", "out", "participant", "--participant-label", "02", *usual)
    said = cli("bids", "study", "out", "participant", "--participant-label", "02", "--nprocs", 2)
    assert "skipped" in said.err


def test_a_flair_is_named_as_one_in_its_transforms(study, cli):
    flair = voxopf.make_phantom(anatomy="human", voxel_size=3, contrast=(0.15, 1, 0.8))[0]
    flair.to_filename("study/sub-02/anat/sub-02_FLAIR.nii.gz")
    Path("filter.json").write_text('{"t1w": {"suffix": "FLAIR"}}')
    options = ["--bids-filter-file", "filter.json", "--participant-label", "02", "--space", "mni"]
    cli("bids", "study", "out", "participant", *options)
    names = " ".join(path.name for path in Path("out/sub-02/anat").iterdir())
    assert "from-FLAIR" in names and "to-FLAIR" in names and "T1w" not in names


def test_a_derivative_of_0_4_opens_and_is_replaced_only_on_request(cli):
    fixtures = Path(__file__).parents[1] / "fixtures"
    shutil.copytree(fixtures / "bids_0.4", "out")
    Path("study/sub-01/anat").mkdir(parents=True)
    Path("study/dataset_description.json").write_text('{"Name": "x", "BIDSVersion": "1.10.0"}')
    shutil.copy(fixtures / "folder_0.3/brain.nii.gz", "study/sub-01/anat/sub-01_T1w.nii.gz")
    old = voxopf.load_result("out/sub-01/anat/sub-01_dseg.json")
    assert voxels(old.structures).max() > 40 and old.classes == {"CSF": 3, "GM": 1, "WM": 2}
    cli("bids", "study", "out", "group")
    assert float(rows("out/summary.tsv")[0]["GM_ml"]) == pytest.approx(old.volumes_ml["GM"])
    cli("bids", "study", "out", "participant", "--pve")
    assert len(voxopf.load_result("out/sub-01/anat/sub-01_dseg.json").pve) == 3
    cli("bids", "study", "out", "participant", "--overwrite")
    assert [row["status"] for row in rows("out/summary.tsv")] == ["ok"]
    assert all("seg-tissues" in path.name for path in Path("out/sub-01").rglob("*_dseg.*"))


def test_saving_into_a_derivative_keeps_its_rows(study, scan, cli):
    cli("bids", "study", "out", "participant", "--participant-label", "02")
    voxopf.segment_volume(scan.head_path).save("out")
    assert {row["name"] for row in rows("out/summary.tsv")} == {"head", "sub-02"}
