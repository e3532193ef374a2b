"""The `Remote` plugin: filters and scores by calling a gRPC server, which may be written in any language.

The server implements the service in extender.proto. Each request carries whole nodes, so that the same
server works in a replay, where there is no API server for it to ask.
"""

import logging
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

import grpc
import numpy as np
from msgspec import Meta, Struct, field

from wattif import (
    FilterPlugin,
    InputError,
    Mask,
    Nodes,
    PluginError,
    Pod,
    Reads,
    Refusal,
    ScorePlugin,
    Scores,
)
from wattif.api.duration import parse_duration
from wattif.api.types.meta import Scalar, texts
from wattif.framework.calls import SCORE_LIMIT
from wattif.reading.convert import located
from wattif_extender.messages import MAX_MESSAGE_BYTES, node_message, pod_message
from wattif_extender.proto import extender_pb2 as pb
from wattif_extender.proto.extender_pb2_grpc import ExtenderStub

log = logging.getLogger(__name__)

MAX_TIMEOUT_SECONDS = 10
"""A call holds up the extender and kube-scheduler, which gives the whole request 30 s."""

_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.enable_http_proxy", 0),
    # By default, a plugin that has come back would be left alone for up to two minutes.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
)


class Remote(FilterPlugin, ScorePlugin):
    class Args(Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
        address: Annotated[str, Meta(min_length=1)]
        timeout: str | float = "1s"
        on_failure: Literal["fail", "ignore"] = "fail"
        reads: Reads = Reads.CLUSTER
        send_pods: bool = False
        params: dict[str, Scalar] = field(default_factory=dict)

        def __post_init__(self) -> None:
            if self.address.startswith(("http://", "https://", "grpc://")):
                raise ValueError("address must be HOST:PORT or unix:PATH, not a URL")
            if self.on_failure == "ignore" and self.reads is not Reads.CLUSTER:
                raise ValueError(
                    "onFailure: ignore needs reads: cluster, or a failure would stay in the cache"
                )
            if self.send_pods and self.reads is Reads.NODE:
                raise ValueError("sendPods needs reads: usage or reads: cluster")

    def __init__(self, args: Any = None, kube_minor: int = 34) -> None:
        super().__init__(args, kube_minor)
        self.reads = self.args.reads
        with located("timeout"):
            self._timeout_seconds = parse_duration(self.args.timeout)
        if not 0 < self._timeout_seconds <= MAX_TIMEOUT_SECONDS:
            raise InputError(f"timeout must be above 0 and at most {MAX_TIMEOUT_SECONDS}s")
        self._last_filter = pb.FilterResponse()
        self._ignored = 0

    def filter(self, pod: Pod, nodes: Nodes) -> Mask:
        names = nodes.names
        try:
            self._last_filter = self._call("Filter", pod, nodes)
            passed = self._offered(self._last_filter.node_names, names)
        except PluginError as error:
            self._ignore_or_raise(error)
            return np.ones(len(names), np.bool_)
        return np.array([name in passed for name in names], np.bool_)

    def refusals(self, pod: Pod, nodes: Nodes) -> Sequence[Refusal]:
        """From the answer to `filter`, which the runtime has just called."""
        given = map(self._last_filter.refusals.get, nodes.names)
        return [
            Refusal(tuple(refusal.reasons), refusal.resolvable)
            if refusal and refusal.reasons
            else unexplained
            for refusal, unexplained in zip(given, super().refusals(pod, nodes), strict=True)
        ]

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        names = nodes.names
        try:
            scores = {each.name: each.score for each in self._call("Score", pod, nodes).scores}
            self._offered(scores, names)
            if any(abs(score) > SCORE_LIMIT for score in scores.values()):
                raise PluginError(self.name, f"{self.args.address} gave a score beyond ±{SCORE_LIMIT:,}")
        except PluginError as error:
            self._ignore_or_raise(error)
            scores = {}
        return np.array([scores.get(name, 0) for name in names], np.int64)

    @cached_property
    def _stub(self) -> Any:
        """Made on first use, so that reading a config connects to nothing."""
        return ExtenderStub(grpc.insecure_channel(self.args.address, _CHANNEL_OPTIONS))  # type: ignore[no-untyped-call]

    def _call(self, method: str, pod: Pod, nodes: Nodes) -> Any:
        try:
            return getattr(self._stub, method)(self._request(pod, nodes), timeout=self._timeout_seconds)
        except grpc.RpcError as error:
            # gRPC's own text varies between calls, and kube-scheduler retries a pod whenever its
            # message changes. So the common failures get a fixed text.
            cause = {
                grpc.StatusCode.UNAVAILABLE: "it can't be reached",
                grpc.StatusCode.DEADLINE_EXCEEDED: f"no answer within {self._timeout_seconds:g}s",
                grpc.StatusCode.UNIMPLEMENTED: "enable the plugin only at the points that it implements",
            }.get(error.code(), error.details())
            raise PluginError(
                self.name, f"{method} at {self.args.address}: {error.code().name}: {cause}"
            ) from None

    def _request(self, pod: Pod, nodes: Nodes) -> pb.Request:
        cluster = nodes.cluster
        request = pb.Request(
            pod=pod_message(pod, self.reads is Reads.CLUSTER), params=texts(self.args.params)
        )
        request.nodes.extend(nodes.column(pb.Node, node_message, object))
        if self.reads is Reads.NODE:
            return request
        for resource in cluster.memo(
            Remote, lambda: {name for node in cluster.nodes for name in node.allocatable}
        ):
            requested = nodes.requested(resource)
            for index in np.flatnonzero(requested).tolist():
                request.nodes[index].requested[resource] = int(requested[index])
        if self.args.send_pods:
            for message, pods in zip(request.nodes, nodes.pods(), strict=True):
                message.pods.extend(map(pod_message, sorted(pods, key=lambda pod: (pod.namespace, pod.name))))
        return request

    def _offered(self, answered: Iterable[str], names: Sequence[str]) -> set[str]:
        found = set(answered)
        if strangers := found.difference(names):
            raise PluginError(
                self.name, f"{self.args.address} named {min(strangers)!r}, which it was not sent"
            )
        return found

    def _ignore_or_raise(self, error: PluginError) -> None:
        if self.args.on_failure == "fail":
            raise error
        self._ignored += 1
        if self._ignored in (1, 10, 100) or self._ignored % 1000 == 0:
            log.warning("%s; going on without it (failure %d)", error, self._ignored)
