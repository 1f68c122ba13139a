"""Which voxels are brain, when no label map says so."""

import numpy as np

from voxopf.errors import VoxopfError, log, warn
from voxopf.features import brain as extraction
from voxopf.features import morphology
from voxopf.features.lattice import Lattice, Region
from voxopf.features.masks import NonZero, Outline

_FAINT = 0.05
"""Of the brain's intensity. Resampling leaves less than this where there were zeros."""
_HEAD_MM = (50, 2000)


def find_brain(
    head: np.ndarray, filled: np.ndarray, lattice: Lattice, kind: str, title: str
) -> tuple[Region, str]:
    """The brain, and how it was found: nonzero or extract. ``kind`` may insist on the latter.

    ``head`` is the scan on the lattice, and ``filled`` marks its mostly non-zero cells.
    """
    spacing = lattice.spacing
    core = extraction.find_core(head, spacing)
    floor = _FAINT * float(np.median(head[core])) if core.any() else 0.0
    signal = filled & (head > floor)
    stripped = kind != "extract" and extraction.is_stripped(head, core, signal, spacing)
    if kind == "auto":
        what = ("a stripped brain", "nonzero") if stripped else ("a whole head", "extract")
        log.info("%s: looks like %s, so the mask is '%s'", title, *what)
    if not stripped:
        return _extracted(head, core, lattice, title), "extract"
    if not core.any() or np.count_nonzero(filled) < 1.1 * np.count_nonzero(signal):
        return NonZero(), "nonzero"
    log.info("%s: the background is not quite 0; values under %.3g count as 0 there", title, floor)
    solid = morphology.fill_holes(morphology.main_parts(signal, spacing))
    inner, outer = (
        f(solid, spacing, 1.8 * spacing.max()) for f in (morphology.erode, morphology.dilate)
    )
    level = np.select([inner, outer], [1, Outline.rim / 2], -1).astype(np.float32)
    return Outline(lattice, level, floor), "nonzero"


def _extracted(head: np.ndarray, core: np.ndarray, lattice: Lattice, title: str) -> Outline:
    span = max(head.shape * lattice.spacing)
    if not _HEAD_MM[0] < span < _HEAD_MM[1]:
        raise VoxopfError(
            f"{title}: spans {span:,.1f} mm, which no human head does; "
            "check its voxel size and units, or give a --mask"
        )
    if not core.any():
        raise VoxopfError(f"{title}: no brain was found; give a --mask")
    region = Outline(lattice, *extraction.outline(head, core, lattice.spacing))
    if not extraction.is_plausible(region.level > 0, lattice.spacing):
        warn(f"{title}: the brain found has an unlikely size; check the mask")
    return region
