"""Records the sandbox under contention, and checks every decision with `wattif replay --verify`.

There must be no difference. Then differences are planted, and each must be found.
"""

import argparse
import json
import shutil
import sys
import time
from pathlib import Path

from benchmarks.process import print_table
from tests.cli.run import wattif
from tests.configs import config_document, profile
from tests.live.recording import contention
from tests.live.recording.recorder import Recorder
from tests.rig.sandbox import Sandbox
from wattif.api import keys
from wattif_sim.recordings.cycles import read_cycles

EDITS = {
    "An edited node in a plan": contention.another_planned_node,
    "An edited node in a binding": contention.another_bound_node,
    "An edited victim": contention.another_victim,
}


def verify(path, *flags):
    result = wattif("replay", "--workload", path, "--verify", "-o", "json", *flags)
    if result.code not in (0, 1):
        sys.exit(result.err)
    return result.code, json.loads(result.out)


def record(sandbox, nodes, decisions, seed):
    recorder = Recorder(sandbox, sandbox.dir / "recording.jsonl")
    workload = contention.Contention(sandbox, nodes, seed)
    workload.open()
    while sum(each.mark.plans + len(each.mark.victims) for each in read_cycles(recorder.path)) < decisions:
        workload.round()
    recorder.stop()
    return recorder.path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=2000)
    parser.add_argument("--nodes", type=int, default=18)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="FILE", help="copy the recording here")
    given = parser.parse_args()
    with Sandbox() as sandbox:
        sandbox.install()
        path = record(sandbox, given.nodes, given.decisions, given.seed)
        if given.keep:
            shutil.copy(path, given.keep)
        started = time.process_time()
        results = {"As recorded": verify(path)}
        cpu_seconds = time.process_time() - started
        results |= {title: verify(contention.with_edit(path, edit)) for title, edit in EDITS.items()}
        packing = {"NodeResourcesFit": {"scoringStrategy": {"type": "MostAllocated"}}}
        other = sandbox.dir / "packing.json"
        other.write_text(json.dumps(config_document(profile(keys.SCHEDULER_NAME, args=packing))))
        results["Another policy"] = verify(path, "--config", other)
        in_play = contention.what_was_in_play(path)
    (code, verdict), *planted = results.values()
    in_play |= verdict["matched_by_kind"] | verdict["evictions_by_cause"]
    print_table(("In play", "Count"), in_play.items())
    print()
    print_table(
        ("Recording", "Cycles", "Decisions that match", "Differences", "Not checked", "Exit code"),
        (
            (title, each["cycles"], each["matched"], each["different"], unchecked(each), exit_code)
            for title, (exit_code, each) in results.items()
        ),
    )
    print(f"\nVerifying took {cpu_seconds:.1f} s of CPU.")
    goals = {
        f"{given.decisions} decisions must match": verdict["matched"] >= given.decisions,
        "there must be no difference, and nothing left unchecked": code == 0 and not verdict["not_checked"],
        "each planted difference must be found": all(exit_code == 1 for exit_code, _ in planted),
        "three queues must be in play, and tie": in_play["queues"] == in_play["tied queues"] == 3,
        **{f"{kind} must be in play": in_play.get(kind) for kind in ("gangs", "held_room", "Reclaimed")},
    }
    if missed := [goal for goal, is_met in goals.items() if not is_met]:
        sys.exit(f"missed: {'; '.join(missed)}")


def unchecked(verdict):
    return sum(each["decisions"] for each in verdict["not_checked"])


if __name__ == "__main__":
    main()
