"""What a release promises: a change here breaks users' programs."""

from dataclasses import fields
from inspect import signature

import wattif_sim
from wattif_sim import PodEvent, Result, Simulation
from wattif_sim.inputs import WorkloadOptions


def names(kind):
    return " ".join(field.name for field in fields(kind))


def parameters(function):
    return " ".join(name for name in signature(function).parameters if name != "self")


def test_the_exported_names():
    assert wattif_sim.__all__ == ["PodEvent", "Result", "Simulation"]
    assert (names(PodEvent), names(Result)) == ("time pod node outcome", "summary timeline")


def test_a_simulations_keywords():
    assert parameters(Simulation) == (
        "cluster workload config plugins skip_unknown_plugins kube_version queue_all choose_node out "
        "workload_options"
    )
    assert names(WorkloadOptions) == (
        "format cpu_per_gpu memory_per_gpu speedup scale max_pods expected_duration max_delay take_over"
    )


def test_a_simulations_members():
    simulation = Simulation()
    public = {name: getattr(simulation, name) for name in dir(simulation) if not name.startswith("_")}
    assert {name: parameters(value) if callable(value) else None for name, value in public.items()} == {
        "now": None,
        "nodes": None,
        "waiting": None,
        "step": "",
        "run_until": "time",
        "run": "until",
        "add_node": "manifest",
        "remove_node": "name failed",
        "add_pod": "manifest run_for",
        "remove_pod": "name namespace",
        "at": "time action",
        "on_start": "listener",
        "on_stop": "listener",
    }


def test_every_summary_and_timeline_has_these_fields():
    result = Simulation().run()
    assert " ".join(result.summary) == (
        "version jobs pods evictions node_failure_losses wait_seconds queue_seconds scheduling_seconds "
        "makespan_seconds energy_kwh energy_lower_bound_kwh idle_energy_kwh energy_kwh_by_node_group "
        "peak_watts cost utilization node_hours fairness gangs queues priority_classes never_ran "
        "never_restarted deleted_before_start approximate unmodelled left_out notes autoscaler controllers "
        "carbon_kg carbon recording"
    )
    assert " ".join(result.summary["pods"]) == "submitted completed unschedulable waiting running deleted"
    assert " ".join(result.summary["wait_seconds"]) == "mean p50 p95 p99 max"
    assert " ".join(result.timeline) == (
        "time watts bound_watts running waiting nodes cpu_utilization memory_utilization gpu_utilization"
    )
