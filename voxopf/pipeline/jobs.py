"""This module opens the files that a job's options name, and gives each file to what it is for."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from voxopf.core.errors import UsageError
from voxopf.io import names
from voxopf.model import files
from voxopf.model.fitted import FittedModel
from voxopf.options import TARGETS, Settings, flag
from voxopf.pipeline.routing import route_to_regions
from voxopf.products import catalogue
from voxopf.products.region_maps import in_bids
from voxopf.products.regions import regions_of
from voxopf.segment.identity import Job
from voxopf.segment.inputs import Inputs

_RESERVED = ("tissues", "structures", "parcels")
_LONGEST_STEM = 100


def open_job(settings: Settings) -> Job:
    """Return the job that the settings describe. A file that cannot be used is refused here."""
    models = {stem: _open_model(source) for stem, source in (settings.model or {}).items()}
    single: dict[str, FittedModel] = {}
    for model in (model for model in models.values() if model.target != "regions"):
        if model.target not in TARGETS:
            raise UsageError(
                f"--model cannot be a model of {model.target}; give one from 'voxopf train'"
            )
        if single.setdefault(model.target, model) is not model:
            raise UsageError(f"--model is given two models of {model.target}; choose one")
    sources = {option: getattr(settings, option) or {} for option in catalogue.families()}
    sources["model"] = {stem: model for stem, model in models.items() if model.target == "regions"}
    by_key = {
        f"{option}:{stem}": one for option, own in sources.items() for stem, one in own.items()
    }
    settings = replace(settings, **dict.fromkeys(sources))  # type: ignore[arg-type]
    return Job(_with_files(settings, by_key), single.get("tissues"), single.get("lesions"))


def _open_model(source: Any) -> FittedModel:
    if isinstance(source, str | os.PathLike):
        return files.load(Path(source).expanduser())
    if not isinstance(model := getattr(source, "_fitted", source), FittedModel):
        raise UsageError(f"model cannot be {source!r}; give a model or its file")
    return model


def _with_files(settings: Settings, sources: Mapping[str, Any]) -> Settings:
    """Return the settings with these files opened. Their stems go into the names of outputs."""
    taken = {stem: stem for stem in _RESERVED}
    for key in dict.fromkeys([*(k for k in settings.given or () if k.count(":") == 1), *sources]):
        option, _, stem = key.partition(":")
        names.check_name(stem)
        if ":" in stem or len(os.fsencode(stem)) > _LONGEST_STEM:
            raise UsageError(
                f"{flag(option)}: the name '{stem}' is too long or has a colon; rename it"
            )
        if (other := taken.get(plain := in_bids(stem).lower())) is not None:
            raise UsageError(
                f"{flag(option)}: '{stem}' would share its outputs with '{other}'; rename it"
            )
        taken[plain] = stem
    families = catalogue.families()
    return settings.with_inputs(
        {key: families[key.partition(":")[0]].open(source) for key, source in sources.items()}
    )


def for_scan(job: Job, inputs: Inputs) -> tuple[Job, Inputs]:
    """Return the job with one scan's own files for products, and the inputs that are left.

    A truth or edits that hold a model's regions go to those, and not to the tissues.
    """
    settings = _with_files(job.settings, inputs.for_products)
    given = (settings.given or {}).items()
    tables = {
        key: regions_of(own.value) for key, own in given if isinstance(own.value, FittedModel)
    }
    schemes = {"truth": settings.truth_scheme, "edits": settings.training.label_scheme}
    for role, scheme in schemes.items():
        source = getattr(inputs, role)
        if source is not None and (routed := route_to_regions(role, source, scheme, tables)):
            settings, inputs = settings.with_inputs(routed), replace(inputs, **{role: None})  # type: ignore[arg-type]
            if role == "truth" and inputs.mask_kind == "truth":
                raise UsageError(
                    "--mask truth needs a truth of tissues; give the regions as --mask"
                )
    return replace(job, settings=settings), inputs
