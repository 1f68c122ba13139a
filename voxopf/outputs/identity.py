"""What decides a result, so that a rerun knows its own whichever version wrote it.

The *fingerprint* covers what the user gave: the inputs' content, the settings that differ from the
defaults, and the model. The *algorithm* covers what voxopf brings. If only that differs, the maps
are made again and compared.
"""

import hashlib
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from voxopf.anatomy import network
from voxopf.io.tables import digest
from voxopf.model import files, format2
from voxopf.model.fitted import FittedModel
from voxopf.model.methods import METHODS
from voxopf.options import Settings
from voxopf.segment.inputs import Inputs
from voxopf.segment.record import Record
from voxopf.segment.segmentation import Segmentation

_REVISION = 2
"""Raise this when a change to the code moves a map, unless a recipe or the weights show it."""
_SETTINGS_OF_0_1 = (
    *("training", "tissues", "truth_scheme", "probabilities", "pve"),
    *("save_corrected", "report", "format", "bids_order"),
)


@dataclass(frozen=True)
class Identity:
    """``former`` is the fingerprint that voxopf 0.1 gave the same job.

    ``scan_digest`` covers the scan alone, which is how a moved one is known again.
    """

    fingerprint: str
    algorithm: str
    source: str | None
    former: str = ""
    scan_digest: str = ""


def _changed(values: dict, defaults: dict) -> dict:
    return {
        key: _changed(value, defaults[key]) if isinstance(value, dict) else value
        for key, value in values.items()
        if value != defaults[key]
    }


def _content(path: Path) -> str | None:
    """A digest of a file. A folder is known by its files' sizes and times."""
    if not path.exists():
        return None
    if path.is_dir():
        stats = {str(p.relative_to(path)): p.stat() for p in path.rglob("*") if p.is_file()}
        return digest({name: (s.st_size, s.st_mtime_ns) for name, s in stats.items()})
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True, eq=False)
class Job:
    """The settings and the model that many scans may share."""

    settings: Settings
    model: FittedModel | None

    @cached_property
    def _model_digest(self) -> str | None:
        return files.digest(self.model) if self.model else None

    @property
    def algorithm(self) -> str:
        recipe = (self.model or METHODS[self.settings.training.method]).recipe
        settings = self.settings
        asked = recipe.survey.version > 1 or settings.anatomy_needed_for or settings.priors == "on"
        weights = network.weights_digest() if asked and settings.priors != "off" else None
        return digest([_REVISION, format2.describe_recipe(recipe), weights])

    def identify(self, inputs: Inputs) -> Identity:
        """For a scan in a file."""
        contents = {role: list(map(_content, paths)) for role, paths in inputs.files().items()}
        settings, given = asdict(self.settings), [contents, inputs.mask_kind]
        changed = _changed(settings, asdict(Settings()))
        then = {key: settings[key] for key in (*_SETTINGS_OF_0_1, *changed)}
        return Identity(
            digest([*given, changed, self._model_digest]),
            self.algorithm,
            str(inputs.path.resolve()),
            digest([*given, then, (self.model.format1_digest or "new") if self.model else []]),
            digest(contents["image"]),
        )


def identify_result(result: Segmentation, record: Record) -> Identity:
    """For a result in hand, which is known by what it holds."""
    survey, settings = result.survey, result.plan.settings
    scan = [survey.census.checksum, survey.scan.grid.affine.tolist(), result.mask_kind]
    changed = _changed(asdict(settings), asdict(Settings()))
    held = [changed, result.volumes_ml, record.get("dice")]
    sources = survey.scan.channels[0].files
    source = str(sources[0].resolve()) if sources else None
    new = asdict(Settings()).keys() - {*_SETTINGS_OF_0_1} - changed.keys()
    then = {key: value for key, value in record["settings"].items() if key not in new}
    former = digest([*scan[:2], then, *held[1:]])
    return Identity(digest([*scan, *held]), Job(settings, result.model).algorithm, source, former)
