//! The reorder buffer: a packet that has overtaken others waits a short time for them.
//!
//! The link drops any packet older than the newest that it has read (L1), so without this buffer
//! a little jitter turns most of a burst into losses. The rules are in `spec/pacing.md`.

use alloc::collections::VecDeque;

use uewire_codec::PacketSeq;
use uewire_codec::bits::BitBuf;

use super::channel::{Pool, buffer_size};
use super::link::ACK_WINDOW;
use crate::drops::DropReason;
use crate::time::Instant;

/// What a waiting packet counts beside its buffer: its entry in a queue that doubles.
const OVERHEAD_BYTES: usize = 96;
const _: () = assert!(2 * size_of::<EarlyPacket>() <= OVERHEAD_BYTES);

#[derive(Clone, Debug)]
struct EarlyPacket {
    seq: PacketSeq,
    /// When it stops waiting for the packets before it.
    deadline: Instant,
    /// The whole datagram, decrypted if it came encrypted.
    datagram: BitBuf,
}

impl EarlyPacket {
    fn counted_bytes(&self) -> usize {
        OVERHEAD_BYTES + buffer_size(self.datagram.len())
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct ReorderBuffer {
    /// In the order of their numbers.
    packets: VecDeque<EarlyPacket>,
    bytes: usize,
}

impl ReorderBuffer {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.packets.is_empty()
    }

    /// What the waiting packets count against `receive_bytes`.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The heap that it takes. The queue keeps the room of its busiest moment.
    #[inline]
    pub fn allocated_bytes(&self) -> usize {
        self.bytes + self.packets.capacity() * size_of::<EarlyPacket>()
    }

    /// When the first wait runs out.
    pub fn deadline(&self) -> Option<Instant> {
        self.packets.iter().map(|packet| packet.deadline).min()
    }

    pub fn has_expired(&self, now: Instant) -> bool {
        self.deadline().is_some_and(|deadline| now >= deadline)
    }

    /// Keeps a packet that is ahead of the one due, unless a copy of it waits already.
    pub fn insert(
        &mut self,
        seq: PacketSeq,
        datagram: &[u8],
        deadline: Instant,
        pool: &mut Pool,
    ) -> Result<(), DropReason> {
        let search = self.packets.binary_search_by_key(&0, |packet| packet.seq.since(seq));
        let Err(position) = search else { return Err(DropReason::Stale) };
        let packet = EarlyPacket { seq, deadline, datagram: pool.copy(&datagram.into()) };
        self.bytes += packet.counted_bytes();
        self.packets.insert(position, packet);
        Ok(())
    }

    /// The first packet, if it is the `expected` one or the gap before it must be given up.
    /// `room` is how many bytes the buffer may hold.
    pub fn pop_ready(&mut self, now: Instant, expected: PacketSeq, room: usize) -> Option<BitBuf> {
        let is_in_order = self.packets.front()?.seq == expected;
        // No sender has more than this in flight, so what is further behind is lost.
        let is_far_ahead = self.packets.back()?.seq.since(expected) >= ACK_WINDOW.into();
        let is_ready = is_in_order || is_far_ahead || self.bytes > room || self.has_expired(now);
        if is_ready { self.pop() } else { None }
    }

    /// The first packet, whether or not it is ready.
    pub fn pop(&mut self) -> Option<BitBuf> {
        let packet = self.packets.pop_front()?;
        self.bytes -= packet.counted_bytes();
        Some(packet.datagram)
    }
}
