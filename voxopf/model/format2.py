"""Model format 2, of voxopf 0.2 and 0.3. It knew one network, and its classes by number."""

from voxopf.model import format3
from voxopf.model.archive import Archive, Json, require
from voxopf.model.fitted import FittedModel

_NETWORK = "c6acd5e4ae34"
_CLASSES = (
    *("outside", "csf", "cortex", "white_matter", "lateral_ventricle", "third_ventricle"),
    *("fourth_ventricle", "cerebellar_cortex", "cerebellar_white_matter", "brainstem", "thalamus"),
    *("caudate", "putamen", "pallidum", "hippocampus", "amygdala", "accumbens"),
    *("ventral_diencephalon", "lesion"),
)


def read(archive: Archive) -> FittedModel:
    stored = archive.meta["recipe"]
    recipe = stored | {"features": [*map(_by_name, stored["features"])]}
    network = _NETWORK if stored["survey"]["version"] > 1 else None
    meta = archive.meta | {"recipe": recipe, "network": network}
    return format3.read(Archive(meta, archive.arrays))


def _by_name(feature: Json) -> Json:
    if feature["name"] != "structure_chances":
        return feature
    groups: dict[int, list[str]] = {}
    for name, number in zip(_CLASSES, feature["groups"], strict=True):
        groups.setdefault(number, []).append(name)
    require({*groups} == {*range(len(groups))}, "groups")
    named = ["+".join(groups[number]) for number in sorted(groups)]
    return {"name": "structure_probabilities", "groups": named}
