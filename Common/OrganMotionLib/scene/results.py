"""The outputs of one job, gathered under one node that is saved with the scene."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, ClassVar, Self

from OrganMotionLib import __version__
from OrganMotionLib.errors import InputError
from OrganMotionLib.job import Job, Progress
from OrganMotionLib.options import Options
from OrganMotionLib.scene import host
from OrganMotionLib.scene.host import Node

CLASS_NAME = "vtkMRMLScriptedModuleNode"
KIND_ATTRIBUTE = "OrganMotion.Results"
FORMAT_VERSION = 1
OVERLAYS = ("vtkMRMLModelNode", "vtkMRMLSegmentationNode", "vtkMRMLMarkupsNode")


def check_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError("This scene was saved by a later OrganMotion. Update the extension.")


def all_results() -> list[Node]:
    return [node for node in host.nodes_of(CLASS_NAME) if node.GetAttribute(KIND_ATTRIBUTE)]


def hide_overlays(but: Node | None = None) -> None:
    """The surfaces, segmentations and points of every module's results, which views draw over whatever they show."""
    for node in all_results():
        for output in filter(None, map(node.GetNodeReference, node.GetParameter("outputs").split())):
            if any(map(output.IsA, OVERLAYS)):
                output.SetDisplayVisibility(node is but)


class Results:
    """Outputs are found by role. Writing again updates the nodes that are there, and removes those not written."""

    kind: ClassVar[str]
    title: ClassVar[str]
    write: Callable[..., None]
    facts_of: ClassVar[Callable[[Mapping[str, Any]], dict[str, str]]]
    notes_of: ClassVar[Callable[[Mapping[str, Any]], list[str]]] = lambda _summary: []

    def __init__(self, node: Node) -> None:
        check_format(int(node.GetParameter("format_version") or FORMAT_VERSION))
        self.node = node
        self._written: list[str] = []

    @classmethod
    def into(cls, node: Node | None) -> Self:
        """At `node`, or at a new one if that is None or has left the scene."""
        if node is None or not host.scene().IsNodePresent(node):
            node = host.add_node(CLASS_NAME, cls.title)
        node.SetAttribute(KIND_ATTRIBUTE, cls.kind)
        return cls(node)

    @classmethod
    def at(cls, node: Node) -> Self:
        """The results that `node` holds."""
        return cls(node)

    @classmethod
    def mark(cls) -> tuple[str, str]:
        """The attribute and value that tell these results' nodes from others."""
        return KIND_ATTRIBUTE, cls.kind

    @classmethod
    def nodes(cls) -> list[Node]:
        attribute, value = cls.mark()
        return [node for node in all_results() if node.GetAttribute(attribute) == value]

    @classmethod
    def job(
        cls, compute: Callable[[Progress], Any], into: Node | None, *details: Any, **inputs: Sequence[Node | None]
    ) -> Job[Self]:
        """Ends in `write(what was computed, *details)`."""

        def write(outcome: Any) -> Any:
            results = cls.into(into)
            results.write(outcome, *details)
            results.note_inputs(**inputs)
            return results

        return Job(compute, write)

    def __getitem__(self, role: str) -> Node:
        """None if the job gave no such output, or the user deleted it."""
        return self.node.GetNodeReference(role)

    def note_inputs(self, **inputs: Sequence[Node | None]) -> None:
        """By the names of the panel's selectors, so that it can take over from a script."""
        for selector, nodes in inputs.items():
            host.set_references(self.node, f"input_{selector}", nodes)

    def inputs_for(self, selector: str) -> list[Node]:
        return host.references(self.node, f"input_{selector}")

    @property
    def summary(self) -> dict[str, Any]:
        """Figures, options and version; empty before the first run."""
        return json.loads(self.node.GetParameter("summary") or "{}")

    @property
    def facts(self) -> Mapping[str, str]:
        """The summary in words, for the panel, the report and the command line."""
        return type(self).facts_of(self.summary)

    @property
    def notes(self) -> Sequence[str]:
        """What the user should look at before trusting the result."""
        return type(self).notes_of(self.summary)

    def show(self) -> None:
        """Other results would be drawn across these, so they are hidden."""
        hide_overlays(but=self.node)
        self._lay_out()

    def _lay_out(self) -> None:
        raise NotImplementedError

    def output(self, role: str, class_name: str, name: str) -> Node:
        node = self[role] or host.add_node(class_name, name)
        if node.IsA("vtkMRMLPlotSeriesNode"):
            node.SetName(name)  # a legend shows it, and needs no number
        return self.adopt(role, node)

    def adopt(self, role: str, node: Node) -> Node:
        self.node.SetNodeReferenceID(role, node.GetID())
        self._written.append(role)
        return node

    @contextmanager
    def writing(self, figures: dict[str, Any], options: Options) -> Iterator[None]:
        earlier, self._written = self.node.GetParameter("outputs").split(), []
        yield
        for role in earlier:
            if role not in self._written:
                host.remove_node(self[role])
        self.node.SetParameter("outputs", " ".join(self._written))
        self.node.SetParameter("format_version", str(FORMAT_VERSION))
        summary = {"version": __version__, "format_version": FORMAT_VERSION, **figures, "options": asdict(options)}
        self.node.SetParameter("summary", json.dumps(summary, default=lambda number: number.item()))
