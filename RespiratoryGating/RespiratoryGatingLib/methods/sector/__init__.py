"""The imaging sector, told from the text and graphics that scanners burn in around it."""

from typing import TYPE_CHECKING

from OrganMotionLib.lazy import submodules_on_demand

if TYPE_CHECKING:
    from RespiratoryGatingLib.methods.sector import dither, fan, mask, network, screening, strips, text
else:
    __getattr__ = submodules_on_demand(__name__)
