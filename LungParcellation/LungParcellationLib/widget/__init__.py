"""The panel."""

from LungParcellationLib.widget.panel import LungParcellationWidget

__all__ = ["LungParcellationWidget"]
