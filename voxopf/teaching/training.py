"""This module trains a model of any target. The command line and Python both come through here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from voxopf.core.errors import UsageError
from voxopf.model.fitted import FittedModel
from voxopf.options import TARGETS, Settings, Training, flag
from voxopf.segment import learning
from voxopf.segment.inputs import Inputs
from voxopf.segment.resources import Resources
from voxopf.teaching import lesions, regions


def settings_for(values: Mapping[str, Any]) -> tuple[str, Settings]:
    """Return the target and the settings among a command's flags or a function's arguments."""
    target = values["target"] or TARGETS[0]
    if target not in TARGETS:
        raise UsageError(f"target cannot be {target!r}; use {', '.join(TARGETS)}")
    settings = Settings.of(values)
    if target == "tissues":
        return target, settings
    given = vars(settings) | vars(settings.training)
    for name in ("method", "classifier", "kernel", "tissues"):
        if given[name] != getattr(Training if name != "tissues" else Settings, name):
            raise UsageError(f"{flag(name)} is only for --target tissues; leave it out")
    if settings.priors == "off":
        raise UsageError(f"--target {target} needs anatomy; leave out --priors off")
    if target == "lesions" and (values["zero_label"] or settings.training.label_scheme):
        raise UsageError("--target lesions takes masks; leave out --zero-label and --label-scheme")
    zero_label = values["zero_label"] or "background"
    return target, replace(settings, training=replace(settings.training, zero_label=zero_label))


def train_model(
    target: str, subjects: Sequence[Inputs], settings: Settings, resources: Resources
) -> FittedModel:
    """Return a model that is trained on the ``subjects``, each with its labels as ``train``."""
    if target == "tissues":
        return learning.train_model(subjects, settings, resources)
    if any(inputs.mask_kind == "truth" for inputs in subjects):
        raise UsageError("--mask truth is only for --target tissues; give the mask as a file")
    return (regions if target == "regions" else lesions).train_model(subjects, settings, resources)
