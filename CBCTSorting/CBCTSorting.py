"""Slicer's entry to the module. It finds the widget, the logic and the test by their names."""

from typing import Any

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

from CBCTSortingLib import selftest
from CBCTSortingLib.logic import CBCTSortingLogic
from CBCTSortingLib.widget import CBCTSortingWidget
from OrganMotionLib.gui.module import introduce
from OrganMotionLib.gui.samples import list_samples
from OrganMotionLib.gui.testing import SelfTest

__all__ = ["CBCTSorting", "CBCTSortingLogic", "CBCTSortingTest", "CBCTSortingWidget"]


class CBCTSorting(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        introduce(
            self,
            _("CBCT Sorting"),
            purpose=_("Finds the breathing in cone-beam projections, and reconstructs a volume for each phase."),
            source=_('After "Optical Flow-Based Extraction of Breathing Signal from Cone Beam CT Projections".'),
            needs=["Sequences"],
        )
        list_samples(self, {_("Chest cone-beam scan"): "sample"})


class CBCTSortingTest(SelfTest, ScriptedLoadableModuleTest):
    checks = selftest.CHECKS
