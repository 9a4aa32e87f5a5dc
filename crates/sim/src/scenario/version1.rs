//! What the numbers in version 1's steps mean. Saved files rest on this, so it never changes.

use uewire_proto::codec::message::MessageKind;
use uewire_proto::codec::{Profile, Side};

use super::content::MessageSpec;
use super::steps::{Ack, BunchSpec, Flaw, Fragment, Greeting, How, Kind, Place, Repeats};
use super::{
    Browse, Content, End, ForgedHandshake, ForgedPacket, Relocation, Scenario, Sending, Shape,
    Step, Text,
};

pub(super) const TRAVELS: [(&str, How); 12] = [
    ("127.0.0.1", How::Absolute),
    ("127.0.0.1?EncryptionToken=t", How::Absolute),
    ("Home", How::Absolute),
    ("Home?listen", How::Absolute),
    ("?Again", How::Relative),
    ("Next", How::Seamless),
    ("play.example", How::Partial),
    ("a.b:port", How::Absolute),
    ("127.0.0.1", How::Seamless),
    ("steam://1.2", How::Seamless),
    ("127.0.0.1?listen", How::Partial),
    ("Next", How::Seamless),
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

impl Scenario {
    /// The same scenario, with each step that picks from a list replaced by one that names its fields.
    pub fn upgraded(&self) -> Self {
        let steps = self.steps.iter().map(|step| step.upgraded(&self.setup.profile));
        Self { setup: self.setup.clone(), steps: steps.collect() }
    }
}

impl Step {
    #[doc(hidden)]
    pub fn upgraded(self, profile: &Profile) -> Self {
        match self {
            Self::Move(client, place) => {
                Self::Relocate(Relocation { client, to: pick(place, &PLACES) })
            }
            Self::Travel(client, choice) => {
                let (url, how) = pick(choice, &TRAVELS);
                Self::Browse(Browse { client, url: Text::new(url), how })
            }
            Self::Send(end, shape, more) => Self::SendBunch(sending(end, shape, more)),
            Self::Forge(end, shape, packet, reliable, more) => {
                Self::ForgePacket(forged_packet(end, shape, (packet, reliable), more, profile))
            }
            Self::Greet(End(side, client), step, cookie_age, flaw) => {
                use Greeting::*;
                let packets = match side {
                    Side::Server => [
                        Response,
                        Response,
                        Response,
                        Initial,
                        RestartInitial,
                        RestartResponse,
                        RestartResponse,
                    ],
                    Side::Client => [
                        Challenge,
                        Challenge,
                        Ack,
                        Ack,
                        RestartRequest,
                        RestartRequest,
                        VersionUpgrade,
                    ],
                };
                Self::ForgeHandshake(ForgedHandshake {
                    to: side.into(),
                    client,
                    packet: pick(step, &packets),
                    cookie_age,
                    flaw: flaw
                        .checked_sub(1)
                        .and_then(|index| FLAWS.get(usize::from(index)).copied()),
                    more: 0,
                })
            }
            other => other,
        }
    }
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

fn sending(End(side, client): End, shape: Shape, more: u16) -> Sending {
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
        persist: false,
    }
}

fn forged_packet(
    End(side, client): End,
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
        bunch: control_bunch(bunch.content),
        ack: if shape.channel < 128 { Ack::Newest } else { Ack::Same },
        repeat: Repeats { more: more.into(), reopen: more > 0, more_channels: 0 },
        ..ForgedPacket::default()
    };
    // A message that no packet holds goes in well-formed fragments.
    if matches!(bunch.content, Content::Message(message) if message.more_options > 0) {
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
    let hex = |digits: &str| Content::Hex(Text::new(digits));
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
