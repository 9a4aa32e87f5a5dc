//! Decoding for a caller that cannot wait for later datagrams, such as a dissector in Wireshark.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::{Decoder, FlowKey, MAX_WAITING, MAX_WAITING_BYTES, Output, key_of};
use crate::Captured;
use crate::plausible::may_be_initial;

/// An unrecognized flow is searched at each of its first datagrams, and then at intervals.
const SEARCHED_EACH: usize = 16;
const SEARCH_INTERVAL: usize = 8;

/// Who says whether a datagram is Unreal's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recognition {
    /// The decoder does, from the evidence.
    Automatic,
    /// The user says that it is. Under a [named profile](super::Options::profile) it needs no evidence.
    Declared,
}

/// The datagrams of flows that are not recognized yet. They are evidence for those that follow.
#[derive(Debug, Default)]
pub(super) struct Unrecognized {
    flows: HashMap<FlowKey, Vec<Captured>, RandomState>,
    count: usize,
    bytes: usize,
}

fn bytes_of(datagrams: &[Captured]) -> usize {
    datagrams.iter().map(|captured| captured.bytes.len()).sum()
}

impl Unrecognized {
    fn take(&mut self, key: FlowKey) -> Vec<Captured> {
        let datagrams = self.flows.remove(&key).unwrap_or_default();
        self.count -= datagrams.len();
        self.bytes -= bytes_of(&datagrams);
        datagrams
    }

    fn keep(&mut self, key: FlowKey, datagrams: Vec<Captured>) {
        // Nearly all of them belong to other protocols, and a flow of Unreal's soon has new evidence.
        if self.count > MAX_WAITING || self.bytes > MAX_WAITING_BYTES {
            *self = Self::default();
        }
        self.count += datagrams.len();
        self.bytes += bytes_of(&datagrams);
        self.flows.insert(key, datagrams);
    }
}

impl Decoder {
    /// Takes the next datagram, and gives `sink` its row at once if its flow is known by now. The row
    /// depends on no later datagram, so its dialect may be one that those correct.
    ///
    /// When a flow is recognized late, the rows of its earlier datagrams come first. No flow waits
    /// for another. Use either this or [`push`](Self::push) on one decoder.
    pub fn push_now<E>(
        &mut self,
        captured: Captured,
        recognition: Recognition,
        sink: &mut impl FnMut(Output<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let key = key_of(captured.route);
        let named = self.options.profile;
        let Some(captured) = self.admit(captured) else { return Ok(()) };
        if let Some(profile) = self.options.profile.filter(|&profile| Some(profile) != named) {
            // The handshakes were read before a data packet showed the handler bits of the cipher.
            self.sessions.values_mut().for_each(|session| session.set_profile(profile));
        }

        let may_begin = may_be_initial(&captured.bytes);
        let mut datagrams = self.unrecognized.take(key);
        datagrams.push(captured);
        let len = datagrams.len();
        if may_begin || len <= SEARCHED_EACH || len.is_multiple_of(SEARCH_INTERVAL) {
            datagrams.into_iter().for_each(|captured| self.enqueue(captured));
            self.position_at_tick = self.position + len as u64;
            self.handle_tick(sink)?;
            if let Some(profile) = self.options.profile
                && recognition == Recognition::Declared
                && !self.waiting.is_empty()
            {
                self.assume(key, profile);
                self.handle_tick(sink)?;
            }
            datagrams = self.dequeue_all(key);
        }
        if !datagrams.is_empty() {
            self.unrecognized.keep(key, datagrams);
        }
        Ok(())
    }

    /// Takes back the datagrams that wait, all of which are of flow `key`.
    fn dequeue_all(&mut self, key: FlowKey) -> Vec<Captured> {
        self.flows.entry(key).and_modify(|flow| flow.waiting.clear());
        self.waiting_bytes = 0;
        self.waiting.drain(..).collect()
    }
}
