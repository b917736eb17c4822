"""A result's figures in words, for the panel, the report and the command line."""

from RespiratoryGatingLib.describe.breathing import cautions, facts, live_cautions, live_facts
from RespiratoryGatingLib.describe.echo import echo_facts
