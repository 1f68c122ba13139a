"""The report and the index, driven in Chromium and in Firefox."""

import json
import re

import browsers
import nibabel as nib
import numpy as np
import pytest
from helpers import record, rows, voxels
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.support.wait import WebDriverWait

import voxopf
from voxopf.cohort import summary

pytestmark = pytest.mark.slow

NAME = "<i>d #1&"


@pytest.fixture(scope="module", params=[browsers.chromium, browsers.firefox])
def browser(request):
    with request.param() as driver:
        driver.set_window_size(1300, 1000)
        yield driver


@pytest.fixture(scope="module")
def folder(human, tmp_path_factory):
    """A cohort of 2,000. Its first scan is real, and two more have a copy of its page."""
    folder = tmp_path_factory.mktemp("pages")
    voxopf.segment_volume(human.path, report=True, structures=True).save(folder, name=NAME)
    model, rng = record(folder / f"{NAME}_dseg.json"), np.random.default_rng(0)
    page = (folder / f"{NAME}_report.html").read_text("utf-8")
    for number in range(1, 2000):
        name, scale = f"s{number}", 0.5 if number == 700 else rng.uniform(0.95, 1.05)
        volumes = {tissue: ml * scale for tissue, ml in model["volumes_ml"].items()}
        copy = model | {"name": name, "volumes_ml": volumes, "outputs": [f"{name}_report.html"]}
        copy["inputs"] = {"image": name}
        if number in (5, 700):
            (folder / copy["outputs"][0]).write_text(
                page.replace("%3Ci%3Ed%20%231%26", name), "utf-8"
            )
        else:
            copy["outputs"] = []
        (folder / f"{name}_dseg.json").write_text(json.dumps(copy))
    (folder / "s9_dseg.json").rename(folder / f"{'long' * 40}_dseg.json")
    (path := folder / f"{'long' * 40}_dseg.json").write_text(
        json.dumps(record(path) | {"name": "long" * 40})
    )
    summary.rebuild(folder)
    return folder


def one(browser, selector):
    return browser.find_element("css selector", selector)


def until(browser, script):
    return WebDriverWait(browser, 30, 0.05).until(
        lambda _: browser.execute_script(f"return {script}")
    )


def open_page(browser, folder):
    browser.get((folder / f"{NAME}_report.html").as_uri())
    until(browser, "document.forms[0].dataset.ready")
    browser.execute_script("document.forms[0].reset(); document.forms[0].scrollIntoView()")
    return one(browser, ".frame")


def painted(browser):
    """The share of the axial plane that the overlay covers."""
    return browser.execute_script("""
        const canvas = document.querySelectorAll("canvas")[1];
        const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return data.filter((value, n) => n % 4 == 3 && value).length * 4 / data.length""")


def test_a_page_is_one_offline_file_that_explains_its_conventions(folder, human):
    page = (folder / f"{NAME}_report.html").read_text("utf-8")
    assert not re.search('(src|href)="(?!data:|index.html#)', page) and "<i>" not in page
    assert f"not to the {human.result.volumes_ml['GM']:.0f} mL of GM" in page


def test_the_pointer_names_what_lies_at_its_place(browser, folder, human):
    frame = open_page(browser, folder)
    codes, seen = voxels(human.result.structures), set()
    names = {
        int(row["index"]): row["name"] for row in rows(folder / f"{NAME}_desc-structures_dseg.tsv")
    }
    for zoom in ("1", "3"):
        browser.execute_script(
            f"document.forms[0].zoom.value = {zoom}; document.forms[0].oninput()"
        )
        for offset in ((-70, 10), (-15, -20), (20, 60), (90, -40)):
            ActionChains(browser, 0).move_to_element_with_offset(frame, *offset).perform()
            place, _, named = one(browser, "#pointer").text.partition(" mm: ")
            point = [*map(float, place.split(","))]
            voxel = np.rint(nib.affines.apply_affine(np.linalg.inv(human.affine), point)).astype(
                int
            )
            assert named.endswith(names[codes[*voxel]]) and (point[0] < 0) == (offset[0] < 0)
            assert float(one(browser, ".frame output").text.split()[2]) == pytest.approx(
                point[2], abs=0.5
            )
            seen.add(named)
    assert len(seen) > 2


def test_overlays_outlines_and_their_key(browser, folder):
    open_page(browser, folder)
    filled = painted(browser)
    one(browser, "[value=outline]").click()
    assert 0.02 < painted(browser) < filled / 2
    browser.find_elements("name", "overlay")[1].click()
    assert "Thalamus" in one(browser, "#key").text
    ActionChains(browser).send_keys("o").perform()
    assert painted(browser) == 0


def test_the_wheel_scrolls_the_page_until_a_plane_is_clicked(browser, folder):
    frame = open_page(browser, folder)
    slider, top = one(browser, ".plane input"), browser.execute_script("return scrollY")
    first = int(slider.get_property("value"))
    ActionChains(browser, 0).scroll_from_origin(ScrollOrigin.from_element(frame), 0, 30).perform()
    until(browser, f"scrollY > {top}")
    assert int(slider.get_property("value")) == first
    frame.click()
    ActionChains(browser, 0).scroll_from_origin(ScrollOrigin.from_element(frame), 0, 30).perform()
    until(browser, f"document.querySelector('.plane input').value < {first}")


def test_after_back_the_controls_and_the_picture_agree(browser, folder):
    open_page(browser, folder).click()
    ActionChains(browser).send_keys(Keys.UP, Keys.UP, "o").perform()
    browser.get("about:blank")
    browser.back()
    until(browser, "document.forms[0].dataset.ready")
    assert (painted(browser) == 0) == one(browser, "[value=none]").is_selected()
    stack = json.loads(one(browser, "#slices").get_property("textContent"))["stacks"][0]
    height = stack["corners"][int(one(browser, ".plane input").get_property("value"))][2]
    assert one(browser, ".frame output").text == f"z = {height:.1f} mm"


def test_the_index_carries_a_reviewer_through_2000_scans(browser, folder):
    def column(number):
        return until(
            browser,
            f"[...document.querySelectorAll('tbody tr')].map(r => r.cells[{number}].textContent)",
        )

    def arrives_at(name):
        until(browser, f"decodeURIComponent(location.pathname).endsWith({json.dumps(name)})")
        until(browser, "document.readyState == 'complete'")

    assert (folder / "index.html").stat().st_size < 1_000_000
    browser.get((folder / "index.html").as_uri())
    headings = until(
        browser, "[...document.querySelectorAll('thead tr > *')].map(h => h.textContent)"
    )
    table = {row["name"]: row for row in rows(folder / "summary.tsv")}
    assert {*headings} - {""} <= {*table[NAME]} and column(0)[0] == "s700"
    assert one(browser, "tbody th").size["width"] < 300 and not browser.find_elements(
        "tag name", "i"
    )
    grey = headings.index("GM_ml")
    for _ in range(2):
        one(browser, f"thead th:nth-child({grey + 1})").click()
    names = column(0)
    assert column(grey) == [f"{float(table[name]['GM_ml']):.1f}" for name in names]
    assert len(names) == 2000 and (np.diff([*map(float, column(grey))]) <= 0).all()
    first, second, last = (f"{name}_report.html" for name in names if name in (NAME, "s5", "s700"))
    browser.execute_script("document.querySelector('tbody a').click()")
    arrives_at(first)
    for key, expected in (("n", second), ("n", last), ("p", second)):
        ActionChains(browser).send_keys(key).perform()
        arrives_at(expected)
    one(browser, "#index").click()
    arrives_at("index.html")
    assert column(0) == names and one(browser, ".last th").text + "_report.html" == second
    one(browser, "#filter").send_keys("outlier")
    assert column(0) == ["s700"]


def test_a_thick_sliced_scan_is_drawn_at_its_own_resolution(human, tmp_path):
    values = np.pad(human.values[..., ::2].repeat(3, 0).repeat(3, 1), ((60, 60), (30, 30), (0, 0)))
    affine = human.affine @ np.diag([1 / 3, 1 / 3, 2, 1])
    voxopf.segment_volume(values.astype("i2"), affine, report=True).save(tmp_path)
    page = (tmp_path / "image_report.html").read_text("utf-8")
    axial = json.loads(re.search('id="slices">(.*?)</script>', page)[1])["stacks"][0]
    assert axial["across"] == pytest.approx([2 / 3, 0, 0]) and len(page) < 3.2e6
    assert 150 < axial["width"] * 2 / 3 < 190


def test_a_page_colours_its_thickness_against_the_cohort(browser, tmp_path):
    image = voxopf.make_phantom(anatomy="human", voxel_size=1.4, noise=2)[0]
    voxopf.segment_volume(image, parcels=True, report=True).save(tmp_path, name="a")
    browser.get((tmp_path / "a_report.html").as_uri())
    assert not one(browser, ".compared").is_displayed()
    other = record(tmp_path / "a_dseg.json")
    other["parcels"]["ctx-lh-superiortemporal"]["thickness_mm"] += 1
    for name in "bc":
        (tmp_path / f"{name}_dseg.json").write_text(json.dumps(other | {"name": name}))
    summary.rebuild(tmp_path)
    browser.refresh()
    assert "folder's 3 scans" in one(browser, ".compared").text
    blue, width = browser.execute_script(
        """const canvas = document.querySelector(".compared canvas"), {width, height} = canvas;
        const pixels = canvas.getContext("2d").getImageData(0, 0, width, height).data, blue = [];
        for (let at = 0; at < pixels.length; at += 4) {
          if (pixels[at + 2] > pixels[at] + 30) blue.push(at / 4 % width);
        }
        return [blue, width];"""
    )
    assert len(blue) > 1000 and max(blue) < width / 2


def test_a_subjects_page_flips_between_its_visits(browser, tmp_path):
    visits = [voxopf.make_phantom(anatomy="human", voxel_size=3, seed=seed)[0] for seed in (1, 2)]
    with pytest.warns(voxopf.VoxopfWarning, match="Voxels over"):
        voxopf.measure_change(visits, subject="s").save(tmp_path)
    browser.get((tmp_path / "s_change.html").as_uri())

    def shown():
        return one(browser, "#slices img:not([hidden])").get_attribute("alt")

    assert shown() == "s_visit1"
    ActionChains(browser).send_keys("f").perform()
    assert shown() == "s_visit2"
    one(browser, "#slices").click()
    assert shown() == "s_visit1"
