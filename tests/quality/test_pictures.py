import os
import re
import shutil
import subprocess
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import save, voxels

import voxopf


def test_the_overlay_has_true_proportions_and_left_on_the_left(scan):
    lopsided = scan.values[:, :, ::2] * (np.arange(60) < 36)[:, None, None]
    image = nib.Nifti1Image(lopsided, scan.affine @ np.diag([1, 1, 2, 1]))
    result = voxopf.segment_volume(image.as_reoriented([[0, -1], [1, 1], [2, 1]]), mask="nonzero")
    coronal = result.plot().axes[1]
    shown = coronal.images[0]
    assert (list(shown.get_extent()), coronal.get_aspect()) == ([0, 180, 0, 180], 1)
    assert shown.get_array()[:, :30].sum() > 3 * shown.get_array()[:, 30:].sum()
    assert [t.get_text() for t in sorted(coronal.texts, key=lambda t: t.get_position())] == [
        "L",
        "R",
    ]
    assert "data:image/png" in result._repr_html_()


def test_the_other_plots_draw(scan):
    result = voxopf.segment_volume(scan.path, train=scan.truth, truth=scan.truth, z1=500)
    curve = result.model.plot_learning_curve()
    assert curve.axes[0].lines[0].get_ydata().tolist() == result.model.learning_curve
    wrong = voxels(result.labels) != scan.truth
    marked = ~result.plot_errors().axes[0].images[1].get_array().mask.T
    assert marked.any() and any(np.array_equal(marked, plane) for plane in np.moveaxis(wrong, 2, 0))
    samples, rings = result.model.plot_features().axes[0].collections
    assert 0 < len(rings.get_offsets()) < len(samples.get_offsets()) <= 500
    assert {*map(tuple, rings.get_offsets())} <= {*map(tuple, samples.get_offsets())}


def in_chromium(page, tmp_path):
    """The page's title after a script, added to a copy, has counted what the browser made of it."""
    browser = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    probe = """<script>onload = () => document.title = [[...document.images].filter(
        i => i.naturalWidth).length, document.querySelectorAll("i").length,
        document.querySelectorAll(".flag").length].join()</script>"""
    (copy := tmp_path / "probed.html").write_text(page.read_text() + probe)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = [
        browser,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path}/user",
    ]
    done = subprocess.run([*command, copy.as_uri()], capture_output=True, text=True, timeout=120)
    return re.search("<title>(.*)</title>", done.stdout)[1]


def test_reports_and_their_index(scan, cli, model_path, tmp_path):
    for name in ("a", "b", "c", "<i>d #1"):
        save(f"scans/{name}.nii", scan.values, scan.affine)
    save("scans/odd.nii", np.where(np.arange(60) > 25, scan.values, 0), scan.affine)
    cli(
        "segment",
        "scans",
        "--model",
        model_path,
        "--truth",
        scan.truth_path,
        "--report",
        "-o",
        "out",
    )
    index, page = Path("out/index.html"), Path("out/<i>d #1_report.html")
    flagged = [row for row in index.read_text().split("<tr>") if "Outlying" in row]
    assert len(flagged) == 1 and "odd_report.html" in flagged[0]
    assert 'href="./%3Ci%3Ed%20%231_report.html"' in index.read_text()
    assert not re.search('(src|href)="(?!data:)', page.read_text())
    assert in_chromium(page, tmp_path) == "6,0,0"
    assert re.fullmatch("0,0,[2-9]", in_chromium(index, tmp_path))
