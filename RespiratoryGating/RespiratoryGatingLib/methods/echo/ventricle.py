"""Which part of the picture is the ventricle, and whether the pictures decide that.

Through the chest it lies by the probe, and the atria may fill the middle of the picture. From the oesophagus an atrium
lies by the probe, and shrinks as the ventricle in the middle fills. The chambers are told apart by what holds in every
view:

    vote = valves + timing + WHOLE_WEIGHT · corr(contraction, inward motion of the whole heart)³
"""

from dataclasses import dataclass, replace

import numpy as np

from RespiratoryGatingLib.methods.echo.checks import counts_alike, likeness, ventricle_vote
from RespiratoryGatingLib.methods.echo.contraction import contraction, inward_motion
from RespiratoryGatingLib.methods.echo.motion import Motion, View
from RespiratoryGatingLib.methods.echo.systoles import Systoles

WHOLE_WEIGHT = 0.6
DEEP_VOTE = 0.3  # by which a deeper chamber must beat the near one; most views are through the chest
MIDDLE_VOTE = 0.1  # likewise if both are one chamber, of which the near part may be mixed with an atrium
NEAR_VOTE = 1.0  # by which the near one must beat the deep one, to be certain though the middle moves otherwise
LIKE_MIDDLE = 0.8  # correlation of the near curve with the middle's, below which they are two chambers
CONFIRMING_VOTE = 0.2  # of the valves and the timing, below which only the walls say which is systole


@dataclass(frozen=True)
class Ventricle:
    view: View  # that expects it where it was found
    curve: np.ndarray  # (frames,), its contraction
    is_clear: bool
    witnesses: tuple[np.ndarray, ...] = ()  # (frames,) curves of other parts of the heart

    def counts_like(self, systoles: Systoles, times: np.ndarray) -> bool:
        """Whether another part of the heart bears out the number of beats."""
        return any(counts_alike(systoles, witness, times) for witness in self.witnesses)


def given_ventricle(view: View, motion: Motion, times: np.ndarray) -> Ventricle:
    """The one that the user's ROI is centred on."""
    return Ventricle(view, contraction(view, motion, times), is_clear=True)


def find_ventricle(view: View, motion: Motion, times: np.ndarray) -> Ventricle:
    """times: (frames,), in seconds. It is clear only if its place is, and the valves or the timing bear it out."""
    middle_view = replace(view, ventricle=view.middle)
    near = contraction(view, motion, times)
    middle = contraction(middle_view, motion, times)
    deep = contraction(replace(view, ventricle=view.opposite(view.ventricle)), motion, times)
    whole = inward_motion(view, motion)

    def vote_for(curve: np.ndarray) -> float:
        by_whole = likeness(curve, whole, times) ** 3  # a weak correlation is the heart's swing
        return ventricle_vote(curve, motion.flow_residual, times) + WHOLE_WEIGHT * by_whole

    def is_confirmed(curve: np.ndarray) -> bool:
        return ventricle_vote(curve, motion.flow_residual, times) > CONFIRMING_VOTE

    for_middle = vote_for(middle) - vote_for(near)
    for_deep = vote_for(deep) - vote_for(near)
    is_one_chamber = likeness(near, middle, times) > LIKE_MIDDLE
    if likeness(middle, deep, times) > 0 and not is_one_chamber:  # the deep part is of the middle's chamber
        for_middle = max(for_middle, for_deep)
    if view.is_transoesophageal or for_middle > (MIDDLE_VOTE if is_one_chamber else DEEP_VOTE):
        # An atrium fills as the ventricle ejects, and near the probe its walls are the better seen.
        if likeness(near, middle, times) + likeness(np.diff(near), np.diff(middle), times[1:]) < 0:
            return Ventricle(middle_view, middle - near, False, (deep, whole))
        return Ventricle(middle_view, middle, is_one_chamber and is_confirmed(middle), (deep, whole))
    is_placed = is_one_chamber or for_deep < -NEAR_VOTE
    return Ventricle(view, near, is_placed and is_confirmed(near), (middle, whole))
