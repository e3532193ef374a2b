"""docs/verify.md, on the sandbox that docs/sandbox.md starts."""

from tests.docs.terminal import Terminal, ctrl_c
from wattif.api import keys


def test_the_page(programs, tmp_path):
    def admit_a_pod(recorder):
        queued = f"kubectl label --local --filename examples/pod.yaml {keys.QUEUE}=default --output yaml"
        terminal.run(f"{queued} | kubectl create --filename -")
        terminal.run("kubectl wait pod/energy-example --for condition=Ready --timeout 2m")
        ctrl_c(recorder)

    with Terminal(tmp_path, programs) as terminal:
        started = []
        terminal.follow("sandbox.md", after={"wattif sandbox": started.append})
        terminal.run("kubectl delete jobs,pods,podgroups --all")
        printed = terminal.follow("verify.md", after={"wattif record": admit_a_pod})
        ctrl_c(*started)
    assert "No difference in 1 decision," in printed
