//! The heap that an endpoint may take, by the Memory table of `uewire-proto`.

use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::{Limits, WholeBunch};

use crate::model::{Event, Memory};

const KIB: usize = 1024;
/// What an endpoint may take beyond its baseline for tables, queues and scratch buffers.
const ENDPOINT_BYTES: usize = 16 * KIB;
/// What a recycled bunch adds to the spare buffers beside its own buffer.
const SPARE_ENTRY_BYTES: usize = 64;

/// What a connection may take. Each row of the table counts only as far as the connection has had a
/// use for it, so that a leak shows long before it reaches a limit.
pub(super) fn of_connection(used: Memory, limits: &Limits) -> usize {
    let received = used.waiting_bytes + used.event_bytes;
    let received = received.min(limits.event_bytes + 2 * limits.receive_bytes);
    let to_send = (4 * used.peak_send_bytes).min(12 * (limits.send_bytes + 2 * limits.bunch_bytes));
    let besides = (4 * KIB + 640 * used.fragments).min(512 * KIB);
    received + to_send + 320 * used.channels + besides
}

/// What an endpoint may take besides its connections: the event queues, and the spare buffers.
#[derive(Debug, Default)]
pub(super) struct SharedAllowance {
    /// The most events that it has held at one time.
    peak_events: usize,
    /// The most that past connections and recycled bunches can have added to its spare buffers.
    pub spare_bytes: usize,
}

impl SharedAllowance {
    pub fn note_events(&mut self, unpolled: usize) {
        self.peak_events = self.peak_events.max(unpolled);
    }

    /// The bytes, when its present connections can have added `spare_bytes` more.
    pub fn bytes(&mut self, unpolled: usize, spare_bytes: usize) -> usize {
        self.note_events(unpolled);
        let spares = (self.spare_bytes + spare_bytes).min(5 * KIB * KIB);
        ENDPOINT_BYTES + 512 * self.peak_events + KIB * unpolled + spares
    }

    /// A bunch for the application to recycle. It is full of ones, which must not show in a later bunch.
    pub fn dirty_bunch(&mut self, bytes: usize) -> WholeBunch {
        self.spare_bytes += bytes + SPARE_ENTRY_BYTES;
        WholeBunch::unreliable(ChannelIndex::VOICE, BitBuf::from_vec(vec![0xff; bytes]))
    }

    /// The bunch that the application recycles for this event, if any.
    pub fn bunch_for(&mut self, event: &Event) -> Option<WholeBunch> {
        let Event::Bunch(bunch) = event else { return None };
        (bunch.bytes() > 0).then(|| self.dirty_bunch((bunch.bytes() + 9).next_power_of_two()))
    }

    /// 1 MiB in empty buffers of 64 KiB, for the application to recycle.
    pub fn large_buffers(&mut self) -> impl Iterator<Item = WholeBunch> + use<> {
        const BYTES: usize = 64 * KIB;
        self.spare_bytes += 16 * (BYTES + SPARE_ENTRY_BYTES);
        let empty = |_| BitBuf::from_vec(Vec::with_capacity(BYTES));
        (0..16).map(empty).map(|buffer| WholeBunch::unreliable(ChannelIndex::VOICE, buffer))
    }
}
