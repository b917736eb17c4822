"""Volume by gestational age: reference charts, what a foetus can hold, and growth between examinations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from scipy import special

from FetalVolumePDMLib.figures import Z_90, Examination, GrowthRate
from FetalVolumePDMLib.options import LIVER
from OrganMotionLib.errors import InputError
from OrganMotionLib.i18n import tr as _

MOST_SKEW = 5  # the range of the Box-Cox power that is searched, either way
LIVER_ML_PER_G = 0.037  # Chang's mean over Hadlock's weight, at 20 and at 24 weeks
HADLOCK_1991 = (0.578, 0.332, -0.00354)  # of ln g, in rising powers of weeks
CHANG_MEAN_ML = (-398.26, 46.199, -1.7567, 0.0236)
CHANG_ABSOLUTE_RESIDUAL_ML = (0.77956, 0.17267)
SD_PER_ABSOLUTE_RESIDUAL = 1.2533  # √(π/2)
# Charts differ twofold, and disease halves or doubles a liver. Voxels of 0.6 mm that are read as 1 mm give 4.6 times.
SMALLEST = 1 / 5
LARGEST = 4
MOST_ML_PER_G = 0.25  # no organ is a quarter of its foetus
LEAST_ML = 0.02  # about 3 mm across: too small to outline
TERM_WEEKS = 40
LEAST_WEEKS_APART = 0.5


@dataclass(frozen=True, eq=False)
class Chart:
    """Lines of equal z-score, straight from one age to the next. A mean and an SD give those at -1, 0 and 1."""

    name: str
    weeks: np.ndarray  # (ages,)
    scores: np.ndarray  # of each line: rising, with 0 among them
    lines: np.ndarray  # (lines, ages) in mL

    @classmethod
    def normal(cls, name: str, weeks: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> Chart:
        """weeks, mean, sd: (ages,), the last two in mL."""
        scores = np.array([-1.0, 0, 1])
        return cls(name, weeks, scores, mean + np.outer(scores, sd))

    def covers(self, weeks: float) -> bool:
        return bool(self.weeks[0] <= weeks <= self.weeks[-1])

    def z_score(self, weeks: float, volume_ml: float) -> float | None:
        if not self.covers(weeks):
            return None
        median, power, knots = self._scale_at(weeks)
        return _along(special.boxcox(volume_ml / median, power), knots, self.scores)

    def volume_at(self, weeks: float, z_score: float) -> float:
        median, power, knots = self._scale_at(weeks)
        transformed = _along(z_score, self.scores, knots)
        return float(median * np.nan_to_num(special.inv_boxcox(transformed, power)))

    def line(self, z_score: float) -> np.ndarray:
        """(ages,) in mL."""
        return np.array([self.volume_at(weeks, z_score) for weeks in self.weeks])

    def _scale_at(self, weeks: float) -> tuple[float, float, np.ndarray]:
        """The median M, the Box-Cox power L that takes out the skew, and ((V / M)^L - 1) / L of each line.

        As in the LMS method, L is 1 for a normal distribution and 0 for a log-normal one.
        """
        volumes = np.array([np.interp(weeks, self.weeks, line) for line in self.lines])
        median = float(np.interp(0, self.scores, volumes))
        ratios = volumes / median

        def skew(power: float) -> float:
            return float(np.diff(special.boxcox(ratios[[0, -1]], power) / self.scores[[0, -1]])[0])

        is_bracketed = skew(-MOST_SKEW) * skew(MOST_SKEW) < 0
        power = scipy.optimize.brentq(skew, -MOST_SKEW, MOST_SKEW) if is_bracketed else 1.0
        return median, power, special.boxcox(ratios, power)


def _along(x: float, xs: np.ndarray, ys: np.ndarray) -> float:
    """Linear interpolation that carries on past both ends."""
    first = np.clip(np.searchsorted(xs, x) - 1, 0, len(xs) - 2)
    slope = (ys[first + 1] - ys[first]) / (xs[first + 1] - xs[first])
    return float(ys[first] + slope * (x - xs[first]))


def chang_2003() -> Chart:
    weeks = np.linspace(20, 40, 41)
    sd = SD_PER_ABSOLUTE_RESIDUAL * _polynomial(CHANG_ABSOLUTE_RESIDUAL_ML, weeks)
    return Chart.normal("Chang et al. 2003", weeks, _polynomial(CHANG_MEAN_ML, weeks), sd)


def _polynomial(coefficients: Sequence[float], x: Any) -> Any:
    return sum(coefficient * x**power for power, coefficient in enumerate(coefficients))


def foetal_weight(weeks: float) -> float:
    """The median in g, by Hadlock's growth curve of 1991."""
    return float(np.exp(_polynomial(HADLOCK_1991, weeks)))


def possible_ml(organ: str, weeks: float | None, own_chart: Chart | None, largest_known: float) -> tuple[float, float]:
    """The least and the most that such an organ can hold.

    largest_known: the largest of the model's organs, in mL. It counts only without an age, as they may be adults'.
    """
    weight = foetal_weight(weeks or TERM_WEEKS)
    most = weight * (LARGEST * LIVER_ML_PER_G if organ == LIVER else MOST_ML_PER_G)
    if weeks is None:
        return LEAST_ML, max(most, LARGEST * largest_known)
    if own_chart and own_chart.covers(weeks):
        usual = own_chart.volume_at(weeks, 0)
        return SMALLEST * usual, LARGEST * usual
    return SMALLEST * LIVER_ML_PER_G * weight if organ == LIVER else LEAST_ML, most


def rate_of(examinations: Sequence[Examination]) -> GrowthRate:
    """The least-squares slopes of the volume and of its logarithm, with the errors of all examinations carried through.

    These count as independent, as with another reader each time. The slopes are unweighted: growth is curved, so
    weights would change which weeks they stand for.
    """
    weeks = np.array([each.weeks for each in examinations])
    if np.ptp(weeks) < LEAST_WEEKS_APART:
        raise InputError(_("The examinations are of one gestational age. Give each its own, or leave the earlier out."))
    volumes = np.array([each.volume_ml for each in examinations])
    sds = np.array([np.log(each.interval_ml[1] / each.interval_ml[0]) / (2 * Z_90) for each in examinations])
    centred = weeks - weeks.mean()
    shares = centred / (centred @ centred)
    sides = np.array([0, -Z_90, Z_90])
    ml = shares @ volumes + sides * np.linalg.norm(shares * volumes * sds)
    percent = 100 * np.expm1(shares @ np.log(volumes) + sides * np.linalg.norm(shares * sds))
    return GrowthRate(
        examinations=sorted(examinations, key=lambda each: each.weeks),
        growth_ml_per_week=ml[0],
        growth_interval_ml_per_week=ml[1:].tolist(),
        growth_percent_per_week=percent[0],
        growth_interval_percent_per_week=percent[1:].tolist(),
    )
