"""The real scans' tables in docs/accuracy.md: ``python scripts/real.py [SECTION ...]``.

Dice is printed as GM / WM. Scans are read in RAS order, as are their references.
"""

import functools
import logging
import statistics
import warnings

import artefacts as art
import common
import damage
import nibabel as nib
import nibabel.processing
import numpy as np
from common import DATA, HEAD, heading, overlap, row, thresholds, voxels
from scipy import ndimage

import voxopf
from voxopf.anatomy.structures import StructureNamer
from voxopf.geometry import boxes
from voxopf.labels import freesurfer
from voxopf.products.fmri_masks import BBR_WM, DEEP_WM, VENTRICLES

HEADS = ("aomic1", "mprage01", "mprage02", "mprage09")
MICCAI = (1000, 1001, 1002, 1003, 1006, 1007, 1019, 1023, 1039, 1119, 1125)
RESCANS = ((1003, 1023), (1019, 1039))
PAIRED = ("Lateral-Ventricle", "Cerebellum-Cortex", "Cerebellum-White-Matter", "Thalamus")
PAIRED += ("Caudate", "Putamen", "Pallidum", "Hippocampus", "Amygdala")


def load(path):
    image = nib.as_closest_canonical(nib.squeeze_image(nib.load(DATA / path)))
    return np.asarray(image.dataobj, np.float32), image.affine


def head(name):
    return load(f"heads/{name}_T1w.mgz" if name != "ext2" else "heads/T1_head_ext2.nii.gz")


def miccai(number, kind="T1w"):
    return load(f"miccai2012/{number}_{kind}.nii.gz")


def reference(scan):
    """Its codes, and its tissues in FAST's codes."""
    if scan in HEADS:
        codes, tissues = load(f"heads/{scan}_aseg.mgz")[0], freesurfer.TISSUE_CODES
    else:
        codes, tissues = miccai(scan, "manual")[0], freesurfer.NEUROMORPHOMETRICS_TISSUES
    return codes, 2 * np.isin(codes, tissues["GM"]) + 3 * np.isin(codes, tissues["WM"])


def image_of(scan):
    return head(scan) if scan in HEADS else miccai(scan)


@functools.cache
def by_anatomy(scan):
    return voxopf.segment_volume(image_of(scan), convention="anatomy", structures=True, masks=True)


def dice(found, truth):
    return common.dice(found, truth)[1:]


def network_alone(result):
    survey = result._segmentation.survey
    tissues = StructureNamer(survey.anatomy).likeliest_tissues(boxes.whole(survey.scan.grid.shape))
    return tissues * voxels(result.mask)


def tissues():
    def scores(scan):
        result, truth, image = by_anatomy(scan), reference(scan)[1], image_of(scan)
        found = {
            "Network and forest, `--convention anatomy`": voxels(result.labels),
            "The same priors, with thresholds for the forest": thresholds(result),
            "The network alone": network_alone(result),
            "Network and forest, by default": voxels(voxopf.segment_volume(image).labels),
            "The forest alone, `--priors off`": voxels(
                voxopf.segment_volume(image, priors="off").labels
            ),
        }
        if scan in MICCAI:
            found["N4, then FSL FAST"] = miccai(scan, "fast")[0]
        return {title: dice(labels, truth) for title, labels in found.items()}

    sets = [[scores(scan) for scan in scans] for scans in (HEADS, MICCAI)]
    heading("GM / WM, no labels", "Four heads, against FreeSurfer", "MICCAI 2012, against experts")
    for title in sets[1][0]:
        row(
            title,
            *(np.mean([s[title] for s in found], 0) if title in found[0] else "" for found in sets),
        )
    missed = [(voxels(by_anatomy(s).mask)[reference(s)[1] > 0] == 0).mean() for s in HEADS]
    deep = [
        (
            voxels(by_anatomy(s).labels)[np.isin(reference(s)[0], (36, 37, 57, 58, 59, 60))] == 2
        ).mean()
        for s in MICCAI
    ]
    heading("Measure", "%")
    row("FreeSurfer's brain outside our mask, worst head", f"{100 * max(missed):.2f}")
    row("The experts' thalamus, caudate and putamen called GM", f"{100 * np.mean(deep):.1f}")


def structures():
    scores = [
        voxopf.evaluate(by_anatomy(n), miccai(n, "manual"), truth_scheme="neuromorphometrics")
        for n in MICCAI
    ]
    heading("MICCAI 2012", "Dice", "Volume against the experts' (%)", "Rescan (%)")
    every = []
    for title in (*PAIRED, "Brain-Stem"):
        names = [f"{side}-{title}" for side in ("Left", "Right")] if title in PAIRED else [title]
        every += (own := [s.dice[name] for s in scores for name in names])
        excess = [
            s.volumes_ml[name] / s.truth_volumes_ml[name] - 1 for s in scores for name in names
        ]
        pairs = [
            [by_anatomy(n).structures_ml[name] for n in pair] for pair in RESCANS for name in names
        ]
        row(title, np.mean(own), f"{100 * np.mean(excess):+.0f}", difference(pairs))
    row("Mean of the 19", np.mean(every), "", "")


def difference(pairs):
    return f"{100 * np.mean([2 * abs(a - b) / (a + b) for a, b in pairs]):.1f}"


def against_fast():
    ours = {n: np.array(list(voxopf.segment_volume(miccai(n)).volumes_ml.values())) for n in MICCAI}
    theirs = {n: np.bincount(miccai(n, "fast")[0].astype(int).ravel())[1:] / 1000 for n in MICCAI}
    heading(
        "MICCAI 2012, by default",
        "voxopf (mL)",
        "FAST (mL)",
        "Rescan, voxopf (%)",
        "Rescan, FAST (%)",
    )
    for t, tissue in enumerate(("CSF", "GM", "WM")):
        means = (f"{np.mean([v[t] for v in tool.values()]):.0f}" for tool in (ours, theirs))
        rescans = (
            difference([[tool[n][t] for n in pair] for pair in RESCANS]) for tool in (ours, theirs)
        )
        row(tissue, *means, *rescans)


def masks():
    heading(
        "Against FreeSurfer",
        "WM: purity",
        "mL",
        "Ventricles: purity",
        "mL",
        "Registration: pieces, holes",
    )
    for scan in HEADS:
        codes, cells = reference(scan)[0], []
        deep, fluid, white = (
            voxels(by_anatomy(scan)._image(k)) > 0 for k in (DEEP_WM, VENTRICLES, BBR_WM)
        )
        for mask, own in ((deep, freesurfer.TISSUE_CODES["WM"]), (fluid, (4, 43))):
            cells += [np.isin(codes[mask], own).mean(), f"{mask.sum() / 1000:.1f}"]
        row(scan, *cells, f"{ndimage.label(white)[1]}, {ndimage.label(~white)[1] - 1}")


def steadiness():
    def volumes(image):
        result = voxopf.segment_volume(image)
        return np.array([result.volumes_ml["GM"], result.volumes_ml["WM"], result.icv_ml or np.nan])

    scans = [head(name) for name in (*HEADS, "ext2")] + [load(HEAD.absolute())]
    clean = [volumes(scan) for scan in scans]
    heading("Worst change over six heads (%)", "GM", "WM", "ICV")
    for title, change in damage.STEADY.items():
        changes = [volumes(change(*scan)) / own - 1 for scan, own in zip(scans, clean, strict=True)]
        grey, white, icv = (f"{100 * worst:.1f}" for worst in np.nanmax(np.abs(changes), axis=0))
        without = np.isnan(changes).sum()
        row(title, grey, white, f"{icv}; none for {without}" if without else icv)


def flags():
    whole = [head(name) for name in (*HEADS, "ext2")]
    stripped = [miccai(n) for n in (1000, 1119, 1125)]
    heading("Scans flagged", "Flag", "Of 5 heads", "Of 3 stripped")
    for title, (change, flag) in damage.FLAGGED.items():
        changed = [change(*scan) for scan in whole]
        for values, affine in stripped:
            new, its_affine = change(values, affine)
            changed.append(
                (new * (values > 0) if flag in ("motion", "low_cnr") else new, its_affine)
            )
        raised = [flag in voxopf.segment_volume(scan).qc["flags"] for scan in changed]
        row(title, f"`{flag}`", sum(raised[:5]), sum(raised[5:]))


def odd():
    def outcome(image, clean):
        result = voxopf.segment_volume(image)
        change = np.abs(np.divide([*result.volumes_ml.values()], [*clean.volumes_ml.values()]) - 1)
        return (change < (0.2, 0.03, 0.03)).all(), result.qc["flags"], change[1:].max()

    found = {}
    for scan in [*map(head, (*HEADS, "mprage10", "ext2")), load(HEAD.absolute())]:
        whole = voxopf.segment_volume(scan)
        labels = voxels(whole.labels)
        stripped = voxopf.segment_volume(damage.stripped(*scan, labels))
        for changes, clean in ((damage.ODD, whole), (damage.ODD_STRIPPED, stripped)):
            for title, change in changes.items():
                found.setdefault(title, []).append(outcome(change(*scan, labels), clean))
    print_outcomes("Of seven heads", found)


def print_outcomes(heads, found):
    """Print a row for each change, from each head's steadiness, flags and change of volume."""
    heading(heads, "Steady", "Flagged", "Neither", "Its worst GM or WM (%)", "Usual flag")
    for title, outcomes in found.items():
        raised = [flag for _, flags, _ in outcomes for flag in flags]
        missed = [change for steady, flags, change in outcomes if not (steady or flags)]
        row(
            title,
            sum(steady for steady, _, _ in outcomes),
            sum(bool(flags) for _, flags, _ in outcomes),
            len(missed),
            f"{100 * max(missed):.1f}" if missed else "",
            f"`{statistics.mode(raised)}`" if raised else "",
        )


def with_its_labels(scan):
    """Return a head that artefacts can be put on, and its clean result."""
    clean = voxopf.segment_volume(scan, structures=True)
    return art.Head(*scan, voxels(clean.labels), voxels(clean.structures)), clean


def artefacts():
    def outcome(image, clean):
        result = voxopf.segment_volume(image)
        change = max(abs(result.volumes_ml[t] / clean.volumes_ml[t] - 1) for t in ("GM", "WM"))
        is_steady = change < 0.03 and (result.lesions_ml or 0) < clean.lesions_ml + 2
        return is_steady, result.qc["flags"], change

    found = {}
    for name in HEADS:
        scan, clean = with_its_labels(head(name))
        for title, change in art.ARTEFACTS.items():
            found.setdefault(title, []).append(outcome(change(scan), clean))
    print_outcomes("Of four heads", found)


def sound():
    sets = {
        "BrainWeb": "brainweb/t1*.nii.gz",
        "Whole heads": "heads/*T1w.mgz heads/*ext2.nii.gz",
        "MICCAI 2012": "miccai2012/*T1w*",
        "Mindboggle": "mindboggle/*T1w*",
        "IBSR": "ibsr/IBSR_??.nii.gz",
        "Old people's T1s": "elderly/*T1w*",
        "Old people's FLAIRs": "elderly/old*FLAIR*",
    }
    heading("As they came", "Scans", "Flags")
    for title, patterns in sets.items():
        scans = [scan for pattern in patterns.split() for scan in DATA.glob(pattern)]
        raised = [flag for scan in scans for flag in voxopf.segment_volume(scan).qc["flags"]]
        counts = (f"`{flag}` {raised.count(flag)}" for flag in dict.fromkeys(raised))
        row(title, len(scans), ", ".join(counts) or "none")


def clinical():
    names = ("T1W", "T2W", "FLAIR")
    t1, *others = (
        voxopf.segment_volume(DATA / f"clinical/{n}.nii.gz", convention="anatomy") for n in names
    )
    heading("One clinical visit", "Against the T1", "ICV (mL)")
    row("T1W", "", t1.icv_ml or "none: cut off")
    for name, result in zip(names[1:], others, strict=True):
        moved = nibabel.processing.resample_from_to(result.labels, t1.labels, order=0)
        row(name, dice(voxels(moved), voxels(t1.labels)), f"{result.icv_ml:.0f}")


def stroke_in(region, rng):
    """A line of up to 9 voxels in an axial slice, from one of the deeper voxels of a region."""
    depth = ndimage.distance_transform_edt(
        region[box := ndimage.find_objects(region.astype(int))[0]]
    )
    x, y, z = rng.choice(np.argwhere(depth >= 0.6 * depth.max())) + boxes.corner(box)
    line = np.zeros(region.shape, bool)
    line[x, y - 4 : y + 5, z] = True
    return line & region


def strokes():
    counts, claims, curves = (0, 1, 3, 10, 30), {"thalamus": [], "brainstem": []}, []
    for number in MICCAI[::2]:
        rng, (codes, truth) = np.random.default_rng(0), reference(number)
        start = voxopf.segment_volume(miccai(number))
        for name, parts in (("thalamus", (59, 60)), ("brainstem", (35,))):
            region, edits = np.isin(codes, parts), np.zeros(codes.shape, np.uint8)
            claims[name].append([])
            for count in range(1, 4):
                for part in parts:
                    edits[stroke_in(codes == part, rng)] = 4
                if count != 2:
                    claimed = voxels(start.refine(edits).labels) == 4
                    claims[name][-1] += [claimed[region].mean(), overlap(claimed, region)]
        edits, labels, curve = np.zeros(codes.shape, np.uint8), voxels(start.labels), []
        for count in range(counts[-1] + 1):
            curve += [dice(labels, truth)] * (count in counts)
            wrong = (labels != truth) & (truth > 0)
            thickest = ndimage.uniform_filter(wrong.astype("f4"), 5) * wrong * (edits == 0)
            x, y, z = np.unravel_index(thickest.argmax(), wrong.shape)
            line = np.s_[x, y - 4 : y + 5, z]
            edits[line] = np.where(truth[line] == truth[x, y, z], truth[line], edits[line])
            labels = voxels(start.refine(edits).labels)
        curves.append(curve)
    heading("Strokes on the largest errors", *counts)
    row("Dice against the experts", *np.mean(curves, axis=0))
    heading("A new class", "One stroke a side: claimed", "Dice", "Three: claimed", "Dice")
    for name, found in claims.items():
        row(name.capitalize(), *np.mean(found, axis=0))


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore", voxopf.VoxopfWarning)
    sections = [tissues, structures, against_fast, masks, clinical, steadiness, flags, odd, sound]
    common.run([*sections, artefacts, strokes])
