"""The public class of a scan's segmentation, and loading one from its files."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, cast

import nibabel as nib

from voxopf.api.arguments import Image, with_affine
from voxopf.api.model import Model
from voxopf.cohort import naming, review, rows, summary
from voxopf.core.errors import UsageError, warn
from voxopf.geometry.grids import Grid
from voxopf.io import dicom, names
from voxopf.io.contrasts import parse_contrasts
from voxopf.io.images import PathLike, open_volume
from voxopf.io.nifti import as_image
from voxopf.io.volume import Volume
from voxopf.labels import schemes
from voxopf.labels.label_maps import LabelMap, open_labels
from voxopf.options import Running, Settings, flag, switch
from voxopf.outputs import derivative
from voxopf.outputs.folder import Folder
from voxopf.outputs.layout import OutputPaths
from voxopf.outputs.private import link_privately
from voxopf.outputs.reading import find_scan, read_result
from voxopf.pictures import view
from voxopf.pipeline import saving, segmenting
from voxopf.products import (
    abnormal,
    corrected,
    fractions,
    lesions,
    parcels,
    structures,
    template_fractions,
    warp,
)
from voxopf.products.carrying import carry
from voxopf.results import privacy
from voxopf.results import result as results
from voxopf.results.maps import LABELS, MASK, PROBABILITY, Map
from voxopf.results.record import QualityRecord, Record
from voxopf.segment import checks
from voxopf.segment.identity import Job
from voxopf.segment.inputs import Inputs
from voxopf.segment.resources import Resources, open_resources
from voxopf.segment.segmentation import Segmentation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Origin:
    """A result has the options that it is run with. A loaded one has a folder, and maybe a scan."""

    running: Running = field(default_factory=Running)
    scan: Path | None = None
    folder: Path | None = None


def result_of(outcome: segmenting.Outcome, running: Running | None = None) -> "Result":
    return Result(outcome.result, outcome.segmentation, Origin(running or Running()))


class Result:
    """A segmentation, from :func:`voxopf.segment_volume` or :func:`voxopf.load_result`.

    Its maps are nibabel images on the input's own grid. Those of a large volume stay in a scratch
    folder, and are read when their data is asked for.
    """

    def __init__(
        self, result: results.Result, segmentation: Segmentation | None, origin: Origin
    ) -> None:
        self._result, self._segmentation, self._origin = result, segmentation, origin
        self._maps, self._record, self._grid = result.maps, result.record, result.grid
        self._classes = result.classes

    def _image(self, key: Map) -> nib.Nifti1Image:
        volume = self._maps[key]
        return as_image(volume.data, volume.grid, volume.keep)

    def _optional(self, key: Map) -> nib.Nifti1Image | None:
        return self._image(key) if key in self._maps else None

    def _by_class(self, kind: Map) -> dict[str, nib.Nifti1Image]:
        return {key.label: self._image(key) for key in self._maps if key.key == kind.key}

    @property
    def labels(self) -> nib.Nifti1Image:
        """The label map; :attr:`classes` has its codes."""
        return self._image(LABELS)

    @property
    def mask(self) -> nib.Nifti1Image:
        return self._image(MASK)

    @property
    def classes(self) -> dict[str, int]:
        return dict(self._classes)

    @property
    def volumes_ml(self) -> dict[str, float]:
        return dict(self._record["volumes_ml"])

    @property
    def dice(self) -> dict[str, float | None] | None:
        """The Dice score of each tissue, if a truth was given."""
        return self.info.get("dice")

    @property
    def probabilities(self) -> dict[str, nib.Nifti1Image]:
        """The probability map of each class, if probabilities were asked for."""
        return self._by_class(PROBABILITY)

    @property
    def pve(self) -> dict[str, nib.Nifti1Image]:
        """Partial-volume fractions by tissue, if they were asked for."""
        return self._by_class(fractions.FRACTION)

    @property
    def corrected(self) -> nib.Nifti1Image | None:
        """The scan divided by :attr:`bias`, with ``save_corrected``."""
        return self._optional(corrected.CORRECTED)

    @property
    def bias(self) -> nib.Nifti1Image | None:
        return self._optional(corrected.BIAS)

    @property
    def structures(self) -> nib.Nifti1Image | None:
        """The map of structures in FreeSurfer's codes, with ``structures=True``."""
        return self._optional(structures.STRUCTURES)

    @property
    def structures_ml(self) -> dict[str, float] | None:
        """The volume of each structure by its FreeSurfer name, if anatomical priors were used."""
        return structures.VOLUMES.value(self.info)

    @property
    def lesions(self) -> nib.Nifti1Image | None:
        """The mask of white-matter lesions, with ``lesions=True``."""
        return self._optional(lesions.LESIONS)

    @property
    def lesions_ml(self) -> float | None:
        """The lesion load, if priors were used. ``info["lesions_from"]`` names its contrasts."""
        return lesions.LOAD.value(self._record)

    @property
    def abnormal(self) -> nib.Nifti1Image | None:
        """The mask of what looks like a mass or cavity, if the scan has any."""
        return self._optional(abnormal.ABNORMAL)

    @property
    def parcels(self) -> nib.Nifti1Image | None:
        """The structures with the cortex in DKT parcels, with ``parcels=True``.

        ``info["parcels"]`` has each parcel's volume, thickness and area.
        """
        return self._optional(parcels.PARCELS)

    @property
    def thickness(self) -> nib.Nifti1Image | None:
        """The map of cortical thickness in mm. If None, ``info["thickness_missing"]`` says why."""
        return self._optional(parcels.THICKNESS)

    @property
    def modulated(self) -> dict[str, nib.Nifti1Image]:
        """With ``space``: the GM and WM fractions in the template, times the warp's Jacobian."""
        return self._by_class(template_fractions.MODULATED)

    @property
    def regions(self) -> list[dict[str, object]]:
        """The rows of ``regions.tsv``: one for each structure, parcel, and region of your own."""
        own = [self._record | Record(name=self._name or "image")]
        cells, described = rows.region_rows(own), rows.region_columns(own)
        return [{column: row.get(column) for column in described} for row in cells]

    @property
    def region_maps(self) -> dict[str, nib.Nifti1Image]:
        """The label map of each model of regions and of each atlas, by its name."""
        return {key.label: self._image(key) for key in self._maps if key.table_key}

    def to_template(self, image: Image, *, nearest: bool | None = None) -> nib.Nifti1Image:
        """Resample an image aligned with the scan onto the template's 1 mm grid.

        The result must have been made with ``space``. A label map takes the nearest voxel, and any
        other image is interpolated, unless ``nearest`` says otherwise.
        """
        template = warp.grid_of(warp.VOXELS)
        return self._resample(image, self._grid, warp.template_to_scan, template, nearest)

    def from_template(self, atlas: Image, *, nearest: bool | None = None) -> nib.Nifti1Image:
        """Resample an atlas, or any image in the template's space, onto the scan's grid."""
        template = warp.grid_of(warp.VOXELS)
        return self._resample(atlas, template, warp.scan_to_template, self._grid, nearest)

    def _resample(
        self, image: Image, space: Grid, transform_of: Callable, onto: Grid, nearest: bool | None
    ) -> nib.Nifti1Image:
        if warp.TO_TEMPLATE not in self._maps:
            raise UsageError('this result has no transforms; segment the scan with space="mni"')
        transform = transform_of(self._result)
        nearest = None if nearest is None else switch("nearest", nearest)
        volume = open_volume(with_affine(image, space))
        return as_image(carry(volume, space, transform, onto, nearest), onto)

    @property
    def icv_ml(self) -> float | None:
        """The intracranial volume. If it is None, ``info["icv_missing"]`` says why."""
        return self._record.get("icv_ml")

    @property
    def qc(self) -> QualityRecord:
        """The quality measures, and under "flags" the words for what is wrong."""
        return self.info.get("qc", {})

    @property
    def model(self) -> Model:
        """The model that was given, or trained on the spot."""
        if not self._segmentation:
            raise UsageError("a result's folder does not hold its model; save that by itself")
        return Model(self._segmentation.model)

    @property
    def info(self) -> Record:
        """Settings, timings, warnings and scores, as in ``NAME_dseg.json``."""
        return copy.deepcopy(self._record)

    def refine(self, edits: Image, *, label_scheme: str | None = None) -> "Result":
        """Return a new result with painted corrections added to any earlier ones, without a survey.

        Parameters
        ----------
        edits
            A label map in which 0 is "leave alone", or an edited copy of :attr:`labels`. Its codes
            are those of :attr:`classes`. 255 is "not brain", 77 a lesion, and any other a new
            class.
        label_scheme
            Names for its codes, as in ``"4=thalamus"``.
        """
        # The first run's connection to a scheduler was closed when that run ended.
        running = replace(self._origin.running, scheduler=None)
        with open_resources(running) as resources:
            outcome = self._resume(resources)
            edits = with_affine(edits, self._grid)
            return result_of(segmenting.refine(outcome, edits, label_scheme, resources), running)

    def _resume(self, resources: Resources) -> segmenting.Outcome:
        """Return the result with its segmentation. A loaded result's scan is labelled again."""
        if self._segmentation:
            return segmenting.Outcome(self._result, self._segmentation)
        if others := self._record["inputs"].keys() - {"image", "edits"}:
            raise UsageError(
                f"this result was made with {flag(min(others))}, which its folder does not hold; "
                "segment the scan again, with edits="
            )
        if not self._scan:
            raise UsageError("refining needs the scan; give it to load_result as scan=")
        settings = self._record["settings"]
        contrasts = parse_contrasts(cast(str | None, settings.get("contrasts")))
        inputs = Inputs(self._scan, str(settings["mask"]), contrasts=contrasts)
        if self._record["inputs"]["image"] not in (None, inputs.digests["image"]):
            raise UsageError(f"{inputs.path}: is not the scan of this result; give that one")
        given = {"convention": None} if settings.get("convention") == "appearance" else {}
        job = Job(Settings.of(settings | given), None)
        return segmenting.resume(self._result, inputs, job, resources)

    def save(self, folder: PathLike, *, name: str | None = None, overwrite: bool = False) -> Path:
        """Write the files that ``voxopf segment`` writes; return the label map's path."""
        root, made, record = Path(folder).expanduser(), self._segmentation, self._record
        volumes = made.survey.scan.channels if made else ()
        series = [volume.converted for volume in volumes if volume.converted]
        entries = []
        if made and volumes[0].files:
            inputs = Inputs(volumes[0].files[0], dicom_folder=volumes[0].dicom_folder)
            entries = [] if name else naming.name_scans([(inputs, "")], root)
            scan = root / inputs.path.name if volumes[0].converted else inputs.path
            record = record | Record(location=privacy.location_of(scan))
        elif not made:  # A loaded result's files get plain names, even if they came from BIDS.
            if record["settings"]["bids_order"] and derivative.is_ours(root):
                raise UsageError(f"{root}: is a BIDS derivative, which 'voxopf bids' alone adds to")
            plain = {"bids_order": False, "report": False}
            record = record | Record(settings=record["settings"] | plain)
        paths = (
            entries[0].paths if entries else OutputPaths(root, name or record.get("name", "image"))
        )
        target = Folder(root, made.files if made else ())
        target.check()
        review.note_verdicts(root)
        for file in series:
            dicom.check_kept(root / file.name)
        result = replace(self._result, record=record)
        saving.save(target, paths, result, made, switch("overwrite", overwrite))
        for file in series:
            dicom.keep(file, root)
        link_privately(root, naming.private_sources(entries))
        summary.rebuild(root)
        return paths.map(LABELS, str(record["settings"]["format"]))

    def plot(self, at: Sequence[float] | None = None) -> "Figure":
        """Return a Matplotlib figure of three planes of the scan, with the labels over it.

        The planes cross at the point ``at``, in world coordinates (mm).
        """
        from voxopf.pictures import slices

        return slices.overlay(self._view, at)

    def plot_errors(self) -> "Figure":
        """Return a Matplotlib figure of where the labels differ from the truth."""
        from voxopf.pictures import slices

        if self._view.truth is None:
            raise UsageError("plot_errors needs a result that was made with truth=")
        return slices.errors(self._view)

    @cached_property
    def _scan(self) -> Path | None:
        folder = self._origin.folder
        return self._origin.scan or (folder and find_scan(self._record, folder))

    @property
    def _name(self) -> str | None:
        """Return the name that the result has, or would get from its scan's file."""
        files = self._segmentation.survey.scan.channels[0].files if self._segmentation else ()
        return self._record.get("name") or (names.stem(files[0]) if files else None)

    @property
    def _channels(self) -> Sequence[Volume]:
        """Return the scan, and any further channels that are at hand."""
        if self._segmentation:
            return self._segmentation.survey.scan.channels
        if not self._scan:
            raise UsageError("this needs the result's scan; give it to load_result as scan=")
        return [open_volume(self._scan)]

    @cached_property
    def _view(self) -> view.View:
        if made := self._segmentation:
            return view.of_result(self._result, made.survey, made.truth)
        scan = open_volume(path) if (path := self._scan) else None
        if scan and scan.grid.shape != self._grid.shape:
            raise UsageError(f"{path}: is not on the grid of this result; give its own scan")
        return view.of_maps(self._maps, scan, self._classes, tuple(self._classes))

    def _scored_against(self, truth: LabelMap) -> tuple[LabelMap, Sequence[str] | None]:
        """Return the label map that matches a truth's classes, and any tissues it is limited to."""
        key, codes, only = LABELS, self._classes, self._record["settings"]["tissues"]
        tables = {k: k.table or () for k in self._maps} | {LABELS: self._classes}
        shared = {k: len({*truth.names} & {*table} - {"CSF"}) for k, table in tables.items()}
        if shared[other := max(shared, key=shared.__getitem__)] and other != LABELS:
            key, codes, only = other, other.table or {}, None
        if key == LABELS and self._segmentation:
            checks.truth(self._segmentation.survey, truth)
        meaning = {0: schemes.BACKGROUND} | {code: name for name, code in codes.items()}
        scheme = schemes.Scheme("the result's", meaning, codes)
        labels = open_labels(self._maps[key], scheme).on(self._grid)
        return labels, cast(Sequence[str] | None, only)

    def _repr_html_(self) -> str | None:
        if not (find_spec("matplotlib") and find_spec("jinja2")):
            return None
        from voxopf.report import scan_page

        return scan_page.card(self._view, self._record)

    def __repr__(self) -> str:
        volumes = ", ".join(f"{name} {ml:.0f} mL" for name, ml in self.volumes_ml.items())
        return f"<voxopf.Result {volumes}>"


def load_result(path: PathLike, *, scan: PathLike | None = None) -> Result:
    """Open what ``voxopf segment`` wrote for one scan, by its ``NAME_dseg.json``.

    A record holds no path, so give the ``scan`` to refine the result or to plot over it, unless
    the scan lies in the result's folder, beside that folder, or in the working folder.
    """
    path = Path(path).expanduser()
    result = read_result(path)
    for file in saving.find_edited_files(result):
        warn(f"{file}: {saving.STALE}")
    given = Path(scan).expanduser() if scan else None
    return Result(result, None, Origin(scan=given, folder=path.absolute().parent))
