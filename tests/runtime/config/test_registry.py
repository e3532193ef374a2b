import re
import subprocess
import sys

import pytest

from tests.configs import config_document, profile
from wattif import InputError
from wattif.config import parse_config

PLUGINS = """
from dataclasses import dataclass
from wattif import ScorePlugin
from wattif.admission import OrderPlugin
from wattif.plugins.image_locality import ImageLocality

class Flat(ScorePlugin):
    @dataclass
    class Args:
        level: int = 1

class Shortest(OrderPlugin):
    pass

class MyImages(ImageLocality):
    pass
"""


def load(tmp_path, source, **points):
    path = tmp_path / "mine.py"
    path.write_text(source)
    return parse_config(config_document(profile(**points)), [path, path]).profile_for("")


def test_a_file_gives_plugins_with_args_and_policies(tmp_path):
    built = load(tmp_path, PLUGINS, args={"Flat": {"level": 7}}, multiPoint="Flat=3 Shortest MyImages")
    ours = built.out_of_tree().scorers
    assert [(plugin.name, weight) for plugin, weight in ours] == [("Flat", 3), ("MyImages", 1)]
    assert ours[0][0].args.level == 7
    assert [plugin.name for plugin in built.policies] == ["Shortest"]


def test_a_file_that_no_profile_uses_is_warned_of(tmp_path, caplog):
    load(tmp_path, PLUGINS)
    assert "no profile enables the plugin Flat" in caplog.text


@pytest.mark.parametrize(
    ("source", "args", "message"),
    [
        ("x = 1\ndef f(:", {}, "mine.py:2: SyntaxError"),
        ("\n\nimport no_such_module", {}, "mine.py:3: ModuleNotFoundError"),
        ("class Flat: pass", {}, "mine.py: it defines no subclass"),
        (PLUGINS.replace("Shortest", "EnergyScore"), {}, "a plugin named EnergyScore is already in wattif"),
        (PLUGINS.replace("Shortest", "PrioritySort"), {}, "a plugin named PrioritySort is already in"),
        (PLUGINS, {"levle": 2}, "unknown key 'levle'; did you mean 'level'?"),
        (PLUGINS + "Flat.reads = 'node'", {}, "reads must be a wattif.Reads"),
        (PLUGINS + "Flat.__init__ = lambda *_: 1 / 0", {}, "plugin Flat can't start: ZeroDivisionError"),
    ],
)
def test_a_bad_plugin_is_refused(tmp_path, source, args, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(tmp_path, source, args={"Flat": args}, score="Flat")


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A distribution, laid out as pip leaves one."""
    info = tmp_path / "flat_plugins-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: flat-plugins\nVersion: 1.0\n")
    entries = "Level = flat_plugins:Flat\nBroken = flat_plugins:Gone\nOdd = flat_plugins:dataclass\n"
    (info / "entry_points.txt").write_text(f"[wattif.plugins]\n{entries}")
    (tmp_path / "flat_plugins.py").write_text(PLUGINS)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("flat_plugins", None)


def test_an_entry_point_gives_a_plugin_its_name(installed):
    config = parse_config(config_document(profile(args={"Level": {"level": 4}}, score="Level=2")))
    plugin, weight = config.profile_for("").scorers[-1]
    assert (plugin.name, plugin.args.level, weight) == ("Level", 4, 2)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Broken", "can't be loaded: AttributeError"),
        ("Odd", "is no FilterPlugin"),
        ("Levl", "did you mean 'Level'"),
    ],
)
def test_a_bad_entry_point_is_named(installed, name, message):
    with pytest.raises(InputError, match=message):
        parse_config(config_document(profile(score=name)))


def test_grpc_is_imported_only_for_remote():
    remote = config_document(profile(args={"Remote": {"address": "127.0.0.1:1"}}, score="Remote"))
    script = f"""
import sys
from wattif.config import parse_config
parse_config({config_document(profile(score="EnergyScore Unknown"))}, skip_unknown=True)
print("grpc" in sys.modules)
parse_config({remote})
print("grpc" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["False", "True"]
