"""Pin every product to the revision: ``python scripts/pin_revision.py``, after raising that."""

import json
from pathlib import Path

import numpy as np

import voxopf
from voxopf.geometry import boxes
from voxopf.options import Settings
from voxopf.segment.identity import REVISION

_FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"
LABELS = _FIXTURES / "revisions" / f"{REVISION}_dseg.nii.gz"
SUMS = _FIXTURES / "revisions" / f"{REVISION}_sums.json"


def small_result() -> voxopf.Result:
    """Return a small scan's result with every product."""
    switches = {name: True for name, default in Settings().extras.items() if default is False}
    return voxopf.segment_volume(_FIXTURES / "folder_0.3/brain.nii.gz", space="mni", **switches)


def summarise(result: voxopf.Result) -> dict[str, float]:
    """Return the sum of each map's values, and the mean thickness of a scan that has one."""
    sums = {}
    for key, volume in result._maps.items():
        if key.name:
            values = np.ascontiguousarray(volume.raw(boxes.whole(volume.grid.shape)))
            sums[key.name] = float(
                np.abs(values.view("f4") if key.is_transform else values).sum(dtype=float)
            )
    fine = voxopf.make_phantom(anatomy="human", voxel_size=1.25, noise=1)[0]
    return sums | {"thickness": voxopf.segment_volume(fine, parcels=True).info["thickness_mm"]}


if __name__ == "__main__":
    pinned = small_result()
    pinned.labels.to_filename(LABELS)
    SUMS.write_text(json.dumps(summarise(pinned), indent=1) + "\n")
