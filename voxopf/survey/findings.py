"""What the survey finds. After it, a voxel's features depend on a small neighbourhood alone."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from voxopf.anatomy.prediction import Anatomy
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.coarse import CoarseGrid
from voxopf.io.contrasts import FLAIR, T1W, T2W
from voxopf.io.labels import LabelMap
from voxopf.io.volume import Scan, Volume
from voxopf.survey.census import Census
from voxopf.survey.masks import Region

_LEAST_CSF_GAP = 0.25
"""To GM, as a share of the brightest tissue. T1s, T2s and FLAIRs have .35 or more."""


@dataclass(frozen=True)
class SurveyRules:
    """The constants that give features their meaning. A model stores them.

    Attributes
    ----------
    version
        1 goes by intensity alone and never changes, since format-1 models were trained with it.
        2 finds the zero, uses anatomy where it can, and follows strong bias fields.
    cell_mm
        The size of the coarse grid's cells.
    below_skull_mm
        Nearer a mask's surface there may be bone or air, which would pass for CSF.
    noise_patches, noise_patch_edge
        How many full-resolution patches the noise is measured in, and their size in voxels.
    """

    version: int = 2
    cell_mm: float = 2.0
    below_skull_mm: float = 10.0
    noise_patches: int = 24
    noise_patch_edge: int = 16


@dataclass(frozen=True)
class Hints:
    """What a caller knows of a scan. ``bright_csf``, as in a T2 or PD, matters without anatomy."""

    has_bias: bool = True
    bright_csf: bool = False


@dataclass(frozen=True, eq=False)
class Head:
    """The whole scan on ``grid``: the mean of each cell's non-zero voxels, and their share."""

    grid: CoarseGrid
    image: np.ndarray
    coverage: np.ndarray

    @property
    def averaged(self) -> np.ndarray:
        """The mean of all of each cell's voxels."""
        return self.image * self.coverage


@dataclass(frozen=True, eq=False)
class Brain:
    """The brain's voxels, and how they were found.

    Those that are ``measured`` lack what the user has marked. ``coverage`` is their share of each
    cell of ``grid``.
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
        """Cubes of voxels about ``count`` of the true ``cells``, evenly spread among them."""
        flat = np.flatnonzero(cells)
        chosen = flat[np.linspace(0, len(flat) - 1, count + 2).astype(int)[1:-1]]
        places = np.column_stack(np.unravel_index(chosen, cells.shape))
        centres = self.grid.origin + places * self.grid.step
        return [boxes.grow(boxes.between(centre, centre), edge // 2) for centre in centres]


@dataclass(frozen=True, eq=False)
class Contrast:
    """One channel's intensities.

    ``bias`` and the ``corrected`` image are on ``grid``. ``means`` are those of CSF, GM and WM
    after correction, and ``noise`` is relative to the brightest of them. ``volume`` is the channel
    with its zero put right. ``route`` says what told the tissues apart. ``spreads`` are standard
    deviations in the unit of the noise; by anatomy CSF gets WM's, and by intensity all three get
    the brightest tissue's. ``saw_csf`` is false if there was too little of it to measure.
    ``enhanced`` is true of a T1 with gadolinium.

    ``guess`` is the contrast that the intensities suggest. ``stated`` is the one that the user, a
    BIDS name or a DICOM header gave, if any.

    The last three fields belong to a further channel. ``lesion_probability`` is what the network
    saw in it alone, on the grid of the first channel's anatomy. ``transform`` takes the first
    channel's world to its own. ``share_seen`` is the share of the GM and WM that it covers.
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
        """The standard deviations of CSF's, GM's and WM's voxels, against the brightest tissue."""
        # The spreads are of cells, in which much of the noise has averaged out.
        return np.sqrt(self.spreads**2 + self.noise**2 * (1 - 1 / self.grid.step.prod())) + 1e-4

    @property
    def cnr(self) -> float:
        """Between GM and WM."""
        return float(np.ptp(self.relative_means[1:]) / np.hypot(*self.sigmas[1:]))

    @property
    def csf_is_faint(self) -> bool:
        """As in a proton-density scan."""
        return bool(np.ptp(self.relative_means[:2]) < _LEAST_CSF_GAP)

    @property
    def name(self) -> str:
        return self.stated or self.guess

    @property
    def is_infantile(self) -> bool:
        """Whether GM and WM have changed places, as they have in the first months of life."""
        _, grey, white = self.means
        return (self.name == T1W and grey > white) or (self.name == T2W and white > grey)

    @property
    def is_identified(self) -> bool:
        """Whether anatomy or the caller has said which tissue is which. Else a T1 is assumed."""
        return self.route == "anatomy" or bool(self.means[0] > self.means[2])

    def relative(self, box: Box, values: np.ndarray) -> np.ndarray:
        """The ``values`` of a box without their bias, as shares of the brightest tissue."""
        relative = self.grid.interpolate(self.bias, box)
        relative *= np.float32(self.brightest)
        return np.divide(values, relative, out=relative).clip(0, 2, out=relative)


@dataclass(frozen=True, eq=False)
class Resolution:
    """How finely a scan shows the brain, in mm. The arrays have a value for each axis.

    ``spacings`` are those of the slices as they were acquired, before any resampling. ``borders``
    are the widths of the sharpest borders: about 1.6 in a sharp scan of 1 mm, and the thickness of
    thick slices. ``blur`` is their mean if an overshoot is not allowed for, so sharpening lowers
    it more. The last two are None if the scan has no clear border.
    """

    spacings: np.ndarray
    borders: np.ndarray | None
    blur: float | None

    @property
    def coarsest(self) -> float:
        return float(max(self.spacings.max(), 0 if self.borders is None else self.borders.max()))


@dataclass(frozen=True, eq=False)
class Abnormality:
    """What looks like a cavity, infarct or tumour, as a ``mask`` on the scan's grid.

    ``pieces`` has each one's mL and the share of it that is on the right, the largest first.
    """

    mask: LabelMap
    pieces: list[tuple[float, float]]
    is_left_out: bool


@dataclass(frozen=True, eq=False)
class Survey:
    """``mask`` holds the voxels that get a label. There is one contrast for each channel.

    Whether the scan is ``stripped``, and with a ``soft_edge``, is only looked at with anatomy.
    ``offset`` is what was taken off the first channel to put its zero right. ``excluded`` is the
    user's mask together with an ``abnormality`` that is left out.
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
        """On the grid of the anatomy: the mean of what the network saw in each contrast."""
        assert self.anatomy is not None
        further = (c.lesion_probability for c in self.contrasts if c.lesion_probability is not None)
        return np.mean([self.anatomy.probability("lesion"), *further], axis=0)

    @property
    def network(self) -> str | None:
        return self.anatomy.network if self.anatomy else None

    def read_further(self, channel: int, box: Box, first: np.ndarray) -> np.ndarray:
        """A further channel in a box. Where it has no value, the ``first`` channel's stand in."""
        contrast = self.contrasts[channel]
        values = contrast.volume.read(box)
        if (missing := values == 0).any():
            order, relative = np.argsort(self.first.means), self.first.relative(box, first)[missing]
            expected = np.interp(relative, self.first.relative_means[order], contrast.means[order])
            values[missing] = expected * contrast.grid.interpolate(contrast.bias, box)[missing]
        return values
