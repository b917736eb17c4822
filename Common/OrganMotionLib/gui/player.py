"""The player of a run's sequences."""

from typing import Any

import slicer
import vtk

from OrganMotionLib.gui import labels
from OrganMotionLib.scene import host
from OrganMotionLib.scene.host import Node


def hand_to_toolbar(browser: Node | None) -> None:
    if browser:
        slicer.modules.sequences.setToolBarActiveBrowserNode(browser)
        slicer.modules.sequences.setToolBarVisible(True)


class Player:
    """Plays one of a run's browsers, and keeps that of the run beside it at the same share of its cycle."""

    def __init__(self, page: Any) -> None:
        self._page, self._ui = page, page.ui
        self.browser: Node | None = None
        self._follower: Node | None = None
        self._ui.players.connect("activated(int)", self._choose)

    def offer(self, browsers: list[Node], follower: Node | None) -> None:
        self._follower = follower
        self._play(self.browser if self.browser in browsers else next(iter(browsers), None))
        names = {browser.GetID(): browser.GetMasterSequenceNode().GetName() for browser in browsers}
        labels.fill(self._ui.players, names, self.browser.GetID() if self.browser else None)
        self._ui.players.visible = len(browsers) > 1
        self._ui.player.visible = self._ui.slider.visible = bool(browsers)
        self._lead()

    def _choose(self, _row: int) -> None:
        self._play(host.scene().GetNodeByID(self._ui.players.currentData))
        hand_to_toolbar(self.browser)

    def _play(self, browser: Node | None) -> None:
        if browser is self.browser:
            return
        self._page.removeObservers(self._lead)
        self.browser = browser
        for control in (self._ui.player, self._ui.slider):
            control.setMRMLSequenceBrowserNode(browser)
        if browser:
            self._page.addObserver(browser, vtk.vtkCommand.ModifiedEvent, self._lead)

    def _lead(self, *_event: Any) -> None:
        leader, follower = self.browser, self._follower
        if leader and follower and leader.GetNumberOfItems() and (count := follower.GetNumberOfItems()):
            share = leader.GetSelectedItemNumber() / leader.GetNumberOfItems()
            follower.SetSelectedItemNumber(round(share * count) % count)
