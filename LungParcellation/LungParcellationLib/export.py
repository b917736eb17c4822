"""Results written from the scene to files, with their report."""

from pathlib import Path

from LungParcellationLib.scene import templates
from LungParcellationLib.scene.results import LungResults
from OrganMotionLib.export import exporting

NODE_FILES = {
    "anatomy": "anatomy.nrrd",
    "segmentation": "regions.seg.nrrd",
    "labels": "regions.nrrd",
    "skin": "skin.vtp",
    "sites": "markers.mrk.json",
    "motion": "motion.seq.nrrd",
    "images": "images.seq.nrrd",
    "transform": "field.nrrd",
    "warped": "registered.nrrd",
}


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
        out.write_nodes(NODE_FILES)
        if results["template"]:
            (out.folder / "template.zip").write_bytes(templates.template_bytes(results["template"]))
        out.figures, out.links = figures_of(results), links or {}
