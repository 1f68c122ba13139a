"""These classes hold the survey's findings, which let features depend on a neighbourhood alone."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from voxopf.anatomy.prediction import Anatomy
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.coarse import CoarseGrid
from voxopf.io.contrasts import FLAIR, T1W, T2W
from voxopf.io.volume import Scan, Volume
from voxopf.labels.label_maps import LabelMap
from voxopf.survey.census import Census
from voxopf.survey.masks import Region

_LEAST_CSF_GAP = 0.25
"""CSF is faint if it differs from GM by less than this share of the brightest tissue. In T1s, T2s
and FLAIRs the gap is 0.35 or more."""


@dataclass(frozen=True)
class SurveyRules:
    """These constants give the features their meaning, so a model stores them.

    ``version`` 1 uses intensity alone, and never changes because format-1 models were trained on
    it. Version 2 finds the zero, uses anatomy where it can, and follows strong bias fields.
    The coarse grid's cells are about ``cell_mm`` wide. Tissues are measured ``below_skull_mm``
    under a mask's surface, since bone or air would pass for CSF. The noise is measured in
    ``noise_patches`` cubes of full resolution, each ``noise_patch_edge`` voxels wide.
    """

    version: int = 2
    cell_mm: float = 2.0
    below_skull_mm: float = 10.0
    noise_patches: int = 24
    noise_patch_edge: int = 16


@dataclass(frozen=True)
class Hints:
    """A caller may give these hints. ``bright_csf``, as in a T2 or PD, matters without anatomy."""

    has_bias: bool = True
    bright_csf: bool = False


@dataclass(frozen=True, eq=False)
class Head:
    """``image`` is the mean of each cell's non-zero voxels, and ``coverage`` is their share."""

    grid: CoarseGrid
    image: np.ndarray
    coverage: np.ndarray

    @property
    def averaged(self) -> np.ndarray:
        """Return the mean of all of each cell's voxels, zeros included."""
        return self.image * self.coverage


@dataclass(frozen=True, eq=False)
class Brain:
    """``region`` holds the brain's voxels, and ``kind`` says how they were found.

    ``measured`` is the region without what the user has marked, and ``coverage`` is the share of
    each cell of ``grid`` that it fills.
    """

    region: Region
    measured: Region
    kind: str
    grid: CoarseGrid
    coverage: np.ndarray

    @property
    def voxel_count(self) -> float:
        return float(self.coverage.sum(dtype=float) * self.grid.step.prod())

    def patches(self, cells: np.ndarray, count: int, edge: int) -> list[Box]:
        """Return ``count`` cubes, ``edge`` voxels wide, spread evenly over the mask ``cells``."""
        flat = np.flatnonzero(cells)
        chosen = flat[np.linspace(0, len(flat) - 1, count + 2).astype(int)[1:-1]]
        indices = np.column_stack(np.unravel_index(chosen, cells.shape))
        centres = self.grid.origin + indices * self.grid.step
        return [boxes.grow(boxes.between(centre, centre), edge // 2) for centre in centres]


@dataclass(frozen=True, eq=False)
class Contrast:
    """A contrast describes one channel's intensities.

    ``volume`` is the channel with its offset removed. ``bias`` and the ``corrected`` image are on
    ``grid``. ``means`` are those of CSF, GM and WM after correction, and ``route`` says what told
    the tissues apart. ``noise`` and the tissues' ``spreads`` are standard deviations, as shares of
    the brightest mean. By anatomy CSF gets WM's spread, and by intensity all tissues get the
    brightest one's. ``saw_csf`` is false if there was too little CSF to measure. ``enhanced`` is
    true for a T1 with gadolinium.

    ``guess`` is the contrast that the intensities suggest. ``stated`` is the one that the user, a
    BIDS name or a DICOM header gave, if any.

    The last three fields belong to a further channel. ``lesion_probability`` is what the network
    saw in that channel alone, on the grid of the first channel's anatomy. ``transform`` (4, 4) maps
    the first channel's world to this one's. ``share_seen`` is the share of GM and WM it covers.
    """

    volume: Volume
    grid: CoarseGrid
    bias: np.ndarray
    corrected: np.ndarray
    means: np.ndarray
    noise: float
    looks_t1: bool
    route: Literal["anatomy", "intensity"]
    spreads: np.ndarray
    guess: str
    stated: str | None = None
    saw_csf: bool = True
    enhanced: bool = False
    lesion_probability: np.ndarray | None = None
    transform: np.ndarray | None = None
    share_seen: float = 1.0

    @property
    def brightest(self) -> float:
        return self.means.max()

    @property
    def relative_means(self) -> np.ndarray:
        return self.means / self.brightest

    @property
    def sigmas(self) -> np.ndarray:
        """Return the voxels' standard deviation in CSF, GM and WM, relative to the brightest."""
        # The spreads are measured on cells, in which much of the noise has averaged out.
        return np.sqrt(self.spreads**2 + self.noise**2 * (1 - 1 / self.grid.step.prod())) + 1e-4

    @property
    def cnr(self) -> float:
        """Return the contrast-to-noise ratio between GM and WM."""
        return float(np.ptp(self.relative_means[1:]) / np.hypot(*self.sigmas[1:]))

    @property
    def csf_is_faint(self) -> bool:
        """Return whether CSF differs little from GM, as in a proton-density scan."""
        return bool(np.ptp(self.relative_means[:2]) < _LEAST_CSF_GAP)

    @property
    def name(self) -> str:
        return self.stated or self.guess

    @property
    def is_infantile(self) -> bool:
        """Return whether GM and WM have swapped brightness, as in the first months of life."""
        _, grey, white = self.means
        return (self.name == T1W and grey > white) or (self.name == T2W and white > grey)

    @property
    def is_identified(self) -> bool:
        """Return whether anatomy or the caller identified the tissues. If not, a T1 is assumed."""
        return self.route == "anatomy" or bool(self.means[0] > self.means[2])

    def remove_bias(self, box: Box, values: np.ndarray) -> np.ndarray:
        """Return the ``values`` of a box without their bias, as shares of the brightest tissue."""
        relative = self.grid.interpolate(self.bias, box)
        relative *= np.float32(self.brightest)
        return np.divide(values, relative, out=relative).clip(0, 2, out=relative)


@dataclass(frozen=True, eq=False)
class Resolution:
    """A resolution says how finely a scan shows the brain, in mm. Each array has a value per axis.

    ``spacings`` separate the slices as they were acquired, before any resampling. ``borders`` are
    the widths of the sharpest borders: about 1.6 in a sharp scan of 1 mm, and the slice thickness
    in thick slices. ``blur`` is their mean width with no allowance for overshoot, so sharpening
    lowers it more. ``borders`` and ``blur`` are None if the scan has no clear border.
    """

    spacings: np.ndarray
    borders: np.ndarray | None
    blur: float | None

    @property
    def coarsest(self) -> float:
        return float(max(self.spacings.max(), 0 if self.borders is None else self.borders.max()))


@dataclass(frozen=True, eq=False)
class Abnormality:
    """``mask``, on the scan's grid, marks what looks like a cavity, infarct or tumour.

    ``pieces`` has each piece's volume in mL and its share on the right side, the largest first.
    """

    mask: LabelMap
    pieces: list[tuple[float, float]]
    is_left_out: bool


@dataclass(frozen=True, eq=False)
class Survey:
    """A survey has a contrast for each channel, and a ``mask`` of the voxels that get a label.

    ``stripped`` and ``soft_edge`` are tested only with anatomy, and are otherwise false. ``offset``
    was subtracted from the first channel to restore its zero. ``excluded`` is the union of the
    user's mask to exclude and any ``abnormality`` that is left out.
    """

    scan: Scan
    census: Census
    brain: Brain
    mask: Region
    contrasts: tuple[Contrast, ...]
    head: Head
    anatomy: Anatomy | None
    looked_for_anatomy: bool
    stripped: bool
    soft_edge: bool
    excluded: LabelMap | None
    lesion_mask: LabelMap | None
    offset: float
    abnormality: Abnormality | None = None
    resolution: Resolution | None = None

    @property
    def first(self) -> Contrast:
        """Return the contrast of the first channel, which is the scan itself."""
        return self.contrasts[0]

    @property
    def flair(self) -> Contrast | None:
        return next((contrast for contrast in self.contrasts if contrast.name == FLAIR), None)

    def with_channels(self, numbers: list[int]) -> "Survey":
        """Return the survey with only these channels' contrasts. The scan keeps its grid."""
        scan = Scan(tuple(self.scan.channels[number] for number in (0, *numbers[1:])))
        return replace(self, scan=scan, contrasts=tuple(self.contrasts[n] for n in numbers))

    @property
    def lesion_probability(self) -> np.ndarray:
        """Return the network's lesion probability on the anatomy's grid, averaged over channels."""
        assert self.anatomy is not None
        further = (c.lesion_probability for c in self.contrasts if c.lesion_probability is not None)
        return np.mean([self.anatomy.probability("lesion"), *further], axis=0)

    @property
    def network(self) -> str | None:
        return self.anatomy.network if self.anatomy else None

    def read_further(self, channel: int, box: Box, first: np.ndarray) -> np.ndarray:
        """Return a further channel in a box, with its gaps predicted from the ``first`` channel."""
        contrast = self.contrasts[channel]
        values = contrast.volume.read(box)
        if (missing := values == 0).any():
            order = np.argsort(self.first.means)
            relative = self.first.remove_bias(box, first)[missing]
            expected = np.interp(relative, self.first.relative_means[order], contrast.means[order])
            values[missing] = expected * contrast.grid.interpolate(contrast.bias, box)[missing]
        return values
