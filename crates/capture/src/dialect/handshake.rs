//! Finding the handshake, and with it the magic header.

use std::sync::LazyLock;

use uewire_codec::bits::{Bits, Cursor, Writer};
use uewire_codec::cookie::Cookie;
use uewire_codec::handshake::{Handshake, Step, Ticket};
use uewire_codec::profile::{HandshakeFormat, Magic};
use uewire_codec::{Context, Datagram, Profile, Side};

use super::Sample;

/// Games append to a handshake packet, but not this much.
const LONGEST_HANDSHAKE: usize = 1200;

/// Each layout of a handshake packet, as changes and as a profile. H1 has the packets of H2.
static FORMATS: LazyLock<Vec<(String, Profile)>> = LazyLock::new(|| {
    let unversioned = ["h2", "h3", "h4", "v1"].map(|format| format!("handshake={format}"));
    let versioned = ["v2", "v3", "v4"].map(|format| {
        ["short", "long"].map(|header| format!("handshake={format},handshake-header={header}"))
    });
    let changes = unversioned.into_iter().chain(versioned.into_iter().flatten());
    changes
        .filter_map(|changes| {
            Profile::default().with(&changes).ok().map(|profile| (changes, profile))
        })
        .collect()
});

/// What handshake packets show beyond the fact that they decode.
#[derive(Default)]
pub(super) struct HandshakeProof {
    /// Packets with a value that is no accident: a blank ticket, an ack's -1, a cookie seen before.
    signs: u32,
    packets: u32,
    cookies: Vec<Cookie>,
    newest_version: Option<u8>,
}

impl HandshakeProof {
    /// Returns whether an engine of this dialect could have sent the packet.
    pub fn add(&mut self, packet: &Handshake<'_>, profile: &Profile) -> bool {
        let header_fits = packet.header.is_none_or(|header| {
            let is_padded = packet.padding.len() >= 64 && packet.padding.len().is_multiple_of(8);
            is_padded
                && (1..=header.version).contains(&header.min_version)
                && header.version <= 8
                && (header.version >= 3) == packet.ids.is_some()
        });
        let is_dated = |ticket: Ticket| {
            (1e-6..1e10).contains(&ticket.timestamp.seconds())
                && !ticket.cookie.0.windows(6).any(|run| run == [0; 6])
        };
        let sign = match packet.step {
            _ if !header_fits => None,
            Step::Challenge(_) | Step::Response(_) | Step::Ack(_) if packet.restart => None,
            Step::Initial(ticket) => (ticket == Ticket::blank(profile)).then_some(true),
            Step::Ack(ticket) => (ticket.timestamp.seconds() == -1.0
                && profile.handshake().has_ack())
            .then_some(true),
            Step::Challenge(ticket)
            | Step::Response(ticket)
            | Step::RestartResponse { ticket, .. } => {
                let is_echo = self.cookies.contains(&ticket.cookie);
                self.cookies.extend(is_dated(ticket).then_some(ticket.cookie));
                is_dated(ticket).then_some(is_echo && packet.header.is_some())
            }
            _ => Some(false),
        };
        self.signs += u32::from(sign == Some(true));
        self.packets += u32::from(sign.is_some());
        self.newest_version = self
            .newest_version
            .max(packet.header.filter(|_| sign.is_some()).map(|header| header.version.min(4)));
        sign.is_some()
    }

    /// A magic header, or a version that no release has, takes more than one packet to believe.
    pub fn is_convincing(&self, profile: &Profile) -> bool {
        let is_stock = profile.magic().is_none()
            && !matches!(profile.handshake(), HandshakeFormat::V1 | HandshakeFormat::V2);
        self.signs > 0 && (is_stock || self.packets > 1)
    }
}

/// A magic header and a handshake format.
#[derive(Clone, Debug)]
pub(super) struct Prefix {
    pub magic: Option<Magic>,
    format: &'static (String, Profile),
}

impl Prefix {
    pub fn has_ids(&self) -> bool {
        self.format.1.handshake().has_ids()
    }

    /// The changes that make `stock` read this handshake.
    pub fn changes(&self, stock: &Profile) -> String {
        let keeps_h1 = (stock.handshake(), self.format.1.handshake())
            == (HandshakeFormat::H1, HandshakeFormat::H2);
        format!("{},{}", magic_change(self.magic), if keeps_h1 { "" } else { &self.format.0 })
    }
}

pub(super) fn magic_change(magic: Option<Magic>) -> String {
    magic.map(|magic| format!("magic={magic}")).unwrap_or_default()
}

/// The first `width` bits, as most of the samples have them.
pub(super) fn magic_of(samples: &[Sample<'_>], width: u32) -> Option<Magic> {
    let mut heads: Vec<u64> = samples
        .iter()
        .filter_map(|sample| Some(Cursor::new(sample.bytes).uint(width)?.1))
        .collect();
    heads.sort_unstable();
    let median = *heads.get(heads.len() / 2)?;
    Magic::new(median as u32, width)
        .filter(|_| heads.iter().filter(|&&head| head == median).count() * 4 >= samples.len() * 3)
}

/// The prefixes under which the most handshake packets are no accident; none if there is no handshake.
pub(super) fn of_handshake(samples: &[Sample<'_>]) -> Vec<Prefix> {
    let mut found: Vec<(u32, Prefix)> = Vec::new();
    for width in 0..=32 {
        let magic = magic_of(samples, width);
        if width > 0 && magic.is_none() {
            break;
        }
        let short = samples.iter().filter(|sample| sample.bytes.len() <= LONGEST_HANDSHAKE);
        let bare: Vec<Vec<u8>> =
            short.filter_map(|sample| without_magic(sample.bytes, width as usize)).collect();
        for format in FORMATS.iter() {
            let mut proof = HandshakeProof::default();
            for bytes in &bare {
                // With no type field, only a server's packet is read as an ack, and a client's as initial.
                _ = [Side::Server, Side::Client].into_iter().any(|side| {
                    matches!(Datagram::decode(bytes, &Context::new(format.1, side)), Ok(Datagram::Handshake(packet)) if proof.add(&packet, &format.1))
                });
            }
            // A pair of equal datagrams with a likely time may be a challenge and its response.
            let is_pair = proof.cookies.windows(2).any(|two| two[0] == two[1]);
            if (proof.signs > 0 || is_pair)
                && proof.newest_version == format.1.handshake().version()
            {
                found.push((proof.signs, Prefix { magic, format }));
            }
        }
    }
    let most = found.iter().map(|found| found.0).max();
    found.into_iter().filter(|found| Some(found.0) == most).map(|found| found.1).collect()
}

/// The datagram less its first `width` bits, if a handshake flag could follow them.
fn without_magic(bytes: &[u8], width: usize) -> Option<Vec<u8>> {
    let bits = Bits::from_slice(bytes);
    let bits = bits
        .get(width..=bits.last_one()?)
        .filter(|bits| [0, 5].iter().any(|&flag| bits.get(flag).is_some_and(|bit| *bit)))?;
    let mut bare = Vec::with_capacity(bytes.len() + 8);
    Writer::new(&mut bare).bits(bits);
    Some(bare)
}
