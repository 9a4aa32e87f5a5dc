import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import command_rows, serve

import uewire
from uewire._native import Target

SUITE = """
import pytest
from uewire.testing import conformance_test

@pytest.fixture
def server():
    return {url!r}

test_server = conformance_test("server", engine="5.7", {options})
"""

# A server in a thread that refuses every login.
REFUSING = """
import asyncio, concurrent.futures, threading, pytest, uewire
from uewire.testing import conformance_test

async def refuse_all(address):
    async with uewire.listen("127.0.0.1:0", engine="5.7", auto_accept=False) as server:
        address.set_result(server.address)
        async for event in server:
            if isinstance(event, uewire.events.Login):
                server.refuse(event.player, "Full")

@pytest.fixture(scope="module")
def server():
    address = concurrent.futures.Future()
    threading.Thread(target=asyncio.run, args=[refuse_all(address)], daemon=True).start()
    return address.result()

test_server = conformance_test("server", engine="5.7")
"""


def test_there_is_one_test_for_each_case(pytester: pytest.Pytester) -> None:
    pytester.makepyfile(SUITE.format(url="", options=""))
    items, _ = pytester.inline_genitems()
    listed = command_rows("check", "--list")
    assert [item.name for item in items] == [f"test_server[{row['case']}]" for row in listed]


def test_serve_passes_and_its_version_is_learned(pytester: pytest.Pytester, tmp_path: Path) -> None:
    with serve(tmp_path / "log", "--engine", "5.7", "--network-version", 7) as address:
        pytester.makepyfile(SUITE.format(url=address, options="quick=True, strict=True"))
        counts = pytester.runpytest_subprocess().parseoutcomes()
    assert counts.keys() <= {"passed", "skipped"}
    assert counts["passed"] > 80


def test_a_server_that_lets_no_one_in_does_not_pass(pytester: pytest.Pytester) -> None:
    path = pytester.makepyfile(REFUSING)
    result = pytester.runpytest_subprocess(f"{path}::test_server[join]")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*inconclusive*Full*"])


def test_a_broken_must_fails_its_test_with_the_rule(pytester: pytest.Pytester) -> None:
    stop = threading.Event()

    def answer_thrice(sock: socket.socket) -> None:
        server = uewire.ServerEndpoint(time.monotonic(), engine="5.7")
        while not stop.is_set():
            with contextlib.suppress(TimeoutError):
                server.handle_datagram(time.monotonic(), *sock.recvfrom(2048))
            server.handle_timeout(time.monotonic())
            while server.poll_event():
                pass
            while transmit := server.poll_transmit(time.monotonic()):
                is_handshake = uewire.decode(transmit[0], "5.7", "server")["kind"] == "handshake"
                for _ in range(3 if is_handshake else 1):
                    sock.sendto(*transmit)

    with socket.socket(type=socket.SOCK_DGRAM) as sock, ThreadPoolExecutor() as pool:
        sock.bind(("127.0.0.1", 0))
        sock.settimeout(0.01)
        url = f"127.0.0.1:{sock.getsockname()[1]}"
        path = pytester.makepyfile(SUITE.format(url=url, options=""))
        serving = pool.submit(answer_thrice, sock)
        try:
            result = pytester.runpytest_subprocess(f"{path}::test_server[amplification]")
        finally:
            stop.set()
        serving.result()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*H28*"])


@pytest.mark.skipif(os.name != "posix", reason="it needs SIGINT")
def test_ctrl_c_ends_a_run(pytester: pytest.Pytester) -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        silent.settimeout(60)
        url = f"127.0.0.1:{silent.getsockname()[1]}"
        # A process that was started in the background inherits an ignored SIGINT.
        handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
        pytester.makepyfile(handler + SUITE.format(url=url, options="patience=600"))
        with subprocess.Popen([sys.executable, "-m", "pytest"], cwd=pytester.path) as child:
            try:
                silent.recv(2048)
                child.send_signal(signal.SIGINT)
                assert child.wait(20) == pytest.ExitCode.INTERRUPTED
            finally:
                child.kill()


def test_a_silent_server_fails_with_the_cause(pytester: pytest.Pytester) -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"127.0.0.1:{silent.getsockname()[1]}"
        path = pytester.makepyfile(SUITE.format(url=url, options="patience=0.1"))
        result = pytester.runpytest_subprocess(f"{path}::test_server[login]")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*not even a clean handshake works*"])


def test_a_server_off_loopback_must_be_declared_ones_own() -> None:
    # A run needs a target. Only that is made here, so nothing is sent whatever the guard does.
    with pytest.raises(uewire.Error, match=r"192\.0\.2\.1 is not on loopback.*my_server=True"):
        Target("192.0.2.1:7777", False)
    with pytest.raises(uewire.Error, match="not the address of one server"):
        Target("233.252.0.1:7777", True)
    assert Target("192.0.2.1:7777", True)
