import json
from pathlib import Path

from helpers import rows, save_libopf
from sklearn.datasets import make_moons


def test_a_data_set(cli):
    x, y = make_moons(200, noise=0.15, random_state=0)
    save_libopf("moons.dat", x, y + 1)
    found = json.loads(cli("compare", "moons.dat", "--repeats", 3, "--json", "-o", "out").out)
    assert found["sizes"] == [60, 40, 100]
    assert all(0.8 < result["accuracy"]["mean"] <= 1 for result in found["results"].values())
    assert [row["classifier"] for row in rows("out/moons_compare.tsv")] == list(found["results"])
    assert Path("out/moons_learning.png").read_bytes().startswith(b"\x89PNG")
    alone = json.loads(
        cli("compare", "moons.dat", "--repeats", 3, "--json", "--classifiers", "svm").out
    )
    assert alone["results"]["svm"]["accuracy"] == found["results"]["svm"]["accuracy"]


def test_an_image(cli, scan):
    options = ["--tissues", "gm,wm", "--z1", 300, "--z2", 1000, "--z3", 2000, "--repeats", 2]
    header, *lines = cli("compare", scan.head_path, scan.truth_path, *options).out.splitlines()
    assert header.split() == ["accuracy", "dice_GM", "dice_WM", "train_s", "classify_s"]
    assert all(float(line.split()[1]) > 0.8 for line in lines[:10:2])
