import numpy as np
import pytest
import SimpleITK as sitk

from OrganMotionLib.errors import InputError
from OrganMotionLib.formats.images import open_image


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_whole_files_are_read_and_cut_ones_refused(tmp_path, suffix):
    values, path = np.random.default_rng(0).integers(0, 999, (9, 20, 30), np.int16), tmp_path / f"a{suffix}"
    sitk.WriteImage(sitk.GetImageFromArray(values), path)
    with open_image(path) as image:
        np.testing.assert_array_equal(image.pixels(), values)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match="cut short"), open_image(path) as image:
        image.pixels()


def test_a_list_of_frames_is_read_from_a_folder_with_a_percent_sign(tmp_path):
    (folder := tmp_path / "my%20data").mkdir()
    frames = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    header = "NRRD0004\ntype: uint8\ndimension: 3\nsizes: 4 3 2\nkinds: domain domain list\nencoding: raw\n\n"
    (folder / "a.igs.nrrd").write_bytes(header.encode() + frames.tobytes())
    with open_image(folder / "a.igs.nrrd") as image:
        np.testing.assert_array_equal(image.pixels(), frames)


@pytest.mark.parametrize("packed", [False, True])
def test_a_header_that_declares_more_than_its_file_can_hold_is_refused_unread(tmp_path, monkeypatch, packed):
    sitk.WriteImage(sitk.Image([20, 20, 20], sitk.sitkUInt8), path := tmp_path / "a.mha", packed)
    path.write_bytes(path.read_bytes().replace(b"20 20 20", b"2000 2000 970"))
    with pytest.raises(InputError, match="cut short"), open_image(path) as image:
        monkeypatch.setattr(image.reader, "Execute", None)
        image.pixels()
