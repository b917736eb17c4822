"""Results written from the scene to files, with their report."""

from pathlib import Path

from LungParcellationLib.formats.outputs import LARGE_FILES, NODE_FILES
from LungParcellationLib.scene import templates
from LungParcellationLib.scene.results import LungResults
from OrganMotionLib.export import exporting
from OrganMotionLib.scene import sequences
from OrganMotionLib.scene.files import save_node


def export(
    results: LungResults,
    folder: str | Path,
    *,
    overwrite: bool = False,
    scene: bool = False,
    links: dict[str, str] | None = None,
) -> None:
    """`scene` adds the whole scene as it stands, laid out on these results."""
    from LungParcellationLib.pictures import figures_of  # needs matplotlib, which the desktop installs late

    with exporting(results, results.title, folder, overwrite, scene) as out:
        for name, columns in results.tables.items():
            out.write_table(f"{name.replace('_', '-')}.csv", columns)
        out.write_nodes({role: name for role, name in NODE_FILES.items() if role not in LARGE_FILES})
        out.write_nodes(LARGE_FILES, compress=False)
        for gate, node in enumerate(sequences.items(results["segments"]) if results["segments"] else []):
            save_node(node, out.folder / f"segments-gate-{gate}.seg.nrrd")
        if results["template"]:
            (out.folder / "template.zip").write_bytes(templates.template_bytes(results["template"]))
        out.figures, out.links = figures_of(results), links or {}
