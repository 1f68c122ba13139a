"""Which of a scan's channels have a say in its tissues."""

from voxopf.core.errors import log
from voxopf.io.contrasts import FLAIR, T1W
from voxopf.model.fitted import FittedModel
from voxopf.segment import checks
from voxopf.survey.findings import Survey


def for_tissues(survey: Survey, model: FittedModel | None, is_trained_here: bool) -> Survey:
    """Return the survey with only the channels that the tissues' forest reads.

    A forest that is trained on labels reads all the channels that it was trained on. Otherwise a
    FLAIR beside a T1 only finds lesions: it hardly tells GM from WM, and it would shift the volumes
    of just those people who have one. A second image of one contrast has no say either.
    """
    names = [contrast.name for contrast in survey.contrasts]
    if is_trained_here or (model and len(names) == len(model.recipe.channels)):
        return survey
    kept = [0]
    for number, name in enumerate(names[1:], 1):
        if name == FLAIR and (names[0] == T1W or model):
            continue
        if name in names[:number] and not model:
            title = survey.scan.channels[number].title
            log.info("%s: is a second %s, so it has no say in the tissues", title, name)
        else:
            kept.append(number)
    if model and len(kept) != len(model.recipe.channels):
        raise checks.wrong_channels(survey.scan, model.recipe)
    return survey.with_channels(kept)
