//! Accepting a bunch to be sent: whether the peer would take it, and how it is fragmented.

use uewire_codec::bits::{CowBits, Writer};
use uewire_codec::bunch::{ChannelIndex, ChannelKind};
use uewire_codec::primitive::Name;
use uewire_codec::{ChannelSeq, EncodeFault};

use super::channel::WholeBunch;
use super::channel_table::Opener;
use super::send_queue::{Demand, Receipt};
use super::{Resources, Transport};
use crate::error::{CallError, ChannelError};
use crate::ids::SendId;

/// News for a sender. It becomes an event only as it is polled, so it is never out of date and
/// never piles up.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Notice {
    /// The latest bunch that was refused for want of room would now be taken (R18).
    Writable,
    /// This many unreliable bunches have expired unsent (Q9).
    Expired(u32),
}

/// What a sender needs to know so as to queue no more than will soon go out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SendRoom {
    /// What goes out in a twentieth of a second.
    pub burst_bytes: usize,
    /// The latest tracked unreliable bunch that has gone out or has expired.
    pub last_unreliable: SendId,
}

/// How a bunch is cut up.
#[derive(Clone, Copy, Debug)]
struct Fragmentation {
    count: usize,
    /// The most payload in one fragment.
    fragment_bytes: usize,
}

impl Transport {
    /// Queues all of a bunch of the application's, or none of it.
    #[inline]
    pub fn send(
        &mut self,
        bunch: &WholeBunch,
        id: Option<SendId>,
        client_may_open: bool,
        resources: &mut Resources,
    ) -> Result<(), CallError> {
        debug_assert!(self.is_open(), "the endpoints refuse calls on a connection that has ended");
        if self.try_fast_send(bunch, id, resources) {
            debug_assert!(self.is_one_plain_fragment(bunch, resources), "the two paths disagree");
            return Ok(());
        }
        self.send_any(bunch, id, client_may_open, resources)
    }

    /// What the application has yet to be told about its sending.
    #[inline]
    pub fn notice(&self, resources: &Resources) -> Option<Notice> {
        let may_have_news = self.send_queue.expired > 0 || self.blocked.is_some();
        if may_have_news { self.find_notice(resources) } else { None }
    }

    #[cold]
    fn find_notice(&self, resources: &Resources) -> Option<Notice> {
        let has_room = |demand: Demand| {
            self.send_queue.has_room(demand, self.channels.get(demand.channel), &resources.limits)
        };
        let notice = match self.send_queue.expired {
            0 => self.blocked.is_some_and(has_room).then_some(Notice::Writable),
            bunches => Some(Notice::Expired(bunches)),
        };
        notice.filter(|_| self.is_open())
    }

    /// As [`notice`](Self::notice), but gives each only once.
    pub fn take_notice(&mut self, resources: &Resources) -> Option<Notice> {
        self.notice(resources).inspect(|notice| match notice {
            Notice::Writable => self.blocked = None,
            Notice::Expired(_) => self.send_queue.expired = 0,
        })
    }

    pub fn send_room(&self) -> SendRoom {
        /// Without pacing any amount would do, but a bound lets connections take turns.
        const UNPACED_BURST: usize = 16 << 10;
        let burst_bytes = self.send_queue.burst_bytes().map_or(UNPACED_BURST, |bytes| bytes.max(1));
        SendRoom { burst_bytes, last_unreliable: self.send_queue.last_unreliable }
    }

    /// Holds the other channels' data back until the tracked bunch `id` of `channel` has arrived.
    pub fn set_barrier(&mut self, channel: ChannelIndex, id: SendId) {
        self.send_queue.set_barrier(channel, id);
    }

    /// Queues a control bunch past the back-pressure, for a caller that sends only a few. The
    /// client's first one opens the channel.
    pub fn send_control(
        &mut self,
        mut bunch: WholeBunch,
        id: Option<SendId>,
        resources: &mut Resources,
    ) -> Result<(), CallError> {
        bunch.open = self.may_send()
            && !self.is_control_open()
            && self.channels.control().sender.is_empty()
            && bunch.close.is_none();
        let fragmentation = Fragmentation::of(&bunch, &ChannelKind::Control, resources)?;
        self.enqueue(&bunch, &ChannelKind::Control, fragmentation, id, resources)
    }

    /// The fast path, for most bunches of a game: one fragment on an open channel that stays open,
    /// with a header that is sure to encode. Says whether `bunch` is such a one and was queued.
    #[inline]
    fn try_fast_send(
        &mut self,
        bunch: &WholeBunch,
        id: Option<SendId>,
        resources: &mut Resources,
    ) -> bool {
        let is_plain = !bunch.open
            && bunch.close.is_none()
            && bunch.extra_flags == 0
            && bunch.exports.is_empty()
            && bunch.payload.len() + resources.max_bunch_header_bits <= resources.record_bits
            && bunch.payload.len().div_ceil(8) <= resources.limits.bunch_bytes;
        if !is_plain || !self.is_control_open() {
            return false;
        }
        let Some(channel) = self.channels.open_data_channel(bunch.channel) else { return false };
        if matches!(channel.kind, ChannelKind::Name(Name::Text { .. }))
            || bunch.kind.as_ref().is_some_and(|kind| *kind != channel.kind)
            || !self.send_queue.has_room(
                Demand::new(bunch, 1, false),
                Some(channel),
                &resources.limits,
            )
        {
            return false;
        }
        let mut fragment = bunch.as_fragment((&bunch.payload).into());
        if bunch.reliable {
            fragment.reliable = Some(channel.sender.next_seq());
            fragment.kind = Some(channel.kind.to_static());
        }
        let receipt = id.map(|id| Receipt { id, is_last: true });
        self.send_queue.push(&fragment, receipt, channel, resources).is_ok()
    }

    /// Whether the general path would also take `bunch`, whole and with its channel's kind. Debug
    /// builds, and so the fuzz targets, ask this of each bunch that takes the fast path.
    fn is_one_plain_fragment(&self, bunch: &WholeBunch, resources: &mut Resources) -> bool {
        let opener = Opener::new(resources.side(), false);
        self.channels.kind_to_send(bunch, opener, &resources.limits).is_ok_and(|kind| {
            self.channels.get(bunch.channel).is_some_and(|channel| channel.kind == kind)
                && Fragmentation::of(bunch, &kind, resources)
                    .is_ok_and(|general| general.count == 1)
        })
    }

    #[inline(never)]
    fn send_any(
        &mut self,
        bunch: &WholeBunch,
        id: Option<SendId>,
        client_may_open: bool,
        resources: &mut Resources,
    ) -> Result<(), CallError> {
        let kind = if bunch.channel == ChannelIndex::CONTROL {
            if bunch.close.is_some() || !bunch.reliable {
                return Err(CallError::ControlChannel);
            }
            ChannelKind::Control
        } else if self.is_control_open() {
            let opener = Opener::new(resources.side(), client_may_open);
            self.channels.kind_to_send(bunch, opener, &resources.limits)?
        } else {
            return Err(ChannelError::BeforeControl.into());
        };
        let fragmentation = Fragmentation::of(bunch, &kind, resources)?;
        let channel = self.channels.get(bunch.channel);
        let reopens = channel.is_some_and(|channel| !channel.is_open);
        let demand = Demand::new(bunch, fragmentation.count, reopens);
        if !self.send_queue.has_room(demand, channel, &resources.limits) {
            self.blocked = Some(demand);
            return Err(CallError::Full);
        }
        self.enqueue(bunch, &kind, fragmentation, id, resources)
    }

    /// Fragments a bunch that has passed every check, and queues the fragments. None can fail to encode.
    fn enqueue(
        &mut self,
        bunch: &WholeBunch,
        kind: &ChannelKind<'static>,
        fragmentation: Fragmentation,
        id: Option<SendId>,
        resources: &mut Resources,
    ) -> Result<(), CallError> {
        let channel = self.channels.record_sent(bunch, kind, &resources.limits);
        for (index, mut fragment) in bunch.split(fragmentation.fragment_bytes).enumerate() {
            fragment.reliable = bunch.reliable.then(|| channel.sender.next_seq());
            // The wire has a kind only on a bunch that is reliable or opens.
            fragment.kind = (bunch.reliable || fragment.open).then(|| kind.borrowed());
            let receipt = id.map(|id| Receipt { id, is_last: index + 1 == fragmentation.count });
            let queued = self.send_queue.push(&fragment, receipt, channel, resources);
            debug_assert!(queued.is_ok(), "a bunch is fragmented only if it encodes");
            queued?;
        }
        Ok(())
    }
}

impl Fragmentation {
    /// Checks that `bunch` encodes, and cuts it so that each fragment fits beside the largest packet
    /// header. A retransmission then always fits, however long the ack history has grown (R7).
    #[inline]
    fn of(
        bunch: &WholeBunch,
        kind: &ChannelKind<'_>,
        resources: &mut Resources,
    ) -> Result<Self, CallError> {
        /// The most flags that a fragment's header has beyond those of a whole bunch.
        const FRAGMENT_FLAGS: usize = 3;

        let room = resources.record_bits.saturating_sub(header_bits(bunch, kind, resources)?);
        let size = bunch.payload.len().div_ceil(8).max(bunch.export_bytes());
        if size > resources.limits.bunch_bytes || room < FRAGMENT_FLAGS + 8 {
            return Err(CallError::TooLarge);
        }
        if bunch.exports.is_empty() && bunch.payload.len() <= room {
            return Ok(Self { count: 1, fragment_bytes: room.div_ceil(8) });
        }

        // The package map's exports cannot be cut, whether in a block or at the payload's start.
        let room = room - FRAGMENT_FLAGS;
        if bunch.inline_exports
            || bunch.exports.iter().any(|export| !export.custom && export.bits.len() > room)
        {
            return Err(CallError::TooLarge);
        }
        let has_custom_exports = bunch.exports.iter().any(|export| export.custom);
        if has_custom_exports && !resources.tx.profile.has_custom_exports() {
            return Err(CallError::Encode(EncodeFault::NotInDialect.into()));
        }
        Ok(Self { count: bunch.chunks(room / 8).count(), fragment_bytes: room / 8 })
    }
}

/// The size of the header that `bunch` has if it is not fragmented, found by encoding one.
#[inline]
fn header_bits(
    bunch: &WholeBunch,
    kind: &ChannelKind<'_>,
    resources: &mut Resources,
) -> Result<usize, CallError> {
    // The sequence number and the length take the same bits whatever their values.
    let mut sample = bunch.as_fragment(CowBits::default());
    sample.kind = (bunch.reliable || bunch.open).then(|| kind.borrowed());
    sample.reliable = bunch.reliable.then(|| ChannelSeq::wrapping(0, &resources.tx.profile));
    resources.scratch.clear();
    let mut header = Writer::new(&mut resources.scratch);
    sample.write_header(0, &mut header, &resources.tx)?;
    Ok(header.len())
}
