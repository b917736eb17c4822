"""The breathing signal of an observation, by the chosen method, rising on inhaling."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from OrganMotionLib.errors import InputError
from OrganMotionLib.figures import Check
from OrganMotionLib.i18n import tr as _
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.breaths import NoBreathing, find_turns, inhale_evidence
from OrganMotionLib.methods.timeline import runs
from RespiratoryGatingLib.methods.breathing import inhale
from RespiratoryGatingLib.methods.breathing.appearance import Appearance
from RespiratoryGatingLib.methods.breathing.baseline import baseline, detrended
from RespiratoryGatingLib.methods.breathing.causes import MIN_IN_PLANE_SHARE, other_cause
from RespiratoryGatingLib.methods.breathing.recurrence import recurrence
from RespiratoryGatingLib.methods.breathing.template import block_around, follow_block
from RespiratoryGatingLib.methods.embedding import laplacian_eigenmap, ltsa
from RespiratoryGatingLib.methods.frames import TINY, Box, shrink
from RespiratoryGatingLib.methods.observation import MIN_FRAMES, SHORTEST_S, Observation
from RespiratoryGatingLib.methods.texture import blur
from RespiratoryGatingLib.options import BreathingOptions

MIN_QUALITY = 0.15  # of recurrence
MIN_SWEPT_SHARE = 0.4  # of the change between frames, for a sweep too quick for recurrence
MAX_SLIDE = 0.3  # of the breathing, for methods that leave it in: it costs them 0.04 of correlation
TRUSTED_MOTION = 0.3  # of recurrence; with less, the appearance is tried too
SURE_RECURRENCE = 0.5  # noise lowers the in-plane share too, but the frames then still repeat with the signal
MIN_MOTION_CORRELATION = 0.8  # of another method's signal with the tracked displacement, to share its sign
UNRELIABLE_SHAPE = 0.25  # the weight of a shape that brightness or a held breath distorts
WINDOW_S = 25.0  # for a published method, in a sweep
GUIDE_WEIGHT = 1e-9  # of the default signal, which then counts only where no window reaches
MAX_EMBEDDED_FRAMES = 20_000
MAX_EMBEDDED_VALUES = 2**29

ACROSS_THE_PLANE = _(
    "the tissue moves mostly across the image plane, so the depth of a breath cannot be measured while the probe moves."
    " Turn the plane along the motion, head to foot, or gate with an external trace"
)


@dataclass(frozen=True)
class Probe:
    """What the poses of a sweep add: the shift that the probe's own motion causes, and where it jumps."""

    shift: np.ndarray  # (frames,), in multiples of the motion pattern
    station: np.ndarray  # (frames,), its number
    travels: bool


@dataclass(frozen=True)
class Signal:
    values: np.ndarray  # (frames,), in any unit
    quality: float  # its recurrence
    source: str
    certainty: inhale.Certainty  # of which way is inhale
    checks: dict[str, Check]
    direction: np.ndarray | None = None  # (2,), in which the organs move as it rises; None if it follows no motion

    @property
    def rests_on_anatomy(self) -> bool:
        """Whether its sign has better grounds than the breaths' shape."""
        return self.certainty in ("known", "assumed", "likely")


class Extractor:
    def __init__(self, observation: Observation, probe: Probe | None = None, inhale_towards: str = "auto") -> None:
        self._inhale_towards = inhale_towards
        self._seen = observation
        self._probe = probe
        self._timeline = observation.timeline
        self._track = observation.track

    def extract(self, options: BreathingOptions, progress: Progress) -> Signal:
        if options.method == "auto":
            return self._default()
        if self._seen.slide_size > MAX_SLIDE * detrended(self._track.shift, self._timeline).std():
            self._default()  # for its refusals
            raise InputError(
                _("The probe slides, which {method} would take for breathing. Use the auto method.").format(
                    method=options.method
                )
            )
        if self._probe is None and len(self._timeline.clips) == 1:
            values = self._published(slice(None), options, progress)
            return self._oriented(values, self.quality(values), options.method)
        return self._stitched(options, progress)

    def quality(self, values: np.ndarray) -> float:
        """The recurrence of texture or of brightness with a signal, (frames,), whichever is higher."""
        turns = find_turns(detrended(values, self._timeline), self._timeline)
        return max(recurrence(looks, values, turns) for looks in (self._textures, self._appearance.brightness))

    @property
    def _is_swept(self) -> bool:
        """A quick sweep leaves no image to come back to. Its test is that the shift explains each step."""
        return bool(self._probe and self._probe.travels and self._track.in_plane_share >= MIN_SWEPT_SHARE)

    @property
    def _view_changes(self) -> bool:
        return bool(self._probe and self._probe.travels) or self._seen.is_fanned

    @cached_property
    def _appearance(self) -> Appearance:
        return Appearance(self._seen.stack, self._seen.mask)

    @property
    def _textures(self) -> np.ndarray:
        return self._track.textures[:, ::2, ::2]

    def _default(self) -> Signal:
        shift = self._track.shift
        quality = recurrence(self._textures, shift, find_turns(detrended(shift, self._timeline), self._timeline))
        if quality < TRUSTED_MOTION:
            values, other = self._appearance.signal(self._timeline)
            turns = find_turns(values, self._timeline)
            # Two strokes have less to repeat with than many.
            least = MIN_QUALITY if len(turns.in_order) <= 3 else TRUSTED_MOTION
            if other > max(least, quality) and not turns.objection():
                return self._oriented(values, other, "appearance")
        if self._probe:
            shift = shift - self._probe.shift
        signal = self._oriented(shift, quality, "motion")
        if self._view_changes and self._track.in_plane_share < MIN_IN_PLANE_SHARE and quality < SURE_RECURRENCE:
            raise NoBreathing(ACROSS_THE_PLANE)
        level = baseline(signal.values, self._timeline, self._track.view, self._track.decorrelation_rate)
        return replace(signal, values=signal.values - level)

    def _oriented(self, values: np.ndarray, quality: float, source: str) -> Signal:
        swing = detrended(values, self._timeline)
        turns = find_turns(swing, self._timeline)
        moved = detrended(self._track.shift, self._timeline)
        if cause := other_cause(self._seen, moved, turns.period, from_motion=source != "appearance"):
            raise NoBreathing(cause)
        if self._timeline.running[-1] < SHORTEST_S:
            raise self._seen.too_short()
        if quality < MIN_QUALITY and not np.isnan(turns.period) and not self._is_swept:
            raise NoBreathing(
                _("the images do not repeat from one breath to the next. Hold the probe on an organ that moves")
            )
        if objection := turns.objection():
            raise NoBreathing(objection)
        along = np.corrcoef(swing, moved)[0, 1]
        # An embedding bends the shape of a breath; the tracked shift keeps it.
        follows_motion = source == "motion" or abs(along) > MIN_MOTION_CORRELATION
        if source != "motion" and follows_motion:
            shape = np.sign(along) * moved
            if not (own := find_turns(shape, self._timeline)).objection():
                swing = shape
                turns = own
        shape_evidence = inhale_evidence(swing, turns, self._timeline)
        # Brightness does not keep a breath's shape, and a held breath would pass for the rest at end-exhale.
        if source == "appearance" or find_turns(self._track.shift, self._timeline).holds:
            shape_evidence = UNRELIABLE_SHAPE * np.clip(shape_evidence, -1, 1)
        sense = 1 if along >= 0 else -1
        if source == "appearance":
            found = inhale.from_brightness(self._seen, swing, shape_evidence)
        else:
            found = inhale.from_motion(self._seen, sense, shape_evidence, self._inhale_towards)
        signal = Signal(found.sign * values, quality, source, "guessed", self._checks(moved))
        if source == "appearance" or not follows_motion:
            return signal
        direction = found.sign * sense * inhale.motion_direction(self._seen)
        return replace(signal, certainty=found.certainty, direction=direction)

    def _checks(self, moved: np.ndarray) -> dict[str, Check]:
        size = moved.std() + TINY
        heart = self._seen.heartbeat
        shares = {
            "heart": ("The heartbeat's motion, as a share of the breathing's", heart.size if heart else 0),
            "probe": ("The probe's slide that was taken out, as a share of the breathing", self._seen.slide_size),
        }
        checks = {name: Check(measure=measure, value=float(value / size)) for name, (measure, value) in shares.items()}
        if self._is_swept:
            measure = "Share of the change between frames that is motion with the signal"
            checks["steps"] = Check(measure=measure, value=self._track.in_plane_share, least=MIN_SWEPT_SHARE)
        return checks

    def _published(self, part: slice, options: BreathingOptions, progress: Progress) -> np.ndarray:
        frames = self._seen.exam.frames[part]
        box = self._seen.box
        if options.method == "template":
            return follow_block(frames, box if options.roi else self._clearest_block(), progress)
        size = (max(4, box.width // options.downsampling), max(4, box.height // options.downsampling))
        if len(frames) > MAX_EMBEDDED_FRAMES or len(frames) * size[0] * size[1] > MAX_EMBEDDED_VALUES:
            raise InputError(
                _(
                    "{method} takes up to {most_embedded_frames:,} frames, and {most_embedded_values:,} pixels in all."
                    " Raise the downsampling, or use the auto method."
                ).format(
                    method=options.method,
                    most_embedded_frames=MAX_EMBEDDED_FRAMES,
                    most_embedded_values=MAX_EMBEDDED_VALUES,
                )
            )
        embed = ltsa if options.method == "ltsa" else laplacian_eigenmap
        rows = shrink(frames, box, size, progress.part(0, 0.3))
        return embed(rows, min(options.neighbours, len(frames) // 3), progress.part(0.3, 1))

    def _clearest_block(self) -> Box:
        pattern = self._track.pattern
        evidence = blur(np.sum(pattern.field * pattern.sensitivity, 0), 4)
        row, column = np.unravel_index(evidence.argmax(), evidence.shape)
        return block_around(self._seen.to_frame(np.array([column, row])), self._seen.box)

    def _stitched(self, options: BreathingOptions, progress: Progress) -> Signal:
        """A published method holds for one view. Each stretch gets its sign, depth and level from the default."""
        guide = self._default()
        total = GUIDE_WEIGHT * guide.values
        weight = np.full(len(guide.values), GUIDE_WEIGHT)
        length = max(4 * MIN_FRAMES, round(WINDOW_S / self._timeline.interval))
        for view in runs(self._timeline.clip + (self._probe.station if self._probe else 0)):
            size = min(length, view.stop - view.start)
            count = 1 + int(np.ceil(2 * (view.stop - view.start - size) / size))
            for start in np.linspace(view.start, view.stop - size, count if size >= MIN_FRAMES else 0).astype(int):
                part = slice(start, start + size)
                done = start / len(weight)
                values = self._published(part, options, progress.part(done, done))
                design = np.column_stack([values, np.ones(size)])
                taper = np.hanning(size + 2)[1:-1]
                total[part] += taper * (design @ np.linalg.lstsq(design, guide.values[part])[0])
                weight[part] += taper
        return replace(guide, values=total / weight, quality=self.quality(total / weight), source=options.method)
