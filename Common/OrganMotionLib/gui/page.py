"""What every page of a panel does: keep its settings in the scene, run one job at a time, and say how it went."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import qt
import slicer
import vtk
from slicer.util import VTKObservationMixin

from OrganMotionLib.errors import Cancelled, InputError, for_the_log
from OrganMotionLib.gui import labels, packages
from OrganMotionLib.gui.binder import Binder
from OrganMotionLib.gui.runner import JobRunner
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import Job
from OrganMotionLib.options import Options
from OrganMotionLib.scene import inputs
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.runs import CLASS_NAME


class Page(VTKObservationMixin):
    """A .ui file with a control for each option and selector, and input_box, apply, cancel, progress and status."""

    options_type: ClassVar[type[Options]]
    selectors: ClassVar[Sequence[str]]

    def compose(self) -> None:
        """Adds shared parts to the form."""

    def build(self) -> None:
        """Connects the panel's own controls."""
        raise NotImplementedError

    def why_not_ready(self) -> str:
        raise NotImplementedError

    def show_state(self) -> None:
        """Brings the panel's own controls up to date."""
        raise NotImplementedError

    def take_over(self) -> None:
        """Called on a scene in which nothing has been set or chosen on this page."""

    def open(self, form: str) -> None:
        """The settings are saved under the name of the .ui file."""
        self._name, self._problem = Path(form).stem, ""
        self.form = slicer.util.loadUI(form)
        self.form.layout().setContentsMargins(0, 0, 0, 0)
        self.compose()
        self.ui = slicer.util.childWidgetVariables(self.form)
        for selector in self.selectors:
            getattr(self.ui, selector).setMRMLScene(slicer.mrmlScene)
        self._labels = labels.Labels(self.form)
        self.binder: Binder[Any] = Binder(self.options_type, vars(self.ui), self.selectors)
        self.runner = JobRunner(self._show_progress)
        self._soon = qt.QTimer()
        self._soon.setSingleShot(True)
        self._soon.timeout.connect(self.refresh)
        self.on_click(cancel=self.runner.cancel)
        self.build()
        scene = slicer.mrmlScene
        for event in (scene.StartCloseEvent, scene.StartImportEvent):
            self.addObserver(scene, event, self._release_scene)
        for event in (scene.EndCloseEvent, scene.EndImportEvent):
            self.addObserver(scene, event, self._attach)
        self.addObserver(scene, scene.NodeRemovedEvent, self._refresh_soon)
        self._attach()

    def cleanup(self) -> None:
        self._soon.stop()
        self._labels.close()
        self.runner.close()
        self.removeObservers()
        self.binder.node = None

    def refresh(self, *_event: Any) -> None:
        if self.binder.node is None or slicer.mrmlScene.IsBatchProcessing():
            return
        busy = self.runner.busy
        self.binder.show()
        self.ui.input_box.enabled = not busy
        try:
            self.show_state()
            reason = self.why_not_ready()
        except InputError as error:
            reason = str(error)
        self.ui.apply.enabled = not busy and not reason
        self.ui.cancel.visible = self.ui.progress.visible = busy
        labels.say(self.ui.status, "" if busy else self._problem or reason, labels.PROBLEM_STYLE * bool(self._problem))
        self._labels.fit()

    @contextmanager
    def telling_problems(self) -> Iterator[None]:
        """What goes wrong inside is shown under Apply, until the next attempt or change of settings."""
        self._problem = ""
        try:
            yield
        except Cancelled:
            pass
        except (InputError, OSError) as error:
            logging.warning("OrganMotion: %s refused. %s", self._name, for_the_log(error))
            self._problem = str(error)
        except Exception as error:
            logging.exception("OrganMotion failed")
            self._problem = _("That failed unexpectedly ({error!r}). The error log has the details.").format(
                error=error
            )
        self.refresh()

    def start(self, make_job: Callable[[], Job], on_result: Callable[[Any], None]) -> None:
        def on_end(finish: Callable[[], Any]) -> None:
            with self.telling_problems(), slicer.util.WaitCursor(), slicer.util.RenderBlocker():
                on_result(finish())

        with self.telling_problems():
            packages.ensure(packages.FOR_JOBS)
            self.runner.start(make_job(), on_end)
            self._show_progress(0, "")

    def on_click(self, **actions: Callable[[], object]) -> None:
        """By the buttons' names."""
        for button, action in actions.items():
            getattr(self.ui, button).connect("clicked()", action)

    def open_into(self, role: str, title: str, load: Callable[[str], Node], pattern: str = "") -> None:
        """Asks for a small file, and chooses its node."""
        if path := qt.QFileDialog.getOpenFileName(self.form, title, "", pattern):
            with self.telling_problems():
                packages.ensure(packages.FOR_JOBS)
                self.add_input(role, load(path))

    def labelled(self) -> list[Node]:
        """The inputs that the label in the panel stands for."""
        return self.binder.nodes(self.selectors[0])

    def add_input(self, role: str, node: Node) -> None:
        """Chooses a node that was just made, and files it with the main input."""
        inputs.file_beside(node, self.labelled())
        self.binder.choose(role, [node])

    def _refresh_soon(self, *_event: Any) -> None:
        """Once, after all that is changing the scene now."""
        self._soon.start(0)

    def _show_progress(self, fraction: float, text: str) -> None:
        self.ui.progress.value = round(100 * fraction)
        self.ui.progress.format = f"{text} (%p%)"

    def _release_scene(self, *_event: Any) -> None:
        if slicer.mrmlScene.IsClosing():
            self.runner.cancel()
        self.removeObservers(self._settings_changed)
        self.binder.node = None

    def _attach(self, *_event: Any) -> None:
        self.removeObservers(self._settings_changed)
        self.binder.node = self._parameter_node()
        self.addObserver(self.binder.node, vtk.vtkCommand.ModifiedEvent, self._settings_changed)
        self._problem = ""
        is_used = any(map(self.binder.nodes, (*self.selectors, "results")))
        if not is_used and not self.binder.node.GetParameter("format_version"):
            with self.telling_problems():
                self.take_over()
        self._refresh_soon()  # once the selectors have caught up with the scene
        self.refresh()

    def _settings_changed(self, *_event: Any) -> None:
        self._problem = ""
        self.refresh()

    def _parameter_node(self) -> Node:
        node = slicer.mrmlScene.GetSingletonNode(self._name, CLASS_NAME)
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self._name)
            node.SetName(self._name)
            node.SetModuleName(self._name)
            node = slicer.mrmlScene.AddNode(node)
        return node
