import os
import subprocess
import sys

import pytest

from tests.shared import ROOT
from wattif.errors import WattifError
from wattif_sandbox.programs import NAMES, ProgramsMissingError, find_programs

# Notes its arguments, and makes the programs under the prefix that it was given.
MICROMAMBA = f"""
echo "$@" >> "$0.calls"
while [ "$1" != --prefix ]; do shift; done
/bin/mkdir -p "$2/bin"
for name in {" ".join(NAMES)}; do /bin/cp "$0" "$2/bin/$name"; done
"""


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path / "assets"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def put(folder, *names, script=""):
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).write_text(f"#!/bin/sh\n{script}")
        (folder / name).chmod(0o755)


def test_assets_come_first_then_path_then_micromamba_which_runs_once(tmp_path):
    put(tmp_path / "assets", "etcd")
    put(tmp_path / "path", "etcd", "helm")
    put(tmp_path / "path", "micromamba", script=MICROMAMBA)
    found = find_programs()
    places = {name: found[name].relative_to(tmp_path).parts[0] for name in ("etcd", "helm", "kube-apiserver")}
    assert places == {"etcd": "assets", "helm": "path", "kube-apiserver": "cache"}
    assert find_programs() == found
    [call] = (tmp_path / "path" / "micromamba.calls").read_text().splitlines()
    assert "--override-channels --channel conda-forge" in call
    assert "kubernetes-server=1.34.3" in call


def test_a_failed_install_is_reported_and_tried_again(tmp_path):
    put(tmp_path / "path", "micromamba", script="echo no network; exit 1")
    with pytest.raises(WattifError, match="no network"):
        find_programs()
    put(tmp_path / "path", "micromamba", script=MICROMAMBA)
    assert find_programs().keys() == set(NAMES)


def test_the_error_names_what_is_missing_and_the_ways_to_get_it(tmp_path):
    put(tmp_path / "assets", *NAMES[:-1])
    with pytest.raises(
        ProgramsMissingError, match=r"can't find helm\. .*micromamba.*PATH.*KUBEBUILDER_ASSETS"
    ):
        find_programs()


@pytest.mark.parametrize(("ci", "code", "outcome"), [("", 0, "1 skipped"), ("true", 1, "1 error")])
def test_without_the_programs_a_live_test_skips_but_fails_under_ci(tmp_path, ci, code, outcome):
    (tmp_path / "test_live.py").write_text("def test_live(rig): pass\n")
    command = [sys.executable, "-m", "pytest", "-ra", "-p", "tests.conftest"]
    env = os.environ | {"CI": ci, "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == code
    assert outcome in done.stdout
    assert "Install micromamba" in done.stdout
