import asyncio
import contextlib
import socket
from pathlib import Path
from typing import Any

import pytest
from conftest import KEY, SCHEMA, first, serve

import uewire
from uewire import events

ANY_PORT = "127.0.0.1:0"
HERO = "/Game/Hero.Hero_C"


@pytest.mark.parametrize("engine", ["4.18", "4.22", "4.27", "5.3", "5.7"])
async def test_a_player_joins_and_both_ends_see_it_leave(engine: str) -> None:
    game: dict[str, Any] = {"engine": engine, "network_version": 7}
    async with uewire.listen(ANY_PORT, map="/Game/Town", **game) as server:
        async with uewire.connect(f"{server.address}?Name=Ann?Team=2", **game) as player:
            assert player.map == "/Game/Town"
            login = await first(events.Login, server)
            assert (login.name, login.options["Team"]) == ("Ann", "2")
            joined = await first(events.PlayerJoined, server)
            assert (await first(events.Controller, player)).actor == joined.controller
            assert (server.players, player.controller) == ([login.player], joined.controller)
        assert (await first(events.PlayerLeft, server)).player == login.player
        assert (server.players, player.error) == ([], None)
        assert events.Joined("/Game/Town") not in [event async for event in player]


async def test_rpcs_and_properties_go_by_name() -> None:
    async with (
        uewire.listen(ANY_PORT, engine="5.7", schema=SCHEMA) as server,
        uewire.connect(server.address, engine="5.7", schema=SCHEMA) as player,
    ):
        (number,) = server.players
        hero, bag = server.spawn(HERO, (1, 2, 3)), [{"Item": "Rope", "Count": 2}]
        server.set(hero, "Health", 7.5)
        server.set(hero, "Bag", bag)
        server.set(hero, "ReplicatedMovement", {"location": (10, 20.25, 30)})
        server.possess(number, hero)
        assert (await first(events.ActorOpened, player, actor=hero)).location == [1, 2, 3]
        assert (await first(events.Possessed, player)).pawn == player.pawn == hero
        known = player.properties(hero)
        assert (known["Health"], known["Bag"], server.get(hero, "Bag")) == (7.5, bag, bag)
        assert known["ReplicatedMovement"]["location"] == [10, 20.25, 30]

        player.call("ServerUse", bag[0], At=(4, 5, 6), actor=hero)
        call = await first(events.PlayerRpc, server, name="ServerUse")
        assert (call.player, call.actor) == (number, hero)
        assert call.parameters == {"What": bag[0], "At": [4, 5, 6]}
        server.call(number, "ClientSay", "héllo", actor=hero)
        assert (await first(events.Rpc, player, name="ClientSay")).parameters == {"S": "héllo"}
        server.set(hero, "Health", 1)
        await first(events.Property, player, name="Health", value=1)

        server.hide(number, hero)
        await first(events.ActorClosed, player, actor=hero)
        server.show(number, hero)
        await first(events.Property, player, actor=hero, name="Bag", value=bag)
        server.destroy(hero)
        await first(events.ActorClosed, player, actor=hero)
        with pytest.raises(uewire.Error, match="not open"):
            player.properties(hero)


async def test_a_bad_call_names_its_cause_and_harms_nothing() -> None:
    async with (
        uewire.listen(ANY_PORT, engine="5.7", schema=SCHEMA) as server,
        uewire.connect(server.address, engine="5.7") as player,
    ):
        hero = server.spawn(HERO)
        calls: list[tuple[Any, tuple[object, ...], str]] = [
            (server.set, (hero, "Mana", 1), 'no property "Mana" for Hero_C'),
            (server.set, (hero, "Health", "full"), "Health takes a value of type f32"),
            (server.set, (hero, "Bag", [{"Item": "Rope"}]), r"give exactly \(Item, Count\)"),
            (server.set, (hero, "Bag", [{"Item": "Rope", "Count": 256}]), "Bag: .*255"),
            (server.set, (hero, "ReplicatedMovement", {"place": 1}), "place"),
            (server.set, (999, "Health", 1), "no such actor"),
            (server.set, (-1, "Health", 1), "negative"),
            (server.spawn, ("Hero",), "not a path"),
            (server.kick, (99, "Bye"), "no player 99"),
            (player.call, ("ServerFly",), 'no RPC "ServerFly"'),
            (player.call, ("ServerUpdateCamera",), "give exactly"),
        ]
        for function, args, cause in calls:
            with pytest.raises(uewire.Error, match=cause):
                function(*args)
        player.call("ServerUpdateCamera", CamLoc=(0, 0, 90), CamPitchAndYaw=0)
        await first(events.PlayerRpc, server, name="ServerUpdateCamera")


async def test_a_server_decides_who_logs_in_and_a_refusal_shows_no_password() -> None:
    async def guard(server: uewire.Server) -> None:
        async for event in server:
            if isinstance(event, events.Login):
                assert "sesame" not in repr(event)
                if event.options["Password"] == "sesame":
                    server.accept(event.player)
                else:
                    server.refuse(event.player, f"{event.options['Password']} is wrong")

    async with uewire.listen(ANY_PORT, engine="5.7", auto_accept=False) as server:
        guarding = asyncio.create_task(guard(server))
        with pytest.raises(uewire.Error, match=r"\* is wrong"):
            async with uewire.connect(f"{server.address}?Password=hunter2", engine="5.7"):
                pytest.fail("it joined")
        async with uewire.connect(f"{server.address}?Password=sesame", engine="5.7"):
            assert len(server.players) == 1
    await guarding


@pytest.mark.parametrize(
    ("client", "server", "cause"),
    [
        ({"network_version": 1}, {"network_version": 2}, "version"),
        ({}, {"key": KEY}, "(?i)encrypt"),
        ({"key": bytes(32)}, {"key": KEY}, "wrong key"),
        ({"timeout": 0.5}, {"auto_accept": False}, "timed out"),
        ({"timeout": "long"}, {}, "timeout"),
        ({"cipher": "rot13"}, {}, "the ciphers are"),
    ],
)
async def test_a_login_that_fails_names_its_cause(
    client: dict[str, Any], server: dict[str, Any], cause: str
) -> None:
    engine = "5.7,handler-bits=1"
    async with uewire.listen(ANY_PORT, engine=engine, **server) as running:
        with pytest.raises(uewire.Error, match=cause):
            async with uewire.connect(running.address, engine=engine, **client):
                pytest.fail("it joined")


async def test_a_closed_port_and_a_taken_one_are_named() -> None:
    # A socket that is connected to itself holds its port, and refuses everyone else.
    with socket.socket(type=socket.SOCK_DGRAM) as holder:
        holder.bind(("127.0.0.1", 0))
        holder.connect(holder.getsockname())
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        with pytest.raises(uewire.Error, match="the port is closed"):
            await uewire.connect(address, engine="5.7", timeout=0.5).__aenter__()
        with pytest.raises(uewire.Error, match="cannot listen"):
            await uewire.listen(address, engine="5.7").__aenter__()


@pytest.mark.parametrize("cipher", ["gcm", "gcm-bytes", "ecb"])
async def test_each_cipher_is_spoken(cipher: Any) -> None:
    async with (
        uewire.listen(ANY_PORT, engine="5.7", key=KEY, cipher=cipher) as server,
        uewire.connect(server.address, engine="5.7", key=KEY.hex(), cipher=cipher),
    ):
        assert len(server.players) == 1


async def test_a_lost_connection_is_raised_once_whether_or_not_events_are_read() -> None:
    async with uewire.listen(ANY_PORT, engine="5.7") as server:
        async with uewire.connect(server.address, engine="5.7") as player:
            server.kick(server.players[0], "Idle")
            with pytest.raises(uewire.Error, match='kicked: "Idle"'):
                await first(events.Closed, player)

        async def sleep_through_the_shutdown() -> None:
            async with uewire.connect(server.address, engine="5.7"):
                await server.close("Patch day")

        with pytest.raises(uewire.Error, match="Patch day"):
            await sleep_through_the_shutdown()


@pytest.mark.parametrize(("is_refused", "cause"), [(True, "port is closed"), (False, "silent for")])
async def test_a_server_that_vanishes_is_no_clean_stay(is_refused: bool, cause: str) -> None:
    async def stay(sock: socket.socket) -> None:
        endpoint = uewire.ServerEndpoint(asyncio.get_running_loop().time(), engine="5.7")
        server = uewire.Server(endpoint, sock.dup())
        async with uewire.connect(server.address, engine="5.7"):
            # The duplicate keeps the port, so the server stops without a word.
            server._stop()
            if is_refused:
                sock.connect(sock.getsockname())
            await asyncio.sleep(2.5)

    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.bind(("127.0.0.1", 0))
        with pytest.raises(uewire.Error, match=cause):
            await stay(sock)


async def test_a_player_follows_a_travel_to_a_named_host() -> None:
    async with (
        uewire.listen(ANY_PORT, engine="5.7", map="/Game/Lobby") as lobby,
        uewire.listen(ANY_PORT, engine="5.7", map="/Game/Arena") as arena,
        uewire.connect(
            lobby.address.replace("127.0.0.1", "localhost") + "?Name=Ann", engine="5.7"
        ) as player,
    ):
        lobby.travel(lobby.players[0], arena.address)
        await first(events.Joined, player, map="/Game/Arena")
        assert (await first(events.PlayerJoined, arena)).name == "Ann"
        await first(events.PlayerLeft, lobby)


@pytest.mark.parametrize("has_joined", [True, False])
async def test_cancellation_closes_the_connection(has_joined: bool) -> None:
    async def bot(address: str) -> None:
        async with uewire.connect(address, engine="5.7"):
            await asyncio.Event().wait()

    async with uewire.listen(ANY_PORT, engine="5.7", auto_accept=has_joined) as server:
        task = asyncio.create_task(bot(server.address))
        await (first(events.PlayerJoined, server) if has_joined else first(events.Login, server))
        task.cancel()
        # A server that was not told would wait for a minute.
        await asyncio.wait_for(first(events.PlayerLeft, server), 20)
        await asyncio.wait([task])
        assert task.cancelled()
    assert len(asyncio.all_tasks()) == 1


async def test_cancellation_at_any_step_leaves_no_socket_or_task() -> None:
    async with uewire.listen(ANY_PORT, engine="5.7") as server:
        for steps in range(25):
            task = asyncio.create_task(uewire.connect(server.address, engine="5.7").__aenter__())
            for _ in range(steps):
                await asyncio.sleep(0)
            while task.cancel():
                await asyncio.sleep(0)
            with contextlib.suppress(asyncio.CancelledError):
                await task.result().close()
    assert len(asyncio.all_tasks()) == 1


async def test_unread_events_are_limited_and_their_loss_is_told() -> None:
    async with (
        uewire.listen(ANY_PORT, engine="5.7") as server,
        uewire.connect(server.address, engine="5.7", queue_bytes=1) as player,
    ):
        with pytest.raises(uewire.Error, match="events were dropped"):
            await anext(player)
        assert await anext(player)


async def test_many_bots_in_one_process_join_serve(tmp_path: Path) -> None:
    count = 100
    everyone = asyncio.Barrier(count)

    async def bot(url: str) -> None:
        async with uewire.connect(url, engine="5.7", timeout=60):
            await everyone.wait()

    with serve(tmp_path / "log", "--engine", "5.7") as address:
        await asyncio.gather(*(bot(f"{address}?Name=Bot{n}") for n in range(count)))
    assert (tmp_path / "log").read_text().count(" joined") == count
