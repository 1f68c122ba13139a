"""The README's picture: ``python scripts/picture.py docs/result.png``.

The head is AOMIC's (CC0), and the patient is of Lesjak et al., 2018 (CC BY).
"""

import io
import logging
import sys

import numpy as np
from common import DATA
from matplotlib.colors import to_rgba_array
from PIL import Image

import voxopf
from voxopf.labels import schemes
from voxopf.pictures import view
from voxopf.pictures.canvas import Canvas
from voxopf.products import drawings
from voxopf.products.parcels import THICKNESS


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


if __name__ == "__main__":
    logging.disable()
    head = voxopf.segment_volume(DATA / "heads/aomic1_T1w.mgz", parcels=True)
    patient = voxopf.segment_volume(DATA / "ms/ms19_FLAIR.nii.gz", lesions=True)
    views = [
        view.of_result(r._result, r._segmentation.survey, cropped=True) for r in (head, patient)
    ]
    thickness = drawings.draw_hemispheres(views[0], head._maps[THICKNESS])
    rows = (Image.open(io.BytesIO(c._repr_png_())) for c in (row_of_slices(*views), thickness))
    Image.fromarray(np.vstack([*map(np.asarray, rows)])).convert("RGB").save(
        sys.argv[1], optimize=True
    )
