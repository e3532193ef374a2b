import pytest

from tests.cli.run import wattif

LISTEN = ("--webhook-listen", "127.0.0.1:9443")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("operator", "--webhook-listen", "9443"), "--webhook-listen: expected HOST:PORT"),
        (("operator", "--webhook-listen", "0.0.0.0:9443"), "add --webhook-service or --webhook-url"),
        (("operator", "--webhook-service", "hook"), "need --webhook-listen"),
        (
            ("operator", *LISTEN, "--webhook-service", "hook", "--webhook-url", "https://localhost"),
            "not both",
        ),
        (("operator", *LISTEN, "--webhook-url", "http://localhost"), "expected https://HOST:PORT"),
        (("operator", *LISTEN, "--webhook-url", "https://localhost:port"), "expected https://HOST:PORT"),
        (("operator", "--namespace", "My Team"), "--namespace: 'My Team' is not a name"),
        (("operator",), "no such kubeconfig file"),
        (("release", "--timeout", "soon"), "--timeout: 'soon' is not a duration"),
        (("release",), "no such kubeconfig file"),
    ],
)
def test_a_bad_flag_is_named(arguments, message, tmp_path):
    result = wattif(*arguments, "--kubeconfig", tmp_path / "absent")
    assert result.code == 2
    assert message in result.err
