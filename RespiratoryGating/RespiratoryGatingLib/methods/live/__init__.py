"""Gating as the frames come, from past frames only."""

from RespiratoryGatingLib.methods.live.collector import Collector
from RespiratoryGatingLib.methods.live.gate import Gate, Reading
from RespiratoryGatingLib.methods.live.log import Log
