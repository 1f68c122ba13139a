"""Make the template that voxopf ships: ``python scripts/make_template.py T1``.

T1 is the stripped T1 of MNI152NLin2009cAsym at 1 mm. Only its structures, as voxopf labels them,
are kept. Run this again when the network changes, and then ``train_shipped.py``.
"""

import sys

import nibabel as nib
import numpy as np

import voxopf
from voxopf.geometry import boxes
from voxopf.products.warp import TEMPLATE

if __name__ == "__main__":
    image = voxopf.segment_volume(sys.argv[1], structures=True).structures
    image = nib.as_closest_canonical(image)
    codes = np.pad(np.asarray(image.dataobj), 1)  # Its edges are to be empty.
    box = boxes.grow(boxes.around(codes > 0), 1)
    affine = image.affine @ nib.affines.from_matvec(np.eye(3), boxes.corner(box) - 1)
    np.savez_compressed(TEMPLATE, codes=codes[box], affine=affine)
