"""The parts that tie an endpoint to asyncio: its socket, its timer and its queue of events."""

import asyncio
import collections
import socket
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from . import _native
from ._endpoints import Address, make_event, split_address
from ._errors import Error, guarded

E = TypeVar("E")

_MAX_DATAGRAM = 1 << 16


class Pump:
    """Polls an endpoint whenever it has had a datagram or a call, or its timeout has come."""

    def __init__(
        self,
        endpoint: "_native.Endpoint",
        on_event: Callable[[Any, int], None],
        send: Callable[[bytes, tuple[str, int]], None],
        on_fault: Callable[[Error], None],
        after_turn: Callable[[], None],
    ) -> None:
        self._endpoint = endpoint
        self._on_event = on_event
        self._send = send
        self._on_fault = on_fault
        self._after_turn = after_turn
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._is_woken = False
        self._is_stopped = False

    def receive(self, data: bytes, address: Address) -> None:
        self._endpoint.handle_datagram(self._loop.time(), data, *split_address(address))
        self.wake()

    def wake(self) -> None:
        """Ask for a turn. All that is queued before it goes out together."""
        if not self._is_woken and not self._is_stopped:
            self._is_woken = True
            self._loop.call_soon(self.turn)

    def turn(self) -> None:
        self._is_woken = False
        if not self._is_stopped:
            try:
                self._poll()
            except Error as fault:
                self._on_fault(fault)

    def stop(self) -> None:
        self._is_stopped = True
        if self._timer:
            self._timer.cancel()

    @guarded
    def _poll(self) -> None:
        endpoint, now = self._endpoint, self._loop.time()
        endpoint.handle_timeout(now)
        while polled := endpoint.poll_event():
            self._on_event(make_event(polled), polled[2])
        while transmit := endpoint.poll_transmit(now):
            self._send(*transmit)
        self._after_turn()
        due = None if self._is_stopped else endpoint.poll_timeout()
        # A timer that is too early costs one idle turn, which is cheaper than moving it each time.
        if due is not None and (self._timer is None or due < self._timer.when()):
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_at(due, self._time_out)

    def _time_out(self) -> None:
        self._timer = None
        self.turn()


class Port(asyncio.DatagramProtocol):
    """A UDP socket that can send at once, before its transport is ready."""

    def __init__(self, sock: socket.socket, pump: Pump, burst: int) -> None:
        """Each time that the socket is readable, up to `burst` more datagrams are taken."""
        loop = asyncio.get_running_loop()
        sock.setblocking(False)
        self.socket = sock
        self.error: OSError | None = None
        """The system's latest complaint, unless the peer has been heard since."""
        self._heard_at = loop.time()
        self.closed = asyncio.Event()
        self._loop = loop
        self._pump = pump
        self._burst = burst
        self._transport: asyncio.BaseTransport | None = None
        self._is_closing = False
        self._opening = loop.create_task(loop.create_datagram_endpoint(lambda: self, sock=sock))
        self._opening.add_done_callback(self._opened)

    @property
    def is_refused(self) -> bool:
        """Whether the system's complaint is that the peer's port is closed."""
        return isinstance(self.error, ConnectionRefusedError | ConnectionResetError)

    @property
    def silence(self) -> float:
        """The seconds since a datagram came."""
        return self._loop.time() - self._heard_at

    def send(self, data: bytes, address: tuple[str, int] | None = None) -> None:
        """Send a datagram. One that cannot be sent is a lost one, which the protocol repairs."""
        try:
            if address is None:
                self.socket.send(data)
            else:
                self.socket.sendto(data, address)
        except OSError as error:
            self.error = error

    def close(self) -> None:
        self._is_closing = True
        if self._transport:
            self._transport.close()

    def _opened(self, opening: asyncio.Future[Any]) -> None:
        if (opening.cancelled() or opening.exception()) and self._transport is None:
            self.socket.close()
            self.closed.set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport
        if self._is_closing:
            transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    def error_received(self, exc: Exception) -> None:
        if isinstance(exc, OSError):
            self.error = exc

    def datagram_received(self, data: bytes, addr: Any) -> None:
        self.error, self._heard_at = None, self._loop.time()
        self._pump.receive(data, addr)
        # asyncio reads one datagram for each round of its loop, which starves a busy socket.
        for _ in range(self._burst):
            try:
                data, addr = self.socket.recvfrom(_MAX_DATAGRAM)
            except OSError:
                return
            self._pump.receive(data, addr)


class Inbox(Generic[E]):
    """Events that wait to be read. Past a limit the oldest are dropped, and the reader is told."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._events: collections.deque[tuple[E, int]] = collections.deque()
        self._bytes = 0
        self._dropped = 0
        self._has_news = asyncio.Event()
        self._has_ended = False

    def put(self, event: E, size: int) -> None:
        while self._events and self._bytes + size > self._limit:
            self._bytes -= self._events.popleft()[1]
            self._dropped += 1
        self._events.append((event, size))
        self._bytes += size
        self._has_news.set()

    def end(self) -> None:
        self._has_ended = True
        self._has_news.set()

    async def get(self) -> E | None:
        """Wait for the next event. None comes after the last."""
        while not self._events and not self._has_ended:
            self._has_news.clear()
            await self._has_news.wait()
        if self._dropped:
            dropped, self._dropped = self._dropped, 0
            raise Error(f"{dropped} events were dropped, since more than queue_bytes went unread")
        if not self._events:
            return None
        event, size = self._events.popleft()
        self._bytes -= size
        return event


async def wait(event: asyncio.Event, seconds: float | None) -> bool:
    """Wait for an event, and say whether it came in time."""
    try:
        async with asyncio.timeout(seconds):
            return await event.wait()
    except TimeoutError:
        return event.is_set()


async def look_up(host: str, port: int) -> tuple[socket.AddressFamily, Any]:
    """Give a host's address. IPv4 comes first, since servers listen there by default."""
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_DGRAM)
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return family, address
