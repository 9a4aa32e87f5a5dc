//! A misbehaving peer. It knows what its victim expects, so its packets get past the link.

use uewire_proto::codec::bits::{self, BitBuf};
use uewire_proto::codec::bunch::{Bunch, ChannelIndex, CloseReason, Partial};
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::handshake::{Handshake, Step, Ticket, Timestamp, VersionHeader};
use uewire_proto::codec::packet::{
    AckHistory, Feedback, FrameTime, InlineAck, Packet, PacketHeader, PacketInfo, Record,
};
use uewire_proto::codec::profile::PacketFormat;
use uewire_proto::codec::{
    ChannelSeq, Datagram, Ids, NetworkVersion, PacketSeq, Profile, RuntimeFeatures, Side,
};

use super::interpreter::Testbed;
use super::payloads::Payloads;
use super::steps::{Ack, Flaw, ForgedHandshake, ForgedPacket, HandshakeKind};
use crate::report::Checked;

/// More than the header of a forged bunch takes.
const BUNCH_HEADER_BITS: usize = 160;

/// Where a victim's link stands. The numbers may be wrapped or not.
#[derive(Clone, Copy, Debug)]
pub struct LinkNumbers {
    /// The ids of its connection.
    pub ids: Option<Ids>,
    /// The last packet that it accepted.
    pub last_in: i64,
    /// The next that it sends.
    pub next_out: i64,
    /// The last of its own that was acked or lost.
    pub last_resolved: i64,
}

/// What a misbehaving peer has picked up from real handshakes.
#[derive(Clone, Copy, Debug)]
pub struct Overheard {
    /// The ticket of a challenge.
    pub ticket: Option<Ticket>,
    /// The cookie of the server's latest connection.
    pub cookie: Cookie,
    /// That of the connection before.
    pub earlier_cookie: Option<Cookie>,
    /// The ids that the client uses.
    pub ids: Ids,
}

/// Sends the packets of one step.
pub(super) struct Forger<'a, T: Testbed> {
    forged: &'a ForgedPacket,
    client: usize,
    victim: T::End,
    profile: Profile,
    payloads: &'a mut Payloads,
    bed: &'a mut T,
    /// The bunches that have been made and not yet sent, and the bits that they take at most.
    batch: Vec<Bunch<'static>>,
    batch_bits: usize,
}

impl<'a, T: Testbed> Forger<'a, T> {
    pub fn send(
        forged: &'a ForgedPacket,
        client: usize,
        profile: Profile,
        payloads: &'a mut Payloads,
        bed: &'a mut T,
    ) -> Checked {
        let Some(victim) = bed.end(forged.to.into(), client) else { return Ok(()) };
        Self { forged, client, victim, profile, payloads, bed, batch: Vec::new(), batch_bits: 0 }
            .send_all()
    }

    /// The bits of bunches that a forged packet has room for.
    fn packet_room(&self) -> usize {
        (self.profile.max_packet() - 80) * 8
    }

    fn send_all(mut self) -> Checked {
        let forged = self.forged;
        for channel in forged.repeat.channels(forged.bunch.channel) {
            let Some(due) = self.bed.due_bunch(self.victim, channel) else { break };
            let skipped = i64::from(forged.skip_bunches);
            let gap = if forged.fill_gap { skipped.max(0) } else { 0 };
            let mut number = due + skipped;
            for nth in 0..=forged.repeat.more {
                let is_first = nth == 0 && gap == 0;
                for bunch in self.forge_bunch(channel, is_first, nth == forged.repeat.more) {
                    self.add(bunch, number)?;
                    // Duplicates all have one number.
                    number += i64::from(skipped >= 0);
                }
            }
            for number in due..due + gap {
                for bunch in self.forge_bunch(channel, number == due, false).into_iter().take(1) {
                    self.add(bunch, number)?;
                }
            }
        }
        self.send_batch()
    }

    /// One of a step's bunches, or the well-formed fragments of a message that no packet holds.
    fn forge_bunch(
        &mut self,
        channel: ChannelIndex,
        is_first: bool,
        is_last: bool,
    ) -> Vec<Bunch<'static>> {
        let forged @ ForgedPacket { bunch: spec, repeat, .. } = self.forged;
        let room = self.packet_room();
        let payload =
            self.payloads.payload(&spec.content, Side::from(forged.to).peer(), room as u32);
        let mut bunch = Bunch::new(channel, payload);
        bunch.open = spec.open && (is_first || repeat.reopen);
        bunch.close = (spec.close && (is_last || repeat.reopen)).then_some(CloseReason::DESTROYED);
        bunch.kind = (bunch.open || !spec.unreliable).then(|| spec.kind.on_wire(&self.profile));
        bunch.exports = spec.exports;
        bunch.paused = spec.paused;
        bunch.must_be_mapped = spec.must_be_mapped;
        if !is_last && forged.fragment.is_some_and(|fragment| fragment.mixed_flags) {
            bunch.close = (!spec.close).then_some(CloseReason::DORMANCY);
            bunch.paused = !spec.paused;
            bunch.must_be_mapped = !spec.must_be_mapped;
            bunch.extra_flags = (1 << self.profile.bunch_bits()) - 1;
        }
        bunch.partial = forged.fragment.map(|fragment| {
            let last = fragment.last && (is_last || repeat.reopen);
            let mut partial = Partial::new(fragment.first && is_first, last);
            partial.ends_custom_exports =
                fragment.ends_custom_exports && self.profile.has_custom_exports();
            partial
        });
        if bunch.payload.len() <= room {
            return vec![bunch];
        }
        let last = (bunch.payload.len() - 1) / room;
        let fragments = bunch.payload.chunks(room).enumerate().map(|(index, part)| {
            let mut fragment = bunch.with_payload(bits::copy(part));
            fragment.partial = Some(Partial::new(index == 0, index == last));
            fragment
        });
        fragments.collect()
    }

    fn add(&mut self, mut bunch: Bunch<'static>, number: i64) -> Checked {
        let forged = self.forged;
        let bits = bunch.payload.len() + BUNCH_HEADER_BITS;
        if !forged.packed || self.batch_bits + bits > self.packet_room() {
            self.send_batch()?;
        }
        let seq = ChannelSeq::wrapping(number as u16, &self.profile);
        bunch.reliable = (!forged.bunch.unreliable).then_some(seq);
        self.batch.push(bunch);
        self.batch_bits += bits;
        Ok(())
    }

    fn send_batch(&mut self) -> Checked {
        let (forged, bunches) = (self.forged, std::mem::take(&mut self.batch));
        self.batch_bits = 0;
        let format = self.profile.packet();
        let Some(link) = self.bed.link_numbers(self.victim).filter(|_| !bunches.is_empty()) else {
            return Ok(());
        };
        let seq = PacketSeq::wrapping((link.last_in + 1 + i64::from(forged.skip_packets)) as u16);
        let acked = PacketSeq::wrapping(match forged.ack {
            Ack::Newest => link.next_out - 1,
            Ack::Same => link.last_resolved,
            Ack::Stale => link.last_resolved - 1,
            Ack::Unsent => link.next_out,
        } as u16);
        let info = match format {
            PacketFormat::P1 => None,
            PacketFormat::P2 => {
                Some(PacketInfo::Rate { frame_time: FrameTime::Absent, incoming_kibps: 0 })
            }
            _ => Some(PacketInfo::Absent),
        };
        let history = AckHistory::new(&[!forged.lost_mask]).unwrap_or_default();
        let header = PacketHeader::new(seq, info.map(|info| Feedback::new(acked, history, info)));
        let inline_ack = info.is_none().then(|| Record::Ack(InlineAck::new(acked)));
        let records = inline_ack.into_iter().chain(bunches.into_iter().map(Record::Bunch));
        let packet = Packet::from_parts(link.ids, header, records);
        let encrypt_for = (!forged.clear).then_some(self.victim);
        self.bed.inject(forged.to.into(), self.client, Datagram::Packet(packet), encrypt_for)
    }
}

pub(super) fn forge_handshake(
    forged: &ForgedHandshake,
    overheard: Overheard,
    profile: Profile,
) -> Handshake<'static> {
    let blank = Ticket::blank(&profile);
    let mut ticket = overheard.ticket.unwrap_or(blank);
    let mut original = overheard.cookie;
    let mut client_id = overheard.ids.client();
    let mut session_id = overheard.ids.session();
    let mut versions = profile.handshake().version().map(|version| (1, version));
    let mut padding = 12;
    match forged.flaw {
        None => {}
        Some(Flaw::EarlierConnection) => original = overheard.earlier_cookie.unwrap_or(original),
        Some(Flaw::OtherSecret) => ticket.secret_id ^= true,
        Some(Flaw::AlteredCookie) => ticket.cookie.0[19] ^= 1,
        Some(Flaw::LaterTimestamp) => {
            ticket.timestamp = Timestamp::new(ticket.timestamp.seconds() + 1.0, &profile);
        }
        Some(Flaw::AlteredOriginal) => original.0[0] ^= 1,
        Some(Flaw::OtherSession) => session_id = session_id.wrapping_add(1),
        Some(Flaw::OtherClientId) => client_id += 1,
        Some(Flaw::FutureVersion) => versions = versions.map(|_| (5, 5)),
        Some(Flaw::OlderVersion) => versions = versions.map(|(_, version)| (1, version.max(2) - 1)),
        Some(Flaw::TooLittlePadding) => padding = 7,
        Some(Flaw::LeastPadding) => padding = 8,
    }

    let mut packet = Handshake::new(match forged.packet {
        HandshakeKind::Initial | HandshakeKind::RestartInitial => Step::Initial(blank),
        HandshakeKind::Response => Step::Response(ticket),
        HandshakeKind::RestartResponse => Step::RestartResponse { ticket, original },
        HandshakeKind::Challenge => Step::Challenge(ticket),
        HandshakeKind::Ack => Step::Ack(Ticket::accepted(original, &profile)),
        HandshakeKind::RestartRequest => Step::RestartRequest,
        HandshakeKind::VersionUpgrade => Step::VersionUpgrade,
    });
    packet.restart |=
        forged.packet == HandshakeKind::RestartInitial && profile.handshake().has_restart();
    packet.ids = profile.handshake().has_ids().then(|| Ids::wrapping(session_id, client_id));
    if let Some((oldest, version)) = versions {
        let features = RuntimeFeatures::default();
        packet.header =
            Some(VersionHeader::new(oldest, version, NetworkVersion(2), features, &profile));
        packet.padding = BitBuf::from_vec(vec![0; padding]).into();
    }
    packet
}
