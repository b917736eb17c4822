"""Ties an options dataclass and node selectors to a panel's controls, and to a parameter node saved with the scene."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Generic, TypeVar

import qt

from OrganMotionLib.figures import plain
from OrganMotionLib.options import Options, Spec
from OrganMotionLib.scene import host
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.runs import FORMAT_VERSION

Chosen = TypeVar("Chosen", bound=Options)


class Binder(Generic[Chosen]):
    """Each option has a control of its name, which gets its range, choices, default and tooltip from the option.

    The parameter node is the truth: a control writes to it, and `show` brings the controls up to date.
    """

    def __init__(self, options_type: type[Chosen], controls: Mapping[str, Any], selectors: Sequence[str]) -> None:
        self.node: Node | None = None
        self._type, self._specs, self._controls = options_type, options_type.specs(), controls
        self.on_picked: dict[str, Callable[[list[Node]], None]] = {}  # by role: when the user picks other nodes
        self._selectors, self._showing = selectors, False
        self._ticked: set[str] = set()  # the roles whose ticks are not stored yet
        for spec in self._specs:
            self._prepare(spec)
        for role in selectors:
            if hasattr(controls[role], "checkedNodes"):
                controls[role].connect("checkedNodesChanged()", self._slot(self._store_ticks_soon, role))
            else:
                controls[role].connect("currentNodeChanged(bool)", self._slot(self._store_nodes, role))

    def options(self) -> Chosen:
        """Raises InputError while what is typed makes no sense."""
        return self._type(**{spec.name: self._stored(spec) for spec in self._specs})

    def set_options(self, values: Mapping[str, Any]) -> None:
        """Those of `values` that are options here."""
        assert self.node is not None
        state = self.node.StartModify()
        self.node.SetParameter("format_version", str(FORMAT_VERSION))
        for name in values.keys() & {spec.name for spec in self._specs}:
            value = ", ".join(map(str, values[name])) if isinstance(values[name], list) else values[name]
            self.node.SetParameter(name, json.dumps(value))
        self.node.EndModify(state)

    def reset_options(self, values: Mapping[str, Any]) -> None:
        """Those that `values` lacks go back to their defaults."""
        self.set_options(plain(asdict(self._type())) | dict(values))

    def restore_defaults(self, *names: str) -> None:
        defaults = plain(asdict(self._type()))
        self.set_options({name: defaults[name] for name in names})

    def nodes(self, role: str) -> list[Node]:
        return host.references(self.node, role) if self.node else []

    def chosen(self, role: str) -> Node | None:
        return next(iter(self.nodes(role)), None)

    def choose(self, role: str, nodes: Sequence[Node | None]) -> None:
        self._ticked.discard(role)
        if self.node is not None and list(filter(None, nodes)) != self.nodes(role):
            host.set_references(self.node, role, nodes)

    def show(self) -> None:
        self._showing = True
        try:
            for spec in self._specs:
                if self._shown(spec) != self._stored(spec):
                    self._put(spec, self._stored(spec))
            for role in (role for role in self._selectors if role not in self._ticked):
                selector, nodes = self._controls[role], self.nodes(role)
                if hasattr(selector, "checkedNodes"):
                    for node in set(selector.checkedNodes()) ^ set(nodes):
                        selector.setCheckState(node, 2 if node in nodes else 0)
                else:
                    selector.setCurrentNode(self.chosen(role))
        finally:
            self._showing = False

    def _slot(self, store: Callable[[Any], None], what: Any) -> Callable[..., None]:
        def slot(*_arguments: Any) -> None:
            if self.node is not None and not self._showing:
                store(what)

        return slot

    def _prepare(self, spec: Spec) -> None:
        control = self._controls[spec.name]
        control.toolTip = spec.help
        if spec.choices:
            for choice in spec.choices:
                control.addItem(choice, choice)
            signal = "currentIndexChanged(int)"
        elif spec.kind in (int, float):
            # A step below the range stands for "unset".
            control.setRange(spec.low - control.singleStep * spec.optional, spec.high)
            signal = "valueChanged(int)" if spec.kind is int else "valueChanged(double)"
        else:
            signal = "toggled(bool)" if spec.kind is bool else "textChanged(QString)"
        self._put(spec, self._stored(spec))
        control.connect(signal, self._slot(self._store_option, spec))

    def _stored(self, spec: Spec) -> Any:
        text = self.node.GetParameter(spec.name) if self.node else ""
        return json.loads(text) if text else "" if spec.kind is tuple else spec.default

    def _store_option(self, spec: Spec) -> None:
        self.set_options({spec.name: self._shown(spec)})

    def _store_ticks_soon(self, role: str) -> None:
        """A list that is still reporting a tick crashes Slicer if one of its nodes, such as ours, is modified."""

        def store() -> None:
            if role in self._ticked:
                self._ticked.remove(role)
                self._slot(self._store_nodes, role)()

        self._ticked.add(role)
        qt.QTimer.singleShot(0, store)

    def _store_nodes(self, role: str) -> None:
        selector = self._controls[role]
        nodes = selector.checkedNodes() if hasattr(selector, "checkedNodes") else [selector.currentNode()]
        nodes = [node for node in nodes if node is not None]
        if nodes != self.nodes(role):
            self.choose(role, nodes)
            if role in self.on_picked:
                self.on_picked[role](nodes)

    def _shown(self, spec: Spec) -> Any:
        control = self._controls[spec.name]
        if spec.choices:
            return spec.choices[control.currentIndex]
        if spec.kind in (int, float):
            return None if spec.optional and control.value == control.minimum else control.value
        return control.checked if spec.kind is bool else control.text

    def _put(self, spec: Spec, value: Any) -> None:
        control = self._controls[spec.name]
        if spec.choices:
            control.currentIndex = control.findData(value)
        elif spec.kind in (int, float):
            control.value = control.minimum if value is None else value
        elif spec.kind is bool:
            control.checked = value
        else:
            control.text = value
