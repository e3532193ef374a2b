import random

import pytest

from tests.builders import node_manifest
from tests.sim.worlds import autoscaler, events, group, manifest, table, template, timed_pod
from wattif.api import keys
from wattif_sim.autoscaler.scale_down import SAFE_TO_EVICT

DELAYS = {"apiToStorage": 1, "storageToScheduler": 2, "schedulerToApi": 3, "apiToNode": 4}


def booted(played):
    return [name for _, name, on in played.power if on]


def test_a_node_draws_power_from_its_boot_until_its_removal(play):
    played = play([group()], table(("x", 3, 100, 4), ("y", 5000, 40, 4)))
    assert played.runs == [("x", "g-1", 70, 170), ("y", "g-1", 5060, 5100)]
    assert played.power == [(10, "g-1", True), (770, "g-1", False), (5000, "g-1", True)]
    assert played.summary["energy_kwh"] == pytest.approx(100 * (760 + 100) / 3.6e6)
    assert played.summary["autoscaler"] == {"nodes_added": 2, "nodes_removed": 1, "peak_nodes": 1}


def test_idle_time_costs_no_scans(play):
    assert play([group(least=1)], table(("x", 0, 100, 4, 2), ("y", 1e8, 1e7, 4))).instants < 20


def test_booting_nodes_are_counted(play):
    played = play([group()], table(("x", 0, 100, 2), ("y", 15, 100, 2), ("z", 25, 100, 2)))
    assert played.power == [(0, "g-1", True), (30, "g-2", True)]


def test_the_lowest_free_number_is_used_again(play):
    played = play([group()], table(("x", 0, 10, 4), ("y", 0, 9000, 4), ("z", 2000, 10, 4)))
    assert booted(played) == ["g-1", "g-2", "g-1"]


def test_pods_wait_for_room_at_the_maximum(play):
    played = play([group(most=2)], table(*((f"p{n}", 0, 100, 4) for n in range(5))))
    assert [start for start, _ in played.spans] == [60, 60, 160, 160, 260]


def test_the_minimum_is_kept_and_restored(play):
    played = play([group(least=1, count=3), events((1000, "fail", "g-1"))], table(("x", 2000, 10, 1)))
    assert played.power == [
        (600, "g-3", False),
        (600, "g-2", False),
        (1000, "g-1", False),
        (1000, "g-1", True),
    ]


def test_a_pod_that_no_group_can_hold_boots_nothing(play):
    played = play(
        [group(taints=[{"key": "k", "effect": "NoSchedule"}]), group("h", cpu=1)], table(("x", 0, 10, 2))
    )
    assert (played.power, played.summary["pods"]["unschedulable"]) == ([], 1)


def test_a_gated_pod_is_not_seen(play):
    assert play([group()], [timed_pod("x", 10, schedulingGates=[{"name": "later"}])]).power == []


def test_a_gang_gets_nodes_for_the_members_that_have_no_room(play):
    played = play([node_manifest("fixed"), group(most=9)], table(("gang", 0, 100, 4, 3)))
    assert booted(played) == ["g-1", "g-2"]
    assert played.spans == [(60, 160)] * 3


def test_a_gang_that_is_too_large_for_the_maximum_ends_the_run(play):
    played = play([group(most=2)], table(("gang", 0, 100, 4, 3)))
    assert (booted(played), played.summary["pods"]["unschedulable"]) == (["g-1", "g-2"], 3)


@pytest.mark.parametrize(("members", "noted"), [(2, False), (3, True)])
def test_nodes_that_stay_on_for_a_gang_that_never_starts_get_a_note(play, members, noted):
    played = play(
        [group(most=2)], table(("gang", 0, 100, 4, members), ("later", 9000, 10, 1), ("huge", 0, 1, 9))
    )
    assert ("kept for pods that never started: 2." in played.notes) == noted


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"expander": "least-waste"}, ["small-1", "small-2", "large-1"]),
        ({"expander": "priority", "priorities": ["large"]}, ["large-1"]),
        ({"expander": "priority", "priorities": ["small", "large"]}, ["small-1", "small-2", "large-1"]),
        ({"expander": "priority", "priorities": ["small"], "maxNodes": 1}, ["small-1"]),
    ],
)
def test_expanders(play, settings, expected):
    cluster = [group("large", cpu=64, memory="256Gi"), group("small", most=2), autoscaler(**settings)]
    played = play(cluster, table(*((f"p{n}", 0, 100, 4) for n in range(3))))
    assert booted(played) == expected
    assert played.summary["pods"]["completed"] == 3


def test_the_random_expander_follows_the_seed(play):
    def choice(seed):
        return booted(
            play([group("a"), group("b"), autoscaler(seed, expander="random")], table(("x", 0, 1, 1)))
        )[0]

    choices = [choice(seed) for seed in range(8)]
    assert set(choices) == {"a-1", "b-1"}
    assert choices == [choice(seed) for seed in range(8)]


def test_an_idle_node_makes_way_under_the_overall_limit(play):
    cluster = [group("small", count=1, cpu=1), group("large"), autoscaler(maxNodes=1)]
    assert play(cluster, table(("x", 0, 10, 4))).runs == [("x", "large-1", 670, 680)]


def test_new_nodes_are_judged_with_their_daemons_which_keep_none_alive(play):
    daemons = [manifest("DaemonSet", template=template(cpu=1))]
    played = play(
        [group()], daemons, table(("whole", 0, 10, 4), ("a", 0, 10, 2), ("b", 0, 10, 2), ("late", 900, 1, 1))
    )
    assert played.power[:4] == [(0, "g-1", True), (0, "g-2", True), (670, "g-2", False), (670, "g-1", False)]
    assert played.summary["pods"]["unschedulable"] == 1


def test_pods_that_repel_each_other_get_a_node_each(play):
    term = {"topologyKey": keys.HOSTNAME, "labelSelector": {"matchLabels": {"app": "x"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    played = play([group()], [manifest("Deployment", replicas=3, template=template(affinity=apart))])
    assert played.spans == [(60, None)] * 3


def test_delays_cause_no_second_node(play):
    played = play([group(), manifest("Simulation", delays=DELAYS)], table(("x", 0, 100, 4)))
    assert (played.power, played.spans) == ([(10, "g-1", True)], [(84, 184)])


def two_underused(labels=None, **fields):
    stays = timed_pod("stays", 5000, annotations={SAFE_TO_EVICT: "false"})
    return [timed_pod("x", 1000, labels={"app": "x"} | (labels or {}), **fields), stays]


def test_drain_moves_a_pod_which_starts_again(play):
    played = play([group(count=2), autoscaler(drain=True)], two_underused())
    assert played.power == [(600, "g-1", False)]
    assert [run for run in played.runs if run[0] == "x"] == [("x", "g-1", 0, 600), ("x", "g-2", 600, 1600)]


@pytest.mark.parametrize(
    ("more", "fields"),
    [
        pytest.param([autoscaler()], {}, id="drain is off"),
        pytest.param([autoscaler(drain=True)], {"cpu": 2}, id="it is used enough"),
        pytest.param(
            [autoscaler(drain=True)], {"nodeSelector": {keys.HOSTNAME: "g-1"}}, id="it fits nowhere else"
        ),
        pytest.param([autoscaler(drain=True)], {"nodeName": "g-1"}, id="it is pinned"),
        pytest.param(
            [autoscaler(drain=True)],
            {"labels": {keys.POD_GROUP: "team"}, "annotations": {keys.MIN_MEMBER: "1"}},
            id="a gang",
        ),
        pytest.param(
            [
                autoscaler(drain=True),
                manifest("PodDisruptionBudget", minAvailable=1, selector={"matchLabels": {"app": "x"}}),
            ],
            {},
            id="a budget",
        ),
    ],
)
def test_what_keeps_a_node_from_being_drained(play, more, fields):
    played = play([group(count=2), *more], two_underused(**fields))
    assert played.runs[0] == ("x", "g-1", 0, 1000)


def test_two_nodes_are_not_drained_into_each_other(play):
    played = play([group(count=2), autoscaler(drain=True)], table(("x", 0, 1000, 1), ("y", 0, 1000, 1)))
    assert played.power == [(600, "g-2", False)]


@pytest.mark.parametrize("seed", range(24))
def test_random_workloads_all_finish_within_the_bounds(play, seed):
    draw = random.Random(seed)
    settings = autoscaler(
        seed,
        expander=draw.choice(["random", "least-waste", "priority"]),
        drain=draw.random() < 0.6,
        scaleDownAfter=draw.choice([0, 45, 600]),
        scanInterval=draw.choice([0.7, 10]),
    )
    settings["spec"] |= draw.choice([{}, {"delays": DELAYS}, {"schedulingPeriod": 7}, {"queueAll": True}])
    rows = [
        (
            f"p{n}",
            draw.randrange(3000),
            draw.randrange(1, 700),
            draw.choice([1, 1, 2, 4]),
            draw.choice([1, 1, 1, 2, 4]),
        )
        for n in range(30)
    ]
    played = play(
        [group("a", most=2, boot=draw.choice([0, 33])), group("b", most=2, least=seed % 2, cpu=8), settings],
        table(*rows),
    )
    assert played.summary["pods"]["completed"] == sum(row[4] for row in rows)
    assert set(booted(played)) <= {"a-1", "a-2", "b-1", "b-2"}
    assert played.summary["node_failure_losses"] == 0
    assert played.summary["energy_lower_bound_kwh"] <= played.summary["energy_kwh"]
