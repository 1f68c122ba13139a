"""A tissue model is trained from labelled scans, from a few strokes, or from no labels at all.

As in the OPF papers, Z1 is the set that a classifier trains on, and Z2 the set that it learns from.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from voxopf.core.errors import UsageError, VoxopfError, log, warn
from voxopf.core.parallel import Runner
from voxopf.features.assembly import FeatureSet
from voxopf.features.intensity import LEVELS, from_levels
from voxopf.features.recipe import Recipe
from voxopf.labels.label_maps import LabelMap, check_order
from voxopf.labels.schemes import BACKGROUND, FAST, TISSUES
from voxopf.model import sampling
from voxopf.model.fitted import FittedModel
from voxopf.model.methods import METHODS
from voxopf.opf import learning, metric, rivals
from voxopf.opf.fitting import Classifier, fit_forest
from voxopf.opf.learning import Samples
from voxopf.options import Training

_SVM_Z1 = 4000
"""An SVM gets few samples, because more of them slow it down and soon add no accuracy."""
_PHANTOM_Z1 = 10_000
_HELD_OUT = 20_000
_SPARSE = 0.02
"""Labels count as strokes if they cover less than this share of the mask."""


def _sizes(training: Training, z1: int, z2: int) -> tuple[int, int]:
    z1 = training.z1 or (_SVM_Z1 if training.classifier == "svm" else z1)
    return z1, z2 if training.z2 is None else training.z2


def from_phantom(features: FeatureSet, training: Training, runner: Runner) -> FittedModel:
    """Train a model for a scan that has no labels, on a phantom that matches the scan."""
    method = METHODS[training.method]
    if method.metric:
        raise UsageError(f"the {training.method} method needs labels; give --train or --model")
    rng = np.random.default_rng(training.seed)
    means = np.array([contrast.relative_means for contrast in features.survey.contrasts])
    z1, z2 = _phantom_sets(features, training, means, rng)
    model = _fit(training, features.recipe, dict(FAST), z1, z2, rng, runner, with_curve=False)
    priors = "weigh" if method.phantom else "none"
    survey = features.survey
    return replace(model, priors=priors, looks_t1=(survey.first.looks_t1,), network=survey.network)


def _phantom_sets(
    features: FeatureSet, training: Training, means: np.ndarray, rng: np.random.Generator
) -> tuple[Samples, Samples]:
    vectors, labels, purity = sampling.matched_phantom(features, means, rng)
    n1, n2 = _sizes(training, _PHANTOM_Z1, len(labels))
    # Only samples near a boundary decide anything, so Z1 favours voxels that mix two tissues.
    favour = np.where(purity < 0.75, 4.0, 1.0) if training.classifier == "opf" else 1.0
    keys = rng.random(len(labels)) / favour
    n1 = min(n1, len(labels) // 2)
    first = keys <= np.partition(keys, n1)[n1]
    second = np.flatnonzero(~first)
    if n2 < len(second):
        second = rng.choice(second, n2, replace=False)
    return (vectors[first], labels[first]), (vectors[second], labels[second])


def from_labels(
    subjects: Iterable[tuple[FeatureSet, LabelMap]], count: int, training: Training, runner: Runner
) -> FittedModel:
    """Train a model on ``count`` labelled scans, holding one scan in memory at a time."""
    method = METHODS[training.method]
    rng = np.random.default_rng(training.seed)
    n1, n2 = _sizes(training, method.z1, method.z2)
    with_zero = training.zero_label == "background"
    codes: dict[str, int] = {BACKGROUND: 0}
    vectors, numbers, titles, strokes, looks_t1 = [], [], [], [], []
    recipe: Recipe | None = None
    network: str | None = None
    voxels: dict[int, np.ndarray] = {}
    for features, labels in subjects:
        survey = features.survey
        recipe = recipe or features.recipe
        if features.recipe.needs_anatomy != recipe.needs_anatomy:
            raise VoxopfError(
                f"{survey.scan.title}: a human brain is recognised in only one of this and the "
                "first scan; give --priors off, or --priors on"
            )
        if features.recipe.channels != recipe.channels:
            own, first = (", ".join(r.channels) for r in (features.recipe, recipe))
            warn(f"{survey.scan.title}: looks like {own}, and the first scan like {first}")
        if features.recipe != recipe:  # The first scan decides the channels' weights.
            features = FeatureSet(survey, recipe)
        network = network or survey.network
        title = labels.volume.title
        titles.append(title)
        looks_t1.append(survey.first.looks_t1)
        quota = -(-(n1 + n2) // count)
        drawn = sampling.draw(features, labels, quota, with_zero, rng, runner)
        _merge_codes(codes, labels)
        renumber = np.array([list(codes).index(name) for name in (BACKGROUND, *labels.names)])
        vectors.append(drawn.vectors)
        numbers.append(renumber[drawn.classes])
        flat = np.ravel_multi_index(tuple(drawn.voxels.T), survey.scan.grid.shape)
        checksum = survey.census.checksum
        voxels[checksum] = np.union1d(flat, voxels.get(checksum, flat[:0]))
        medians = {
            (BACKGROUND, *labels.names)[c]: float(np.median(drawn.vectors[drawn.classes == c, 0]))
            for c in np.unique(drawn.classes)
        }
        check_order(medians, labels)
        sparse = drawn.available < _SPARSE * survey.brain.voxel_count
        if method.phantom and sparse and {*medians} == {*TISSUES}:
            log.info(
                "%s: the labels are sparse, so a phantom with their intensities fills in", title
            )
            means = from_levels(np.array([medians[t] for t in TISSUES]), survey.first, LEVELS)
            every = np.array([means, *(c.relative_means for c in survey.contrasts[1:])])
            strokes.append(_phantom_sets(features, training, every, rng))
    assert recipe is not None
    present, y = np.unique(np.concatenate(numbers), return_inverse=True)
    codes = {name: code for i, (name, code) in enumerate(codes.items()) if i in present}
    if len(codes) < 2:
        raise VoxopfError(
            f"{', '.join(titles)}: only {next(iter(codes))} is labelled inside the mask; "
            "label two classes or more"
        )
    x = np.concatenate(vectors)
    layers: metric.Layers = ()
    if method.metric:
        shifts = recipe.variations()
        widths = (*method.metric[:-1], min(max(method.metric[-1], len(codes) - 1), 8))
        layers = metric.learn_metric(x, y, len(codes), widths, shifts, rng)
    x = metric.embed(x, layers)
    n1 = min(n1, max(len(y) // 3, len(y) - n2))
    rows = learning.split(y, n1, len(y) if n2 else 0, rng)[:2]
    z1, z2 = ((x[part], y[part]) for part in rows)
    for (x1, y1), (x2, y2) in strokes:
        renumber = np.array([list(codes).index(name) for name in TISSUES])
        z1 = _join_samples(z1, (x1, renumber[y1]))
        z2 = _join_samples(z2, (x2, renumber[y2]))
    model = _fit(training, recipe, codes, z1, z2, rng, runner)
    priors = "weigh" if strokes else "veto" if method.phantom else "none"
    return replace(
        model,
        priors=priors,
        layers=layers,
        training_voxels=voxels,
        looks_t1=tuple(looks_t1),
        network=network,
    )


def _join_samples(a: Samples, b: Samples) -> Samples:
    return np.concatenate([a[0], b[0]]), np.concatenate([a[1], b[1]])


def _merge_codes(codes: dict[str, int], labels: LabelMap) -> None:
    for name in labels.names:
        code = labels.scheme.written[name]
        if name not in codes and code in codes.values():
            raise VoxopfError(
                f"{labels.volume.title}: gives {name} the code {code}, which another label map "
                "gives another class; use one --label-scheme for all"
            )
        codes.setdefault(name, code)


def _fit(
    training: Training,
    recipe: Recipe,
    codes: dict[str, int],
    z1: Samples,
    z2: Samples,
    rng: np.random.Generator,
    runner: Runner,
    with_curve: bool = True,
) -> FittedModel:
    method = METHODS[training.method]
    classifier: Classifier
    if training.classifier == "opf":
        rounds = training.iterations
        classifier, z2, curve = fit_forest(
            z1, z2, len(codes), method.rule, rounds, rng, with_curve=with_curve, runner=runner
        )
    else:
        classifier = rivals.tune(
            training.classifier, z1, z2, len(codes), training.kernel, training.seed
        )
        curve = []
    x, y = z2 if len(z2[1]) > 1 else z1
    step = 1 + len(y) // _HELD_OUT
    held_out = (x[::step].copy(), y[::step].copy())
    return FittedModel(training, recipe, codes, classifier, held_out, curve=tuple(curve))
