"""The arguments that several calls share."""

import functools
import json
import os
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from . import _native
from ._errors import guarded

Key: TypeAlias = str | bytes
Cipher: TypeAlias = Literal["gcm", "gcm-bytes", "ecb"]
SchemaSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

# Twice what a schema may have, so that the parser is the one to name the limit.
_MAX_SCHEMA_BYTES = 64 << 20
_STOCK = _native.Schema(None)


class Schema:
    """A game's classes, from a `uewire-schema` file or a dict of that form.

    Every `schema=` also takes the path or the dict. A `Schema` is parsed only once.
    """

    @guarded
    def __init__(self, source: SchemaSource) -> None:
        """Read and parse the source."""
        if isinstance(source, Mapping):
            self._native = _parse(json.dumps(dict(source)).encode())
        else:
            with open(os.fspath(source), "rb") as file:
                self._native = _parse(file.read(_MAX_SCHEMA_BYTES))


SchemaLike: TypeAlias = Schema | SchemaSource


@functools.lru_cache(maxsize=4)
def _parse(text: bytes) -> _native.Schema:
    """Bots that are given the same file share its classes."""
    return _native.Schema(text)


def native_schema(schema: SchemaLike | None) -> _native.Schema:
    if schema is None:
        return _STOCK
    return (schema if isinstance(schema, Schema) else Schema(schema))._native


def hex_key(key: Key | None) -> str | None:
    return key if key is None or isinstance(key, str) else memoryview(key).hex()


def as_bytes(data: bytes | bytearray | memoryview) -> bytes:
    return data if isinstance(data, bytes) else memoryview(data).tobytes()
