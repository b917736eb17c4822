"""One subject's breathing: where each point of the end-exhale gate goes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from LungParcellationLib.figures import MotionFigures
from LungParcellationLib.methods.body import Body, find_body, find_exhale, floored_at_air
from LungParcellationLib.methods.images import check_image
from LungParcellationLib.options import SubjectOptions
from OrganMotionLib.errors import InputError
from OrganMotionLib.figures import Check
from OrganMotionLib.job import SILENT, Progress
from OrganMotionLib.methods.geometry import Volume
from OrganMotionLib.methods.parallel import chunks, map_threads, serial_blas
from OrganMotionLib.methods.registration import jacobian, register

MOST_GATES = 64
WORKING_VOXELS = 1_000_000
LEAST_MOTION_MM = 1.0

PointMap = Callable[[np.ndarray], np.ndarray]
# Gives the array that was once computed from these inputs, or computes it.
Recall = Callable[[Sequence[object], Callable[[], np.ndarray]], np.ndarray]


def compute_anew(_inputs: Sequence[object], compute: Callable[[], np.ndarray]) -> np.ndarray:
    return compute()


@dataclass(frozen=True)
class Subject:
    """Gates are read when their turn comes. `transforms` has each gate's map of points and its inverse, if given."""

    read: Callable[[Progress], Sequence[Volume]]
    transforms: Sequence[tuple[PointMap, PointMap]] = ()


@dataclass(frozen=True, eq=False)
class Motion:
    """`fields` is (gate, k, j, i, 3) on the body's grid, from end-exhale onwards through the breath."""

    body: Body
    fields: np.ndarray
    exhale_gate: int

    def at(self, points: np.ndarray) -> np.ndarray:
        """(gate, n, 3): how far points (n, 3) have moved."""
        return np.array([self.body.grid.sample(field, points) for field in self.fields])

    def figures(self) -> MotionFigures:
        grid, torso = self.body.grid, self.body.torso
        lengths = [np.linalg.norm(field[torso].astype(np.float32), axis=1) for field in self.fields[1:]]
        folded = [(jacobian(Volume(each, grid.ijk_to_ras))[torso] <= 0).mean() for each in self.fields]
        return MotionFigures(
            gates=len(self.fields),
            exhale_gate=self.exhale_gate,
            motion_mm=float(np.percentile(np.max(lengths, 0), 99)),
            folded_percent=100 * float(max(folded)),
        )


def folding(percent: float) -> Check:
    return Check(measure="Percent of the torso in which the field folds", value=percent)


def through_breath(values: np.ndarray, count: int) -> np.ndarray:
    """[gate, …] at `count` even steps around the cycle, in float32."""
    before, share = np.divmod(np.arange(count) * len(values), count)
    weights = np.zeros((count, len(values)), np.float32)
    weights[range(count), before] = 1 - share / count
    weights[range(count), (before + 1) % len(values)] += share / count
    return np.tensordot(weights, values.astype(np.float32), 1)


def estimate_motion(
    subject: Subject,
    options: SubjectOptions,
    exhale: int = -1,
    recall: Recall = compute_anew,
    progress: Progress = SILENT,
) -> Motion:
    gates = subject.read(progress.part(0, 0.1))
    _check(gates, subject, exhale, progress.part(0.1, 0.1))
    if exhale < 0:
        exhale = find_exhale(gates, progress.part(0.1, 0.15))
    body = find_body(gates[exhale], options.spacing, progress.part(0.15, 0.2))
    order = np.roll(np.arange(len(gates)), -exhale).tolist()
    if subject.transforms:
        fields = _given_fields([gates[n] for n in order], [subject.transforms[n] for n in order], body, progress)
    else:
        fields = _registered_fields([gates[n] for n in order], body, options, recall, progress.part(0.2, 1))
    return Motion(body, np.array([np.zeros_like(fields[0]), *fields]), exhale)


def _check(gates: Sequence[Volume], subject: Subject, exhale: int, progress: Progress) -> None:
    if not 2 <= len(gates) <= MOST_GATES:
        raise InputError(f"Motion needs 2 to {MOST_GATES} gates, and this scan has {len(gates)}. Choose a 4D scan.")
    if exhale >= len(gates):
        raise InputError(f"There is no gate {exhale}: choose an exhale gate from 0 to {len(gates) - 1}.")
    if subject.transforms and len(subject.transforms) != len(gates):
        raise InputError(f"There are {len(subject.transforms)} transforms for {len(gates)} gates. Give one a gate.")
    for gate in gates:
        progress(0)
        check_image(gate)
        if not gates[0].grid.holds(np.mean(gate.grid.bounds, 0)):
            raise InputError("The gates do not show the same place. Choose the gates of one scan.")


def _registered_fields(
    gates: Sequence[Volume], body: Body, options: SubjectOptions, recall: Recall, progress: Progress
) -> list[np.ndarray]:
    budget = (1000 * body.grid.voxel_ml * body.torso.size / WORKING_VOXELS) ** (1 / 3)
    working = body.grid.with_voxel(max(budget, min(gates[0].grid.voxel_mm, body.grid.voxel_mm)))
    fixed, points = floored_at_air(gates[0].on(working)), working.points()
    fixed_seen, parts = gates[0].grid.holds(points), progress.side_by_side([1] * (len(gates) - 1))

    def field_of(number: int) -> np.ndarray:
        own, gate = parts[number], gates[number + 1]
        own(0)
        moving, seen = floored_at_air(gate.on(working)), fixed_seen & gate.grid.holds(points)

        def compute() -> np.ndarray:
            field = register(
                fixed,
                moving,
                method=options.method,
                smoothness=options.smoothness,
                weight=None if seen.all() else seen,
                shape=body.grid.shape,
                progress=own,
            )
            return field.values.astype(np.float16)

        images = [fixed.values, moving.values, working.spacing]
        field = recall([*images, body.grid.shape, options.method, options.smoothness], compute)
        own(1)
        return field

    with serial_blas():
        return map_threads(field_of, range(len(parts)))


def _given_fields(
    gates: Sequence[Volume], transforms: Sequence[tuple[PointMap, PointMap]], body: Body, progress: Progress
) -> list[np.ndarray]:
    """Transforms may start at any gate and point either way. The images tell which way."""

    def moved(points: np.ndarray, gate: int, way: int) -> np.ndarray:
        parts = []
        for part in chunks(len(points), 10_000):
            progress(0.2 + 0.8 * gate / len(gates))
            parts.append(transforms[gate][way](points[part]))
        return np.vstack(parts)

    def misfit(way: int) -> float:
        common = moved(probes, 0, 1 - way)
        read = [gate.at(moved(common, n, way)) for n, gate in enumerate(gates)]
        return float(np.std(read, 0).mean())

    points = body.grid.points().reshape(-1, 3)
    probes = points[np.random.default_rng(0).choice(np.flatnonzero(body.torso), 5000)]
    way = min((0, 1), key=misfit)
    common = moved(points, 0, 1 - way)
    fields = [(moved(common, n, way) - points).reshape(*body.grid.shape, 3) for n in range(1, len(gates))]
    if not all(np.abs(field).max() < 500 for field in fields):
        raise InputError("A transform moves points by more than 500 mm, or to no number. Register the gates again.")
    return [field.astype(np.float16) for field in fields]
