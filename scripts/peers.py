"""Segment with another tool: ``python peers.py atropos|dipy|deepbet|deepbet+atropos T1 OUT``.

The benchmarks run this file as a process, so the peers may live in an environment of their own
(``pip install antspyx dipy deepbet``). All get the non-zero voxels as their mask, and N4 first.
"""

import sys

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


if __name__ == "__main__":
    main(*sys.argv[1:])
