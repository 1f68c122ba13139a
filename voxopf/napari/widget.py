"""The dock widget: segment, paint, undo, train and save."""

import threading
from collections.abc import Callable
from pathlib import Path

import napari
import numpy as np
from napari.layers import Image, Labels
from napari.qt.threading import create_worker
from napari.utils import DirectLabelColormap, notifications
from qtpy import QtWidgets as qt
from qtpy.QtCore import QTimer, Signal

from voxopf.core.errors import Cancelled, Occupied, VoxopfError, one_line
from voxopf.core.parallel import Runner, cores
from voxopf.labels import schemes
from voxopf.napari import layers, session
from voxopf.napari.session import BRUSHES, Session
from voxopf.options import Settings

_PAUSE_MS = 120
"""Strokes are applied once they have not changed for this long."""


class SegmentWidget(qt.QWidget):
    """The plugin's panel. It runs one task at a time, off the main thread."""

    _progressed = Signal(str, int, int)

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__()
        self.viewer, self.busy, self.brushes = napari_viewer, False, dict(BRUSHES)
        self.session: Session | None = None
        self.tissues: Labels | None = None
        self.strokes: Labels | None = None
        self.overlays: dict[str, Labels] = {}
        self._applied: np.ndarray = np.zeros(0)
        self._cancel = threading.Event()
        self._timer = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._timer.timeout.connect(self._apply_strokes)
        self._progressed.connect(self._show_progress)
        self._build()
        for event in (self.viewer.layers.events.inserted, self.viewer.layers.events.removed):
            event.connect(self._refresh)
        self._refresh()

    def _build(self) -> None:
        self.image, self.convention, self.brush = qt.QComboBox(), qt.QComboBox(), qt.QComboBox()
        self.convention.addItems(Settings.declarations()["convention"].choices)
        self.products = {name: qt.QCheckBox(name) for name in session.options_with_overlays()}
        self.brush.addItems(self.brushes)
        self.brush.currentTextChanged.connect(self._choose_brush)
        self.new_class = qt.QLineEdit(placeholderText="Name, then Enter")
        self.new_class.returnPressed.connect(lambda: self.add_class(self.new_class.text()))
        self.progress = qt.QProgressBar(visible=False)
        self.summary = qt.QPlainTextEdit(readOnly=True, minimumHeight=200)
        actions: dict[str, Callable[[], object]] = {
            "Segment": self.segment,
            "Cancel": self._cancel.set,
            "Undo stroke": self.undo,
            "Train on strokes": self.train,
            "Save…": self._ask_for_folder,
            "Save model…": self._ask_for_model_file,
        }
        self.buttons = {text: qt.QPushButton(text) for text in actions}
        for text, action in actions.items():
            self.buttons[text].clicked.connect(lambda _=False, action=action: action())
        form, (segment, cancel, *others) = qt.QFormLayout(self), self.buttons.values()
        form.addRow("Image", self.image)
        form.addRow("Convention", self.convention)
        for widget in (*self.products.values(), segment, self.progress, cancel):
            form.addRow(widget)
        form.addRow("Paint", self.brush)
        form.addRow("New class", self.new_class)
        for widget in (*others, self.summary):
            form.addRow(widget)

    def _refresh(self, _: object = None) -> None:
        """List the image layers, and enable what can be done now."""
        chosen = self.image.currentData()
        images = [x for x in self.viewer.layers if isinstance(x, Image)]
        self.image.clear()
        for layer in images:
            self.image.addItem(layer.name, layer)
        self.image.setCurrentIndex(images.index(chosen) if chosen in images else len(images) - 1)
        ready = {"Segment": bool(images) and not self.busy, "Cancel": self.busy}
        for text, button in self.buttons.items():
            button.setEnabled(ready.get(text, self.session is not None and not self.busy))
        self.progress.setVisible(self.busy)

    def _show_progress(self, stage: str, done: int, total: int) -> None:
        self.progress.setRange(0, max(total, 1))
        self.progress.setValue(done)
        self.progress.setFormat(stage)

    def _run(self, work: Callable[[], object], then: Callable[..., None]) -> None:
        def guarded() -> list[object]:
            """Return the result or error in a list, as the worker raises a bare returned error."""
            try:
                return [work()]
            except Exception as error:  # ended() shows the error as one line.
                return [error]

        def ended(returned: list[object]) -> None:
            self.busy, (outcome,) = False, returned
            if isinstance(outcome, Cancelled):
                notifications.show_info("voxopf: cancelled")
            elif isinstance(outcome, Exception):
                notifications.show_error(one_line(outcome))
            else:
                then(outcome)
            self._refresh()
            self._timer.start()  # The user may have painted while the task ran.

        self.busy = True
        self._cancel.clear()
        self._show_progress("Working", 0, 1)
        self._refresh()
        create_worker(guarded, _connect={"returned": ended})

    def segment(self) -> None:
        layer = self.image.currentData()
        ticked = {n: b.isChecked() for n, b in self.products.items()}
        settings = Settings.of(ticked | {"convention": self.convention.currentText()})
        runner = Runner(cores(), None, self._progressed.emit, self._cancel)

        def begin(new: Session) -> None:
            # Strokes on the same scan are the user's work, so a new segmentation keeps them.
            same = (
                self.strokes is not None
                and self.strokes in self.viewer.layers
                and self.strokes.metadata["over"] is layer
            )
            for shown in (self.tissues, *self.overlays.values()):
                if shown in self.viewer.layers:
                    self.viewer.layers.remove(shown)
            place, blank = layers.placement(layer), np.zeros(new.labels.shape, np.uint8)
            self.tissues = self.viewer.add_labels(
                blank.copy(), name="tissues", opacity=0.45, **place
            )
            self.overlays = {
                name: self.viewer.add_labels(blank.copy(), name=name, opacity=0.45, **place)
                for name in new.overlays
            }
            self.tissues.editable, self.session, self._applied = False, new, blank.copy()
            if not same:
                options = {"name": "strokes", "opacity": 1, "metadata": {"over": layer}}
                self.strokes = self.viewer.add_labels(blank, **options, **place)
                self.strokes.brush_size = 3
                for event in (self.strokes.events.paint, self.strokes.events.set_data):
                    event.connect(lambda _: self._timer.start())
            self.viewer.layers.move(self.viewer.layers.index(self.strokes), len(self.viewer.layers))
            self._choose_brush(self.brush.currentText())
            self._show(new)

        self._run(lambda: Session(layers.scan_of(layer), settings, runner), begin)

    def add_class(self, name: str) -> None:
        name = schemes.class_name(name)
        try:
            session.check_class_name(name)
        except VoxopfError as error:
            return notifications.show_error(str(error))
        if name not in self.brushes:
            self.brushes[name] = len(self.brushes)
            self.brush.addItem(name)
        self.brush.setCurrentText(name)
        self.new_class.clear()

    def _choose_brush(self, name: str) -> None:
        if self.strokes is not None and self.strokes in self.viewer.layers:
            self.strokes.colormap = _colours(self.brushes)
            self.viewer.layers.selection.active = self.strokes
            self.strokes.selected_label, self.strokes.mode = self.brushes[name], "paint"

    @property
    def is_up_to_date(self) -> bool:
        return self.strokes is None or np.array_equal(self.strokes.data, self._applied)

    def _with_strokes(self, step: Callable[[Session, np.ndarray, dict[str, int]], Session]) -> None:
        assert self.session and self.strokes is not None
        current = self.session
        brushes = dict(self.brushes)
        self._applied = np.array(self.strokes.data)
        self._run(lambda: step(current, self._applied, brushes), self._show)

    def _apply_strokes(self) -> None:
        if not self.busy and not self.is_up_to_date:
            self._with_strokes(Session.correct)

    def train(self) -> None:
        self._with_strokes(Session.train)

    def undo(self) -> None:
        if self.strokes is not None:
            self.strokes.undo()
            self._timer.start()

    def _show(self, current: Session) -> None:
        assert self.tissues is not None
        maps = [(self.tissues, (current.labels, current.result.classes))]
        maps += [(self.overlays[name], overlay) for name, overlay in current.overlays.items()]
        for layer, (values, codes) in maps:
            layer.data, layer.colormap, layer.editable = values, _colours(codes), False
        self.summary.setPlainText(session.describe(current.result))

    def save(self, folder: Path, overwrite: bool = False) -> None:
        """Save the result and strokes, and ask the user before replacing another result."""
        current, strokes, brushes = self.session, self.strokes, dict(self.brushes)
        assert current and strokes is not None
        painted = np.array(strokes.data)

        def write() -> Path | None:
            try:
                return current.correct(painted, brushes).save(folder, overwrite)
            except Occupied:
                return None

        def written(path: Path | None) -> None:
            question = f"{folder} holds another result for this scan. Replace it?"
            if path:
                notifications.show_info(f"Saved {path}")
            elif (
                qt.QMessageBox.question(self, "voxopf", question)
                == qt.QMessageBox.StandardButton.Yes
            ):
                self.save(folder, overwrite=True)

        self._run(write, written)

    def save_model(self, path: Path) -> None:
        current = self.session
        assert current
        self._run(
            lambda: current.result.model.save(path),
            lambda _: notifications.show_info(f"Saved {path}"),
        )

    def _ask_for_folder(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(self, "Save the result into"):
            self.save(Path(folder))

    def _ask_for_model_file(self) -> None:
        if path := qt.QFileDialog.getSaveFileName(self, "Save the model", "model.npz", "*.npz")[0]:
            self.save_model(Path(path))


def _colours(codes: dict[str, int]) -> DirectLabelColormap:
    by_name = schemes.colours(name for name in codes if name != "not brain") | {
        "not brain": "white"
    }
    colours: dict = {code: by_name[name] for name, code in codes.items()}
    return DirectLabelColormap(color_dict={None: "grey", 0: "transparent", **colours})


def open_viewer(scan: Path | None) -> tuple["napari.Viewer", SegmentWidget]:
    images = layers.read(scan) if scan else []
    viewer = napari.Viewer(title="voxopf")
    for values, options, _ in images:
        viewer.add_image(values, **options)
    return viewer, viewer.window.add_plugin_dock_widget("voxopf", "Brain tissues")[1]
