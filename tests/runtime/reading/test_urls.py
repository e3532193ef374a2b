import pytest

from wattif.reading.urls import split_server_url


def test_a_servers_url_may_have_a_port_and_a_path():
    parts = split_server_url("https://prometheus.example:9090/prefix")
    assert (parts.hostname, parts.port, parts.path) == ("prometheus.example", 9090, "/prefix")


@pytest.mark.parametrize(
    "url",
    ["a:9090", "ftp://a", "http://", "http://a:0", "http://a:x", "http://[", "http://a?b", "http://a#b"],
)
def test_anything_else_is_no_servers_url(url):
    assert split_server_url(url) is None
