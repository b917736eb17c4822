"""Table nodes, and plots of them."""

from collections.abc import Mapping, Sequence

import numpy as np
from vtkmodules.util import numpy_support
from vtkmodules.vtkCommonCore import vtkStringArray

from OrganMotionLib.scene import host
from OrganMotionLib.scene.host import Node

Colour = tuple[float, float, float]


def set_columns(table: Node, columns: Mapping[str, np.ndarray | Sequence[str]]) -> None:
    """A saved scene keeps six digits of a number, so values that need more are given as text."""
    state = table.StartModify()
    table.RemoveAllColumns()
    for name, values in columns.items():
        if isinstance(values, np.ndarray):
            column = numpy_support.numpy_to_vtk(
                values.astype(np.int32 if values.dtype.kind in "iu" else float), deep=True
            )
        else:
            column = vtkStringArray()
            for text in values:
                column.InsertNextValue(text)
        column.SetName(name)
        table.AddColumn(column)
    table.SetUseColumnTitleAsColumnHeader(True)
    table.EndModify(state)


def add_table(name: str, columns: Mapping[str, np.ndarray | Sequence[str]]) -> Node:
    set_columns(table := host.add_node("vtkMRMLTableNode", name), columns)
    return table


def cells_of(table: Node) -> dict[str, list[str]]:
    """As text, like a table that was read from a file."""
    return {name: values.astype(str).tolist() for name, values in columns_of(table).items()}


def columns_of(table: Node) -> dict[str, np.ndarray]:
    """Copies. Columns of text come as arrays of text."""
    columns = {}
    for number in range(table.GetNumberOfColumns()):
        column = table.GetTable().GetColumn(number)
        if column.IsA("vtkDataArray") and not column.IsA("vtkBitArray") and column.GetNumberOfComponents() == 1:
            values = numpy_support.vtk_to_numpy(column).copy()
        else:
            values = np.array(
                [column.GetVariantValue(row).ToString() for row in range(column.GetNumberOfTuples())], str
            )
        columns[column.GetName() or str(number + 1)] = values
    return columns


def set_series(series: Node, table: Node, x: str, y: str, colour: Colour, dots: bool = False) -> None:
    series.SetAndObserveTableNodeID(table.GetID())
    series.SetXColumnName(x)
    series.SetYColumnName(y)
    series.SetPlotType(series.PlotTypeScatter)
    series.SetLineStyle(series.LineStyleNone if dots else series.LineStyleSolid)
    series.SetMarkerStyle(series.MarkerStyleCircle if dots else series.MarkerStyleNone)
    series.SetMarkerSize(5)
    series.SetColor(colour)


def set_chart(chart: Node, series: Sequence[Node], x_title: str, y_title: str) -> None:
    chart.RemoveAllPlotSeriesNodeIDs()
    for each in series:
        chart.AddAndObservePlotSeriesNodeID(each.GetID())
    chart.SetXAxisTitle(x_title)
    chart.SetYAxisTitle(y_title)
    chart.SetAxisTitleFontSize(13)
    chart.SetAxisLabelFontSize(11)
    chart.SetLegendFontSize(11)
