"""What segmenting a scan gives, as users hold it."""

import copy
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import nibabel as nib

from voxopf.api.model import Model
from voxopf.cohort import finding, summary
from voxopf.core.errors import UsageError
from voxopf.core.parallel import Runner
from voxopf.io import schemes
from voxopf.io.images import PathLike
from voxopf.io.labels import LabelMap, open_labels
from voxopf.io.nifti import as_image
from voxopf.io.volume import Volume
from voxopf.outputs import writing
from voxopf.outputs.identity import identify_result
from voxopf.outputs.layout import OutputPaths
from voxopf.outputs.record import make_record
from voxopf.quality import view
from voxopf.segment import checks
from voxopf.segment.inputs import Inputs
from voxopf.segment.maps import BIAS, CORRECTED, FRACTION, LABELS, MASK, PROBABILITY, MapKey
from voxopf.segment.record import Record
from voxopf.segment.segmentation import Segmentation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result:
    """A segmentation, from :func:`voxopf.segment_volume`.

    Its maps are nibabel images on the input's own grid. Those of a large volume stay in a scratch
    folder, and are read when their data is asked for.
    """

    def __init__(self, segmentation: Segmentation) -> None:
        self._segmentation, self._record = segmentation, make_record(segmentation)
        self._maps, self._tissues = segmentation.maps, segmentation.plan.settings.tissues

    def _image(self, key: MapKey) -> nib.Nifti1Image:
        return as_image(self._maps.stores[key], self._maps.grid, self._maps.folder)

    def _optional(self, key: MapKey) -> nib.Nifti1Image | None:
        return self._image(key) if key in self._maps.stores else None

    def _by_class(self, kind: str) -> dict[str, nib.Nifti1Image]:
        return {key.label: self._image(key) for key in self._maps.stores if key.kind == kind}

    @property
    def labels(self) -> nib.Nifti1Image:
        """The label map; :attr:`classes` has its codes."""
        return self._image(LABELS)

    @property
    def mask(self) -> nib.Nifti1Image:
        return self._image(MASK)

    @property
    def classes(self) -> dict[str, int]:
        return dict(self._segmentation.plan.written)

    @property
    def volumes_ml(self) -> dict[str, float]:
        return dict(self._record["volumes_ml"])

    @property
    def dice(self) -> dict[str, float | None] | None:
        """By tissue, if a truth was given."""
        return self.info.get("dice")

    @property
    def probabilities(self) -> dict[str, nib.Nifti1Image]:
        """By class, if they were asked for."""
        return self._by_class(PROBABILITY)

    @property
    def pve(self) -> dict[str, nib.Nifti1Image]:
        """Partial-volume fractions by tissue, if they were asked for."""
        return self._by_class(FRACTION)

    @property
    def corrected(self) -> nib.Nifti1Image | None:
        """The scan divided by :attr:`bias`, with ``save_corrected``."""
        return self._optional(CORRECTED)

    @property
    def bias(self) -> nib.Nifti1Image | None:
        return self._optional(BIAS)

    @property
    def model(self) -> Model:
        """The model that was given, or trained on the spot."""
        return Model(self._segmentation.model)

    @property
    def info(self) -> Record:
        """Settings, timings, warnings and scores, as in ``NAME_dseg.json``."""
        return copy.deepcopy(self._record)

    def save(self, folder: PathLike, *, name: str | None = None, overwrite: bool = False) -> Path:
        """Write the files that ``voxopf segment`` writes; return the label map's path."""
        result, folder = self._segmentation, Path(folder).expanduser()
        if (files := result.survey.scan.channels[0].files) and not name:
            paths = finding.name_scans([(Inputs(files[0]), "")], folder)[0].paths
        else:
            paths = OutputPaths(folder, name or "image")
        identity = identify_result(result, self.dice)
        writing.write(result, self._record, paths, identity, result.files, overwrite, Runner())
        summary.rebuild(folder)
        return paths.map(LABELS, result.plan.settings.format)

    def plot(self) -> "Figure":
        """A Matplotlib figure: three planes of the scan, with the labels over it."""
        from voxopf.quality import slices

        return slices.overlay(self._view)

    def plot_errors(self) -> "Figure":
        """A Matplotlib figure of where the labels differ from the truth."""
        from voxopf.quality import slices

        if self._view.truth is None:
            raise UsageError("plot_errors needs a result that was made with truth=")
        return slices.errors(self._view)

    @cached_property
    def _view(self) -> view.View:
        return view.of_segmentation(self._segmentation)

    def _label_map(self) -> LabelMap:
        meaning = {0: schemes.BACKGROUND} | {code: name for name, code in self.classes.items()}
        scheme = schemes.Scheme("the result's", meaning, self.classes)
        return open_labels(Volume(self._maps.stores[LABELS], self._maps.grid), scheme)

    def _check_truth(self, truth: LabelMap) -> None:
        checks.truth(self._segmentation.survey, truth)

    def _repr_html_(self) -> str | None:
        if not (find_spec("matplotlib") and find_spec("jinja2")):
            return None
        from voxopf.quality import report

        return report.card(self._view, self._record)

    def __repr__(self) -> str:
        volumes = ", ".join(f"{name} {ml:.0f} mL" for name, ml in self.volumes_ml.items())
        return f"<voxopf.Result {volumes}>"
