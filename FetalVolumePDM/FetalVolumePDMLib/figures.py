"""The figures of each kind of result. Their names are the keys of summary.json."""

from dataclasses import dataclass

from OrganMotionLib.figures import Figures, Record, part


@dataclass(frozen=True, kw_only=True)
class SectionPlane(Record):
    origin_ras: list[float]
    normal_ras: list[float]


@dataclass(frozen=True, kw_only=True)
class Suggestion(SectionPlane):
    narrows_percent: float


@dataclass(frozen=True, kw_only=True)
class CheckSection(SectionPlane):
    """A section that the fit never saw, against the one that it predicts there."""

    distance_mm: float
    area_difference_percent: float
    agrees: bool


@dataclass(frozen=True, kw_only=True)
class ChartFigures(Record):
    chart: str
    chart_weeks: list[float]  # the first and the last
    z_score: float | None = None
    z_interval: list[float] | None = None


@dataclass(frozen=True, kw_only=True)
class VolumeFigures(Figures):
    volume_ml: float
    interval_ml: list[float]  # 90%
    length_mm: float
    sections: int
    protocol_used: bool
    section_of_contour: list[int]
    residuals_mm: list[float]
    flagged_contours: list[int]
    section_planes: list[SectionPlane]
    next_section: Suggestion
    checks: list[CheckSection]
    model_livers: int
    synthetic_prior: bool
    growth: ChartFigures | None = part()


@dataclass(frozen=True, kw_only=True)
class LeaveOneOut(Record):
    bias_percent: float
    sd_percent: float
    fits: int


@dataclass(frozen=True, kw_only=True)
class ModelFigures(Figures):
    livers: int
    points: int
    synthetic_prior: bool
    mean_volume_ml: float
    scheme_1: LeaveOneOut | None = None
    scheme_2: LeaveOneOut | None = None
    refused_fits: int | None = None
