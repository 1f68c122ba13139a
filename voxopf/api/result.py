"""What segmenting a scan gives, as users hold it."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, cast

import nibabel as nib

from voxopf.api.arguments import Image, placed
from voxopf.api.model import Model
from voxopf.cohort import naming, summary
from voxopf.core.errors import UsageError
from voxopf.core.parallel import Runner, cores
from voxopf.geometry.grids import Grid
from voxopf.io import dicom, schemes
from voxopf.io.images import PathLike, open_volume
from voxopf.io.labels import LabelMap, open_labels
from voxopf.io.nifti import as_image
from voxopf.options import Running, switch
from voxopf.outputs import privacy, writing
from voxopf.outputs.identity import identify
from voxopf.outputs.layout import OutputPaths
from voxopf.outputs.reading import SavedResult, read_result
from voxopf.outputs.record import make_record
from voxopf.products import (
    abnormal,
    corrected,
    fractions,
    lesions,
    making,
    parcels,
    structures,
    template_fractions,
    warp,
)
from voxopf.products.carrying import carry
from voxopf.quality import view
from voxopf.segment import checks
from voxopf.segment.correction import correct
from voxopf.segment.inputs import Inputs
from voxopf.segment.maps import LABELS, MASK, PROBABILITY, Map
from voxopf.segment.record import QualityRecord, Record
from voxopf.segment.resources import open_resources
from voxopf.segment.segmentation import Segmentation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result:
    """A segmentation, from :func:`voxopf.segment_volume` or :func:`voxopf.load_result`.

    Its maps are nibabel images on the input's own grid. Those of a large volume stay in a scratch
    folder, and are read when their data is asked for.
    """

    def __init__(
        self,
        source: Segmentation | SavedResult,
        running: Running | None = None,
        earlier: Record | None = None,
    ) -> None:
        self._source, self._maps, self._running = source, source.maps, running or Running()
        self._grid = self._maps[LABELS].grid
        if isinstance(source, SavedResult):
            self._record, self._classes = source.record, source.classes
        else:
            runner = Runner(self._running.threads or cores())
            self._record, self._classes = make_record(source, runner, earlier), source.plan.written

    @property
    def _segmentation(self) -> Segmentation:
        if isinstance(self._source, SavedResult):
            raise UsageError(
                "a loaded result holds only its maps and record; segment the scan again"
            )
        return self._source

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
        """By tissue, if a truth was given."""
        return self.info.get("dice")

    @property
    def probabilities(self) -> dict[str, nib.Nifti1Image]:
        """By class, if they were asked for."""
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
        """By FreeSurfer's names, if anatomy was used."""
        return structures.VOLUMES.value(self.info)

    @property
    def lesions(self) -> nib.Nifti1Image | None:
        """1 in white-matter lesions, with ``lesions=True``."""
        return self._optional(lesions.LESIONS)

    @property
    def lesions_ml(self) -> float | None:
        """Their load, if anatomy was used. ``info["lesions_from"]`` names the contrasts."""
        return lesions.LOAD.value(self._record)

    @property
    def abnormal(self) -> nib.Nifti1Image | None:
        """1 in what looks like a mass or cavity, if there is any."""
        return self._optional(abnormal.ABNORMAL)

    @property
    def parcels(self) -> nib.Nifti1Image | None:
        """The structures with the cortex in DKT parcels, with ``parcels=True``.

        ``info["parcels"]`` has each one's volume, thickness and area.
        """
        return self._optional(parcels.PARCELS)

    @property
    def thickness(self) -> nib.Nifti1Image | None:
        """The mm in each cortical voxel. ``info["thickness_missing"]`` says why there is none."""
        return self._optional(parcels.THICKNESS)

    @property
    def modulated(self) -> dict[str, nib.Nifti1Image]:
        """With ``space``: the GM and WM fractions in the template, times the warp's Jacobian."""
        return self._by_class(template_fractions.MODULATED)

    def to_template(self, image: Image, *, nearest: bool | None = None) -> nib.Nifti1Image:
        """An image that is aligned with the scan, on the template's 1 mm grid. It needs ``space``.

        A label map goes by the nearest voxel, and any other image is interpolated. Give
        ``nearest`` to choose yourself.
        """
        template = warp.grid_of(warp.VOXELS)
        return self._carry(image, self._grid, warp.template_to_scan, template, nearest)

    def from_template(self, atlas: Image, *, nearest: bool | None = None) -> nib.Nifti1Image:
        """The reverse: an atlas, or any image in the template's space, on the scan's grid."""
        template = warp.grid_of(warp.VOXELS)
        return self._carry(atlas, template, warp.scan_to_template, self._grid, nearest)

    def _carry(
        self, image: Image, space: Grid, transform_of: Callable, onto: Grid, nearest: bool | None
    ) -> nib.Nifti1Image:
        if warp.TO_TEMPLATE not in self._maps:
            raise UsageError('this result has no transforms; segment the scan with space="mni"')
        transform = transform_of(self._maps, bool(warp.FOR_ITK_WORLD.value(self._record)))
        nearest = None if nearest is None else switch("nearest", nearest)
        volume = open_volume(placed(image, space))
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
        return Model(self._segmentation.model)

    @property
    def info(self) -> Record:
        """Settings, timings, warnings and scores, as in ``NAME_dseg.json``."""
        return copy.deepcopy(self._record)

    def refine(self, edits: Image, *, label_scheme: str | None = None) -> "Result":
        """A new result with painted corrections, on top of any earlier ones. It needs no survey.

        Parameters
        ----------
        edits
            A label map in which 0 is "leave alone", or an edited copy of :attr:`labels`. Its codes
            are those of :attr:`classes`. 255 is "not brain", 77 a lesion, and any other a new
            class.
        label_scheme
            Names for its codes, as in ``"4=thalamus"``.
        """
        # A connection that the first run made has ended with it.
        with open_resources(replace(self._running, scheduler=None)) as resources:
            result = correct(self._segmentation, placed(edits, self._grid), label_scheme, resources)
            return Result(making.with_products(result, resources), self._running, self._record)

    def save(self, folder: PathLike, *, name: str | None = None, overwrite: bool = False) -> Path:
        """Write the files that ``voxopf segment`` writes; return the label map's path."""
        result, folder = self._segmentation, Path(folder).expanduser()
        overwrite = switch("overwrite", overwrite)
        entries = []
        if (files := result.survey.scan.channels[0].files) and not name:
            inputs = Inputs(files[0], dicom_folder=result.dicom_folder)
            entries = naming.name_scans([(inputs, "")], folder)
        paths = entries[0].paths if entries else OutputPaths(folder, name or "image")
        converted = result.survey.scan.channels[0].converted
        identity = identify(
            result, folder / converted.name if converted else next(iter(files), None)
        )
        summary.check_folder(folder, nested=False, overwrite=overwrite)
        series = [volume.converted for volume in result.survey.scan.channels if volume.converted]
        for file in series:
            dicom.check_kept(folder / file.name)
        writing.write(result, self._record, paths, identity, result.files, overwrite, Runner())
        for file in series:
            dicom.keep(file, folder)
        privacy.link_privately(folder, naming.private_sources(entries))
        summary.rebuild(folder)
        return paths.map(LABELS, result.plan.settings.format)

    def plot(self, at: Sequence[float] | None = None) -> "Figure":
        """A Matplotlib figure: three planes of the scan, with the labels over it.

        They cross ``at`` a point, in world coordinates (mm).
        """
        from voxopf.quality import slices

        return slices.overlay(self._view, at)

    def plot_errors(self) -> "Figure":
        """A Matplotlib figure of where the labels differ from the truth."""
        from voxopf.quality import slices

        if self._view.truth is None:
            raise UsageError("plot_errors needs a result that was made with truth=")
        return slices.errors(self._view)

    @cached_property
    def _view(self) -> view.View:
        if isinstance(self._source, Segmentation):
            return view.of_segmentation(self._source)
        scan = open_volume(path) if (path := self._source.find_scan()) else None
        if scan and scan.grid.shape != self._grid.shape:
            raise UsageError(f"{path}: is not on the grid of this result; give its own scan")
        return view.of_maps(self._maps, scan, self._classes, tuple(self._classes))

    def _scored_against(self, truth: LabelMap) -> tuple[LabelMap, Sequence[str] | None]:
        """The map that matches this truth, and the tissues that it was limited to, if any."""
        key, codes, only = LABELS, self._classes, self._record["settings"]["tissues"]
        tables = {k: k.table or () for k in self._maps} | {LABELS: self._classes}
        shared = {k: len({*truth.names} & {*table} - {"CSF"}) for k, table in tables.items()}
        if shared[other := max(shared, key=shared.__getitem__)] and other != LABELS:
            key, codes, only = other, other.table or {}, None
        if key == LABELS and isinstance(self._source, Segmentation):
            checks.truth(self._source.survey, truth)
        meaning = {0: schemes.BACKGROUND} | {code: name for name, code in codes.items()}
        scheme = schemes.Scheme("the result's", meaning, codes)
        labels = open_labels(self._maps[key], scheme).on(self._grid)
        return labels, cast(Sequence[str] | None, only)

    def _repr_html_(self) -> str | None:
        if not (find_spec("matplotlib") and find_spec("jinja2")):
            return None
        from voxopf.quality import report

        return report.card(self._view, self._record)

    def __repr__(self) -> str:
        volumes = ", ".join(f"{name} {ml:.0f} mL" for name, ml in self.volumes_ml.items())
        return f"<voxopf.Result {volumes}>"


def load_result(path: PathLike, *, scan: PathLike | None = None) -> Result:
    """Open what ``voxopf segment`` wrote for one scan, by its ``NAME_dseg.json``.

    A record holds no path. So give the ``scan`` to have it shown under the labels in plots, unless
    it lies in the result's folder, beside that, or in the working folder.
    """
    saved = read_result(Path(path).expanduser())
    return Result(replace(saved, scan=Path(scan).expanduser()) if scan else saved)
