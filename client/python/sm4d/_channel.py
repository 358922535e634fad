"""Turns an address and credentials, or their defaults, into a gRPC channel."""

import ipaddress
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG
from urllib.parse import quote

import grpc

from sm4d._files import PathName
from sm4d._protected import default_state_folder
from sm4d._values import MIB

Metadata = tuple[tuple[str, str], ...]
_Stamp = tuple[int, int, int]

_OPTIONS: list[tuple[str, int | str]] = [
    # With its default probing of the link, gRPC can settle on a tiny window.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 2 * MIB),
    ("grpc.http2.max_frame_size", MIB),
    ("grpc.max_receive_message_length", 64 * MIB),
    # So that a daemon that hangs is noticed, and one that is back is found soon.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Otherwise a new client would inherit an older one's wait to reconnect.
    ("grpc.use_local_subchannel_pool", 1),
]
_SOCKET_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.default_authority", "localhost"),
    # The daemon keeps these connections for as long as it runs, so there is nothing to resend.
    ("grpc.enable_retries", 0),
]
_NETWORK_OPTIONS: list[tuple[str, int | str]] = [
    # A call that crosses the daemon's closing of an old connection never reaches it. gRPC sends
    # that again, if it has kept all that was sent.
    ("grpc.per_rpc_retry_buffer_size", 16 * MIB),
    # Or a DNS record could have it repeat calls that did reach the daemon.
    ("grpc.service_config_disable_resolution", 1),
]
_MAX_SOCKET_PATH_BYTES = 107
_WHOLE_TOKEN = re.compile(r"sm4d_[0-9a-f]{16}_[0-9a-f]{64}")


def resolve_address(address: PathName | None) -> str:
    """Returns unix: and an absolute path, or HOST:PORT."""
    if address is None:
        address = os.environ.get("SM4D_SERVER") or default_state_folder() / "sm4d.sock"
    if isinstance(address, str):
        if address.startswith("unix:"):
            address = address.removeprefix("unix:").removeprefix("//")
        elif ":" in address and not address.startswith(("/", ".")):
            if not re.fullmatch(r"([\w.-]+|\[[\w:.%]+\]):\d{1,5}", address):
                raise ValueError(f"{address!r} is not an address; give unix:PATH or HOST:PORT")
            return address
        if not address:
            raise ValueError("the address is empty; give unix:PATH or HOST:PORT")
    path = Path(address).absolute()
    if path.is_dir():
        path /= "sm4d.sock"
    if len(bytes(path)) > _MAX_SOCKET_PATH_BYTES:
        raise ValueError(f"a socket's path has at most {_MAX_SOCKET_PATH_BYTES} bytes: {path}")
    return f"unix:{path}"


def channel_opener(
    address: str,
    ca_file: PathName | None,
    cert_file: PathName | None,
    cert_key_file: PathName | None,
) -> Callable[[], grpc.Channel]:
    """Reads the files now."""
    if address.startswith("unix:"):
        target = "unix:" + quote(os.fsencode(address.removeprefix("unix:")))
        return lambda: grpc.insecure_channel(target, [*_OPTIONS, *_SOCKET_OPTIONS])
    authorities = _read_pem(ca_file, "SM4D_CA_FILE", "CERTIFICATE")
    chain = _read_pem(cert_file, "SM4D_CERT_FILE", "CERTIFICATE")
    key = _read_pem(cert_key_file, "SM4D_CERT_KEY_FILE", "PRIVATE KEY")
    if (chain is None) != (key is None):
        raise ValueError("a client certificate needs both cert_file and cert_key_file")
    proxy = ("grpc.enable_http_proxy", int(not _is_this_machine(address)))
    options = [*_OPTIONS, *_NETWORK_OPTIONS, proxy]
    return lambda: grpc.secure_channel(
        f"dns:///{address}", grpc.ssl_channel_credentials(authorities, key, chain), options
    )


def _is_this_machine(address: str) -> bool:
    """Whether the host can only be this machine, which a proxy would take for its own."""
    host = address.rpartition(":")[0].strip("[]").removesuffix(".").lower()
    try:
        number = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    number = getattr(number, "ipv4_mapped", None) or number
    return number.is_loopback or number.is_unspecified


class Authorization:
    """The token, if there is one. Its file is read again whenever that changes."""

    def __init__(self, token: str | None, token_file: PathName | None) -> None:
        if token is not None and token_file is not None:
            raise ValueError("give token or token_file, not both")
        self._file: Path | None = None
        # One value, so that threads see its parts change together.
        self._known: tuple[_Stamp | None, Metadata] = None, ()
        if token is not None:
            self._known = None, _carrying(token, "token")
        elif path := token_file or os.environ.get("SM4D_TOKEN_FILE"):
            self._known = _stamp_of(path), _carrying(_read_text(path), path)
            self._file = Path(path).absolute() if self._known[0] else None

    def metadata(self) -> Metadata:
        """While the file is missing or holds no whole token, the last one serves."""
        if self._file and (stamp := _stamp_of(self._file)) not in (None, self._known[0]):
            with suppress(OSError):
                if _WHOLE_TOKEN.fullmatch(token := _read_text(self._file).strip()):
                    self._known = stamp, _carrying(token, self._file)
        return self._known[1]


def _carrying(token: str, origin: PathName) -> Metadata:
    token = token.strip()
    # gRPC would put a malformed one in its log.
    if not re.fullmatch(r"[!-~]{1,4096}", token):
        raise ValueError(
            f"{os.fspath(origin)} must hold one token, as `sm4ctl token create` prints it"
        )
    return (("authorization", f"Bearer {token}"),)


def _stamp_of(path: PathName) -> _Stamp | None:
    """Differs once the file does. None if it is missing or, like a pipe, cannot be read twice."""
    try:
        about = os.stat(path)
    except OSError:
        return None
    return (about.st_ino, about.st_size, about.st_ctime_ns) if S_ISREG(about.st_mode) else None


def _read_text(path: PathName) -> str:
    with open(path, "rb") as file:
        data = file.read(16 * MIB)
    return data.decode(json.detect_encoding(data), errors="replace")


def _read_pem(path: PathName | None, variable: str, label: str) -> bytes | None:
    path = path or os.environ.get(variable)
    if not path:
        return None
    # A file that was joined to another keeps its byte-order mark.
    lines = _read_text(path).replace("\ufeff", "").splitlines()
    text = "".join(f"{line.strip()}\n" for line in lines if line.strip())
    # OpenSSL would ask for the password on the terminal.
    if label == "PRIVATE KEY" and re.search(r"BEGIN ENCRYPTED|4,ENCRYPTED", text):
        raise ValueError(f"{path} has a password; remove it with `openssl pkey`")
    if f"{label}-----" not in text:
        raise ValueError(f"{path} holds no {label.lower()} in PEM form")
    return text.encode()
