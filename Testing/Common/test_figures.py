import json
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from CBCTSortingLib.figures import CBCTFigures, OrbitFigures
from OrganMotionLib.errors import InputError
from OrganMotionLib.figures import Check, TargetFigures
from OrganMotionLib.methods.parallel import serial_blas

BARE = CBCTFigures(projections=np.int64(660), pixels=[512, 384], binning=1, air_counts=None, position="HFS")


def test_a_record_is_written_flat_and_read_back_whole():
    checks = {"flow": Check(measure="Flow", value=0.8, least=0.45)}
    targets = [TargetFigures(target="1", found_percent=100, travel_mm=[1, 2, 3])]
    full = replace(BARE, orbit=OrbitFigures(scan="short", arc_degrees=200), verification=checks, targets=targets)
    for figures in (BARE, full):
        assert CBCTFigures.read(json.loads(json.dumps(figures.written()))) == figures
    assert full.written()["arc_degrees"] == 200 and "arc_degrees" not in BARE.written()
    assert BARE.written()["air_counts"] is None and "targets" not in BARE.written()


@pytest.mark.parametrize("value", [0.4, 2.1, np.nan])
def test_a_check_that_fails_refuses(value):
    assert Check(measure="Match", value=1, least=0.5, most=2).required("Poor").value == 1
    with pytest.raises(InputError, match="Poor"):
        Check(measure="Match", value=value, least=0.5, most=2).required("Poor")


def test_overlapping_scopes_leave_blas_as_they_found_it():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = threads(), serial_blas(), serial_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        during = threads()
        second.__exit__(None, None, None)
        assert 1 in during and threads() == before
        assert max(before) == 2
