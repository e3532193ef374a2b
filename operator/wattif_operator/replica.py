"""One replica of the operator, and the place to start reading.

Every replica installs the CRDs and serves the webhook. The one that holds the Lease also registers the
webhook and runs `leader.py`. After `wattif release`, a replica stops acting until it is restarted.
"""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

from wattif.config import Config
from wattif.errors import WattifError
from wattif_kube import ApiError, Client, Election, api_path
from wattif_kube.retry import Backoff, retry
from wattif_kube.serving import listening, probes_app
from wattif_operator.install import definitions
from wattif_operator.install.upkeep import Upkeep
from wattif_operator.kopf_runner import KopfRunner
from wattif_operator.leader import lead
from wattif_operator.metrics.registry import OperatorMetrics
from wattif_operator.objects import LEASE, MANAGER
from wattif_operator.priority_classes.recreation import ClassRecreator
from wattif_operator.release import release_mark
from wattif_operator.settings import ReplicaSettings
from wattif_operator.webhook.certificates import Certificates
from wattif_operator.webhook.handlers import webhook_registry
from wattif_operator.webhook.lookup import Lookup
from wattif_operator.webhook.registration import MUTATING, PATHS, Registration
from wattif_operator.webhook.server import WebhookServer

logger = logging.getLogger(__name__)

T = TypeVar("T")

_RETRY = Backoff.fixed(1)
_AFTER_ERROR = Backoff.fixed(5)
RELEASE_CHECK_SECONDS = 1.0
READY_CHECK_SECONDS = 0.25
MAX_REFUSALS = 5
"""Refusals in a row that start-up puts up with. RBAC lags for a moment after a grant or a restart."""


async def serve(config: Config, settings: ReplicaSettings) -> None:
    """Runs until SIGINT or SIGTERM."""
    stop = asyncio.Event()

    def take_signals() -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)

    take_signals()
    async with Client(settings.kubeconfig, MANAGER) as client:
        replica = _Replica(client, KopfRunner(client, take_signals), config, settings)
        await _first_to_end(replica.run(), stop.wait())


class _Replica:
    def __init__(
        self, client: Client, kopf_runner: KopfRunner, config: Config, settings: ReplicaSettings
    ) -> None:
        self._client = client
        self._kopf_runner = kopf_runner
        self._settings = settings
        self._profiles = config.profiles
        self._metrics = OperatorMetrics()
        self._server = WebhookServer()
        self._lookup = Lookup(client, config.profiles.values())
        self._certificates = Certificates(client, settings.namespace, _webhook_host(settings))
        self._election = Election(
            client, settings.namespace, LEASE, settings.identity, settings.lease_seconds
        )
        self._upkeep = Upkeep(client, self._lookup, self._certificates)
        self._not_ready = "starting"
        self._release_mark = ""

    async def run(self) -> None:
        settings = self._settings
        async with AsyncExitStack() as servers:
            if settings.metrics_listen is not None:
                app = probes_app(self._metrics.registry, lambda: self._not_ready)
                await servers.enter_async_context(listening(app, settings.metrics_listen))
            username = await _patiently(self._prepare)
            port = await servers.enter_async_context(
                listening(self._server.app, settings.webhook_listen, self._certificates.tls)
            )
            host = _webhook_host(settings)
            registration = Registration(
                namespace=settings.namespace,
                schedulers=list(self._profiles),
                queue_all=settings.queue_all,
                username=username,
                service=settings.webhook_service,
                url=settings.webhook_url or f"https://{f'[{host}]' if ':' in host else host}:{port}",
            )
            registry = webhook_registry(self._lookup, list(self._profiles), self._metrics)
            await _first_to_end(
                self._lookup.informer.run(),
                self._kopf_runner.run(registry, definitions.CUSTOM_RESOURCES, self._server),
                self._work_until_released(registration),
            )

    async def _prepare(self) -> str:
        """Installs what the webhook needs, and returns the user name by which the API server knows us."""
        namespace = self._settings.namespace
        self._release_mark = await release_mark(self._client, namespace)
        await definitions.ensure_namespace(self._client, namespace)
        try:  # A leader that died may have left a class missing. Don't wait for its Lease to expire.
            await ClassRecreator(self._client, namespace).repair()
        except ApiError as error:
            logger.error("cannot put back a PriorityClass yet: %s", error)
        await definitions.apply_definitions(self._client)
        await self._certificates.refresh()
        await definitions.wait_served(self._client)
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        answer = await self._client.create(api_path(review["apiVersion"], "selfsubjectreviews"), review)
        return str(answer["status"]["userInfo"]["username"])

    async def _work_until_released(self, registration: Registration) -> None:
        await self._lookup.informer.wait_synced()
        await self._server.serving.wait()
        await _first_to_end(self._campaign(registration), self._upkeep.follow_secret(), self._await_release())
        self._not_ready = "released"
        logger.warning("`wattif release` was run, so this replica does nothing more until it is restarted")
        await asyncio.Future()

    async def _await_release(self) -> None:
        """Returns after `wattif release`. Meanwhile, turns ready once a leader has registered the webhook."""
        while True:
            with suppress(ApiError):
                if await self._is_released():
                    return
                if self._not_ready and await self._client.find(PATHS[MUTATING]):
                    self._not_ready = ""
            await asyncio.sleep(READY_CHECK_SECONDS if self._not_ready else RELEASE_CHECK_SECONDS)

    async def _is_released(self) -> bool:
        return await release_mark(self._client, self._settings.namespace) not in ("", self._release_mark)

    async def _campaign(self, registration: Registration) -> None:
        while True:
            pause = _RETRY
            try:
                await self._election.lead(partial(self._act, registration))
            except WattifError as error:
                logger.warning("no longer leading: %s", error)
            except Exception:  # The next term starts from the API objects, and the webhook stays up.
                logger.exception("no longer leading, after an error")
                pause = _AFTER_ERROR
            await pause.sleep()

    async def _act(self, registration: Registration) -> None:
        if await self._is_released():
            return
        self._metrics.leader.set(1)
        try:
            await _first_to_end(
                self._upkeep.keep_installed(registration, self._leading),
                lead(
                    self._client,
                    self._kopf_runner,
                    self._profiles.values(),
                    self._settings,
                    self._metrics,
                    self._leading,
                ),
            )
        finally:
            self._metrics.leader.set(0)

    def _leading(self) -> bool:
        return self._election.leading


def _webhook_host(settings: ReplicaSettings) -> str:
    if settings.webhook_service is not None:
        return f"{settings.webhook_service[0]}.{settings.namespace}.svc"
    return urlsplit(settings.webhook_url).hostname or settings.webhook_listen[0]


async def _patiently(step: Callable[[], Awaitable[T]]) -> T:
    """Waits out an API server that is down, but not one that keeps refusing us."""
    warned, refusals = False, 0

    def is_worth_retrying(error: ApiError) -> bool:
        nonlocal refusals
        refusals = 0 if error.transient else refusals + 1
        return refusals <= MAX_REFUSALS

    def warn_once(error: ApiError) -> None:
        nonlocal warned
        if not warned:
            warned = True
            logger.warning("cannot start yet, and will keep trying: %s", error)

    return await retry(step, _RETRY, ApiError, is_worth_retrying, before_retry=warn_once)


async def _first_to_end(*jobs: Coroutine[Any, Any, object]) -> None:
    """Runs the jobs until one returns or fails. The others are then cancelled, and waited for."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in done:
        task.result()
