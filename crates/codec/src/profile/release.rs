//! The one table that says what each engine release does.

use core::fmt;

use super::features::{
    Features, FramingLengths, HandshakeFormat, HelloFormat, LONGEST_STRING, LoginFormat,
    PacketFormat, PlayerIdFormat,
};
use crate::ChecksumForm;

/// An engine release, from 4.14 to 5.7. The default is 4.21.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Release {
    major: u8,
    minor: u8,
}

/// What a release does, off the wire, unless a game configures otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Defaults {
    /// How the network version is computed.
    pub checksum: ChecksumForm,
    /// How many reliable bunches a channel is sure to buffer, and so how many may be sent to it.
    pub reliable_buffer: u16,
    /// How many it may buffer, and so how many a peer of this release may send. It is more than
    /// `reliable_buffer` where it is not known which release raised the limit.
    pub max_reliable_buffer: u16,
    /// The rate that a client asks for, in bytes per second.
    pub client_rate: i32,
    /// The highest rate that a server grants over the internet, in bytes per second.
    pub max_rate: i32,
    /// Whether Login's URL starts with the client's own map.
    pub login_url_has_map: bool,
}

const OLDEST: (Features, Defaults) = (
    Features {
        net_version: 2,
        handshake: HandshakeFormat::H1,
        long_handshake_header: false,
        any_handshake_tail: false,
        packet: PacketFormat::P1,
        packed_channel_index: false,
        channel_names: false,
        close_reason: false,
        close_bits: None,
        custom_exports: false,
        hello: HelloFormat::Plain,
        login: LoginFormat::NoPlatform,
        player_id: PlayerIdFormat::Sized,
        wide_net_guids: false,
        max_string: 1024,
        framing: FramingLengths::NONE,
        magic: None,
        max_packet: 1024,
        reliable_bits: 10,
        handler_bits: 0,
        header_bits: 0,
        bunch_bits: 0,
        opaque: false,
    },
    Defaults {
        checksum: ChecksumForm::Chained,
        reliable_buffer: 256,
        max_reliable_buffer: 256,
        client_rate: 10_000,
        max_rate: 10_000,
        login_url_has_map: true,
    },
);

/// A release, its network version, and what else it changed since the one before.
type Row = (Release, u8, fn(&mut Features, &mut Defaults));

const fn ue(major: u8, minor: u8) -> Release {
    Release { major, minor }
}

#[rustfmt::skip]
const RELEASES: [Row; 22] = [
    (ue(4, 14),  2, |_, _| {}),
    (ue(4, 15),  2, |_, _| {}),
    (ue(4, 16),  2, |f, _| { f.handshake = HandshakeFormat::H2; f.login = LoginFormat::UrlBytes }),
    (ue(4, 17),  2, |_, _| {}),
    (ue(4, 18),  2, |f, d| { f.hello = HelloFormat::Token; d.checksum = ChecksumForm::ShortLabels }),
    (ue(4, 19),  2, |f, _| f.login = LoginFormat::UrlString),
    (ue(4, 20),  5, |f, _| { f.packed_channel_index = true; f.player_id = PlayerIdFormat::Flags }),
    (ue(4, 21),  5, |_, _| {}),
    (ue(4, 22), 10, |f, _| { f.handshake = HandshakeFormat::H3; f.packet = PacketFormat::P2;
                             f.channel_names = true; f.close_reason = true; f.max_string = LONGEST_STRING }),
    (ue(4, 23), 11, |_, _| {}),
    (ue(4, 24), 13, |_, _| {}),
    (ue(4, 25), 14, |f, d| { f.handshake = HandshakeFormat::H4; f.packet = PacketFormat::P3;
                             d.login_url_has_map = false }),
    (ue(4, 26), 16, |_, d| { d.client_rate = 100_000; d.max_rate = 100_000 }),
    (ue(4, 27), 17, |_, _| {}),
    (ue(5,  0), 23, |f, _| f.player_id = PlayerIdFormat::Accounts),
    (ue(5,  1), 30, |f, _| { f.handshake = HandshakeFormat::V3; f.hello = HelloFormat::Features }),
    (ue(5,  2), 32, |f, d| { f.handshake = HandshakeFormat::V4; f.long_handshake_header = true;
                             d.checksum = ChecksumForm::LongLabels }),
    (ue(5,  3), 32, |f, _| f.wide_net_guids = true),
    (ue(5,  4), 34, |_, d| d.max_reliable_buffer = 512),
    (ue(5,  5), 36, |f, _| f.custom_exports = true),
    (ue(5,  6), 42, |_, _| {}),
    (ue(5,  7), 43, |_, d| d.reliable_buffer = 512),
];

impl Release {
    /// The release `major.minor`, if we know it.
    pub fn new(major: u8, minor: u8) -> Option<Self> {
        Self::all().find(|&release| release == ue(major, minor))
    }

    /// Every release, oldest first.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + Clone {
        RELEASES.iter().map(|row| row.0)
    }

    /// What this release does unless configured otherwise.
    pub fn defaults(self) -> Defaults {
        self.row().1
    }

    pub(super) fn features(self) -> Features {
        self.row().0
    }

    fn row(self) -> (Features, Defaults) {
        let (mut features, mut defaults) = OLDEST;
        for &(_, net_version, change) in RELEASES.iter().take_while(|row| row.0 <= self) {
            features.net_version = net_version;
            change(&mut features, &mut defaults);
        }
        (features, defaults)
    }
}

impl Default for Release {
    fn default() -> Self {
        ue(4, 21)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
