"""McKinnon and Bates's correction: only what a still volume fails to explain is reconstructed from few views."""

from dataclasses import dataclass

import numpy as np

from CBCTSortingLib.methods.fdk import Images, fdk, project
from CBCTSortingLib.methods.filtering import RampFilter
from CBCTSortingLib.methods.grid import crossed_grid, radii
from OrganMotionLib.job import Progress
from OrganMotionLib.methods.geometry import Grid
from OrganMotionLib.methods.parallel import map_threads
from OrganMotionLib.methods.registration.sampling import smooth

# How far the patient may reach beyond the field of view, in mm. A half fan's is wider than most.
MARGIN, HALF_FAN_MARGIN = 70, 10


@dataclass(frozen=True)
class Residuals:
    """The all-projection volume on a grid that holds all that the rays cross, and the projections less its own."""

    ramp: RampFilter
    grid: Grid
    still: np.ndarray
    images: np.ndarray

    @classmethod
    def of(
        cls, projections: Images, ramp: RampFilter, spacing: float, progress: Progress, blur: float = 0
    ) -> "Residuals":
        """`blur` is the mm by which the still volume is smoothed along the body."""
        geometry = ramp.geometry
        grid = crossed_grid(geometry, spacing, HALF_FAN_MARGIN if geometry.is_half_fan else MARGIN)
        # Unwindowed, or every still edge would be left in the residuals.
        still = fdk(projections, RampFilter(geometry, hann=False), grid, progress=progress.part(0, 0.45))
        still = smooth(still, (blur / spacing, 0, 0))
        still[:, radii(grid) > grid.positions(0)[-1]] = 0
        images = project(still, grid, geometry, progress.part(0.45, 0.95))
        map_threads(
            lambda view: np.subtract(projections[view], images[view], out=images[view]),
            range(len(images)),
            progress.part(0.95, 1),
        )
        return cls(ramp, grid, still, images)

    def correction(self, views: np.ndarray, grid: Grid, progress: Progress) -> np.ndarray:
        return fdk(self.images, self.ramp, grid, views, progress=progress)
