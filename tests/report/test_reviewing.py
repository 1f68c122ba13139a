"""The index, and a review from its first scan to review.tsv, driven in Chromium and in Firefox."""

import json
import shutil
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import browsers
import numpy as np
import pytest
from browsers import one, until
from helpers import record, rows
from selenium.webdriver import ActionChains, Keys

import voxopf
from voxopf.cohort import summary
from voxopf.results.record import fingerprint

pytestmark = pytest.mark.slow

NAME = "<i>d #1&"
ESCAPED = "&lt;i&gt;d #1&amp;"


@pytest.fixture(scope="module")
def original(human, tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    voxopf.segment_volume(human.path, report=True, structures=True).save(folder, name=NAME)
    return folder


def make_study(original, folder, scales, with_pages):
    """Give the real result some copies, whose volumes are scaled. Some get a copy of its page."""
    shutil.copytree(original, folder)
    model = record(folder / f"{NAME}_dseg.json")
    page = (folder / f"{NAME}_report.html").read_text("utf-8")
    for name, scale in scales.items():
        volumes = {tissue: ml * scale for tissue, ml in model["volumes_ml"].items()}
        copy = model | {"name": name, "volumes_ml": volumes, "inputs": {"image": name}}
        copy["outputs"] = [f"{name}_report.html"] if name in with_pages else []
        if name in with_pages:
            own = page.replace(ESCAPED, name).replace(fingerprint(model), fingerprint(copy))
            (folder / copy["outputs"][0]).write_text(own, "utf-8")
        (folder / f"{name}_dseg.json").write_text(json.dumps(copy))
    summary.rebuild(folder)
    return folder


@pytest.fixture
def study(original, tmp_path):
    """The volumes of a, b and c differ by less than the index shows."""
    scales = {"a": 1.000002, "b": 1.000006, "c": 1.000004, "d": 1.02, "small": 0.5}
    return make_study(original, tmp_path / "study", scales, scales)


@pytest.fixture(scope="module")
def crowd(original, tmp_path_factory):
    rng = np.random.default_rng(0)
    scales = {f"s{number}": rng.uniform(0.95, 1.05) for number in range(1, 1999)}
    scales |= {"s700": 0.5, "long" * 40: 1}
    return make_study(original, tmp_path_factory.mktemp("crowd") / "s", scales, ("s5", "s700"))


def column(browser, number):
    cells = f"[...document.querySelectorAll('tbody tr')].map(r => r.cells[{number}].textContent)"
    return browser.execute_script(f"return {cells}")


def sort_by(browser, heading):
    browser.find_element("xpath", f"//thead//button[.='{heading}']").send_keys(Keys.ENTER)


def arrives_at(browser, name):
    ending = "index.html" if name == "index" else f"/{name}_report.html"
    until(browser, f"decodeURIComponent(location.pathname).endsWith({json.dumps(ending)})")
    until(browser, "document.readyState == 'complete' && !document.body.hidden")


def press(browser, keys, then=None):
    ActionChains(browser).send_keys(keys).perform()
    if then:
        arrives_at(browser, then)


def open_scan(browser, name):
    browser.find_element("link text", name).send_keys(Keys.ENTER)
    arrives_at(browser, name)


def test_the_index_carries_a_reviewer_through_2000_scans(browser, crowd):
    assert (crowd / "index.html").stat().st_size < 1_000_000
    browser.get((crowd / "index.html").as_uri())
    headings = until(
        browser, "[...document.querySelector('thead tr').cells].map(h => h.textContent)"
    )
    table = {row["name"]: row for row in rows(crowd / "summary.tsv")}
    assert {*headings} - {"", "verdict"} <= {*table[NAME]} and column(browser, 0)[0] == "s700"
    assert one(browser, "tbody th").size["width"] < 300
    assert not browser.find_elements("tag name", "i")
    for _ in range(2):
        sort_by(browser, "GM_ml")
    names = column(browser, 0)
    assert column(browser, headings.index("GM_ml")) == [
        f"{float(table[name]['GM_ml']):.1f}" for name in names
    ]
    while one(browser, "#later").is_enabled():
        one(browser, "#later").click()
        names += column(browser, 0)
    assert len(names) == 2000 and (np.diff([float(table[n]["GM_ml"]) for n in names]) <= 0).all()
    first, second, last = (name for name in names if name in (NAME, "s5", "s700"))
    open_scan(browser, last)
    for key, expected in (("p", second), ("p", first), ("n", second), ("i", "index")):
        press(browser, key, expected)
    assert one(browser, ".last th").text == second
    one(browser, "#filter").send_keys("outlier")
    assert column(browser, 0) == ["s700"]


def test_the_order_and_the_view_are_kept_on_a_server_and_in_a_new_tab(browser, study, original):
    handler = partial(SimpleHTTPRequestHandler, directory=study)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            browser.get(root := f"http://127.0.0.1:{server.server_port}/")
            sort_by(browser, "GM_ml")
            assert column(browser, 0) == ["small", NAME, "a", "c", "b", "d"]
            browser.switch_to.new_window("tab")
            browser.get(f"{root}a_report.html")
            browser.find_elements("name", "overlay")[1].click()
            one(browser, "[name=zoom]").send_keys(Keys.RIGHT * 4)
            press(browser, "a", "c")
            assert browser.find_elements("name", "overlay")[1].is_selected()
            assert one(browser, "[name=zoom]").get_property("value") == "2"
            shutil.rmtree(study)  # Another study, with a scan of the same name, takes its address.
            make_study(original, study, {"a": 1}, ())
            shutil.copyfile(original / "summary.json", study / "voxopf_ledger.txt")
            summary.rebuild(study)
            browser.get(f"{root}?again")
            assert one(browser, "#progress").text.startswith("0 accepted")
        finally:
            server.shutdown()


def test_a_page_says_what_the_index_says_of_it(browser, study):
    refusal = {"record_format": 1, "name": "a", "status": "refused", "error": "<b>other input"}
    (study / "a_failed.json").write_text(json.dumps(refusal))
    summary.rebuild(study)
    browser.get((study / "a_report.html").as_uri())
    assert one(browser, "#standing").text == "Refused: <b>other input"
    browser.get((study / "small_report.html").as_uri())
    total = sum(record(study / f"{NAME}_dseg.json")["volumes_ml"].values())
    said = f"total: {total / 2:.4g} mL, where the rest have {total:.4g} to {1.02 * total:.4g} mL."
    assert said in one(browser, "#standing").text


@pytest.mark.parametrize("start", [browsers.chromium, browsers.firefox])
def test_a_review_survives_the_browser_and_reaches_the_tables(start, study, tmp_path):
    index, note = (study / "index.html").as_uri(), '=ring "artefact"; <b>'
    (profile := tmp_path / "profile").mkdir()
    with start(profile, tmp_path) as browser:
        browser.get(index)
        sort_by(browser, "name")
        open_scan(browser, "a")
        browser.find_elements("name", "overlay")[1].send_keys(" ")
        press(browser, "a", "b")
        assert browser.find_elements("name", "overlay")[1].is_selected()
        press(browser, f"t{note}{Keys.ENTER}r", "c")
        assert one(browser, "#unsaved").text.startswith("2 verdicts are not yet saved")
    with start(profile, tmp_path) as browser:
        browser.get((shutil.copytree(study, tmp_path / "copy") / "index.html").as_uri())
        assert one(browser, "#progress").text == "0 accepted, 0 rejected, 6 left to review."
        browser.get(index)
        assert one(browser, "#progress").text == "1 accepted, 1 rejected, 4 left to review."
        assert f"reject: {note}" in column(browser, 3)
        assert one(browser, "#unsaved").text == "2 verdicts are not yet saved."
        one(browser, "#save").send_keys(Keys.ENTER)
        saved = tmp_path / "review.tsv"
        while not (saved.exists() and saved.stat().st_size):
            time.sleep(0.05)
        assert "put review.tsv in this folder" in one(browser, "#unsaved").text
        shutil.copy(saved, study)
        changed = record(study / "a_dseg.json") | {"edits": {"changed_voxels": 1}}
        (study / "a_dseg.json").write_text(json.dumps(changed))
        found = summary.rebuild(study)
        assert [found[name]["verdict"] for name in "abc"] == ["out_of_date", "reject", None]
        assert found["b"]["review_note"] == note
        browser.refresh()
        assert "out of date (was accept)" in column(browser, 3)
        assert one(browser, "#unsaved").text == ""
        (study / "review.tsv").write_text("name\tverdict\n")  # The verdicts are deleted again.
        summary.rebuild(study)
        browser.refresh()
        assert not any(column(browser, 3))

        browser.get((tmp_path / "copy/index.html").as_uri())
        open_scan(browser, "b")
        press(browser, "a", "c")
        press(browser, "i", "index")
        saved.write_bytes(saved.read_text("utf-8").replace("\t", ",").encode("utf-16"))
        one(browser, "#file").send_keys(str(saved))
        assert "Loaded 1 row. Kept 1 verdict" in until(
            browser, "document.getElementById('loaded').value"
        )
        assert one(browser, "#progress").text == "2 accepted, 0 rejected, 4 left to review."
