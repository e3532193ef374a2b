"""Rules about the source that import-linter, which checks the layers and circles, can't state."""

import ast
import tomllib
from collections import defaultdict

from tests.shared import ROOT

PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
SOURCES = {
    str(path.relative_to(ROOT)): ast.parse(path.read_text())
    for package in PACKAGES["packages"]
    for path in (ROOT / package).rglob("*.py")
    if "_pb2" not in path.name
}


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for path, module in SOURCES.items():
        for statement in module.body:
            if isinstance(statement, ast.ClassDef):
                files[statement.name].append(path)
    assert "Placer" in files
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}


def test_one_file_changes_a_workloads_state_and_one_a_members():
    writers = {
        (path.removeprefix("runtime/wattif/admission/"), ast.unparse(node))
        for path, module in SOURCES.items()
        if path.startswith("runtime/wattif/admission/")
        for node in ast.walk(module)
        if isinstance(node, ast.Attribute) and node.attr == "state" and isinstance(node.ctx, ast.Store)
    }
    assert writers == {
        ("lifecycle/state_machine.py", "workload.state"),
        ("cache/workloads.py", "member.state"),
    }
