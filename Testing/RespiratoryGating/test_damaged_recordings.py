import numpy as np
import pytest

from damage import survives
from OrganMotionLib.errors import InputError
from OrganMotionLib.scene import host
from RespiratoryGatingLib.formats.plus import write_plus
from RespiratoryGatingLib.formats.plus_config import read_config
from RespiratoryGatingLib.logic import RespiratoryGatingLogic
from RespiratoryGatingLib.methods.recording import Link, Recording
from RespiratoryGatingLib.options import BreathingOptions, SweepOptions
from RespiratoryGatingLib.scene.recordings import add_recording

CONFIG = """<PlusConfiguration><CoordinateDefinitions>
<Transform From="Image" To="Probe" Matrix="0.5 0 0 1  0 0.5 0 2  0 0 1 3  0 0 0 1"/>
</CoordinateDefinitions>
<VolumeReconstruction ClipRectangleOrigin="1 2" ClipRectangleSize="20 20" OutputSpacing="1 1 1"/>
</PlusConfiguration>"""

logic = RespiratoryGatingLogic()


@pytest.mark.parametrize(("name", "victim"), [("a.igs.mha", 0), ("a.igs.nrrd", 0), ("a.igs.mha", 1)])
def test_damaged_plus_files(tmp_path, name, victim):
    times, poses = np.arange(4.0), np.tile(np.eye(4), (4, 1, 1))
    poses[:, 2, 3] = times
    links = [Link("ProbeToTracker", poses, times), Link("ReferenceToTracker", poses[[1] * 4], times)]
    files = tmp_path / name, tmp_path / "a.xml"
    write_plus(
        files[0], Recording(list(np.random.default_rng(0).integers(0, 255, (4, 24, 24), np.uint8)), times, links)
    )
    files[1].write_text(CONFIG)

    def build():
        host.clear()
        assert logic.build_sweep(logic.load(*files), SweepOptions(gating=False)).summary["pasted_frames"] > 0

    assert survives(files[victim], build, head=1500) > 0


def test_configuration_is_refused_past_10_mb(tmp_path):
    (path := tmp_path / "a.xml").write_bytes(CONFIG.encode().ljust(10 * 2**20))
    assert ("Image", "Probe") in read_config(path).transforms
    path.write_bytes(path.read_bytes() + b" ")
    with pytest.raises(InputError, match="larger than 10 MB"):
        read_config(path)


def test_damaged_traces(tmp_path, cine):
    frames = add_recording(
        Recording([frame[::8, ::8] for frame in cine.recording.frames[:100]], np.arange(100) / 10), "a"
    )
    np.savetxt(tmp_path / "a.csv", np.c_[np.arange(100) / 10, cine.amplitude[:100]], "%.3f", ",", header="time,belt")

    def gate():
        results = logic.find_breathing(
            frames, BreathingOptions(trace_use="replace"), logic.load_trace(tmp_path / "a.csv")
        )
        assert np.isfinite(results.signal["amplitude"]).all()

    assert survives(tmp_path / "a.csv", gate) > 0
