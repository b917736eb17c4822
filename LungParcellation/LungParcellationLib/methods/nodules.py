"""A small tumour that touches the chest wall, followed as a rigid body by its edge against the lung.

Where tumour and wall are equally dense, no image says which of them a voxel moves with, and a deformable registration
splits the difference: a sliding tumour gets too little travel, and a fixed one too much. So for each gate g, the
translation t minimises Σ (Fg(x + t) − F(x))² over the tumour and the lung around it, by Gauss–Newton steps. F rises
from 0 halfway between lung and tumour to 1 in the tumour: ribs then look like muscle, and small vessels like lung.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LungParcellationLib.methods.images import box_around, cropped
from OrganMotionLib.methods.geometry import KJI, Grid, Volume
from OrganMotionLib.methods.registration import smooth
from OrganMotionLib.methods.registration.sampling import gradient

LARGEST_ML = 14.0  # a sphere of 30 mm; a larger tumour deforms, and its contact with the wall counts for less
LEAST_VOXELS = 8
POINT_DEPTH_MM = (3.0, 15.0)  # from a point to the lung: nearer it lies in a vessel, further in a large tumour
RIM_VOXELS = 2
LUNG_PERCENTILE = 10  # of the values around the tumour
LEAST_CONTRAST = 5.0  # of the tumour against the lung, in median absolute deviations of the tumour
LEAST_CONTACT = 0.1  # the share of the rim that is tissue; around a free tumour, only vessels are
LEAST_EIGENVALUE = 0.1  # of the Hessian's trace. A sphere has a third; a flat or a tubular edge fixes no translation
SIGMA_VOXELS = 0.7  # of a Gaussian, so that interpolation favours no whole voxels
REACH_MM = 10.0  # by which the deformable registration may be off
ITERATIONS = 15


@dataclass(frozen=True, eq=False)
class Nodule:
    """A box of one gate. The masks are (k, j, i)."""

    image: Volume
    inside: np.ndarray
    window: np.ndarray  # the tumour, and the lung around it
    threshold: float  # halfway between lung and tumour
    solid: float  # the tumour's median

    def edges(self, image: Volume) -> Volume:
        """F, of a box of any gate."""
        rise = (image.values.astype(np.float32) - self.threshold) / (self.solid - self.threshold)
        return Volume(smooth(np.clip(rise, 0, 1), (SIGMA_VOXELS,) * 3), image.ijk_to_ras)


@dataclass(frozen=True, eq=False)
class RigidFit:
    shifts: np.ndarray  # (gate, 3): mm from the gate that the target was given on
    residual_ratio: float  # its sum of squares, over that of the deformable registration; under 1


def attached_nodule(gate: Volume, outline: np.ndarray, mask: Volume | None) -> Nodule | None:
    """None for a target that is large or free, or has no edge against lung.

    outline: (n, 3), points whose box holds the `mask`; without one, the target's one point.
    """
    margin_mm = (RIM_VOXELS + 2) * gate.grid.spacing.max() + (POINT_DEPTH_MM[1] if mask is None else 0)
    image = cropped(gate, box_around(gate.grid, outline, margin_mm))
    points = image.grid.points()
    inside = _solid_around(image, outline[0]) if mask is None else (mask.at(points) > 0.5) & mask.grid.holds(points)
    rim = ndimage.binary_dilation(inside, iterations=RIM_VOXELS) & ~inside
    if not (LEAST_VOXELS <= inside.sum() <= LARGEST_ML / gate.grid.voxel_ml and rim.any()):
        return None
    solid = float(np.median(image.values[inside]))
    lung = float(np.percentile(image.values[rim], LUNG_PERCENTILE))
    threshold = (solid + lung) / 2
    has_edge = solid - lung > LEAST_CONTRAST * np.median(np.abs(image.values[inside] - solid))
    is_lung = image.values < threshold
    if not has_edge or np.mean(~is_lung[rim]) < LEAST_CONTACT:
        return None
    return Nodule(image, inside, inside | (rim & is_lung), threshold, solid)


def _solid_around(image: Volume, point: np.ndarray) -> np.ndarray:
    """(k, j, i): the tissue in a ball about a point (3,) that reaches a voxel into the lung; or nothing."""
    distance = np.linalg.norm(image.grid.points() - point, axis=-1)
    threshold = (float(image.values.flat[distance.argmin()]) + np.percentile(image.values, LUNG_PERCENTILE)) / 2
    is_solid = image.values >= threshold
    depth = distance[~is_solid].min(initial=np.inf)
    is_nodule = POINT_DEPTH_MM[0] <= depth <= POINT_DEPTH_MM[1]
    return np.asarray(is_solid & (distance <= depth + image.grid.voxel_mm) & is_nodule)


def fit_rigidly(
    gates: Sequence[Volume], nodule: Nodule, given_on: int, grid: Grid, shifts: np.ndarray
) -> RigidFit | None:
    """None unless the edge fixes a translation that fits better than `shifts`.

    shifts: (gate, k, j, i, 3) on `grid`, the deformable registration.
    """
    edges = nodule.edges(nodule.image)
    points = edges.grid.points()[nodule.window]
    template = edges.values[nodule.window]
    to_ras = np.linalg.inv(edges.ijk_to_ras[:3, :3])[KJI]  # of a gradient along k, j and i
    jacobian = gradient(edges.values, (1, 1, 1))[:, nodule.window].T @ to_ras  # (voxels, 3), per mm
    hessian = jacobian.T @ jacobian
    if np.linalg.eigvalsh(hessian)[0] <= LEAST_EIGENVALUE * np.trace(hessian):
        return None
    to_step = np.linalg.solve(hessian, jacobian.T)

    path = np.zeros((len(gates), 3))
    deformable_residual = 0.0
    rigid_residual = 0.0
    for gate in np.delete(np.arange(len(gates)), given_on).tolist():
        deformation = grid.sample(shifts[gate], points)
        path[gate] = deformation[nodule.inside[nodule.window]].mean(0)
        moving = nodule.edges(cropped(gates[gate], box_around(gates[gate].grid, points + path[gate], REACH_MM)))
        for _ in range(ITERATIONS):
            path[gate] += to_step @ (template - moving.at(points + path[gate], exact=True))
        deformable_residual += np.sum((template - moving.at(points + deformation, exact=True)) ** 2)
        rigid_residual += np.sum((template - moving.at(points + path[gate], exact=True)) ** 2)
    return RigidFit(path, rigid_residual / deformable_residual) if rigid_residual < deformable_residual else None
