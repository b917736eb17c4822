"""What every export does: the files, then the report, then the scene, all or nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from OrganMotionLib import formats, report
from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.methods.trajectory import table_of
from OrganMotionLib.report import plots
from OrganMotionLib.report.figure import GREY, Figure, Line, Picture, Scale
from OrganMotionLib.scene import provenance
from OrganMotionLib.scene.files import save_node, save_scene
from OrganMotionLib.scene.host import Node
from OrganMotionLib.scene.results import Results
from OrganMotionLib.scene.segmentations import segment_mask, segments_of
from OrganMotionLib.scene.tables import columns_of
from OrganMotionLib.scene.targets import read_trajectories
from OrganMotionLib.scene.volumes import matrix_from, own_voxels

if TYPE_CHECKING:
    from OrganMotionLib.formats.dicom.write_series import Series


@dataclass
class Export:
    """`figures` are by caption, and `links` by their text."""

    results: Results
    folder: Path
    figures: dict[str, Figure] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)

    def write_table(self, name: str, columns: Mapping[str, np.ndarray]) -> None:
        if columns:
            formats.tables.write_table(self.folder / name, columns)

    def write_nodes(self, names: Mapping[str, str], compress: bool = True) -> None:
        """The outputs that there are, each to the file named for its role."""
        for role, name in names.items():
            if (node := self.results[role]) and name.endswith(".csv"):
                self.write_table(name, columns_of(node))
            elif node:
                save_node(node, self.folder / name, compress)


class DicomExport:
    """The DICOM files of an export, in a folder of their own: they alone name the patient."""

    def __init__(
        self, export: Export, role: str = provenance.SCAN, position: str = "", is_isocentric: bool = False
    ) -> None:
        if not export.results.has_dicom:
            raise InputError(_("This run has no volume, structure or registration to write as DICOM. Leave DICOM out."))
        self.folder = export.folder / "dicom"
        source = provenance.source_of(export.results, role)
        self.filing = formats.dicom.filing.Filing.under(source, position, is_isocentric)

    def write_series(self, name: str, volume: Volume, description: str, comment: str = "") -> Series:
        return formats.dicom.write_series.write_series(self.folder / name, volume, description, self.filing, comment)

    def write_structures(self, name: str, segmentation: Node, description: str, series: Series) -> None:
        writer = formats.dicom.write_structures
        segments = [
            writer.Segment(label, colour, Volume(*segment_mask(segmentation, key)))
            for key, (label, colour) in segments_of(segmentation).items()
        ]
        if segments:
            writer.write_structures(self.folder / name, segments, description, series, self.filing)


def volume_of(node: Node) -> Volume:
    """Of one that a job wrote."""
    return Volume(own_voxels(node), matrix_from(node.GetIJKToRASMatrix))


@contextmanager
def exporting(results: Results, title: str, folder: str | Path, overwrite: bool, scene: bool) -> Iterator[Export]:
    """`scene` adds the whole scene as it stands, laid out on these results."""
    if not (summary := results.summary):
        raise InputError(_("There are no results to export yet. Run the job first."))
    with report.folder.result_folder(Path(folder), overwrite, summary) as staging:
        yield (export := Export(results, staging))
        if trajectories := read_trajectories(results):
            formats.tables.write_table(staging / "trajectory.csv", table_of(trajectories), missing="")
            export.figures = {"Where each target goes.": plots.trajectory_figure(trajectories)} | export.figures
        report.page.write_page(
            staging / "report.html",
            title,
            run=", ".join(filter(None, [results.label, results.date[:16].replace("T", " ")])),
            facts=results.facts,
            checks={check.measure: check.in_words() for check in results.figures.verification.values()},
            notes=results.notes,
            figures=export.figures,
            options=results.options,
            links=export.links,
        )
        if scene:
            results.show()
            save_scene(staging / "scene.mrb")


def signal_figure(results: Results, signal: Mapping[str, np.ndarray], strip: str, scale: Scale | None = None) -> Figure:
    """The image in the role `strip`, one unit high, above the signal."""
    image = own_voxels(results[strip])[0]
    above = Picture(image, scale or plots.full_range(image), (0, np.ptp(signal["time_s"])), (0, 1))
    curve = plots.signal_panel(signal, results.figures.breathing)
    if results["trace"]:
        times, values = columns_of(results["trace"]).values()
        curve.marks.insert(0, Line(times, values, GREY, "external trace", 1.4))
    return Figure([plots.picture_panel(above, to_scale=False), curve], 260)
