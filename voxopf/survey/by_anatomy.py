"""Find the brain and measure its tissues with the help of the network's anatomy."""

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
"""A whole head has signal in much of the shell this far outside the skull's inner surface."""
_MOST_SCALP = 0.12
"""A stripped scan has signal in less than this share of the scalp's shell."""
_HALO = 0.16
"""A halo exceeds this share of the faint threshold. A blur of 1 mm leaves 0.22, a spline 0.12."""
_MOST_BACKGROUND = 0.03
"""If this share of a stripped scan's non-zero voxels is faint, the faint ones are background."""
_INSIDE, _SURELY_INSIDE = 0.4, 0.97
"""The rim of the mask lies between these probabilities of being intracranial."""
_BONE = 0.6
"""In the mask's rim, a voxel under this share of the darkest tissue's mean is bone or air."""
_FEWEST_ML = 15.0
"""A mask must hold this much cortex, and this much white matter, for them to be measured."""
_LEAST_OF_THE_VENTRICLES = 0.33
"""This share of the ventricles must be seen. GM and WM masks show under 0.25, brains over 0.7."""
_STIFFNESS = 0.3
"""This penalty keeps the bias field's terms of degree 3 and 4 from following anatomy."""
_LEAST_GAP = 0.02
"""Two tissue means are kept apart by at least this share of the brightest mean."""
_SURE_CSF, _SURE_GM, _SURE_WM = 0.5, 0.5, 1.0
"""Each tissue is measured in this share of its cells, taking the most probable cells first."""
_PURE_CSF = 0.05
"""Pure CSF lies near this quantile of the ventricles' values, counted from the end far from GM."""
_CSF_WIDTH, _GM_WIDTH = 0.025, 0.15
"""A tissue's peak is sought with a Gaussian of this width, as a share of the brightest tissue."""
_ROUNDS = 6
_MOST_BRIGHT_CSF, _FEW_CELLS = 0.01, 5000
"""Vessels and dura may make this share of the CSF around the brain brighter than WM. Plain T1s
have 0.003 or less, and T1s with gadolinium have 0.02."""


def is_stripped(head: Head, anatomy: Anatomy) -> bool:
    """Return whether there is almost no signal where the scalp would be."""
    inside = _find_intracranial(head, anatomy)
    spacing = head.grid.spacing
    # Beyond the head's grid the scan is zero or out of view, so the padding counts as empty.
    pad = np.ceil(_SCALP_MM[1] / spacing).astype(int)
    distances = morphology.squared_distance(np.pad(inside, np.c_[pad, pad]), spacing, _SCALP_MM[1])
    shell = (distances > _SCALP_MM[0] ** 2) & (distances <= _SCALP_MM[1] ** 2)
    signal = np.pad(head.averaged > _faint_threshold(head, inside), np.c_[pad, pad])
    return bool(signal[shell].mean() < _MOST_SCALP)


def _find_intracranial(head: Head, anatomy: Anatomy) -> np.ndarray:
    intracranial = anatomy.on(head.grid, anatomy.intracranial)
    return intracranial >= 0.5 * intracranial.max()


def _faint_threshold(head: Head, inside: np.ndarray) -> float:
    return by_intensity.FAINT * float(np.median(head.image[inside][::7]))


def has_halo(head: Head, anatomy: Anatomy) -> bool:
    """Return whether a stripped brain fades into the background, and has no hard edge."""
    faint = _faint_threshold(head, _find_intracranial(head, anatomy))
    image = np.pad(head.averaged, 4)
    step = head.grid.spacing.max()
    signal = morphology.fill_holes(image > faint)
    cells_out = np.sqrt(morphology.squared_distance(signal, head.grid.spacing, 4 * step)) / step
    near, far = (np.median(image[(cells_out > n) & (cells_out < n + 1.1)]) for n in (0, 3))
    return bool(near - far > _HALO * faint)


def find_brain(
    head: Head, anatomy: Anatomy, stripped: bool, kind: str, title: str
) -> tuple[Region, str]:
    """Return the brain and its kind, "nonzero" or "extract". ``kind`` may force "extract"."""
    stripped = kind != "extract" and stripped
    if kind == "auto":
        by_intensity.log_mask_choice(title, stripped)
    if stripped:
        floor = _faint_threshold(head, _find_intracranial(head, anatomy))
        # A spline's ripples, once clipped at 0, fill only half of each cell of the background.
        if head.coverage[head.averaged <= floor].sum() < _MOST_BACKGROUND * head.coverage.sum():
            return NonZero(), "nonzero"
        return by_intensity.remove_background(head, floor, title), "nonzero"
    return intracranial_region(anatomy), "extract"


def intracranial_region(
    anatomy: Anatomy, contrast: Contrast | None = None, with_black_csf: bool = False
) -> Outline:
    """Return the inside of the skull. If ``contrast`` is given, bone and air are left out."""
    level = anatomy.intracranial - np.float32(_INSIDE)
    level[morphology.fill_holes(level > 0) & (level <= 0)] = 1
    level[anatomy.probability(*VENTRICLES) > 0.25] = 1  # Dark ventricles must not pass for bone.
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


def _sample_ventricles(
    image: np.ndarray, brain: Brain, head: Head | None, anatomy: Anatomy
) -> tuple[np.ndarray, bool]:
    """Return the ventricles' values, and whether enough is seen to tell CSF from their walls."""
    grid, coverage = brain.grid, brain.coverage
    seen = _shows_ventricles(grid, coverage, anatomy)
    if not seen and head and _shows_ventricles(head.grid, head.coverage, anatomy):
        image, grid, coverage = head.image, head.grid, head.coverage
        seen = True
    ventricles = anatomy.on(grid, anatomy.probability(*VENTRICLES)) * (coverage > 0)
    return _sample_purest(image, ventricles, _SURE_CSF), seen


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
    """Return the contrast of ``volume``, which ``image`` shows on the brain's grid.

    Any contrast will do. If the mask lacks the ventricles, CSF is measured in those of ``head``.
    """
    full = (brain.coverage >= 0.9 * brain.coverage.max()) & (image > 0)

    def in_the_brain(name: str) -> np.ndarray:
        return anatomy.on(brain.grid, anatomy.probability(name)) * full

    maps = runner.local().map("Measuring", in_the_brain, BRAIN_TISSUE)
    by_class = dict(zip(BRAIN_TISSUE, maps, strict=True))
    bias = regress_bias(image, maps) if hints.has_bias else np.ones_like(image)
    image = image / bias
    fluid, saw_csf = _sample_ventricles(image, brain, head, anatomy)
    means, spreads = _measure_tissues(image, fluid, by_class["cortex"], by_class["white_matter"])
    noise = measure_noise(volume, brain, bias, by_class["white_matter"] > 0.5, rules)
    looks_t1 = bool(means[0] < means[1] < means[2])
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
        noise=noise / means.max(),
        looks_t1=looks_t1,
        route="anatomy",
        spreads=spreads / means.max(),
        guess=guess,
        saw_csf=saw_csf,
        enhanced=bool(guess == T1W and looks_t1 and has_bright_csf),
    )


def _median_in(image: np.ndarray, probability: np.ndarray, grid: CoarseGrid) -> float | None:
    """Return a structure's median intensity, or None if less than 1 mL of it is seen."""
    values = image[probability > 0.6]
    return float(np.median(values)) if len(values) * grid.cell_ml >= 1 else None


def regress_bias(image: np.ndarray, probabilities: list[np.ndarray]) -> np.ndarray:
    """Return the bias field, by regressing log intensity on a polynomial and structure means."""
    tissue = sum(probabilities, np.zeros_like(image)) > 0.5
    cells = flat_cells(np.log(image.clip(1e-3 * image.max())), tissue)
    logs = np.log(image.ravel()[cells], dtype=float)
    structures = np.argmax([probability.ravel()[cells] for probability in probabilities], axis=0)
    polynomial = Polynomial(image.shape, cells)
    present = np.unique(structures)
    design = np.vstack([polynomial.terms[1:], structures == present[:, None]])
    penalty = np.r_[np.where(DEGREES > 2, _STIFFNESS * DEGREES**2, 0)[1:], 0 * present] + 1e-6
    weights = np.full(len(cells), 100.0)
    weighted = np.empty_like(design)
    for _ in range(_ROUNDS):
        roots = np.sqrt(weights)
        np.multiply(design, roots, out=weighted)
        solution = np.linalg.solve(
            weighted @ weighted.T + np.diag(len(cells) * penalty), weighted @ (roots * logs)
        )
        squares = np.square(logs - solution @ design)
        sizes = np.bincount(structures, weights).clip(1e-9)
        variances = np.bincount(structures, weights * squares) / sizes + 1e-4
        weights = 1 / (2 * variances[structures] + squares)  # These weights give a Cauchy loss.
    return polynomial.gain(np.r_[0, solution[: len(DEGREES) - 1]], overshoot=0.2)


def _sample_purest(image: np.ndarray, probability: np.ndarray, share: float) -> np.ndarray:
    """Return the values of the flatter cells in the most probable ``share`` of a structure."""
    least = np.quantile(probability[probability >= 0.5 * probability.max()], 1 - share)
    return image.ravel()[flat_cells(image, probability >= least)].astype(float)


def estimate_spread(values: np.ndarray) -> float:
    """Return a robust standard deviation, from the interquartile range."""
    return float(np.ptp(np.quantile(values, [0.25, 0.75]))) / 1.349


def _find_peak(
    values: np.ndarray, weights: np.ndarray | float, start: float, width: float
) -> float:
    """Return the histogram's peak nearest ``start``, by mean shift with a Gaussian of ``width``."""
    for _ in range(_ROUNDS):
        nearness = np.exp(-0.5 * np.square((values - start) / width).clip(max=50))
        start = float(np.average(values, weights=weights * nearness))
    return start


def _measure_tissues(
    image: np.ndarray, fluid: np.ndarray, cortex: np.ndarray, white_matter: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and spreads of CSF, GM and WM. They vary smoothly as the scan changes."""
    grey = _sample_purest(image, cortex, _SURE_GM)
    white = _sample_purest(image, white_matter, _SURE_WM)
    means = np.array([np.median(fluid), np.median(grey), np.median(white)])
    # A young brain's ventricles are mostly wall and plexus, so their median is not CSF.
    means[0] = np.quantile(fluid, _PURE_CSF if means[0] < means[1] else 1 - _PURE_CSF)
    means[0] = _find_peak(fluid, 1.0, means[0], _CSF_WIDTH * means.max())
    # Cortex has few pure cells, but is mixed with its two neighbours about equally.
    near = np.flatnonzero(cortex > 0.1 * cortex.max())[::3]
    values = image.ravel()[near].astype(float)
    weights = np.square(cortex.ravel()[near])
    means[1] = _find_peak(values, weights, means[1], _GM_WIDTH * means[1:].max())
    means[2] = white.clip(*np.quantile(white, [0.1, 0.9])).mean()
    spreads = np.array([estimate_spread(values) for values in (white, grey, white)])
    return separate_means(means), spreads


def separate_means(means: np.ndarray) -> np.ndarray:
    order = np.argsort(means)
    gaps = np.arange(3) * _LEAST_GAP * means.max()
    means[order] = np.maximum.accumulate(means[order] - gaps) + gaps
    return means
