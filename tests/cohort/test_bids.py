import json
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from helpers import VOXOPF, record, rows, save, voxels

SCANS = {
    "01": ["ses-a/anat/sub-01_ses-a_acq-fast_run-1", "ses-b/anat/sub-01_ses-b"],
    "02": ["anat/sub-02"],
}


@pytest.fixture
def study(scan, cli):
    for label, stems in SCANS.items():
        for stem in stems:
            save(f"study/sub-{label}/{stem}_T1w.nii.gz", scan.values, scan.affine)
    Path("study/dataset_description.json").write_text('{"Name": "x", "BIDSVersion": "1.10.0"}')


def test_jobs_share_a_valid_derivative(study, scan):
    from bids import BIDSLayout

    extras = ["--probabilities", "--pve", "--save-corrected", "--report"]
    command = [*VOXOPF, "bids", "study", "out", "participant", *extras, "--participant-label"]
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
    validator = Path(sysconfig.get_path("scripts")) / "bids-validator-deno"
    done = subprocess.run([validator, "out", "--json"], capture_output=True, text=True)
    assert [
        i for i in json.loads(done.stdout)["issues"]["issues"] if i["severity"] == "error"
    ] == []


def test_labels_follow_one_flag(study, cli, refused):
    cli("bids", "study", "out", "participant", "--participant_label", "sub-01", "02")
    assert len(rows("out/summary.tsv")) == 3
    assert "sub-09" in refused("bids", "study", "out", "participant", "--participant-label", "09")
    assert "itself" in refused("bids", "study", "study", "participant", status=2)
