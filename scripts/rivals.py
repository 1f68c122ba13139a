"""The tables of docs/rivals.md: ``python scripts/rivals.py [SECTION ...]``."""

import json
import subprocess

import common
from common import DATA, TRUTH, VOXOPF, brain, heading, row

from voxopf.comparison import CLASSIFIERS


def compare(title, *arguments):
    done = subprocess.run(
        [*VOXOPF, "compare", *arguments, "--json"], capture_output=True, check=True
    )
    results = json.loads(done.stdout)["results"].values()
    accuracies = (found["accuracy"] for found in results)
    row(
        f"**{title}**, accuracy (%)",
        *(f"{100 * a['mean']:.1f} ± {100 * a['sd']:.1f}" for a in accuracies),
    )
    if "dice_GM" in next(iter(results)):
        row(
            "Dice, GM / WM",
            *(f"{r['dice_GM']['mean']:.3f} / {r['dice_WM']['mean']:.3f}" for r in results),
        )
    times = ([1000 * r[key]["mean"] for key in ("train_s", "classify_s")] for r in results)
    row("train / classify (ms)", *("{:,.1f} / {:,.1f}".format(*pair) for pair in times))


def literature():
    heading("", *CLASSIFIERS)
    compare("Cone-torus", DATA / "opf/cone-torus.dat")
    compare("MPEG-7 Fourier", DATA / "opf/mpeg7_FOURIER.dat")


def brainweb():
    heading("", *CLASSIFIERS)
    for noise in (0, 3, 7):
        compare(f"{noise} % noise", brain(noise), TRUTH, "--tissues", "gm,wm")


if __name__ == "__main__":
    common.run([literature, brainweb])
