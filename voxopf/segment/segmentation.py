"""These classes hold a scan that has just been labelled, and the corrections painted on it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from voxopf.labels.label_maps import LabelMap
from voxopf.model.fitted import FittedModel
from voxopf.results.maps import LESION_VOXELS, Maps
from voxopf.results.record import Record
from voxopf.segment.counting import Totals
from voxopf.segment.inputs import Inputs
from voxopf.segment.lesions import Lesions
from voxopf.segment.plan import MapPlan
from voxopf.survey.findings import Survey


@dataclass(frozen=True, eq=False)
class Strokes:
    """Strokes are painted ``voxels`` (n, 3), each with its class's code; 0 is "not brain".

    ``lesion`` marks the voxels painted as lesions. ``classes`` lists the result's classes and then
    the new ones. ``spreading`` is true for strokes, but false for the changes in an edited copy of
    the labels, since there every other voxel is painted too.
    """

    voxels: np.ndarray
    codes: np.ndarray
    lesion: np.ndarray
    spreading: np.ndarray
    classes: dict[str, int]
    files: tuple[Path, ...] = ()

    def over(self, earlier: "Strokes") -> "Strokes":
        voxels, codes = np.vstack([self.voxels, earlier.voxels]), np.r_[self.codes, earlier.codes]
        voxels, first = np.unique(voxels, axis=0, return_index=True)
        spreading = np.r_[self.spreading, earlier.spreading][first]
        lesion, files = np.r_[self.lesion, earlier.lesion][first], (*earlier.files, *self.files)
        return Strokes(voxels, codes[first], lesion, spreading, self.classes, files)


@dataclass(frozen=True, eq=False)
class Correction:
    """``original`` is the result before any stroke, from which all of them spread together."""

    original: "Segmentation"
    strokes: Strokes
    changed_voxels: int


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A scan's labels, with all that is needed to correct and to describe them.

    ``identity`` is the part of the record that says what the labels were made from. ``files`` were
    read for them, and ``notes`` say how those files were read.
    """

    inputs: Inputs
    identity: Record
    survey: Survey
    model: FittedModel
    plan: MapPlan
    maps: Maps
    totals: Totals
    lesions: Lesions | None
    truth: LabelMap | None
    tissue_contrasts: tuple[str, ...]
    files: tuple[Path, ...]
    notes: tuple[str, ...]
    timings: dict[str, float]
    correction: Correction | None = None

    @property
    def result_maps(self) -> Maps:
        """Return the maps that a result of these labels starts with."""
        lesions = {LESION_VOXELS: self.lesions.as_volume()} if self.lesions else {}
        return Maps(self.maps | lesions)

    @property
    def volumes_ml(self) -> dict[str, float]:
        millilitres = self.totals.everywhere.sum(axis=0)[1:] * self.survey.scan.grid.voxel_ml
        return dict(zip(self.plan.written, millilitres.tolist(), strict=False))

    @property
    def trained_on_this_scan(self) -> bool:
        return self.survey.census.checksum in self.model.training_voxels
