"""The pages that need no cluster work when they are pasted into a shell."""

import shutil
import tomllib

import pytest

from tests.docs.pages import OFFLINE, commands, text_of
from tests.docs.terminal import Terminal
from tests.shared import ROOT

WRITTEN = {"what-if.md": ["results/pods.csv", "compare.html", "sweep.html", "sweep/values.yaml"]}


@pytest.fixture
def terminal(tmp_path):
    with Terminal(tmp_path) as opened:
        yield opened


@pytest.mark.parametrize("page", OFFLINE)
def test_the_page_runs_from_top_to_bottom(terminal, page):
    assert terminal.follow(page)
    assert [name for name in WRITTEN.get(page, ()) if not (terminal.folder / name).exists()] == []


def test_the_entry_point_takes_the_place_of_the_flag(terminal):
    [(group, entries)] = tomllib.loads(text_of("plugins.md", "[project"))["project"]["entry-points"].items()
    info = terminal.folder / "cheapest-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: cheapest\nVersion: 1.0\n")
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    terminal.save_files("plugins.md")
    terminal.env["PYTHONPATH"] = terminal.folder
    [command] = [each for each in commands("plugins.md") if each.endswith(" --plugin cheapest.py")]
    assert "Cheapest" in terminal.run(command.removesuffix(" --plugin cheapest.py")).output()


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_demo_writes_the_report_that_the_readme_names(terminal):
    shutil.copy(ROOT / "Makefile", terminal.folder)
    [command] = [each for each in commands("README.md") if each.startswith("make demo")]
    installed = f"{shutil.which('make')} --old-file=.venv/.wattif BIN={terminal.bin}"
    terminal.run(command.replace("make", installed, 1))
    assert (terminal.folder / command.split()[-1]).exists()
