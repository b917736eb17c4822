"""The targets of a cine: their paths, their time–intensity curves, and the cine in which one stands still."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.parallel import chunks, map_threads, serial_blas
from OrganMotionLib.methods.trajectory import Trajectory
from RespiratoryGatingLib.methods.frames import grey
from RespiratoryGatingLib.methods.observation import Examination
from RespiratoryGatingLib.methods.recording import Link, Recording
from RespiratoryGatingLib.methods.sweep.poses import Tracker
from RespiratoryGatingLib.methods.tracking.patch import Patch
from RespiratoryGatingLib.options import BreathingOptions

Outlines = Mapping[str, np.ndarray]  # by name: (1, 2) for a point or (n, 2) round a lesion, as column and row

SAMPLES_A_SIDE = 277  # of a frame; 0.75 mm each in an abdominal view, which still resolves speckle
PATCH_SAMPLES = (52, 72)
PATCH_SHARE = 0.26  # of the frame's side. Smaller patches drift, and larger ones reach into other organs
WIDEST_PATCH_MM = 80.0
OUTLINE_MARGIN = 1.3  # a patch is at least so much wider than its outline
MAX_REFINEMENT = 3.0  # samples of the coarse patch
FINE_TEMPLATE_INFLATION = 600.0  # finer samples add independent speckle, but no anatomy
RADIUS_WITHOUT_SCALE = 1 / 200  # of the frame's side, for each mm of the radius


@dataclass(frozen=True)
class Followed:
    trajectories: list[Trajectory]
    in_scene: list[Trajectory]  # the same, where the scene shows the frames, whatever their true size
    intensities: dict[str, np.ndarray]  # by target: the mean grey in each frame; NaN while it is lost
    stabilised: Recording | None


class Target:
    """A point or an outline, followed through the frames that it is given."""

    def __init__(
        self,
        outline: np.ndarray,
        frame: np.ndarray,
        time: float,
        mask: np.ndarray,
        pixel_mm: float,
        refine: bool = False,
    ) -> None:
        """outline: (n, 2), columns and rows. mask: (rows, columns), the sector. pixel_mm: NaN if it is unknown.

        refine: whether to track at twice the resolution too, which halves the error and triples the time.
        """
        self.centre = centre_of(outline)
        side = np.sqrt(mask.size)
        if not _shows(mask, self.centre):
            raise InputError(
                _("The target at column {column:.0f}, row {row:.0f} lies outside the imaging sector").format(
                    column=self.centre[0], row=self.centre[1]
                )
                + _(" of these {mask_columns}×{mask_rows} frames. Place it on the tissue.").format(
                    mask_columns=mask.shape[1], mask_rows=mask.shape[0]
                )
            )
        width = max(
            np.fmin(PATCH_SHARE * side, WIDEST_PATCH_MM / pixel_mm), OUTLINE_MARGIN * np.ptp(outline, axis=0).max()
        )
        zoom = max(1, round(side / SAMPLES_A_SIDE), round(width / PATCH_SAMPLES[1]))
        samples = int(np.clip(width / zoom, *PATCH_SAMPLES))
        self.patch = Patch(frame, time, mask, self.centre, (samples, samples), zoom)
        self._tolerance = MAX_REFINEMENT * zoom
        self._fine_zoom = (zoom + 1) // 2
        self._fine_samples = samples * zoom // self._fine_zoom
        self._fine = self._fine_patch(frame, time, self.centre) if refine and zoom > 1 else None

    def follow(self, frame: np.ndarray, time: float) -> tuple[np.ndarray, float]:
        """Column and row, (2,), and confidence. Outside the sector it is lost, though its surroundings are followed."""
        detection = self.patch.follow(frame, time)
        if detection.found and _shows(self.patch.mask, detection.place):
            return self._refined(frame, time, detection.place), detection.confidence
        return np.full(2, np.nan), 0.0

    def _refined(self, frame: np.ndarray, time: float, place: np.ndarray) -> np.ndarray:
        """The fine patch has a short reach. Where it fails or strays, it starts again from the coarse one."""
        if self._fine is None:
            return place
        refined = self._fine.follow(frame, time).place
        if np.linalg.norm(refined - place) <= self._tolerance:
            return refined
        self._fine = self._fine_patch(frame, time, place)
        return place

    def _fine_patch(self, frame: np.ndarray, time: float, centre: np.ndarray) -> Patch:
        size = (self._fine_samples, self._fine_samples)
        return Patch(frame, time, self.patch.mask, centre, size, self._fine_zoom, False, FINE_TEMPLATE_INFLATION)


def centre_of(outline: np.ndarray) -> np.ndarray:
    """(2,), of (n, 2): the centroid of its area, if it has one."""
    moments = cv2.moments(outline[:, None].astype(np.float32))
    return np.divide((moments["m10"], moments["m01"]), moments["m00"]) if moments["m00"] else outline.mean(0)


def _shows(mask: np.ndarray, place: np.ndarray) -> bool:
    column, row = np.rint(place)
    return bool(0 <= row < mask.shape[0] and 0 <= column < mask.shape[1] and mask[int(row), int(column)])


def follow_targets(exam: Examination, outlines: Outlines, options: BreathingOptions, progress: Progress) -> Followed:
    first = options.target_frame
    times = exam.timeline.times
    if first >= len(times):
        raise InputError(
            _("There is no frame {first}: choose a target frame from 0 to {count}.").format(
                first=first, count=len(times) - 1
            )
        )
    shown = [_poses(recording) for recording in exam.recordings]
    scaled = [_in_mm(own, recording, options.pixel_size) for own, recording in zip(shown, exam.recordings, strict=True)]
    known = [each for each in scaled if each is not None]
    poses = np.concatenate(known) if len(known) == len(scaled) else None
    pixel_mm = np.nan if poses is None else float(np.nanmedian(np.linalg.norm(poses[:, :3, :2], axis=1)))
    radius = np.nan_to_num(1 / pixel_mm, nan=RADIUS_WITHOUT_SCALE * np.sqrt(exam.sector.size)) * options.target_radius
    trajectories = []
    intensities = {}
    for (name, outline), part in zip(outlines.items(), progress.part(0, 0.85).parts(len(outlines)), strict=True):
        with serial_blas():
            pixels, confidence = _path(exam, outline, first, pixel_mm, part)
        positions = None if poses is None else _placed(poses, pixels)
        trajectories.append(Trajectory(name, positions, confidence, times, pixels))
        intensities[name] = _intensity(exam, outline, pixels, radius)
    stabilised = _stabilised(exam, trajectories[0], first, progress.part(0.85, 1)) if options.stabilise else None
    in_scene = [replace(path, positions=_placed(np.concatenate(shown), path.pixels)) for path in trajectories]
    return Followed(trajectories, in_scene, intensities, stabilised)


def _path(
    exam: Examination, outline: np.ndarray, first: int, pixel_mm: float, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Forwards and backwards from the frame in which it was placed."""
    count = len(exam.frames)
    running = exam.timeline.running
    pixels = np.full((count, 2), np.nan)
    confidence = np.zeros(count)
    for frames in (range(first + 1, count), range(first - 1, -1, -1)):
        target = Target(outline, exam.frames[first], 0.0, exam.sector, pixel_mm, refine=True)
        pixels[first] = target.centre
        confidence[first] = 1
        for index in frames:
            if not exam.invalid[index]:
                pixels[index], confidence[index] = target.follow(
                    exam.frames[index], abs(running[index] - running[first])
                )
            progress((index - first if index > first else count - index) / count)
    return pixels, confidence


def _placed(poses: np.ndarray, pixels: np.ndarray | None) -> np.ndarray:
    return (poses[:, :3, :2] @ np.asarray(pixels)[..., None])[..., 0] + poses[:, :3, 3]


def _poses(recording: Recording) -> np.ndarray:
    """(frames, 4, 4), pixels to RAS. Without a calibration or a valid pose, the frames' own placement."""
    poses = Tracker(recording).poses(0).matrices
    is_placed = recording.hints.calibrated and np.isfinite(poses).any()
    return poses if is_placed else recording.links[0].matrices[[0] * len(poses)]


def _in_mm(poses: np.ndarray, recording: Recording, pixel_size: float | None) -> np.ndarray | None:
    """None if the size of a pixel is unknown."""
    sizes = np.linalg.norm(poses[:, :3, :2], axis=1)
    is_known = not np.allclose(np.nanmedian(sizes, 0), 1)
    if pixel_size and not (is_known and recording.tracked):
        return poses * np.c_[pixel_size / sizes, np.ones_like(sizes)][:, None]
    if not is_known and (stated := recording.pixel_size) is not None:
        return poses * [*stated, 1, 1]
    return poses if is_known else None


def _intensity(exam: Examination, outline: np.ndarray, pixels: np.ndarray, radius: float) -> np.ndarray:
    """Of the outline, or a disc, as it moves with the target; over what the sector shows of it."""
    turn = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    shape = outline - centre_of(outline) if len(outline) > 2 else radius * np.column_stack([np.cos(turn), np.sin(turn)])
    half = int(np.abs(shape).max()) + 1
    region = np.zeros((2 * half + 1, 2 * half + 1), np.uint8)
    cv2.fillPoly(region, [np.rint(shape + half).astype(np.int32)], 1)
    offsets = np.argwhere(region) - half
    means = np.full(len(pixels), np.nan)
    for index in np.flatnonzero(np.isfinite(pixels[:, 0])):
        places = offsets + np.rint(pixels[index, ::-1]).astype(int)
        rows, columns = places[((places >= 0) & (places < exam.sector.shape)).all(1)].T
        shown = exam.sector[rows, columns]
        if shown.any():
            means[index] = grey(exam.frames[index][rows[shown], columns[shown]][None]).mean()
    return means


def _stabilised(exam: Examination, path: Trajectory, first: int, progress: Progress) -> Recording:
    """Each frame, blank outside the sector, shifted so that the target keeps its place. Lost frames are blank."""
    assert path.pixels is not None
    shifts = path.pixels - path.pixels[first]
    screening = exam.screen.search(progress.part(0, 0.9, _("Looking for burned-in text")))
    sector = screening.sector

    def steady(index: int) -> np.ndarray:
        index = screening.stand_in(index)
        frame = exam.frames[index]
        frame = frame if frame.dtype in (np.uint8, np.uint16) else np.nan_to_num(frame.astype(np.float32))
        if np.isnan(shifts[index, 0]):
            return np.zeros_like(frame)
        shown = frame * (sector if frame.ndim == 2 else sector[..., None])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(shown, np.c_[np.eye(2), shifts[index]], sector.shape[::-1], flags=flags)

    parts = map_threads(
        lambda part: list(map(steady, range(part.start, part.stop))), chunks(len(shifts), 32), progress.part(0.9, 1)
    )
    frames = [frame for part in parts for frame in part]
    return Recording(frames, exam.timeline.times, [Link.fixed("IJKToRAS", exam.placement(first))])
