//! The two ends of the stateless handshake. See `spec/handshake.md`.

mod client;
mod listener;
mod secrets;

pub use client::{HandshakeClient, HandshakeEvent, HandshakeState};
pub use listener::{Answer, Listener, Verified};

use uewire_codec::handshake::{Handshake, Step, VersionHeader};
use uewire_codec::{Ids, Profile, size};

use crate::config::Config;
use crate::rng::{InsecureRng, draw};

const MIN_PADDING: usize = 8;
const MAX_PADDING: usize = 16;
/// The size of a restart response of version 0, without magic header and terminator, by which a receiver would take it for one.
const UNVERSIONED_RESTART_BITS: usize = 387;

/// A handshake packet to be sent. It holds its padding, so making one allocates nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Outgoing {
    ids: Option<Ids>,
    restart: bool,
    header: Option<VersionHeader>,
    step: Step,
    padding: [u8; MAX_PADDING],
    padding_len: u8,
}

impl Outgoing {
    /// The packet, ready to be encoded.
    #[inline]
    pub fn packet(&self) -> Handshake<'_> {
        let mut packet = Handshake::new(self.step);
        packet.ids = self.ids;
        packet.restart = self.restart;
        packet.header = self.header;
        packet.padding = self.padding[..self.padding_len.into()].into();
        packet
    }

    /// When its cookie was issued, if it has one.
    #[inline]
    pub(crate) fn timestamp(&self) -> Option<f64> {
        self.step.ticket().map(|ticket| ticket.timestamp.seconds())
    }

    /// A packet of `version`, with no padding yet.
    #[inline]
    fn new(
        step: Step,
        ids: Option<Ids>,
        version: Option<u8>,
        send_count: u8,
        config: &Config,
    ) -> Self {
        let header = version.zip(versions(&config.profile)).map(|(version, (oldest, _))| {
            let mut header = VersionHeader::new(
                oldest.min(version),
                version,
                config.network_version,
                config.features,
                &config.profile,
            );
            header.send_count = send_count;
            header
        });
        let restart = matches!(step, Step::RestartRequest | Step::RestartResponse { .. });
        Self { ids, restart, header, step, padding: [0; MAX_PADDING], padding_len: 0 }
    }

    /// Pads a versioned packet with a random number of bytes, as engines do so that its length
    /// gives nothing away. A reply passes its request's padding as `max_len` (H10).
    #[inline]
    fn padded(mut self, max_len: usize, profile: &Profile, rng: &mut InsecureRng) -> Self {
        let Some(header) = &self.header else { return self };
        let mut len = (MAX_PADDING - rng.next_u64() as usize % 8).min(max_len).max(MIN_PADDING);
        // Without ids, a receiver tells an unversioned restart response by its length alone.
        if self.ids.is_none() {
            let magic_bits = size::prefix_bits(profile) - 1;
            let body_bits =
                size::handshake_bits(&self.step, Some(header), profile) - magic_bits - 1;
            len -= usize::from(body_bits + len * 8 == UNVERSIONED_RESTART_BITS);
        }
        self.padding = draw(rng);
        self.padding_len = len as u8;
        self
    }
}

/// The oldest and newest handshake version that a peer of this dialect names.
#[inline]
fn versions(profile: &Profile) -> Option<(u8, u8)> {
    let newest = profile.handshake().version()?;
    // An engine refuses a client whose minimum is below its own, and none is known to go below this (H17).
    Some((newest.min(3), newest))
}

/// Whether a peer of this dialect can go on in `version`.
#[inline]
fn speaks(profile: &Profile, version: u8) -> bool {
    let oldest = if profile.handshake().has_ids() { 3 } else { 1 };
    profile.handshake().version().is_some_and(|newest| (oldest..=newest).contains(&version))
}
