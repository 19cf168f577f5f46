"""Opens the server's socket, and decides under which names and on which terms it may be reached."""

import errno
import ipaddress
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field

from vclcli.support.errors import VclError, require

MIN_TOKEN_LENGTH = 16
_TOKEN = re.compile(rf"[!-~]{{{MIN_TOKEN_LENGTH},1000}}")  # A header can carry these characters.
_HOST_NAME = re.compile(r"[a-z0-9_.-]+", re.IGNORECASE)
_MAKE_TOKEN = "export VCL_TOKEN=$(python -c 'import secrets; print(secrets.token_urlsafe())')"


@dataclass(frozen=True)
class Access:
    """Who may use a server.

    Attributes:
        host: The address that it listens on.
        token: The secret that clients must give. It may be empty only if no other machine can connect.
        other_names: Further names by which clients reach it, such as that of a proxy.
    """

    host: str = "127.0.0.1"
    token: str = field(default="", repr=False)
    other_names: Sequence[str] = ()

    def __post_init__(self) -> None:
        require(bool(self.host), "--host is empty. Give an address, such as 127.0.0.1.")
        for name in self.other_names:
            require(bool(_HOST_NAME.fullmatch(name)), f"--allow-host {name}: give only a name, with no port.")
        require(
            bool(self.token) or (_is_loopback(self.host) and not self.other_names),
            f"{'--allow-host' if self.other_names else f'--host {self.host}'} lets other machines see the "
            f"videos, so it needs a token. Make one with: {_MAKE_TOKEN}",
        )
        require(
            not self.token or bool(_TOKEN.fullmatch(self.token)),
            f"The token must be {MIN_TOKEN_LENGTH} or more ASCII characters, with no spaces. Make one with: "
            f"{_MAKE_TOKEN}",
        )

    def is_own_name(self, name: str) -> bool:
        """Returns whether the name in a Host header is this server's.

        Another site can point its own name at this machine, and so get its scripts past the browser's rules
        of origin. It cannot do that with an address.
        """
        if _is_loopback(name) or name in map(str.lower, self.other_names):
            return True
        if _is_loopback(self.host):
            return False
        machine = socket.gethostname().lower()
        return _parse_address(name) is not None or name in (self.host.lower(), machine, f"{machine}.local")

    def format_url(self, port: int) -> str:
        """Returns the address of the page."""
        address = _parse_address(self.host)
        if address and address.is_unspecified:
            return f"http://{socket.gethostname()}:{port}/"
        return f"http://[{self.host}]:{port}/" if ":" in self.host else f"http://{self.host}:{port}/"


def listen(host: str, port: int) -> socket.socket:
    """Returns a socket that listens on an address. Port 0 stands for any free port."""
    require(0 <= port < 2**16, f"--port {port}: give a number from 0 to 65535.")
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            cause = "another program is listening there. Stop it, or give another --port; 0 takes a free one"
        elif error.errno == errno.EACCES:
            cause = "only an administrator may listen there. Give a --port above 1023"
        else:
            cause = "this machine cannot listen there. Give one of its addresses as --host"
        raise VclError(f"{host}, port {port}: {cause}.") from error
    # Connections inherit this. Without it, a response's body waits 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _is_loopback(name: str) -> bool:
    address = _parse_address(name)
    return address.is_loopback if address else name.lower() == "localhost"


def _parse_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
