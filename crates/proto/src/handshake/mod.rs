//! The two ends of the stateless handshake. See `spec/handshake.md`.

mod client;
mod listener;
mod secrets;

pub use client::{HandshakeClient, HandshakeEvent, HandshakeState};
pub use listener::{Answer, Listener, Verified};

use uewire_codec::handshake::{Handshake, Step, VersionHeader};
use uewire_codec::{Ids, Profile};

use crate::rng::draw;
use crate::{Config, SeededRng};

const LEAST_PADDING: usize = 8;
const MOST_PADDING: usize = 16;
/// The size of a restart response of version 0, by which a receiver would take it for one.
const UNVERSIONED_RESTART_BITS: usize = 387;

/// A handshake packet to be sent. It holds its padding, so making one allocates nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Outgoing {
    ids: Option<Ids>,
    restart: bool,
    header: Option<VersionHeader>,
    step: Step,
    padding: [u8; MOST_PADDING],
    padding_len: u8,
}

impl Outgoing {
    /// The packet, ready to be encoded.
    #[inline(always)]
    pub fn packet(&self) -> Handshake<'_> {
        let mut packet = Handshake::new(self.step);
        (packet.ids, packet.restart, packet.header) = (self.ids, self.restart, self.header);
        packet.padding = self.padding[..self.padding_len.into()].into();
        packet
    }

    /// When its cookie was issued, if it has one.
    #[inline]
    pub(crate) fn timestamp(&self) -> Option<f64> {
        self.step.ticket().map(|ticket| ticket.timestamp.seconds())
    }

    /// A packet of `version`, with no padding yet.
    #[inline(always)]
    fn new(
        step: Step,
        ids: Option<Ids>,
        version: Option<u8>,
        send_count: u8,
        config: &Config,
    ) -> Self {
        let header = version.zip(versions(&config.profile)).map(|(version, (oldest, _))| {
            let mut header = VersionHeader::new(
                oldest,
                version,
                config.network_version,
                config.features,
                &config.profile,
            );
            header.send_count = send_count;
            header
        });
        let restart = matches!(step, Step::RestartRequest | Step::RestartResponse { .. });
        Self { ids, restart, header, step, padding: [0; MOST_PADDING], padding_len: 0 }
    }

    /// H10: pads a versioned packet with a random number of bytes, `most` at most.
    #[inline(always)]
    fn padded(mut self, most: usize, rng: &mut SeededRng) -> Self {
        let Some(header) = self.header else { return self };
        let mut len = (MOST_PADDING - rng.next_u64() as usize % 8).min(most).max(LEAST_PADDING);
        let header_bits =
            34 + header.network_version.map_or(0, |_| 32) + header.features.map_or(0, |_| 16);
        let has_one_ticket =
            self.step.ticket().is_some() && !matches!(self.step, Step::RestartResponse { .. });
        if self.ids.is_none()
            && has_one_ticket
            && header_bits + 225 + len * 8 == UNVERSIONED_RESTART_BITS
        {
            len -= 1;
        }
        (self.padding, self.padding_len) = (draw(rng), len as u8);
        self
    }
}

/// The oldest and newest handshake version that a peer of this dialect names.
#[inline]
fn versions(profile: &Profile) -> Option<(u8, u8)> {
    let newest = profile.handshake().version()?;
    // The one recording of 5.1 names 1, although no packet without ids can be read there.
    Some((
        if newest >= 3 && (newest > 3 || profile.has_long_handshake_header()) { 3 } else { 1 },
        newest,
    ))
}

/// Whether a peer of this dialect can go on in `version`.
#[inline]
fn speaks(profile: &Profile, version: u8) -> bool {
    let oldest = if profile.handshake().has_ids() { 3 } else { 1 };
    profile.handshake().version().is_some_and(|newest| (oldest..=newest).contains(&version))
}
