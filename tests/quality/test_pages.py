"""The report and the index, in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import record, save

from voxopf.cohort import summary

pytestmark = pytest.mark.slow


def in_chromium(page, script, tmp_path):
    """What a script returns, once it has been added to a copy of the page and that has loaded."""
    browser = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    probe = f"""<script>onload = () => {{
        const all = selector => [...document.querySelectorAll(selector)];
        document.title = JSON.stringify((() => {{ {script} }})()); }}</script>"""
    (copy := page.with_name("probed.html").absolute()).write_text(
        page.read_text("utf-8") + probe, "utf-8"
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    flags += "disable-component-update disable-sync dump-dom" + " no-sandbox" * is_root
    command = [
        browser,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path}/user",
    ]
    done = subprocess.run([*command, copy.as_uri()], capture_output=True, text=True, timeout=120)
    return json.loads(html.unescape(re.search("<title>(.*)</title>", done.stdout)[1]))


def test_a_report_scrolls_and_toggles_offline(human, cli, tmp_path):
    shutil.copy(human.path, "<i>d #1.nii.gz")
    cli("segment", "<i>d #1.nii.gz", "--report", "--structures", "-o", "out")
    page = Path("out/<i>d #1_report.html")
    assert not re.search('(src|href)="(?!data:)', page.read_text("utf-8"))
    script = """
        const frame = all(".frame")[0], scan = frame.children[0], before = scan.offsetTop;
        const visible = () => [...frame.querySelectorAll("[data-overlay]")]
            .filter(layer => layer.checkVisibility()).map(layer => layer.dataset.overlay).join();
        frame.dispatchEvent(new WheelEvent("wheel", {deltaY: -1, cancelable: true}));
        const shown = [visible()], moved = (before - scan.offsetTop) / frame.offsetHeight;
        for (const target of [frame, frame, all("[name=overlay]")[1]]) {
            target.click();
            shown.push(visible());
        }
        return [moved, shown, all("img").every(i => i.naturalWidth), all("i").length];"""
    moved, shown, loaded, injected = in_chromium(page, script, tmp_path)
    assert moved == pytest.approx(1, abs=0.02) and loaded and not injected
    assert shown == ["Tissues", "", "Tissues", "Structures"]


def test_the_index_of_a_thousand_scans(human, cli, tmp_path, rng):
    save("<i>d #1.nii", human.values, human.affine)
    cli("segment", "<i>d #1.nii", "--report", "-o", "out")
    model = record("out/<i>d #1_dseg.json")
    for number in range(999):
        scale = 0.5 if number == 700 else rng.uniform(0.95, 1.05)
        volumes = {tissue: ml * scale for tissue, ml in model["volumes_ml"].items()}
        copy = model | {"name": f"s{number}", "volumes_ml": volumes}
        Path(f"out/s{number}_dseg.json").write_text(json.dumps(copy))
    summary.rebuild(Path("out"))
    assert Path("out/index.html").stat().st_size < 500_000
    script = """
        const column = n => all("tbody tr").map(row => row.cells[n].textContent);
        const first = column(0)[0], heading = all("thead th")[1];
        const found = [first, all("tbody a")[0].getAttribute("href")];
        found.push(all("tbody img")[0].naturalWidth);
        return [...found, all("i").length, all("svg").length, ...[0, 1].map(() => {
            heading.click();
            return column(2).map(Number);
        })];"""
    first, link, width, injected, plots, up, down = in_chromium(
        Path("out/index.html"), script, tmp_path
    )
    assert (first, link, injected) == ("s700", "./%3Ci%3Ed%20%231_report.html", 0)
    assert width > 100 and plots >= 5 and len(up) == 1000
    assert (np.diff(up) >= 0).all() and down == up[::-1]
