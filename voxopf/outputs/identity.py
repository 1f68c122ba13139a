"""What decides a result's labels, so that a rerun knows its own, whoever saved it."""

import functools
from dataclasses import asdict, dataclass
from pathlib import Path

from voxopf.anatomy import network
from voxopf.io.tables import content_digest, digest
from voxopf.model import files, format3, shipped
from voxopf.model.fitted import FittedModel
from voxopf.model.methods import METHODS
from voxopf.options import Settings
from voxopf.outputs.privacy import location_of
from voxopf.products import warp
from voxopf.segment.inputs import Inputs
from voxopf.segment.record import Record
from voxopf.segment.segmentation import Segmentation

REVISION = 5
"""Raise this when a change to the code moves a map, unless a recipe or a shipped file does."""


@functools.cache
def _shipped() -> list[str | None]:
    return [content_digest(path) for path in (*sorted(shipped.FOLDER.iterdir()), warp.TEMPLATE)]


def described(
    settings: Settings, model: FittedModel | None, mask_kind: str, contrasts: tuple[str, ...]
) -> dict[str, object]:
    """The settings as a record has them. A model brings its own training."""
    values = asdict(settings)
    values |= values.pop("training") | (asdict(model.training) if model else {})
    return values | {
        "tissues": settings.tissues and [*settings.tissues],
        "convention": settings.tissue_convention,
        "mask": mask_kind,
        "contrasts": ",".join(contrasts) or None,
    }


@dataclass(frozen=True)
class Identity:
    """``settings`` leave out the extras. ``inputs`` are digests by role, or None for what was not a
    file. ``algorithm`` covers what voxopf brings."""

    settings: dict[str, object]
    inputs: dict[str, str | None]
    algorithm: str
    location: str | None

    @property
    def record(self) -> Record:
        return Record(
            fingerprint=digest([self.settings, self.inputs]),
            algorithm=self.algorithm,
            location=self.location,
            scan_digest=self.inputs["image"],
            inputs=self.inputs,
        )


@dataclass(frozen=True, eq=False)
class Job:
    """The settings and the model that many scans may share."""

    settings: Settings
    model: FittedModel | None

    def identify(self, inputs: Inputs) -> Identity:
        digests = inputs.digests | ({"model": files.digest(self.model)} if self.model else {})
        return self._identity(digests, inputs.mask_kind, inputs.contrasts, inputs.path)

    def _identity(
        self,
        digests: dict[str, str | None],
        mask: str,
        contrasts: tuple[str, ...],
        scan: Path | None,
    ) -> Identity:
        settings = described(self.settings, self.model, mask, contrasts)
        recipe = (self.model or METHODS[self.settings.training.method]).recipe
        network_id = network.current().id if self.settings.priors != "off" else None
        return Identity(
            {key: value for key, value in settings.items() if key not in self.settings.extras},
            digests,
            digest([REVISION, format3.describe_recipe(recipe), network_id, _shipped()]),
            location_of(scan) if scan else None,
        )


def identify(result: Segmentation, scan: Path | None) -> Identity:
    """The identity of the job that made it."""
    job = Job(result.uncorrected.plan.settings, result.model if "model" in result.digests else None)
    return job._identity(result.digests, result.mask_kind, result.given_contrasts, scan)
