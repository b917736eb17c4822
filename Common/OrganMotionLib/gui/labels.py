"""Text in panels."""

from collections.abc import Mapping
from typing import Any

import qt
from slicer.i18n import tr as _

# Each sets its own background, so that it reads the same in the light style and the dark.
BOXED = "color: #1d1d1d; background: {}; border-left: 4px solid {}; padding: 4px"
CAUTION_STYLE, PROBLEM_STYLE = BOXED.format("#ffe9ad", "#e08a00"), BOXED.format("#ffd9d6", "#c4261d")


def in_words(facts: Mapping[str, str]) -> str:
    return "\n".join(f"{_(name)}: {value}" for name, value in facts.items())


def prepare(form: Any) -> None:
    for label in form.findChildren(qt.QLabel):
        label.textFormat = qt.Qt.PlainText  # messages quote what users wrote
        if label.wordWrap:  # a long line must not widen the dock, and gets the height that it needs instead
            policy = qt.QSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)
            policy.setHeightForWidth(True)
            label.setSizePolicy(policy)


def say(label: Any, text: str, style: str = "") -> None:
    """An empty label takes no room."""
    label.text, label.styleSheet, label.visible = text, style, bool(text)


def fill(choice: Any, entries: Mapping[str, str], current: str | None) -> None:
    """A combo box's texts by their values. An open list stays open unless they have changed."""
    if [(choice.itemData(row), choice.itemText(row)) for row in range(choice.count)] != list(entries.items()):
        choice.clear()
        for value, text in entries.items():
            choice.addItem(text, value)
    choice.currentIndex = max(choice.findData(current or ""), 0)
