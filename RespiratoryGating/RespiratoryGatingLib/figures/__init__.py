"""The figures of each kind of result. Their names are the keys of summary.json."""

from RespiratoryGatingLib.figures.breathing import (
    NOTABLE_LEVEL_MM,
    ClipFigures,
    GatingFigures,
    Hold,
    LiveFigures,
    PoseFigures,
    SignalFigures,
    VolumeFigures,
)
from RespiratoryGatingLib.figures.echo import EchoFigures
