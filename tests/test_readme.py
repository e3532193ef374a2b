import re
from pathlib import Path

TESTS = Path(__file__).parent


def test_the_tests_that_the_readme_names_exist():
    named = re.findall(r"`([\w/]+\.py)::(\w+)`", (TESTS / "README.md").read_text())
    assert named
    assert [name for path, name in named if f"def {name}(" not in (TESTS / path).read_text()] == []
