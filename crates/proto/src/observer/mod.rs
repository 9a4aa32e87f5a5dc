//! Watching both directions of a connection without taking part. See `spec/observer.md`.

mod channel;
mod flow;

use alloc::vec::Vec;

use uewire_codec::bunch::{Bunch, ChannelIndex};
use uewire_codec::cookie::Cookie;
use uewire_codec::handshake::{Handshake, Step};
use uewire_codec::message::{ControlMessage, Messages};
use uewire_codec::{ChannelSeq, Context, Datagram, DecodeError, Profile, Side};

use crate::config::Limits;
use crate::error::ChannelError;
use crate::transport::channel::{Pool, WholeBunch};
use flow::Flow;

/// How many packets a gap is waited for when no ack says that it will stay.
const GAP_WAIT_PACKETS: i32 = 256;

/// What a datagram brought to light. All of it concerns what the datagram's sender has sent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Observation {
    /// A whole bunch, shown once and in order.
    #[non_exhaustive]
    Bunch {
        /// The bunch.
        bunch: WholeBunch,
        /// Its place among this packet's bunches, unless it was fragmented or held back.
        place: Option<usize>,
        /// Its control messages, if it is on the control channel.
        messages: Option<Result<Messages, DecodeError>>,
    },
    /// The reliable bunch at this place in the packet has been seen before.
    #[doc(alias = "Retransmitted", alias = "Duplicate")]
    Resent(usize),
    /// Reliable bunches were missed: the channel, the first of them, and how many.
    Gap(ChannelIndex, ChannelSeq, u16),
    /// Bunches of this channel do not fit together, and were left out.
    Fault(ChannelIndex, ChannelError),
    /// A handshake has begun a new connection.
    Connected,
}

impl Observation {
    /// The control messages in it, if it is a bunch of the control channel that reads.
    pub fn messages(&self) -> &[ControlMessage] {
        match self {
            Self::Bunch { messages: Some(Ok(messages)), .. } => &messages.list,
            _ => &[],
        }
    }
}

/// Orders and reassembles the bunches of both directions. It may start mid-stream.
#[derive(Clone, Debug)]
pub struct Observer {
    profile: Profile,
    limits: Limits,
    cookie: Option<Cookie>,
    /// The client's, then the server's.
    flows: [Flow; 2],
    pool: Pool,
}

impl Observer {
    /// An observer with room for games that raise the engine's limits: 65,536 channels, 2,048
    /// bunches behind a gap, 1 MiB in a whole bunch, and 4 MiB held for each direction.
    pub fn new(profile: Profile) -> Self {
        let limits = Limits {
            channels: 65_536,
            reliable_buffer: 2048,
            bunch_bytes: 1 << 20,
            ..Limits::new(&profile)
        };
        Self { profile, limits, cookie: None, flows: Default::default(), pool: Pool::default() }
    }

    /// Reads control messages under another profile from now on. Its `reliable-bits` must be the same.
    pub fn refine(&mut self, profile: Profile) {
        self.profile = profile;
    }

    /// How many of `sender`'s packets the other side has reported lost.
    pub fn lost(&self, sender: Side) -> u64 {
        self.flows[sender as usize].lost()
    }

    /// How many bytes are allocated at most: for waiting bunches, channels and spare buffers.
    pub fn buffered_bytes(&self) -> usize {
        self.flows.iter().map(Flow::buffered_bytes).sum::<usize>() + self.pool.allocated_bytes()
    }

    /// Takes back the buffers of a bunch that is no longer needed.
    pub fn recycle(&mut self, bunch: WholeBunch) {
        self.pool.recycle(bunch);
    }

    /// Takes the next datagram, and appends what it shows to `out`. One that does not decode changes nothing.
    pub fn handle_datagram(
        &mut self,
        sender: Side,
        bytes: &[u8],
        out: &mut Vec<Observation>,
    ) -> Result<(), DecodeError> {
        Datagram::decode(bytes, &Context::new(self.profile, sender))
            .map(|datagram| self.handle(sender, &datagram, out))
    }

    /// As [`handle_datagram`](Self::handle_datagram), for one that is decoded already.
    pub fn handle(&mut self, sender: Side, datagram: &Datagram<'_>, out: &mut Vec<Observation>) {
        let mut pool = core::mem::take(&mut self.pool);
        self.handle_with_pool(sender, datagram, &mut pool, out);
        self.pool = pool;
    }

    /// As [`handle`](Self::handle), with buffers from a `pool` that many observers share. Recycle the
    /// bunches into that pool.
    pub fn handle_with_pool(
        &mut self,
        sender: Side,
        datagram: &Datagram<'_>,
        pool: &mut Pool,
        out: &mut Vec<Observation>,
    ) {
        match datagram {
            Datagram::Handshake(handshake) => self.handle_handshake(handshake, out),
            Datagram::Packet(packet) => {
                self.flows[sender.peer() as usize].handle_acks(packet);
                let cx = Context::new(self.profile, sender);
                let mut sink = Sink { cx, limits: &self.limits, pool, out };
                self.flows[sender as usize].handle_packet(packet, &mut sink);
            }
            Datagram::Opaque(_) => {}
        }
    }

    /// Gives up on every gap of `sender`, as at the end of a capture, and appends what waited behind.
    pub fn finish(&mut self, sender: Side, out: &mut Vec<Observation>) {
        let cx = Context::new(self.profile, sender);
        let mut sink = Sink { cx, limits: &self.limits, pool: &mut self.pool, out };
        self.flows[sender as usize].skip_gaps(&mut sink, |_| true);
    }

    fn handle_handshake(&mut self, handshake: &Handshake<'_>, out: &mut Vec<Observation>) {
        let cookie = match handshake.step {
            Step::Ack(ticket) => ticket.cookie,
            Step::Response(ticket) if !self.profile.handshake().has_ack() => ticket.cookie,
            // The ack of a restart will bear this cookie, and must begin nothing (O5).
            Step::RestartResponse { original, .. } => {
                self.cookie.get_or_insert(original);
                return;
            }
            _ => return,
        };
        if self.cookie.replace(cookie) == Some(cookie) {
            return;
        }
        let first_packets =
            [Side::Client, Side::Server].map(|side| cookie.first_seq(side, &self.profile));
        // A repeated ack can be the first that is seen, after the data has begun.
        let continues =
            self.flows.iter().zip(first_packets).all(|(flow, first)| flow.could_start_at(first));
        if !(continues && self.flows.iter().any(Flow::has_begun)) {
            self.flows = first_packets.map(Flow::starting_at);
            out.push(Observation::Connected);
        }
    }
}

/// Where observations go.
struct Sink<'a> {
    cx: Context,
    limits: &'a Limits,
    pool: &'a mut Pool,
    out: &'a mut Vec<Observation>,
}

impl Sink<'_> {
    fn unfragmented(&mut self, bunch: &Bunch<'_>, place: usize) {
        let whole = WholeBunch::from_fragment(bunch, self.pool.copy(&bunch.payload));
        self.whole(whole, Some(place));
    }

    fn whole(&mut self, bunch: WholeBunch, place: Option<usize>) {
        let messages = (bunch.channel == ChannelIndex::CONTROL)
            .then(|| Messages::decode(&bunch.payload, &self.cx));
        self.out.push(Observation::Bunch { bunch, place, messages });
    }
}
