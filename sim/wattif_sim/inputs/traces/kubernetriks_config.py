"""Reads the kubernetriks simulator's config: timing, nodes, autoscalers, and the paths of its traces."""

import os
import re
from itertools import count
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, field

from wattif.errors import InputError
from wattif.reading.convert import convert
from wattif.reading.documents import read_objects
from wattif_sim.core import scenario
from wattif_sim.inputs.draft import MAX_NODES, Draft
from wattif_sim.inputs.manifests.sim_kinds import NodeCount, Share
from wattif_sim.inputs.source import Source
from wattif_sim.inputs.traces.kubernetriks_traces import NodeTemplate, Seconds

_KEYS = re.compile(r"""\b(?:sim_name|scheduling_cycle_interval|trace_config)["']?\s*:""")
_ATTEMPT_SECONDS_PER_NODE = 1e-6
_Interval = Annotated[float, Meta(ge=0.001, le=1e10)]


class _GenericTrace(Struct):
    workload_trace_path: str | None = None
    cluster_trace_path: str | None = None


class _AlibabaTrace(Struct):
    batch_instance_trace_path: str | None = None
    batch_task_trace_path: str | None = None
    machine_events_trace_path: str | None = None


class _Traces(Struct):
    generic_trace: _GenericTrace | None = None
    alibaba_cluster_trace_v2017: _AlibabaTrace | None = None


class _Nodes(Struct):
    node_template: NodeTemplate
    node_count: NodeCount | None = None
    max_count: NodeCount | None = None


class _Thresholds(Struct):
    scale_down_utilization_threshold: Share = 0.5
    target_threshold_tolerance: Share = 0.1


class _NodeAutoscalerConfig(Struct):
    enabled: bool = False
    scan_interval: _Interval = 10
    max_node_count: NodeCount = MAX_NODES
    node_groups: list[_Nodes] | None = None
    kube_cluster_autoscaler: _Thresholds | None = None


class _PodAutoscalerConfig(Struct):
    enabled: bool = False
    scan_interval: _Interval = 60
    kube_horizontal_pod_autoscaler_config: _Thresholds | None = None


class _KubernetriksConfig(Struct):
    seed: Annotated[int, Meta(ge=0)] = 0
    scheduling_cycle_interval: Seconds = 0
    as_to_ps_network_delay: Seconds = 0
    ps_to_sched_network_delay: Seconds = 0
    sched_to_as_network_delay: Seconds = 0
    as_to_node_network_delay: Seconds = 0
    trace_config: _Traces | None = None
    default_cluster: list[_Nodes] | None = None
    cluster_autoscaler: _NodeAutoscalerConfig = field(default_factory=_NodeAutoscalerConfig)
    horizontal_pod_autoscaler: _PodAutoscalerConfig = field(default_factory=_PodAutoscalerConfig)


def recognises(source: Source) -> bool:
    return "apiVersion" not in source.head and bool(_KEYS.search(source.head))


def read(sources: list[Source], draft: Draft) -> None:
    documents = [located for source in sources for located in read_objects(source.path)]
    if len(sources) != 1 or len(documents) != 1:
        raise InputError(f"{sources[-1].path}: expected one kubernetriks config, but found {len(documents)}")
    value, where = documents[0]
    config = convert(value, _KubernetriksConfig, where, strict=False)
    draft.scenario.settings = _settings(config)
    draft.autoscales_pod_groups = config.horizontal_pod_autoscaler.enabled
    _add_default_cluster(config.default_cluster or [], where, draft)
    for group in _autoscaled_groups(config.cluster_autoscaler):
        draft.add_node_group(group, f"{where}: cluster_autoscaler.node_groups")
    _include_traces(config.trace_config or _Traces(), sources[0], draft)
    draft.note(
        "From the kubernetriks config, the delays to the autoscalers, conditional moves, logs and metrics "
        "aren't used; nodes are chosen by wattif's profile."
    )


def _settings(config: _KubernetriksConfig) -> scenario.Settings:
    nodes, pods = config.cluster_autoscaler, config.horizontal_pod_autoscaler
    return scenario.Settings(
        seed=config.seed,
        delays=scenario.Delays(
            config.as_to_ps_network_delay,
            config.ps_to_sched_network_delay,
            config.sched_to_as_network_delay,
            config.as_to_node_network_delay,
        ),
        scheduling_period_seconds=config.scheduling_cycle_interval,
        attempt_seconds_per_node=_ATTEMPT_SECONDS_PER_NODE,
        autoscaler=scenario.AutoscalerSettings(
            expander="priority",
            priorities=tuple(sorted(group.name for group in _autoscaled_groups(nodes))),
            scan_seconds=nodes.scan_interval,
            scale_down_after_seconds=0,
            drain=True,
            utilization_threshold=(
                nodes.kube_cluster_autoscaler or _Thresholds()
            ).scale_down_utilization_threshold,
            max_nodes=nodes.max_node_count,
        ),
        pod_autoscaler=scenario.PodAutoscalerSettings(
            pods.scan_interval,
            (pods.kube_horizontal_pod_autoscaler_config or _Thresholds()).target_threshold_tolerance,
        ),
    )


def _add_default_cluster(groups: list[_Nodes], where: str, draft: Draft) -> None:
    numbers = count()
    for index, group in enumerate(groups):
        template = group.node_template
        size = 1 if group.node_count is None else group.node_count
        for _ in range(size):
            keeps_name = size == 1 and template.name
            name = template.name if keeps_name else f"{template.name or 'default_node'}_{next(numbers)}"
            draft.add_node(template.node(name), f"{where}: default_cluster[{index}]")


def _autoscaled_groups(autoscaler: _NodeAutoscalerConfig) -> list[scenario.NodeGroup]:
    groups = []
    for index, group in enumerate(autoscaler.node_groups or () if autoscaler.enabled else ()):
        name = group.node_template.name or f"group-{index}"
        most = autoscaler.max_node_count if group.max_count is None else group.max_count
        groups.append(
            scenario.NodeGroup(name, 0, group.node_template.node(name), scenario.Autoscale(0, most))
        )
    return groups


def _include_traces(traces: _Traces, config: Source, draft: Draft) -> None:
    """Adds the files that the config names. Given with `--cluster`, its workload yields to `--workload`."""
    generic, alibaba = (
        traces.generic_trace or _GenericTrace(),
        traces.alibaba_cluster_trace_v2017 or _AlibabaTrace(),
    )
    wants_workload = config.is_workload or not any(source.is_workload for source in draft.sources)
    for written, is_workload, format in (
        (generic.cluster_trace_path, False, "kubernetriks"),
        (generic.workload_trace_path, True, "kubernetriks"),
        (alibaba.machine_events_trace_path, False, "alibaba-2017"),
        (alibaba.batch_task_trace_path, True, "alibaba-2017"),
        (alibaba.batch_instance_trace_path, True, "alibaba-2017"),
    ):
        if written and (wants_workload or not is_workload):
            path = _find(written, config.path)
            if all(source.path.resolve() != path.resolve() for source in draft.sources):
                draft.include(path, is_workload=is_workload, format=format)


def _find(written: str, config: Path) -> Path:
    for path in (Path(written), config.parent / written):
        if os.path.exists(path):  # noqa: PTH110 - unlike Path.exists, it never raises
            return path
    raise InputError(
        f"{config}: trace_config: {written!r} is neither in the working folder nor beside the config"
    )
