"""The figures of each kind of result. Their names are the keys of summary.json."""

from dataclasses import dataclass, field

from OrganMotionLib.figures import Figures, Record, part

LEAST_CONFIDENCE = 0.5  # below this correlation, the images show too little at a target to tell its own path
LEAST_JACCARD = 0.6  # leaving a subject out: a jump to another optimum of k-means gives about 0.5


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
class MarginFigures(Record):
    """How far a target's centre goes in each of six directions, and the volumes of its segment; in the gate window."""

    target: str
    from_target_gate_mm: dict[str, float]
    from_mid_position_mm: dict[str, float]
    least_confidence: float
    edge_difference_mm: float | None = None  # by which a point's edge against the lung moves otherwise than its path
    volume_ml: float | None = None
    itv_ml: float | None = None
    whole_breath_itv_ml: float | None = None


@dataclass(frozen=True, kw_only=True)
class BreathMotionFigures(Figures, MotionFigures):
    inhale_gate: int
    is_one_way: bool
    target_gate: int | None = None
    window_gates: list[int] | None = None
    margins: list[MarginFigures] = field(default_factory=list)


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
    region_certainty: list[float] | None = None
    least_jaccard_subjects: float | None = None
    least_jaccard_gates: float | None = None
    least_jaccard_truncation: float | None = None
    atypical_subject: int | None = None  # counted from 1: in the template's motion, but not in its regions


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
    recovery_standard_error: dict[str, list[float]] | None = None
    site_ranks: dict[str, list[int]] | None = None  # for each lesion; sites that noise cannot tell apart share a rank
    lesion_motion_mm: list[float] | None = None
    regions_without_skin: list[int] | None = None


@dataclass(frozen=True, kw_only=True)
class LandmarkFigures(Record):
    landmarks: int
    landmark_error_before_mm: float
    landmark_error_mm: float
    largest_landmark_error_mm: float | None = None


@dataclass(frozen=True, kw_only=True)
class RigidFigures(Record):
    rigid_shift_mm: list[float]  # of the fixed image's centre
    rigid_turn_degrees: float


@dataclass(frozen=True, kw_only=True)
class QualityFigures(Record):
    """Within the body."""

    match_correlation: float
    inverse_consistency_mm: float  # the median
    inverse_consistency_95th_percentile_mm: float
    jacobian_range: list[float]


@dataclass(frozen=True, kw_only=True)
class RegistrationFigures(Figures):
    match: MatchFigures | None = part()
    folded_percent: float
    largest_shift_mm: float
    shift_99th_percentile_mm: float | None = None
    rigid: RigidFigures | None = part()
    quality: QualityFigures | None = part()
    landmarks: LandmarkFigures | None = part()
