"""Scenes opened by another Slicer, which has shown no panel yet."""

import json
import subprocess
import unittest
from pathlib import Path

import qt
import slicer

import on_screen
from desktop import COMMAND, PanelTest, idle
from OrganMotionLib.scene.results import results_at

HERE = Path(__file__).resolve().parent
MODULES = [str(path.parent) for path in HERE.parents[1].glob("*/CMakeLists.txt")]


def after_restart(scene):
    arguments = ["--testing", "--no-splash", "--additional-module-paths", *MODULES, "--python-script"]
    done = subprocess.run(
        [slicer.app.launcherExecutableFilePath, *arguments, HERE / "on_screen.py"],
        env=slicer.util.startupEnvironment() | {"ORGANMOTION_SCENE": str(scene)},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert "ON SCREEN" in done.stdout and "Traceback" not in done.stdout + done.stderr, done.stdout + done.stderr
    return json.loads(done.stdout.partition("ON SCREEN")[2].splitlines()[0])


class Restart(PanelTest):
    module, maxDiff = "CBCTSorting", None

    def run_sample(self, page, button="sample", **settings):
        self.use_page(on_screen.open_page(page))
        self.run_job(getattr(self.ui, button))
        for name, value in settings.items():
            getattr(self.ui, name).value = value
        self.run_job(self.ui.apply)

    def save_as_files(self):
        """File, Save, and Save again: Slicer's default, a file for each node."""

        def press_save():
            if dialog := qt.QApplication.activeModalWidget():
                timer.stop()
                dialog.findChild("QDialogButtonBox").button(qt.QDialogButtonBox.Save).click()

        slicer.app.ioManager().defaultSceneFileType = "MRML Scene (.mrml)"
        slicer.mrmlScene.SetRootDirectory(str(self.folder))
        slicer.mrmlScene.SetURL(str(scene := self.folder / "scene.mrml"))
        timer = qt.QTimer()
        timer.timeout.connect(press_save)
        timer.start(200)
        self.assertTrue(slicer.app.ioManager().openSaveDataDialog())
        return scene

    def test_every_panel_comes_back_from_loose_files_and_from_a_bundle(self):
        self.run_sample("gating", "sample_cine", bins=6)
        self.run_sample("echo", "sample_heart", slow_motion=3)
        self.run_sample("cbct", spacing=6, bins=4)
        on_screen.open_page("lung").logic.cache = None
        self.run_sample("lung", spacing=8, regions=3)
        self.run_sample("fetal", weeks=25)
        before = on_screen.on_screen()
        self.assertEqual(after_restart(self.save_as_files()), before)
        self.assertTrue(slicer.util.saveScene(str(bundle := self.folder / "scene.mrb")))
        self.assertEqual(after_restart(bundle), before)

    def test_panels_saved_by_each_release_apply_again(self):
        for scene in sorted(HERE.parent.glob("Stored/*/panels.mrb")):
            slicer.mrmlScene.Clear()
            slicer.util.loadScene(str(scene))
            for page in ("echo", "cbct", "lung", "fetal"):
                self.use_page(on_screen.open_page(page))
                idle(0.1)
                facts, node = self.ui.facts.text, self.panel.results.node
                self.run_job(self.ui.apply)
                if page == "fetal":  # later releases fit differently
                    volume = results_at(node).summary["volume_ml"]
                    self.assertAlmostEqual(self.panel.results.summary["volume_ml"], volume, delta=0.03 * volume)
                else:
                    self.assertEqual(self.ui.facts.text[:12], facts[:12])
                self.assertTrue(results_at(node).kept and node is not self.panel.results.node)
                self.choose(self.ui.runs, results_at(node).label)
                self.assertEqual(self.ui.facts.text, facts)

    @unittest.skipUnless(COMMAND.exists(), "needs `make demo` for the command line")
    def test_panels_take_over_the_command_lines_scenes(self):
        subprocess.run([COMMAND, "demo", "--out", self.folder], env=slicer.util.startupEnvironment(), check=True)
        for workflow, page, fact in (
            ("sweep", "gating", "Coverage per bin"),
            ("echo", "echo", "Heart rate"),
            ("cbct", "cbct", "Largest gap"),
            ("parcellate", "lung", "Motion by region"),
            ("fetal-volume", "fetal", "90% interval"),
        ):
            with self.subTest(workflow):
                seen = after_restart(self.folder / workflow / "scene.mrb")
                options = json.loads((self.folder / workflow / "summary.json").read_text())["options"]
                self.assertIn(fact, seen[page]["facts"])
                self.assertEqual(seen[page]["options"] | options, seen[page]["options"])
                self.assertTrue(seen[page]["can_export"] and seen["views"]["Red"][0] and seen["views"]["chart"])
                self.assertEqual(seen[page]["can_apply"], page != "lung")  # its subjects are left out
