//! The bunches that a step describes.

use uewire_proto::WholeBunch;
use uewire_proto::channel::Export;
use uewire_proto::codec::bits::{self, BitBuf};
use uewire_proto::codec::bunch::{ChannelIndex, ChannelKind, CloseReason};
use uewire_proto::codec::message::MessageKind;
use uewire_proto::codec::primitive::{Name, NetString};
use uewire_proto::codec::{Context, NetworkVersion, Profile, Side};

use super::content::Content;
use super::steps::{Kind, Repeats, Sending};

/// The longest payload: a byte over the default limit.
const MOST_BITS: u32 = 65_537 * 8;

impl Kind {
    pub fn on_wire(self, profile: &Profile) -> ChannelKind<'static> {
        match (self, profile.has_channel_names()) {
            (Self::Actor, _) => ChannelKind::Actor,
            (Self::Voice, _) => ChannelKind::Voice,
            (Self::Control, _) => ChannelKind::Control,
            (Self::Other, true) => ChannelKind::DATA_STREAM,
            (Self::Other, false) => ChannelKind::Type(3),
            (Self::Custom, true) => {
                ChannelKind::Name(Name::Text { text: NetString::new("Chat"), number: 0 })
            }
            (Self::Custom, false) => ChannelKind::Type(5),
        }
    }
}

impl Repeats {
    /// The channels that a step's bunches go on.
    pub fn channels(self, first: u16) -> impl Iterator<Item = ChannelIndex> {
        (0..=u32::from(self.more_channels)).map(move |more| ChannelIndex(u32::from(first) + more))
    }
}

/// Makes the payloads of one run.
#[derive(Debug)]
pub(super) struct Payloads {
    profile: Profile,
    /// The server's network version, which a step's Hello calls 1.
    build: NetworkVersion,
    count: u32,
}

impl Payloads {
    pub fn new(profile: Profile, build: NetworkVersion) -> Self {
        Self { profile, build, count: 0 }
    }

    /// Bits that no earlier payload of four bytes or more has had.
    fn unique_bits(&mut self, len: usize) -> BitBuf {
        self.count = self.count.wrapping_add(1);
        let mut bytes = self.count.to_le_bytes().repeat(len.div_ceil(32));
        // The marks keep the fragments of one payload apart.
        bytes
            .iter_mut()
            .step_by(61)
            .zip((0..=u8::MAX).cycle())
            .for_each(|(byte, mark)| *byte ^= mark);
        bits::from_bytes(bytes, len)
    }

    /// A payload. If it is just bits, it has `most_bits` at most.
    pub fn payload(&mut self, content: &Content, sender: Side, most_bits: u32) -> BitBuf {
        match content {
            Content::Bits(bits) => self.unique_bits(most_bits.min(*bits) as usize),
            Content::Hex(digits) => BitBuf::from_vec(hex::decode(digits).unwrap_or_default()),
            Content::Message(message) => {
                let mut message = message.clone();
                if message.kind.0 == MessageKind::Hello && message.number == 1 {
                    message.number = self.build.0.cast_signed();
                }
                message.encode(&Context::new(self.profile, sender))
            }
        }
    }

    /// The `nth` bunch that a step has an application send on this channel.
    pub fn whole_bunch(
        &mut self,
        sending: &Sending,
        channel: ChannelIndex,
        nth: u16,
    ) -> WholeBunch {
        let Sending { from, bunch: spec, repeat, .. } = sending;
        let payload = self.payload(&spec.content, (*from).into(), MOST_BITS);
        let mut bunch = WholeBunch::opening(channel, spec.kind.on_wire(&self.profile), payload);
        bunch.open = spec.open && (repeat.reopen || nth == 0);
        let closes = spec.close && (repeat.reopen || nth == repeat.more);
        bunch.close = closes.then_some(CloseReason::DORMANCY);
        bunch.reliable = !spec.unreliable;
        bunch.paused = spec.paused;
        bunch.must_be_mapped = spec.must_be_mapped;
        if spec.exports {
            bunch.exports =
                vec![Export::new(self.unique_bits(45)), Export::new(self.unique_bits(700))];
            bunch.exports[0].custom = self.profile.has_custom_exports();
        }
        bunch
    }
}
