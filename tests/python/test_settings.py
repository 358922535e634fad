"""Addresses, and the files that users give."""

import pytest
import sm4d


def test_each_way_to_name_the_socket(daemon, monkeypatch):
    monkeypatch.chdir(daemon.state)
    for address in [daemon.socket, str(daemon.state), f"unix://{daemon.socket}", "sm4d.sock"]:
        assert sm4d.Client(address).address == daemon.address
    monkeypatch.setenv("XDG_STATE_HOME", "/state")
    assert sm4d.Client().address == "unix:/state/sm4d/sm4d.sock"
    monkeypatch.setenv("SM4D_SERVER", "[::1]:7000")
    assert sm4d.Client().address == "[::1]:7000"


def test_a_path_that_would_mean_more_in_a_url(daemon, state):
    link = state.with_name("a b%41?#é")
    link.symlink_to(daemon.state)
    with sm4d.Client(link) as client:
        assert client.keys.create("through-a-link").name == "through-a-link"


@pytest.mark.parametrize("address", ["", "unix:", "https://host:7000", "host:port", "/x" * 60])
def test_what_is_no_address(address):
    with pytest.raises(ValueError, match="HOST:PORT|at most 107"):
        sm4d.Client(address)


def test_no_daemon(state):
    with (
        sm4d.Client(state, retry_for=0) as client,
        pytest.raises(sm4d.UnavailableError, match=f"cannot reach .*{state}.*sm4d is running"),
    ):
        client.keys.create("k")


@pytest.mark.parametrize("content", [b"", b"secret one\n", b"secret\nsecret\n", b"secret\xff"])
def test_a_bad_token_is_not_shown(state, tmp_path, content):
    (tmp_path / "token").write_bytes(content)
    with pytest.raises(ValueError, match="must hold one token") as caught:
        sm4d.Client(state, token_file=tmp_path / "token")
    assert "secret" not in str(caught.value)
