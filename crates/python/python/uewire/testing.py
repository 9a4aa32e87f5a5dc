"""The conformance cases of `uewire check`, as pytest tests of your own server."""

from collections.abc import Callable, Sequence

import pytest

from . import _native
from ._errors import Error, guarded
from ._settings import Cipher, Key, hex_key

__all__ = ["conformance_test"]

_Outcomes = dict[str, tuple[str, str]]


@guarded
def conformance_test(
    fixture: str,
    *,
    engine: str,
    network_version: int | None = None,
    player_id: str | None = None,
    key: Key | None = None,
    cipher: Cipher = "gcm",
    quick: bool = False,
    strict: bool = False,
    patience: float = 3.0,
    my_server: bool = False,
) -> Callable[..., None]:
    """Make a test with one parameter for each case. Assign it to a name that starts with `test_`.

    `fixture` names a fixture that gives the server's URL, such as "127.0.0.1:7777?Password=x". The
    server must run in another thread or process. The first test runs all the selected cases side by
    side, and each test then reports its own.

    A broken must fails. A broken should is an expected failure, unless `strict`. A must that could
    not be tried fails too, if the run is inconclusive. `quick` leaves out the cases that wait for a
    minute. `network_version` is learned from the server if it is None, and `patience` is the
    seconds that an answer may take. The cases can bring a faulty server down, so they go only to
    loopback unless `my_server` says that the server is yours.
    """
    dialect = _native.Dialect(engine, network_version or 0, 0, hex_key(key), cipher)
    names = [name for name, is_slow in _native.cases() if not (quick and is_slow)]
    results = pytest.StashKey[dict[str, _Outcomes | Error]]()

    @guarded
    def run(url: str, selected: Sequence[str]) -> _Outcomes:
        target = _native.Target(url, my_server)
        build = (dialect, network_version is None)
        reports = _native.check(target, url, selected, build, player_id, patience)
        return {name: (outcome, text) for name, outcome, text in reports}

    @pytest.mark.usefixtures(fixture)
    @pytest.mark.parametrize("case", names)
    def test(request: pytest.FixtureRequest, case: str) -> None:
        __tracebackhide__ = True
        # A fixture with parameters stands for several servers, each of which gets its own run.
        group = _group(request.node)
        siblings = [
            item
            for item in request.session.items
            if isinstance(item, pytest.Function) and item.function is test and _group(item) == group
        ]
        selected = [str(item.callspec.params["case"]) for item in siblings]
        runs = request.session.stash.setdefault(results, {})
        if group not in runs:
            try:
                runs[group] = run(request.getfixturevalue(fixture), selected)
            except Error as error:
                runs[group] = error
        outcomes = runs[group]
        if isinstance(outcomes, Error):
            pytest.fail(str(outcomes), pytrace=False)
        # A case that ran only because a selected one builds on it has no test to fail.
        for name in outcomes if case == selected[0] else ():
            if name not in selected and (strict or outcomes[name][0] == "must"):
                _report(*outcomes[name], strict)
        _report(*outcomes[case], strict)

    return test


def _group(item: pytest.Function) -> str:
    """Name a test by all but its case."""
    others = {name: value for name, value in item.callspec.params.items() if name != "case"}
    return f"{item.nodeid.partition('[')[0]} {others}"


def _report(outcome: str, text: str, strict: bool) -> None:
    __tracebackhide__ = True
    if outcome == "skipped":
        pytest.skip(text)
    elif outcome == "untried":
        pytest.fail(f"inconclusive: {text}", pytrace=False)
    elif outcome == "should" and not strict:
        pytest.xfail(text)
    elif outcome != "passed":
        pytest.fail(text, pytrace=False)
