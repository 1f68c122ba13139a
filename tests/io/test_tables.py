"""Tables are read as people and spreadsheets save them."""

import pytest

from voxopf import VoxopfError
from voxopf.io.tables import read_table


@pytest.fixture
def read(tmp_path):
    def save_and_read(text, encoding="utf-8"):
        (tmp_path / "scans.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "scans.csv", ["image"])

    return save_and_read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Müller", "é", "ÅÄÖ", "Ñuño_Šimek", "5µm±1°", "coding:cp1252 ß"])
@pytest.mark.parametrize("plain_rows", [0, 500])
def test_accents_survive_each_encoding(read, encoding, name, plain_rows):
    text = "# Scans\r\nimage;name\r\n" + "a.nii;a\r\n" * plain_rows + f"b.nii;{name}\r\n"
    assert read(text, encoding)[-1] == {"image": "b.nii", "name": name}


@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize(
    "text",
    [
        "image|name\na.nii|O'Brien\n",
        "Scans, visit 1; final\n\nImage|Name\r\n|\r\na.nii|O'Brien",
        "Image\nname| image\nO'Brien| a.nii\n",
        '"image"|"name"\n"1"|"a.nii"|"O\'Brien"\n',
        '"two\nlines"|image|name|"age, sex; site"\r1|a.nii|O\'Brien\r',
    ],
)
def test_the_header_tells_the_delimiter(read, text, delimiter):
    (row,) = read(text.replace("|", delimiter))
    assert (row["image"], row["name"]) == ("a.nii", "O'Brien")


def test_commas_in_cells_are_not_delimiters(read):
    assert read("image\nDoe, J.nii\n") == [{"image": "Doe, J.nii"}]
    assert read("image;a, b, c\nx.nii;1,5\n") == [{"image": "x.nii", "a, b, c": "1,5"}]


@pytest.mark.parametrize("text", ["", "name,mask\na,b\n", "PK\3\4\x81\x8d\0"])
def test_a_file_that_is_no_such_table_is_refused(read, text):
    with pytest.raises(VoxopfError, match=r"no column 'image'|cannot be read"):
        read(text, "latin-1")
