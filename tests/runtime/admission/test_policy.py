import dataclasses
import math

import pytest

from tests.runtime.admission.world import PROFILE, World, gpu_nodes, queue
from wattif import keys
from wattif.admission import CheckPlugin, OrderPlugin, Wait
from wattif.admission.actions import Reason
from wattif.errors import PluginError
from wattif.plugin import FilterPlugin, ScorePlugin


def world_with(plugin, *objects):
    return World(*gpu_nodes(1), *objects, profile=dataclasses.replace(PROFILE, policies=(plugin,)))


class ShortestFirst(OrderPlugin):
    def rank(self, group):
        return group.expected_seconds or math.inf


class Alphabetical(OrderPlugin):
    def rank_queue(self, standing, moment):
        return ord(standing.queue.name)


class Later(CheckPlugin):
    def check(self, group, moment):
        until = group.created + (group.pods[0].max_delay_seconds or 0)
        return Wait("cleaner power is coming", until) if moment.now < until else None


class Answers(CheckPlugin):
    answer = None

    def check(self, group, moment):
        return self.answer


@pytest.mark.parametrize(
    ("plugin", "order"), [(ShortestFirst(), ["1h", "2h", "3h"]), (Alphabetical(), ["3h", "1h", "2h"])]
)
def test_an_order_plugin_comes_before_fair_share(plugin, order):
    world = world_with(plugin, queue("a"), queue("b"))
    world.submit("blocker", queue="a")
    for duration, name in ("3h", "a"), ("2h", "b"), ("1h", "a"):
        world.wait(1)
        world.submit(duration, queue=name, annotations={keys.EXPECTED_DURATION: duration})
    while world.running:
        world.finish(*world.running)
    assert world.started[1:] == order


def test_a_check_delays_one_group_until_its_time():
    world = world_with(Later())
    world.submit("patient", annotations={keys.MAX_DELAY: "2h"})
    world.submit("prompt")
    report = world.report("patient")
    assert (report.reason, report.message) == (Reason.DELAYED, "Later: cleaner power is coming")
    world.finish("prompt")
    world.wait(9000)
    assert world.pods["patient"].started == 1000 + 7200


def test_a_check_is_asked_again_before_the_start_and_then_in_every_cycle():
    plugin = Answers()
    world = world_with(plugin)
    world.submit("first")
    world.submit("second")
    plugin.answer = Wait("no licence is free")
    world.finish("first")
    assert world.running == []
    plugin.answer = None
    world.cycle()
    assert world.running == ["second"]


def refuse_odd(pod):
    if "odd" in pod.labels:
        raise ValueError("an odd pod")


class OddCheck(CheckPlugin):
    def check(self, group, moment):
        refuse_odd(group.pods[0])


class OddRank(OrderPlugin):
    def rank(self, group):
        return refuse_odd(group.pods[0]) or 0


class OddFilter(FilterPlugin):
    def filter(self, pod, nodes):
        return refuse_odd(pod) or [True] * len(nodes)


class OddScore(ScorePlugin):
    def score(self, pod, nodes):
        return refuse_odd(pod) or [0] * len(nodes)


@pytest.mark.parametrize(
    "plugins",
    [
        {"policies": (OddCheck(),)},
        {"policies": (OddRank(),)},
        {"filters": (OddFilter(),)},
        {"scorers": ((OddScore(), 1),)},
    ],
)
def test_a_pod_that_breaks_a_plugin_can_be_made_to_stop_only_itself(plugins):
    world = World(
        *gpu_nodes(2, 2), profile=dataclasses.replace(PROFILE, **plugins), isolate_plugin_errors=True
    )
    world.submit("a-odd", labels={"odd": "yes"}, cycle=False)
    world.submit("b-usual")
    assert world.running == ["b-usual"]
    assert "ValueError: an odd pod" in world.report("a-odd").message


def test_a_wrong_answer_names_the_plugin():
    plugin = Answers()
    plugin.answer = False
    with pytest.raises(PluginError, match="plugin Answers: check must return a Wait or None"):
        world_with(plugin).submit("a")
