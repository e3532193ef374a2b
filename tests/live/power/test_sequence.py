"""One node's steps on a real API server, with a kill or a bind before each. The machine obeys when told."""

import asyncio
import itertools

import pytest

from tests.builders import pod_manifest
from tests.live.power.site import machine_node, put_secret, state_of
from tests.live.recording.test_plain_cluster import account
from tests.loops import on_loop, running, until
from tests.rig.redfish import LocalServer
from wattif.api import keys
from wattif.api.power_policy import SleepRules
from wattif_kube import ApiError, Client
from wattif_kube.retry import Backoff
from wattif_operator.power import drivers, sequence
from wattif_operator.power.waking_all import WokenNodes, wake_all
from wattif_sandbox.host import NAMESPACE

_serials = itertools.count()


class KilledError(BaseException):
    pass


class Bench:
    """A node, its machine behind a webhook, and its switch's owner. Hooks run around each request."""

    def __init__(self, rig):
        self.rig, self.api, self.name = rig, rig.api, f"node-{next(_serials)}"
        self.api.create(machine_node(self.name, taints=[{"key": "theirs", "effect": "NoSchedule"}]))
        self.is_on, self.pending, self.obeys, self.refusal = True, None, True, 0
        self.is_busy = self.lacks_slices = False
        self.asked, self.states, self.faults = [], [], []
        self.sleep = SleepRules(driver="webhook")
        self.before = self.after = lambda: None
        self.leads, self.binding, self.was_killed = True, False, False
        self._beats = itertools.count(1)
        self.beat()

    def answer(self, request):
        if self.is_busy and "on" in self.asked:
            return 503, b""
        if (action := request.body["action"]) != "status":
            if self.refusal:
                return self.refusal, b""
            self.asked.append(action)
            self.pending = action == "on"
        elif self.obeys:
            self.obey()
        return 200, {"power": "on" if self.is_on else "off"}

    def obey(self):
        if self.pending is not None:
            self.is_on, self.pending = self.pending, None
            if self.is_on:
                self.beat()

    def beat(self, **status):
        """Its clock is far ahead at a boot, so that the heartbeat is new even within one second."""
        year = 2000 if (count := next(self._beats)) == 1 else 2100 + count
        ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": f"{year}-01-01T00:00:00Z"}
        self.api.patch("Node", self.name, {"status": {"conditions": [ready]} | status}, subresource="status")

    @property
    def state(self):
        return state_of(self.api.get("Node", self.name))

    def bind(self, **metadata):
        pod = pod_manifest(f"on-{self.name}", nodeName=self.name)
        pod["metadata"] |= metadata
        self.api.create(pod)

    async def run(self, wish=None):
        async with Client(self.rig.kubeconfig) as client:
            send = client.request

            async def request(*arguments, **keywords):
                self.before()
                answer = await send(*arguments, **keywords)
                self.after()
                return answer

            client.request = request
            self.switch = sequence.NodeSwitch(client, drivers.Drivers(client, NAMESPACE), self, self.name)
            if wish:
                getattr(self.switch, wish)()
            try:
                async with asyncio.timeout(90):
                    await self.switch.run()
            except KilledError:
                self.was_killed = True

    def at_request(self, number, act, hook="before"):
        calls = itertools.count(1)
        setattr(self, hook, lambda: next(calls) == number and act())

    def may_act(self):
        return self.leads

    def rules(self, _):
        return self.sleep

    def may_be_binding(self, _):
        return self.binding

    def expected_on(self, _):
        return ""

    def awaits_slices(self, _):
        return self.lacks_slices

    def on_move(self, _, state, why):
        self.states.append(state.value)

    def on_failure(self, _, waking, error):
        self.faults.append(error.fault.value)


def kill():
    raise KilledError


@pytest.fixture
def new_bench(rig, monkeypatch):
    for name in ("SETTLE_SECONDS", "SHOW_SECONDS"):
        monkeypatch.setattr(sequence, name, 0)
    for name in ("_POLL", "_AFTER_FAILURE"):
        monkeypatch.setattr(sequence, name, Backoff.fixed(0.02))
    monkeypatch.setattr(drivers, "REREAD_SECONDS", 600)
    rig.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
    benches = {}

    def make(shutdown_timeout="5m"):
        settings = f"{{url: '{server.url}', insecure: true, shutdownTimeout: {shutdown_timeout}}}"
        put_secret(rig, {"webhook.yaml": settings})
        bench = Bench(rig)
        benches[bench.name] = bench
        return bench

    with LocalServer(lambda request: benches[request.body["node"]].answer(request)) as server:
        yield make
    rig.clear()


@on_loop
async def test_off_and_on_again_keeps_the_other_taints(new_bench):
    bench = new_bench()
    daemon_set = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1", "controller": True}
    bench.bind(ownerReferences=[daemon_set])
    await bench.run("sleep")
    assert not bench.is_on
    await bench.run("wake")
    assert bench.states == ["draining", "stopping", "asleep", "waking", "awake"]
    assert bench.asked == ["off", "on"]
    assert [each["key"] for each in bench.api.get("Node", bench.name)["spec"]["taints"]] == ["theirs"]


@pytest.mark.parametrize("then", [None, "wake", "release"])
@on_loop
async def test_after_a_kill_at_any_step_an_untainted_node_is_on_and_stays_so(new_bench, then):
    left = set()
    for number in itertools.count(1):
        bench = new_bench(shutdown_timeout="1s" if then else "5m")
        bench.at_request(number, kill)
        await bench.run("sleep")
        if bench.state == "asleep" and then is None and not bench.was_killed:
            await bench.run("wake")
        left.add(killed_in := bench.state)
        is_last = not bench.was_killed
        bench.before = lambda: None
        if then == "release":
            async with Client(bench.rig.kubeconfig) as client:
                await wake_all(client, NAMESPACE, WokenNodes())
        else:
            await bench.run(then)
        if then or killed_in in ("awake", "waking"):
            assert (bench.state, bench.is_on, bench.pending) == ("awake", True, None), number
        else:
            assert (bench.state, bench.is_on) == ("asleep", False), number
        bench.api.delete("Node", bench.name)
        if is_last:
            break
    assert left >= {"awake", "draining", "stopping", "asleep"}
    assert then or "waking" in left


@on_loop
async def test_a_pod_that_is_bound_before_any_request_ahead_of_the_shutdown_keeps_it_on(new_bench):
    bound_in = set()
    for number in itertools.count(1):
        bench, seen = new_bench(), []
        bench.at_request(number, lambda b=bench, s=seen: (s.append((b.state, list(b.asked))), b.bind()))
        await bench.run("sleep")
        if seen[0][1]:
            break
        bound_in.add(seen[0][0])
        assert (bench.state, bench.asked) == ("awake", []), number
    assert bound_in == {"awake", "draining", "stopping"}


@pytest.mark.parametrize("hook", ["before", "after"], ids=["refused", "answer lost"])
@on_loop
async def test_a_node_that_is_wanted_as_any_request_fails_waits_for_no_shutdown_timeout(new_bench, hook):
    def fail():
        failed_in.append(bench.state)
        bench.switch.wake()
        raise ApiError("a request", 503, "the API server is down")

    failed_in = []
    for number in itertools.count(1):
        bench = new_bench(shutdown_timeout="20s")
        bench.at_request(number, fail, hook)
        await bench.run("sleep")
        if len(failed_in) < number:
            break
        assert (bench.faults, bench.state, bench.is_on, bench.pending) == ([], "awake", True, None)
    assert {"draining", "stopping"} <= set(failed_in)


@on_loop
async def test_a_nominated_pod_keeps_it_on(new_bench):
    bench = new_bench()
    bench.api.create(pod_manifest("nominated"))
    bench.api.patch("Pod", "nominated", {"status": {"nominatedNodeName": bench.name}}, subresource="status")
    await bench.run("sleep")
    assert (bench.states, bench.asked) == (["draining", "awake"], [])


async def steps(bench, count=5):
    """Waits until the switch has made so many more requests."""
    calls = []
    bench.before = lambda: calls.append(1)
    await until(lambda: len(calls) >= count)


@on_loop
async def test_it_waits_for_a_bind_in_flight(new_bench):
    bench = new_bench()
    bench.binding = True
    async with running(bench.run("sleep")) as task:
        await steps(bench, 15)
        assert bench.states == ["draining"]
        bench.binding = False
        await task
    assert bench.state == "asleep"


@on_loop
async def test_a_replica_that_loses_its_lease_asks_for_no_shutdown(new_bench):
    bench = new_bench()
    bench.before = lambda: setattr(bench, "leads", bench.leads and "stopping" not in bench.states)
    async with running(bench.run("sleep")):
        await until(lambda: not bench.leads)
        refused = []
        bench.may_act = lambda: refused.append(1)
        await until(lambda: len(refused) > 3)
    assert (bench.state, bench.asked) == ("stopping", [])


@on_loop
async def test_a_node_that_is_wanted_as_it_shuts_down_goes_off_first(new_bench):
    bench = new_bench()
    bench.obeys = False
    async with running(bench.run("sleep")) as task:
        await until(lambda: bench.asked)
        bench.switch.wake()
        await steps(bench)
        assert bench.state == "stopping"
        bench.obeys = True
        await task
    assert (bench.states, bench.asked) == (["draining", "stopping", "waking", "awake"], ["off", "on"])


@on_loop
async def test_a_shutdown_that_is_ignored_or_refused_is_reported_and_never_forced(new_bench):
    ignoring, refusing = new_bench("1s"), new_bench("1s")
    ignoring.obeys, refusing.refusal = False, 403
    for bench in (ignoring, refusing):
        await bench.run("sleep")
        assert bench.states == ["draining", "stopping", "awake"]
    assert (ignoring.asked, ignoring.faults, refusing.faults) == (["off"], ["ShutdownTimeout"], ["Refused"])


@on_loop
async def test_a_stale_ready_is_not_believed_and_a_late_node_is_taken_back(new_bench):
    bench = new_bench()
    await bench.run("sleep")
    bench.sleep = SleepRules(driver="webhook", wake_timeout_seconds=1)
    bench.is_on = True  # It is on, and doesn't boot.
    async with running(bench.run("wake")) as task:
        await until(lambda: "failed" in bench.states)
        assert bench.faults == ["WakeTimeout"]
        bench.beat(capacity={"nvidia.com/gpu": "8"}, allocatable={"nvidia.com/gpu": "0"})
        await steps(bench)
        assert bench.state == "failed"
        bench.beat(allocatable={"nvidia.com/gpu": "8"})
        await task
    assert bench.state == "awake"


@pytest.mark.parametrize("restarts", [False, True])
@on_loop
async def test_a_booted_node_that_has_no_cards_even_as_capacity_stays_tainted(new_bench, restarts):
    def cards(count):
        return {part: {"nvidia.com/gpu": count} for part in ("capacity", "allocatable")}

    bench = new_bench()
    bench.api.patch("Node", bench.name, {"status": cards("8")}, subresource="status")
    await bench.run("sleep")
    bench.obeys = False
    if restarts:
        async with running(bench.run("wake")):
            await until(lambda: "on" in bench.asked)
        bench.api.patch("Node", bench.name, {"status": cards("0")}, subresource="status")
    async with running(bench.run("wake")) as task:
        await until(lambda: "on" in bench.asked)
        bench.is_on = True
        bench.beat(**cards("0"))
        await steps(bench)
        assert bench.state == "waking"
        bench.lacks_slices = True
        bench.beat(**cards("8"))
        await steps(bench)
        assert bench.state == "waking"
        bench.lacks_slices = False
        await task
    assert bench.state == "awake"


@on_loop
async def test_a_bmc_that_is_busy_while_its_machine_boots_fails_no_wake(new_bench):
    bench = new_bench()
    await bench.run("sleep")
    bench.is_busy = True
    async with running(bench.run("wake")) as task:
        await steps(bench, 12)
        bench.obey()
        await task
    assert (bench.states[-2:], bench.faults) == (["waking", "awake"], [])


@on_loop
async def test_release_says_what_its_account_may_not_do(new_bench, rig):
    bench = new_bench()
    await bench.run("sleep")
    for verbs in (["watch"], ["list", "get"]):
        nodes = WokenNodes()
        rules = [{"apiGroups": [""], "resources": ["nodes"], "verbs": verbs}]
        async with Client(account(rig, verbs[0], rules)) as client:
            await wake_all(client, NAMESPACE, nodes)
        assert "is forbidden" in (nodes.unread if verbs == ["watch"] else nodes.failed[bench.name])


@on_loop
async def test_a_node_that_is_switched_on_by_hand_is_untainted(new_bench):
    bench = new_bench()
    await bench.run("sleep")
    bench.beat()
    await bench.run()
    assert bench.state == "asleep"
    bench.is_on = True
    await bench.run()
    assert (bench.state, bench.asked) == ("awake", ["off"])


@pytest.mark.parametrize("rules", [None, SleepRules()])
@on_loop
async def test_a_taint_that_no_policy_with_a_driver_backs_switches_nothing_off(new_bench, rules):
    """A kubelet can register with any taint."""
    bench = new_bench()
    bench.sleep = rules
    taint = {"key": keys.SLEEP, "value": "draining", "effect": "NoSchedule"}
    bench.api.patch("Node", bench.name, {"spec": {"taints": [taint]}})
    await bench.run()
    assert (bench.state, bench.asked) == ("awake", [])
