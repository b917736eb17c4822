"""The gate: open only while everything is known to be well, and the breath or the target is inside its window."""

from dataclasses import replace

import numpy as np

from OrganMotionLib.i18n import tr as _
from OrganMotionLib.methods.phase import in_window
from RespiratoryGatingLib.methods.breathing.inhale import side_of
from RespiratoryGatingLib.methods.breathing.wall import WALL_PIXELS
from RespiratoryGatingLib.methods.frames import Box, grey, reduced, scaling
from RespiratoryGatingLib.methods.live import faults
from RespiratoryGatingLib.methods.live.clock import Freshness, StreamClock
from RespiratoryGatingLib.methods.live.follower import Follower, Measure
from RespiratoryGatingLib.methods.live.guard import LEAPT, PoseGuard
from RespiratoryGatingLib.methods.live.orientation import Inhale, Orientation, runs_against
from RespiratoryGatingLib.methods.live.reading import Reading
from RespiratoryGatingLib.methods.live.repeats import RepeatDetector
from RespiratoryGatingLib.methods.live.rhythm import Rhythm
from RespiratoryGatingLib.methods.live.targets import LiveTargets
from RespiratoryGatingLib.methods.live.training import TrainingWindow
from RespiratoryGatingLib.methods.observation import SMALL_PIXELS
from RespiratoryGatingLib.options import BreathingOptions, LiveOptions

RECOVERY_S = 0.6
RELEARN_AFTER_S = 2.0
COUGH_SPEED = 2.0  # times the usual top speed
SPEED_OVER_S = 0.1
SLOWEST_USUAL_SPEED = 1.0  # amplitudes a second; after calm first breaths, an ordinary one is no cough


class Gate:
    """`inhale` is a script's standing word on which way is inhale. An operator can `confirm` it instead."""

    def __init__(self, options: LiveOptions, inhale: Inhale | None = None) -> None:
        self.options = options
        self.clock = StreamClock()
        self.reading = Reading()
        self.poses = PoseGuard()
        self.targets = LiveTargets()
        self._training = TrainingWindow()
        self._orientation = Orientation(inhale)
        self._view: tuple = ()
        self._learned: tuple[Follower, Rhythm] | None = None
        self._repeats = RepeatDetector()
        self._fresh = Freshness()
        self._familiar_time = -np.inf
        self._hold = (-np.inf, "")
        self._moved = ""
        self.repeated = False  # whether the last frame was the one before it again
        self.measured = False  # whether it gave an amplitude

    @property
    def has_learned(self) -> bool:
        return self._learned is not None

    @property
    def confirmed(self) -> bool:
        return bool(self._learned and not self._inhale_objection(self._learned[0]))

    @property
    def inhale_vector(self) -> np.ndarray:
        """(2,): the way that the organs move in the frames as the amplitude rises; 0 while it learns."""
        return self._learned[0].direction if self._learned else np.zeros(2)

    @property
    def inhale_direction(self) -> str | None:
        return side_of(self._learned[0].direction) if self._learned else None

    @property
    def inhale_is_assumed(self) -> bool:
        """Whether the gate goes by a direction that no one has stated or seen."""
        if not (self._learned and self.confirmed and self._needs_inhale):
            return False
        return not self._orientation.is_known(self._learned[0].direction, self.options.inhale_towards)

    @property
    def breaths_per_minute(self) -> float | None:
        return 60 / self._learned[1].period if self._learned else None

    @property
    def beats_per_minute(self) -> float | None:
        return pulse.per_minute if self._learned and (pulse := self._learned[0].pulse) else None

    @property
    def awaits_acceptance(self) -> bool:
        return bool(fault := self.reading.fault) and fault in (LEAPT, faults.REPLACED, faults.TARGET_AWAY, self._moved)

    @property
    def boundary_centre(self) -> np.ndarray | None:
        """(3,), RAS mm."""
        return self.targets.centre(self.options.boundary_at == "end-exhale")

    @property
    def frame_is_in_window(self) -> bool:
        """The last frame itself, whatever the latency."""
        return bool(self._learned and not self.reading.fault and self._inside(self._learned[1], 0.0))

    def confirm(self) -> None:
        """The operator has seen the amplitude rise on inhaling."""
        if self._learned:
            self._orientation.confirm(self._learned[0].direction)

    def turn_over(self) -> None:
        """Swaps inhale and exhale, which then has to be confirmed."""
        if self._learned:
            follower = self._learned[0]
            follower.turn_over()
            self._orientation.turn_over()
            self._learned = follower, Rhythm(follower.learned, self._orientation.is_turned_over)
            self.targets.forget_end_exhale()
            self.hold(self._inhale_objection(follower) or self._training.state)

    def accept_position(self) -> None:
        """The operator takes the organ's, the target's or the probe's present place for the right one."""
        if self.reading.fault == LEAPT:
            self.poses = PoseGuard()
            self._learned = None
            self._training.clear()
        elif self._learned:
            self._learned[0].accept()
            self.targets.accept()
        self._moved = ""
        self.hold(self._training.state if self._learned is None else _("The new position was accepted"))

    def hold(self, fault: str) -> Reading:
        """Closes the gate until the stream has been well for a while."""
        self._hold = self.clock.time + RECOVERY_S, fault
        return self._closed(fault)

    def check(self, now: float) -> Reading:
        """To be called between frames, on the clock of their arrivals."""
        if now - self._fresh.arrival > self._fresh.stale_after:
            self.reading = replace(
                self.reading, open=False, fault=faults.STALLED, quality=0.0, cardiac_phase=np.nan, targets=()
            )
        return self.reading

    def update(
        self,
        frame: np.ndarray,
        arrival: float,
        stamp: float | None = None,
        pose: np.ndarray | None = None,
        pose_is_lost: bool = False,
    ) -> Reading:
        """frame: (rows, columns). arrival, stamp: s, by our clock and the sender's. pose: (4, 4), pixels to mm."""
        self.clock.advance(arrival, stamp)
        time = self.clock.time
        whole = Box.within(frame)
        was_untracked = self.poses.pose is None
        frame = grey(frame)
        medium = reduced(frame, whole.scaled_to(WALL_PIXELS))
        zoom = np.divide(frame.shape, medium.shape)[::-1]
        box = Box.within(medium, np.divide(self.options.roi, np.tile(zoom, 2)) if self.options.roi else ())
        small = reduced(medium[box.slices], box.scaled_to(SMALL_PIXELS))
        if (view := (frame.shape, frame.dtype, box, self.options.still_probe)) != self._view:
            if self._view and view[0] != self._view[0]:
                self.targets.keep_first(0)
                self.poses = PoseGuard()
            self._view = view
            self._learned = None
            self._repeats.restart()
            self._training.clear()
        self.repeated = self._repeats.is_repeat(small, self._learned[0].mask if self._learned else None)
        if self.repeated:
            self.reading = replace(self.reading, time=time)
            return self.check(max(arrival, self._fresh.arrival + time - self._fresh.time))
        gap = self._fresh.renew(time, arrival - self.clock.delay)

        pose_fault = self._check_pose(pose, pose_is_lost, whole, was_untracked)
        to_mm = self.to_mm()
        self.measured = False
        self.reading = replace(self.reading, time=time, cardiac_phase=np.nan, targets=())
        self.targets.follow(frame, time, None if pose_fault else to_mm)
        self.reading = replace(self.reading, targets=tuple(self.targets.places))

        placed = (np.eye(4) if self.poses.pose is None else self.poses.pose) @ scaling(zoom)
        if self._learned and runs_against(self._learned[0].direction, self.options.inhale_towards):
            self.turn_over()
        if self._learned:
            pixel_mm = None if to_mm is None else np.linalg.norm(to_mm[:3, :2], axis=0) * zoom
            is_trusted = time > self._hold[0]
            measure = self._learned[0].measure(medium, small, time, placed, pixel_mm, self.poses.is_moving, is_trusted)
            self.reading = replace(self.reading, quality=measure.quality)
            if measure.amplitude is not None:
                self._familiar_time = time
                self.measured = True
                self._training.clear(unless_since=time - RELEARN_AFTER_S)
                return self._judge(*self._learned, measure, gap, pose_fault)
        is_lost = self._learned is None or time - self._familiar_time > RELEARN_AFTER_S
        roi = (box.left, box.top, box.width, box.height) if self.options.roi else ()
        if follower := self._training.train(
            medium, time, placed, BreathingOptions(roi=roi, still_probe=self.options.still_probe)
        ):
            self._adopt(follower)
        return self.hold(pose_fault or (self._training.state if is_lost else faults.UNFAMILIAR))

    def _check_pose(self, pose: np.ndarray | None, is_lost: bool, box: Box, was_untracked: bool) -> str:
        fault = self.poses.check(pose, is_lost, self.clock.time, box)
        if fault == LEAPT and not self._learned:  # nothing rests on the earlier poses yet
            self.poses = PoseGuard()
            was_untracked = True
            fault = self.poses.check(pose, is_lost, self.clock.time, box)
        if was_untracked and self.poses.pose is not None:
            self._learned = None
            self._training.clear()
        if self.poses.is_moving and self._moved == faults.REPLACED:  # the pose was frozen, and has come back
            self._moved = ""
        return fault

    def to_mm(self) -> np.ndarray | None:
        """(4, 4): the frame's pixels to RAS mm; None if their size is unknown."""
        pose = np.eye(4) if self.poses.pose is None else self.poses.pose
        sizes = np.linalg.norm(pose[:3, :2], axis=0)
        if self.options.pixel_size:
            return pose * (*(self.options.pixel_size / sizes), 1, 1)
        return None if np.abs(sizes - 1).max() < 1e-5 else pose

    def _closed(self, fault: str) -> Reading:
        self.reading = replace(self.reading, open=False, fault=fault)
        return self.reading

    def _judge(self, follower: Follower, rhythm: Rhythm, measure: Measure, gap: float, pose_fault: str) -> Reading:
        assert measure.amplitude is not None
        options = self.options
        amplitude = measure.amplitude
        stale = self._fresh.stale_after
        if (end_exhale := rhythm.add(self.clock.time, amplitude)) is not None:
            follower.adapt(end_exhale, self.poses.is_moving)
        self.targets.note_amplitude(amplitude)
        self.reading = replace(
            self.reading,
            amplitude=amplitude,
            phase=rhythm.phase(),
            held=rhythm.is_held(),
            cardiac_phase=measure.cardiac_phase,
        )
        if measure.drift_mm > options.drift_limit and not self._moved:
            self._moved = (
                faults.DRIFTED.format(drift=measure.drift_mm) if np.isfinite(measure.drift_mm) else faults.REPLACED
            )
        if pose_fault:
            return self.hold(pose_fault)
        speed = abs(amplitude - rhythm.before_now(SPEED_OVER_S)) / SPEED_OVER_S
        if speed > COUGH_SPEED * max(rhythm.usual_speed, SLOWEST_USUAL_SPEED):
            return self.hold(faults.SUDDEN)
        if self.clock.delay > stale or gap > RECOVERY_S:
            return self.hold(faults.LATE if self.clock.delay > stale else faults.STALLED)
        if fault := self._objection(follower):
            return self._closed(fault)
        if self.clock.time < self._hold[0]:
            return self._closed(self._hold[1])
        is_open = self._inside(rhythm, options.latency)
        is_away = options.boundary and not is_open and self.targets.has_left(self.clock.time)
        self.reading = replace(self.reading, open=is_open, fault=faults.TARGET_AWAY if is_away else "")
        return self.reading

    def _objection(self, follower: Follower) -> str:
        """A boundary is fixed in space, so it needs neither the sign of the breath nor a watch on drift."""
        options = self.options
        if options.cardiac_window and follower.pulse is None:
            return faults.NO_PULSE
        if options.boundary and not self.targets.is_placed:
            return (
                faults.NO_TARGET
                if not len(self.targets)
                else faults.NO_SCALE
                if self.to_mm() is None
                else faults.TARGET_LOST
            )
        if self._needs_inhale and (fault := self._inhale_objection(follower)):
            return fault
        if options.boundary:
            return ""
        return self._moved or (faults.HELD if self.reading.held and options.gate_by == "phase" else "")

    @property
    def _needs_inhale(self) -> bool:
        return not self.options.boundary or self.options.boundary_at == "end-exhale"

    def _inhale_objection(self, follower: Follower) -> str:
        return self._orientation.objection(follower.direction, self.options.inhale_towards)

    def _inside(self, rhythm: Rhythm, latency: float) -> bool:
        options = self.options
        reading = self.reading
        beats_ahead = latency * (self.beats_per_minute or 0) / 60
        if options.cardiac_window and not in_window(reading.cardiac_phase + beats_ahead, *options.cardiac_window):
            return False
        if options.boundary:
            centre = self.boundary_centre
            return centre is not None and self.targets.is_inside(centre, options.boundary, latency, reading.time)
        if options.gate_by == "amplitude":
            return options.amplitude_from <= rhythm.forecast(latency) < options.amplitude_to
        return bool(in_window(reading.phase + latency / rhythm.period, options.phase_from, options.phase_to))

    def _adopt(self, follower: Follower) -> None:
        if self._orientation.is_turned_over:
            follower.turn_over()
        # To learn a new image is to take a new baseline, which only a tracked probe's travel accounts for.
        if self._learned and not follower.was_swept:
            self._moved = self._moved or faults.REPLACED
        self._learned = (follower, Rhythm(follower.learned, self._orientation.is_turned_over))
        self._familiar_time = self.clock.time
