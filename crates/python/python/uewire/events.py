"""What a client and a server tell their applications. Tell them apart with `match`.

An actor is its id, and a server's player is a number that is never reused. Values have the form
that they have in JSON rows. Text from the peer is not escaped, so print it with `!r`.
"""

from dataclasses import dataclass, field
from typing import Any, TypeAlias


@dataclass(frozen=True, slots=True)
class Joined:
    """The client is in the game. It comes again after each travel."""

    map: str


@dataclass(frozen=True, slots=True)
class Controller:
    """The player's controller has arrived, and takes calls."""

    actor: int
    path: str | None
    location: list[float] | None


@dataclass(frozen=True, slots=True)
class ActorOpened:
    """Another actor has come into sight. One that is part of the map has no `location`."""

    actor: int
    path: str | None
    location: list[float] | None


@dataclass(frozen=True, slots=True)
class ActorClosed:
    """An actor is gone, or out of sight."""

    actor: int
    reason: str | int


@dataclass(frozen=True, slots=True)
class Possessed:
    """The player controls a pawn."""

    pawn: int


@dataclass(frozen=True, slots=True)
class Property:
    """A property has a new value, or has been sent again. An array is given whole."""

    actor: int
    name: str
    value: Any


@dataclass(frozen=True, slots=True)
class Rpc:
    """The server has called an RPC. What the schema lacks is None, and `payload` is hex."""

    actor: int
    name: str | None
    parameters: dict[str, Any] | None
    index: int
    payload: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Block:
    """Data of an actor or its sub-object that the schema does not read to its end, as hex."""

    actor: int
    payload: str
    bits: int


@dataclass(frozen=True, slots=True)
class Travel:
    """The server has ordered a travel, which is under way. `Joined` follows."""

    url: str = field(repr=False)
    seamless: bool


@dataclass(frozen=True, slots=True)
class Writable:
    """A call that failed on a full send buffer would now be taken."""


@dataclass(frozen=True, slots=True)
class Resolve:
    """A `ClientEndpoint` needs the address of a host. Answer with its `resolved`."""

    host: str
    port: int


@dataclass(frozen=True, slots=True)
class Closed:
    """A `ClientEndpoint` has nothing more to send. `error` is None if it was told to close."""

    error: str | None


@dataclass(frozen=True, slots=True)
class Login:
    """A client wants to play. Without `auto_accept`, answer with `accept` or `refuse`."""

    player: int
    name: str
    address: str
    options: dict[str, str | None] = field(repr=False)
    player_id: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class PlayerJoined:
    """A player is in the game, and its controller takes calls."""

    player: int
    name: str
    controller: int


@dataclass(frozen=True, slots=True)
class PlayerPossessed:
    """A player has taken control of the pawn that it was given."""

    player: int
    pawn: int


@dataclass(frozen=True, slots=True)
class PlayerRpc:
    """A player has called an RPC on an actor that it owns. The fields are those of `Rpc`."""

    player: int
    actor: int
    name: str | None
    parameters: dict[str, Any] | None
    index: int
    payload: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class PlayerWritable:
    """A call that failed on this player's full send buffer would now be taken."""

    player: int


@dataclass(frozen=True, slots=True)
class SendFailed:
    """A controller, an actor or an update could not be sent to a player."""

    player: int
    reason: str


@dataclass(frozen=True, slots=True)
class PlayerLeft:
    """A connection has ended. One follows every `Login`, even if the player never joined."""

    player: int
    reason: str


ClientEvent: TypeAlias = (
    Joined
    | Controller
    | ActorOpened
    | ActorClosed
    | Possessed
    | Property
    | Rpc
    | Block
    | Travel
    | Writable
    | Resolve
    | Closed
)
ServerEvent: TypeAlias = (
    Login | PlayerJoined | PlayerPossessed | PlayerRpc | PlayerWritable | SendFailed | PlayerLeft
)
