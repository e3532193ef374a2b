"""Pods and jobs that a replay didn't run are said, in every form of its result."""

import yaml

from tests.builders import node_manifest, pod_manifest
from tests.cli.run import wattif
from tests.cli.whatif import write_study
from tests.runtime.profiles import config_document
from tests.sim.replays import read_pods


def test_a_pod_that_is_deleted_while_it_waits_never_ran(tmp_path):
    spec = {"activeDeadlineSeconds": 30, "template": {"spec": pod_manifest("big", cpu="99")["spec"]}}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "big"}, "spec": spec}
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
    flags = "replay", *write_study(tmp_path), "--workload", tmp_path / "job.yaml"
    assert wattif(*flags, "-o", "json").json()["deleted_before_start"] == {"pods": 1, "examples": ["big-0"]}
    reason = "it was deleted before it could start"
    assert f"Never ran: 1, such as big-0: {reason}" in wattif(*flags, "--report", tmp_path / "r.html").out
    assert reason in (tmp_path / "r.html").read_text()


def test_until_says_that_later_jobs_are_not_counted(tmp_path):
    flags = "replay", *write_study(tmp_path), "--until"
    assert "Jobs that arrive after --until" in wattif(*flags, "1h").out
    assert "Jobs that arrive after --until" not in wattif(*flags, "2h").out


def test_compare_names_the_run_whose_pods_never_ran(tmp_path):
    study = write_study(tmp_path)
    config = config_document()
    config["profiles"][0]["schedulerName"] = "other"
    (tmp_path / "other.yaml").write_text(yaml.safe_dump(config))
    (tmp_path / "pod.yaml").write_text(yaml.safe_dump(pod_manifest("p", schedulerName="other")))
    configs = "--config", tmp_path / "other.yaml", "--config", tmp_path / "default.yaml"
    lines = wattif("compare", *study, "--workload", tmp_path / "pod.yaml", *configs).out.splitlines()
    assert any(line.startswith("default: Never ran: 1, such as p:") for line in lines)


def test_a_carriage_return_in_a_name_starts_no_row(tmp_path):
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all([node_manifest("a"), pod_manifest("p\r=1+1")]))
    wattif("replay", "--workload", tmp_path / "all.yaml", "--out", tmp_path, "-o", "json").json()
    assert [row["node"] for row in read_pods(tmp_path)] == ["a"]


def test_queued_pods_of_one_size_share_a_reason_and_long_lists_say_what_they_leave_out(tmp_path):
    study = write_study(tmp_path)
    rows = [f"job {index},0,1,{5 + index // 2},1Gi,red" for index in range(2 * 203)]
    (tmp_path / "jobs.csv").write_text("\n".join(["name,submit,duration,cpu,memory,queue", *rows]))
    out = wattif("replay", *study, "--report", tmp_path / "r.html").out
    assert out.count("Never ran: 2, such as") == 20
    assert f"Never ran: {2 * 183} more" in out
    assert "3 more are in the JSON" in (tmp_path / "r.html").read_text()
