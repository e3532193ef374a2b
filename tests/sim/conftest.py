from functools import partial

import pytest

from tests.sim import worlds


@pytest.fixture
def play(tmp_path):
    return partial(worlds.play, tmp_path)
