"""No view turns inhale over without a word, and the user's word settles each."""

import numpy as np
import pytest

from probe_angles import recorded, streamed, views


@pytest.fixture(scope="module")
def all_views():
    return list(views(("upright", "to the feet"), ("at exhale", "at inhale")))


def test_every_unstated_sign_is_told_with_its_side_and_only_three_oddities_pass_as_usual(all_views):
    for view in all_views:
        r, told, signal = recorded(view)
        assert "inhale_towards" in told
        if signal:
            assert abs(r) > 0.99 and not signal.inhale_is_clear
            assert (signal.inhale_direction == view.feet) == (r > 0) and f"{signal.inhale_direction}" in told
            assert signal.inhale_is_usual == (view.oddities in (0, 3))


def test_the_stated_side_is_right_in_every_view(all_views):
    for view in all_views:
        r, told, signal = recorded(view, inhale_towards=view.feet)
        assert r > 0.99 and signal.inhale_is_clear and "inhale" not in told.lower()


def test_a_flipped_signal_names_the_other_side(all_views):
    assert recorded(all_views[0], flip=True)[2].inhale_direction == "left"


def test_live_the_stated_side_opens_the_gate_at_exhale_in_every_view(all_views):
    for view in all_views:
        opened, gate = streamed(view, inhale_towards=view.feet)
        assert len(opened) and opened.max() < 0.5
        assert gate.inhale_direction == view.feet and not gate.inhale_is_assumed


def test_live_a_standing_word_is_told_as_an_assumption_until_someone_has_looked(all_views):
    gate = streamed(all_views[0], "as-detected")[1]
    assert gate.inhale_is_assumed
    gate.confirm()
    assert not gate.inhale_is_assumed


def test_live_a_side_across_the_motion_keeps_the_gate_closed():
    opened, gate = streamed(next(views(["along the motion"])), inhale_towards="up")
    assert not np.size(opened) and "hardly move up" in gate.reading.fault
