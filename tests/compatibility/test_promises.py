"""Every line that was frozen from a release is still true of this checkout. README.md explains the lists."""

import pytest

from tests.compatibility.freeze import releases
from tests.compatibility.surface import FIXTURES, TOPICS
from tests.rig.prometheus import start_prometheus  # noqa: F401
from tests.shared import ROOT

FROZEN_LISTS = [
    pytest.param(path, id=f"{release.name}/{path.stem}", marks=[pytest.mark.live] * (path.stem in FIXTURES))
    for release in releases()
    for path in sorted(release.glob("*.txt"))
]


@pytest.mark.parametrize("frozen", FROZEN_LISTS)
def test_nothing_is_removed_or_changed(frozen, request):
    if frozen.stem in FIXTURES:
        request.getfixturevalue(FIXTURES[frozen.stem])
    promised = frozen.read_text().splitlines()
    true_now = set(TOPICS[frozen.stem](ROOT, frozen.parent / "inputs"))
    broken = [line for line in promised if line not in true_now]
    assert promised
    assert not broken, "\n".join([f"These lines of {frozen.name} are no longer true:", *broken])
