"""Segment with another tool: ``python peers.py atropos|dipy|deepbet|deepbet+atropos T1 OUT``.
Or register: ``python peers.py syn|smriprep T1 OUT TEMPLATE LABELS``, which warps the labels to OUT.
Or fuse atlases: ``python peers.py fusion T1 OUT SCAN LABELS [SCAN LABELS ...]``.

The benchmarks run this file as a process, so the peers may live in an environment of their own
(``pip install antspyx dipy deepbet``). All get the non-zero voxels as their mask, and N4 first.
Only ``syn`` takes the scan as it is.
"""

import sys
import tempfile
import time

import numpy as np


def main(tool: str, source: str, target: str) -> None:
    if tool.startswith("deepbet"):
        from deepbet import run_bet

        run_bet([source], [target], no_gpu=True)
        source = target
    if tool != "deepbet":
        segment(tool, source, target)


def segment(tool: str, source: str, target: str) -> None:
    import ants

    image = ants.image_read(source)
    if image.dimension == 4:
        image = ants.slice_image(image, axis=3, idx=0)
    mask = image.new_image_like((image.numpy() != 0).astype(np.float32))
    corrected = ants.n4_bias_field_correction(image, mask=mask)
    if tool.endswith("atropos"):
        found = ants.atropos(a=corrected, x=mask, i="kmeans[3]", m="[0.2,1x1x1]", c="[5,0]")
        labels = found["segmentation"]
    else:
        from dipy.segment.tissue import TissueClassifierHMRF

        inside = mask.numpy()
        _, classes, _ = TissueClassifierHMRF(verbose=False).classify(
            corrected.numpy() * inside, 3, 0.1, max_iter=10
        )
        labels = image.new_image_like((classes * inside).astype(np.float32))
    ants.image_write(labels, target)


def register(tool: str, source: str, target: str, template: str, labels: str) -> None:
    """Prints the seconds of the registration alone, and of its CPU time, on standard error."""
    import ants

    fixed, moving = ants.image_read(template), ants.image_read(source)
    start, cpu = time.perf_counter(), time.process_time()
    if tool == "syn":
        transforms = ants.registration(fixed, moving, "SyN")["fwdtransforms"]
    else:
        transforms = as_smriprep(template, ants.n4_bias_field_correction(moving))
    print(time.perf_counter() - start, time.process_time() - cpu, file=sys.stderr)
    moved = ants.apply_transforms(fixed, ants.image_read(labels), transforms, "nearestNeighbor")
    ants.image_write(moved, target)


def as_smriprep(fixed: str, image: object) -> list[str]:
    """With the settings of NiWorkflows' t1w-mni_registration_precise_000.json."""
    import ants
    from ants.internal import get_lib_fn

    out = tempfile.mkdtemp() + "/"
    ants.image_write(image, moving := f"{out}moving.nii")
    pair = f"{fixed},{moving},1"
    linear = f"-m Mattes[{pair},56,Regular,0.25] -c [100x100,1e-6,20] -f 2x1"
    command = (
        f"-d 3 --float 1 -u 1 -w [0.005,0.995] -z 1 -o {out} -r [{pair}] "
        f"-t Rigid[0.05] {linear} -s 2x1vox -t Affine[0.08] {linear} -s 1x0vox "
        f"-t SyN[0.1,3,0] -m CC[{pair},4,None,1] -c [100x70x50x20,1e-6,10] -f 8x4x2x1 -s 3x2x1x0vox"
    )
    get_lib_fn("antsRegistration")(command.split())
    return [f"{out}1Warp.nii.gz", f"{out}0GenericAffine.mat"]


def fuse(tool: str, source: str, target: str, *files: str) -> None:
    """Register each atlas with the default SyN, and fuse them with a search of one voxel."""
    import ants

    fixed, scans, labels = ants.image_read(source), [], []
    mask = fixed.new_image_like((fixed.numpy() != 0).astype(np.float32))
    cropped = ants.crop_image(fixed, mask)
    for scan, own in zip(map(ants.image_read, files[::2]), files[1::2], strict=True):
        found = ants.registration(cropped, scan, "SyN")
        scans.append(found["warpedmovout"])
        drawn, transforms = ants.image_read(own), found["fwdtransforms"]
        labels.append(ants.apply_transforms(cropped, drawn, transforms, "nearestNeighbor"))
    fused = ants.joint_label_fusion(
        cropped, ants.crop_image(mask, mask), scans, label_list=labels, rad=[2] * 3, r_search=1
    )
    ants.image_write(ants.decrop_image(fused["segmentation"], 0 * fixed), target)


if __name__ == "__main__":
    {"syn": register, "smriprep": register, "fusion": fuse}.get(sys.argv[1], main)(*sys.argv[1:])
