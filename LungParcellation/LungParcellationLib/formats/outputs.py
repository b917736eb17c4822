"""The file that each output is written to, by its role. In a subject's folder, these are never gates."""

LARGE_FILES = {  # compressing them would take longer than making them, or gain little
    "transforms": "transforms.seq.nrrd",
    "mid_position": "mid-position.nrrd",
    "average": "average.nrrd",
    "mip": "mip.nrrd",
    "images": "images.seq.nrrd",
}
NODE_FILES = {
    "anatomy": "anatomy.nrrd",
    "segmentation": "regions.seg.nrrd",
    "labels": "regions.nrrd",
    "certainty": "certainty.nrrd",
    "skin": "skin.vtp",
    "sites": "markers.mrk.json",
    "motion": "motion.seq.nrrd",
    "transform": "field.nrrd",
    "warped": "registered.nrrd",
    "match": "match.nrrd",
    "inverse_consistency": "inverse-consistency.nrrd",
    "jacobian": "jacobian.nrrd",
    "itv": "itv.seg.nrrd",
    "ventilation": "ventilation.nrrd",
    **LARGE_FILES,
}
