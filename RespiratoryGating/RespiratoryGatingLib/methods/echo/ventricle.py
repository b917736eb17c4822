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
DEEP_VOTE = 0.3  # by which the deep part must beat the near one; most views are through the chest
MIDDLE_VOTE = 0.15  # by which the middle must, if both are one chamber: its near part may be mixed with an atrium
NEAR_VOTE = 1.0  # by which the near one must beat the deep one, to be certain though the middle moves otherwise
LIKE_MIDDLE = 0.8  # correlation of the near curve with the middle's, below which they are two chambers
SAME_CURVE = 0.95  # above which there is nothing to choose between them
LIKE_ATRIUM = 0.1  # below which the near one is an atrium
ATRIUM_WEIGHT = 0.4  # low, since the near curve may also be only clutter
LIKE_WHOLE = 0.88  # correlation with the whole heart's motion, which atria in the middle of the picture stay under
MORE_LIKE_WHOLE = 0.1  # than the near curve
UNRELATED = 0.5  # |correlation|, under which the near curve is neither the middle's chamber nor its atrium
LIKE_DEEP = 0.85  # correlation of the middle's curve with the deep one, from which the two outweigh such a near one
CONFIRMING_VOTE = 0.2  # of the valves and the timing, below which only the walls say which is systole


@dataclass(frozen=True)
class Ventricle:
    view: View  # that expects it where it was found
    curve: np.ndarray  # (frames,), its contraction
    is_clear: bool
    witnesses: tuple[np.ndarray, ...] = ()  # (frames,) curves of other parts of the heart
    is_contested: bool = False  # the rest of the heart turns at other moments

    def counts_like(self, systoles: Systoles, times: np.ndarray) -> bool:
        """Whether another part of the heart bears out the number of beats. times: (frames,), in seconds."""
        return any(counts_alike(systoles, witness, times) for witness in self.witnesses)


def given_ventricle(view: View, motion: Motion, times: np.ndarray) -> Ventricle:
    """The one that the user's ROI is centred on. times: (frames,), in seconds."""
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

    for_deep = vote_for(deep) - vote_for(near)
    agreement = likeness(near, middle, times)
    is_one_chamber = agreement > LIKE_MIDDLE
    middle_as_whole = likeness(middle, whole, times)
    reasons_for_middle = (
        view.is_transoesophageal,
        middle_as_whole > max(LIKE_WHOLE, likeness(near, whole, times) + MORE_LIKE_WHOLE),
        not is_one_chamber and for_deep > DEEP_VOTE and likeness(middle, deep, times) > 0,
        is_one_chamber and agreement < SAME_CURVE and vote_for(middle) - vote_for(near) > MIDDLE_VOTE,
    )
    if any(reasons_for_middle):
        # An atrium fills as the ventricle ejects, and near the probe its walls are the better seen.
        curve = middle - ATRIUM_WEIGHT * near if agreement < LIKE_ATRIUM else middle
        return Ventricle(middle_view, curve, is_one_chamber and is_confirmed(middle), (deep, whole))
    is_placed = is_one_chamber or for_deep < -NEAR_VOTE
    is_contested = not is_placed and abs(agreement) < UNRELATED and likeness(middle, deep, times) > LIKE_DEEP
    return Ventricle(view, near, is_placed and is_confirmed(near), (middle, whole), is_contested)
