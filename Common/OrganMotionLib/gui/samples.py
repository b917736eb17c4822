"""Generated samples, listed in Slicer's Sample Data module."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import slicer


def list_samples(module: Any, buttons: Mapping[str, str]) -> None:
    """By title, the panel's buttons that load them. Choosing one opens the module and presses its button."""
    name = module.moduleName

    def register() -> None:
        import SampleData

        icon = str(Path(module.parent.path).parent / "Resources" / "Icons" / f"{name}.png")
        for title, button in buttons.items():
            SampleData.SampleDataLogic.registerCustomSampleDataSource(
                "OrganMotion",
                title,
                uris=[],
                fileNames=[],
                thumbnailFileName=icon,
                customDownloader=partial(_press, name, button),
            )

    if slicer.util.mainWindow():  # the module was dropped onto a running Slicer
        register()
    else:
        slicer.app.connect("startupCompleted()", register)


def _press(module: str, name: str, _source: Any) -> None:
    slicer.util.selectModule(module)
    button = page = slicer.util.findChild(slicer.util.getModuleWidget(module).parent, name)
    while page := page.parentWidget():
        if (
            (stack := page.parentWidget())
            and stack.inherits("QStackedWidget")
            and stack.parentWidget().inherits("QTabWidget")
        ):
            stack.parentWidget().setCurrentWidget(page)
    button.click()
