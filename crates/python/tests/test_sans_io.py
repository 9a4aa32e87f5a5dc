import random

import pytest

import uewire
from uewire import events

CLIENT, SERVER = ("127.0.0.1", 50000), ("127.0.0.1", 7777)


class Pair:
    """Two endpoints on a virtual clock, with no socket between them."""

    def __init__(self, url: str, loss: float) -> None:
        self.now, self.loss, self.rng = 1e6, loss, random.Random(1)
        self.client = uewire.ClientEndpoint(url, engine="5.7")
        self.server = uewire.ServerEndpoint(self.now, engine="5.7", map="/Game/Town")

    def run_until(self, kind: type) -> object:
        for _ in range(10_000):
            for end, peer, address in (
                (self.client, self.server, CLIENT),
                (self.server, self.client, SERVER),
            ):
                end.handle_timeout(self.now)
                while event := end.poll_event():
                    if isinstance(event, kind):
                        return event
                while transmit := end.poll_transmit(self.now):
                    if transmit[1] in (CLIENT, SERVER) and self.rng.random() >= self.loss:
                        peer.handle_datagram(self.now, transmit[0], address)
            times = [self.client.poll_timeout(), self.server.poll_timeout()]
            self.now = max(self.now, min(time for time in times if time is not None))
        raise AssertionError(f"no {kind.__name__} came")


def test_a_login_and_a_close_survive_loss() -> None:
    pair = Pair("127.0.0.1:7777?Name=Ann", loss=0.3)
    assert pair.run_until(events.Joined) == events.Joined("/Game/Town")
    pair.client.close()
    assert pair.run_until(events.Closed) == events.Closed(None)
    assert pair.client.poll_timeout() is None


def test_a_host_is_resolved_by_the_caller() -> None:
    pair = Pair("game.invalid:7777", loss=0)
    assert pair.run_until(events.Resolve) == events.Resolve("game.invalid", 7777)
    pair.client.resolved(None)
    assert pair.run_until(events.Closed) == events.Closed('no address for "game.invalid"')


def test_silence_ends_a_connection_with_its_cause() -> None:
    pair = Pair("127.0.0.1:7777", loss=0)
    pair.run_until(events.Joined)
    pair.loss = 1
    closed = pair.run_until(events.Closed)
    assert isinstance(closed, events.Closed)
    assert "timed out" in str(closed.error)


@pytest.mark.parametrize("now", [-1, float("nan"), float("inf"), "noon"])
def test_a_time_that_is_none_is_refused(now: float) -> None:
    with pytest.raises(uewire.Error, match="now"):
        uewire.ServerEndpoint(now, engine="5.7")


def test_noise_does_no_harm() -> None:
    pair = Pair("127.0.0.1:7777", loss=0)
    for length in range(300):
        pair.server.handle_datagram(pair.now, pair.rng.randbytes(length), ("::1", 9, 0, 0))
    assert pair.run_until(events.Joined) == events.Joined("/Game/Town")
