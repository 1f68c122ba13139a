"""The plugin in a real napari. ``make test-napari`` runs this on a virtual screen."""

import os
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import content, save, voxels
from scipy.spatial.transform import Rotation

import voxopf

if not os.environ.get("VOXOPF_TEST_NAPARI"):
    pytest.skip("run by make test-napari", allow_module_level=True)

import napari
from napari.utils.notifications import notification_manager

from voxopf.napari.widget import open_viewer

TILT = nib.affines.from_matvec(Rotation.from_rotvec([12, 5, -8], degrees=True).as_matrix())


@pytest.fixture
def opened(qtbot, cli, human):
    """An oblique, anisotropic scan that is stored in another axis order."""
    image = nib.Nifti1Image(human.values, TILT @ human.affine @ np.diag([0.95, 1, 1.1, 1]))
    nib.save(image.as_reoriented([[1, -1], [2, 1], [0, 1]]), "T1.nii.gz")
    viewer, widget = open_viewer(Path("T1.nii.gz"))

    def settle():
        qtbot.waitUntil(lambda: not widget.busy and widget.is_up_to_date, timeout=120_000)

    yield viewer, widget, settle
    settle()
    viewer.close()


def in_line(viewer):
    corners = [
        [layer.data_to_world(c) for c in (*np.eye(3), np.zeros(3))] for layer in viewer.layers
    ]
    return (
        np.allclose(corners, corners[0]) and len({layer.data.shape for layer in viewer.layers}) == 1
    )


def test_segment_paint_undo_and_save(opened, cli, human):
    viewer, widget, settle = opened
    widget.buttons["Segment"].click()
    assert widget.busy and widget.buttons["Cancel"].isEnabled()
    settle()
    before = widget.tissues.data.copy()
    assert in_line(viewer) and "GM: " in widget.summary.toPlainText()
    assert (before == human.labels.T[:, ::-1]).mean() > 0.98
    thalamus = (voxels(human.result.structures) == 10).T[:, ::-1]
    centre = np.argwhere(thalamus).mean(axis=0)
    widget.add_class("<b>thalamus")
    for _ in range(2):
        widget.strokes.paint(centre, widget.strokes.selected_label)
        settle()
        assert (widget.tissues.data[thalamus] == 4).mean() > 0.6
        assert "<b>thalamus: " in widget.summary.toPlainText()
        widget.save(Path("saved"), overwrite=True)
        settle()
        widget.buttons["Undo stroke"].click()
        settle()
        assert np.array_equal(widget.tissues.data, before)
    cli("segment", "T1.nii.gz", "--edits", "saved/T1_desc-edits_dseg.nii.gz", "-o", "command")
    for name in ("T1_dseg.nii.gz", "T1_mask.nii.gz", "T1_dseg.tsv"):
        assert content(f"saved/{name}") == content(f"command/{name}")


def test_a_products_label_map_is_a_layer_that_follows_the_strokes(opened):
    viewer, widget, settle = opened
    widget.products["structures"].setChecked(True)
    widget.segment()
    settle()
    layer = viewer.layers["structures"]
    assert in_line(viewer) and np.array_equal(layer.data > 0, widget.tissues.data > 0)
    voxel = tuple(np.argwhere(layer.data)[5000])
    widget.strokes.paint(voxel, 255)
    settle()
    assert layer.data[voxel] == 0 and "Intracranial volume: " in widget.summary.toPlainText()


def test_training_on_strokes(opened, human):
    _, widget, settle = opened
    widget.segment()
    settle()
    strokes = np.zeros_like(human.truth)
    strokes[::6, :, 66] = human.truth[::6, :, 66]
    widget.strokes.data = strokes.T[:, ::-1].copy()
    settle()
    widget.buttons["Train on strokes"].click()
    settle()
    widget.save_model(Path("model.npz"))
    settle()
    assert voxopf.load_model("model.npz").learning_curve
    assert (widget.tissues.data == human.truth.T[:, ::-1])[widget.tissues.data > 0].mean() > 0.8


@pytest.mark.filterwarnings("ignore:Non-orthogonal slicing")
def test_a_layer_from_elsewhere_cancelling_and_errors(opened, human, monkeypatch):
    viewer, widget, settle = opened
    told = []
    monkeypatch.setattr(notification_manager, "dispatch", lambda note: told.append(note.message))
    viewer.layers.clear()
    viewer.add_image(np.ones((9, 9, 9)), name="flat")
    widget.segment()
    settle()
    assert told == ["flat: the image is constant; give a T1 scan"]
    viewer.layers.clear()
    viewer.add_image(human.values.copy(), affine=TILT @ human.affine)
    widget.segment()
    widget.buttons["Cancel"].click()
    settle()
    assert "cancelled" in told[-1] and len(viewer.layers) == 1
    widget.segment()
    settle()
    assert in_line(viewer) and np.array_equal(widget.tissues.data, human.labels)


def test_the_reader_and_the_command(scan, cli, qtbot, monkeypatch):
    monkeypatch.setattr(napari, "run", lambda: None)
    cli("view", scan.path)
    viewer = napari.current_viewer()
    viewer.open(save("other.nii", scan.head, scan.affine), plugin="voxopf")
    assert [layer.name for layer in viewer.layers] == ["brain", "other"] and in_line(viewer)
    viewer.close()
