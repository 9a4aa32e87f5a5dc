"""A client and a server on asyncio."""

import asyncio
import contextlib
import errno
import operator
import socket
from collections.abc import AsyncIterator
from typing import Self

from . import events
from ._endpoints import (
    DEFAULT_CONTROLLER,
    DEFAULT_MAP,
    SHUTTING_DOWN,
    BaseClient,
    BaseServer,
    ClientEndpoint,
    ServerEndpoint,
    split_address,
)
from ._errors import Error, guarded
from ._loop import Inbox, Port, Pump, look_up, wait
from ._settings import Cipher, Key, SchemaLike

# Engines send the controller on their next tick, and some servers never do.
_CONTROLLER_WAIT = 0.5
# How long a close is retransmitted to a peer that does not ack it.
_LINGER = 2.0
# ICMP errors can be stray or forged, so one ends a stay only if the server is silent this long too.
_UNREACHABLE_SILENCE = 1.0
_PORT_CLOSED = "unreachable: the port is closed"
_SERVER_BUFFER_BYTES = 8 << 20
_SERVER_BURST = 1024


class Player(BaseClient):
    """A client that has joined, as `connect` gives it. `async for` gives its events.

    The loop ends after `close`. It raises an `Error` if the connection ends in any other way.
    """

    @guarded
    def __init__(self, endpoint: ClientEndpoint, queue_bytes: int = 1 << 20) -> None:
        """Take over an endpoint, and run it on the present loop."""
        self._native = endpoint._native
        self._inbox = Inbox[events.ClientEvent](operator.index(queue_bytes))
        self._pump = Pump(self._native, self._handle, self._send, self._abort, self._after_turn)
        self._port: Port | None = None
        self._remote: tuple[str, int] | None = None
        self._lookup: asyncio.Task[None] | None = None
        self._has_joined = False
        self._is_in_game = False
        self._has_reported = False
        self._silence: str | None = None
        self._login_ended = asyncio.Event()
        self._has_controller = asyncio.Event()
        self._ended = asyncio.Event()
        self._pump.wake()

    @property
    def error(self) -> str | None:
        """Why the connection has ended, unless it is open or `close` has ended it."""
        return self._native.failure() or self._silence

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> events.ClientEvent:
        event = await self._inbox.get()
        if event is not None:
            return event
        if self.error is None:
            raise StopAsyncIteration
        self._has_reported = True
        raise Error(self.error)

    async def close(self) -> None:
        """Leave the server, and wait up to 2 s for it to ack that and what was sent before."""
        # A server need not ack a close, but one that was silent before it too has hung or gone.
        port = self._port if self._has_joined and not self._ended.is_set() else None
        silence = port.silence if port else 0
        try:
            self._native.close(None)
            self._is_in_game = False
            self._pump.turn()
            await wait(self._ended, _LINGER)
            if port and silence > _LINGER and port.silence > silence:
                self._silence = f"the server has been silent for {port.silence:.0f} s"
        finally:
            self._stop()
        if self._port:
            await self._port.closed.wait()

    async def _join(self, seconds: float | None) -> None:
        if not await wait(self._login_ended, seconds):
            if self._port and self._port.is_refused:
                raise Error(_PORT_CLOSED)
            complaint = self._port.error if self._port else None
            stall = f"timed out {self._native.stage()}"
            raise Error(self.error or (f"{stall}: {complaint}" if complaint else stall))
        if not self._has_joined:
            raise Error(self.error)
        if not self._has_controller.is_set():
            await wait(self._has_controller, _CONTROLLER_WAIT)

    def _wake(self) -> None:
        self._pump.wake()

    def _handle(self, event: events.ClientEvent, size: int) -> None:
        match event:
            case events.Resolve(host, port):
                self._lookup = asyncio.create_task(self._resolve(host, port))
                return
            case events.Closed():
                return self._stop()
            case events.Joined():
                self._has_joined, self._is_in_game = True, True
                self._login_ended.set()
            case events.Travel():
                self._is_in_game = False
            case events.Controller():
                self._has_controller.set()
        self._inbox.put(event, size)

    async def _resolve(self, host: str, port: int) -> None:
        try:
            address = split_address((await look_up(host, port))[1])
        except (OSError, ValueError):
            address = None
        self._native.resolved(address)
        self._pump.wake()

    def _send(self, data: bytes, remote: tuple[str, int]) -> None:
        # Only a connected socket is told of a closed port, so each server gets a new one.
        if self._port is None or remote != self._remote:
            if self._port:
                self._port.close()
            self._port, self._remote = Port(_client_socket(remote), self._pump, 0), remote
        self._port.send(data)

    def _after_turn(self) -> None:
        port = self._port
        if self._is_in_game and port and port.is_refused and port.silence > _UNREACHABLE_SILENCE:
            self._abort(Error(_PORT_CLOSED))

    def _abort(self, fault: Error) -> None:
        self._stop()
        self._native.close(str(fault))

    def _stop(self) -> None:
        self._is_in_game = False
        self._pump.stop()
        self._inbox.end()
        for event in (self._login_ended, self._has_controller, self._ended):
            event.set()
        if self._lookup:
            self._lookup.cancel()
        if self._port:
            self._port.close()


def _client_socket(remote: tuple[str, int]) -> socket.socket:
    host, port = remote
    try:
        with contextlib.ExitStack() as on_failure:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            sock = on_failure.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            sock.connect((host, port, 0, int(host.partition("%")[2])) if "%" in host else remote)
            on_failure.pop_all()
            return sock
    except OSError as cause:
        hint = "; raise the limit with `ulimit -n`" if cause.errno == errno.EMFILE else ""
        raise Error(f"cannot open a socket to {host}: {cause.strerror}{hint}") from cause


@contextlib.asynccontextmanager
async def connect(
    url: str,
    *,
    engine: str,
    network_version: int = 0,
    features: int = 0,
    player_id: str | None = None,
    schema: SchemaLike | None = None,
    key: Key | None = None,
    cipher: Cipher = "gcm",
    timeout: float | None = 10.0,
    queue_bytes: int = 1 << 20,
) -> AsyncIterator[Player]:
    """Log in to a server. The block is entered once the player has joined.

    `url` is the engine's, such as "127.0.0.1:7777?Name=Ann". `engine`, `network_version` and
    `features` are the server's; `uewire connect --engine auto` finds them. With a `key` the login
    is encrypted by `cipher`. `timeout` is the seconds that the login may take. `queue_bytes` limits
    the unread events, counted as JSON.

    Leaving the block closes the connection, on cancellation too. If the connection was lost and
    `async for` has not said so, leaving the block raises that `Error`.
    """
    if not isinstance(timeout, int | float | None) or (timeout is not None and not timeout > 0):
        raise Error(f"timeout is a positive number of seconds or None, not {timeout!r}")
    endpoint = ClientEndpoint(
        url,
        engine=engine,
        network_version=network_version,
        features=features,
        player_id=player_id,
        schema=schema,
        key=key,
        cipher=cipher,
    )
    player = Player(endpoint, queue_bytes)
    try:
        await player._join(timeout)
        yield player
    finally:
        await player.close()
    if player.error is not None and not player._has_reported:
        raise Error(player.error)


class Server(BaseServer):
    """A running server, as `listen` gives it. `async for` gives its events until it is closed."""

    address: str
    """Where it listens, as `connect` takes it."""

    @guarded
    def __init__(
        self, endpoint: ServerEndpoint, sock: socket.socket, queue_bytes: int = 16 << 20
    ) -> None:
        """Take over an endpoint and a bound socket, and run them on the present loop."""
        host, port, *_ = sock.getsockname()
        self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self._native = endpoint._native
        self._inbox = Inbox[events.ServerEvent](operator.index(queue_bytes))
        self._pump = Pump(self._native, self._inbox.put, self._send, self._stop, self._after_turn)
        self._port = Port(sock, self._pump, _SERVER_BURST)
        self._fault: Error | None = None
        self._is_closing = False
        self._ended = asyncio.Event()
        self._pump.wake()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> events.ServerEvent:
        event = await self._inbox.get()
        if event is None:
            raise self._fault or StopAsyncIteration
        return event

    async def close(self, reason: str = SHUTTING_DOWN) -> None:
        """Tell every player why it must go, and wait up to 2 s for their acks."""
        try:
            guarded(self._native.close)(reason)
            self._is_closing = True
            self._pump.turn()
            await wait(self._ended, _LINGER)
        finally:
            self._stop()
        await self._port.closed.wait()

    def _wake(self) -> None:
        self._pump.wake()

    def _send(self, data: bytes, remote: tuple[str, int]) -> None:
        self._port.send(data, remote)

    def _after_turn(self) -> None:
        if self._is_closing and self._native.connections() == 0:
            self._ended.set()

    def _stop(self, fault: Error | None = None) -> None:
        self._fault = self._fault or fault
        self._pump.stop()
        self._inbox.end()
        self._ended.set()
        self._port.close()


@contextlib.asynccontextmanager
async def listen(
    address: str = "127.0.0.1:7777",
    *,
    engine: str,
    network_version: int = 0,
    features: int = 0,
    map: str = DEFAULT_MAP,
    controller: str = DEFAULT_CONTROLLER,
    auto_accept: bool = True,
    schema: SchemaLike | None = None,
    key: Key | None = None,
    cipher: Cipher = "gcm",
    queue_bytes: int = 16 << 20,
) -> AsyncIterator[Server]:
    """Run a server for as long as the block lasts.

    `address` is "host:port", where port 0 picks a free one. Each player is welcomed to `map`, and
    gets a controller of the class `controller`. Without `auto_accept`, each `Login` waits for
    `accept` or `refuse`. With a `key`, only encrypted logins are taken. The other arguments are
    those of `connect`.
    """
    endpoint = ServerEndpoint(
        asyncio.get_running_loop().time(),
        engine=engine,
        network_version=network_version,
        features=features,
        map=map,
        controller=controller,
        auto_accept=auto_accept,
        schema=schema,
        key=key,
        cipher=cipher,
    )
    host, _, port = str(address).rpartition(":")
    if not (host and port.isdecimal() and int(port) < 1 << 16):
        raise Error(f"the address is host:port, not {address!r}")
    with contextlib.ExitStack() as on_failure:
        try:
            family, local = await look_up(host.strip("[]"), int(port))
            sock = on_failure.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            sock.bind(local)
        except (OSError, ValueError) as cause:
            raise Error(f"cannot listen on {address}: {cause}") from cause
        # A system that allows less keeps its default.
        with contextlib.suppress(OSError):
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SERVER_BUFFER_BYTES)
        server = Server(endpoint, sock, queue_bytes)
        on_failure.pop_all()
    try:
        yield server
    finally:
        await server.close()
