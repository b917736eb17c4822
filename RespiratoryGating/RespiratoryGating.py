"""Slicer's entry to the module. It finds the widget, the logic and the test by their names."""

from typing import Any

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

from OrganMotionLib.gui.module import introduce
from OrganMotionLib.gui.samples import list_samples
from OrganMotionLib.gui.testing import SelfTest
from RespiratoryGatingLib import selftest
from RespiratoryGatingLib.logic import RespiratoryGatingLogic
from RespiratoryGatingLib.widget import RespiratoryGatingWidget

__all__ = ["RespiratoryGating", "RespiratoryGatingLogic", "RespiratoryGatingTest", "RespiratoryGatingWidget"]


class RespiratoryGating(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        introduce(
            self,
            _("Respiratory Gating"),
            purpose=_(
                "Finds the breathing in ultrasound images, and builds a 3D volume for each phase of a sweep. "
                "Other tabs gate live frames, and play echocardiography in slow motion."
            ),
            source=_("After Wu et al., Computerized Medical Imaging and Graphics 40 (2015) 194-204."),
            needs=["Sequences"],
        )
        list_samples(
            self,
            {
                _("Liver cine"): "sample_cine",
                _("Liver sweep"): "sample_sweep",
                _("Live liver"): "sample_loop",
                _("Heart"): "sample_heart",
            },
        )


class RespiratoryGatingTest(SelfTest, ScriptedLoadableModuleTest):
    checks = selftest.CHECKS
