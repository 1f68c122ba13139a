"""The content of ``NAME_dseg.json``: settings, volumes and scores."""

import sys
from dataclasses import asdict
from typing import Any

import numpy as np

from voxopf import __version__
from voxopf.quality import scores
from voxopf.segment.chunks import Segmenter, Tally

_TRAINED_ON = (
    "This scan was also trained on: Dice covers the training voxels, unseen Dice leaves them out."
)


def make_record(segmenter: Segmenter, mask_kind: str, tallies: list[Tally]) -> dict[str, Any]:
    found, parts, settings = segmenter.survey, segmenter.parts, segmenter.settings
    voxel_ml = found.volume.grid.voxel_ml
    size = len(segmenter.scored) + 1
    counts, seen = totals = np.zeros((2, size, size), np.int64)
    for tally in tallies:
        totals[tally.cells] += tally.counts
    scored = scores.from_counts(counts, segmenter.scored, voxel_ml)
    described = asdict(settings)
    del described["training"]
    described |= {**asdict(parts.training), "mask": mask_kind}
    libraries = ("numpy", "scipy", "numba", "nibabel", "dask")
    record: dict[str, Any] = {
        "input": found.volume.title,
        "volumes_ml": {name: scored.volumes_ml[name] for name in segmenter.written},
        "mask": "truth" if mask_kind == "truth" else found.mask_kind,
        "trained_on_this_scan": segmenter.seen is not None,
        "survey": {
            "tissue_means": found.means.tolist(),
            "noise": found.noise,
            "bias_range": np.percentile(found.bias[found.share > 0], [1, 99]).tolist(),
            "not_finite_voxels": int(found.not_finite),
        },
        "learning_curve": list(parts.curve),
        "settings": described,
        "versions": {"voxopf": __version__}
        | {n: sys.modules[n].__version__ for n in libraries if n in sys.modules},
    }
    if settings.pve:
        sums = np.sum([tally.fractions for tally in tallies], axis=0) * voxel_ml
        record["pve_volumes_ml"] = dict(zip(segmenter.pve_maps, sums.tolist(), strict=True))
    if settings.probabilities:
        record["temperature"], record["calibration_error"] = parts.calibration
    if segmenter.truth is not None:
        record |= {"dice": scored.dice, "mean_dice": scored.mean_dice, "accuracy": scored.accuracy}
        if segmenter.seen is not None:
            unseen = scores.from_counts(counts - seen, segmenter.scored, voxel_ml)
            any_left = (counts - seen)[1:, 1:].any()
            record["dice_unseen"] = unseen.dice if any_left else dict.fromkeys(unseen.dice)
    record["notes"] = [_TRAINED_ON] if "dice_unseen" in record else []
    record["notes"] += ["The mask was taken from the truth."] if record["mask"] == "truth" else []
    return record
