import cv2
import numpy as np
import pytest
import SimpleITK as sitk

from burned_in import FONTS, burn, dithered, ink, likeness, recompressed
from RespiratoryGatingLib.formats.reading import read_recording
from RespiratoryGatingLib.methods.frames import Box, spread_out
from RespiratoryGatingLib.methods.sector.fan import scanned_shape
from RespiratoryGatingLib.methods.sector.network import CELL, text_log_odds
from RespiratoryGatingLib.methods.sector.screening import Screen
from RespiratoryGatingLib.methods.sector.text import passing_text
from shared import data

SHAPE = (360, 480)


def screened(frames, modality=""):
    return Screen(frames, Box.within(frames[0]), modality).search()


def sector_of(frames, modality=""):
    return screened(frames, modality).sector


def is_hidden(frames, opacity, shown):
    """Whether no export can show the text that was burned into the `shown` frames."""
    screening = screened(frames)
    return screening.suspect[shown].all() or not screening.sector[opacity > 0.1].any()


@pytest.fixture(scope="module")
def frames(cine):
    return [cv2.resize(frame, SHAPE[::-1]) for frame in cine.recording.frames[::10]]


@pytest.mark.parametrize("font", FONTS)
@pytest.mark.parametrize("height", [10, 15, 30])
def test_no_trace_of_a_name_is_left(frames, font, height):
    rng = np.random.default_rng(height + len(font))
    opacity = ink(SHAPE, "POE, Edna 77123", font, height, rng.uniform((120, 60), (360, 320)))
    burned = burn(frames, opacity, rng.choice([255, 200]))
    sector = sector_of(burned)
    assert likeness(burned[3] * sector, opacity) < 0.1
    assert not sector[opacity > 0.1].any()
    assert sector.sum() > 0.75 * sector_of(frames).sum()


def test_black_text_and_text_that_shows_only_briefly(frames):
    opacity = ink(SHAPE, "DOE JANE", "DejaVuSans-Bold", 18, (240, 280))
    for burned in (burn(frames, opacity, 0), burn(frames[:3], opacity) + frames[3:]):
        assert not sector_of(burned)[opacity > 0.1].any()


@pytest.mark.parametrize("seed", range(4))
def test_a_name_of_the_tissues_own_grey_is_blanked(frames, seed):
    rng = np.random.default_rng(seed)
    opacity = ink(SHAPE, "Smith, John", FONTS[seed], 16, rng.uniform((180, 140), (300, 300)))
    level = np.mean([frame[opacity > 0.3] for frame in frames])
    assert not sector_of(burn(frames, opacity, level))[opacity > 0.1].any()


@pytest.mark.parametrize("text", ["R", "Wu Yao"])
@pytest.mark.parametrize("shown", [np.s_[:1], np.s_[17:18], np.s_[9:12], np.s_[:]])
def test_one_letter_and_one_frame_are_enough(frames, text, shown):
    opacity = ink(SHAPE, text, "DejaVuSans", 16, (230, 250))
    burned = list(frames)
    burned[shown] = burn(frames[shown], opacity)
    sector = sector_of(burned)
    assert not sector[opacity > 0.1].any()
    assert sector.sum() > 0.92 * sector_of(frames).sum()


@pytest.mark.parametrize(
    ("name", "height", "middle", "level", "shown"),
    [
        ("fast-apical.mp4", 28, (360, 70), 32, np.s_[14:15]),
        ("two-beats-long-axis.mp4", 40, (245, 125), 2, np.s_[4:6]),
        ("two-beats.dcm", 13, (300, 280), 50, np.s_[4:6]),
        ("ecg-in-sector.mp4", 11, (440, 400), 31, np.s_[5:6]),
    ],
)
def test_a_faint_name_that_is_switched_on_and_off_is_hidden(name, height, middle, level, shown):
    burned = list(read_recording(data(f"echo/{name}")).frames[:20])
    opacity = ink(burned[0].shape, "Wu Yao 40417", "DejaVuSans", height, middle)
    burned[shown] = burn(burned[shown], opacity, level)
    assert is_hidden(burned, opacity, shown)


@pytest.mark.parametrize(
    ("name", "text", "font", "height", "middle", "level", "shown"),
    [
        ("echo/swinging-long-axis.mp4", "MRN 286114", "cmss10", 20, (392, 46), 0, np.s_[:]),
        ("echo/two-beats.dcm", "van der Berg", "STIXGeneralBol", 16, (365, 310), 50, np.s_[:]),
        ("echo/fast-apical.mp4", "MRN 286114", "cmss10", 11, (199, 433), 21, np.s_[1:5]),
        ("echo/fast-apical.mp4", "van der Berg", "cmtt10", 13, (376, 59), 102, np.s_[6:13]),
        ("echo/fast-apical.mp4", "Okafor, N.", "cmr10", 40, (358, 51), 55, np.s_[5:7]),
        ("lung-ultrasound/clip-2.mov", "Okafor, N.", "cmr10", 16, (200, 41), 155, np.s_[:]),
    ],
)
def test_a_name_near_the_tissues_grey_leaves_no_trace(name, text, font, height, middle, level, shown):
    burned = list(read_recording(data(name)).frames[:14])
    opacity = ink(burned[0].shape, text, font, height, middle)
    burned[shown] = burn(burned[shown], opacity, level)
    burned = recompressed(burned)
    screening = screened(burned)
    assert max(likeness(frame, opacity) for frame in burned) > 0.15
    assert max(likeness(frame, opacity) for frame in (burned * screening.sector)[~screening.suspect]) < 0.1


@pytest.mark.parametrize(
    ("angle", "middle", "length"), [(0, (40, 150), 1), (90, (150, 200), 1), (-90, (250, 150), 3), (45, (200, 250), 2)]
)
def test_a_name_near_the_tissues_grey_that_flashes_at_any_angle_is_hidden(angle, middle, length):
    burned = list(read_recording(data("lung-ultrasound/clip-2.mov")).frames[:14])
    turn = cv2.getRotationMatrix2D(middle, angle, 1)
    shape = burned[0].shape
    opacity = cv2.warpAffine(ink(shape, "Okafor, N.", "cmr10", 16, middle), turn, shape[::-1])
    shown = np.s_[6 : 6 + length]
    burned[shown] = burn(burned[shown], opacity, burned[6][opacity > 0.3].mean() + 12)
    assert likeness(burned[6], opacity) > 0.15
    assert is_hidden(burned, opacity, shown)


def test_a_flash_too_faint_for_a_line_leaves_its_frames_out_unless_it_is_slow_or_recurs():
    sector = np.ones((20 * CELL, 20 * CELL), bool)
    log_odds = np.full((40, 20, 20), -6, np.float32)
    log_odds[5:8, 4:7, 4:7] = 0
    log_odds[18:31, 12:15, 12:15] = -np.abs(np.arange(-6, 7))[:, None, None]
    log_odds[[12, 25, 38], 4:7, 14:17] = 0
    blank, suspect = passing_text(log_odds, sector)
    assert not blank.any() and np.flatnonzero(suspect).tolist() == [4, 5, 6, 7, 8]


@pytest.mark.parametrize("level", [90, 140])
def test_a_faint_blurred_name_in_every_frame_is_blanked(level):
    clip = read_recording(data("lung-ultrasound/clip-1.mov")).frames
    frames = [clip[index] for index in spread_out(len(clip), 30)]
    opacity = cv2.GaussianBlur(ink(frames[0].shape, "Okafor, N.", "cmss10", 20, (126, 63)), (0, 0), 1.2)
    assert not sector_of(recompressed(burn(frames, opacity, level)))[opacity > 0.1].any()


@pytest.mark.parametrize("height", [50, 80, 130])
@pytest.mark.parametrize("shown", [np.s_[4:6], np.s_[:]])
def test_large_type_is_hidden(frames, height, shown):
    burned = frames[:14]
    opacity = ink(SHAPE, "Edna", "DejaVuSans-Bold", height, (240, 220))
    burned[shown] = burn(burned[shown], opacity)
    assert is_hidden(burned, opacity, shown)


@pytest.mark.parametrize("angle", [90, 45, -20])
def test_a_slanted_name_is_blanked_to_its_last_initial(frames, angle):
    turn = cv2.getRotationMatrix2D((240, 220), angle, 1)
    opacity = cv2.warpAffine(ink(SHAPE, "Okafor, N.", "DejaVuSansMono", 16, (240, 220)), turn, SHAPE[::-1])
    assert not sector_of(burn(frames[:14], opacity))[opacity > 0.1].any()


@pytest.mark.parametrize("shape", [(16, 16), (17, 41), (97, 130), (201, 263)])
def test_the_network_covers_a_picture_of_any_size(shape):
    assert text_log_odds([np.zeros(shape, np.uint8)] * 3).shape == tuple(np.ceil(np.divide(shape, CELL)))


def test_a_brief_name_that_is_half_blanked_as_steady_text_is_hidden_whole():
    burned = list(read_recording(data("echo/two-beats-long-axis.mp4")).frames[:30])
    opacity = ink(burned[0].shape, "van der Berg", "DejaVuSansMono-Bold", 40, (182, 287))
    burned[:8] = burn(burned[:8], opacity, 80)
    assert is_hidden(recompressed(burned), opacity, np.s_[:8])


@pytest.mark.parametrize(
    ("name", "text", "height", "middle"),
    [("swinging-short-axis.mp4", "Okafor, N.", 13, (371, 514)), ("ecg-in-sector.mp4", "MRN 286114", 11, (328, 68))],
)
def test_a_small_black_name_on_the_rim_or_by_the_probe_is_blanked(name, text, height, middle):
    frames = read_recording(data(f"echo/{name}")).frames[:30]
    opacity = ink(frames[0].shape, text, "cmtt10", height, middle)
    burned = burn(frames, opacity, 0)
    assert likeness(burned[5] * sector_of(frames), opacity) > 0.5
    assert likeness(burned[5] * sector_of(burned), opacity) < 0.1


@pytest.mark.parametrize("shown", [0, 47, 99])
def test_for_one_picture_only_the_frames_round_it_are_searched(cine, shown):
    burned = [cv2.resize(frame, SHAPE[::-1]) for frame in cine.recording.frames[:100]]
    here, elsewhere = (ink(SHAPE, "DOE JANE", "DejaVuSans", 16, (240, row)) for row in (280, 180))
    for frame, opacity in ((shown, here), ((shown + 51) % 100, elsewhere)):
        burned[frame] = burn([burned[frame]], opacity)[0]
    screening = Screen(burned, Box.within(burned[0])).search(among=np.flatnonzero(np.abs(np.arange(100) - shown) < 16))
    assert not screening.sector[here > 0.1].any() and screening.sector[elsewhere > 0.1].all()
    assert 0 < abs(screening.stand_in(shown) - shown) < 8 and screening.suspect[(shown + 51) % 100]


@pytest.mark.parametrize("gain", [0, 0.3])
def test_a_lifted_probe_is_no_text_and_a_page_of_text_is(frames, gain):
    lifted = [(frame * gain).astype(np.uint8) for frame in frames[:16]] + frames[16:]
    screening = screened(lifted)
    assert screening.sector[sector_of(frames)].mean() > 0.99 and not screening.suspect.any()
    page = np.max([ink(SHAPE, "DOE JANE 1961-02-03", "DejaVuSans", 12, (240, row)) for row in range(130, 300, 13)], 0)
    lifted[22:24] = burn(lifted[22:24], page)
    assert is_hidden(lifted, page, np.s_[22:24])


def test_a_label_that_is_dragged_or_blinks_is_blanked_and_its_frames_stay(frames):
    dragged = [ink(SHAPE, "DOE JANE", "DejaVuSans", 14, (200 + 3 * n, 200 + 2 * n)) for n in range(len(frames))]
    blinking = [dragged[0] * (n % 6 < 3) for n in range(len(frames))]
    for opacities in (dragged, blinking):
        burned = [burn([frame], opacity)[0] for frame, opacity in zip(frames, opacities, strict=True)]
        screening = screened(burned)
        assert not screening.sector[np.max(opacities, 0) > 0.1].any() and screening.suspect.mean() < 0.1


@pytest.mark.parametrize("colour", [(255, 255, 0), (255, 255, 255)])
@pytest.mark.parametrize("middle", [(330, 200), (420, 250)])
def test_brief_text_in_colour_doppler_is_blanked_and_the_jets_are_not(colour, middle):
    burned = list(read_recording(data("dicom/US-PAL-8-10x-echo")).frames)
    jets = np.ptp(burned, axis=-1).max(0) > 100
    assert sector_of(burned)[150:330, 280:380][jets[150:330, 280:380]].all()
    opacity = ink(jets.shape, "DOE JANE", "DejaVuSans-Bold", 16, middle)
    burned[3] = burn([burned[3]], opacity[..., None], np.array(colour))[0]
    assert is_hidden(burned, opacity, 3)


@pytest.mark.parametrize(("name", "scale"), [("two-beats-long-axis.mp4", 0.7), ("two-beats.dcm", 0.5)])
def test_a_dithered_logo_or_ecg_is_not_taken_for_echoes(name, scale):
    frames = read_recording(data(f"echo/{name}")).frames[:34]
    frames = [cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for frame in frames]
    plain = sector_of(frames)
    screening = screened(list(map(dithered, frames)))
    is_lit = (np.mean(frames, 0) > 20).view(np.uint8)
    tissue = plain & (cv2.morphologyEx(is_lit, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)) > 0)  # without the logo
    assert screening.sector[tissue].mean() > 0.995 and not screening.suspect.any()
    assert not screening.sector[np.flatnonzero(plain.any(1))[-1] + 6 :].any()


def test_dither_is_not_taken_for_text_and_does_not_hide_it(frames):
    tissue = sector_of(frames) & (np.mean(frames, 0) > 20)
    assert sector_of(list(map(dithered, frames)))[tissue].mean() > 0.995
    opacity = ink(SHAPE, "DOE JANE", "DejaVuSans", 14, (240, 280))
    assert not sector_of(list(map(dithered, burn(frames, opacity, 200))))[opacity > 0.1].any()


@pytest.mark.parametrize("count", [2, 3, 5, 17])
@pytest.mark.parametrize("kind", ["uint16", "float", "colour"])
def test_a_name_is_blanked_in_few_frames_of_any_type(frames, count, kind):
    opacity = ink(SHAPE, "DOE JANE", "DejaVuSans", 18, (240, 280))
    burned = np.array(burn(frames[:count], opacity))
    converted = {"uint16": burned * np.uint16(200), "float": burned / 255 - 1, "colour": np.stack([burned] * 3, -1)}
    sector = sector_of(list(converted[kind]))
    assert not sector[opacity > 0.1].any()
    assert sector.sum() > 0.85 * sector_of(frames).sum()


def test_coloured_text_as_light_as_the_tissue(frames):
    letters = ink(SHAPE, "DOE JANE", "DejaVuSans-Bold", 18, (240, 280)) > 0.5
    coloured = np.repeat(np.array(frames)[..., None], 3, -1)
    coloured[:, letters] = np.clip(coloured[:, letters] + (90, -46, 0), 0, 255)
    assert not sector_of(list(coloured))[letters].any()


def test_an_ecg_that_runs_over_the_echoes_is_blanked_and_a_doppler_box_is_not(frames):
    columns = np.arange(10, 330)
    trace = np.column_stack([columns, 320 - 25 * np.exp(-0.1 * (columns % 90 - 45) ** 2)]).astype(np.int32)
    line = cv2.polylines(np.zeros(SHAPE, np.uint8), [trace], False, 255, 1, cv2.LINE_AA) / 255
    assert line[sector_of(burn(frames, line))].sum() < 0.02 * line.sum()
    corners = np.array([(210, 100), (280, 100), (310, 280), (180, 280)])
    box = cv2.polylines(np.zeros(SHAPE, np.uint8), [corners], True, 255, 1, cv2.LINE_AA) / 255
    assert sector_of(burn(frames, box)).sum() > 0.995 * sector_of(frames).sum()


def test_an_ecg_that_scrolls_into_the_sector_is_blanked(frames):
    columns, lines = np.arange(10, 300), []
    for index in range(len(frames)):
        trace = np.column_stack([columns, 345 - 25 * np.exp(-0.1 * ((columns + 7 * index) % 90 - 45) ** 2)])
        lines.append(cv2.polylines(np.zeros(SHAPE, np.uint8), [trace.astype(np.int32)], False, 220))
    sector = sector_of(list(np.maximum(frames, lines)))
    assert not sector[np.any(lines, 0)].any() and sector.sum() > 0.92 * sector_of(frames).sum()


@pytest.mark.parametrize("seed", range(6))
def test_a_fan_is_whole_though_parts_of_it_are_dark(seed):
    rng = np.random.default_rng(seed)
    row, column = np.indices(SHAPE)
    above = rng.uniform(0, 120)
    radius = np.hypot(row + above, column - 240)
    angle = np.arctan2(column - 240, row + above)
    fan = (np.abs(angle) < rng.uniform(0.3, 0.5)) & (radius > above + 20) & (radius < above + 340)
    shadow = (np.abs(angle - rng.uniform(-0.2, 0.2)) < 0.08) & (radius > above + 150)
    step = (-1) ** seed  # the probe above, or below
    found = scanned_shape((fan & ~shadow)[::step])[::step]
    assert np.sum(fan & ~found) < 0.002 * fan.sum() and np.sum(found & ~fan) < 0.02 * fan.sum()


def test_still_skin_above_a_dark_layer_stays(frames):
    layered = np.array(frames)
    layered[:, :22] = frames[0][:22]
    layered[:, 22:36] = 0
    assert sector_of(list(layered))[:22][frames[0][:22] > 40].mean() > 0.98


def test_a_clock_a_banner_and_a_colour_bar_are_left_out(frames):
    marked = np.array(frames)
    marked[:, :12, :150] = 90
    marked[:, 20:120, 455:475] = np.linspace(255, 20, 100)[:, None]
    for second, frame in enumerate(marked):
        cv2.putText(frame, f"10:{second:02d}", (10, 60), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 2)
    assert not sector_of(list(marked))[(marked != frames).any(0)].any()


def test_real_anatomy_stays_and_the_ecg_goes():
    frames = read_recording(data("echo/ecg-in-sector.mp4")).frames
    sector = sector_of(frames)
    assert sector[40:90, 315:360].all() and not sector[484:].any()
    frames = read_recording(data("echo/swinging-apical.mp4")).frames
    saturated = cv2.erode(np.min(frames, 0), np.ones((9, 9)))[250:] > 245
    assert saturated.sum() > 300 and sector_of(frames)[250:][saturated].all()


def test_mr_has_no_sector():
    stack = sitk.GetArrayFromImage(sitk.ReadImage(data("liver-cine-mr/sagittal.seq.nrrd"))).squeeze()
    assert sector_of(list(np.moveaxis(stack, stack.shape.index(300), 0))).all()
    assert sector_of([np.pad(np.ones((20, 20), np.uint8), 20)] * 3, "MR").all()
