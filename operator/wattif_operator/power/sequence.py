"""Takes one node off, and on again. The value of its taint says how far it has come.

    no taint  -> draining   No new pod comes, and binds that were under way land. A wake only untaints it.
              -> stopping   It was confirmed empty, and a shutdown may have been asked for.
              -> asleep     The machine was seen to be off.
              -> waking     It is switched on, and untainted once its kubelet has reported in.
              -> failed     It didn't wake. Others are taken, and it is tried again now and then.

Each state is written before the act that it allows, and each step starts from the Node as the API server
has it. So the operator may be killed at any point. A shutdown can't be called back: a node that is wanted
while it is `stopping` must first go off, or it would take pods and then go down under them.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

from wattif.api.power_policy import SleepRules
from wattif.api.power_state import OFF_STATES, PowerState
from wattif_kube import ApiError, Client
from wattif_kube.retry import Backoff
from wattif_operator.power.drivers import Drivers
from wattif_operator.power.failures import PowerError, PowerFault
from wattif_operator.power.machine import Machine, MachinePower
from wattif_operator.power.nodes import LiveNode, occupant, read_node, write_state
from wattif_operator.tasks import first_to_end

logger = logging.getLogger(__name__)

SHOW_SECONDS = 1.0
"""A taint stays this long at least. Admission would miss one that came and went between two cycles."""
SETTLE_SECONDS = 5.0
"""The least time from the taint to the shutdown, for schedulers to see it and for their binds to land."""
MAX_SETTLE_SECONDS = 60.0
"""The longest, while pods that may have been given the node before the taint are still unbound."""
DEVICE_SECONDS = 120.0
"""How long a Ready node waits for its device plugins and DRA drivers, which may not tolerate our taint."""
RESEND_SECONDS = 30.0
"""A machine that is still off after this long is asked again."""
STALE_READY_SECONDS = 120.0
"""By then, Kubernetes has noticed that a Node is off."""
WAKE_ATTEMPTS = 3

_POLL = Backoff(1, 10)
_AFTER_FAILURE = Backoff(1, 60)
_AT_ONCE, _DONE = 0.0, None


class SwitchOwner(Protocol):
    """The leader, or `wattif release`."""

    def may_act(self) -> bool: ...

    def rules(self, node: str) -> SleepRules | None:
        """Those of the PowerPolicy that covers it now."""

    def may_be_binding(self, since: float) -> bool:
        """Whether a pod that was ready to be scheduled at that time is still with its scheduler."""

    def expected_on(self, node: str) -> str:
        """What shows that a pod is on its way to the node, if anything does."""

    def awaits_slices(self, node: str) -> bool:
        """Whether its DRA drivers have yet to publish the devices that it had."""

    def on_move(self, node: LiveNode, state: PowerState, why: str) -> None:
        """`node` is as it was before."""

    def on_failure(self, node: LiveNode, waking: bool, error: PowerError) -> None: ...


class NodeSwitch:
    """Without `until_ready`, a node is untainted as soon as its machine is on, and a failure ends `run`."""

    def __init__(
        self, client: Client, drivers: Drivers, owner: SwitchOwner, name: str, until_ready: bool = True
    ) -> None:
        self._client = client
        self._drivers = drivers
        self._owner = owner
        self._name = name
        self._until_ready = until_ready
        self._to_taint = False
        self._wanted = asyncio.Event()
        self._nudged = asyncio.Event()
        self._stale_heartbeat: float | None = None
        """The Node's last heartbeat when the machine was seen to be off, or 0 if it wasn't Ready then."""
        self._devices: set[str] | None = None
        """What the Node had before it was switched on, if we saw it then."""
        self._spared_for: str | None = None
        """Why it stays on if it is found `stopping`. Set only while no shutdown can be under way."""
        self._begin(PowerState.AWAKE)

    def sleep(self) -> None:
        self._to_taint = True
        self._wanted.clear()
        self.nudge()

    def wake(self) -> None:
        self._wanted.set()
        self.nudge()

    def nudge(self) -> None:
        """Something has changed, so the next step shouldn't wait."""
        self._nudged.set()

    async def run(self) -> None:
        """Returns once the node is awake, asleep or gone."""
        while True:
            self._nudged.clear()
            try:
                pause = await self._step()
            except ApiError as error:
                pause = _AT_ONCE if error.status == 409 else self._pause_after(error)
            if pause is _DONE and not self._nudged.is_set():
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._nudged.wait(), pause)

    def _begin(self, state: PowerState) -> None:
        self._state, self._began = state, time.time()
        self._polls = self._failures = 0
        self._is_booting = False
        self._asked_at = self._ready_since = -math.inf
        if state is not PowerState.STOPPING:
            self._spared_for = None

    async def _step(self) -> float | None:
        """Returns the pause before the next."""
        if not self._owner.may_act():
            return _POLL.first_seconds
        if (node := await read_node(self._client, self._name)) is None:
            return _DONE
        if node.state is not self._state:
            self._begin(node.state)
        steps: dict[PowerState, Callable[[LiveNode], Awaitable[float | None]]] = {
            PowerState.AWAKE: self._taint,
            PowerState.DRAINING: self._drain,
            PowerState.STOPPING: self._await_off,
            PowerState.ASLEEP: self._rest,
        }
        if node.state is PowerState.AWAKE:
            self._devices = None
        else:
            self._to_taint = False
        if node.state in OFF_STATES:
            self._devices = node.devices | (self._devices or set())
        return await steps.get(node.state, self._switch_on)(node)

    # Going off

    async def _taint(self, node: LiveNode) -> float | None:
        """Even if it is wanted again by now, since admission waits to see the taint."""
        if not self._to_taint:
            self._wanted.clear()
            return _DONE
        try:
            await self._move(node, PowerState.DRAINING)
        except ApiError as error:
            if error.transient or error.status == 409:
                raise
            message = f"cannot taint it: {error.message}"
            self._owner.on_failure(node, False, PowerError(PowerFault.NOT_CONFIGURED, message))
        self._to_taint = False
        return _AT_ONCE

    async def _drain(self, node: LiveNode) -> float | None:
        waited = time.time() - self._began
        if why := self._called_off():
            if waited < SHOW_SECONDS:
                return SHOW_SECONDS - waited
            return await self._move(node, PowerState.AWAKE, why)
        if waited < SETTLE_SECONDS:
            return SETTLE_SECONDS - waited
        if waited < MAX_SETTLE_SECONDS and self._owner.may_be_binding(self._began + SETTLE_SECONDS):
            return _POLL.first_seconds
        try:
            if (machine := await self._machine_unless_wanted(node)) is None:
                return _AT_ONCE
        except PowerError as error:
            self._owner.on_failure(node, False, error)
            return await self._move(node, PowerState.AWAKE)
        if why := await self._reason_to_stay_on():
            return await self._move(node, PowerState.AWAKE, why)
        return await self._shut_down(node, machine, is_first=True)

    async def _shut_down(self, node: LiveNode, machine: Machine, is_first: bool) -> float | None:
        """Only the first request can be given up at once. After it, an earlier one may yet be obeyed."""
        self._spared_for = "a request to the API server failed" if is_first else None
        await self._move(node, PowerState.STOPPING)
        why = await self._reason_to_stay_on()
        self._spared_for = None
        if not self._owner.may_act():
            return _AT_ONCE
        self._asked_at = time.time()
        try:
            if not why:
                if machine.power is MachinePower.ON:
                    await machine.switch(False)
                return self._pause(_POLL)
        except PowerError as error:
            self._owner.on_failure(node, False, error)
            is_first = is_first and error.had_no_effect
        self._spared_for = why if is_first else None
        return _AT_ONCE

    async def _await_off(self, node: LiveNode) -> float | None:
        if self._spared_for is not None:
            return await self._move(node, PowerState.AWAKE, self._spared_for)
        machine = await self._machine_if_any(node, waking=False)
        if machine and machine.power is MachinePower.OFF:
            self._stale_heartbeat = node.ready_at or 0.0
            return await self._move(node, PowerState.WAKING if self._wanted.is_set() else PowerState.ASLEEP)
        limit = self._drivers.shutdown_seconds(self._name, self._driver)
        if time.time() > (node.since or self._began) + limit:
            message = f"it was not seen to go off within {limit:g} s, and is never forced to"
            self._owner.on_failure(node, False, PowerError(PowerFault.SHUTDOWN_TIMEOUT, message))
            return await self._move(node, PowerState.FAILED if node.ready_at is None else PowerState.AWAKE)
        # The last leader may have been killed before it asked.
        if machine and self._asked_at < 0 and not await self._reason_to_stay_on():
            return await self._shut_down(node, machine, is_first=False)
        return self._pause(_POLL)

    def _called_off(self) -> str:
        if self._wanted.is_set():
            return "it is needed"
        return "" if self._driver else "no PowerPolicy with a driver covers it"

    async def _reason_to_stay_on(self) -> str:
        if pod := await occupant(self._client, self._name):
            return f"the pod {pod} has come to it"
        return self._called_off() or self._owner.expected_on(self._name)

    # Coming back

    async def _rest(self, node: LiveNode) -> float | None:
        if self._wanted.is_set():
            return await self._move(node, PowerState.WAKING)
        if node.reported_in:
            machine = await self._machine_if_any(node, waking=True)
            if machine is None and time.time() < (node.since or 0) + STALE_READY_SECONDS:
                return self._pause(_POLL)
            if machine is None or machine.power is not MachinePower.OFF:
                return await self._move(node, PowerState.AWAKE, "someone else has switched it on")
        return _DONE

    async def _switch_on(self, node: LiveNode) -> float | None:
        has_failed = node.state is PowerState.FAILED
        try:
            machine = await self._drivers.machine(node, self._driver)
            if machine.power is MachinePower.OFF:
                await self._ask_for_on(node, machine)
            is_up, self._is_booting = self._is_up(node, machine.power), True
            self._failures, problem = 0, None
        except PowerError as error:
            is_up = self._is_up(node, None)
            # Many BMCs are busy while their machine boots. Then only the Node can tell how it goes.
            self._failures += not (self._is_booting and self._until_ready)
            problem = error if has_failed or self._failures >= WAKE_ATTEMPTS else None
        if is_up:
            return await self._move(node, PowerState.AWAKE)
        limit = (self._owner.rules(self._name) or SleepRules()).wake_timeout_seconds
        left = (node.since or self._began) + limit - time.time()
        if problem is None and left <= 0 and not has_failed:
            problem = PowerError(PowerFault.WAKE_TIMEOUT, f"it was not Ready within {limit:g} s")
        if problem:
            self._owner.on_failure(node, True, problem)
            if not has_failed:
                await self._move(node, PowerState.FAILED)
            if not self._until_ready:
                return _DONE
        if has_failed and self._until_ready:
            return self._pause(_AFTER_FAILURE)
        return min(self._pause(_POLL), max(left, _POLL.first_seconds))

    async def _ask_for_on(self, node: LiveNode, machine: Machine) -> None:
        self._stale_heartbeat = node.ready_at or 0.0
        in_repair = node.state is PowerState.FAILED and node.spec.unschedulable and self._until_ready
        if time.time() > self._asked_at + RESEND_SECONDS and not in_repair and self._owner.may_act():
            await machine.switch(True)
            self._asked_at = time.time()

    def _is_up(self, node: LiveNode, power: MachinePower | None) -> bool:
        """`power` is None if the BMC can't say."""
        # Where we can, we compare two heartbeats, since the node's clock may differ from ours.
        stale = self._stale_heartbeat
        is_fresh = node.reported_in if stale is None else node.ready_at not in (None, stale)
        if not self._until_ready:
            return power is MachinePower.ON or (power is None and is_fresh)
        if power is MachinePower.OFF or not is_fresh or node.has_down_taint:
            return False
        if self._ready_since < 0:
            self._ready_since = time.time()
        lacks_devices = node.lacks_devices(self._devices) or self._owner.awaits_slices(self._name)
        return not lacks_devices or time.time() > self._ready_since + DEVICE_SECONDS

    # Both ways

    @property
    def _driver(self) -> str:
        return (self._owner.rules(self._name) or SleepRules()).driver

    async def _move(self, node: LiveNode, state: PowerState, why: str = "") -> float:
        if not self._owner.may_act():
            raise ApiError("switching a node", 0, "this replica's Lease has run out")
        await write_state(self._client, node, state)
        self._begin(state)
        self._owner.on_move(node, state, why)
        return _AT_ONCE

    async def _machine_if_any(self, node: LiveNode, waking: bool) -> Machine | None:
        try:
            return await self._drivers.machine(node, self._driver)
        except PowerError as error:
            self._owner.on_failure(node, waking, error)
            return None

    async def _machine_unless_wanted(self, node: LiveNode) -> Machine | None:
        """A slow BMC must not keep a node that is still on from the work that needs it."""
        found: list[Machine] = []

        async def find() -> None:
            found.append(await self._drivers.machine(node, self._driver))

        await first_to_end(find(), self._wanted.wait())
        return found[0] if found else None

    def _pause_after(self, error: ApiError) -> float:
        if not (self._until_ready or error.transient):
            raise error
        pause = self._pause(_POLL)
        if self._polls.bit_count() == 1:
            logger.warning("cannot switch the node %s yet: %s", self._name, error)
        return pause

    def _pause(self, backoff: Backoff) -> float:
        self._polls += 1
        return backoff.seconds_after(self._polls)
