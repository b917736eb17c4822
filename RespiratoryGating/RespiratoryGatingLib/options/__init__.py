"""What the user can set."""

from RespiratoryGatingLib.options.breathing import BreathingOptions, SweepOptions
from RespiratoryGatingLib.options.clips import ClipOptions, RegionOptions
from RespiratoryGatingLib.options.echo import EchoOptions
from RespiratoryGatingLib.options.live import LiveOptions, ServerOptions
