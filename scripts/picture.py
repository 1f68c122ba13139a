"""Make the manual's pictures in docs/pictures: ``python scripts/picture.py [SECTION ...]``.

The head is AOMIC's (CC0), and the patient is of Lesjak et al., 2018 (CC BY).
"""

import base64
import io
import itertools
import logging
import os
import re
import shutil
import subprocess
from pathlib import Path

import common
import numpy as np
from change import planted_pair
from common import DATA, WORK
from matplotlib.colors import to_rgba_array
from PIL import Image

import voxopf
from voxopf.cohort import summary
from voxopf.labels import schemes
from voxopf.pictures import view
from voxopf.pictures.canvas import Canvas
from voxopf.products import drawings
from voxopf.products.parcels import PARCELS, THICKNESS

FOLDER = Path(__file__).parent.parent / "docs/pictures"
HEAD, PATIENT = DATA / "heads/aomic1_T1w.mgz", DATA / "ms/ms19_FLAIR.nii.gz"
ATLAS = DATA / "atlas/schaefer200.nii.gz"


def row_of_slices(head, patient):
    canvas = Canvas(10, 3.5)
    layers = {
        "Tissues": (head, head.classes, head.names),
        "Structures and parcels": (head, *head.overlays["Parcels"]),
        "A patient's FLAIR": (patient, 0 * patient.classes, ()),
        "Its lesions; it was trained on": (patient, *patient.overlays["Lesions"]),
    }
    for axes, (title, (shown, numbers, names)) in zip(
        canvas.subplots(1, 4), layers.items(), strict=True
    ):
        height = shown.middle[2] - (8 if shown is head else -6)
        colours = to_rgba_array(["none", *schemes.colours(names).values()])
        axes.imshow(shown.image[..., height].T, "gray", origin="lower", clim=shown.window)
        axes.imshow(colours[numbers[..., height].T], origin="lower", alpha=0.6)
        axes.set_title(title, fontsize=9)
        axes.set_axis_off()
    return canvas


def readme() -> None:
    head = voxopf.segment_volume(HEAD, parcels=True)
    patient = voxopf.segment_volume(PATIENT, lesions=True)
    views = [
        view.of_result(r._result, r._segmentation.survey, cropped=True) for r in (head, patient)
    ]
    thickness = drawings.draw_parcels(views[0], head._maps[PARCELS], head._maps[THICKNESS])
    rows = (Image.open(io.BytesIO(c._repr_png_())) for c in (row_of_slices(*views), thickness))
    Image.fromarray(np.vstack([*map(np.asarray, rows)])).convert("RGB").save(
        FOLDER / "result.jpg", quality=85
    )


def take_from(page: Path, **titles: str) -> None:
    """Save the pictures of a page whose titles start with these words."""
    for name, title in titles.items():
        found = re.search(f'base64,([^"]*)" alt="{title}', page.read_text("utf-8"))
        (FOLDER / f"{name}.jpg").write_bytes(base64.b64decode(found[1]))


def products() -> None:
    """The taught protocol is model-labelled: it is voxopf's own deep structures in the phantom."""
    phantom = voxopf.make_phantom(anatomy="human")[0]
    codes = common.voxels(voxopf.segment_volume(phantom, structures=True).structures)
    is_behind = np.indices(codes.shape)[1] < np.median(np.nonzero(codes == 10)[1])
    labels = (codes == 10) * (1 + is_behind) + (codes == 49) * (3 + is_behind)
    sides = itertools.product(("Left", "Right"), ("anterior", "posterior"))
    names = ",".join(f"{n}={side} {part} thalamus" for n, (side, part) in enumerate(sides, 1))
    model = voxopf.train(phantom, labels.astype("u1"), target="regions", label_scheme=names)
    shutil.rmtree(out := WORK / "pictures", ignore_errors=True)
    options = {"space": "mni", "parcels": True, "report": True, "atlas": ATLAS}
    head = voxopf.segment_volume(HEAD, model={"mylab": model}, **options)
    head.save(out, name="head")
    take_from(
        out / "head_report.html", teaching="Regions of mylab", warp="The scan, w", cortex="Parcels"
    )
    voxopf.segment_volume(PATIENT, lesions=True, report=True).save(out, name="patient")
    take_from(out / "patient_report.html", lesions="Lesions")
    values = {r["region"]: r.get("thickness_mm") for r in head.regions if r["seg"] == "schaefer200"}
    voxopf.plot_regions(values, ATLAS, label="Thickness (mm)").savefig(
        FOLDER / "atlas.jpg", dpi=100
    )


def change() -> None:
    voxopf.measure_change(planted_pair("aomic1")[0], [0, 730]).plot().savefig(
        FOLDER / "change.jpg", dpi=90
    )


def pages() -> None:
    """Photograph the pages of a small study at a laptop's width. Its other heads are simulated."""
    shutil.rmtree(out := WORK / "pages", ignore_errors=True)
    voxopf.segment_volume(HEAD, structures=True, report=True).save(out, name="sub-01")
    for number in range(2, 7):
        image = voxopf.make_phantom(anatomy="human", seed=number, noise=12 if number == 4 else 2)[0]
        voxopf.segment_volume(image, structures=True, report=True).save(out, name=f"sub-0{number}")
    (out / "review.tsv").write_text("name\tverdict\tnote\nsub-04\treject\tnoisy\nsub-02\taccept\n")
    summary.rebuild(out)
    flags = ["--headless", "--window-size=1280,900", "--virtual-time-budget=3000"]
    flags += ["--disable-background-networking", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    for name, page in {"index": "index.html", "review": "sub-01_report.html"}.items():
        shot = (out / "shot.png").absolute()
        command = ["chromium", *flags, f"--screenshot={shot}", (out / page).absolute().as_uri()]
        subprocess.run(command, check=True, capture_output=True)
        Image.open(shot).convert("RGB").save(FOLDER / f"{name}.jpg", quality=80)


if __name__ == "__main__":
    logging.disable()
    common.run([readme, products, change, pages])
