"""The figures of each kind of result. Their names are the keys of summary.json."""

from dataclasses import dataclass

from OrganMotionLib.figures import Figures, Record, part


@dataclass(frozen=True, kw_only=True)
class MatchFigures(Record):
    """Of two torsos: Dice overlaps where both scans see, and folding."""

    torso_overlap: float
    lungs_overlap: float
    match_folded_percent: float
    seen_percent: float


@dataclass(frozen=True, kw_only=True)
class MotionFigures(Record):
    gates: int
    exhale_gate: int
    motion_mm: float
    folded_percent: float


@dataclass(frozen=True, kw_only=True)
class RegionFigures(Figures):
    subjects: int
    reference_subject: int
    gates: list[int]
    exhale_gate: list[int]
    seen_percent: list[float]
    folded_percent: float
    spacing_mm: float
    truncation: int
    explained_percent: float
    singular_values: dict[str, list[float]]
    region_motion_mm: list[float]
    section_point: list[float]
    has_skin: bool
    has_correlations: bool
    least_jaccard_subjects: float | None = None
    least_jaccard_gates: float | None = None
    least_jaccard_truncation: float | None = None


@dataclass(frozen=True, kw_only=True)
class Lesion(Record):
    position_ras: list[float]
    region: int
    motion_mm: float


@dataclass(frozen=True, kw_only=True)
class Site(Record):
    lesion: int
    rank: int
    r: float
    a: float
    s: float
    region: int
    correlation: float
    amplitude_mm: float


@dataclass(frozen=True, kw_only=True)
class MarkerFigures(Figures):
    match: MatchFigures | None = part()
    template_subjects: int
    lesions: list[Lesion]
    sites: list[Site]


@dataclass(frozen=True, kw_only=True)
class PetFigures(Figures):
    exhale_gate: int
    lesions_ras: list[list[float]]
    sites_ras: dict[str, list[float]]
    gates_in_window: dict[str, int]
    recovery: dict[str, list[float]]
    images: list[str]
    regions_without_skin: list[int] | None = None


@dataclass(frozen=True, kw_only=True)
class LandmarkFigures(Record):
    landmarks: int
    landmark_error_before_mm: float
    landmark_error_mm: float


@dataclass(frozen=True, kw_only=True)
class RegistrationFigures(Figures):
    match: MatchFigures | None = part()
    folded_percent: float
    largest_shift_mm: float
    landmarks: LandmarkFigures | None = part()
