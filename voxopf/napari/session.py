"""The widget's work, without Qt. Arrays are taken and returned in the layers' orientation."""

from pathlib import Path

import numpy as np

from voxopf.api.result import Result, result_of
from voxopf.core.errors import Occupied, VoxopfError
from voxopf.core.parallel import Runner
from voxopf.geometry import boxes
from voxopf.io.images import open_volume
from voxopf.io.nifti import write_nifti
from voxopf.io.scratch import whole_file, write_text
from voxopf.labels import schemes
from voxopf.labels.label_maps import LabelMap
from voxopf.napari.layers import ShownScan
from voxopf.options import Settings
from voxopf.pictures import view
from voxopf.pipeline import segmenting
from voxopf.products import catalogue
from voxopf.results.measures import shown
from voxopf.segment.identity import Job
from voxopf.segment.inputs import Inputs
from voxopf.segment.resources import Resources
from voxopf.segment.strokes import NOT_BRAIN

BRUSHES = {**schemes.FAST, "not brain": NOT_BRAIN}


class Session:
    """The work on one scan, which is surveyed once. ``result`` is the latest, corrected result."""

    def __init__(self, scan: ShownScan, settings: Settings, runner: Runner) -> None:
        self.scan, self._strokes = scan, np.zeros(scan.volume.grid.stored_shape, np.uint8)
        self._brushes = BRUSHES
        inputs, resources = Inputs(scan.volume), Resources(runner)
        self._prepared = segmenting.prepare(
            inputs, Job(settings, None), resources, keep_features=True
        )
        self.result = self._uncorrected = self._segment(None)

    def _segment(self, labels: LabelMap | None) -> Result:
        return result_of(segmenting.segment(self._prepared, labels))

    def _store_strokes(self, strokes: np.ndarray, brushes: dict[str, int]) -> str:
        """Store the strokes, and return their label scheme."""
        self._strokes, self._brushes = self.scan.from_layer(strokes), dict(brushes)
        return ",".join(f"{code}={name}" for name, code in brushes.items())

    def correct(self, strokes: np.ndarray, brushes: dict[str, int]) -> "Session":
        scheme, self.result = self._store_strokes(strokes, brushes), self._uncorrected
        if strokes.any():
            self.result = self._uncorrected.refine(self._strokes, label_scheme=scheme)
        return self

    def train(self, strokes: np.ndarray, brushes: dict[str, int]) -> "Session":
        """Relabel the scan with a model trained on the strokes, then apply them as corrections."""
        scheme = self._store_strokes(strokes, brushes)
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
        for key, labels in view.overlays(self.result._maps).items():
            numbers = self.scan.to_layer(grid.to_stored(labels.classes(boxes.whole(grid.shape))))
            layers[key.title.lower()] = numbers, {name: n for n, name in enumerate(labels.names, 1)}
        return layers

    def save(self, folder: Path, overwrite: bool) -> Path:
        """Write the files of ``voxopf segment``, and the strokes as a file for ``--edits``."""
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
        elif strokes.exists():  # The old strokes belonged to the result that was replaced.
            strokes.unlink()
            table.unlink(missing_ok=True)
        return path


def options_with_overlays() -> list[str]:
    return [p.option for p in catalogue.products() if p.option and any(k.table for k in p.maps)]


def describe(result: Result) -> str:
    measures = shown(catalogue.measures(), result.info)
    lines = [f"{name}: {volume} mL" for name, volume, *_ in measures.rows] + measures.lines
    return "\n".join(
        [*lines, *result.info["notes"], *(result.qc["sentences"] or ["No quality flag."])]
    )


def check_class_name(name: str) -> None:
    if not name or "," in name:
        raise VoxopfError("a class needs a name, without a comma")
