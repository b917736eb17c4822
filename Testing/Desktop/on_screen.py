"""What a user would see of the scene, as plain data. Run by Slicer, it opens a scene and prints that."""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import slicer

sys.path.append(str(Path(__file__).resolve().parents[1]))
from scenes import tree

PAGES = {
    "gating": ("RespiratoryGating", 0),
    "echo": ("RespiratoryGating", 2),
    "cbct": ("CBCTSorting", None),
    "lung": ("LungParcellation", None),
    "fetal": ("FetalVolumePDM", None),
}


def open_page(name):
    module, tab = PAGES[name]
    slicer.util.selectModule(module)
    widget = slicer.util.getModuleWidget(module)
    if tab is None:
        return widget
    widget.tabs.currentIndex = tab
    return widget.pages[tab]


def content(node):
    """A figure that changes if the node comes back without its data."""
    if node.IsA("vtkMRMLTextNode"):
        return len(node.GetText())
    if node.IsA("vtkMRMLColorTableNode"):
        return [round(node.GetLookupTable().GetTableValue(1)[part], 1) for part in range(3)]
    if node.IsA("vtkMRMLVolumeNode"):
        return round(float(slicer.util.arrayFromVolume(node).mean(dtype=float)), 4) if node.GetImageData() else None
    if node.IsA("vtkMRMLModelNode"):
        return node.GetPolyData().GetNumberOfPoints() if node.GetPolyData() else None
    if node.IsA("vtkMRMLSegmentationNode"):
        return node.GetSegmentation().GetNumberOfSegments()
    counts = ("GetNumberOfDataNodes", "GetNumberOfRows", "GetNumberOfPlotSeriesNodes", "GetNumberOfControlPoints")
    return next((getattr(node, count)() for count in counts if hasattr(node, count)), None)


def views():
    manager, seen = slicer.app.layoutManager(), {}
    for name in ("Red", "Green", "Yellow"):
        logic = manager.sliceWidget(name).sliceLogic()
        volume, axes = logic.GetBackgroundLayer().GetVolumeNode(), logic.GetSliceNode().GetSliceToRAS().GetData()
        seen[name] = [volume and volume.GetName(), np.round(axes, 2).tolist()]
    plot = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLPlotViewNode")
    chart = plot and plot.GetPlotChartNode()
    return {**seen, "layout": manager.layout, "chart": chart and chart.GetName()}


def page_state(name):
    page = open_page(name)
    slicer.app.processEvents()
    results = page.results
    roles = results.node.GetParameter("outputs").split() if results else []
    return {
        "options": asdict(page.binder.options()),
        "chosen": {role: [content(node) for node in page.binder.nodes(role)] for role in page.selectors},
        "facts": page.ui.facts.text,
        "cautions": page.ui.cautions.text,
        "runs": [page.ui.runs.itemText(row) for row in range(page.ui.runs.count)],
        "is_renamed": results and results.is_renamed,
        "can_apply": page.ui.apply.enabled,
        "can_export": page.ui.export_results.enabled,
        "outputs": {role: results[role] and content(results[role]) for role in roles},
    }


def on_screen():
    """The views come first, so that they owe nothing to a panel."""
    return json.loads(
        json.dumps(
            {
                "views": views(),
                "tree": {name: len(parts) for name, parts in tree().items()},
                **{name: page_state(name) for name in PAGES},
            }
        )
    )


if __name__ == "__main__":
    scene = Path(os.environ["ORGANMOTION_SCENE"])
    for _ in range(2):  # the second time, the scene's plot view is there before it
        slicer.mrmlScene.Clear()
        slicer.util.loadScene(str(scene))
        slicer.app.processEvents()
    print("\nON SCREEN", json.dumps(on_screen()), file=sys.__stdout__, flush=True)
