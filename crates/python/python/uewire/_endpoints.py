"""What a client and a server can be told, and their forms that do no I/O."""

from collections.abc import Sequence
from typing import Any, Generic, TypeAlias, TypeVar

from . import _native, events
from ._errors import guarded
from ._settings import Cipher, Key, SchemaLike, as_bytes, hex_key, native_schema

Address: TypeAlias = tuple[str, int] | tuple[str, int, int, int]
E = TypeVar("E")
N = TypeVar("N", bound="_native.Endpoint")

DEFAULT_MAP = "/Engine/Maps/Entry"
DEFAULT_CONTROLLER = "/Script/Engine.PlayerController"
SHUTTING_DOWN = "The server is shutting down."


def split_address(address: Address) -> tuple[str, int, int]:
    """Give the IP address, the port and the IPv6 scope."""
    host, port, *rest = address
    return host, port, rest[-1] if rest else 0


class BaseClient:
    """The state and the calls that `Player` and `ClientEndpoint` share."""

    _native: _native.Client

    def _wake(self) -> None:
        """Note that there may be something to send."""

    @property
    def map(self) -> str:
        """The map that the server has sent the player to."""
        return self._native.map()

    @property
    def controller(self) -> int | None:
        """The player's controller, once it has arrived."""
        return self._native.controller()

    @property
    def pawn(self) -> int | None:
        """The pawn that the player controls."""
        return self._native.pawn()

    @property
    def rtt(self) -> float | None:
        """The smoothed round trip, in seconds."""
        return self._native.rtt()

    @guarded
    def properties(self, actor: int) -> dict[str, Any]:
        """Give the latest value of each property that has come for an open actor, by name."""
        return self._native.properties(actor)

    @guarded
    def call(self, rpc: str, /, *args: object, actor: int | None = None, **kwargs: object) -> None:
        """Call an RPC of the schema reliably, on the controller or on another `actor`.

        Its parameters go by place or by name. A server drops it unless the player owns the actor.
        """
        self._native.call(actor, rpc, args, kwargs)
        self._wake()


class BaseServer:
    """The state and the calls that `Server` and `ServerEndpoint` share."""

    _native: _native.Server

    def _wake(self) -> None:
        """Note that there may be something to send."""

    @property
    def players(self) -> list[int]:
        """The players who are in the game."""
        return sorted(self._native.players())

    @guarded
    def accept(self, player: int) -> None:
        """Accept a `Login`, on a server without `auto_accept`."""
        self._native.accept(player)
        self._wake()

    @guarded
    def refuse(self, player: int, reason: str) -> None:
        """End a connection with a Failure message. It works at any time and in any release."""
        self._native.refuse(player, reason)
        self._wake()

    @guarded
    def kick(self, player: int, reason: str) -> None:
        """End a connection as a game does, by the RPC `ClientWasKicked`."""
        self._native.kick(player, reason)
        self._wake()

    @guarded
    def travel(self, player: int, url: str) -> None:
        """Send a player to another server, such as "10.0.0.2:7777?Ticket=1"."""
        self._native.travel(player, url)
        self._wake()

    @guarded
    def player_state(self, player: int) -> int | None:
        """Give a player's PlayerState, if the schema has that class in this release."""
        return self._native.player_state(player)

    @guarded
    def spawn(
        self,
        path: str,
        location: Sequence[float] = (0, 0, 0),
        rotation: Sequence[float] = (0, 0, 0),
        *,
        visible: bool = True,
    ) -> int:
        """Make an actor of a class, such as "/Game/Hero.Hero_C", and give its id.

        If it is `visible` every player sees it, and else only those to whom it is shown.
        """
        actor = self._native.spawn(path, location, rotation, visible)
        self._wake()
        return actor

    @guarded
    def destroy(self, actor: int) -> None:
        """Destroy an actor for every player."""
        self._native.destroy(actor)
        self._wake()

    @guarded
    def show(self, player: int, actor: int) -> None:
        """Let a player see an actor."""
        self._native.show(player, actor)
        self._wake()

    @guarded
    def hide(self, player: int, actor: int) -> None:
        """Take an actor out of a player's sight."""
        self._native.hide(player, actor)
        self._wake()

    @guarded
    def possess(self, player: int, pawn: int) -> None:
        """Give a player control of a pawn, on which it may then call RPCs."""
        self._native.possess(player, pawn)
        self._wake()

    @guarded
    def set(self, actor: int, name: str, value: object) -> None:
        """Set a property. It is replicated to all who see the actor, now or later."""
        self._native.set(actor, name, value)
        self._wake()

    @guarded
    def get(self, actor: int, name: str) -> Any:
        """Give a property as clients get it, or None if it has not been set."""
        return self._native.get(actor, name)

    @guarded
    def call(
        self, player: int, rpc: str, /, *args: object, actor: int | None = None, **kwargs: object
    ) -> None:
        """Call an RPC of the schema reliably, on a player's controller or on another `actor`.

        Its parameters go by place or by name.
        """
        self._native.call(player, actor, rpc, args, kwargs)
        self._wake()


class _SansIo(Generic[N, E]):
    """The calls by which an event loop drives an endpoint.

    `now` is seconds on any clock that never goes back, such as `time.monotonic()`.
    """

    _native: N

    @guarded
    def handle_datagram(
        self, now: float, data: bytes | bytearray | memoryview, address: Address
    ) -> None:
        """Take a datagram and its sender, as `socket.recvfrom` gives them."""
        self._native.handle_datagram(now, as_bytes(data), *split_address(address))

    @guarded
    def handle_timeout(self, now: float) -> None:
        """Let time pass. Calling it early does no harm."""
        self._native.handle_timeout(now)

    @guarded
    def poll_event(self) -> E | None:
        """Give the next event. Poll until there is none, since that also moves the login on."""
        polled = self._native.poll_event()
        return None if polled is None else make_event(polled)

    @guarded
    def poll_transmit(self, now: float) -> tuple[bytes, tuple[str, int]] | None:
        """Give the next datagram and where it goes, as `socket.sendto` takes them."""
        return self._native.poll_transmit(now)

    @guarded
    def poll_timeout(self) -> float | None:
        """Say when `handle_timeout` is next needed. While there is more to poll, that is now."""
        return self._native.poll_timeout()


def make_event(polled: tuple[str, dict[str, Any], int]) -> Any:
    name, fields, _ = polled
    return getattr(events, name)(**fields)


class ClientEndpoint(BaseClient, _SansIo[_native.Client, events.ClientEvent]):
    """A client for any event loop. It has no socket and no clock."""

    @guarded
    def __init__(
        self,
        url: str,
        *,
        engine: str,
        network_version: int = 0,
        features: int = 0,
        player_id: str | None = None,
        schema: SchemaLike | None = None,
        key: Key | None = None,
        cipher: Cipher = "gcm",
    ) -> None:
        """Begin to log in. The arguments are those of `connect`."""
        dialect = _native.Dialect(engine, network_version, features, hex_key(key), cipher)
        self._native = _native.Client(url, dialect, native_schema(schema), player_id)

    @guarded
    def resolved(self, address: Address | None) -> None:
        """Answer the event `Resolve`, with None if the host has no address."""
        self._native.resolved(None if address is None else split_address(address))

    @guarded
    def close(self) -> None:
        """Leave the server. Go on polling until the event `Closed`."""
        self._native.close(None)


class ServerEndpoint(BaseServer, _SansIo[_native.Server, events.ServerEvent]):
    """A server for any event loop. It has no socket and no clock."""

    @guarded
    def __init__(
        self,
        now: float,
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
    ) -> None:
        """Start at the time `now`. The other arguments are those of `listen`."""
        dialect = _native.Dialect(engine, network_version, features, hex_key(key), cipher)
        classes = native_schema(schema)
        self._native = _native.Server(now, dialect, classes, map, controller, auto_accept)

    @property
    def connections(self) -> int:
        """How many connections there are, those that log in or close included."""
        return self._native.connections()

    @guarded
    def close(self, reason: str = SHUTTING_DOWN) -> None:
        """End every connection, and take no more. Go on polling while `connections` is not 0."""
        self._native.close(reason)
