import contextlib
import json
import os
import random
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from conftest import KEY, SCHEMA, SHARED, command_rows

import uewire

REAL = ["4.18-hello.hex", "5.0-login.hex", "4.22-spellbreak.pcap", "5.7-lyra.hex"]
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared captures are missing")


def login_row(rows: list[uewire.Row]) -> uewire.Row:
    return next(row for row in rows if any("url" in it for it in row.get("messages", [])))


def assert_like_the_command(path: Path) -> None:
    rows = list(uewire.read(path))
    assert rows
    assert rows == command_rows("decode", path)
    assert list(uewire.read(path, actors=True)) == command_rows("decode", path, "--actors")
    assert uewire.explain(path) == command_rows("explain", path)
    assert uewire.actors(path) == command_rows("actors", path)


def test_rows_are_the_commands(capture: Path) -> None:
    assert_like_the_command(capture)
    assert list(uewire.read(capture.read_bytes())) == command_rows("decode", capture)
    assert list(uewire.read(capture, redact=True)) == command_rows("decode", capture, "--redact")


@needs_shared
@pytest.mark.parametrize("name", REAL)
def test_rows_of_real_games_are_the_commands(name: str) -> None:
    assert_like_the_command(SHARED / "real" / name)


@needs_shared
@pytest.mark.parametrize("name", ["4.22-spellbreak.hex", "5.7-lyra.hex"])
def test_each_real_datagram_encodes_back_on_its_own(name: str) -> None:
    path = SHARED / "real" / name
    lines = [line.split() for line in path.read_text().splitlines() if line[:2] in ("C ", "S ")]
    for (_, text, *_), row in zip(lines, uewire.read(path), strict=True):
        data = bytes.fromhex(text)
        assert uewire.encode(row) == data
        assert uewire.encode(uewire.decode(data, row["engine"], row["from"])) == data


def test_a_schema_names_what_is_read(capture: Path, tmp_path: Path) -> None:
    nick = {"handle": 26, "name": "Nick", "type": "string"}
    properties = [*({"handle": n, "name": f"N{n}", "type": "i32"} for n in (17, 24)), nick]
    classes = {"PlayerState": {"parent": "Actor", "properties": properties}}
    schema, path = {"uewire-schema": 1, "classes": classes}, tmp_path / "game.json"
    path.write_text(json.dumps(schema), encoding="utf-16")

    assert "Ann" in [actor["name"] for actor in uewire.actors(capture)]
    actors = uewire.actors(capture, schema=schema)
    assert "Ann" in [actor["properties"].get("Nick") for actor in actors]
    assert actors == command_rows("actors", capture, "--schema", path)
    rows = list(uewire.read(capture, schema=path))
    assert rows == command_rows("decode", capture, "--actors", "--schema", path)
    data = uewire.encode(next(row for row in rows if "Nick" in str(row)))
    assert "Nick" in str(uewire.decode(data, "5.7", "server", schema=uewire.Schema(path)))


def test_decode_gives_the_commands_row_for_one_datagram(capture: Path) -> None:
    for row in list(uewire.read(capture))[:10]:
        data, line = uewire.encode(row), row["from"][0].upper()
        alone = uewire.decode(bytearray(data), engine="5.7", sender=row["from"])
        assert [alone] == command_rows("decode", "--engine", "5.7", "--hex", f"{line} {data.hex()}")
        assert uewire.encode(alone) == data


def test_an_edit_takes_effect(capture: Path) -> None:
    row = login_row(list(uewire.read(capture)))
    row["messages"][0]["url"] = "?Name=Zoë"
    again = uewire.decode(uewire.encode(row), row["engine"], "client")
    assert again["messages"][0]["url"] == "?Name=Zoë"


def test_explain_hides_secrets_unless_asked(capture: Path) -> None:
    assert "hunter2" not in str(uewire.explain(capture))
    assert "hunter2" in str(uewire.explain(capture, show_secrets=True))


def test_a_key_opens_and_seals(encrypted: Path) -> None:
    rows = list(uewire.read(encrypted, key=KEY))
    assert rows == command_rows("decode", encrypted, "--key", KEY.hex())
    assert "Ann" in [actor["name"] for actor in uewire.actors(encrypted, key=KEY)]
    data = uewire.encode(login_row(rows), key=KEY.hex())
    engine = login_row(rows)["engine"]
    assert uewire.decode(data, engine, "client")["kind"] == "opaque"
    assert "?Name=Ann" in uewire.decode(data, engine, "client", key=KEY)["messages"][0]["url"]
    with pytest.raises(uewire.Error, match="wrong key"):
        uewire.decode(data, engine, "client", key=bytes(32))
    with pytest.raises(uewire.Error, match="wrong key"):
        uewire.explain(encrypted, key=bytes(32))


def test_a_file_that_is_cut_short_gives_its_rows_and_then_an_error(capture: Path) -> None:
    rows: list[uewire.Row] = []
    with pytest.raises(uewire.Error, match="cut short"):
        rows.extend(uewire.read(capture.read_bytes()[:-9]))
    assert rows == list(uewire.read(capture))[:-1]


def test_a_datagram_that_does_not_decode_raises_with_its_row() -> None:
    with pytest.raises(uewire.DecodeError) as caught:
        uewire.decode(b"\x01\x00", engine="5.3", sender="client")
    assert [caught.value.row] == command_rows("decode", "--engine", "5.3", "--hex", "C 0100")
    assert str(caught.value) == caught.value.row["error"]


@pytest.mark.parametrize(
    ("function", "args", "options", "cause"),
    [
        (uewire.decode, ["00"], {}, "bytes-like"),
        (uewire.decode, [5], {}, "bytes-like"),
        (uewire.decode, [b"x", "9.9"], {}, "engine"),
        (uewire.decode, [b"x", 5.3], {}, "engine"),
        (uewire.decode, [b"x", "\ud800"], {}, "surrogate"),
        (uewire.decode, [b"x", "5.3", "peer"], {}, "client or server"),
        (uewire.decode, [b"x", "5.3"], {"key": b"short"}, "key"),
        (uewire.decode, [bytes(70_000), "5.3"], {}, "more than a UDP datagram"),
        (uewire.decode, [b"hello"], {}, "give `engine`"),
        (uewire.encode, [{}], {}, "`from` is missing"),
        (uewire.encode, [[]], {}, "mapping"),
        (uewire.encode, [{"seq": {1}}], {}, "not JSON serializable"),
        (uewire.read, ["no/such/file"], {}, "cannot open"),
        (uewire.read, [0], {}, "bytes-like"),
        (uewire.read, [b""], {"port": 70_000}, "out of range"),
        (uewire.explain, [b""], {}, "no Unreal traffic"),
        (uewire.explain, [b"PK\x03\x04"], {}, "zip"),
        (uewire.explain, ["."], {}, "directory"),
        (uewire.Schema, ["no/such/file"], {}, "no/such/file"),
        (uewire.Schema, [{**SCHEMA, "clases": {}}], {}, "clases"),
    ],
)
def test_bad_input_is_an_error_that_names_its_cause(
    function: Callable[..., object], args: list[Any], options: dict[str, Any], cause: str
) -> None:
    with pytest.raises(uewire.Error, match=cause):
        function(*args, **options)


def test_damaged_datagrams_are_refused_or_encode_back(capture: Path) -> None:
    rng, decoded = random.Random(1), 0
    rows = list(uewire.read(capture))
    for row in rng.choices(rows, k=1500):
        data = bytearray(uewire.encode(row))
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        with contextlib.suppress(uewire.DecodeError):
            assert uewire.encode(uewire.decode(data, "5.7", row["from"], actors=True)) == data
            decoded += 1
    assert 0 < decoded < 1500


def test_a_row_that_nests_without_end_is_refused() -> None:
    row: dict[str, Any] = {}
    for _ in range(100_000):
        row = {"actors": row}
    with pytest.raises(uewire.Error, match="recursion"):
        uewire.encode(row)


@pytest.mark.skipif(os.name != "posix", reason="it needs /dev/stdin and SIGINT")
def test_read_streams_an_open_pipe_frees_the_gil_and_answers_ctrl_c(capture: Path) -> None:
    program = """if True:
        import signal, threading, uewire
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rows = uewire.read("/dev/stdin")
        print(next(rows)["step"], flush=True)
        threading.Timer(0.5, lambda: print("another thread", flush=True)).start()
        try:
            list(rows)
        except KeyboardInterrupt:
            print("interrupted")
    """
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", program], stdin=pipe, stdout=pipe) as child:
        assert child.stdin
        assert child.stdout
        child.stdin.write(capture.read_bytes())
        child.stdin.flush()
        assert child.stdout.readline() == b"initial\n"
        assert child.stdout.readline() == b"another thread\n"
        child.send_signal(signal.SIGINT)
        assert child.wait(30) == 0
        assert child.stdout.read() == b"interrupted\n"
