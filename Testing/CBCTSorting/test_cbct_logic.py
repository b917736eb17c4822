import numpy as np
import pytest

from CBCTSortingLib import selftest
from CBCTSortingLib.logic import CBCTSortingLogic
from CBCTSortingLib.methods import phantom
from CBCTSortingLib.options import CBCTOptions
from CBCTSortingLib.scene import scans
from OrganMotionLib.errors import Cancelled, InputError
from OrganMotionLib.job import Progress
from OrganMotionLib.scene import host, sequences
from OrganMotionLib.scene.files import save_node, save_scene
from OrganMotionLib.scene.volumes import matrix_from, voxels

LOGIC, QUICK = CBCTSortingLogic(), CBCTOptions(method="fdk", spacing=10, bins=4)


@pytest.fixture(scope="module")
def made():
    return phantom.scan(200, 64, position="FFS", seed=1)


@pytest.mark.parametrize("check", selftest.CHECKS)
def test_self_test(check):
    check()


def test_a_saved_scene_gives_the_same_results_in_the_same_nodes(made, tmp_path):
    first = LOGIC.reconstruct(scans.add_scan(made.scan, "Scan"), QUICK)
    before, summary = voxels(first["volume"]).copy(), first.summary
    save_scene(tmp_path / "a.mrb")
    host.clear()
    host.scene().ReadFromMRB(str(tmp_path / "a.mrb"))
    count, node = host.scene().GetNumberOfNodes(), host.scene().GetFirstNodeByName
    again = LOGIC.reconstruct(node("Scan"), QUICK, into=node("CBCT 1"))
    assert host.scene().GetNumberOfNodes() == count
    assert (again.summary["position"], again.summary["frames_per_bin"]) == ("FFS", summary["frames_per_bin"])
    np.testing.assert_allclose(voxels(again["volume"]), before, atol=0.05)


def test_a_sequence_and_its_file_give_what_the_stack_gives(made, tmp_path):
    stack, options = scans.add_scan(made.scan, "Scan"), CBCTOptions(method="fdk", spacing=10, bins=4, position="FFS")
    frames, placement = host.add_node("vtkMRMLSequenceNode", "Frames"), matrix_from(stack.GetIJKToRASMatrix)
    sequences.set_volumes(frames, made.scan.frames[:, None], placement, (1000 * made.scan.times).tolist(), "time", "ms")
    save_node(frames, tmp_path / "a.seq.nrrd")
    expected = LOGIC.reconstruct(stack, options)
    for node in (frames, LOGIC.load(tmp_path / "a.seq.nrrd")):
        results = LOGIC.reconstruct(node, options, geometry=scans.geometry_of(stack))
        np.testing.assert_allclose(results.signal["time_s"], made.scan.times, atol=1e-5)
        np.testing.assert_allclose(voxels(results["volume"]), voxels(expected["volume"]), atol=0.05)


def test_a_cancelled_job_leaves_the_scene_alone(made):
    def cancel(fraction, _text):
        if fraction > 0.5:
            raise Cancelled

    stack = scans.add_scan(made.scan, "Scan")
    count = host.scene().GetNumberOfNodes()
    with pytest.raises(Cancelled):
        LOGIC.reconstruct(stack, QUICK, progress=Progress(cancel))
    assert host.scene().GetNumberOfNodes() == count


def test_preview_and_plan_agree_with_the_job(made):
    stack = scans.add_scan(made.scan, "Scan")
    results, plan = LOGIC.reconstruct(stack, QUICK), LOGIC.plan(stack, QUICK)
    assert plan.grid.shape == voxels(results["volume"]).shape and plan.bytes > 5 * voxels(results["volume"]).nbytes
    assert LOGIC.compare(LOGIC.preview_job(stack, QUICK).run(), results["volume"]).summary["psnr_db"] > 20
    assert LOGIC.compare(results["volume"], results["volume"]).summary["mse"] == 0
    with pytest.raises(InputError, match="sequence holds 3D"):
        LOGIC.reconstruct(results["volumes"], QUICK)
