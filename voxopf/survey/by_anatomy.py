"""The survey with anatomy, which gives the mask and the cells that are measured."""

import numpy as np

from voxopf.anatomy.classes import BRAIN_TISSUE, VENTRICLES
from voxopf.anatomy.prediction import Anatomy
from voxopf.core.parallel import Runner
from voxopf.geometry import morphology
from voxopf.geometry.coarse import CoarseGrid
from voxopf.io.contrasts import T1W
from voxopf.io.volume import Volume
from voxopf.survey import by_intensity
from voxopf.survey.bias import flat_cells
from voxopf.survey.findings import Brain, Contrast, Head, Hints, SurveyRules
from voxopf.survey.masks import NonZero, Outline, Region
from voxopf.survey.noise import measure_noise
from voxopf.survey.polynomial import DEGREES, Polynomial
from voxopf.survey.weighting import guess_contrast

_SCALP_MM = (4.0, 14.0)
"""Outside the skull's inner surface. A whole head has signal in much of this shell."""
_MOST_SCALP = 0.12
"""The share of that shell in which a stripped scan may have signal."""
_HALO = 0.16
"""Of the level that counts as faint. A blur of 1 mm leaves .22 beside the brain, a spline .12."""
_MOST_BACKGROUND = 0.03
"""This share of a stripped scan's non-zero voxels may be faint, before they count as background."""
_INSIDE, _SURELY_INSIDE = 0.4, 0.97
"""The probabilities of being intracranial between which the rim of the mask lies."""
_BONE = 0.6
"""Of the darkest tissue's mean. At the rim of the mask, what is darker is bone or air."""
_FEWEST_ML = 15.0
"""Of cortex, and of white matter, that a mask must hold for them to be measured."""
_LEAST_OF_THE_VENTRICLES = 0.33
"""The share of them that must be seen. Masks of GM and WM show under .25, whole brains over .7."""
_STIFFNESS = 0.3
"""The penalty on the bias field's terms of degree 3 and 4, which would bend to anatomy."""
_LEAST_GAP = 0.02
"""Between two tissues' means, as a share of the brightest."""
_SURE_CSF, _SURE_GM, _SURE_WM = 0.5, 0.5, 1.0
"""The share of each tissue's cells, surest first, that is measured."""
_PURE_CSF = 0.05
"""The quantile of the ventricles, counted from the side away from GM, near which pure CSF lies."""
_CSF_WIDTH, _GM_WIDTH = 0.025, 0.15
"""How near its peak a cell must be to count for a tissue, as a share of the brightest tissue."""
_ROUNDS = 6
_MOST_BRIGHT_CSF, _FEW_CELLS = 0.01, 5000
"""The share of the CSF around the brain that may be brighter than WM: vessels and dura. Plain T1s
have .003 or less, and with gadolinium .02."""


def is_stripped(head: Head, anatomy: Anatomy) -> bool:
    """Whether there is next to no signal where the scalp would be."""
    inside, spacing = _inside(head, anatomy), head.grid.spacing
    # Past the head's grid all is zero, unless the field of view ends there. Count it as empty.
    pad = np.ceil(_SCALP_MM[1] / spacing).astype(int)
    distances = morphology.squared_distance(np.pad(inside, np.c_[pad, pad]), spacing, _SCALP_MM[1])
    shell = (distances > _SCALP_MM[0] ** 2) & (distances <= _SCALP_MM[1] ** 2)
    signal = np.pad(head.averaged > _faint(head, inside), np.c_[pad, pad])
    return bool(signal[shell].mean() < _MOST_SCALP)


def _inside(head: Head, anatomy: Anatomy) -> np.ndarray:
    intracranial = anatomy.on(head.grid, anatomy.intracranial)
    return intracranial >= 0.5 * intracranial.max()


def _faint(head: Head, inside: np.ndarray) -> float:
    return by_intensity.FAINT * float(np.median(head.image[inside][::7]))


def has_halo(head: Head, anatomy: Anatomy) -> bool:
    """Whether a stripped brain's values trail off towards the background, and do not just stop."""
    faint = _faint(head, _inside(head, anatomy))
    image, step = np.pad(head.averaged, 4), head.grid.spacing.max()
    signal = morphology.fill_holes(image > faint)
    cells_out = np.sqrt(morphology.squared_distance(signal, head.grid.spacing, 4 * step)) / step
    near, far = (np.median(image[(cells_out > n) & (cells_out < n + 1.1)]) for n in (0, 3))
    return bool(near - far > _HALO * faint)


def find_brain(
    head: Head, anatomy: Anatomy, stripped: bool, kind: str, title: str
) -> tuple[Region, str]:
    """The brain, and how it was found: nonzero or extract. ``kind`` may insist on the latter."""
    stripped = kind != "extract" and stripped
    if kind == "auto":
        by_intensity.announce(title, stripped)
    if stripped:
        floor = _faint(head, _inside(head, anatomy))
        # A spline's ripples, once clipped at 0, fill only half of each cell of the background.
        if head.coverage[head.averaged <= floor].sum() < _MOST_BACKGROUND * head.coverage.sum():
            return NonZero(), "nonzero"
        return by_intensity.without_background(head, floor, title), "nonzero"
    return intracranial_region(anatomy), "extract"


def intracranial_region(
    anatomy: Anatomy, contrast: Contrast | None = None, with_black_csf: bool = False
) -> Outline:
    """Once the ``contrast`` is known, without bone and air."""
    level = anatomy.intracranial - np.float32(_INSIDE)
    level[morphology.fill_holes(level > 0) & (level <= 0)] = 1
    level[anatomy.probability(*VENTRICLES) > 0.25] = 1  # However dark, they are no bone.
    return Outline(
        anatomy.grid,
        level,
        _BONE * contrast.means.min() if contrast else 0,
        rim=_SURELY_INSIDE - _INSIDE,
        fluid=anatomy.probability("csf", *VENTRICLES) if with_black_csf else None,
    )


def covers_the_tissues(brain: Brain, anatomy: Anatomy) -> bool:
    full = brain.coverage > 0.5
    names = ("cortex", "white_matter")
    cells = ((anatomy.on(brain.grid, anatomy.probability(name)) > 0.5) & full for name in names)
    return int(min(map(np.count_nonzero, cells))) * brain.grid.cell_ml > _FEWEST_ML


def _shows_ventricles(grid: CoarseGrid, coverage: np.ndarray, anatomy: Anatomy) -> bool:
    probability = anatomy.probability(*VENTRICLES)
    cells = np.count_nonzero((anatomy.on(grid, probability) > 0.5) & (coverage > 0.9))
    whole_ml = np.count_nonzero(probability > 0.5) * anatomy.grid.cell_ml
    return bool(cells * grid.cell_ml >= _LEAST_OF_THE_VENTRICLES * whole_ml)


def _fluid(
    image: np.ndarray, brain: Brain, head: Head | None, anatomy: Anatomy
) -> tuple[np.ndarray, bool]:
    """The ventricles' values, and whether enough of them were seen to tell CSF from their walls."""
    grid, coverage = brain.grid, brain.coverage
    seen = _shows_ventricles(grid, coverage, anatomy)
    if not seen and head and _shows_ventricles(head.grid, head.coverage, anatomy):
        image, grid, coverage, seen = head.image, head.grid, head.coverage, True
    ventricles = anatomy.on(grid, anatomy.probability(*VENTRICLES)) * (coverage > 0)
    return _purest(image, ventricles, _SURE_CSF), seen


def measure_contrast(
    volume: Volume,
    image: np.ndarray,
    brain: Brain,
    head: Head | None,
    anatomy: Anatomy,
    rules: SurveyRules,
    hints: Hints,
    runner: Runner,
) -> Contrast:
    """``image`` is ``volume`` on the brain's grid, in any contrast.

    If the brain's mask leaves out the ventricles, CSF is measured in those of the ``head``.
    """
    full = (brain.coverage >= 0.9 * brain.coverage.max()) & (image > 0)

    def in_the_brain(name: str) -> np.ndarray:
        return anatomy.on(brain.grid, anatomy.probability(name)) * full

    maps = runner.local().map("Measuring", in_the_brain, BRAIN_TISSUE)
    by_class = dict(zip(BRAIN_TISSUE, maps, strict=True))
    bias = regress_bias(image, maps) if hints.has_bias else np.ones_like(image)
    image = image / bias
    fluid, saw_csf = _fluid(image, brain, head, anatomy)
    means, spreads = _tissue_means(image, fluid, by_class["cortex"], by_class["white_matter"])
    noise = measure_noise(volume, brain, bias, by_class["white_matter"] > 0.5, rules)
    looks_t1 = bool(means[0] < means[1] < means[2])
    noise, spreads = noise / means.max(), spreads / means.max()
    limbic = _median_in(image, by_class["hippocampus"] + by_class["amygdala"], brain.grid)
    guess = guess_contrast(means, limbic, _median_in(image, by_class["lesion"], brain.grid))
    bright = image[in_the_brain("csf") > 0.5] > means[2]
    has_bright_csf = bright.sum() > _MOST_BRIGHT_CSF * max(len(bright), _FEW_CELLS)
    return Contrast(
        volume=volume,
        grid=brain.grid,
        bias=bias,
        corrected=image,
        means=means,
        noise=noise,
        looks_t1=looks_t1,
        route="anatomy",
        spreads=spreads,
        guess=guess,
        saw_csf=saw_csf,
        enhanced=bool(guess == T1W and looks_t1 and has_bright_csf),
    )


def _median_in(image: np.ndarray, probability: np.ndarray, grid: CoarseGrid) -> float | None:
    """Return a structure's median intensity, or None if less than 1 mL of it is seen."""
    values = image[probability > 0.6]
    return float(np.median(values)) if len(values) * grid.cell_ml >= 1 else None


def regress_bias(image: np.ndarray, probabilities: list[np.ndarray]) -> np.ndarray:
    """Regress log intensity on a polynomial and one level for each structure."""
    tissue = sum(probabilities, np.zeros_like(image)) > 0.5
    cells = flat_cells(np.log(image.clip(1e-3 * image.max())), tissue)
    logs = np.log(image.ravel()[cells], dtype=float)
    structures = np.argmax([probability.ravel()[cells] for probability in probabilities], axis=0)
    polynomial, present = Polynomial(image.shape, cells), np.unique(structures)
    design = np.vstack([polynomial.terms[1:], structures == present[:, None]])
    penalty = np.r_[np.where(DEGREES > 2, _STIFFNESS * DEGREES**2, 0)[1:], 0 * present] + 1e-6
    weights, weighted = np.full(len(cells), 100.0), np.empty_like(design)
    for _ in range(_ROUNDS):
        np.multiply(design, roots := np.sqrt(weights), out=weighted)
        solution = np.linalg.solve(
            weighted @ weighted.T + np.diag(len(cells) * penalty), weighted @ (roots * logs)
        )
        squares = np.square(logs - solution @ design)
        sizes = np.bincount(structures, weights).clip(1e-9)
        variances = np.bincount(structures, weights * squares) / sizes + 1e-4
        weights = 1 / (2 * variances[structures] + squares)  # A Cauchy loss.
    return polynomial.gain(np.r_[0, solution[: len(DEGREES) - 1]], overshoot=0.2)


def _purest(image: np.ndarray, probability: np.ndarray, share: float) -> np.ndarray:
    """The values of the flatter cells among the ``share`` of a structure that is most certain."""
    least = np.quantile(probability[probability >= 0.5 * probability.max()], 1 - share)
    return image.ravel()[flat_cells(image, probability >= least)].astype(float)


def spread(values: np.ndarray) -> float:
    """A standard deviation, from the quartiles."""
    return float(np.ptp(np.quantile(values, [0.25, 0.75]))) / 1.349


def _peak(values: np.ndarray, weights: np.ndarray | float, start: float, width: float) -> float:
    """Move towards the nearest peak of a histogram that is blurred by a Gaussian of this width."""
    for _ in range(_ROUNDS):
        nearness = np.exp(-0.5 * np.square((values - start) / width).clip(max=50))
        start = float(np.average(values, weights=weights * nearness))
    return start


def _tissue_means(
    image: np.ndarray, fluid: np.ndarray, cortex: np.ndarray, white_matter: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The means of CSF, GM and WM, and their spreads. Each moves smoothly with the scan."""
    grey, white = _purest(image, cortex, _SURE_GM), _purest(image, white_matter, _SURE_WM)
    means = np.array([np.median(fluid), np.median(grey), np.median(white)])
    # A young brain's ventricles are mostly wall and plexus, so their median is not CSF.
    means[0] = np.quantile(fluid, _PURE_CSF if means[0] < means[1] else 1 - _PURE_CSF)
    means[0] = _peak(fluid, 1.0, means[0], _CSF_WIDTH * means.max())
    # Cortex has few pure cells, but is mixed with its two neighbours about equally.
    near = np.flatnonzero(cortex > 0.1 * cortex.max())[::3]
    values, weights = image.ravel()[near].astype(float), np.square(cortex.ravel()[near])
    means[1] = _peak(values, weights, means[1], _GM_WIDTH * means[1:].max())
    means[2] = white.clip(*np.quantile(white, [0.1, 0.9])).mean()
    spreads = np.array([spread(white), spread(grey), spread(white)])
    return kept_apart(means), spreads


def kept_apart(means: np.ndarray) -> np.ndarray:
    order, gaps = np.argsort(means), np.arange(3) * _LEAST_GAP * means.max()
    means[order] = np.maximum.accumulate(means[order] - gaps) + gaps
    return means
