"""Slicer's entry to the module. It finds the widget, the logic and the test by their names."""

from typing import Any

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

from FetalVolumePDMLib import selftest
from FetalVolumePDMLib.logic import FetalVolumePDMLogic
from FetalVolumePDMLib.widget import FetalVolumePDMWidget
from OrganMotionLib.gui.module import introduce
from OrganMotionLib.gui.samples import list_samples
from OrganMotionLib.gui.testing import SelfTest

__all__ = ["FetalVolumePDM", "FetalVolumePDMLogic", "FetalVolumePDMTest", "FetalVolumePDMWidget"]


class FetalVolumePDM(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        introduce(
            self,
            _("Fetal Volume PDM"),
            purpose=_(
                "Fits a liver surface to three or more contours, and gives its volume with a 90% interval. "
                "The built-in prior is synthetic, and not validated on foetuses."
            ),
            source=_("After Ruff, Hughes and Hawkes, BMVC 1997."),
            needs=["Markups", "Segmentations", "Texts"],
        )
        list_samples(self, {_("Foetal liver"): "sample"})


class FetalVolumePDMTest(SelfTest, ScriptedLoadableModuleTest):
    checks = selftest.CHECKS
