//! Drawing the steps of a generated scenario.

use uewire_proto::codec::Side;
use uewire_proto::codec::message::MessageKind;

use super::content::{self, Content, MessageSpec};
use super::dice::Dice;
use super::game::{self, GameStep};
use super::migrate::{FLAWS, TRAVELS, handshakes_for};
use super::steps::{
    self, Ack, BunchSpec, Call, ForgedHandshake, ForgedPacket, Fragment, Handle, Lossy, Party,
    Pause, Place, Repeats, Sending, Step, TravelKind,
};

/// Which part of the protocol the steps of a scenario dwell on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Focus {
    /// The handshake, with real cookies in the wrong hands, places and times.
    Listener,
    /// The server, against a misbehaving client.
    Server,
    /// The client, against a misbehaving server.
    Client,
    /// Bunches on a joined connection.
    Channel,
    /// Travel.
    Travel,
    /// Honest ends on a bad network.
    Pair,
    /// A game with RPCs, possession and orders to travel.
    Player,
    /// A game with properties, and actors that come into sight and leave it.
    Replication,
}

impl Focus {
    /// Every focus that is not a game. Their scenarios can be played against any endpoint.
    pub const ALL: &[Self] =
        &[Self::Listener, Self::Server, Self::Client, Self::Channel, Self::Travel, Self::Pair];

    /// Whether its scenarios need the player layer.
    pub const fn is_game(self) -> bool {
        matches!(self, Self::Player | Self::Replication)
    }

    /// The kinds of step that it draws from, each with its weight.
    #[rustfmt::skip]
    fn menu(self) -> &'static [(Kind, u8)] {
        use Kind::*;
        match self {
            Self::Listener => &[
                (Deliver, 3), (Flush, 2), (Drop, 1), (Duplicate, 3), (Swap, 1), (Wait, 3), (Run, 2),
                (Move, 3), (ForgeHandshake, 6), (Call, 2), (Travel, 1), (SetAccepting, 1),
                (MapChange, 1), (Corrupt, 1), (Pause, 1),
            ],
            Self::Server => &[
                (Deliver, 2), (Flush, 2), (Drop, 1), (Duplicate, 1), (Wait, 1), (Run, 1),
                (ForgePacket, 9), (Call, 4), (Send, 2), (SetAnswering, 1), (MapChange, 1),
                (ForgeHandshake, 1), (Corrupt, 1), (Pause, 1),
            ],
            Self::Client => &[
                (Deliver, 2), (Flush, 2), (Drop, 1), (Duplicate, 1), (Wait, 1), (Run, 1),
                (ForgePacket, 9), (Call, 4), (Send, 2), (Travel, 1), (Hold, 1), (SetAnswering, 1),
                (ForgeHandshake, 2), (Corrupt, 1), (Pause, 1),
            ],
            Self::Channel => &[
                (Deliver, 4), (Flush, 6), (Drop, 8), (Duplicate, 2), (Swap, 5), (Wait, 3), (Run, 1),
                (Send, 16), (ForgePacket, 5), (Call, 1), (Pause, 2),
            ],
            Self::Travel => &[
                (Deliver, 1), (Flush, 3), (Drop, 1), (Wait, 1), (Run, 1), (Travel, 5), (Call, 5),
                (Hold, 2), (SetAnswering, 2), (MapChange, 1), (Pause, 1),
            ],
            Self::Pair => &[
                (Deliver, 3), (Flush, 3), (Drop, 3), (Duplicate, 2), (Swap, 2), (Wait, 2), (Run, 2),
                (Move, 1), (Call, 2), (Send, 4), (Travel, 1), (Hold, 1), (SetAnswering, 1),
                (MapChange, 1), (SetAccepting, 1), (Pause, 1),
            ],
            Self::Player => &[
                (Game, 84), (Lossy, 22), (Flush, 6), (Deliver, 2), (Drop, 3), (Swap, 1), (Duplicate, 1),
                (Call, 4), (Travel, 2), (Pause, 4), (MapChange, 1), (SetAnswering, 1), (Hold, 1),
            ],
            Self::Replication => &[
                (Game, 84), (Lossy, 30), (Flush, 3), (Deliver, 2), (Drop, 3), (Swap, 1), (Duplicate, 1),
                (Call, 1), (Travel, 1), (Pause, 2),
            ],
        }
    }
}

/// A kind of step.
#[derive(Clone, Copy, Debug)]
enum Kind {
    Deliver,
    Flush,
    Drop,
    Duplicate,
    Swap,
    Corrupt,
    Wait,
    Run,
    Move,
    Call,
    Send,
    Travel,
    Hold,
    SetAccepting,
    MapChange,
    SetAnswering,
    ForgePacket,
    ForgeHandshake,
    Pause,
    Lossy,
    Game,
}

/// How much the steps of a scenario repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scale {
    Small,
    /// Hundreds of channels or packets.
    Large,
    /// Thousands of packets, and the default limits on memory.
    Huge,
}

#[rustfmt::skip]
const SERVER_CALLS: &[Call] = {
    use Call::*;
    &[Yes, Yes, Yes, Close, Encrypt, AcceptHello, Upgrade, AcceptLogin, AcceptLoginBadly, AcceptJoin,
      Refuse, Yes, SetTimers, CloseAll, PaceSlowly, PaceQuickly, StopPacing, AcceptHello, SendMessage,
      AcceptLoginWithExtraField, SetMap, BeginMapChange, FinishMapChange, Inspect, AcceptBeacon]
};

#[rustfmt::skip]
const CLIENT_CALLS: &[Call] = {
    use Call::*;
    &[Yes, Yes, Yes, Close, Encrypt, Login, MapLoaded, MapFailed, MapFailed, OldMapLoaded, Unresolved,
      SetTimers, PaceSlowly, PaceQuickly, StopPacing, Connect, SendMessage, Yes]
};

/// The messages that a login turns on. The others are drawn less often.
const LOGIN_MESSAGES: &[MessageKind] = {
    use MessageKind::*;
    &[
        Join,
        Hello,
        Hello,
        Login,
        Login,
        Netspeed,
        Netspeed,
        Challenge,
        Welcome,
        EncryptionAck,
        CloseReason,
    ]
};

/// Milliseconds on either side of each timer.
const WAITS: &[u32] =
    &[1, 30, 100, 200, 900, 1000, 1100, 2000, 5001, 10_001, 15_000, 21_000, 39_000, 41_000];

pub(super) struct StepDrawer {
    focus: Focus,
    scale: Scale,
    /// How many more small bunches the steps may repeat. A kilobyte counts as ten.
    budget: u32,
}

impl StepDrawer {
    pub fn new(focus: Focus, scale: Scale) -> Self {
        let budget = match scale {
            Scale::Small => 100,
            Scale::Large => 1200,
            Scale::Huge => 50_000,
        };
        Self { focus, scale, budget }
    }

    fn kind(&self, dice: &mut Dice<'_>) -> Kind {
        let menu = self.focus.menu();
        let mut choice = dice.byte() % menu.iter().map(|(_, weight)| weight).sum::<u8>();
        for &(kind, weight) in menu {
            match choice.checked_sub(weight) {
                Some(rest) => choice = rest,
                None => return kind,
            }
        }
        Kind::Deliver
    }

    pub fn step(&mut self, dice: &mut Dice<'_>) -> Step {
        let kind = self.kind(dice);
        let choice = dice.byte();
        let client = [0, 0, 0, 0, 0, 1, 1, 2][usize::from(choice % 8)];
        let party = if choice & 8 == 0 { Party::Server } else { Party::Client };
        let victim = match self.focus {
            Focus::Server => Party::Server,
            Focus::Client => Party::Client,
            Focus::Listener if choice < 192 => Party::Server,
            _ => party,
        };
        match kind {
            Kind::Deliver => Step::Deliver { datagram: dice.pick(&[0, 0, 1, choice]) },
            Kind::Flush => Step::Flush { more_rounds: choice % 4 },
            Kind::Drop => Step::Drop { datagram: dice.pick(&[0, 0, 1, choice]) },
            Kind::Duplicate => Step::Duplicate { earlier_datagram: choice },
            Kind::Swap => Step::Swap { datagram: dice.pick(&[0, 1, choice]) },
            Kind::Corrupt => Step::Corrupt { datagram: choice % 4, bit: dice.word() % 1024 },
            Kind::Wait if dice.one_in(8) => Step::Wait { milliseconds: dice.word().into() },
            // Long waits end a joined connection, and with it what a channel can show.
            Kind::Wait if self.focus == Focus::Channel => {
                Step::Wait { milliseconds: dice.pick(&WAITS[..9]) }
            }
            Kind::Wait => Step::Wait { milliseconds: dice.pick(WAITS) },
            Kind::Run => Step::Run { seconds: dice.pick(&[1, 2, 3, 11]) },
            Kind::Move => {
                use Place::*;
                let places =
                    [Home, OtherPort, OtherHost, Mapped, Ipv6, FirstClientsHome, Scope1, Scope2];
                Step::Move { client, to: dice.pick(&places) }
            }
            Kind::Call => {
                let calls = if party == Party::Server { SERVER_CALLS } else { CLIENT_CALLS };
                Step::Call {
                    by: party.into(),
                    client,
                    call: dice.pick(calls),
                    handle: handle(5, dice),
                }
            }
            Kind::Send => Step::Send(self.sending(party, client, dice)),
            Kind::Travel if self.focus.is_game() => {
                let (url, how) = game::destination(dice);
                Step::Travel { client, url, how }
            }
            Kind::Travel => travel(client, dice),
            Kind::Game if self.focus == Focus::Player => {
                Step::Game(GameStep::draw(game::PLAYER_CALLS, client, dice))
            }
            Kind::Game => Step::Game(GameStep::draw(game::REPLICATION_CALLS, client, dice)),
            Kind::Lossy => Step::Lossy(Lossy {
                rounds: dice.pick(&[1, 1, 2, 3, 6]),
                milliseconds: dice.pick(&[1, 10, 30, 70, 210]),
                lost: dice.pick(&[0, 0, 20, 40, 100]),
                late: dice.pick(&[0, 0, 30, 60]),
                seed: choice,
            }),
            Kind::Hold => Step::Hold { client, load: dice.one_in(2), completion: dice.one_in(2) },
            Kind::SetAccepting => Step::SetAccepting { accepting: !dice.one_in(3) },
            Kind::MapChange => Step::MapChange { seamless: !dice.one_in(2) },
            Kind::SetAnswering => Step::SetAnswering { answering: !dice.one_in(2) },
            Kind::ForgePacket => Step::ForgePacket(self.forged_packet(victim, client, dice)),
            Kind::ForgeHandshake => {
                Step::ForgeHandshake(self.forged_handshake(victim, client, dice))
            }
            Kind::Pause => {
                let (events, datagrams) = dice.pick(&[(true, false), (false, true), (true, true)]);
                let steps = dice.pick(&[1, 2, 4, 8]);
                Step::Pause(Pause { events, datagrams, steps, outlasts_calls: !dice.one_in(3) })
            }
        }
    }

    /// Appends several steps of a game, since each does little.
    pub fn game_steps(&mut self, dice: &mut Dice<'_>, steps: &mut Vec<Step>) {
        for _ in 0..3 {
            let step = self.step(dice);
            let sequel = game::sequel(&step, dice);
            steps.extend([step].into_iter().chain(sequel));
        }
    }

    /// How often a bunch of this many bits is repeated, within what is left of the budget.
    fn repeats(&mut self, bits: u32, dice: &mut Dice<'_>) -> Repeats {
        let few = [
            (0, 0),
            (0, 0),
            (0, 0),
            (0, 0),
            (0, 0),
            (1, 0),
            (1, 0),
            (2, 0),
            (7, 0),
            (20, 0),
            (0, 4),
        ];
        let (more, more_channels) = match self.scale {
            Scale::Large if dice.one_in(3) => dice.pick(&[
                (70, 0),
                (254, 0),
                (300, 0),
                (600, 0),
                (0, 300),
                (1, 260),
                (40, 25),
                (100, 10),
            ]),
            Scale::Huge if dice.one_in(3) => dice.pick(&[
                (1100, 0),
                (4200, 0),
                (8300, 0),
                (0, 1100),
                (100, 100),
                (253, 80),
                (253, 20),
            ]),
            _ => dice.pick(&few),
        };
        let cost = (u32::from(more + 1) * u32::from(more_channels + 1) - 1) * (1 + bits / 800);
        let Some(left) = self.budget.checked_sub(cost) else { return Repeats::default() };
        self.budget = left;
        Repeats { more, reopen: more > 0 && dice.one_in(8), more_channels }
    }

    fn bits(&self, dice: &mut Dice<'_>) -> u32 {
        match dice.byte() % 16 {
            0..=9 => dice.pick(&[40, 37, 0, 0, 800, 32]),
            10 | 11 => u32::from(dice.word() % 1024),
            // These are near the sizes of packets, and at the limits on a bunch.
            12 | 13 => u32::from(dice.word() % 10_000),
            _ if self.scale == Scale::Small => dice.pick(&[6000, 9000, 24_000, 24_001]),
            _ => dice.pick(&[8000, 24_000, 65_536 * 8, 65_536 * 8 + 1]),
        }
    }

    /// A bunch on a channel other than the control channel, mostly one that `sender` may use.
    fn bunch(&self, sender: Party, dice: &mut Dice<'_>) -> BunchSpec {
        use steps::Kind::*;
        let channel = match dice.byte() % 16 {
            0..=12 if sender == Party::Client => dice.pick(&[2, 2, 1, 3, 5]),
            0..=12 => dice.pick(&[3, 3, 3, 1, 2, 4, 5]),
            // These share their low bits with the usual ones, or are at a limit.
            13 | 14 => dice.pick(&[259, 258, 300, 1027, 7, 8, 256, 32_766, 32_767]),
            _ => 1 + dice.word() % 1200,
        };
        let usual = match channel {
            1 => Voice,
            5 => Custom,
            3 | 4 => Actor,
            2 => Other,
            _ if sender == Party::Server => Actor,
            _ => Other,
        };
        let flags = dice.byte() & dice.pick(&[0, 0x03, 0x07, 0x07, 0x0f, 0x3f]);
        let flag = |bit: u8| flags >> bit & 1 == 1;
        BunchSpec {
            channel,
            kind: if dice.one_in(20) {
                dice.pick(&[Actor, Voice, Control, Other, Custom])
            } else {
                usual
            },
            open: !flag(0),
            unreliable: flag(1),
            close: flag(2),
            exports: flag(3),
            paused: flag(4),
            must_be_mapped: flag(5),
            content: Content::Bits(self.bits(dice)),
        }
    }

    fn sending(&mut self, from: Party, client: u8, dice: &mut Dice<'_>) -> Sending {
        let bunch = if dice.one_in(8) {
            // Most messages would end the connection, and this one passes at any stage.
            let tame = MessageSpec::new(MessageKind::GameSpecific, dice.number(), &dice.text());
            let content =
                if dice.one_in(4) { control_content(dice) } else { Content::Message(tame) };
            control_bunch(content, dice)
        } else {
            self.bunch(from, dice)
        };
        let repeat = self.repeats(bits_of(&bunch), dice);
        let (tracked, persist) = (!dice.one_in(4), dice.one_in(3));
        Sending { from, client, bunch, tracked, repeat, persist, handle: handle(24, dice) }
    }

    fn forged_packet(&mut self, to: Party, client: u8, dice: &mut Dice<'_>) -> ForgedPacket {
        let is_control = dice.one_in(if self.focus == Focus::Channel { 8 } else { 2 });
        let bunch = if is_control {
            control_bunch(control_content(dice), dice)
        } else {
            self.bunch(Side::from(to).peer().into(), dice)
        };
        let fragment = dice.one_in(if is_control { 12 } else { 3 }).then(|| Fragment {
            first: !dice.one_in(3),
            last: dice.one_in(2),
            ends_custom_exports: dice.one_in(8),
            mixed_flags: dice.one_in(2),
        });
        // A forged bunch is cut to what a packet holds.
        let mut repeat = self.repeats(bits_of(&bunch).min(4000), dice);
        // Most fragments that are both first and last are made into a run, which reassembles.
        if fragment.is_some_and(|it| it.first && it.last) && repeat.more == 0 {
            repeat.more = dice.pick(&[0, 1, 1, 2]);
        }
        // A sweep over many channels shows most if nothing in it ends the connection early.
        if repeat.more > 20 && repeat.more_channels > 0 && !is_control && !dice.one_in(3) {
            let bunch = BunchSpec { open: true, unreliable: false, ..bunch };
            let skip_bunches = dice.pick(&[1, 1, 0]);
            let fill_gap = !dice.one_in(4);
            let plain =
                ForgedPacket { to, client, bunch, repeat, packed: true, ..Default::default() };
            return ForgedPacket { skip_bunches, fill_gap, ..plain };
        }
        let is_flood = repeat.more > 20;
        let has_gap = dice.one_in(if is_flood { 2 } else { 5 });
        let skip_bunches = if has_gap { dice.pick(&[1, 1, 1, 1, 2, -1, 5, 511, 512]) } else { 0 };
        ForgedPacket {
            to,
            client,
            bunch,
            fragment,
            skip_packets: if dice.one_in(5) {
                dice.pick(&[1, -1, 2, 40, 255, 300, 8190, 8191])
            } else {
                0
            },
            skip_bunches,
            fill_gap: (1..=5).contains(&skip_bunches) && dice.one_in(2),
            ack: if dice.one_in(3) {
                dice.pick(&[Ack::Same, Ack::Same, Ack::Same, Ack::Stale, Ack::Unsent])
            } else {
                Ack::Newest
            },
            lost_mask: if dice.one_in(3) { dice.number().cast_unsigned() } else { 0 },
            clear: dice.one_in(4),
            repeat,
            packed: dice.one_in(2) || repeat.more_channels >= 20,
        }
    }

    fn forged_handshake(&mut self, to: Party, client: u8, dice: &mut Dice<'_>) -> ForgedHandshake {
        let usual_victim = if dice.one_in(24) { Side::from(to).peer() } else { to.into() };
        ForgedHandshake {
            to,
            client,
            packet: dice.pick(&handshakes_for(usual_victim)),
            cookie_age: dice.pick(&[0, 0, 1, 2, 3]),
            flaw: dice.one_in(3).then(|| dice.pick(&FLAWS)),
            more: self.repeats(0, dice).more.min(600),
        }
    }
}

fn bits_of(bunch: &BunchSpec) -> u32 {
    match &bunch.content {
        Content::Bits(bits) => *bits,
        Content::Hex(_) => 800,
        Content::Message(message) => 800 + 64 * u32::from(message.more_options),
    }
}

fn control_bunch(content: Content, dice: &mut Dice<'_>) -> BunchSpec {
    let flags = if dice.one_in(5) { dice.byte() } else { 0 };
    let flag = |bit: u8| flags >> bit & 1 == 1;
    BunchSpec {
        channel: 0,
        kind: if flag(0) && flag(1) && flag(2) { steps::Kind::Actor } else { steps::Kind::Control },
        unreliable: flag(3) && flag(4),
        open: flag(5),
        close: flag(6),
        content,
        ..BunchSpec::default()
    }
}

fn control_content(dice: &mut Dice<'_>) -> Content {
    if dice.one_in(10) {
        // An unknown id, messages with bits left over, a cut message, many Joins, and any bytes.
        let any = format!("{:02x}{:04x}", dice.byte() % 40, dice.word());
        let joins = "09".repeat(23);
        return Content::Hex(
            dice.pick(&["63", "091101", "04000000000909", "041101", &joins, &any]).into(),
        );
    }
    let kind = |dice: &mut Dice<'_>| {
        let kinds = if dice.one_in(3) { MessageKind::ALL } else { LOGIN_MESSAGES };
        dice.pick(kinds)
    };
    let mut message = MessageSpec::new(kind(dice), dice.number(), &dice.text());
    match message.kind.0 {
        // A Hello of our own build and with no token gets further than any other.
        MessageKind::Hello if !dice.one_in(3) => {
            message = MessageSpec::new(MessageKind::Hello, 1, dice.pick(&["", "", "t"]));
            message.big_endian = dice.one_in(8);
            message.features = if dice.one_in(8) { dice.word() } else { 0 };
        }
        MessageKind::Upgrade => message.features = dice.word(),
        MessageKind::Login if dice.one_in(6) => message.more_options = dice.pick(&[1025, 1023]),
        _ => {}
    }
    message.then = dice.one_in(8).then(|| content::Kind(kind(dice)));
    Content::Message(message)
}

fn travel(client: u8, dice: &mut Dice<'_>) -> Step {
    use TravelKind::*;
    let (url, how) = dice.pick(&TRAVELS);
    if dice.one_in(4) {
        let how = dice.pick(&[Absolute, Partial, Relative, Seamless]);
        return Step::Travel { client, url: dice.pick(&["", url]).to_owned() + &dice.text(), how };
    }
    Step::Travel { client, url: url.into(), how }
}

/// A handle that is live, but for once in `times`.
fn handle(times: u8, dice: &mut Dice<'_>) -> Handle {
    if dice.one_in(times) { dice.pick(&[Handle::Ended, Handle::Foreign]) } else { Handle::Live }
}
