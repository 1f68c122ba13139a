"""All that is global about a scan, found once and in bounded memory.

After the survey, a voxel's features depend on a small neighbourhood alone.
"""

from dataclasses import dataclass

import numpy as np

from voxopf import boxes
from voxopf.errors import VoxopfError, warn
from voxopf.features import morphology, tissues
from voxopf.features.bias import fit_bias
from voxopf.features.finding import find_brain
from voxopf.features.lattice import Lattice, Region, anchor, reduce
from voxopf.features.masks import Everything, Labelled, NonZero, Outline
from voxopf.io.volume import Volume
from voxopf.parallel import Runner

_PATCHES, _PATCH_EDGE = 24, 16
_BELOW_SKULL = 10.0
"""In mm. Nearer a mask's surface there may be bone or air, which would pass for CSF."""


@dataclass(frozen=True, eq=False)
class Survey:
    """What the survey found.

    ``bias``, ``share`` (of each cell in the brain) and ``reduced`` (corrected) are on ``lattice``.
    ``means`` are the three tissues' corrected intensities, ascending, and ``noise`` is relative
    to the last.
    """

    volume: Volume
    mask: Region
    mask_kind: str
    lattice: Lattice
    bias: np.ndarray
    share: np.ndarray
    reduced: np.ndarray
    means: np.ndarray
    noise: float
    looks_t1: bool
    not_finite: int
    checksum: int

    @property
    def brain_voxels(self) -> float:
        return float(self.share.sum(dtype=float) * self.lattice.step.prod())


def survey(volume: Volume, mask: str | Labelled, runner: Runner) -> Survey:
    """``mask`` is auto, nonzero, extract or none, or the voxels of a label map.

    A mask of only some tissues is surveyed with all of them, since the fits expect three.
    """
    lattice, not_finite, checksum = anchor(volume, runner)
    if not_finite:
        warn(f"{volume.title}: {not_finite:,} voxels are NaN or infinite, and lie outside the mask")
    region: Region = NonZero() if isinstance(mask, str) else Labelled(mask.labels)
    image, share = _reduced(volume, region, lattice, runner)
    kind = mask if isinstance(mask, str) else "file"
    if kind in ("auto", "extract", "none"):
        region, how = find_brain(image * share, share > 0.5, lattice, kind, volume.title)
        kind = how if kind == "auto" else kind
        if isinstance(region, Outline) and how == "extract":
            share = share * (region.level > 0)
        elif isinstance(region, Outline):  # Faint voxels have thinned the cells at the edge.
            image, share = _reduced(volume, region, lattice, runner)
    if not (share * image).any():
        raise VoxopfError(f"{volume.title}: the mask is empty; give one that covers the brain")
    box = boxes.clip(boxes.grow(boxes.around(share > 0), 1), share.shape)
    lattice, image, share = lattice.crop(box), image[box].copy(), share[box].copy()
    full = (share >= 0.9 * share[image > 0].max()) & (image > 0)
    bias = fit_bias(image, full)
    image /= bias
    depth = morphology.depth(share > 0.5, lattice.spacing, 12.0)
    deep = full & (depth >= _BELOW_SKULL)
    means = tissues.tissue_means(image, full, deep if deep.sum() > 0.2 * full.sum() else full)
    noise = _noise(volume, region, lattice, bias, full & (image >= image[full].mean() * 0.999))
    chosen = mask if isinstance(mask, Labelled) else Everything() if kind == "none" else region
    return Survey(
        volume,
        chosen,
        kind,
        lattice,
        bias,
        share,
        image,
        means,
        noise / means[2],
        tissues.brightest_is_deepest(image[full], depth[full], means),
        not_finite,
        checksum,
    )


def _reduced(
    volume: Volume, region: Region, lattice: Lattice, runner: Runner
) -> tuple[np.ndarray, np.ndarray]:
    """Clipped, so that one wild voxel cannot weigh on the smooth fits that follow."""
    image, share = reduce(volume, region, lattice, runner)
    positive = image[image > 0]
    if not len(positive):
        raise VoxopfError(f"{volume.title}: has no positive intensity in the mask; check both")
    top = np.quantile(positive[:: 1 + len(positive) // 50_000], 0.99)
    if np.count_nonzero(image < -0.1 * top) > 0.03 * len(positive):
        raise VoxopfError(
            f"{volume.title}: much of it is negative, as after z-scoring, so its bias cannot be "
            "found; give the scan with its original intensities"
        )
    return image.clip(0, 1.5 * top), share


def _noise(
    volume: Volume, region: Region, lattice: Lattice, bias: np.ndarray, bright: np.ndarray
) -> float:
    """Measured in full-resolution patches about bright cells, where Rician noise is Gaussian."""
    grid, cells = volume.grid, np.flatnonzero(bright)
    finest = [int(a) for a in np.argsort(grid.zooms, kind="stable") if grid.shape[a] > 2][:2]
    found = []
    for cell in cells[np.linspace(0, len(cells) - 1, _PATCHES + 2).astype(int)[1:-1]]:
        centre = lattice.origin + np.array(np.unravel_index(cell, bright.shape)) * lattice.step
        box = boxes.clip(boxes.grow(boxes.between(centre, centre), _PATCH_EDGE // 2), grid.shape)
        values = volume.read(box)
        values = np.where(region.inside(box, values), values, np.nan)
        found.append(tissues.residuals(values / lattice.interpolate(bias, box), finest).ravel())
    return tissues.noise_level(np.concatenate(found))
