//! Files of version 1 and 2, which are converted as they are read. Saved files rest on these lists,
//! so they never change.

use serde::Deserialize;
use serde_json::{Map, Value};
use uewire_proto::codec::message::MessageKind;
use uewire_proto::codec::{Profile, Side};

use super::content::{Content, MessageSpec};
use super::setup::{Setup, Switch};
use super::steps::{
    Ack, BunchSpec, Call, Flaw, ForgedHandshake, ForgedPacket, Fragment, Handle, HandshakeKind,
    Kind, Place, Repeats, Sending, Step, TravelKind,
};

/// The switches that turned on what is now the default, each with the one that its absence means.
const OPPOSITES: [(&str, Switch); 5] = [
    ("default_timers", Switch::ShortTimers),
    ("reorder", Switch::NoReorderBuffer),
    ("pacing", Switch::NoPacing),
    ("evict", Switch::NoEviction),
    ("drop_unauthenticated", Switch::CloseOnForgedPacket),
];

/// What held in every scenario of these versions.
const IMPLIED: &[Switch] = &[
    Switch::AcceptEncryption,
    Switch::AllowCleartext,
    Switch::ShortLinger,
    Switch::NoExpiry,
    Switch::NoLoginLimit,
];

pub(super) const TRAVELS: [(&str, TravelKind); 12] = [
    ("127.0.0.1", TravelKind::Absolute),
    ("127.0.0.1?EncryptionToken=t", TravelKind::Absolute),
    ("Home", TravelKind::Absolute),
    ("Home?listen", TravelKind::Absolute),
    ("?Again", TravelKind::Relative),
    ("Next", TravelKind::Seamless),
    ("play.example", TravelKind::Partial),
    ("a.b:port", TravelKind::Absolute),
    ("127.0.0.1", TravelKind::Seamless),
    ("steam://1.2", TravelKind::Seamless),
    ("127.0.0.1?listen", TravelKind::Partial),
    ("Next", TravelKind::Seamless),
];

const PLACES: [Place; 6] = {
    use Place::*;
    [Home, OtherPort, OtherHost, Mapped, Ipv6, FirstClientsHome]
};

/// The flaws that the numbers from 1 pick.
pub(super) const FLAWS: [Flaw; 11] = [
    Flaw::EarlierConnection,
    Flaw::OtherSecret,
    Flaw::AlteredCookie,
    Flaw::LaterTimestamp,
    Flaw::AlteredOriginal,
    Flaw::OtherSession,
    Flaw::OtherClientId,
    Flaw::FutureVersion,
    Flaw::OlderVersion,
    Flaw::TooLittlePadding,
    Flaw::LeastPadding,
];

/// The ids of the messages that version 1 knows.
const MESSAGE_IDS: [u8; 31] = [
    0, 1, 2, 3, 4, 5, 6, 9, 10, 12, 13, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29,
    30, 31, 32, 33, 34,
];

/// The item that a number picks. The number wraps.
pub(super) fn pick<T: Copy>(number: u8, items: &[T]) -> T {
    items[usize::from(number) % items.len()]
}

/// The handshake packets that a misbehaving peer picks from, for this victim.
pub(super) fn handshakes_for(victim: Side) -> [HandshakeKind; 7] {
    use HandshakeKind::*;
    match victim {
        Side::Server => [
            Response,
            Response,
            Response,
            Initial,
            RestartInitial,
            RestartResponse,
            RestartResponse,
        ],
        Side::Client => {
            [Challenge, Challenge, Ack, Ack, RestartRequest, RestartRequest, VersionUpgrade]
        }
    }
}

/// Reads a setup of version 1 or 2, in which a protection was off unless a switch turned it on.
pub(super) fn setup(line: &str) -> serde_json::Result<Setup> {
    let mut fields: Map<String, Value> = serde_json::from_str(line)?;
    let mut added = IMPLIED.to_vec();
    if let Value::Array(names) = fields.entry("switches").or_insert(Value::Array(Vec::new())) {
        if names.iter().any(|name| name == "evict") {
            added.push(Switch::QuickEviction);
        }
        for (old, opposite) in OPPOSITES {
            added.extend(names.iter().all(|name| name != old).then_some(opposite));
            names.retain(|name| name != old);
        }
    }
    let mut setup: Setup = serde_json::from_value(fields.into())?;
    setup.switches.extend(added);
    Ok(setup)
}

pub(super) fn step_of_version_1(line: &str, profile: &Profile) -> serde_json::Result<Step> {
    serde_json::from_str::<Step1>(line).map(|step| step.convert(profile))
}

/// Version 2 has the steps of today, and may quote one of version 1.
pub(super) fn step_of_version_2(line: &str, profile: &Profile) -> serde_json::Result<Step> {
    #[derive(Deserialize)]
    #[serde(tag = "step", rename_all = "snake_case", deny_unknown_fields)]
    enum Quoted {
        Version1 { is: Step1 },
    }
    let quoted = serde_json::from_str(line).map(|Quoted::Version1 { is }| is.convert(profile));
    quoted.or_else(|_| serde_json::from_str(line))
}

/// A side, and the number of a client.
type End = (Side, u8);

/// A step as version 1 spells it.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step1 {
    Deliver(u8),
    Flush(u8),
    Drop(u8),
    Repeat(u8),
    Swap(u8),
    Corrupt(u8, u16),
    Wait(u32),
    Run(u8),
    Move(u8, u8),
    Call(End, Call),
    Send(End, Shape, u16),
    Travel(u8, u8),
    Hold(u8, bool, bool),
    Accepting(bool),
    MapChange(bool),
    Answer(bool),
    Forge(End, Shape, i8, i8, u8),
    Greet(End, u8, u8, u8),
}

impl Step1 {
    fn convert(self, profile: &Profile) -> Step {
        match self {
            Self::Deliver(datagram) => Step::Deliver { datagram },
            Self::Flush(more_rounds) => Step::Flush { more_rounds },
            Self::Drop(datagram) => Step::Drop { datagram },
            Self::Repeat(earlier_datagram) => Step::Duplicate { earlier_datagram },
            Self::Swap(datagram) => Step::Swap { datagram },
            Self::Corrupt(datagram, bit) => Step::Corrupt { datagram, bit },
            Self::Wait(milliseconds) => Step::Wait { milliseconds },
            Self::Run(seconds) => Step::Run { seconds },
            Self::Move(client, place) => Step::Move { client, to: pick(place, &PLACES) },
            Self::Call((by, client), call) => Step::Call { by, client, call, handle: Handle::Live },
            Self::Send(end, shape, more) => Step::Send(sending(end, shape, more)),
            Self::Travel(client, choice) => {
                let (url, how) = pick(choice, &TRAVELS);
                Step::Travel { client, url: url.into(), how }
            }
            Self::Hold(client, load, completion) => Step::Hold { client, load, completion },
            Self::Accepting(accepting) => Step::SetAccepting { accepting },
            Self::MapChange(seamless) => Step::MapChange { seamless },
            Self::Answer(answering) => Step::SetAnswering { answering },
            Self::Forge(end, shape, packet, reliable, more) => {
                Step::ForgePacket(forged_packet(end, shape, (packet, reliable), more, profile))
            }
            Self::Greet((side, client), step, cookie_age, flaw) => {
                Step::ForgeHandshake(ForgedHandshake {
                    to: side.into(),
                    client,
                    packet: pick(step, &handshakes_for(side)),
                    cookie_age,
                    flaw: FLAWS.get(usize::from(flaw.wrapping_sub(1))).copied(),
                    more: 0,
                })
            }
        }
    }
}

/// A bunch by a few numbers.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Shape {
    /// Picks the channel; 0 is an actor's.
    channel: u8,
    /// From the lowest bit: unreliable, does not open, closes, has exports, has the wrong kind;
    /// and when forged: is a fragment, is not the first, is the last.
    flags: u8,
    /// Picks the length, or on the control channel the message.
    size: u8,
}

impl Shape {
    fn flag(self, bit: u8) -> bool {
        self.flags >> bit & 1 == 1
    }

    /// The bunch, if it is this long.
    fn bunch(self, bits: u32) -> BunchSpec {
        use Kind::*;
        let channel = pick(self.channel, &[3, 3, 3, 1, 2, 4, 300, 0]);
        let usual = pick(self.channel, &[Actor, Actor, Actor, Voice, Other, Actor, Actor, Control]);
        let wrong = if usual == Other { Control } else { Other };
        BunchSpec {
            channel,
            kind: if self.flag(4) { wrong } else { usual },
            unreliable: self.flag(0),
            open: !self.flag(1),
            close: self.flag(2),
            exports: self.flag(3),
            content: Content::Bits(bits),
            ..BunchSpec::default()
        }
    }
}

fn control_bunch(content: Content) -> BunchSpec {
    BunchSpec { channel: 0, kind: Kind::Control, content, ..BunchSpec::default() }
}

fn sending((side, client): End, shape: Shape, more: u16) -> Sending {
    let bits = pick(shape.size, &[40, 37, 0, 800, 32, 6000, 9000, 24_000, 24_001]);
    let bunch = match shape.bunch(bits) {
        BunchSpec { channel: 0, .. } => control_bunch(control_content(shape.size, true)),
        bunch => BunchSpec { paused: shape.flag(6), must_be_mapped: shape.flag(7), ..bunch },
    };
    Sending {
        from: side.into(),
        client,
        bunch,
        tracked: shape.size % 4 < 3,
        repeat: Repeats { more: more.min(1000), reopen: more > 0, more_channels: 0 },
        ..Sending::default()
    }
}

fn forged_packet(
    (side, client): End,
    shape: Shape,
    (skip_packets, skip_bunches): (i8, i8),
    more: u8,
    profile: &Profile,
) -> ForgedPacket {
    let full_packet = (profile.max_packet() as u32 - 80) * 8;
    let mut bunch = shape.bunch(pick(shape.size, &[40, 37, 0, 800, full_packet]));
    if bunch.channel == 0 {
        bunch.content = control_content(shape.size, false);
    }
    let plain = ForgedPacket {
        to: side.into(),
        client,
        bunch: control_bunch(bunch.content.clone()),
        ack: if shape.channel < 128 { Ack::Newest } else { Ack::Same },
        repeat: Repeats { more: more.into(), reopen: more > 0, more_channels: 0 },
        ..ForgedPacket::default()
    };
    // A message that no packet holds goes in well-formed fragments.
    if matches!(&bunch.content, Content::Message(message) if message.more_options > 0) {
        return plain;
    }
    let (ack, skip_packets) = match skip_packets {
        i8::MAX => (Ack::Unsent, 0),
        i8::MIN => (Ack::Stale, 0),
        skipped => (plain.ack, skipped.into()),
    };
    let fragment = Fragment {
        first: !shape.flag(6),
        last: shape.flag(7),
        ends_custom_exports: shape.size > 220,
        mixed_flags: false,
    };
    ForgedPacket {
        bunch,
        fragment: shape.flag(5).then_some(fragment),
        skip_packets,
        skip_bunches: skip_bunches.into(),
        ack,
        lost_mask: if shape.size.is_multiple_of(3) { 0x5555_5555 } else { 0 },
        clear: shape.size % 8 == 2,
        ..plain
    }
}

/// Mostly one of the login's messages. With `is_tame` it is mostly one that ends nothing.
fn control_content(choice: u8, is_tame: bool) -> Content {
    use MessageKind::*;
    let message = MessageSpec::new;
    let hex = |digits: &str| Content::Hex(digits.into());
    Content::Message(match choice % 20 {
        _ if is_tame && choice < 192 => message(GameSpecific, choice.into(), "hi"),
        0 => message(Join, 0, ""),
        1 => message(Hello, 1, ""),
        2 if is_tame || choice < 220 => message(Login, 0, "?Name=Eve"),
        2 => MessageSpec { more_options: 1025, ..message(Login, 0, "") },
        3 => message(Netspeed, pick(choice / 20, &[0, 5000, i32::MAX]), ""),
        4 => message(Challenge, 0, "0"),
        5 => message(Welcome, 0, "Map0"),
        6 => message(Hello, 2, ""),
        7 => MessageSpec { big_endian: true, ..message(Hello, 1, "") },
        8 => message(Hello, 1, "t"),
        9 => message(EncryptionAck, 0, ""),
        10 => return hex("63"),
        11 => message(Failure, 0, "No.\x1b[2J"),
        12 => return hex(if choice < 128 { "091101" } else { "041101" }),
        13 => return hex("04000000000909"),
        other => {
            let id = pick(choice / 20 * 6 + other, &MESSAGE_IDS);
            message(MessageKind::from_id(id).unwrap_or(Join), 0, "")
        }
    })
}
