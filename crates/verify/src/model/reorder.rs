//! The reorder buffer (Q1 to Q3), and the counters of dropped packets (D1).

use std::collections::BTreeMap;

use uewire_proto::codec::packet::Packet;
use uewire_proto::{DropCounters, DropReason, Instant};

use super::{ConnectionModel, Env};
use crate::tables::rows::close::State as Phase;
use uewire_sim::report::{Checked, require_eq};

#[derive(Debug)]
pub(super) struct EarlyPacket {
    packet: Packet<'static>,
    wait_ends: Instant,
    counted_bytes: usize,
}

/// The packets that wait, by their numbers.
pub(super) type EarlyPackets = BTreeMap<i64, EarlyPacket>;

impl ConnectionModel {
    pub fn count_drop(&mut self, reason: DropReason) {
        *self.drops.entry(reason).or_default() += 1;
    }

    pub fn check_drops(&self, counted: Option<DropCounters>) -> Checked {
        let counted: Vec<_> = counted.unwrap_or_default().iter().collect();
        require_eq!("D1", "the drops", Vec::from_iter(self.drops.clone()), counted);
        Ok(())
    }

    pub(super) fn early_bytes(&self) -> usize {
        self.early.values().map(|early| early.counted_bytes).sum()
    }

    /// When the first of the packets that wait has waited long enough.
    pub(super) fn reorder_wait_ends(&self) -> Option<Instant> {
        self.early.values().map(|early| early.wait_ends).min()
    }

    /// Takes a packet whose clear datagram has `len` bytes, and says whether it is read or kept.
    pub(super) fn order_packet(&mut self, packet: &Packet<'_>, len: usize, env: &mut Env) -> bool {
        let wait = self.config.timers.reorder;
        let is_new = match self
            .link
            .number_if_early(packet)
            .filter(|_| !self.config.unprotected.no_reorder_buffer)
        {
            None => self.receive_packet(packet, env),
            Some(number) if self.early.contains_key(&number) => {
                self.count_drop(DropReason::Stale);
                false
            }
            Some(number) => {
                let counted_bytes = 96 + len.max(16).next_power_of_two();
                let packet = packet.clone().into_owned();
                self.early.insert(
                    number,
                    EarlyPacket { packet, wait_ends: env.now + wait, counted_bytes },
                );
                self.memory.fragments += 1;
                self.memory.spare_bytes += counted_bytes;
                true
            }
        };
        self.read_early_packets(env);
        is_new
    }

    pub(super) fn read_early_packets(&mut self, env: &mut Env) {
        while let Some((&lowest, &highest)) = self.early.keys().next().zip(self.early.keys().last())
        {
            if matches!(self.phase, Phase::Parting | Phase::Drained) {
                return self.drop_early_packets(DropReason::Closed);
            }
            let next = self.link.last_in + 1;
            let counted =
                self.early_bytes() + self.channels.waiting_bytes + self.channels.name_bytes;
            let must_read = lowest == next
                || self.reorder_wait_ends().is_some_and(|end| env.now >= end)
                || highest >= next + 256
                || counted > self.receive_limits().receive_bytes;
            match self.early.first_entry().filter(|_| must_read).map(|entry| entry.remove()) {
                Some(early) => _ = self.receive_packet(&early.packet, env),
                None => return,
            }
        }
    }

    pub(super) fn drop_early_packets(&mut self, reason: DropReason) {
        for _ in std::mem::take(&mut self.early) {
            self.count_drop(reason);
        }
    }
}
