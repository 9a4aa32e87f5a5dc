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

use super::payloads::Payloads;
use super::steps::{Ack, Flaw, Greeting};
use super::{ForgedHandshake, ForgedPacket};
use crate::report::Checked;

/// More than the header of a forged bunch takes.
const BUNCH_HEADER_BITS: usize = 160;

/// The bunches that a step has made and not yet sent.
#[derive(Debug, Default)]
pub struct Batch {
    bunches: Vec<Bunch<'static>>,
    bits: usize,
}

/// Where a victim's link stands. The numbers may be wrapped or not.
#[derive(Clone, Copy, Debug)]
pub struct Numbers {
    pub ids: Option<Ids>,
    /// The last packet that it accepted, the next that it sends, and the last that was acked or lost.
    pub last_in: i64,
    pub next_out: i64,
    pub last_resolved: i64,
}

/// What the adversary has picked up from real handshakes.
#[derive(Clone, Copy, Debug)]
pub struct Loot {
    pub ticket: Option<Ticket>,
    /// The cookies of the server's latest connection, and of the one before.
    pub cookie: Cookie,
    pub earlier_cookie: Option<Cookie>,
    pub ids: Ids,
}

/// Forges the datagrams of a step. What it knows of its victim, and how it gets a datagram there,
/// is up to the run that it is part of.
pub trait Adversary {
    /// One end of one connection.
    type Victim: Copy;

    fn profile(&self) -> Profile;
    fn payloads(&mut self) -> &mut Payloads;
    /// The end that a step names, if it has a connection.
    fn victim(&mut self, side: Side, client: u8) -> Option<Self::Victim>;
    /// The reliable number that the victim expects on a channel, unless its connection has gone.
    fn due_bunch(&mut self, victim: Self::Victim, channel: ChannelIndex) -> Option<i64>;
    fn numbers(&mut self, victim: Self::Victim) -> Option<Numbers>;
    fn loot(&self, forged: &ForgedHandshake) -> Loot;
    fn send_packet(
        &mut self,
        victim: Self::Victim,
        forged: &ForgedPacket,
        packet: Datagram<'_>,
    ) -> Checked;
    fn send_handshake(&mut self, forged: &ForgedHandshake, packet: Datagram<'_>) -> Checked;

    /// The bits of bunches that a forged packet has room for.
    fn packet_room(&self) -> usize {
        (self.profile().max_packet() - 80) * 8
    }

    fn forge_packets(&mut self, forged: &ForgedPacket) -> Checked {
        let Some(victim) = self.victim(forged.to.into(), forged.client) else { return Ok(()) };
        let mut batch = Batch::default();
        for channel in forged.repeat.channels(forged.bunch.channel) {
            let Some(due) = self.due_bunch(victim, channel) else { break };
            let skipped = i64::from(forged.skip_bunches);
            let gap = if forged.fill_gap { skipped.max(0) } else { 0 };
            let mut number = due + skipped;
            for nth in 0..=forged.repeat.more {
                let is_first = nth == 0 && gap == 0;
                for bunch in self.forge_bunch(forged, channel, is_first, nth == forged.repeat.more)
                {
                    self.add(&mut batch, bunch, number, victim, forged)?;
                    // Duplicates all have one number.
                    number += i64::from(skipped >= 0);
                }
            }
            for number in due..due + gap {
                for bunch in
                    self.forge_bunch(forged, channel, number == due, false).into_iter().take(1)
                {
                    self.add(&mut batch, bunch, number, victim, forged)?;
                }
            }
        }
        self.send_batch(&mut batch, victim, forged)
    }

    /// One of a step's bunches, or the well-formed fragments of a message that no packet holds.
    fn forge_bunch(
        &mut self,
        forged: &ForgedPacket,
        channel: ChannelIndex,
        is_first: bool,
        is_last: bool,
    ) -> Vec<Bunch<'static>> {
        let ForgedPacket { bunch: spec, repeat, .. } = forged;
        let room = self.packet_room();
        let payload =
            self.payloads().payload(&spec.content, Side::from(forged.to).peer(), room as u32);
        let mut bunch = Bunch::new(channel, payload);
        bunch.open = spec.open && (is_first || repeat.reopen);
        bunch.close = (spec.close && (is_last || repeat.reopen)).then_some(CloseReason::DESTROYED);
        bunch.kind = (bunch.open || !spec.unreliable).then(|| spec.kind.on_wire(&self.profile()));
        bunch.exports = spec.exports;
        bunch.paused = spec.paused;
        bunch.must_be_mapped = spec.must_be_mapped;
        if !is_last && forged.fragment.is_some_and(|fragment| fragment.mixed_flags) {
            bunch.close = (!spec.close).then_some(CloseReason::DORMANCY);
            bunch.paused = !spec.paused;
            bunch.must_be_mapped = !spec.must_be_mapped;
            bunch.extra_flags = (1 << self.profile().bunch_bits()) - 1;
        }
        bunch.partial = forged.fragment.map(|fragment| {
            let last = fragment.last && (is_last || repeat.reopen);
            let mut partial = Partial::new(fragment.first && is_first, last);
            partial.ends_custom_exports =
                fragment.ends_custom_exports && self.profile().has_custom_exports();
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

    fn add(
        &mut self,
        batch: &mut Batch,
        mut bunch: Bunch<'static>,
        number: i64,
        victim: Self::Victim,
        forged: &ForgedPacket,
    ) -> Checked {
        let bits = bunch.payload.len() + BUNCH_HEADER_BITS;
        if !forged.packed || batch.bits + bits > self.packet_room() {
            self.send_batch(batch, victim, forged)?;
        }
        let seq = ChannelSeq::wrapping(number as u16, &self.profile());
        bunch.reliable = (!forged.bunch.unreliable).then_some(seq);
        batch.bunches.push(bunch);
        batch.bits += bits;
        Ok(())
    }

    fn send_batch(
        &mut self,
        batch: &mut Batch,
        victim: Self::Victim,
        forged: &ForgedPacket,
    ) -> Checked {
        let Batch { bunches, .. } = std::mem::take(batch);
        let format = self.profile().packet();
        let Some(link) = self.numbers(victim).filter(|_| !bunches.is_empty()) else {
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
        self.send_packet(victim, forged, Datagram::Packet(packet))
    }

    fn forge_handshakes(&mut self, forged: &ForgedHandshake) -> Checked {
        let datagram = Datagram::Handshake(self.forge_handshake(forged));
        (0..=forged.more).try_for_each(|_| self.send_handshake(forged, datagram.clone()))
    }

    fn forge_handshake(&self, forged: &ForgedHandshake) -> Handshake<'static> {
        let profile = self.profile();
        let blank = Ticket::blank(&profile);
        let loot = self.loot(forged);
        let mut ticket = loot.ticket.unwrap_or(blank);
        let mut original = loot.cookie;
        let mut client_id = loot.ids.client();
        let mut session_id = loot.ids.session();
        let mut versions = profile.handshake().version().map(|version| (1, version));
        let mut padding = 12;
        match forged.flaw {
            None => {}
            Some(Flaw::EarlierConnection) => original = loot.earlier_cookie.unwrap_or(original),
            Some(Flaw::OtherSecret) => ticket.secret_id ^= true,
            Some(Flaw::AlteredCookie) => ticket.cookie.0[19] ^= 1,
            Some(Flaw::LaterTimestamp) => {
                ticket.timestamp = Timestamp::new(ticket.timestamp.seconds() + 1.0, &profile);
            }
            Some(Flaw::AlteredOriginal) => original.0[0] ^= 1,
            Some(Flaw::OtherSession) => session_id = session_id.wrapping_add(1),
            Some(Flaw::OtherClientId) => client_id += 1,
            Some(Flaw::FutureVersion) => versions = versions.map(|_| (5, 5)),
            Some(Flaw::OlderVersion) => {
                versions = versions.map(|(_, version)| (1, version.max(2) - 1))
            }
            Some(Flaw::TooLittlePadding) => padding = 7,
            Some(Flaw::LeastPadding) => padding = 8,
        }

        let mut packet = Handshake::new(match forged.packet {
            Greeting::Initial | Greeting::RestartInitial => Step::Initial(blank),
            Greeting::Response => Step::Response(ticket),
            Greeting::RestartResponse => Step::RestartResponse { ticket, original },
            Greeting::Challenge => Step::Challenge(ticket),
            Greeting::Ack => Step::Ack(Ticket::accepted(original, &profile)),
            Greeting::RestartRequest => Step::RestartRequest,
            Greeting::VersionUpgrade => Step::VersionUpgrade,
        });
        packet.restart |=
            forged.packet == Greeting::RestartInitial && profile.handshake().has_restart();
        packet.ids = profile.handshake().has_ids().then(|| Ids::wrapping(session_id, client_id));
        if let Some((oldest, version)) = versions {
            let features = RuntimeFeatures::default();
            packet.header =
                Some(VersionHeader::new(oldest, version, NetworkVersion(2), features, &profile));
            packet.padding = BitBuf::from_vec(vec![0; padding]).into();
        }
        packet
    }
}
