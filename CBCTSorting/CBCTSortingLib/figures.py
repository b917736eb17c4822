"""The figures of each kind of result. Their names are the keys of summary.json."""

from dataclasses import dataclass

from OrganMotionLib.figures import BreathFigures, Figures, Record, TraceFigures, part


@dataclass(frozen=True, kw_only=True)
class OrbitFigures(Record):
    scan: str  # short, half-fan or full-fan
    arc_degrees: float


@dataclass(frozen=True, kw_only=True)
class CountFigures(Record):
    """How counts became line integrals."""

    air_from: str  # I0's origin: air scan, estimated bow-tie or one level
    scatter_from: str  # blade shadows, soft tissue or none
    scatter_percent: float  # of the counts, in the median pixel
    lag_percent: float


@dataclass(frozen=True, kw_only=True)
class SignalFigures(Record):
    source: str
    quality: float | None = None  # of the projections' own signal
    looks_inverted: bool | None = None


@dataclass(frozen=True, kw_only=True)
class PhaseShift(Record):
    """Projections from each of the trace's end-inhales to the nearest of ours."""

    phase_shift: float
    phase_shift_sd: float


@dataclass(frozen=True, kw_only=True)
class VolumeFigures(Record):
    voxels: list[int]
    spacing_mm: float
    section_point: list[float]  # in the body, where it moves most


@dataclass(frozen=True, kw_only=True)
class CBCTFigures(Figures):
    projections: int
    pixels: list[int]
    binning: int
    air_counts: float | None  # the largest I0
    position: str
    position_from: str | None = None  # setting, files, anatomy or assumed
    exposed_pixels: list[int] | None = None  # columns and rows, where blades shade the rest
    counts: CountFigures | None = part()
    orbit: OrbitFigures | None = part()
    breathing: BreathFigures | None = part()
    signal: SignalFigures | None = part()
    trace: TraceFigures | None = part()
    shift: PhaseShift | None = part()
    largest_gap_per_bin: list[float] | None = None  # degrees
    volume: VolumeFigures | None = part()
    reconstruction: str | None = None  # of the bins: the method that was asked for, or the one it fell back to
    faint_targets: list[str] | None = None  # those with no edge of their own, which move as their surroundings do

    @property
    def is_timed(self) -> bool:
        """False for projections without times, sorted by a phase file."""
        return self.breathing is not None and self.breathing.breaths_per_minute is not None


@dataclass(frozen=True, kw_only=True)
class ComparisonFigures(Figures):
    mse: float
    psnr_db: float | None  # None for equal volumes
    line: list[list[float]]
