"""Each program of the README and of the guides, run as a user would run it."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
from conftest import COMMAND, ROOT, serve

README = (Path(__file__).parents[1] / "README.md").read_text()
PROGRAMS = re.findall(r"```python\n(.*?)```", README, re.DOTALL)

# For each program in order: Python's arguments, and what it prints.
RUNS = [
    ("program.py", "client Login"),
    ("program.py {server}", "joined /Engine/Maps/Entry\nsees '"),
    ("program.py", "score 10.0"),
    ("program.py {server}", "Closed(error=None)"),
    ("-m pytest program.py::test_conformance[join]", "1 passed"),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    with serve(tmp_path_factory.mktemp("serve") / "log", "--engine", "5.7") as address:
        yield address


@pytest.mark.parametrize(
    ("program", "run"), [*zip(PROGRAMS, RUNS, strict=True)], ids=range(len(RUNS))
)
def test_the_program_runs(
    program: str, run: tuple[str, str], server: str, capture: Path, tmp_path: Path
) -> None:
    (tmp_path / "program.py").write_text(program)
    shutil.copy(capture, tmp_path / "game.pcapng")
    done = subprocess.run(
        [sys.executable, "-X", "dev", *run[0].format(server=server).split()],
        cwd=tmp_path,
        env={**os.environ, "MY_SERVER": server},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert run[1] in done.stdout


def test_the_bots_of_the_guide_are_healed_by_its_server() -> None:
    page = (ROOT / "crates/guide/bot.md").read_text()
    [program] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    words = [str(Path(COMMAND).with_name("server")), "127.0.0.1:0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as game:
        try:
            assert game.stdout
            address = game.stdout.readline().split()[-1]
            command = [sys.executable, "-X", "dev", "-c", program, address, "20"]
            assert subprocess.check_output(command, text=True, timeout=120) == "20 healed\n"
        finally:
            game.kill()
