"""This module records what decides a result's labels, so that a rerun recognises its result."""

import functools
from collections.abc import Container
from dataclasses import asdict, dataclass

from voxopf.anatomy import network
from voxopf.io.tables import content_digest, digest
from voxopf.model import files, recipe_json, shipped
from voxopf.model.fitted import FittedModel
from voxopf.model.methods import METHODS
from voxopf.options import Settings, flag
from voxopf.results.record import Record
from voxopf.segment.inputs import Inputs

REVISION = 6
"""Raise this when a code change alters a map, unless a recipe or a shipped file changes too."""
_NAMES = {"image": "scan", "lesion_model": "--model of lesions"}


@functools.cache
def _shipped() -> list[str | None]:
    return [content_digest(path) for path in sorted(shipped.FOLDER.iterdir())]


@dataclass(frozen=True, eq=False)
class Job:
    """A job holds the settings, the ``model`` of tissues and that of lesions."""

    settings: Settings
    model: FittedModel | None = None
    lesion_model: FittedModel | None = None

    def identify(self, inputs: Inputs) -> Record:
        """Return the part of a record that says what the scan is labelled from."""
        settings, model = self.settings, self.model
        values = settings.plain | {"bids_order": settings.bids_order} | settings.extras
        values |= asdict(model.training if model else settings.training)
        values |= {
            "tissues": settings.tissues and [*settings.tissues],
            "convention": settings.tissue_convention,
            "mask": inputs.mask_kind,
            "contrasts": ",".join(inputs.contrasts) or None,
        }
        recipe = (model or METHODS[settings.training.method]).recipe
        network_id = network.current().id if settings.priors != "off" else None
        models = {"model": model, "lesion_model": self.lesion_model}
        return Record(
            settings=values,
            inputs=inputs.digests | {role: files.digest(m) for role, m in models.items() if m},
            algorithm=digest(
                [REVISION, recipe_json.describe_recipe(recipe), network_id, _shipped()]
            ),
        )


def find_difference(earlier: Record, asked: Record, extras: Container[str]) -> str | None:
    """Return how an earlier result differs from what is asked now, as far as the records tell.

    The settings named in ``extras`` only add files. Edits need not be given again.
    """
    has_labels = bool({"train", "edits"} & asked["inputs"].keys())
    for name, value in asked["settings"].items():
        made = earlier["settings"].get(name, value)
        if made != value and name not in extras and (has_labels or name != "label_scheme"):
            if made is None or made is False:
                return f"made without {flag(name)}"
            return f"made with {flag(name)} {made}".removesuffix(" True")
    then, now = earlier["inputs"], asked["inputs"]
    for role in sorted({*then, *now}):
        name = _NAMES.get(role) or flag(role.rstrip("0123456789"))
        if role not in then:
            return f"made without {name}"
        if role not in now and role != "edits":
            return f"made with {name}"
        if len({then[role], now.get(role)} - {None}) > 1:
            return f"made with another {name}"
    return None


def are_inputs_known(earlier: Record, asked: Record) -> bool:
    """Return whether both records have a digest of every input that is given now."""
    return all(own and earlier["inputs"][role] for role, own in asked["inputs"].items())
