import hashlib

import pytest

from OrganMotionLib.scene import host
from RespiratoryGatingLib.methods import phantom
from RespiratoryGatingLib.methods.sector import network, screening


@pytest.fixture(autouse=True)
def empty_scene():
    host.clear()


@pytest.fixture(scope="session", autouse=True)
def each_picture_is_searched_once():
    """The text network is the tests' largest cost, and many of them show it the same phantom."""
    known = {}

    def text_log_odds(frames):
        key = tuple((frame.shape, hashlib.sha256(frame.tobytes()).digest()) for frame in frames)
        if key not in known:
            known[key] = network.text_log_odds(frames)
        return known[key].copy()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(screening, "text_log_odds", text_log_odds)
        yield


@pytest.fixture(scope="session")
def cine():
    return phantom.scan(seed=1)


@pytest.fixture(scope="session")
def sweep():
    return phantom.sweep(800, seed=2)
