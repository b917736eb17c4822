"""Slicer's entry to the module. It finds the widget, the logic and the test by their names."""

from typing import Any

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

from LungParcellationLib import selftest
from LungParcellationLib.logic import LungParcellationLogic
from LungParcellationLib.widget import LungParcellationWidget
from OrganMotionLib.gui.module import introduce
from OrganMotionLib.gui.samples import list_samples
from OrganMotionLib.gui.testing import SelfTest

__all__ = ["LungParcellation", "LungParcellationLogic", "LungParcellationTest", "LungParcellationWidget"]


class LungParcellation(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        introduce(
            self,
            _("Lung Parcellation"),
            purpose=_("Follows a tumour through a 4D scan, finds regions that move together, and places a marker."),
            source=_("After Roy Chowdhury and Dutta, Journal of Medical Imaging 6 (2019) 024004."),
            needs=["Markups", "Segmentations", "Sequences", "Texts"],
        )
        list_samples(self, {_("Breathing torsos"): "sample"})


class LungParcellationTest(SelfTest, ScriptedLoadableModuleTest):
    checks = selftest.CHECKS
