"""One replica of the operator, and the place to start reading.

Every replica installs the CRDs and serves the webhook. The one that holds the Lease also registers the
webhook and runs `leader.py`. After `wattif release`, a replica stops acting until it is restarted.

It has three threads, each with its own event loop and connections, so that none waits for another's work:

    main        the Lease, the probes and signals
    webhook     `webhook_service.py`
    admission   `leader.py`

They share the metrics, and the time until which the Lease holds. If the webhook or admission is stuck, the
Lease is no longer renewed and /healthz fails.
"""

import asyncio
import logging
import signal
from contextlib import AsyncExitStack, suppress
from functools import partial

from wattif.config import Config
from wattif.errors import WattifError
from wattif_kube import ApiError, Client, Election, api_path
from wattif_kube.retry import Backoff
from wattif_kube.serving import listening, probes_app
from wattif_kube.threads import LoopThread, share_the_interpreter
from wattif_operator.install import definitions
from wattif_operator.kopf_runner import KopfRunner
from wattif_operator.leader import lead
from wattif_operator.metrics.registry import OperatorMetrics
from wattif_operator.objects import LEASE, MANAGER
from wattif_operator.priority_classes.recreation import ClassRecreator
from wattif_operator.release import release_mark
from wattif_operator.settings import ReplicaSettings
from wattif_operator.tasks import first_to_end, patiently
from wattif_operator.warm_up import warm_up
from wattif_operator.webhook.registration import MUTATING, PATHS
from wattif_operator.webhook_service import WebhookService

logger = logging.getLogger(__name__)

_RETRY = Backoff.fixed(1)
_AFTER_ERROR = Backoff.fixed(5)
RELEASE_CHECK_SECONDS = 1.0
READY_CHECK_SECONDS = 0.25


async def serve(config: Config, settings: ReplicaSettings) -> None:
    """Runs until SIGINT or SIGTERM."""
    share_the_interpreter()
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with (
        Client(settings.kubeconfig, MANAGER) as client,
        LoopThread("the webhook") as webhook_thread,
        LoopThread("admission") as admission_thread,
    ):
        replica = _Replica(client, config, settings, webhook_thread, admission_thread)
        await first_to_end(replica.run(), stop.wait())


class _Replica:
    def __init__(
        self,
        client: Client,
        config: Config,
        settings: ReplicaSettings,
        webhook_thread: LoopThread,
        admission_thread: LoopThread,
    ) -> None:
        self._client = client
        self._settings = settings
        self._profiles = config.profiles
        self._webhook_thread = webhook_thread
        self._admission_thread = admission_thread
        self._metrics = OperatorMetrics(admission_thread.heartbeat)
        self._webhook = WebhookService(client.another(), config, settings, self._metrics)
        self._election = Election(
            client, settings.namespace, LEASE, settings.identity, settings.lease_seconds, self._why_stuck
        )
        self._metrics.leader.set_function(self._leading)
        self._not_ready = "starting"
        self._release_mark = ""

    async def run(self) -> None:
        async with AsyncExitStack() as servers:
            if self._settings.metrics_listen is not None:
                app = probes_app(self._metrics.registry, lambda: self._not_ready, self._why_stuck)
                await servers.enter_async_context(listening(app, self._settings.metrics_listen))
            username = await patiently(self._prepare)
            await first_to_end(
                self._webhook_thread.run(self._webhook.serve), self._work_until_released(username)
            )

    def _why_stuck(self) -> str:
        return self._admission_thread.heartbeat.why_stuck() or self._webhook_thread.heartbeat.why_stuck()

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
        await definitions.wait_served(self._client)
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        answer = await self._client.create(api_path(review["apiVersion"], "selfsubjectreviews"), review)
        return str(answer["status"]["userInfo"]["username"])

    async def _work_until_released(self, username: str) -> None:
        await self._webhook_thread.run(self._webhook.wait_serving)
        await first_to_end(
            self._campaign(username),
            self._webhook_thread.run(self._webhook.follow_secret),
            self._await_release(),
        )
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

    async def _campaign(self, username: str) -> None:
        try:
            await asyncio.to_thread(warm_up, self._profiles.values())
        except Exception:
            logger.exception("cannot compile admission's code ahead, so its first cycles will be slow")
        while True:
            pause = _RETRY
            try:
                await self._election.lead(partial(self._act, username))
            except WattifError as error:
                logger.warning("no longer leading: %s", error)
            except Exception:  # The next term starts from the API objects, and the webhook stays up.
                logger.exception("no longer leading, after an error")
                pause = _AFTER_ERROR
            await pause.sleep()

    async def _act(self, username: str) -> None:
        if await self._is_released():
            return
        await first_to_end(
            self._webhook_thread.run(partial(self._webhook.keep_registered, username, self._leading)),
            self._admission_thread.run(self._admit),
        )

    async def _admit(self) -> None:
        async with self._client.another() as client:
            profiles = self._profiles.values()
            await lead(client, KopfRunner(client), profiles, self._settings, self._metrics, self._leading)

    def _leading(self) -> bool:
        return self._election.leading
