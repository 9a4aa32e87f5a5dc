"""Datagrams and captures as the rows of the command's JSON."""

import json
import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeAlias

from . import _native
from ._errors import CaptureWarning, DecodeError, guarded
from ._settings import Key, SchemaLike, as_bytes, hex_key, native_schema

Row: TypeAlias = dict[str, Any]
Source: TypeAlias = str | os.PathLike[str] | bytes


@guarded
def decode(
    data: bytes | bytearray | memoryview,
    engine: str | None = None,
    sender: Literal["client", "server"] | None = None,
    *,
    key: Key | None = None,
    schema: SchemaLike | None = None,
    actors: bool = False,
) -> Row:
    """Decode one UDP payload into a row of `uewire decode --json`.

    `engine` is a dialect, such as "5.3" or "4.18,max-packet=512". It and `sender` are worked out if
    the datagram shows them. `key` is 32 bytes, or 64 hex digits. With `actors` or a `schema`, a
    packet gains the key "actors". No call knows of an earlier one, so use `read` for split messages
    and for the classes of actors. A datagram that does not decode raises `DecodeError`.
    """
    classes = native_schema(schema) if actors or schema is not None else None
    row = _native.decode(as_bytes(data), engine, sender, hex_key(key), classes)
    if row["kind"] == "undecoded":
        error = DecodeError(row["error"])
        error.row = row
        raise error
    return row


@guarded
def encode(row: Mapping[str, Any], engine: str | None = None, *, key: Key | None = None) -> bytes:
    """Encode a row, which may have been edited, into its UDP payload.

    `engine` is for a row that names none, and `key` for one that was encrypted.
    """
    return _native.encode(json.dumps({**row}, allow_nan=False), engine, hex_key(key))


@guarded
def read(
    source: Source,
    engine: str | None = None,
    *,
    key: Key | None = None,
    schema: SchemaLike | None = None,
    actors: bool = False,
    port: int | None = None,
    conversation: int | None = None,
    redact: bool = False,
) -> Iterator[Row]:
    """Stream the rows of `uewire decode --json` from a capture's path or its bytes.

    The options are the command's. A datagram that does not decode is a row of the kind "undecoded".
    If the file is damaged, the key is wrong or nothing is Unreal's, an `Error` follows the rows.
    Frames that were left out are told by a `CaptureWarning`.
    """
    classes = native_schema(schema) if actors or schema is not None else None
    return _stream(source, "rows", classes, engine, key, port, conversation, redact=redact)


@guarded
def explain(
    source: Source,
    engine: str | None = None,
    *,
    key: Key | None = None,
    port: int | None = None,
    conversation: int | None = None,
    show_secrets: bool = False,
) -> list[Row]:
    """Give the rows of `uewire explain --json`: how each conversation's login went, and why.

    Passwords, tokens and player ids are hidden unless `show_secrets`. The other options and the
    failures are those of `read`.
    """
    options = (engine, key, port, conversation)
    return list(_stream(source, "reports", None, *options, show_secrets=show_secrets))


@guarded
def actors(
    source: Source,
    engine: str | None = None,
    *,
    key: Key | None = None,
    schema: SchemaLike | None = None,
    port: int | None = None,
    conversation: int | None = None,
) -> list[Row]:
    """Give the rows of `uewire actors --json`: each actor's class, properties, track and RPCs.

    The options and the failures are those of `read`.
    """
    return list(_stream(source, "actors", native_schema(schema), engine, key, port, conversation))


def _stream(
    source: Source,
    view: Literal["rows", "reports", "actors"],
    schema: _native.Schema | None,
    engine: str | None,
    key: Key | None,
    port: int | None,
    conversation: int | None,
    redact: bool = False,
    show_secrets: bool = False,
) -> Iterator[Row]:
    """Open the source at once, so that a bad argument fails where it was given."""
    selection = (engine, hex_key(key), port, conversation, redact, show_secrets)
    given = os.fsdecode(source) if isinstance(source, str | os.PathLike) else as_bytes(source)
    return _batches(_native.Capture(given, view, schema, selection))


def _batches(capture: _native.Capture) -> Iterator[Row]:
    next_batch = guarded(capture.next_batch)
    while (batch := next_batch()) is not None:
        rows, notices = batch
        for notice in notices:
            warnings.warn(notice, CaptureWarning, stacklevel=2)
        yield from rows
