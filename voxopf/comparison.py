"""The paper's experiment, which compares classifiers on the same splits into Z1, Z2 and Z3."""

import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from voxopf.core.errors import UsageError, VoxopfError
from voxopf.core.parallel import Runner
from voxopf.io.libopf import read_libopf
from voxopf.io.names import stem
from voxopf.io.scratch import whole_file, write_text
from voxopf.io.tables import format_table
from voxopf.labels.schemes import BACKGROUND
from voxopf.model import sampling
from voxopf.model.methods import METHODS
from voxopf.opf import learning, rivals
from voxopf.opf.fitting import Classifier, fit_forest
from voxopf.opf.learning import Samples
from voxopf.options import Settings, Training
from voxopf.segment.inputs import Inputs
from voxopf.segment.learning import labelled_scan
from voxopf.segment.resources import Resources

RULES = {"opf": None, "opf-swap": "swap", "opf-edit": "edit"}
CLASSIFIERS = (*RULES, "svm", "forest")
_IMAGE_SIZES = (5_000, 50_000, 100_000)
_SHARES = (0.3, 0.2, 0.5)
_POOL = 2_000_000


@dataclass(frozen=True)
class Problem:
    """Labelled feature vectors, and the default sizes of the sets Z1, Z2 and Z3."""

    samples: Samples
    names: tuple[str, ...]
    sizes: tuple[int, ...]
    is_image: bool


@dataclass
class Outcome:
    """One classifier's measures on Z3, and its learning curves, for each repeat."""

    measures: dict[str, list[float]] = field(default_factory=dict)
    curves: list[list[float]] = field(default_factory=list)

    def summary(self) -> dict[str, dict[str, float]]:
        return {
            name: {"mean": float(np.mean(v)), "sd": float(np.std(v, ddof=len(v) > 1))}
            for name, v in self.measures.items()
        }


def from_file(path: Path) -> Problem:
    features, labels = read_libopf(path)
    codes, numbers = np.unique(labels, return_inverse=True)
    sizes = tuple(round(share * len(labels)) for share in _SHARES)
    return Problem((features, numbers), tuple(map(str, codes)), sizes, False)


def from_image(inputs: Inputs, settings: Settings, resources: Resources) -> Problem:
    how = settings.training
    if METHODS[how.method].metric:
        raise UsageError(f"compare works within one scan, and the {how.method} method across many")
    features, labels = labelled_scan(inputs, settings, resources)
    rng, with_zero = np.random.default_rng(how.seed), how.zero_label == BACKGROUND
    drawn = sampling.draw(features, labels, _POOL, with_zero, rng, resources.runner)
    present, numbers = np.unique(drawn.classes, return_inverse=True)
    names = tuple((BACKGROUND, *labels.names)[number] for number in present)
    sizes = tuple(
        min(size, round(share * len(numbers)))
        for size, share in zip(_IMAGE_SIZES, _SHARES, strict=True)
    )
    return Problem((drawn.vectors, numbers), names, sizes, True)


def _fit(
    kind: str, z1: Samples, z2: Samples, n: int, how: Training, seed: int
) -> tuple[Classifier, list[float]]:
    if kind not in RULES:
        return rivals.tune(kind, z1, z2, n, how.kernel, seed), []
    rng, rule = np.random.default_rng(seed), RULES[kind]
    forest, _, curve = fit_forest(z1, z2, n, rule, how.iterations, rng, with_curve=bool(rule))
    return forest, curve


def compare(
    problem: Problem, kinds: list[str], how: Training, z3: int | None, repeats: int, runner: Runner
) -> tuple[dict[str, Outcome], list[int]]:
    """Return each classifier's outcome and the sets' sizes. One core is used, for fair timings."""
    if unknown := [kind for kind in kinds if kind not in CLASSIFIERS]:
        raise UsageError(f"there is no classifier '{unknown[0]}'; use {', '.join(CLASSIFIERS)}")
    (x, y), n = problem.samples, len(problem.names)
    if n < 2:
        raise VoxopfError(f"only class {problem.names[0]} is labelled; label two classes or more")
    given = zip((how.z1, how.z2, z3), problem.sizes, strict=True)
    n1, n2, n3 = (default if size is None else size for size, default in given)
    outcomes = {kind: Outcome() for kind in kinds}
    _warm_up(kinds, x.dtype, how)

    def repeat(number: int) -> list[int]:
        rng = np.random.default_rng([how.seed, number])
        first, second, rest = learning.split(y, n1, n2, rng)
        if not len(rest):
            raise UsageError(f"Z1 and Z2 leave none of the {len(y):,} samples to test on")
        third = rest[learning.split(y[rest], n3, 0, rng)[0]]
        z1, z2 = (x[first], y[first]), (x[second], y[second])
        seed = int(rng.integers(2**31))
        for kind, outcome in outcomes.items():
            start = time.perf_counter()
            classifier, curve = _fit(kind, z1, z2, n, how, seed)
            trained = time.perf_counter()
            found = classifier.predict(x[third])
            times = {"train_s": trained - start, "classify_s": time.perf_counter() - trained}
            counts = learning.confusion(y[third], found, n)
            dice = 2 * np.diag(counts) / (counts.sum(axis=0) + counts.sum(axis=1)).clip(1)
            named = zip(problem.names, dice.tolist(), strict=True)
            by_tissue = {f"dice_{name}": value for name, value in named if problem.is_image}
            for name, value in {
                "accuracy": learning.accuracy(counts),
                **by_tissue,
                **times,
            }.items():
                outcome.measures.setdefault(name, []).append(value)
            outcome.curves += [curve] if curve else []
        return [len(first), len(second), len(third)]

    return outcomes, Runner(1, None, runner.progress).map("Repeats", repeat, range(repeats))[0]


def _warm_up(kinds: list[str], dtype: np.dtype, how: Training) -> None:
    """Run each classifier once, so that compiling and importing stay out of the timings."""
    x = np.random.default_rng(0).random((3000, 2)).astype(dtype)
    y = (x[:, 0] > 0.5).astype(np.int64)
    for kind in kinds:
        _fit(kind, (x[:40], y[:40]), (x[40:80], y[40:80]), 2, how, 0)[0].predict(x)


def targets(folder: Path, data: Path, overwrite: bool) -> tuple[Path, Path]:
    """Return the paths of the table and the plot. Refuse existing files, unless ``overwrite``."""
    name = stem(data).removesuffix(".dat")
    paths = folder / f"{name}_compare.tsv", folder / f"{name}_learning.png"
    for path in paths:
        if path.exists() and not overwrite:
            raise VoxopfError(f"{path}: exists; give --overwrite, or another output folder")
    return paths


def write(outcomes: dict[str, Outcome], table: Path, plot: Path) -> None:
    rows: list[dict[str, object]] = []
    for kind, outcome in outcomes.items():
        found = outcome.summary()
        cells = {f"{name}_{k}": round(v, 5) for name in found for k, v in found[name].items()}
        rows.append({"classifier": kind, **cells})
    write_text(table, format_table(rows, list(rows[0])))
    if curves := {kind: outcome.curves for kind, outcome in outcomes.items() if outcome.curves}:
        from voxopf.pictures.plots import learning_curves

        with whole_file(plot) as staged:
            learning_curves(curves).savefig(staged, dpi=120)
