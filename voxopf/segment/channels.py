"""This module chooses the channels of a scan from which its tissues are classified."""

from voxopf.core.errors import log
from voxopf.io.contrasts import FLAIR, T1W
from voxopf.model.fitted import FittedModel
from voxopf.segment import checks
from voxopf.survey.findings import Survey

_WHOLE = 0.99
"""A T1 replaces a FLAIR as the first channel only if it covers this share of the brain."""


def for_tissues(survey: Survey, model: FittedModel | None, is_trained_here: bool) -> Survey:
    """Return the survey with only the channels that the tissues' forest reads.

    A forest that is trained on labels reads all the channels that it was trained on. Otherwise a
    FLAIR beside a T1 only finds lesions: it hardly tells GM from WM, and it would shift the volumes
    of just those people who have one. A second image of the same contrast is not used either.
    """
    names = [contrast.name for contrast in survey.contrasts]
    if is_trained_here or (model and len(names) == len(model.recipe.channels)):
        return survey
    whole_t1s = [
        n for n, c in enumerate(survey.contrasts) if c.name == T1W and c.share_seen > _WHOLE
    ]
    kept = whole_t1s[:1] if names[0] == FLAIR and whole_t1s else [0]
    for number, name in enumerate(names[1:], 1):
        if number in kept or (name == FLAIR and (T1W in names or model)):
            continue
        if name in names[:number] and not model:
            title = survey.scan.channels[number].title
            log.info("%s: is a second %s, so it has no say in the tissues", title, name)
        else:
            kept.append(number)
    if model and len(kept) != len(model.recipe.channels):
        raise checks.wrong_channels(survey.scan, model.recipe)
    return survey.with_channels(kept)
