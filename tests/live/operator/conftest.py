import pytest

from tests.live.operator.scene import Scene


@pytest.fixture
def scene(sandbox):
    """On the installed chart, so that every write is made with the operator's own rights."""
    opened = Scene(sandbox)
    yield opened
    opened.close()
