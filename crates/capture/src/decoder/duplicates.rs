//! Frames that a capture holds more than once, as when it watches several interfaces or both sides of a NAT.

use std::collections::VecDeque;
use std::time::Duration;

use uewire_codec::Side;

use super::ConversationId;
use crate::source::Tap;
use crate::{Captured, Route};

/// Copies of a frame are stamped microseconds apart. No engine retransmits a handshake packet this soon.
const SAME_MOMENT: Duration = Duration::from_millis(10);
/// How many datagrams are remembered of each conversation, and of the whole capture.
const PER_CONVERSATION: usize = 16;
const PER_CAPTURE: usize = 64;

pub(super) fn is_same_moment(a: Option<Duration>, b: Option<Duration>) -> bool {
    a.zip(b).is_some_and(|(a, b)| a.abs_diff(b) <= SAME_MOMENT)
}

/// A checksum of a datagram's bytes, with their number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fingerprint(u32, u32);

impl Fingerprint {
    pub fn of(bytes: &[u8]) -> Self {
        Self(crc32fast::hash(bytes), bytes.len() as u32)
    }
}

#[derive(Debug)]
struct Original {
    fingerprint: Fingerprint,
    sender: Side,
    frame: u64,
    time: Option<Duration>,
}

/// The latest datagrams of one conversation.
#[derive(Debug, Default)]
pub(super) struct DuplicateFilter(VecDeque<Original>);

impl DuplicateFilter {
    /// The frame of which this one is a copy. If there is none, it is remembered.
    ///
    /// A data packet has a sequence number of its own, so a sender never repeats its bytes. Any other
    /// datagram may be a retransmission, and is a copy only if it comes at the same moment.
    pub fn check(
        &mut self,
        captured: &Captured,
        fingerprint: Fingerprint,
        sender: Side,
        is_data_packet: bool,
    ) -> Option<u64> {
        let original = self.0.iter().find(|original| {
            (original.fingerprint, original.sender) == (fingerprint, sender)
                && (is_data_packet || is_same_moment(original.time, captured.time))
        });
        if let Some(original) = original {
            return Some(original.frame);
        }
        self.0.truncate(PER_CONVERSATION - 1);
        self.0.push_front(Original {
            fingerprint,
            sender,
            frame: captured.frame,
            time: captured.time,
        });
        None
    }

    /// Whether `sender` has lately sent these bytes.
    pub fn has_sent(&self, sender: Side, fingerprint: Fingerprint) -> bool {
        self.0.iter().any(|it| (it.fingerprint, it.sender) == (fingerprint, sender))
    }

    /// Forgets all but the latest datagram, since a new connection may number its packets as the old one did.
    pub fn restart(&mut self) {
        self.0.truncate(1);
    }

    pub fn allocated_bytes(&self) -> usize {
        self.0.capacity() * size_of::<Original>()
    }
}

/// A datagram that has been given to a conversation.
#[derive(Debug)]
pub(super) struct Routed {
    pub fingerprint: Fingerprint,
    pub route: Route,
    pub time: Option<Duration>,
    pub tap: Tap,
    pub conversation: ConversationId,
    pub sender: Side,
}

/// The latest datagrams of all conversations, by which one is known again under other addresses.
#[derive(Debug, Default)]
pub(super) struct RecentlyRouted(VecDeque<Routed>);

impl RecentlyRouted {
    pub fn push(&mut self, routed: Routed) {
        self.0.truncate(PER_CAPTURE - 1);
        self.0.push_front(routed);
    }

    /// Those that have the same bytes at the same moment, latest first.
    pub fn like(&self, captured: &Captured) -> impl Iterator<Item = &Routed> {
        let fingerprint = Fingerprint::of(&captured.bytes);
        self.0.iter().filter(move |it| {
            it.fingerprint == fingerprint && is_same_moment(it.time, captured.time)
        })
    }
}
