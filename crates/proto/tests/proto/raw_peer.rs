//! A client that writes its packets by hand, against a real server whose events are left to the test.

use std::collections::BTreeMap;

use uewire_proto::codec::bunch::Partial;
use uewire_proto::codec::packet::PacketHeader;
use uewire_proto::codec::{ChannelSeq, Ids};

use crate::*;

#[derive(Clone)]
pub struct RawPeer {
    pub server: Server,
    pub now: Instant,
    pub profile: Profile,
    ids: Option<Ids>,
    header: PacketHeader,
    /// The first reliable number of every channel.
    first: ChannelSeq,
    /// How many reliable numbers have been given out on each channel.
    counts: BTreeMap<ChannelIndex, i32>,
}

impl RawPeer {
    /// Takes over from the client of `net`, which has sent its Hello.
    pub fn take_over<M>(net: &Net<M>) -> Self {
        let server = net.servers[0].server.clone();
        let profile = server.config().common.profile;
        let sent = net.transits().iter().filter(|transit| transit.sender == Side::Client);
        let packets: Vec<_> = sent.filter_map(|transit| packet_in(transit, profile)).collect();
        let seqs: Vec<_> =
            packets.iter().flat_map(Packet::bunches).filter_map(|bunch| bunch.reliable).collect();
        let last = packets.last().unwrap();
        Self {
            server,
            now: net.now(),
            profile,
            ids: last.ids,
            header: last.header,
            first: seqs[0],
            counts: [(ChannelIndex::CONTROL, seqs.len() as i32)].into(),
        }
    }

    pub fn joined(profile: Profile, configure: impl FnOnce(&mut Limits)) -> Self {
        let mut net = pair_with(profile, |_, server| configure(&mut server.common.limits));
        join(&mut net);
        Self::take_over(&net)
    }

    /// The channel's next reliable bunch. It is not sent, so dropping it leaves a gap.
    pub fn reliable(&mut self, channel: u32, payload: BitBuf) -> Bunch<'static> {
        let mut bunch = Bunch::new(ChannelIndex(channel), payload);
        let count = self.counts.entry(bunch.channel).or_default();
        bunch.reliable = Some(self.first.offset(*count));
        bunch.open = *count == 0 && channel > 1;
        bunch.kind = Some(match channel {
            0 => ChannelKind::Control,
            1 => ChannelKind::Voice,
            _ if self.profile.has_channel_names() => ChannelKind::DATA_STREAM,
            _ => ChannelKind::Type(3),
        });
        *count += 1;
        bunch
    }

    /// The channel's next reliable bunch, in fragments of 512 bytes.
    pub fn fragments(&mut self, channel: u32, payload: &BitBuf) -> Vec<Bunch<'static>> {
        let chunks: Vec<_> = payload.as_raw_slice().chunks(512).collect();
        let mut fragments = Vec::new();
        for (index, chunk) in chunks.iter().enumerate() {
            let mut fragment = self.reliable(channel, BitBuf::from_slice(chunk));
            fragment.partial = Some(Partial::new(index == 0, index + 1 == chunks.len()));
            fragments.push(fragment);
        }
        fragments
    }

    /// The next packet, with these bunches.
    pub fn datagram(&mut self, bunches: &[Bunch<'static>]) -> Vec<u8> {
        self.header.seq = self.header.seq.offset(1);
        let records = bunches.iter().cloned().map(Record::Bunch);
        let packet = Packet::from_parts(self.ids, self.header, records);
        encode(&Datagram::Packet(packet), self.profile, Side::Client)
    }

    /// Has the packets to come ack all of the server's up to the one in this datagram.
    pub fn ack(&mut self, datagram: &[u8]) {
        let cx = Context::new(self.profile, Side::Server);
        let Ok(Datagram::Packet(packet)) = Datagram::decode(datagram, &cx) else { panic!() };
        let feedback = self.header.feedback.as_mut().unwrap();
        feedback.acked = packet.header.seq;
        feedback.history = codec::packet::AckHistory::new(&[u32::MAX]).unwrap();
    }

    pub fn deliver(&mut self, datagram: &[u8]) {
        self.server.handle_datagram(self.now, Network::CLIENT, datagram);
    }

    pub fn send(&mut self, bunches: &[Bunch<'static>]) {
        let datagram = self.datagram(bunches);
        self.deliver(&datagram);
    }

    pub fn events(&mut self) -> Vec<ServerEvent> {
        std::iter::from_fn(|| self.server.poll_event()).map(|(_, event)| event).collect()
    }
}
