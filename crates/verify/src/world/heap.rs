//! The heap of each endpoint, counted by the allocator and held to the Memory table of `uewire-proto`.

use std::ops::Deref;

use uewire_proto::Limits;
use uewire_proto::codec::url::Url;

use super::{Player, World};
use crate::model::Memory;
use uewire_sim::report::{Checked, require};

const KIB: usize = 1024;
/// What an endpoint may take beyond its baseline for tables, queues and scratch buffers.
const ENDPOINT_BYTES: usize = 16 * KIB;

/// Runs `work`, and gives by how much the heap grew. Without the feature `heap` that is 0.
fn measure<T>(work: impl FnOnce() -> T) -> (T, i64) {
    #[cfg(feature = "heap")]
    {
        let mut result = None;
        let grown = allocation_counter::measure(|| result = Some(work())).bytes_current;
        (result.expect("measure runs the closure"), grown)
    }
    #[cfg(not(feature = "heap"))]
    (work(), 0)
}

/// A value, and the heap that it has taken since it was made.
#[derive(Debug)]
pub(crate) struct Metered<T> {
    value: T,
    bytes: i64,
    /// The most events that it has held at one time.
    peak_events: usize,
    /// The most that past connections and recycled bunches can have added to its spare buffers.
    pub(super) spare_bytes: usize,
    peak_connections: usize,
    /// Whether it has been polled dry and checked since the last call.
    pub(super) is_settled: bool,
}

impl<T> Metered<T> {
    pub fn new(value: T) -> Self {
        Self {
            value,
            bytes: 0,
            peak_events: 0,
            spare_bytes: 0,
            peak_connections: 0,
            is_settled: false,
        }
    }

    /// Makes a call. What it returns counts until that is dropped in another such call.
    pub fn with<R>(&mut self, call: impl FnOnce(&mut T) -> R) -> R {
        let (result, grown) = measure(|| call(&mut self.value));
        self.bytes += grown;
        self.is_settled = false;
        result
    }

    pub fn bytes(&self) -> usize {
        self.bytes.try_into().unwrap_or(0)
    }

    pub(super) fn note_events(&mut self, unpolled: usize) {
        self.peak_events = self.peak_events.max(unpolled);
    }

    pub(super) fn note_connections(&mut self, count: usize) {
        self.peak_connections = self.peak_connections.max(count);
    }

    /// What it may take besides its connections: the event queues, and the spare buffers.
    fn shared_allowance(&self, unpolled: usize, spare_bytes: usize) -> usize {
        let spares = (self.spare_bytes + spare_bytes).min(5 * KIB * KIB);
        ENDPOINT_BYTES + 512 * self.peak_events + KIB * unpolled + spares
    }
}

impl<T> Deref for Metered<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// What a connection may take. Each row of the table counts only as far as the connection has had a
/// use for it, so that a leak shows long before it reaches a limit.
fn allowance(used: Memory, limits: &Limits) -> usize {
    let received = used.waiting_bytes + used.event_bytes;
    let received = received.min(limits.event_bytes + 2 * limits.receive_bytes);
    let to_send = (4 * used.peak_send_bytes).min(12 * (limits.send_bytes + 2 * limits.bunch_bytes));
    let besides = (4 * KIB + 640 * used.fragments).min(512 * KIB);
    received + to_send + 320 * used.channels + besides
}

fn heap_of(url: &Url) -> usize {
    measure(|| url.clone()).1.try_into().unwrap_or(0)
}

impl Player {
    fn url_bytes(&self) -> usize {
        heap_of(&self.model.target) + heap_of(&self.model.last)
    }

    pub(super) fn check_heap(&mut self) -> Checked {
        let unpolled = self.model.expected.len();
        self.client.note_events(unpolled);
        let used = self.model.connection().map(|it| it.memory()).unwrap_or_default();
        let spare_bytes = self.model.old_spare_bytes + used.spare_bytes;
        let old_events = if unpolled > 0 { self.model.old_event_bytes } else { 0 };
        let most = self.client.shared_allowance(unpolled, spare_bytes)
            + allowance(used, &self.client.config().common.limits)
            + old_events;
        let heap = self.client.bytes();
        // A client has several copies of its URLs, which are seldom worth measuring.
        let is_within = heap <= most || heap <= most + 6 * self.url_bytes();
        require!("heap", is_within, "a client to hold {most} bytes at most", "{heap}");
        Ok(())
    }
}

impl World {
    pub(super) fn check_server_heap(&mut self) -> Checked {
        let mut unpolled = 0;
        let mut spare_bytes = 0;
        let mut most = 512 * self.model.ended_cookies();
        for peer in self.model.peers.values() {
            let used = peer.connection.memory();
            unpolled += peer.connection.expected.len();
            spare_bytes += used.spare_bytes;
            most += allowance(used, &self.model.config.common.limits);
        }
        self.server.note_events(unpolled);
        self.server.note_connections(self.model.peers.len());
        most += self.server.shared_allowance(unpolled, spare_bytes);
        let heap = self.server.bytes();
        require!("heap", heap <= most, "the server to hold {most} bytes at most", "{heap}");
        Ok(())
    }

    /// Checks that all is freed, now that every connection has drained and every cookie has expired.
    pub(super) fn check_heap_is_freed(&self) -> Checked {
        // The server keeps a slot for each connection that it has had at once, and its maps' names.
        let most = 32 * (self.server.peak_connections + 1) + 32;
        let heap = self.server.bytes();
        require!("heap", heap <= most, "a server at rest to keep {most} bytes at most", "{heap}");
        for player in &self.players {
            let heap = player.client.bytes();
            let most = 2 * player.url_bytes() + 256;
            require!(
                "heap",
                heap <= most,
                "a client at rest to keep {most} bytes at most",
                "{heap}"
            );
        }
        Ok(())
    }
}
