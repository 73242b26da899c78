"""Addresses that the user gave, checked before Ray sees them."""

import re
import socket

from benchfleet.agent.errors import BadInput, BenchfleetError

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 6390  # The head's port, where the user names none.
CONNECT_SECONDS = 4


def split(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"([A-Za-z0-9][A-Za-z0-9.-]{0,252})(?::([0-9]{1,5}))?", address)
    if not match or int(match[2] or 0) > 65535:
        raise BadInput(f'"{address}" is not HOST:PORT, with an IPv4 address or a host name')
    return match[1], int(match[2] or DEFAULT_PORT)


def route_to(head: str) -> tuple[str, str]:
    """Return the head's numeric address, and this machine's address as the head sees it."""
    try:
        with socket.socket() as connection:
            connection.settimeout(CONNECT_SECONDS)
            connection.connect(split(head))
            return "{}:{}".format(*connection.getpeername()), connection.getsockname()[0]
    except OSError as error:
        silence = f"no answer on TCP port {split(head)[1]}, which a firewall may block"
        cause = silence if isinstance(error, TimeoutError) else error.strerror or error
        raise BenchfleetError(f"cannot reach the head at {head}: {cause}") from None


def listenable(host: str, port: int) -> str:
    """Return the host's numeric address, after checking that the head can listen there."""
    try:
        with socket.create_server((host, port)) as server:
            address: str = server.getsockname()[0]
    except OSError as error:
        raise BadInput(f"cannot listen on {host}:{port}: {error.strerror}") from None
    if address == "0.0.0.0" or (address.startswith("127.") and address != LOOPBACK):
        raise BadInput(f"--host is {address}: give the address by which nodes reach this machine")
    return address
