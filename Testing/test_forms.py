"""The panels share one set of words."""

from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import pytest

from CBCTSortingLib.options import CBCTOptions
from FetalVolumePDMLib import options as fetal
from LungParcellationLib import options as lung
from RespiratoryGatingLib.options import EchoOptions, ServerOptions, SweepOptions

FORMS = {path.stem: ElementTree.parse(path) for path in Path(__file__).parents[1].glob("[A-Z]*/**/*.ui")}
OPTIONS = {
    "RespiratoryGating": SweepOptions,
    "LiveGating": ServerOptions,
    "EchoCycle": EchoOptions,
    "CBCTSorting": CBCTOptions,
    "LungParcellation": lung.PanelOptions,
    "FetalVolumePDM": fetal.PanelOptions,
}
OWN_WORDS = {"apply", "sample", "open_files", "trace_label"}  # these name what is particular to a page
IN_WORDS = {"s": "seconds", "fps": "per second", "°": "degrees", "/mm": "per mm", "%": "percent"}


def text(widget, name):
    return widget.findtext(f"property[@name='{name}']/string")


def test_a_control_has_the_same_words_in_every_panel():
    words = defaultdict(set)
    for form in FORMS.values():
        for widget in form.iter("widget"):
            words[widget.get("name")].add(text(widget, "text"))
    assert {name: texts for name, texts in words.items() if len(texts) > 1 and name not in OWN_WORDS} == {}


@pytest.mark.parametrize("name", OPTIONS)
def test_each_form_starts_with_its_input_and_a_sample(name):
    first = next(each for each in FORMS[name].iter("widget") if each.get("class") == "ctkCollapsibleButton")
    assert text(first, "text") == "Input" and "Sample:" in [text(each, "text") for each in first.iter("widget")]


@pytest.mark.parametrize("name", OPTIONS)
def test_a_tooltip_names_the_unit_of_its_control(name):
    suffixes = {widget.get("name"): (text(widget, "suffix") or "").strip() for widget in FORMS[name].iter("widget")}
    units = {spec: IN_WORDS.get(suffixes[spec.name], suffixes[spec.name]) for spec in OPTIONS[name].specs()}
    assert [spec.name for spec, unit in units.items() if unit.lower() not in spec.help.lower()] == []
