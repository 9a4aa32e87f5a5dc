"""Unreal Engine's UDP protocol: read captures, run bots and servers, and test a server."""

from . import events
from ._aio import Player, Server, connect, listen
from ._endpoints import BaseClient, BaseServer, ClientEndpoint, ServerEndpoint
from ._errors import CaptureWarning, DecodeError, Error
from ._rows import Row, actors, decode, encode, explain, read
from ._settings import Schema

__all__ = [
    "BaseClient",
    "BaseServer",
    "CaptureWarning",
    "ClientEndpoint",
    "DecodeError",
    "Error",
    "Player",
    "Row",
    "Schema",
    "Server",
    "ServerEndpoint",
    "actors",
    "connect",
    "decode",
    "encode",
    "events",
    "explain",
    "listen",
    "read",
]
