"""Run by Slicer: each main job through its panel and through its logic, at the sample's size and at ten times it."""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import slicer

from CBCTSortingLib import methods as cbct
from CBCTSortingLib.scene.scans import add_scan
from FetalVolumePDMLib import methods as fetal
from FetalVolumePDMLib.scene.drawing import add_contours
from OrganMotionLib.gui import packages
from RespiratoryGatingLib import methods as ultrasound
from RespiratoryGatingLib.scene.recordings import add_recording

sys.path.append(str(Path(__file__).resolve().parents[1] / "Desktop"))


def recording(make, page, times):
    page.use([frames := add_recording(make(times).recording, "Frames")])
    return [frames]


def projections(page, times):
    page.binder.choose("projections", [scan := add_scan(cbct.phantom.scan(360 * times).scan, "Scan")])
    return [scan]


def torsos(page, times):
    page.logic.cache, subjects = None, page.logic.sample_job(5 / np.cbrt(times)).run().subjects[:2]
    page.binder.choose("subjects", subjects)
    return [subjects]


def contours(page, times):
    loops = fetal.protocol.draw_scheme(fetal.phantom.liver(0, 24), 2, np.random.default_rng(0))
    page.binder.choose("contours", nodes := add_contours([fetal.sections.resample(loop, 30 * times) for loop in loops]))
    return [nodes]


cine = partial(recording, lambda times: ultrasound.phantom.scan(300 * times))
sweep = partial(recording, lambda times: ultrasound.phantom.sweep(1500 * times))
heart = partial(recording, lambda times: ultrasound.echo.phantom.scan(np.arange(4 * times + 1) * 0.81))
JOBS = {
    "Breathing, 300 frames": ("RespiratoryGating", 0, cine, "find_breathing"),
    "Sweep, 1,500 frames": ("RespiratoryGating", 0, sweep, "build_sweep"),
    "Echo, 4 beats": ("RespiratoryGating", 2, heart, "merge_beats"),
    "4D CBCT, 360 projections": ("CBCTSorting", None, projections, "reconstruct"),
    "Regions, 2 torsos in 5 mm voxels": ("LungParcellation", None, torsos, "parcellate"),
    "Foetal liver, 30 points a contour": ("FetalVolumePDM", None, contours, "measure"),
}


def seconds(action):
    started = time.perf_counter()
    action()
    return f"{time.perf_counter() - started:.1f}"


def apply(page):
    from desktop import idle

    page.ui.apply.click()
    while page.runner.busy:
        idle(0.01)
    assert page.ui.facts.text and not page.ui.status.text, page.ui.status.text


def measure(module, tab, prepare, method, times):
    slicer.mrmlScene.Clear()
    slicer.util.selectModule(module)
    page = slicer.util.getModuleWidget(module)
    page = page if tab is None else page.pages[tab]
    inputs = prepare(page, times)
    panel = seconds(lambda: apply(page))
    with tempfile.TemporaryDirectory() as folder:
        saving = seconds(lambda: slicer.util.saveScene(f"{folder}/a.mrb"))
        logic = seconds(lambda: getattr(page.logic, method)(*inputs))
        slicer.mrmlScene.Clear()
        return f"{panel}; {logic}; {saving}; {seconds(lambda: slicer.util.loadScene(f'{folder}/a.mrb'))}"


packages.ensure(packages.FOR_JOBS, ask=False)
print(
    "| Seconds: panel; logic; saving the scene; opening it | As named | Ten times the data |\n|---|---|---|", flush=True
)
for title, job in JOBS.items():
    print(f"| {title} | {measure(*job, 1)} | {measure(*job, 10)} |", flush=True)
