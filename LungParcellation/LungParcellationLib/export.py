"""Results written from the scene to files, with their report."""

from pathlib import Path

from LungParcellationLib.formats.outputs import LARGE_FILES, NODE_FILES
from LungParcellationLib.scene import templates, transforms
from LungParcellationLib.scene.results import LungResults
from OrganMotionLib import formats
from OrganMotionLib.errors import InputError
from OrganMotionLib.export import DicomExport, Export, exporting, volume_of
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.scene import sequences
from OrganMotionLib.scene.files import save_node

SERIES = {"average": "Average", "mid_position": "Mid-position", "mip": "MIP", "anatomy": "End-exhale anatomy"}
STRUCTURE_SETS = {"itv": ("itv.dcm", "Internal target volumes"), "segmentation": ("regions.dcm", "Motion regions")}


def export(
    results: LungResults,
    folder: str | Path,
    *,
    overwrite: bool = False,
    scene: bool = False,
    dicom: bool = False,
    links: dict[str, str] | None = None,
) -> None:
    """`scene` adds the whole scene as it stands, laid out on these results. `dicom` adds the folder dicom."""
    with exporting(results, results.title, folder, overwrite, scene) as out:
        from LungParcellationLib.pictures import figures_of  # needs OpenCV, which the desktop installs late

        if dicom:
            _write_dicom(out)
        for name, columns in results.tables.items():
            out.write_table(f"{name.replace('_', '-')}.csv", columns)
        out.write_nodes({role: name for role, name in NODE_FILES.items() if role not in LARGE_FILES})
        out.write_nodes(LARGE_FILES, compress=False)
        for gate, node in enumerate(sequences.items(results["segments"]) if results["segments"] else []):
            save_node(node, out.folder / f"segments-gate-{gate}.seg.nrrd")
        if results["template"]:
            (out.folder / "template.zip").write_bytes(templates.template_bytes(results["template"]))
        out.figures = figures_of(results)
        out.links = links or {}


def _write_dicom(out: Export) -> None:
    """Structures lie on the first series: the average, on which dose is computed, or the anatomy."""
    results = out.results
    if results["transform"]:
        fixed = DicomExport(out, "fixed")
        moving = DicomExport(out, "moving")
        field = transforms.field_of(results["transform"])
        path = fixed.folder / "registration.dcm"
        formats.dicom.write_registration.write_registration(path, field, fixed.filing, moving.filing)
        return
    files = DicomExport(out)
    written = [
        files.write_series(role.replace("_", "-"), volume_of(results[role]), description)
        for role, description in SERIES.items()
        if results[role]
    ]
    if not written:
        raise InputError(_("The run's images have been deleted, and DICOM structures need them. Run the job again."))
    for role, (name, description) in STRUCTURE_SETS.items():
        if results[role]:
            files.write_structures(name, results[role], description, written[0])
