"""What the tests share: the command, to compare with, and a game's schema."""

import asyncio
import contextlib
import functools
import inspect
import json
import os
import re
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import pytest

import uewire

E = TypeVar("E")

ROOT = Path(__file__).resolve().parents[3]
SHARED = ROOT.parent / "shared" / "captures"
COMMAND = os.environ.get("UEWIRE", "uewire")
KEY = bytes(range(32))

MEMBERS = [{"name": "Item", "type": "name"}, {"name": "Count", "type": "u8"}]
SCHEMA: dict[str, Any] = {
    "uewire-schema": 1,
    "classes": {
        "Hero_C": {
            "parent": "Pawn",
            "bound": 13,
            "properties": [
                {"handle": 20, "name": "Health", "type": "f32"},
                {"handle": 21, "name": "Bag", "type": "array", "members": MEMBERS},
            ],
            "rpcs": [
                {
                    "index": 10,
                    "name": "ServerUse",
                    "parameters": [
                        {"name": "What", "type": "struct", "members": MEMBERS},
                        {"name": "At", "type": "vector"},
                    ],
                },
                {"index": 11, "name": "ClientSay", "parameters": [{"name": "S", "type": "string"}]},
            ],
        }
    },
}


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Any:
    """Run each `async def` test on a loop of its own, which must end clean."""
    test = pyfuncitem.obj
    if inspect.iscoroutinefunction(test):

        async def run(**fixtures: object) -> None:
            faults: list[object] = []
            asyncio.get_running_loop().set_exception_handler(lambda _, it: faults.append(it))
            async with asyncio.timeout(120):
                await test(**fixtures)
            assert not faults

        pyfuncitem.obj = functools.wraps(test)(lambda **fixtures: asyncio.run(run(**fixtures)))
    return (yield)


async def first(kind: type[E], source: uewire.Player | uewire.Server, **fields: object) -> E:
    """Skip to the next event of this kind that has these fields."""
    async for event in source:
        if isinstance(event, kind) and all(getattr(event, k) == v for k, v in fields.items()):
            return event
    raise AssertionError(f"no {kind.__name__} came")


def command_rows(*args: object) -> list[uewire.Row]:
    done = subprocess.run([COMMAND, *map(str, args), "--json"], capture_output=True, check=False)
    return [json.loads(line) for line in done.stdout.splitlines()]


@contextlib.contextmanager
def serve(log: Path, *args: object) -> Iterator[str]:
    """Run `uewire serve` on a free port, and give its address."""
    with log.open("w") as out:
        words = [COMMAND, "serve", "--listen", "127.0.0.1:0", *map(str, args)]
        process = subprocess.Popen(words, stdout=out, stderr=out)
    try:
        while not (found := re.search(r"(127\.0\.0\.1:\d+)\D", log.read_text())):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.02)
                pytest.fail(log.read_text())
        yield found[1]
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(30)
        finally:
            process.kill()


def record(folder: Path, key: bytes | None) -> Path:
    """Record Ann's login to `uewire serve`."""
    path, keys = folder / "login.pcapng", ["--key", key.hex()] if key else []

    async def log_in(address: str) -> None:
        async with uewire.connect(f"{address}?Name=Ann?Password=hunter2", engine="5.7", key=key):
            await asyncio.sleep(0.3)

    with serve(folder / "log", "--engine", "5.7", "--record", path, *keys) as address:
        asyncio.run(log_in(address))
    return path


@pytest.fixture(scope="session")
def capture(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return record(tmp_path_factory.mktemp("clear"), None)


@pytest.fixture(scope="session")
def encrypted(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return record(tmp_path_factory.mktemp("encrypted"), KEY)
