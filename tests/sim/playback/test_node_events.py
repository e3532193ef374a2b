import pytest

from tests.builders import node_manifest
from tests.sim.worlds import events, group, manifest, table, template, timed_pod

A, B = node_manifest("a"), node_manifest("b")
TAINT = {"taints": [{"key": "ill", "effect": "NoExecute"}]}


def tolerating(seconds=None):
    return [{"key": "ill", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]


@pytest.mark.parametrize(("action", "counter"), [("remove", "evictions"), ("fail", "node_failure_losses")])
def test_a_lost_nodes_pod_starts_again(play, action, counter):
    played = play([A, B, events((30, action, "a"))], table(("x", 0, 100, 1)))
    assert played.runs == [("x", "a", 0, 30), ("x", "b", 30, 130)]
    assert played.summary[counter] == 1


def test_a_pod_that_ends_as_its_node_goes_has_completed(play):
    assert play([A, events((100, "fail", "a"))], table(("x", 0, 100, 1))).summary["pods"]["completed"] == 1


@pytest.mark.parametrize(
    ("node", "rows", "fields"),
    [
        (node_manifest("tiny", cpu="100m"), [(50, "add", "a", {"template": A})], {}),
        (node_manifest("tiny", cpu="100m"), [(50, "add", "a", {"template": A})], {"nodeName": "a"}),
        (A, [(0, "cordon", "a"), (50, "uncordon", "a")], {}),
        (A, [(50, "label", "a", {"labels": {"disk": "ssd"}})], {"nodeSelector": {"disk": "ssd"}}),
        (A, [(0, "taint", "a", TAINT), (50, "untaint", "a", TAINT)], {}),
        (A, [(0, "taint", "a", TAINT), (50, "untaint", "a", {"taints": [{"key": "ill"}]})], {}),
    ],
)
def test_an_event_wakes_a_waiting_pod(play, node, rows, fields):
    assert play([node, events(*rows)], [timed_pod("x", 10, **fields)]).runs == [("x", "a", 50, 60)]


def test_only_no_execute_touches_running_pods(play):
    rows = (
        (5, "cordon", "a"),
        (6, "taint", "a", {"taints": [{"key": "k"}]}),
        (7, "label", "a", {"labels": {"k": None}}),
    )
    assert play([A, events(*rows)], table(("x", 0, 100, 1))).spans == [(0, 100)]


@pytest.mark.parametrize(
    ("tolerations", "later", "end"),
    [
        ([], [], 10),
        (tolerating(30), [], 40),
        (tolerating(), [], 100),
        (tolerating(30), [(20, "untaint", "a", TAINT)], 100),
        (tolerating(30), [(20, "untaint", "a", TAINT), (25, "taint", "a", TAINT)], 55),
        (tolerating(30), [(20, "label", "a", {"labels": {"k": "v"}})], 40),
        (tolerating(30), [(20, "taint", "a", {"taints": [{"key": "worse", "effect": "NoExecute"}]})], 20),
    ],
)
def test_no_execute_evicts_when_the_toleration_runs_out(play, tolerations, later, end):
    cluster = [A, B, events((10, "taint", "a", TAINT), (10, "cordon", "a"), *later)]
    assert play(cluster, [timed_pod("x", 100, tolerations=tolerations)]).runs[0] == ("x", "a", 0, end)


def test_an_unreachable_node_is_tolerated_for_five_minutes(play):
    taint = {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]}
    assert play([A, B, events((10, "taint", "a", taint), (10, "cordon", "a"))], [timed_pod("x", 999)]).spans[
        0
    ] == (0, 310)


@pytest.mark.parametrize(
    "workload",
    [
        timed_pod("x", 100, tolerations=tolerating(30)),
        timed_pod("x", tolerations=tolerating(0)),
        manifest("Deployment", replicas=2, template=template(tolerations=tolerating(30))),
        manifest("Deployment", template=template(nodeName="a")),
    ],
)
def test_a_pod_that_keeps_returning_to_its_taint_does_not_keep_the_run_going(play, workload):
    assert "kept returning" in play([node_manifest("a", **TAINT)], [workload]).notes


def test_events_after_the_last_pod_add_nothing(play):
    summary = play(
        [A, events((500, "cordon", "a"), (900, "remove", "a"))], table(("x", 0, 100, 1)), until=600
    ).summary
    assert summary["makespan_seconds"] == 100


def test_an_event_for_an_autoscaled_node_that_is_down_is_counted(play):
    played = play([group(), events((5, "fail", "g-2"))], table(("x", 0, 100, 1)))
    assert sum(played.summary["left_out"].values()) == 1
