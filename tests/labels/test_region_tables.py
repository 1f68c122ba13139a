"""The tables that name a user's regions, as other tools write them."""

import numpy as np
import pytest
from helpers import save

import voxopf
from voxopf.io.images import open_volume
from voxopf.labels.region_maps import open_regions

RED = "#ff0000"
FSL = "<atlas><header><type>{}</type></header><data>{}</data></atlas>"
FORMS = {
    "map.tsv": (f"index\tname\tcolor\n1\tLeft A\t{RED}\n3\tB 2\tn/a\n", RED),
    "dseg.tsv": ("index\tname\n0\tBackground\n1\tLeft A\n2\tabsent\n3\tB 2\n", None),
    "labels.csv": ("Label Number,Label Name,Class\r\n1,Left A,GM\r\n3,B 2,\r\n", None),
    "map.csv": ("id;region;R;G;B\n1;Left A;255;0;0\n3;B 2;0;0;9\n", RED),
    "map_LUT.txt": (
        "# No. Name R G B A\n0 Unknown 0 0 0 0\n1  Left A 255 0 0 0\n3 B 2 1 2 3 0\n",
        RED,
    ),
    "map.label": ('1 255 0 0 1 1 1 "Left A"\n3 0 9 0 1 1 1 "B 2"\n', RED),
    "map.lut": ("1 1.0 0.0 0.0 Left A\n3 0.0 0.5 0.0 B 2\n", RED),
    "map.txt": ("Left A\nabsent\nB 2\n", None),
    "map_labels.txt": ("Left A\nB 2\n", None),
    "map.nii.gz.txt": ("1 Left A\n3 B 2\n", None),
    "map.xml": (
        FSL.format("Label", '<label index="1">Left A</label><label index="3">B 2</label>'),
        None,
    ),
    "labels.xml": (
        FSL.format("Probabilistic", '<label index="0">Left A</label><label index="2">B 2</label>'),
        None,
    ),
}


@pytest.fixture
def regions(tmp_path):
    path = save(tmp_path / "map.nii.gz", np.uint8([0, 1, 3, 3] * 2).reshape(2, 2, 2), np.eye(4))

    def read(name=None, text="", encoding="utf-8"):
        if name:
            (tmp_path / name).write_bytes(text.encode(encoding))
        return open_regions(open_volume(path)).regions

    return read


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_same_names(regions, name, encoding):
    text, colour = FORMS[name]
    first, second = regions(name, text, encoding)
    assert (first[:2], second[:2]) == ((1, "Left A"), (3, "B 2"))
    assert first.colour == colour or not colour


def test_without_a_table_each_region_gets_a_name_and_a_colour_of_its_own(regions):
    first, second = regions("labels.tsv", "image\tlabels\na.nii\tmap.nii.gz\n")
    assert (first.name, second.name) == ("region 1", "region 3") and first.colour != second.colour


def test_shared_names_are_told_apart_and_a_colour_is_only_a_colour(regions):
    first, second = regions("map.tsv", 'index\tname\tcolor\n1\tA\tred;"><b>\n3\tA\t\n')
    assert (first.name, second.name) == ("A (1)", "A (3)") and len(first.colour) == 7


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("map.tsv", "index\tname\n1\tA\n1\tB\n", "two names"),
        ("map.tsv", "index\tname\n8\tA\n", "names none"),
        ("map.tsv", "index\tname\nx\tA\n", "not a code"),
        ("map.txt", "A\n", "lists 1 names"),
        ("map.txt", "Heading\nA\nB\nC\n", "lists 4 names"),
        ("map.xml", "<atlas>", "FSL"),
    ],
)
def test_a_table_that_does_not_fit_gets_one_line(regions, name, text, cause):
    with pytest.raises(voxopf.VoxopfError, match=cause):
        regions(name, text)


def test_a_heading_does_not_shift_a_list_of_names(regions):
    assert [region.name for region in regions("map.csv", "ROI\nA\nB\nC\n")] == ["A", "C"]


def test_a_folders_table_that_is_another_maps_is_refused(tmp_path):
    path = save(tmp_path / "atlas.nii", np.arange(8, dtype="u1").reshape(2, 2, 2), np.eye(4))
    (tmp_path / "labels.tsv").write_text("index\tname\n1\tThalamus\n")
    with pytest.raises(voxopf.VoxopfError, match="names only 1 of the 7 regions"):
        open_regions(open_volume(path))
