"""``methods.md``: a paragraph for a paper on how a folder's results were made."""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from voxopf.cohort.mixing import mixing
from voxopf.io.contrasts import FLAIR
from voxopf.io.schemes import TISSUES
from voxopf.options import Settings
from voxopf.products import catalogue
from voxopf.products.making import with_their_needs
from voxopf.products.product import Product
from voxopf.segment import figures
from voxopf.segment.record import Record

REFERENCES = {
    "Billot et al., 2023": "Billot B, Greve DN, Puonti O, et al. (2023). SynthSeg: Segmentation of "
    "brain MRI scans of any contrast and resolution without retraining. Medical Image Analysis 86.",
    "Breiman, 2001": "Breiman L (2001). Random forests. Machine Learning 45.",
    "Cortes and Vapnik, 1995": "Cortes C, Vapnik V (1995). Support-vector networks. Machine "
    "Learning 20.",
    "Dahnke et al., 2013": "Dahnke R, Yotter RA, Gaser C (2013). Cortical thickness and central "
    "surface estimation. NeuroImage 65.",
    "Falcão et al., 2004": "Falcão AX, Stolfi J, Lotufo RA (2004). The image foresting transform: "
    "theory, algorithms, and applications. IEEE Transactions on Pattern Analysis and Machine "
    "Intelligence 26.",
    "Fonov et al., 2009": "Fonov VS, Evans AC, McKinstry RC, Almli CR, Collins DL (2009). Unbiased "
    "nonlinear average age-appropriate brain templates from birth to adulthood. NeuroImage 47.",
    "Fonov et al., 2011": "Fonov V, Evans AC, Botteron K, et al. (2011). Unbiased average "
    "age-appropriate atlases for pediatric studies. NeuroImage 54.",
    "Good et al., 2001": "Good CD, Johnsrude IS, Ashburner J, et al. (2001). A voxel-based "
    "morphometric study of ageing in 465 normal adult human brains. NeuroImage 14.",
    "Klein and Tourville, 2012": "Klein A, Tourville J (2012). 101 labeled brain images and a "
    "consistent human cortical labeling protocol. Frontiers in Neuroscience 6.",
    "Lesjak et al., 2018": "Lesjak Ž, Galimzianova A, Koren A, et al. (2018). A novel public MR "
    "image dataset of multiple sclerosis patients with lesion segmentations based on multi-rater "
    "consensus. Neuroinformatics 16.",
    "Li et al., 2016": "Li X, Morgan PS, Ashburner J, Smith J, Rorden C (2016). The first step for "
    "neuroimaging data analysis: DICOM to NIfTI conversion. Journal of Neuroscience Methods 264.",
    "Papa et al., 2007": "Papa JP, Falcão AX, Miranda PAV, Suzuki CTN, Mascarenhas NDA (2007). "
    "Design of robust pattern classifiers based on optimum-path forests. Proceedings of the 8th "
    "International Symposium on Mathematical Morphology.",
    "Vercauteren et al., 2009": "Vercauteren T, Pennec X, Perchant A, Ayache N (2009). "
    "Diffeomorphic demons: efficient non-parametric image registration. NeuroImage 45.",
}
"""By how the text cites them."""
_CLASSIFIERS = {
    "opf": "an optimum-path forest (Papa et al., 2007)",
    "svm": "a support vector machine (Cortes and Vapnik, 1995)",
    "forest": "a random forest (Breiman, 2001)",
}
_FEATURES = {
    "paper": "each voxel's raw intensity and the least and greatest of its neighbours'",
    "standard": "intensities that were corrected for bias and denoised",
    "context": "corrected intensities and each voxel's surroundings, which a small neural "
    "network, trained on the same labels, mapped to the coordinates that were classified",
}
_MASKS = {
    "extract": "The brain was extracted from the whole head.",
    "nonzero": "The brain was taken to be the scan's non-zero voxels.",
    "feathered": "The brain was taken to be the stripped scan, without its soft edge.",
    "file": "The brain mask was given.",
    "truth": "The brain mask was taken from the reference labels.",
    "none": "No brain mask was used.",
}
_CONVENTIONS = {
    "appearance": "For the tissues' volumes, each voxel was given the tissue that it looks like",
    "anatomy": "Tissues were labelled as experts do, with the deep nuclei wholly grey matter",
    "trained": "The classes were drawn as in the labels that the classifier was trained on",
}
_OF_SOME = {
    "icv_ml": "The intracranial volume was taken from the network's output",
    "from_dicom": "DICOM series were converted with dcm2niix (Li et al., 2016)",
    "edits": "Errors were corrected with painted strokes, which spread by the image foresting "
    "transform (Falcão et al., 2004)",
}
"""By the key that a record then has."""


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _as_text(name: str) -> str:
    """Return a user's name for a class so that Markdown shows it as it is."""
    escaped = re.sub(r"[\\`*_\[\]()#!|~$.:@]", r"\\\g<0>", " ".join(name.split()))
    return html.escape(escaped, quote=False)


def _classified(record: Record) -> list[str]:
    """Return the classifier's classes. Before 0.5 a record did not set painted ones apart."""
    has_own_classes = {"train", "model"} & {*record.get("inputs", ["model"])}
    return record.get("classified") or [*(record["volumes_ml"] if has_own_classes else TISSUES)]


def _was_made(product: Product, record: Record) -> bool:
    if product.always_measured:
        return product.figures[0].key in record
    is_possible = (
        record.get("priors") == "on" or not Settings.declarations()[product.option].needs_anatomy
    )
    return is_possible and bool(record["settings"].get(product.option))


def _sentences(record: Record) -> Iterator[str]:
    settings, inputs = record["settings"], record.get("inputs", {})
    contrasts = _listed(record.get("contrasts", ["MR"]))
    yield f"The {contrasts} scans were segmented with voxopf {figures.VERSION.value(record)}."
    if len(record.get("channels", ())) > 1:
        yield "Further contrasts were aligned rigidly with the first."
    if FLAIR in {*record.get("contrasts", ())} - {*record.get("tissue_contrasts", [FLAIR])}:
        yield "The FLAIR had no say in the tissues."
    if record.get("priors") == "on":
        yield (
            "The brain's structures were located by voxopf's convolutional network, which was "
            "trained on synthetic scans in the manner of SynthSeg (Billot et al., 2023)."
        )
    yield _MASKS[record["mask"]]
    labels = "labels drawn on each scan" if "train" in inputs else "a simulation of each scan"
    trained = ", from a model file" if "model" in inputs else f", trained on {labels}"
    yield (
        f"Voxels were classified into {_listed([*map(_as_text, _classified(record))])} by "
        f"{_CLASSIFIERS[str(settings['classifier'])]}{trained if inputs else ''}. Its features "
        f"were {_FEATURES[str(settings['method'])]}."
    )
    convention = figures.CONVENTION.value(record)
    if "convention" not in record and convention == "appearance" and {"train", "model"} & {*inputs}:
        convention = "trained"
    yield f'{_CONVENTIONS[convention]} (the convention "{convention}").'
    made = [product for product in catalogue.PRODUCTS if _was_made(product, record)]
    for product in with_their_needs(made):
        yield product.method if isinstance(product.method, str) else product.method(record)
    if "exclude" in inputs:
        yield "A given mask was left out of all fits and tissues."
    yield from (f"{sentence}." for key, sentence in _OF_SOME.items() if record.get(key))
    if painted := [name for name in record["volumes_ml"] if name not in _classified(record)]:
        yield f"The strokes alone drew {_listed([*map(_as_text, painted)])}."


def _merged(ways: Sequence[Sequence[str]]) -> list[str]:
    """Each sentence once, after the one that it follows where it first comes."""
    merged: list[str] = []
    for sentences in ways:
        place = 0
        for sentence in sentences:
            if sentence not in merged:
                merged.insert(place, sentence)
            place = merged.index(sentence) + 1
    return merged


def text(records: Sequence[Record]) -> str:
    """One paragraph for these finished results. What holds for only some says for how many."""
    ways = [re.split(r"(?<=[^\\]\.) +", " ".join(_sentences(record)).strip()) for record in records]
    counts = Counter(sentence for way in ways for sentence in {*way})
    paragraph = " ".join(
        s if counts[s] == len(ways) else f"{s[:-1]}, in {counts[s]} of the {len(ways)} scans."
        for s in _merged(ways)
    )
    parts = ["# Methods", "This says what was run. You may copy it into a paper, and change it."]
    parts += [*(f"**{sentence}**" for sentence in mixing(records).sentences), paragraph]
    cited = [f"- {paper}" for key, paper in REFERENCES.items() if key in " ".join(parts)]
    return "\n\n".join([*parts, "## References", "\n".join(cited)]) + "\n\n"
