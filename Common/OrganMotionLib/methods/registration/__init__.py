"""Rigid, affine and deformable registration of volumes."""

from OrganMotionLib.methods.registration import sampling
from OrganMotionLib.methods.registration.affine import fit_affine
from OrganMotionLib.methods.registration.fields import invert, jacobian, warp
from OrganMotionLib.methods.registration.pyramid import register, register_gates
from OrganMotionLib.methods.registration.sampling import Sampler, resize, smooth

__all__ = [
    "Sampler", "fit_affine", "invert", "jacobian", "register", "register_gates", "resize", "sampling", "smooth", "warp",
]  # fmt: skip
