"""Times the link between two nodes, both of which run this at once.

One listens, and takes only connections from its partner's address that begin with their secret.
Nothing but filler and the figures crosses the link.
"""

import hmac
import json
import random
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise
from statistics import median

import psutil

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.parts.messages import LinkRequest
from benchfleet.agent.workers import scheduler

TESTS = ("send", "receive", "latency")
WAIT_SECONDS = 20  # For the partner, at each step.
_CONNECTIONS = 3  # One to talk on, and one for each direction.
_WARM_UP, _WINDOW, _WINDOWS = 0.25, 0.1, 5  # Seconds of a stream: TCP needs time to speed up.
_BUFFER_BYTES = 1 << 20
_PINGS, _PING_SECONDS, _PING_LOOKS = 100, 0.05, 3  # The most of one look.
_OTHERS = 1.25  # An interface's bytes over ours, beyond which headers do not explain them.
_STARVED = 0.2  # The share of its time for which a stream may wait for a CPU.

Figures = dict[str, list[float]]


def measure(host: str, port: int, asked: LinkRequest) -> tuple[Figures, str | None]:
    """Return each test's samples, as this node sees the link, and how either end was busy."""
    try:
        with ExitStack() as opened:
            connect = _accepted(host, port, asked) if asked.listens else _connected(host, asked)
            return _time(host, *map(opened.enter_context, connect), listens=asked.listens)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Refused(Status.SKIPPED, f"the link to {asked.partner} gave out: {cause}") from None


def _greeting(asked: LinkRequest, number: int) -> bytes:
    return hmac.digest(asked.secret.encode(), bytes([number]), "sha256")


def _connected(host: str, asked: LinkRequest) -> Iterator[socket.socket]:
    deadline = time.monotonic() + WAIT_SECONDS
    for number in range(_CONNECTIONS):
        while True:
            try:
                connection = socket.create_connection(asked.address, WAIT_SECONDS, (host, 0))
                break
            except OSError as error:
                if time.monotonic() > deadline:
                    where = "{}:{}".format(*asked.address)
                    reason = f"cannot reach {asked.partner} at {where}: {error.strerror or error}"
                    raise Refused(Status.SKIPPED, reason) from None
                time.sleep(0.02)
        connection.sendall(_greeting(asked, number))
        yield connection


def _accepted(host: str, port: int, asked: LinkRequest) -> Iterator[socket.socket]:
    deadline, number = time.monotonic() + WAIT_SECONDS, 0
    with socket.create_server((host, port)) as server:
        server.settimeout(0.5)
        while number < _CONNECTIONS:
            if time.monotonic() > deadline:
                raise Refused(Status.SKIPPED, f"{asked.partner} did not connect to {host}:{port}")
            with suppress(TimeoutError, ConnectionError), ExitStack() as refusing:
                connection, (source, _) = server.accept()
                refusing.enter_context(connection).settimeout(1)
                expected = _greeting(asked, number)
                if source != asked.address[0]:
                    continue
                if hmac.compare_digest(_exactly(connection, len(expected)), expected):
                    refusing.pop_all()
                    connection.settimeout(WAIT_SECONDS)
                    number += 1
                    yield connection


def _exactly(connection: socket.socket, size: int) -> bytes:
    content = b""
    while len(content) < size:
        if not (more := connection.recv(size - len(content))):
            raise ConnectionError("the other end has closed it")
        content += more
    return content


def _time(
    host: str, talk: socket.socket, first: socket.socket, second: socket.socket, *, listens: bool
) -> tuple[Figures, str | None]:
    talk.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    latency, doubts = _echo(talk) if listens else _ping(talk), list[str]()
    for stream in (first, second):
        with _watching(host, doubts) as moved:
            if (stream is first) == listens:
                received = _receive(stream, moved)
            else:
                _send(stream, moved)
    talk.sendall(json.dumps([received, latency, doubts]).encode() + b"\n")
    with talk.makefile("rb") as lines:
        sent, their_latency, theirs = json.loads(lines.readline(1 << 16))
    figures = {"send": sent, "receive": received, "latency": latency or their_latency}
    return figures, next(iter(doubts + theirs), None)


def _ping(talk: socket.socket) -> list[float]:
    """Return the usual round trip of each look."""
    looks = []
    for _ in range(_PING_LOOKS):
        times = [time.perf_counter()]
        while len(times) <= _PINGS and times[-1] < times[0] + _PING_SECONDS:
            talk.sendall(b"?")
            _exactly(talk, 1)
            times.append(time.perf_counter())
        looks.append(median(later - earlier for earlier, later in pairwise(times)))
    talk.sendall(b".")
    return looks


def _echo(talk: socket.socket) -> list[float]:
    while _exactly(talk, 1) == b"?":
        talk.sendall(b"!")
    return []


def _send(stream: socket.socket, moved: list[int]) -> None:
    filler = random.randbytes(_BUFFER_BYTES)
    with suppress(ConnectionError):  # The receiver hangs up once it has seen enough.
        while True:
            moved.append(stream.send(filler))


def _receive(stream: socket.socket, moved: list[int]) -> list[float]:
    """Return the bytes a second of each window."""
    buffer, rates = bytearray(_BUFFER_BYTES), []
    with stream:
        now = time.perf_counter()
        for seconds in (_WARM_UP, *[_WINDOW] * _WINDOWS):
            start, size = now, 0
            while now < start + seconds:
                if not (count := stream.recv_into(buffer)):
                    raise ConnectionError("the other end has closed it")
                size, now = size + count, time.perf_counter()
            moved.append(size)
            rates.append(size / (now - start))
    return rates[1:]


@contextmanager
def _watching(host: str, doubts: list[str]) -> Iterator[list[int]]:
    """Yield a list for the bytes that a stream moves, and note what else may have slowed it."""
    thread, moved = threading.get_native_id(), list[int]()
    start, waited, carried = time.monotonic(), scheduler.waited(thread), _carried(host)
    yield moved
    if scheduler.waited(thread) - waited > _STARVED * (time.monotonic() - start):
        doubts.append(f"{host} had no CPU to spare")
    if _carried(host) - carried > _OTHERS * sum(moved) + 8 * _BUFFER_BYTES:  # Buffers hold some.
        doubts.append(f"other programs were using the network of {host}")


def _carried(host: str) -> int:
    """Return the bytes that have passed the interface with that address, either way."""
    counters, addresses = psutil.net_io_counters(pernic=True), psutil.net_if_addrs()
    return sum(
        counters[name].bytes_sent + counters[name].bytes_recv
        for name in counters.keys() & addresses.keys()
        if any(known.address == host for known in addresses[name])
    )
