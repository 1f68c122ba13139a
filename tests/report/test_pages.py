"""A scan's page and a subject's page, driven in Chromium and in Firefox."""

import json
import re

import nibabel as nib
import numpy as np
import pytest
from browsers import one, until
from helpers import record, rows, voxels
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

import voxopf
from voxopf.cohort import summary

pytestmark = pytest.mark.slow

NAME = "<i>d #1&"


@pytest.fixture(scope="module")
def folder(human, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    voxopf.segment_volume(human.path, report=True, structures=True).save(folder, name=NAME)
    return folder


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
    assert not re.search('(src|href)="(?!data:|index.html#|cohort.js)', page) and "<i>" not in page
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
    ActionChains(browser, 0).scroll_from_origin(ScrollOrigin.from_element(frame), 0, 120).perform()
    until(browser, f"document.querySelector('.plane input').value == {first - 1}")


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


def test_a_notch_is_one_slice_and_a_trackpads_steps_add_up(browser, folder):
    open_page(browser, folder).click()
    moved = browser.execute_script("""
        const frame = document.querySelector(".frame");
        const slider = document.querySelector(".plane input");
        return [[120, 1], [4, 50], [900, 1]].map(([deltaY, times]) => {
          const before = slider.valueAsNumber;
          for (let n = 0; n < times; n++) frame.dispatchEvent(new WheelEvent("wheel", {deltaY}));
          return before - slider.valueAsNumber;
        })""")
    assert moved == [1, 2, 1]


def test_all_three_planes_go_to_a_point_that_is_clicked(browser, folder):
    frame = open_page(browser, folder)
    ActionChains(browser, 0).move_to_element_with_offset(frame, -60, 70).click().perform()
    point = [*map(float, one(browser, "#pointer").text.partition(" mm")[0].split(","))]
    shown = [own.text.split() for own in browser.find_elements("css selector", ".frame output")]
    assert [float(words[2]) for words in shown[::-1]] == pytest.approx(point, abs=2.6)
    ActionChains(browser).send_keys(Keys.ENTER).perform()
    assert abs(float(one(browser, ".plane:last-child output").text.split()[2]) - point[0]) > 15


def test_every_table_sorts_by_value_and_every_picture_says_what_to_look_for(browser, folder, human):
    open_page(browser, folder)
    assert browser.execute_script("""return [
        document.querySelectorAll("table:not(.sortable)").length,
        [...document.querySelectorAll("h2 + img")].length]""") == [0, 0]
    table = browser.find_elements("css selector", "table")[1]
    table.find_elements("css selector", "thead button")[2].send_keys(Keys.ENTER)
    least = table.find_element("css selector", "tbody th").text
    volumes = {n: ml for n, ml in human.result.structures_ml.items() if not n.startswith("Left")}
    assert min(volumes, key=volumes.get).endswith(least)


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
