//! The bunches that a step describes, and their sending by an application.

use uewire_proto::channel::Export;
use uewire_proto::codec::bits::{self, BitBuf};
use uewire_proto::codec::bunch::{ChannelIndex, ChannelKind, CloseReason};
use uewire_proto::codec::primitive::{Name, NetString};
use uewire_proto::codec::{Context, Profile, Side};
use uewire_proto::{CallError, WholeBunch};

use super::{EndId, World};
use crate::report::{Checked, require_eq};
use crate::scenario::steps::{BunchSpec, Kind, Repeats};
use crate::scenario::{Content, Sending};

/// The longest payload: a byte over the default limit.
const MOST_BITS: u32 = 65_537 * 8;

impl Kind {
    pub(super) fn on_wire(self, profile: &Profile) -> ChannelKind<'static> {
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
    pub(super) fn channels(self, first: u16) -> impl Iterator<Item = ChannelIndex> {
        (0..=u32::from(self.more_channels)).map(move |more| ChannelIndex(u32::from(first) + more))
    }
}

impl World {
    /// Bits that no earlier payload of four bytes or more has had.
    pub(super) fn unique_bits(&mut self, len: usize) -> BitBuf {
        self.payloads = self.payloads.wrapping_add(1);
        let mut bytes = self.payloads.to_le_bytes().repeat(len.div_ceil(32));
        // The marks keep the fragments of one payload apart.
        bytes
            .iter_mut()
            .step_by(61)
            .zip((0..=u8::MAX).cycle())
            .for_each(|(byte, mark)| *byte ^= mark);
        bits::from_bytes(bytes, len)
    }

    /// A payload. If it is just bits, it has `most_bits` at most.
    pub(super) fn payload(&mut self, content: &Content, sender: Side, most_bits: u32) -> BitBuf {
        match content {
            Content::Bits(bits) => self.unique_bits((*bits).min(most_bits) as usize),
            Content::Hex(digits) => {
                BitBuf::from_vec(hex::decode(digits.as_str()).unwrap_or_default())
            }
            Content::Message(message) => message.encode(&Context::new(self.profile, sender)),
        }
    }

    fn whole_bunch(&mut self, spec: &BunchSpec, channel: ChannelIndex, sender: Side) -> WholeBunch {
        let payload = self.payload(&spec.content, sender, MOST_BITS);
        let mut bunch = WholeBunch::opening(channel, spec.kind.on_wire(&self.profile), payload);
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

    pub(super) fn send(&mut self, sending: &Sending) -> Checked {
        let Sending { from, client, bunch: spec, repeat, .. } = sending;
        let Some(end) = self.end_of((*from).into(), *client) else { return Ok(()) };
        for channel in repeat.channels(spec.channel) {
            for nth in 0..=repeat.more {
                let mut bunch = self.whole_bunch(spec, channel, (*from).into());
                bunch.open = spec.open && (repeat.reopen || nth == 0);
                let closes = spec.close && (repeat.reopen || nth == repeat.more);
                bunch.close = closes.then_some(CloseReason::DORMANCY);
                let mut refusal = self.send_once(end, &bunch, sending.tracked)?;
                if refusal == Some(CallError::Full) && sending.persist {
                    self.settle()?;
                    self.flush(2)?;
                    refusal = self.send_once(end, &bunch, sending.tracked)?;
                }
                // The next like it would be refused too.
                if refusal.is_some() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Gives why the endpoint refused the bunch, if it did.
    fn send_once(
        &mut self,
        end: EndId,
        bunch: &WholeBunch,
        is_tracked: bool,
    ) -> Checked<Option<CallError>> {
        let result = match end {
            EndId::Server(serial) => {
                let Some(id) = self.id_of(serial) else { return Ok(Some(CallError::Closed)) };
                self.server.with(|server| match is_tracked {
                    true => server.send_tracked(id, bunch).map(Some),
                    false => server.send(id, bunch).map(|()| None),
                })
            }
            // While a send waited for room, the client may have gone on to another connection.
            EndId::Client(index, serial) if self.players[index].model.serial != serial => {
                return Ok(Some(CallError::Closed));
            }
            EndId::Client(index, _) => self.players[index].client.with(|client| match is_tracked {
                true => client.send_tracked(bunch).map(Some),
                false => client.send(bunch).map(|()| None),
            }),
        };
        match self.connection(end) {
            Some(connection) => {
                if let Some(digest) = connection.check_send(bunch, result)? {
                    self.ledgers.note_sent(end, digest, result.unwrap_or_default());
                }
            }
            None => require_eq!("E1", "the send to give", Err(CallError::Closed), result),
        }
        Ok(result.err())
    }
}
