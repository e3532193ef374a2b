"""The shape of a KubeSchedulerConfiguration. Like kube-scheduler, it refuses unknown keys."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

KIND = "KubeSchedulerConfiguration"
API_VERSION = "kubescheduler.config.k8s.io/v1"
DEFAULT_SCHEDULER = "default-scheduler"
MAX_WEIGHT = 2**31 - 1

Point = Literal[
    "multiPoint",
    "preEnqueue",
    "queueSort",
    "preFilter",
    "filter",
    "postFilter",
    "preScore",
    "score",
    "reserve",
    "permit",
    "preBind",
    "bind",
    "postBind",
    "placementGenerate",
    "placementScore",
]
Percentage = Annotated[int, Meta(ge=0, le=100)]
Name = Annotated[str, Meta(min_length=1)]


class Strict(Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
    pass


class PluginEntry(Strict, frozen=True):
    name: Name
    weight: Annotated[int, Meta(ge=-MAX_WEIGHT, le=MAX_WEIGHT)] = 0
    """0 means 1."""


class PluginSet(Strict, frozen=True):
    enabled: tuple[PluginEntry, ...] = ()
    disabled: tuple[PluginEntry, ...] = ()

    def __post_init__(self) -> None:
        _refuse_repeats((entry.name for entry in self.enabled), "the plugin {!r} is enabled twice")

    def disables(self, name: str) -> bool:
        return any(entry.name in (name, "*") for entry in self.disabled)


class PluginConfig(Strict, frozen=True):
    name: Name
    args: dict[str, Any] = field(default_factory=dict)


class WrittenProfile(Strict, frozen=True):
    scheduler_name: Name | None = None
    percentage_of_nodes_to_score: Percentage | None = None
    plugins: dict[Point, PluginSet] = field(default_factory=dict)
    plugin_config: tuple[PluginConfig, ...] = ()

    def __post_init__(self) -> None:
        _refuse_repeats((entry.name for entry in self.plugin_config), "pluginConfig names {!r} twice")

    @property
    def name(self) -> str:
        return self.scheduler_name or DEFAULT_SCHEDULER


class ManagedResource(Strict, frozen=True):
    name: Name
    ignored_by_scheduler: bool = False


class ExtenderEntry(Strict, frozen=True):
    url_prefix: str = ""
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    weight: int = 0
    enable_https: bool = field(default=False, name="enableHTTPS")
    tls_config: dict[str, Any] | None = None
    http_timeout: str = ""
    node_cache_capable: bool = False
    managed_resources: tuple[ManagedResource, ...] = ()
    ignorable: bool = False

    def __post_init__(self) -> None:
        if self.prioritize_verb and self.weight <= 0:
            raise ValueError("an extender with a prioritizeVerb needs a positive weight")


class WrittenConfig(Strict, frozen=True):
    api_version: Literal["kubescheduler.config.k8s.io/v1", "kubescheduler.config.k8s.io/v1beta3"]
    kind: Literal["KubeSchedulerConfiguration"]
    profiles: tuple[WrittenProfile, ...] = ()
    extenders: tuple[ExtenderEntry, ...] = ()
    percentage_of_nodes_to_score: Percentage | None = None
    pod_initial_backoff_seconds: Annotated[int, Meta(gt=0)] = 1
    pod_max_backoff_seconds: int = 10
    parallelism: Annotated[int, Meta(gt=0)] = 16
    leader_election: dict[str, Any] | None = None
    client_connection: dict[str, Any] | None = None
    enable_profiling: bool = True
    enable_contention_profiling: bool = True
    delay_cache_until_active: bool = False

    def __post_init__(self) -> None:
        if self.pod_max_backoff_seconds < self.pod_initial_backoff_seconds:
            raise ValueError("podMaxBackoffSeconds must be at least podInitialBackoffSeconds")
        if len(self.profiles) > 1 and not all(profile.scheduler_name for profile in self.profiles):
            raise ValueError("each of several profiles needs a schedulerName")
        _refuse_repeats((profile.name for profile in self.profiles), "two profiles are named {!r}")
        if sum(bool(extender.bind_verb) for extender in self.extenders) > 1:
            raise ValueError("only one extender may have a bindVerb")


def _refuse_repeats(names: Iterable[str], message: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(message.format(name))
        seen.add(name)
