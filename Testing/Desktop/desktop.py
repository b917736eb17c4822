"""Drives a panel in the running application as a user would."""

import sys
import tempfile
import time
import unittest
from pathlib import Path

import ctk
import numpy as np
import qt
import slicer

from OrganMotionLib.gui import labels, run_box

SCREENSHOTS = Path(__file__).resolve().parents[2] / "build" / "screenshots"
COMMAND = Path(__file__).resolve().parents[2] / ".venv" / "bin" / "organmotion"


def idle(seconds):
    loop = qt.QEventLoop()
    qt.QTimer.singleShot(round(1000 * seconds), loop.quit)
    loop.exec_()


class PanelTest(unittest.TestCase):
    module = ""
    tab = None  # for a module with several

    def setUp(self):
        slicer.mrmlScene.Clear()
        window = slicer.util.mainWindow()
        window.resize(1500, 940)
        slicer.util.setDataProbeVisible(False)
        slicer.util.setPythonConsoleVisible(False)
        slicer.util.selectModule(self.module)
        self.panel = slicer.util.getModuleWidget(self.module)
        if self.tab is not None:
            self.panel.tabs.currentIndex = self.tab
            self.panel = self.panel.pages[self.tab]
        self.ui = self.panel.ui
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        # Qt and VTK swallow what a slot raises; it must fail the test all the same.
        self.raised = []
        self.addCleanup(setattr, sys, "excepthook", sys.excepthook)
        sys.excepthook = lambda *error: (self.raised.append(error[1]), sys.__excepthook__(*error))
        idle(0.05)

    def use_page(self, page):
        self.panel, self.ui = page, page.ui

    def tearDown(self):
        self.wait()
        self.assertEqual(self.raised, [])

    def wait(self, limit=180):
        deadline = time.monotonic() + limit
        while self.panel.runner.is_working:
            self.assertLess(time.monotonic(), deadline, "the job did not end")
            idle(0.02)
        idle(0.02)

    def assert_cancel_is_quick(self, *, after):
        """The panel is free at once, the worker stops within a second, and the scene is as it was."""
        count = node_count()
        self.click(self.ui.apply, wait=False)
        idle(after)
        self.assertTrue(self.ui.progress.visible)
        started = time.monotonic()
        self.click(self.ui.cancel, wait=False)
        idle(0.1)
        self.assertTrue(self.ui.apply.enabled)
        self.wait()
        self.assertLess(time.monotonic() - started, 1)
        self.assertEqual(node_count(), count)

    def click(self, button, *, wait=True, choosing=None):
        """`choosing` is the file or folder to pick in the dialog that the button opens."""
        self.assertTrue(button.enabled, f"{button.objectName} is disabled: {self.ui.status.text}")
        timer = qt.QTimer()
        if choosing is not None:
            qt.QCoreApplication.setAttribute(qt.Qt.AA_DontUseNativeDialogs)
            timer.timeout.connect(lambda: self._choose(choosing))
            timer.start(50)
        button.click()
        timer.stop()
        if wait:
            self.wait()

    def _choose(self, paths):
        dialog = qt.QApplication.activeModalWidget()
        if dialog is not None and dialog.inherits("QFileDialog"):
            text = " ".join(f'"{path}"' for path in paths) if isinstance(paths, list) else str(paths)
            dialog.findChild("QLineEdit", "fileNameEdit").text = text
            qt.QDialog.done(dialog, qt.QDialog.Accepted)

    def run_job(self, button, **how):
        self.click(button, **how)
        self.assertEqual(self.ui.status.styleSheet, "", self.ui.status.text)
        idle(0.15)  # the views are laid out once more

    def choose(self, box, text):
        """An entry of a combo box."""
        box.currentIndex = row = box.findText(text)
        self.assertGreaterEqual(row, 0, text)
        box.activated(row)
        idle(0.25)

    def tick(self, box, node, state=qt.Qt.Checked):
        box.setCheckState(node, state)
        idle(0.05)

    def type_into(self, box, text):
        box.text, box.modified = text, True
        box.editingFinished()

    def confirm(self, button):
        """Clicks it, and then OK."""
        qt.QTimer.singleShot(100, lambda: qt.QApplication.activeModalWidget().button(qt.QMessageBox.Ok).click())
        self.run_job(button)

    def reopen_scene(self):
        path = str(self.folder / "saved.mrb")
        self.assertTrue(slicer.util.saveScene(path))
        slicer.mrmlScene.Clear()
        idle(0.05)
        slicer.util.loadScene(path)
        idle(0.2)

    def screenshot(self, name):
        narrow_the_dock()
        idle(0.3)
        slicer.util.forceRenderAllViews()
        SCREENSHOTS.mkdir(parents=True, exist_ok=True)
        ctk.ctkWidgetsUtils.grabWidget(slicer.util.mainWindow()).save(str(SCREENSHOTS / f"{name}.png"))

    def assert_panel_is_tidy(self):
        """With every section open it fits a 400-pixel dock, and each control has a tooltip."""
        sections = self.panel.form.findChildren(ctk.ctkCollapsibleButton)
        labels.say(self.ui.cautions, "A long caution." + " It goes on." * 20, labels.CAUTION_STYLE)
        folded = [section for section in sections if section.collapsed]
        for section in folded:
            section.collapsed = False
        idle(0.1)
        width = narrow_the_dock()
        cut_off = [
            label.objectName
            for label in self.panel.form.findChildren(qt.QLabel)
            if label.visible and label.wordWrap and label.height < label.heightForWidth(label.width)
        ]
        for section in folded:
            section.collapsed = True
        self.panel.refresh()
        self.assertLessEqual(width, 400)
        self.assertEqual(cut_off, [])
        kinds = ("QPushButton", "QCheckBox", "QComboBox", "QAbstractSpinBox", "QLineEdit", "qMRMLNodeComboBox")
        forms = Path(slicer.util.modulePath(self.module)).parent.glob("Resources/UI/*.ui")
        named = "".join(form.read_text(encoding="utf-8") for form in [*forms, Path(run_box.FORM)])
        controls = {name: each for name, each in vars(self.ui).items() if f'name="{name}"' in named}
        bare = [name for name, each in controls.items() if any(map(each.inherits, kinds)) and not each.toolTip]
        self.assertEqual(bare, [])


def narrow_the_dock():
    """To 400 pixels, if the panel lets it. Returns its width."""
    dock = slicer.util.findChild(slicer.util.mainWindow(), "PanelDockWidget")
    slicer.util.mainWindow().resizeDocks([dock], [400], qt.Qt.Horizontal)
    idle(0.1)
    return dock.width


def click_in(view, point, button="Left"):
    """At a place in the patient, through the view's own handling of the mouse."""
    widget = slicer.app.layoutManager().sliceWidget(view)
    to_ras, mouse = np.reshape(widget.mrmlSliceNode().GetXYToRAS().GetData(), (4, 4)), widget.sliceView().interactor()
    mouse.SetEventInformation(*np.linalg.solve(to_ras, [*point, 1])[:2].round().astype(int).tolist())
    for event in ("MouseMoveEvent", f"{button}ButtonPressEvent", f"{button}ButtonReleaseEvent"):
        mouse.InvokeEvent(event)


def shown_in(view):
    return slicer.app.layoutManager().sliceWidget(view).sliceLogic().GetBackgroundLayer().GetVolumeNode()


def node_count():
    return slicer.mrmlScene.GetNumberOfNodes()
