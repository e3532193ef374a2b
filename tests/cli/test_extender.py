import pytest

from tests.cli.run import wattif


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--listen", "8888"], "--listen: expected HOST:PORT"),
        (["--grpc-listen", "localhost:99999"], "--grpc-listen: expected HOST:PORT"),
        (["--gang-timeout", "1h"], "--gang-timeout: expected 1s to 240s, not 1h"),
        (["--watch-timeout", "soon"], "--watch-timeout: "),
    ],
)
def test_a_bad_flag_is_named(arguments, message):
    result = wattif("extender", *arguments)
    assert result.code == 2
    assert message in result.err
