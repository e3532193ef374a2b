"""The manual's links lead somewhere, its commands exist, and those that need no cluster run."""

import re
import shlex

import pytest

from tests.cli.run import wattif
from tests.shared import ROOT
from wattif.config import parse_config
from wattif.reading.documents import parse_objects
from wattif.wire.kinds import parse_object

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for language, text in found if language in languages]


def commands(page):
    lines = "".join(blocks(page, "sh", "console")).replace("\\\n", " ").splitlines()
    found = (re.match(r"(?:\$ )?wattif ([a-z].*?)(?: [|&].*| > .*)?$", line) for line in lines)
    return [shlex.split(command[1], comments=True) for command in found if command]


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@each_page
def test_commands_have_the_flags_that_are_shown(page):
    for name, *words in commands(page):
        result = wattif(name, "--help")
        assert result.code == 0, name
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= set(
            re.findall(r"--[\w-]+", result.out)
        )


@each_page
def test_queues_groups_and_configs_are_valid(page):
    for text in blocks(page, "yaml"):
        for manifest, where in parse_objects(text, page.name) if "apiVersion" in text else ():
            if manifest.get("kind") == "KubeSchedulerConfiguration":
                assert parse_config(manifest, skip_unknown=True).profiles
            elif manifest.get("kind") in ("Queue", "PodGroup", "PriorityClass"):
                assert parse_object(manifest, where)


def test_the_what_if_page_runs_from_top_to_bottom(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in commands(ROOT / "docs" / "what-if.md"):
        result = wattif(*command)
        assert result.code == 0, (command, result.err)
    assert all(
        (tmp_path / name).exists()
        for name in ("results/pods.csv", "compare.html", "sweep.html", "sweep/values.yaml")
    )
