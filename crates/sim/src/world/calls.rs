//! The applications' calls, each made on an endpoint and on its model.

use std::time::Duration;

use uewire_proto::channel::Export;
use uewire_proto::codec::bits::{self, BitBuf};
use uewire_proto::codec::bunch::{ChannelIndex, ChannelKind, CloseReason};
use uewire_proto::codec::message::{ControlMessage, Login, Message, Welcome};
use uewire_proto::codec::url::TravelType::{self, *};
use uewire_proto::codec::{Profile, Side};
use uewire_proto::{CallError, Timers, WholeBunch};

use super::{EndId, World, rogue};
use crate::Network;
use crate::model::{Broken, ConnectionModel, Mask, Seen, require};
use crate::scenario::{Call, End, Shape};

/// The text, its type, and whether it asks to be seamless.
const TRAVELS: [(&str, TravelType, bool); 12] = [
    ("127.0.0.1", Absolute, false),
    ("127.0.0.1?EncryptionToken=t", Absolute, false),
    ("Home", Absolute, false),
    ("Home?listen", Absolute, false),
    ("?Again", Relative, false),
    ("Next", Relative, true),
    ("play.example", Partial, false),
    ("a.b:port", Absolute, false),
    ("127.0.0.1", Relative, true),
    ("steam://1.2", Relative, true),
    ("127.0.0.1?listen", Partial, false),
    ("Next", Relative, true),
];

/// The channel, and the kind that it usually has.
pub(super) fn channel_of(shape: Shape, profile: &Profile) -> (ChannelIndex, ChannelKind<'static>) {
    let other =
        if profile.has_channel_names() { ChannelKind::DATA_STREAM } else { ChannelKind::Type(3) };
    let (index, kind) = match shape.channel % 8 {
        0..=2 => (3, ChannelKind::Actor),
        3 => (1, ChannelKind::Voice),
        4 => (2, other.clone()),
        5 => (4, ChannelKind::Actor),
        6 => (300, ChannelKind::Actor),
        _ => (0, ChannelKind::Control),
    };
    (
        ChannelIndex(index),
        if shape.flags & 0x10 == 0 {
            kind
        } else if kind == other {
            ChannelKind::Control
        } else {
            other
        },
    )
}

/// Nothing falls due at once with these, since the waits that go on running are made longer.
fn other_timers(mut timers: Timers) -> Timers {
    [timers.keep_alive, timers.silence, timers.stage, timers.join] =
        [2300, 28_000, 7000, 11_000].map(Duration::from_millis);
    timers
}

fn agree(result: Result<(), CallError>, is_legal: bool, call: Call) -> Result<(), Broken> {
    require!(
        result.is_ok() == is_legal,
        "{call:?} gave {result:?}, and by the table it is {}",
        if is_legal { "legal" } else { "illegal" }
    );
    Ok(())
}

impl World {
    pub(super) fn profile(&self) -> Profile {
        self.server.config().common.profile
    }

    pub(super) fn connection(&mut self, (side, index, _): EndId) -> Option<&mut ConnectionModel> {
        match side {
            Side::Server => Some(&mut self.model.peers[index].connection),
            Side::Client => self.players[index].model.connection(),
        }
    }

    /// Bits that no earlier payload of four bytes or more has had.
    pub(super) fn payload(&mut self, len: usize) -> BitBuf {
        self.payloads += 1;
        let mut bytes = self.payloads.to_le_bytes().repeat(len / 32 + 1);
        bytes.iter_mut().step_by(61).zip(0_u8..=255).for_each(|(byte, mark)| *byte ^= mark);
        bits::from_bytes(bytes, len)
    }

    pub(super) fn travel(&mut self, index: usize, choice: u8) {
        let (player, request @ (text, how, seamless)) =
            (&mut self.players[index], TRAVELS[usize::from(choice) % TRAVELS.len()]);
        if seamless {
            player.client.travel_seamlessly(text)
        } else {
            player.client.travel(text, how)
        }
        player.model.request = Some(request);
    }

    pub(super) fn hold(&mut self, index: usize, load: bool, completion: bool) {
        let player = &mut self.players[index];
        player.client.hold_load(load);
        player.client.hold_completion(completion);
        player.model.holds = (load, completion);
    }

    pub(super) fn change_map(&mut self, seamless: bool) -> Result<(), Broken> {
        let Some(was_seamless) = self.model.map_change.take() else {
            self.server.begin_map_change(&format!("Map{}", self.maps.0.wrapping_add(1)), seamless);
            self.model.map_change = Some(seamless);
            return Ok(());
        };
        self.maps.0 = self.maps.0.wrapping_add(1);
        if !was_seamless {
            self.model.session = self.model.session.wrapping_add(1);
            self.oracle.next_session();
            self.model.end_all("MapChanged", self.now, &mut self.taken);
        }
        self.server.finish_map_change().map_err(|error| error.to_string())
    }

    /// Says yes to every open question, and returns whether there was one.
    pub(super) fn answer_all(&mut self) -> Result<bool, Broken> {
        let peers = (0..self.model.peers.len()).map(|peer| (Side::Server, peer, 0));
        let ends = peers.chain((0..self.players.len()).map(|index| self.client_end(index)));
        let answers: Vec<_> = ends.filter_map(|end| Some((end, self.yes(end)?))).collect();
        answers
            .iter()
            .try_for_each(|&(end, call)| self.call_on(end, call))
            .map(|()| !answers.is_empty())
    }

    fn yes(&self, (side, index, _): EndId) -> Option<Call> {
        let can_encrypt = self.profile().handler_bits() > 0;
        if side == Side::Server {
            let login = &self.model.peers[index].connection.login;
            return match login.state {
                "JudgeHello" => Some(if login.has_token && can_encrypt {
                    Call::Encrypt
                } else {
                    Call::AcceptHello
                }),
                "JudgeLogin" => Some(Call::AcceptLogin),
                "JudgeJoin" => Some(Call::AcceptJoin),
                _ => None,
            };
        }
        let model = &self.players[index].model;
        match model
            .session
            .as_ref()
            .and_then(|session| session.connection.as_ref())
            .map(|connection| connection.login.state)
        {
            _ if model.next == Some(false) => Some(Call::Yes),
            Some("NeedKey") => Some(if can_encrypt { Call::Encrypt } else { Call::Close }),
            Some("NeedLogin") => Some(Call::Login),
            _ => matches!(model.travel, "LoadingLocal" | "FallingBack" | "Loading" | "Seamless")
                .then_some(Call::MapLoaded),
        }
    }

    pub(super) fn call(&mut self, end: End, call: Call) -> Result<(), Broken> {
        let Some(end) = self.end_of(end) else { return Ok(()) };
        (if call == Call::Yes { self.yes(end) } else { Some(call) })
            .map_or(Ok(()), |call| self.call_on(end, call))
    }

    fn call_on(&mut self, (side, index, _): EndId, call: Call) -> Result<(), Broken> {
        self.tell(|| format!("      {side} calls {call:?}"));
        if side == Side::Server {
            self.server_call(index, call)
        } else {
            self.client_call(index, call)
        }
    }

    fn server_call(&mut self, index: usize, call: Call) -> Result<(), Broken> {
        let (id, server, model) =
            (self.ids[index], &mut self.server, &mut self.model.peers[index].connection);
        let can_encrypt = model.config.profile.handler_bits() > 0 && model.login.has_token;
        let map = Some(self.maps.0).filter(|_| call == Call::AcceptLogin);
        let (result, input) = match call {
            Call::AcceptHello => (
                server.accept_hello(id),
                if server.config().require_encryption { "" } else { "accept_hello" },
            ),
            Call::Encrypt => (server.encrypt(id, Mask), if can_encrypt { "encrypt" } else { "" }),
            Call::Upgrade => (server.upgrade(id), "upgrade"),
            Call::AcceptLogin | Call::AcceptLoginBadly => (
                server.accept_login(
                    id,
                    Welcome::new(&map.map_or("a//b".into(), |map| format!("Map{map}?x")), ""),
                ),
                "accept_login",
            ),
            Call::AcceptJoin => (server.accept_join(id), "accept_join"),
            Call::Refuse => (server.refuse(id, "No."), "refuse"),
            Call::Close => {
                let was_open = model.is_open();
                model.end("Local", self.now, &mut self.taken);
                return agree(server.close(id), was_open, call);
            }
            Call::CloseAll => {
                server.close_all();
                self.model.end_all("Local", self.now, &mut self.taken);
                return Ok(());
            }
            Call::SetTimers => {
                let timers = other_timers(model.config.timers);
                return agree(
                    server.set_timers(id, timers),
                    model.set_timers(timers, self.now),
                    call,
                );
            }
            _ => return Ok(()),
        };
        let is_legal = model.input(input, self.now, &mut self.taken);
        if is_legal && input == "accept_login" {
            self.maps.1.insert(index, map);
        }
        // S8.
        let is_elsewhere = self.model.map_change == Some(true)
            || self.maps.1.get(&index) != Some(&Some(self.maps.0));
        model.expected.extend(
            (is_legal && input == "accept_join" && is_elsewhere)
                .then_some(Seen::Named("MustTravel")),
        );
        agree(result, is_legal, call)
    }

    fn client_call(&mut self, index: usize, call: Call) -> Result<(), Broken> {
        let (profile, now, taken) = (self.profile(), self.now, &mut self.taken);
        let super::Player { client, model, asked: [host, login, map, old_map], .. } =
            &mut self.players[index];
        let mut input =
            |name| model.connection().is_some_and(|connection| connection.input(name, now, taken));
        let (result, is_legal) = match call {
            Call::Encrypt => {
                (client.encrypt(*login, Mask), profile.handler_bits() > 0 && input("encrypt"))
            }
            Call::Login => (
                client.login(
                    *login,
                    ControlMessage::new(Message::Login(Login::new("?Own", &profile)), &profile),
                ),
                input("login"),
            ),
            Call::MapLoaded => (client.map_loaded(*map), model.travel("map_loaded", now, taken)),
            Call::MapFailed => {
                (client.map_failed(*map, "missing"), model.travel("map_failed", now, taken))
            }
            Call::SetTimers => {
                let timers = other_timers(client.config().common.timers);
                let is_legal =
                    model.connection().is_some_and(|model| model.set_timers(timers, now));
                (client.set_timers(timers), is_legal)
            }
            Call::OldMapLoaded => (client.map_loaded(*old_map), false),
            Call::Yes | Call::Unresolved => {
                let is_asked = model.next == Some(false);
                model.next =
                    if is_asked { (call == Call::Yes).then_some(true) } else { model.next };
                _ = is_asked
                    && call == Call::Unresolved
                    && model.travel("Connection lost", now, taken);
                (client.resolved(*host, (call == Call::Yes).then_some(Network::SERVER)), is_asked)
            }
            Call::Close => {
                client.close();
                model.travel("close", now, taken);
                return Ok(());
            }
            _ => return Ok(()),
        };
        agree(result, is_legal, call)
    }

    pub(super) fn send(&mut self, end: End, shape: Shape) -> Result<(), Broken> {
        let (Some(end), profile) = (self.end_of(end), self.profile()) else { return Ok(()) };
        let ((channel, kind), flag) =
            (channel_of(shape, &profile), |bit: u8| shape.flags >> bit & 1 == 1);
        let len = [40, 37, 0, 800, 32, 6000, 9000, 24_000, 24_001][usize::from(shape.size) % 9];
        let mut bunch = WholeBunch::opening(channel, kind, self.payload(len));
        (bunch.reliable, bunch.open, bunch.close) =
            (!flag(0), !flag(1), flag(2).then_some(CloseReason::DORMANCY));
        (bunch.paused, bunch.must_be_mapped) = (flag(6), flag(7));
        if flag(3) {
            bunch.exports = vec![Export::new(self.payload(45)), Export::new(self.payload(700))];
            bunch.exports[0].custom = profile.has_custom_exports();
        }
        if channel == ChannelIndex::CONTROL {
            bunch = WholeBunch::reliable(
                channel,
                rogue::control_payload(shape.size, &profile, end.0, true),
            );
        }

        let result = match (end, shape.size % 4 < 3) {
            ((Side::Server, peer, _), true) => {
                self.server.send_tracked(self.ids[peer], &bunch).map(Some)
            }
            ((Side::Server, peer, _), false) => {
                self.server.send(self.ids[peer], &bunch).map(|()| None)
            }
            ((_, index, _), true) => self.players[index].client.send_tracked(&bunch).map(Some),
            ((_, index, _), false) => self.players[index].client.send(&bunch).map(|()| None),
        };
        let connection = self.connection(end).filter(|connection| connection.may_send(&bunch));
        let (receipt, connection) = match (result, connection) {
            (Ok(receipt), Some(connection)) => (receipt, connection),
            (Err(_), None) => return Ok(()),
            (Err(CallError::TooLarge), Some(connection))
                if len > connection.config.limits.bunch_bytes * 8 =>
            {
                return Ok(());
            }
            (Err(CallError::Full), Some(connection)) if connection.may_be_full() => return Ok(()),
            (result, connection) => {
                return Err(format!(
                    "a send gave {result:?}, and by the rules it is {}",
                    if connection.is_some() { "legal" } else { "illegal" }
                ));
            }
        };
        let (bunch, ledger) = (connection.send(bunch)?, self.ledgers.entry(end).or_default());
        ledger.sent.extend((channel != ChannelIndex::CONTROL).then(|| bunch.clone()));
        ledger.awaited.extend(receipt.zip(Some(bunch)));
        Ok(())
    }
}
