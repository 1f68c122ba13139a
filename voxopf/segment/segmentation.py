"""A labelled scan, with what has been made of it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from voxopf.io.labels import LabelMap
from voxopf.model.fitted import FittedModel
from voxopf.segment.counting import Totals
from voxopf.segment.lesions import Lesions
from voxopf.segment.maps import MapPlan, Maps
from voxopf.survey.findings import Survey


@dataclass(frozen=True, eq=False)
class Strokes:
    """Painted ``voxels`` (n, 3), each with the code of its class; 0 is "not brain".
    Some of them are ``lesion``.

    ``classes`` are the result's, and then the new ones. Strokes are ``spreading``; the changes in
    an edited copy of the labels are not, since there every other voxel is painted too.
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
    """``mask_kind`` and ``given_contrasts`` are as the user asked for them. ``files`` are the
    job's inputs, and ``digests`` their content by role. ``figures`` are the products', by key."""

    survey: Survey
    model: FittedModel
    plan: MapPlan
    maps: Maps
    totals: Totals
    lesions: Lesions | None
    truth: LabelMap | None
    mask_kind: str
    given_contrasts: tuple[str, ...]
    tissue_contrasts: tuple[str, ...]
    files: tuple[Path, ...]
    files_by_role: dict[str, list[Path]]
    digests: dict[str, str | None]
    warnings: list[str]
    timings: dict[str, float]
    correction: Correction | None = None
    notes: tuple[str, ...] = ()
    dicom_folder: Path | None = None
    figures: dict[str, Any] = field(default_factory=dict)

    @property
    def uncorrected(self) -> "Segmentation":
        return self.correction.original if self.correction else self

    @property
    def volumes_ml(self) -> dict[str, float]:
        millilitres = self.totals.everywhere.sum(axis=0)[1:] * self.survey.scan.grid.voxel_ml
        return dict(zip(self.plan.written, millilitres.tolist(), strict=False))

    @property
    def trained_on_this_scan(self) -> bool:
        return self.survey.census.checksum in self.model.training_voxels
