"""The warp's tables in docs/accuracy.md: ``python scripts/registration.py [SECTION ...]``.

``syn`` and ``smriprep`` need ANTsPy (see ``peers.py``), and take minutes and hours.
"""

import functools
import itertools
import logging
import warnings

import common
import nibabel as nib
import numpy as np
from common import DATA, PEERS, VOXOPF, WORK, heading, overlap, row, voxels
from real import HEADS, head, load, miccai

import voxopf
from voxopf.geometry.transforms import cell_centres
from voxopf.products import warp
from voxopf.register.jacobians import determinants
from voxopf.survey import alignment

PEOPLE = (1000, 1001, 1002, 1003, 1006, 1019)
"""The warp's constants were chosen with the first five in view."""
OTHERS = (1007, 1119, 1125)
DEEP = (31, 32, 35, 36, 37, 38, 39, 40, 41, 47, 48, 51, 52, 55, 56, 57, 58, 59, 60)
T1 = DATA / "template/tpl-MNI152NLin2009cAsym_res-01_desc-brain_T1w.nii.gz"


def registered(scan):
    return voxopf.segment_volume(scan, space="mni", structures=True, pve=True, convention="anatomy")


def field_of(result, key=warp.TO_TEMPLATE):
    return warp.read_field(result._maps[key])


def pairs_dice(maps):
    """The mean over all pairs and labels: of the cortex, and of the deep structures."""
    maps, scores = [labels.astype(np.uint8).ravel() for labels in maps], []
    sizes = [np.bincount(labels, minlength=256) for labels in maps]
    for a, b in itertools.combinations(range(len(maps)), 2):
        shared = np.bincount(maps[a][maps[a] == maps[b]], minlength=256)
        with np.errstate(invalid="ignore"):
            scores.append(2 * shared / (sizes[a] + sizes[b]))
    return np.nanmean(np.array(scores)[:, 100:208]), np.nanmean(np.array(scores)[:, DEEP])


def least_jacobian(field):
    volumes = determinants(field(cell_centres(field.lattice.affine, field.lattice.shape)))[
        1:-1, 1:-1, 1:-1
    ]
    return volumes.min() / field.lattice.size**3


def accuracy():
    moved, figures = {}, []
    for number in (*PEOPLE, *OTHERS):
        result = registered(miccai(number))
        moved[number] = voxels(result.to_template(miccai(number, "manual")))
        own = voxels(result.structures)
        back = voxels(result.from_template(result.to_template(result.structures)))
        there_and_back = np.mean(
            [overlap(own == c, back == c) for c in np.unique(own)[1:] if c != 77]
        )
        modulated_ml = voxels(result.modulated["GM"]).sum(dtype=float) * 1.5**3 / 1000
        excess = abs(modulated_ml / result.info["pve_volumes_ml"]["GM"] - 1)
        least = min(least_jacobian(field_of(result, key)) for key in warp.PRODUCT.maps)
        figures.append((least, 100 * excess, there_and_back, result.info["template_fit"]))
    heading("Pairs' Dice", "Cortex", "Deep")
    row("Four who were not in view, two of them old", *pairs_dice([*moved.values()][5:]))
    heading("Over the nine", "Least", "Most")
    titles = ("Jacobian", "Modulated GM's error (%)", "There and back", "Fit")
    for title, values in zip(titles, np.transpose(figures), strict=True):
        row(title, float(values.min()), float(values.max()))


def by_ants(tool, people=PEOPLE):
    """Each person's labels in the template, and its seconds and CPU seconds. Both are kept."""
    for number in people:
        scan, labels = (DATA / f"miccai2012/{number}_{kind}.nii.gz" for kind in ("T1w", "manual"))
        out, seconds = (WORK / f"{tool}_{number}{ending}" for ending in (".nii.gz", ".txt"))
        if not seconds.exists():
            printed = common.process([*PEERS, tool, scan, out, T1, labels])[2]
            seconds.write_text(printed.splitlines()[-1])
        yield voxels(out), np.loadtxt(seconds)


def both_ways(tool, people):
    """Our pairs' Dice, that of ANTs, and its median seconds and CPU seconds."""
    theirs, seconds = zip(*by_ants(tool, people), strict=True)
    ours = [voxels(registered(miccai(n)).to_template(miccai(n, "manual"))) for n in people]
    return pairs_dice(ours), pairs_dice(theirs), np.median(seconds, axis=0)


def syn():
    ours, theirs, (seconds, _) = both_ways("syn", PEOPLE)
    command = [*VOXOPF, "segment", "--space", "mni", "-o", WORK / "space", "--overwrite"]
    own = np.median(
        [common.process([*command, DATA / f"miccai2012/{n}_T1w.nii.gz"])[0] for n in PEOPLE]
    )
    heading("Six young people", "Cortex", "Deep", "Seconds", "Ratio")
    row("ANTs' default SyN, registering alone", *theirs, f"{seconds:.0f}", "")
    row("voxopf, the whole command", *ours, f"{own:.1f}", f"{seconds / own:.1f} times as fast")


def smriprep():
    ours, theirs, (_, cpu) = both_ways("smriprep", PEOPLE[:2])
    heading("Two of them", "Cortex", "Deep")
    row(f"ANTs as sMRIPrep sets it, in {cpu / 60:.0f} CPU minutes a scan", *theirs)
    row("voxopf", *ours)


@functools.cache
def template_points():
    """In its GM and WM."""
    codes, affine = warp.template()
    return nib.affines.apply_affine(affine, np.argwhere((codes > 0) & (codes != 24))[::23])


def contrasts():
    sets = {
        "A clinical T2, 3 mm": ("clinical/T1W", "clinical/T2W"),
        "A clinical FLAIR": ("clinical/T1W", "clinical/FLAIR"),
        "A FLAIR at 1 mm, few lesions": ("ms/ms07_T1", "ms/ms07_FLAIR"),
        "A FLAIR at 1 mm, many lesions": ("ms/ms19_T1", "ms/ms19_FLAIR"),
    }
    heading("From the T1's warp (mm)", "Median", "95th percentile")
    for title, names in sets.items():
        t1, other = (registered(load(f"{name}.nii.gz")) for name in names)
        move = alignment.align(t1._segmentation.survey, other._segmentation.survey)[0]
        expected = nib.affines.apply_affine(move, field_of(t1)(template_points()))
        apart = np.linalg.norm(field_of(other)(template_points()) - expected, axis=1)
        row(title, *(f"{mm:.1f}" for mm in np.percentile(apart, [50, 95])))


def gaps():
    """How far the warp of a damaged scan lies from the whole one's."""
    found = {}
    for name in HEADS[:2]:
        values, affine = head(name)
        whole = registered((values, affine))
        x, y, z = np.nonzero(voxels(whole.labels))
        points = field_of(whole)(template_points())
        at = np.rint(nib.affines.apply_affine(np.linalg.inv(affine), points)).astype(int)
        i, j, k = np.ogrid[tuple(map(slice, values.shape))]
        ball = np.sqrt((i - x.mean() - 35) ** 2 + (j - y.mean()) ** 2 + (k - z.mean() - 25) ** 2)
        top, brain = z.max() - 30, values * (voxels(whole.labels) > 0)
        cases = {
            "The top 30 mm out of view": (k >= top, values[..., :top], None),
            "A stripped hemisphere": (i > x.mean(), brain * (i <= x.mean()), None),
            "A ball of 30 mm radius excluded": (ball < 30, values, (ball < 30).astype("u1")),
        }
        for title, (gap, scan, exclude) in cases.items():
            result = voxopf.segment_volume(scan, affine, exclude=exclude, space="mni")
            apart = np.linalg.norm(field_of(result)(template_points()) - points, axis=1)
            inside = np.broadcast_to(gap, values.shape)[*at.T]
            found.setdefault(title, []).append([np.median(apart[w]) for w in (~inside, inside)])
    heading("From the whole head's warp (median mm)", "Where it is seen", "In the gap")
    for title, cases in found.items():
        row(title, *(f"{mm:.1f}" for mm in np.max(cases, axis=0)))


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore", voxopf.VoxopfWarning)
    common.run([accuracy, contrasts, gaps, syn, smriprep])
