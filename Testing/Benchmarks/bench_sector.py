"""What the sector's mask keeps of real tissue, and what it leaves of burned-in text."""

import tempfile
import zipfile
from pathlib import Path

import cv2
import numpy as np
import SimpleITK as sitk

from burned_in import FONTS, SET_ASIDE_FONTS, burn, dithered, ink, likeness, recompressed
from echo_labels import CLIPS
from harness import PHANTOM, REAL, SEMI_SIMULATED, Row
from OrganMotionLib.errors import InputError
from OrganMotionLib.scene import host
from RespiratoryGatingLib.export import export
from RespiratoryGatingLib.formats.reading import read_recording
from RespiratoryGatingLib.logic import RespiratoryGatingLogic
from RespiratoryGatingLib.methods import echo, phantom
from RespiratoryGatingLib.methods.frames import grey, spread_out
from RespiratoryGatingLib.methods.observation import Examination
from RespiratoryGatingLib.methods.recording import Recording
from RespiratoryGatingLib.scene.recordings import add_recording
from shared import data

OTHER_CLIPS = [
    *(f"lung-ultrasound/{name}" for name in ("clip-1.mov", "clip-2.mov", "curtain.mp4", "one-breath.gif")),
    "not-breathing/eye-phantom.mp4",
    "dicom/US-PAL-8-10x-echo",
]
NAMES = ["ROE RICHARD 50982", "Okafor, N.", "LI MEI 1974-11-23", "van der Berg", "MRN 286114"]
LETTERS = list("CDFHNPTUXZ47")
SIZES = [11, 13, 16, 20, 28, 40]  # pixels to the em
TEXT_SEED = 20270107  # no constant was tuned on its cases
SCANNERS_LETTERING = {  # a line on black, in each of three scanners' own type
    "US-PAL-8-10x-echo": np.s_[28:42, 0:94],
    "US-RGB-8-epicard": np.s_[24:40, 18:202],
    "JPGLosslessP14SV1_1s_1f_8b.dcm": np.s_[22:46, 10:144],
}
CHANCE = 0.3  # a lone letter is so small that frames without it reach about 0.2
NEAR_GREY = 35  # grey levels from the tissue under the text


def tissue_of(frames):
    """The largest area that is wider than a letter, and lit in the mean."""
    mean = np.mean([grey(frames[index]) for index in spread_out(len(frames), 40)], 0)
    lit = cv2.morphologyEx((mean > 0.06 * mean.max()).view(np.uint8), cv2.MORPH_OPEN, np.ones((9, 9), np.uint8))
    labels = cv2.connectedComponents(lit)[1]
    return labels == np.bincount(labels[lit > 0]).argmax()


def screened(frames):
    return Examination([Recording(frames, np.arange(len(frames)) / 30)]).screen.search()


def rows_of_loss(what, kind, cases):
    """cases: the screening of each clean clip, and its tissue."""
    lost = [1 - screening.sector[tissue].mean() for screening, tissue in cases]
    measured = f"{max(lost):.2%} at most"
    yield Row(f"Tissue blanked, {len(lost)} {what}", kind, measured, "< 0.5%", max(lost) < 0.005)
    suspect = [screening.suspect for screening, _ in cases]
    share = np.concatenate(suspect).mean()
    measured = f"{share:.1%}; in {sum(map(np.any, suspect))} clips, {max(map(np.sum, suspect))} frames at most"
    yield Row("Their frames left out as if they showed text", kind, measured, "< 2%", share < 0.02)


def real_clips():
    return [read_recording(data(name)) for name in [*(f"echo/{name}" for name in CLIPS), *OTHER_CLIPS]]


def measure_sector_tissue():
    recordings = real_clips()
    liver = sitk.GetArrayFromImage(sitk.ReadImage(data("liver-cine-mr/sagittal.seq.nrrd"))).squeeze()
    recordings.append(Recording(list(np.moveaxis(liver, liver.shape.index(300), 0)), np.arange(300) / 6))
    cases = [(Examination([each]).screen.search(), tissue_of(each.frames)) for each in recordings]
    yield from rows_of_loss("clips", REAL, cases)


def measure_sector_cuts():
    cuts = (np.s_[:64], np.s_[:30], np.s_[-30:], np.s_[5:21], np.s_[2:10])
    cases = [(screened(each.frames[cut]), tissue_of(each.frames[cut])) for each in real_clips() for cut in cuts]
    yield from rows_of_loss("cuts of 8–64 frames from the ultrasound clips", REAL, cases)


def measure_sector_dither():
    cases = []
    for name in CLIPS:
        whole = read_recording(data(f"echo/{name}")).frames[:40]
        for scale in (0.35, 0.5, 0.7, 1):
            frames = [cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for frame in whole]
            cases.append((screened(list(map(dithered, frames))), tissue_of(frames)))
    yield from rows_of_loss(
        "copies of the echo clips in eight dithered greys, at 0.35–1 of their size", SEMI_SIMULATED, cases
    )


def typed(texts, sizes=SIZES):
    def draw(rng, shape, middle):
        return ink(shape, rng.choice(texts), rng.choice(SET_ASIDE_FONTS), int(rng.choice(sizes)), middle)

    return draw


def scanners_own(rng, shape, middle):
    name = rng.choice(list(SCANNERS_LETTERING))
    line = grey(read_recording(data(f"dicom/{name}")).frames[0])[SCANNERS_LETTERING[name]]
    shift = np.subtract(middle, np.array(line.shape[::-1]) // 2)
    return cv2.warpAffine(line / line.max(), np.c_[np.eye(2), shift], shape[::-1])


def blurred(rng, shape, middle):
    """As in a video that was scaled up."""
    return cv2.GaussianBlur(typed(NAMES, [20, 28, 40])(rng, shape, middle), (0, 0), 1.2)


def slanted(rng, shape, middle):
    turn = cv2.getRotationMatrix2D(np.float64(middle), rng.choice([90, 45, -20]), 1)
    return cv2.warpAffine(typed(NAMES)(rng, shape, middle), turn, shape[::-1])


def left_of_text(frames, tissue, rng, draw, is_near_grey, is_brief, is_compressed):
    """The most likeness to the ink in what an export may show, and the ink's contrast.

    That is any one frame, since a codec carries text on into later ones, or the mean of those that it was burned into.
    """
    row, column = rng.choice(np.argwhere(tissue))
    opacity = draw(rng, tissue.shape, (column, row))
    under = np.mean([frame[opacity > 0.3] for frame in frames])
    level = np.clip(under + rng.uniform(-NEAR_GREY, NEAR_GREY), 0, 255) if is_near_grey else rng.choice([255, 200, 0])
    length = rng.integers(1, 9) if is_brief else len(frames)
    first = rng.integers(len(frames) - length + 1)
    shown = slice(first, first + length)
    burned = list(frames)
    burned[shown] = burn(frames[shown], opacity, float(level))
    burned = recompressed(burned) if is_compressed else burned
    try:
        screening = screened(burned)
    except InputError:  # no echoes are left, so nothing is exported
        return 0.0, np.nan
    masked = burned * screening.sector
    pictures = list(masked[first:][~screening.suspect[first:]])
    if not screening.suspect[shown].all():
        pictures.append(masked[shown][~screening.suspect[shown]].mean(0))
    strokes = (opacity > 0.3) & tissue
    contrast = np.abs(np.array(frames[shown])[:, strokes] - float(level)).mean() if strokes.any() else 0.0
    return max((likeness(picture, opacity) for picture in pictures), default=0.0), contrast


def leaks(kinds, seed):
    """For each kind, `left_of_text` anywhere over the tissue of 30 frames. Every other clip is then compressed."""
    rng = np.random.default_rng(seed)
    left = {kind: [] for kind in kinds}
    for name in [*(f"echo/{name}" for name in CLIPS), *OTHER_CLIPS[:3]]:
        frames = read_recording(data(name)).frames
        tissue = tissue_of(frames)
        for kind, (draw, settings) in kinds.items():
            for number, (is_near_grey, is_brief) in enumerate(settings):
                chosen = frames[:30] if is_brief else [frames[index] for index in spread_out(len(frames), 30)]
                left[kind].append(left_of_text(chosen, tissue, rng, draw, is_near_grey, is_brief, number % 2))
    return {kind: np.transpose(cases) for kind, cases in left.items()}


def row_of_leaks(kind, values, contrasts):
    what = f"{kind}: correlation with its strokes"
    if "letter " in kind:  # a lone letter names nobody
        return Row(what, SEMI_SIMULATED, f"{np.sum(values >= CHANCE)} of {len(values)} reach {CHANCE}")
    escaped = contrasts[values >= 0.1]
    measured = f"{len(escaped)} of {len(values)} reach 0.1; at most {values.max():.2f}"
    measured += f"; at a contrast of {escaped.max():.0f} or less" if len(escaped) else ""
    measured += f"; {np.isnan(contrasts).sum()} refused" if np.isnan(contrasts).any() else ""
    return Row(what, SEMI_SIMULATED, measured, "< 0.1", not len(escaped))


def measure_sector_text(seed=TEXT_SEED):
    kinds = {  # with each case's (is_near_grey, is_brief)
        "A name in white, light grey or black": (typed(NAMES), [(False, False)] * 6),
        "A name near the tissue's grey": (typed(NAMES), [(True, False)] * 6),
        "One letter in white, light grey or black": (typed(LETTERS), [(False, False)] * 6),
        "Such a name for 1–8 frames": (typed(NAMES), [(False, True)] * 6),
        "Such a letter for 1–8 frames": (typed(LETTERS), [(False, True)] * 6),
        "A name near the tissue's grey for 1–8 frames": (typed(NAMES), [(True, True)] * 6),
    }
    return [row_of_leaks(kind, *cases) for kind, cases in leaks(kinds, seed).items()]


def measure_sector_unusual_text(seed=TEXT_SEED):
    settings = [(False, False), (True, False), (True, True), (False, True)]
    kinds = {
        "Lines in three scanners' own type": (scanners_own, settings),
        "A name of 60–160 pixels": (typed(NAMES, [60, 90, 120, 160]), settings),
        "A blurred name": (blurred, settings),
        "A slanted or upright name": (slanted, settings),
    }
    return [row_of_leaks(kind, *cases) for kind, cases in leaks(kinds, seed).items()]


def exported_pictures(folder):
    """Every whole frame among the files, the scene's included."""
    with zipfile.ZipFile(folder / "scene.mrb") as scene:
        scene.extractall(folder / "scene")
    for path in folder.rglob("*.nrrd"):
        if "End-" in path.name or path.parent == folder:
            values = sitk.GetArrayFromImage(sitk.ReadImage(path)).squeeze()
            yield values if values.ndim == 2 else values.mean(np.argmin(values.shape))
    if (folder / "cycle.mp4").exists():
        yield np.mean(read_recording(folder / "cycle.mp4").frames, 0)


def measure_sector_exports():
    rng, logic, worst = np.random.default_rng(100), RespiratoryGatingLogic(), 0
    for font, height in zip(FONTS[:4], (12, 28, 16, 20), strict=True):
        for job, scan in (
            (logic.merge_beats, echo.phantom.scan(np.arange(3) * 0.81)),
            (logic.find_breathing, phantom.scan(100)),
        ):
            opacity = ink((480, 640), NAMES[0], font, height, rng.uniform((240, 150), (400, 400)))
            frames = burn([cv2.resize(frame, (640, 480)) for frame in scan.recording.frames], opacity)
            host.clear()
            clip = add_recording(Recording(frames, scan.recording.times), "Clip")
            with tempfile.TemporaryDirectory() as folder:
                export(job(clip), folder, scene=True)
                worst = max(worst, *(likeness(picture, opacity) for picture in exported_pictures(Path(folder))))
    what = "The same in the videos, sequences and scenes of echo and breathing, four fonts and sizes"
    yield Row(what, PHANTOM, f"{worst:.2f} at most", "< 0.1", worst < 0.1)
