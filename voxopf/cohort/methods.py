"""``methods.md``: a paragraph for a paper on how a folder's results were made."""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from voxopf.cohort.mixing import mixing
from voxopf.io.contrasts import FLAIR
from voxopf.io.tables import as_markdown
from voxopf.products import catalogue
from voxopf.results import measures
from voxopf.results.record import Record

_REFERENCES = {
    "Billot et al., 2023": "Billot B, Greve DN, Puonti O, et al. (2023). SynthSeg: Segmentation of "
    "brain MRI scans of any contrast and resolution without retraining. Medical Image Analysis 86.",
    "Breiman, 2001": "Breiman L (2001). Random forests. Machine Learning 45.",
    "Cortes and Vapnik, 1995": "Cortes C, Vapnik V (1995). Support-vector networks. Machine "
    "Learning 20.",
    "Falcão et al., 2004": "Falcão AX, Stolfi J, Lotufo RA (2004). The image foresting transform: "
    "theory, algorithms, and applications. IEEE Transactions on Pattern Analysis and Machine "
    "Intelligence 26.",
    "Li et al., 2016": "Li X, Morgan PS, Ashburner J, Smith J, Rorden C (2016). The first step for "
    "neuroimaging data analysis: DICOM to NIfTI conversion. Journal of Neuroscience Methods 264.",
    "Papa et al., 2007": "Papa JP, Falcão AX, Miranda PAV, Suzuki CTN, Mascarenhas NDA (2007). "
    "Design of robust pattern classifiers based on optimum-path forests. Proceedings of the 8th "
    "International Symposium on Mathematical Morphology.",
    "Smith et al., 2002": "Smith SM, Zhang Y, Jenkinson M, et al. (2002). Accurate, robust, and "
    "automated longitudinal and cross-sectional brain change analysis. NeuroImage 17.",
}
"""Each reference is keyed by the citation that the text uses for it."""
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
"""Each of these sentences is written if a record has its key."""


def _join_names(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _sentences(record: Record) -> Iterator[str]:
    settings, inputs = record["settings"], record["inputs"]
    contrasts = _join_names(record["contrasts"]).replace("unnamed", "MR")
    yield f"The {contrasts} scans were segmented with voxopf {measures.VERSION.value(record)}."
    if len(record.get("channels", ())) > 1:
        yield "Further contrasts were aligned rigidly with the first."
    if FLAIR in {*record["contrasts"]} - {*record["tissue_contrasts"]}:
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
        f"Voxels were classified into {_join_names([*map(as_markdown, record['classified'])])} by "
        f"{_CLASSIFIERS[str(settings['classifier'])]}{trained}. Its features "
        f"were {_FEATURES[str(settings['method'])]}."
    )
    convention = record["convention"]
    yield f'{_CONVENTIONS[convention]} (the convention "{convention}").'
    every = catalogue.products(record["products"])
    made = [product for product in every if product.name in record["products"]]
    for product in catalogue.with_their_needs(made):
        yield product.method if isinstance(product.method, str) else product.method(record)
    if "exclude" in inputs:
        yield "A given mask was left out of all fits and tissues."
    yield from (f"{sentence}." for key, sentence in _OF_SOME.items() if record.get(key))
    if painted := [name for name in record["volumes_ml"] if name not in record["classified"]]:
        yield f"The strokes alone drew {_join_names([*map(as_markdown, painted)])}."


def _merge_sentences(ways: Sequence[Sequence[str]]) -> list[str]:
    """Return each sentence once, placed after the one that it follows where it first occurs."""
    merged: list[str] = []
    for sentences in ways:
        place = 0
        for sentence in sentences:
            if sentence not in merged:
                merged.insert(place, sentence)
            place = merged.index(sentence) + 1
    return merged


def text(records: Sequence[Record], further: Sequence[str] = ()) -> str:
    """Return methods.md for finished results. A sentence true of only some says of how many."""
    ways = [re.split(r"(?<=[^\\]\.) +", " ".join(_sentences(record)).strip()) for record in records]
    counts = Counter(sentence for way in ways for sentence in {*way})
    paragraph = " ".join(
        s if counts[s] == len(ways) else f"{s[:-1]}, in {counts[s]} of the {len(ways)} scans."
        for s in _merge_sentences(ways)
    )
    parts = ["# Methods", "This says what was run. You may copy it into a paper, and change it."]
    parts += [
        *(f"**{html.escape(sentence, quote=False)}**" for sentence in mixing(records).sentences),
        paragraph,
    ]
    parts += further
    every = catalogue.products(catalogue.keys_in(*records))
    papers = _REFERENCES | {k: v for p in every for k, v in p.references.items()}
    cited = [f"- {paper}" for key, paper in sorted(papers.items()) if key in " ".join(parts)]
    return "\n\n".join([*parts, "## References", "\n".join(cited)]) + "\n\n"
