"""A hidden module. Its folder is on Slicer's path because of it, and with that the shared package."""

from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from OrganMotionLib.gui import captions
from OrganMotionLib.gui.guards import guard


class OrganMotionCommon(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "OrganMotion Common"
        parent.categories = ["OrganMotion"]
        parent.contributors = ["OrganMotion contributors"]
        parent.hidden = True
        guard(slicer.mrmlScene)
        captions.watch(slicer.mrmlScene)
