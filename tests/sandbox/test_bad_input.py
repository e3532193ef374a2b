"""`wattif sandbox` refuses bad input before it starts anything."""

import pytest

from tests.cli.run import wattif

NODE = "{kind: Node, apiVersion: v1, metadata: {name: a}, status: {allocatable: {cpu: 1}}}"
CONFIG = """
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles: [{schedulerName: x, plugins: {score: {enabled: [{name: Wishful}]}}}]
"""


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("--config", CONFIG, "Wishful"),
        ("--cluster", f"kind: List\nitems: [{NODE}, {NODE}]", "given.yaml"),
        ("--values", "operator: [", "given.yaml"),
        ("--dir", "a file, not a folder", "--dir"),
    ],
)
def test_a_bad_file(tmp_path, flag, text, message):
    (tmp_path / "given.yaml").write_text(text)
    result = wattif("sandbox", "--dir", tmp_path / "box", flag, tmp_path / "given.yaml")
    assert result.code == 2
    assert message in result.err
    assert not (tmp_path / "box").exists()


def test_a_kubeconfig_of_the_users_own_is_not_overwritten(tmp_path):
    theirs = "clusters: [{name: production}]"
    (tmp_path / "kubeconfig").write_text(theirs)
    result = wattif("sandbox", "--dir", tmp_path)
    assert (result.code, (tmp_path / "kubeconfig").read_text()) == (2, theirs)
    assert "would be overwritten" in result.err
