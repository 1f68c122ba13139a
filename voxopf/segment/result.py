"""What segmenting a scan gives."""

import copy
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import nibabel as nib

from voxopf.errors import UsageError
from voxopf.io.nifti import as_image
from voxopf.io.scratch import Scratch
from voxopf.segment.chunks import Segmenter
from voxopf.segment.model import Model


class Result:
    """A segmentation, from :func:`voxopf.segment_volume`.

    Its maps are nibabel images on the input's own grid. Those of a large volume stay in a scratch
    folder, and are read when their data is asked for.
    """

    def __init__(
        self,
        segmenter: Segmenter,
        stores: dict[str, Any],
        record: dict[str, Any],
        folder: Scratch | None,
    ) -> None:
        self._segmenter, self._stores = segmenter, stores
        self._record, self._folder = record, folder

    def _image(self, key: str) -> Any:
        if key not in self._stores:
            return None
        return as_image(self._stores[key], self._segmenter.survey.volume.grid, self._folder)

    @property
    def labels(self) -> nib.Nifti1Image:
        """The label map; :attr:`classes` has its codes."""
        return self._image("dseg")

    @property
    def mask(self) -> nib.Nifti1Image:
        return self._image("mask")

    @property
    def classes(self) -> dict[str, int]:
        return {name: self._segmenter.codes[name] for name in self._segmenter.written}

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
        return {name: self._image(key) for name, key in self._segmenter.probability_maps.items()}

    @property
    def pve(self) -> dict[str, nib.Nifti1Image]:
        """Partial-volume fractions by tissue, if they were asked for."""
        return {name: self._image(key) for name, key in self._segmenter.pve_maps.items()}

    @property
    def corrected(self) -> nib.Nifti1Image | None:
        """The scan divided by :attr:`bias`, with ``save_corrected``."""
        return self._image("corrected")

    @property
    def bias(self) -> nib.Nifti1Image | None:
        return self._image("bias")

    @property
    def model(self) -> Model:
        """The model that was given, or trained on the spot."""
        return Model(self._segmenter.parts)

    @property
    def info(self) -> dict[str, Any]:
        """Settings, timings, warnings and scores, as in ``NAME_dseg.json``."""
        return copy.deepcopy(self._record)

    def save(
        self, folder: str | os.PathLike[str], *, name: str | None = None, overwrite: bool = False
    ) -> Path:
        """Write the files that ``voxopf segment`` writes; return the label map's path."""
        from voxopf.segment import cohort, outputs
        from voxopf.segment.pipeline import Inputs

        folder, files = Path(folder).expanduser(), self._segmenter.survey.volume.files
        if files and not name:
            place = cohort.members([(Inputs(files[0]), "")], folder)[0].place
        else:
            place = outputs.Place(folder, name or "image")
        return outputs.save_result(self, place, overwrite)

    @cached_property
    def _view(self) -> Any:
        from voxopf.quality.view import reduced_view

        segmenter = self._segmenter
        return reduced_view(
            segmenter.survey, self._stores, self.classes, segmenter.truth, segmenter.scored
        )

    def plot(self) -> Any:
        """A Matplotlib figure: three planes of the scan, with the labels over it."""
        from voxopf.quality import slices

        return slices.overlay(self._view)

    def plot_errors(self) -> Any:
        """A Matplotlib figure of where the labels differ from the truth."""
        from voxopf.quality import slices

        if self._segmenter.truth is None:
            raise UsageError("plot_errors needs a result that was made with truth=")
        return slices.errors(self._view)

    def _repr_html_(self) -> str | None:
        from importlib.util import find_spec

        if not (find_spec("matplotlib") and find_spec("jinja2")):
            return None
        from voxopf.quality import report

        return report.card(self._view, self._record)

    def __repr__(self) -> str:
        volumes = ", ".join(f"{name} {ml:.0f} mL" for name, ml in self.volumes_ml.items())
        return f"<voxopf.Result {volumes}>"
