"""What a raw scan's counts say about the scanner: its scatter, and its bow-tie where there is no air scan."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from CBCTSortingLib.figures import CountFigures
from CBCTSortingLib.methods.grid import radii
from CBCTSortingLib.methods.projections import Counts
from CBCTSortingLib.methods.scatter import USUAL_WEIGHTS, Scatter
from CBCTSortingLib.methods.source import OPEN_AIR, Projections
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.geometry import Volume

USUAL_LAG = 0.02  # of an amorphous silicon panel's first frame
BOW_TIE = 0.85  # open air at the panel's edge is darker than this share of the brightest
TISSUE = 0.45  # of water: above lung, and below soft tissue however much scatter darkens it
TISSUE_TOLERANCE = 0.04  # of water: lean and fat patients differ by as much
FEWEST_VOXELS = 30
MOST_SCATTER = 6  # times the usual
ROUNDS = 3


def calibrate(source: Projections, has_air_scan: bool, progress: Progress) -> tuple[Projections, CountFigures | None]:
    """Scatter is measured behind the blades. What they leave open is settled by soft tissue being much like water."""
    counts, geometry, options = source.integrals.counts, source.geometry, source.options
    if counts is None or geometry is None:
        return source, None
    samples = source.samples
    exposed = samples[:, *source.integrals.box]
    columns = np.arange(exposed.shape[2])
    fan = geometry.fan_angles(np.arange(len(geometry.orbit)), columns).mean(0)
    ray_radii = np.abs(geometry.orbit.source_distance.mean() * np.sin(fan))
    bow_tie = None if has_air_scan or options.air_counts else _open_air_profile(exposed, ray_radii)
    hidden_radius = 0.0
    if bow_tie:
        profile, hidden_radius = bow_tie
        counts = replace(counts, air=np.tile(profile, (exposed.shape[1], 1)))

    panel_mm = geometry.detector.size * geometry.detector.pitch
    usual = Scatter(USUAL_WEIGHTS, (float(panel_mm[1]), float(panel_mm[0])))
    origin = "none"
    for number, part in enumerate(progress.parts(ROUNDS), 1):
        if options.correct_scatter and origin != "soft tissue":
            measured = (counts.scatter or usual).fitted(samples, source.integrals.box, counts.air)
            counts, origin = replace(counts, scatter=measured), "blade shadows" if measured else "none"
        if (
            options.correct_scatter
            and (origin != "blade shadows" or number == ROUNDS)
            and (levelled := _levelled(source, counts, usual, hidden_radius, part.part(0, 0)))
        ):
            counts, origin = replace(counts, scatter=levelled), "soft tissue"
        if bow_tie:
            excess = _hidden_filter(source.with_counts(counts).survey(part), ray_radii, hidden_radius)
            counts = replace(counts, air=counts.air * np.exp(options.water * excess, dtype=np.float32))

    share = (
        np.median([counts.scatter.share(np.maximum(each, 1e-9), counts.air) for each in exposed])
        if counts.scatter
        else 0
    )
    is_raw = has_air_scan or bow_tie or share > 0.01  # counts that show none of a scanner's marks have no lag either
    lag = (USUAL_LAG if is_raw else 0.0) if options.lag is None else options.lag
    figures = CountFigures(
        air_from="air scan" if has_air_scan else "estimated bow-tie" if bow_tie else "one level",
        scatter_from=origin,
        scatter_percent=100 * float(share),
        lag_percent=100 * lag,
    )
    return source.with_counts(replace(counts, lag=lag)), figures


def soft_tissue(survey: Volume) -> np.ndarray:
    """(k, j, i): the voxels that are tissue through and through."""
    return ndimage.binary_erosion(survey.values > TISSUE)


def _open_air_profile(samples: np.ndarray, ray_radii: np.ndarray) -> tuple[np.ndarray, float] | None:
    """I0 of each column, and the radius within which the patient always hides it; None if there is no bow-tie.

    A bow-tie only thickens outwards, so within that radius I0 is at least the brightest that is seen.
    """
    brightest = ndimage.uniform_filter1d(samples, 7, axis=1).max((0, 1))
    if brightest[np.argmax(ray_radii)] > BOW_TIE * brightest.max():
        return None
    hidden_radius = float(ray_radii[brightest >= OPEN_AIR * brightest.max()].max())
    inwards = np.argsort(-ray_radii)
    brightest[inwards] = np.maximum.accumulate(brightest[inwards])
    return ndimage.gaussian_filter1d(brightest, len(brightest) / 150, mode="nearest"), hidden_radius


def _hidden_filter(survey: Volume, ray_radii: np.ndarray, hidden_radius: float) -> np.ndarray:
    """(columns,): the mm of water by which each ray reads too thin.

    An error in I0 is the same at every angle, so it makes rings. The rings' depth in soft tissue, projected along each
    ray (Abel's transform), is that error.
    """
    tissue, width = soft_tissue(survey), 2 * survey.grid.voxel_mm
    ring = np.broadcast_to(radii(survey.grid) // width, tissue.shape)[tissue].astype(int)
    filled = np.flatnonzero(np.bincount(ring, minlength=1) >= FEWEST_VOXELS)
    if not len(filled):
        return np.zeros(len(ray_radii))
    deficit = 1 - ndimage.median(survey.values[tissue], ring, filled)
    along = np.arange(-hidden_radius, hidden_radius)  # in steps of 1 mm
    radius = np.hypot(ray_radii[:, None], along)
    fading = np.clip((hidden_radius - radius) / width, 0, 1)
    return np.sum(np.interp(radius, (filled + 0.5) * width, deficit) * fading, 1)


def _levelled(
    source: Projections, counts: Counts, usual: Scatter, hidden_radius: float, progress: Progress
) -> Scatter | None:
    """So much scatter that soft tissue reads as water, by the secant method; None if it is near that already."""

    def with_more(amount: float) -> Scatter:
        return replace(usual, weights=amount * usual.weights + (counts.scatter.weights if counts.scatter else 0))

    def deficit(scatter: Scatter | None) -> float:
        survey = source.with_counts(replace(counts, scatter=scatter)).survey(progress)
        tissue = soft_tissue(survey) & (radii(survey.grid) >= hidden_radius)
        return 1 - float(np.median(survey.values[tissue])) if tissue.sum() >= FEWEST_VOXELS else 0

    amounts, deficits = [0.0, 1.0], [deficit(counts.scatter)]
    if deficits[0] < TISSUE_TOLERANCE:
        return None
    for _ in range(ROUNDS):
        deficits.append(deficit(with_more(amounts[-1])))
        if abs(deficits[-1]) < 0.005 or amounts[-1] == amounts[-2]:
            break
        slope = min((deficits[-1] - deficits[-2]) / (amounts[-1] - amounts[-2]), -1e-3)
        amounts.append(float(np.clip(amounts[-1] - deficits[-1] / slope, 0, MOST_SCATTER)))
    return with_more(amounts[-1])
