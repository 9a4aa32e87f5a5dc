//! Reliable and unreliable channels over one stream of packets.
//!
//! The transport carries the control channel's bunches like any others and never reads them. The
//! layer that does is its [`Handler`].
//!
//! | File | Job |
//! |---|---|
//! | `receive` | A datagram's way in: decrypt, read its acks, deliver its bunches, ack it |
//! | `send`, `send_queue` | Accepting a bunch; what waits, what is in flight, and retransmission |
//! | `send_queue::fragment` | What is kept of a fragment: its bits, encoded once |
//! | `transmit` | A datagram's way out: fill a packet, encrypt it |
//! | `reorder` | Packets that have overtaken others |
//! | `send_queue::{paced, pacer, backlog}` | Keeping to a rate, and sharing it between channels |
//! | `link` | Packet numbers, acks and loss detection |
//! | `channel`, `channel_table` | Reliable order, fragmentation and reassembly; opening and closing |
//! | `framer` | The profile's prefix and suffix |
//! | `cipher`, `close` | Two small state machines |

pub(crate) mod bitmap;
pub mod channel;
mod channel_table;
mod cipher;
mod close;
mod framer;
pub mod link;
mod receive;
mod reorder;
mod resources;
mod send;
mod send_queue;
pub mod transform;
mod transmit;

use alloc::boxed::Box;
use core::hint::black_box;
use core::net::SocketAddr;
use core::num::NonZeroU32;

use uewire_codec::bunch::{Bunch, ChannelIndex};
use uewire_codec::cookie::Cookie;
use uewire_codec::{ChannelSeq, Ids, Side};

pub(crate) use cipher::Key;
pub(crate) use resources::Resources;
pub(crate) use send::{Notice, SendRoom};

use crate::config::{Limits, Timers};
use crate::drops::{ConnectionDrops, DropReason};
use crate::error::{EndReason, Violation};
use crate::ids::SendId;
use crate::logging::log_transition;
use crate::path::Path;
use crate::time::{Deadline, Instant, earliest};
use channel::WholeBunch;
use channel_table::ChannelTable;
use cipher::Cipher;
use close::ClosePhase;
use link::{Link, LinkStats, PacketPlace};
use reorder::ReorderBuffer;
use send_queue::{Demand, SendQueue};

/// The layer above a transport: what it is told, and what it is asked.
pub(crate) trait Handler {
    /// A packet is about to be read.
    fn on_packet_start(&mut self);
    /// A tracked bunch was delivered, or is not known to have been.
    fn on_receipt(&mut self, id: SendId, delivered: bool);
    /// A whole bunch has arrived on a channel other than the control channel. `make` builds it
    /// where it is to be kept.
    fn on_bunch(&mut self, make: impl FnOnce() -> WholeBunch);
    /// A whole bunch has arrived on the control channel. An error closes the connection.
    fn on_control_bunch(
        &mut self,
        bunch: &WholeBunch,
        transport: &mut Transport,
        resources: &mut Resources,
    ) -> Result<(), Violation>;
    /// A control bunch came in clear although there is a key, and will not be delivered. An error
    /// closes the connection.
    fn on_clear_control_bunch(
        &mut self,
        bunch: &Bunch<'_>,
        resources: &Resources,
    ) -> Result<(), Violation>;
    /// All of a packet's acks and bunches have been handled.
    fn on_packet_end(&mut self, transport: &mut Transport, resources: &mut Resources);
    /// The connection has ended. This is called once.
    fn on_closed(&mut self, peer: SocketAddr, reason: EndReason);
    /// Nothing more will be sent, and `complete` says whether all reliable data was acked.
    fn on_drained(&mut self, complete: bool);

    /// Whether it can take another packet's bunches.
    fn has_room(&self, limits: &Limits) -> bool;
    /// The most bytes that may wait behind gaps, to be reordered or to be reassembled.
    fn receive_bytes(&self, limits: &Limits) -> usize;
    /// Whether the client is allowed to open channels yet.
    fn client_may_open(&self) -> bool;
    /// Whether packets with control bunches go unacked until [`Transport::release_ack`].
    fn withholds_acks(&self) -> bool;
}

/// How far the client has got with opening the control channel, as this side sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ControlState {
    /// A server has had no reliable control bunch yet, and sends nothing until it has (E2).
    AwaitingOpening,
    /// A client's opening bunch is unacked, and is retransmitted on a timer (R12).
    AwaitingAck {
        retransmit_at: Option<Instant>,
    },
    Open,
}

/// One connection's packets and channels.
///
/// The fields are laid out in this order, with all that a keep-alive uses first. In a large server,
/// what a timer costs is mostly the number of cache lines that it touches.
#[derive(Clone, Debug)]
#[repr(C)]
pub(crate) struct Transport {
    link: Link,
    pub path: Path,
    /// The session id and client id that each datagram carries, from 5.1.
    pub ids: Option<Ids>,
    phase: ClosePhase,
    /// Whether our bunches wait for the next keep-alive, because we have just refused the peer's (E8).
    is_backing_off: bool,
    /// The latest bunch that was refused for want of room, until the application is told of room (R18).
    blocked: Option<Demand>,
    control: ControlState,
    cipher: Cipher,
    /// This connection's timers, if they are not the endpoint's.
    own_timers: Option<Box<Timers>>,
    reorder: ReorderBuffer,
    send_queue: SendQueue,
    channels: ChannelTable,
    /// When a side that is closing stops retransmitting.
    linger: Deadline,
    /// Until when acks of paced data start the linger afresh.
    flush_limit: Deadline,
    /// The latest packet whose ack the handler has withheld.
    withheld_ack: Option<PacketPlace>,
    pub drops: ConnectionDrops,
}

impl Transport {
    /// The transport after a handshake. Its first sequence numbers come from the cookie.
    pub fn new(
        path: Path,
        cookie: Cookie,
        ids: Option<Ids>,
        now: Instant,
        resources: &Resources,
    ) -> Self {
        let profile = &resources.tx.profile;
        let side = resources.side();
        let first_outgoing = cookie.first_seq(side, profile);
        let first_incoming = cookie.first_seq(side.peer(), profile);
        Self {
            path,
            ids,
            drops: ConnectionDrops::default(),
            reorder: ReorderBuffer::default(),
            link: Link::new(profile, first_outgoing, first_incoming, now),
            channels: ChannelTable::new(
                ChannelSeq::first(first_outgoing, profile),
                ChannelSeq::first(first_incoming, profile),
                &resources.limits,
            ),
            send_queue: SendQueue::default(),
            control: match side {
                Side::Client => ControlState::AwaitingAck { retransmit_at: None },
                Side::Server => ControlState::AwaitingOpening,
            },
            cipher: Cipher::Clear,
            phase: ClosePhase::Open,
            linger: Deadline::Never,
            flush_limit: Deadline::Never,
            own_timers: None,
            withheld_ack: None,
            is_backing_off: false,
            blocked: None,
        }
    }

    pub fn stats(&self) -> LinkStats {
        self.link.stats()
    }

    /// Roughly how many bytes wait to be sent or acked.
    pub fn send_bytes(&self) -> usize {
        self.send_queue.bytes()
    }

    /// The bytes allocated for what has been received and cannot be delivered yet.
    pub fn receive_bytes(&self) -> usize {
        self.channels.buffered_bytes() + self.reorder.bytes()
    }

    /// About the heap that it takes.
    #[inline]
    pub fn allocated_bytes(&self) -> usize {
        self.channels.allocated_bytes()
            + self.reorder.allocated_bytes()
            + self.send_queue.allocated_bytes()
    }

    /// Reads each part that a timer uses, which is safe Rust's way to prefetch them.
    #[inline]
    pub fn prefetch(&self) {
        black_box(self.link.clone());
        black_box(self.path);
        black_box(self.own_timers.is_some());
        black_box(self.allocated_bytes());
        black_box(self.send_queue.burst_bytes());
    }

    /// The first reliable bunch that has not arrived although later ones have.
    pub fn first_gap(&self) -> Option<(ChannelIndex, ChannelSeq)> {
        self.channels.first_gap()
    }

    pub fn has_key(&self) -> bool {
        !matches!(self.cipher, Cipher::Clear)
    }

    /// Encrypts all that is sent from now on.
    pub fn set_key(&mut self, key: Key) {
        let old = self.cipher.name();
        self.cipher.set_key(key);
        log_transition(self.path.remote, "cipher", old, self.cipher.name());
    }

    /// Exempts from encryption what the control channel has queued so far, and its retransmissions,
    /// since the peer needs that to find its key.
    pub fn send_queued_control_in_clear(&mut self) {
        let newest = self.channels.control().sender.fragments().next_back();
        self.cipher.send_clear_until(newest.and_then(|(fragment, _)| fragment.reliable));
    }

    /// Acks the packet whose ack was withheld, if there is one.
    pub fn release_ack(&mut self) {
        if let Some(packet) = self.withheld_ack.take() {
            self.link.acknowledge_late(packet);
        }
    }

    /// Counts a datagram that was dropped, for this connection and for its endpoint.
    pub fn record_drop(&mut self, reason: DropReason, resources: &mut Resources) {
        resources.drops.record(reason, self.path.remote, Some(&mut self.drops));
    }

    #[inline]
    pub fn timers<'a>(&'a self, resources: &'a Resources) -> &'a Timers {
        self.own_timers.as_deref().unwrap_or(&resources.timers)
    }

    pub fn set_timers(&mut self, timers: Timers) {
        self.own_timers = Some(Box::new(timers));
    }

    /// Paces the data to this many bytes per second, or stops pacing.
    pub fn set_rate(&mut self, rate: Option<NonZeroU32>, resources: &Resources) {
        self.send_queue.set_rate(rate, &self.channels, resources);
    }

    pub fn last_heard(&self) -> Instant {
        self.link.last_heard()
    }

    /// Notes a sign of life other than a packet.
    pub fn mark_heard(&mut self, now: Instant) {
        self.link.hear(now);
    }

    /// When the peer will have been silent for too long (E5).
    #[inline]
    pub fn idle_deadline(&self, resources: &Resources) -> Instant {
        self.link.last_heard() + self.timers(resources).silence
    }

    /// When the next timer expires, once all that is due has been transmitted.
    #[inline]
    pub fn poll_timeout(&self, resources: &Resources) -> Option<Instant> {
        let timers = self.timers(resources);
        let ending = match self.phase {
            ClosePhase::Open => Some(self.idle_deadline(resources)),
            ClosePhase::Flushing => self.flush_deadline(timers),
            _ => self.linger.instant(),
        };
        let keep_alive = self.link.keep_alive_at(timers);
        let transmit = match self.control {
            ControlState::AwaitingOpening => None,
            ControlState::AwaitingAck { retransmit_at } => {
                earliest(Some(keep_alive), retransmit_at)
            }
            ControlState::Open => Some(keep_alive),
        };
        let mut due = earliest(ending, transmit);
        due = earliest(due, self.send_queue.poll_timeout(self.has_room_for_data()));
        if !self.reorder.is_empty() {
            due = earliest(due, self.reorder.deadline());
        }
        due
    }

    /// A server sends nothing until the client has opened the control channel (E2).
    #[inline]
    fn may_send(&self) -> bool {
        !matches!(self.control, ControlState::AwaitingOpening)
    }

    #[inline]
    fn is_control_open(&self) -> bool {
        matches!(self.control, ControlState::Open)
    }
}
