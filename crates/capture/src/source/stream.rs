//! Where a datagram ends in a followed stream, whose dump does not show the end of one that fills
//! its last line.

use uewire_codec::packet::PacketHeader;
use uewire_codec::{Context, Datagram, PacketSeq, Side};

use crate::cut::salvage;
use crate::dialect::{self, Dialect, Payload};

/// The dialect is sought when this many datagrams have ended, and no more are kept than the last.
const SEARCHES: [usize; 4] = [5, 7, 16, 32];
/// How far the sequence numbers, and the acks, of two datagrams in a row may be apart.
const NEAR_SEQ: i32 = 32;
const NEAR_ACK: i32 = 256;
const HANDSHAKE_LENGTHS: std::ops::RangeInclusive<usize> = 32..=80;
/// Where stock dialects have the sequence number, with no handler flag and with one.
const USUAL_OFFSETS: [u32; 6] = [1, 2, 19, 20, 24, 25];

/// What the first datagrams of a stream have shown.
#[derive(Default)]
pub(super) struct Stream {
    first: Vec<(Side, Vec<u8>)>,
    dialect: Option<Dialect>,
}

impl Stream {
    /// Takes a whole datagram. The sides may be the wrong way round.
    pub fn add(&mut self, sender: Side, bytes: &[u8]) {
        if Some(&self.first.len()) == SEARCHES.last() {
            return;
        }
        self.first.push((sender, bytes.to_vec()));
        if SEARCHES.contains(&self.first.len()) {
            let samples: Vec<Payload<'_>> = self
                .first
                .iter()
                .map(|(side, bytes)| Payload { sender: Some(*side), bytes, is_cut: false })
                .collect();
            self.dialect = dialect::search(&samples, true).0.or(self.dialect.take());
        }
    }

    /// Whether `open` is a whole datagram, and `line` the start of the next.
    pub fn is_boundary(&self, sender: Side, open: &[u8], line: &[u8]) -> bool {
        let repeats = HANDSHAKE_LENGTHS.contains(&open.len()) && line.get(..3) == open.get(..3);
        let by_dialect = self.dialect.as_ref().and_then(|it| follows(it, sender, open, line));
        by_dialect.unwrap_or_else(|| open.last() != Some(&0) && (repeats || counts_on(open, line)))
    }
}

/// `None` if `open` does not start with the header of a data packet.
fn follows(dialect: &Dialect, sender: Side, open: &[u8], line: &[u8]) -> Option<bool> {
    let sender = if dialect.swapped { sender.peer() } else { sender };
    let header = |bytes: &[u8]| -> Option<PacketHeader> {
        match salvage(bytes, &Context::new(dialect.profile, sender))? {
            Datagram::Packet(packet) => Some(packet.header),
            _ => None,
        }
    };
    let first = header(open)?;
    // A long ack history goes on past the line, and is of no interest here.
    let Some(next) = header(&[line, &[0; 64]].concat()) else { return Some(false) };
    let step = next.seq.since(first.seq);
    let ack_step = first.feedback.zip(next.feedback).map(|(it, next)| next.acked.since(it.acked));
    let is_near = step.abs() <= NEAR_SEQ && ack_step.is_none_or(|step| step.abs() <= NEAR_ACK);
    let is_whole = || {
        let mut profiles = dialect.also.iter().chain([&dialect.profile]);
        profiles.any(|profile| Datagram::decode(open, &Context::new(*profile, sender)).is_ok())
    };
    // Two numbers that both count on are proof enough, should the dialect be wrong about bunches.
    Some(is_near && (is_whole() || (step == 1 && ack_step.is_some() && open.last() != Some(&0))))
}

/// Whether `line` has the next sequence number at one of the usual places.
fn counts_on(open: &[u8], line: &[u8]) -> bool {
    let seq = |bytes: &[u8], at: u32| {
        let head = std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0));
        PacketSeq::wrapping((u64::from_le_bytes(head) >> at) as u16)
    };
    USUAL_OFFSETS.into_iter().any(|at| seq(line, at).since(seq(open, at)) == 1)
}
