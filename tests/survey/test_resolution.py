"""The resolution is measured from the image, whatever the header says."""

from pathlib import Path

import nibabel as nib
import nibabel.processing
import numpy as np
import pytest
from helpers import rows, save, voxels
from scipy import ndimage

import voxopf

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("acquired", [(2, 2, 2), (1.5, 1.5, 4.5)])
@pytest.mark.parametrize("order", [1, 3])
def test_a_coarse_scan_gets_no_thickness_from_being_resampled(acquired, order):
    image = voxopf.make_phantom(anatomy="human", voxel_size=acquired, noise=2)[0]
    floats = nib.Nifti1Image(voxels(image).astype("f4"), image.affine)
    fine = nibabel.processing.resample_to_output(floats, 1.5, order=order)
    result = voxopf.segment_volume(fine, parcels=True)
    assert result.info["thickness_mm"] is None and "resolution" in result.info["thickness_missing"]
    assert result.qc["resolution_mm"] > 0.9 * max(acquired)
    assert {"blurred", "thick_slices"} & {*result.qc["flags"]}


def test_a_folder_gives_each_scans_resolution_and_flags_a_mixture(human, scan, cli):
    save("in/a.nii", human.values, human.affine)
    save("in/b.nii", human.values[::-1], human.affine)
    save("in/coarse.nii", scan.head, scan.affine)
    save("in/smooth.nii", ndimage.gaussian_filter(human.values, 1), human.affine)
    cli("segment", "in", "-o", "out", "--report")
    a, b, coarse, smooth = rows("out/summary.tsv")
    assert (a["voxel_mm"], coarse["voxel_mm"]) == ("2 x 2 x 2", "3 x 3 x 3")
    assert float(smooth["resolution_mm"]) > float(a["resolution_mm"]) * 1.2
    assert "mixed_voxel_sizes" in coarse["qc_flags"] and "mixed_voxel_sizes" not in b["qc_flags"]
    assert "mix resolutions" in Path("out/methods.md").read_text("utf-8")


def test_volumes_on_a_sheared_grid_come_from_its_determinant(human):
    tilt, shear = np.radians(20), np.eye(4)
    shear[1:3, 2] = np.sin(tilt), np.cos(tilt)
    with pytest.warns(voxopf.VoxopfWarning, match="sheared"):
        result = voxopf.segment_volume(human.values, human.affine @ shear)
    assert result.icv_ml == pytest.approx(human.result.icv_ml * np.cos(tilt), rel=0.015)
    grey = (voxels(result.labels) == 2).sum() * 0.008 * np.cos(tilt)
    assert result.volumes_ml["GM"] == pytest.approx(grey, rel=1e-4)
