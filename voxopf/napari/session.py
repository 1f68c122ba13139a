"""What the widget does, without Qt. Arrays come and go as the layers hold them."""

from pathlib import Path

import numpy as np

from voxopf.api.result import Result
from voxopf.core.errors import Occupied, VoxopfError
from voxopf.core.parallel import Runner
from voxopf.geometry import boxes
from voxopf.io import schemes
from voxopf.io.images import open_volume
from voxopf.io.labels import LabelMap
from voxopf.io.nifti import write_nifti
from voxopf.io.scratch import whole_file, write_text
from voxopf.napari.layers import ShownScan
from voxopf.options import Settings
from voxopf.products import catalogue, making
from voxopf.quality import view
from voxopf.segment.figures import shown
from voxopf.segment.inputs import Inputs
from voxopf.segment.resources import Resources
from voxopf.segment.strokes import NOT_BRAIN

BRUSHES = {**schemes.FAST, "not brain": NOT_BRAIN}


class Session:
    """One scan, surveyed once. ``result`` is the latest, with its corrections."""

    def __init__(self, scan: ShownScan, settings: Settings, runner: Runner) -> None:
        self.scan, self._strokes = scan, np.zeros(scan.volume.grid.stored_shape, np.uint8)
        self._brushes = BRUSHES
        inputs, resources = Inputs(scan.volume), Resources(runner)
        self._prepared = making.prepare(inputs, None, settings, resources, keep_features=True)
        self.result = self._uncorrected = self._segment(None)

    def _segment(self, labels: LabelMap | None) -> Result:
        prepared = self._prepared
        return Result(making.with_products(prepared.segment(labels=labels), prepared.resources))

    def _take(self, strokes: np.ndarray, brushes: dict[str, int]) -> str:
        """Keep the strokes, and return their scheme."""
        self._strokes, self._brushes = self.scan.from_layer(strokes), dict(brushes)
        return ",".join(f"{code}={name}" for name, code in brushes.items())

    def correct(self, strokes: np.ndarray, brushes: dict[str, int]) -> "Session":
        scheme, self.result = self._take(strokes, brushes), self._uncorrected
        if strokes.any():
            self.result = self._uncorrected.refine(self._strokes, label_scheme=scheme)
        return self

    def train(self, strokes: np.ndarray, brushes: dict[str, int]) -> "Session":
        """Label the whole scan anew, with a model of the strokes. They still correct it."""
        scheme = self._take(strokes, brushes)
        unnamed = {code: schemes.BACKGROUND for code in range(256) if code not in brushes.values()}
        scheme += "".join(f",{code}={name}" for code, name in unnamed.items())
        labels = self._prepared.open_labels(
            (self._strokes, self.scan.volume.grid.stored_affine), scheme
        )
        self._uncorrected = self._segment(labels)
        return self.correct(strokes, brushes)

    @property
    def labels(self) -> np.ndarray:
        return self.scan.to_layer(np.asarray(self.result.labels.dataobj))

    @property
    def overlays(self) -> dict[str, tuple[np.ndarray, dict[str, int]]]:
        """The products' label maps by title, each with its classes' numbers."""
        grid, layers = self.scan.volume.grid, {}
        for title, labels in view.overlays(self.result._maps).items():
            numbers = self.scan.to_layer(grid.to_stored(labels.classes(boxes.whole(grid.shape))))
            layers[title.lower()] = numbers, {name: n for n, name in enumerate(labels.names, 1)}
        return layers

    def save(self, folder: Path, overwrite: bool) -> Path:
        """The files of ``voxopf segment``, and the strokes that ``--edits`` takes."""
        path = self.result.save(folder, overwrite=overwrite)
        start = f"{path.name.removesuffix('dseg.nii.gz')}desc-edits_dseg"
        strokes, table = folder / f"{start}.nii.gz", folder / f"{start}.tsv"
        if strokes.exists() and not overwrite:
            if not np.array_equal(np.asarray(open_volume(strokes).data), self._strokes):
                raise Occupied(f"{strokes}: holds other strokes")
        elif self._strokes.any():
            with whole_file(strokes) as staged:
                write_nifti(staged, self._strokes, self.scan.volume.grid)
            write_text(table, schemes.format_scheme(self._brushes))
        elif strokes.exists():  # They belonged to the result that was replaced.
            strokes.unlink()
            table.unlink(missing_ok=True)
        return path


def options_with_overlays() -> list[str]:
    return [p.option for p in catalogue.PRODUCTS if p.option and any(k.table for k in p.maps)]


def describe(result: Result) -> str:
    figures = shown(catalogue.figures(), result.info)
    lines = [f"{name}: {volume} mL" for name, volume, *_ in figures.rows] + figures.lines
    return "\n".join(
        [*lines, *result.info["notes"], *(result.qc["sentences"] or ["No quality flag."])]
    )


def check_class_name(name: str) -> None:
    if not name or "," in name:
        raise VoxopfError("a class needs a name, without a comma")
