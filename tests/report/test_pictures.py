import nibabel as nib
import numpy as np
import pytest
from helpers import voxels

import voxopf


def test_the_overlay_has_true_proportions_and_left_on_the_left(procedural):
    lopsided = procedural.values[:, :, ::2] * (np.arange(60) < 36)[:, None, None]
    image = nib.Nifti1Image(lopsided, procedural.affine @ np.diag([1, 1, 2, 1]))
    result = voxopf.segment_volume(image.as_reoriented([[0, -1], [1, 1], [2, 1]]), mask="nonzero")
    coronal = result.plot().axes[1]
    shown = coronal.images[0]
    assert (list(shown.get_extent()), coronal.get_aspect()) == ([0, 180, 0, 180], 1)
    assert shown.get_array()[:, :30].sum() > 3 * shown.get_array()[:, 30:].sum()
    assert [t.get_text() for t in sorted(coronal.texts, key=lambda t: t.get_position())] == [
        "L",
        "R",
    ]
    assert "data:image/png" in result._repr_html_()


def test_the_other_plots_draw(scan):
    result = voxopf.segment_volume(scan.path, train=scan.truth, truth=scan.truth, z1=500)
    curve = result.model.plot_learning_curve()
    assert curve.axes[0].lines[0].get_ydata().tolist() == result.model.learning_curve
    wrong = voxels(result.labels) != scan.truth
    marked = ~result.plot_errors().axes[0].images[1].get_array().mask.T
    assert marked.any() and any(np.array_equal(marked, plane) for plane in np.moveaxis(wrong, 2, 0))
    samples, rings = result.model.plot_features().axes[0].collections
    assert 0 < len(rings.get_offsets()) < len(samples.get_offsets()) <= 500
    assert {*map(tuple, rings.get_offsets())} <= {*map(tuple, samples.get_offsets())}


def test_planes_cross_at_a_point_in_world_space(scan):
    result = voxopf.segment_volume(nib.load(scan.path).as_reoriented([[1, -1], [0, 1], [2, 1]]))
    axial, coronal, sagittal = result.plot(
        at=nib.affines.apply_affine(scan.affine, (20, 41, 33))
    ).axes
    shown = [axes.images[0].get_array().T for axes in (axial, coronal, sagittal)]
    assert all(
        map(np.array_equal, shown, (scan.values[..., 33], scan.values[:, 41], scan.values[20]))
    )
    with pytest.raises(voxopf.VoxopfError, match="outside the scan"):
        result.plot(at=(0, 0, 500))
