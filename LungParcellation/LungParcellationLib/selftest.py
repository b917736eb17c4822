"""Phantom, logic, and assertions on the scene. The desktop and pytest both run these."""

import numpy as np

from LungParcellationLib.logic import LungParcellationLogic
from LungParcellationLib.options import ParcellationOptions, PetOptions
from OrganMotionLib.scene import markups, segmentations, sequences


def check_regions_markers_and_pet() -> None:
    logic = LungParcellationLogic(cache=False)
    sample = logic.sample_job(7).run()
    regions = logic.parcellate(sample.subjects[:3], ParcellationOptions(reference_subject=1))
    motion = regions.summary["region_motion_mm"]
    assert len(segmentations.segments_of(regions["segmentation"])) == 4
    assert motion == sorted(motion, reverse=True) and 13 < motion[0] < 22 and motion[-1] < 5, motion
    assert regions.summary["exhale_gate"][:2] == [0, 4]

    advice = logic.advise_markers(regions["template"], sample.patient, sample.lesions)
    low, high = markups.world_points(advice["sites"])[advice.tables["markers"]["rank"] == 1]
    assert low[2] < 40 < high[2], "the low lesion moves with the belly, and the high one with the chest"
    assert min(low[1], high[1]) > 80, "markers go on the front"

    recovery = logic.study_pet(sample.patient_scan, PetOptions(), lesions=sample.lesions, sites=advice["sites"])
    table = recovery.tables["recovery"]
    assert np.all(table["ungated"] < table["motion_free"])
    assert table["site_1"][0] > 1.1 * table["ungated"][0], "gating from the advised site sharpens the low lesion"


def check_motion() -> None:
    logic = LungParcellationLogic(cache=False)
    sample = logic.sample_job(8).run()
    results = logic.measure_motion(sample.patient_scan, targets=sample.tumours)
    low, high = results.summary["targets"]
    assert 15 < low["travel_3d_mm"] < 18 and high["travel_3d_mm"] < 10, (low, high)
    assert results.summary["margins"][0]["itv_ml"] > 1.7 * results.summary["margins"][0]["volume_ml"]
    assert results.players == [sequences.browser_of(sample.patient_scan)]


CHECKS = (check_motion, check_regions_markers_and_pet)
