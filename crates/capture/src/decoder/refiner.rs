//! Correcting a conversation's dialect, and narrowing its ties, as its datagrams are read.

use uewire_codec::message::Messages;
use uewire_codec::{Context, Datagram, DecodeError, Profile, Side};
use uewire_proto::WholeBunch;

use super::Conversation;
use crate::dialect::{ActorEvidence, neighbours, refine_messages};
use crate::plausible::{first_kind, is_plausible, reads_well};

/// How often a conversation may look for a better profile, so that noise costs little.
const MAX_REFINEMENTS: u8 = 12;
/// How many packets with a partial or a closing bunch the ties are tested on.
const MAX_TIE_TESTS: u8 = 16;
/// How many actor bunches besides openings are still tested once they can break no tie.
const MAX_BLOCK_TESTS: u8 = 32;

fn decode<'a>(
    bytes: &'a [u8],
    profile: &Profile,
    sender: Side,
) -> Result<Datagram<'a>, DecodeError> {
    Datagram::decode(bytes, &Context::new(*profile, sender))
}

/// Its methods change the conversation's `profile` and `also`.
#[derive(Debug, Default)]
pub(super) struct Refiner {
    refinements: u8,
    tie_tests: u8,
    block_tests: u8,
    /// Datagrams that a better profile must read as this one does.
    witnesses: Vec<(Side, Vec<u8>)>,
    /// Whether there is a witness with a bunch, with a partial bunch, and with a close.
    witnessed: [bool; 3],
    /// The kinds of message, by id, that have read well and so must not change.
    settled_messages: u64,
    actors: ActorEvidence,
}

fn adopt(conversation: &mut Conversation, profile: Profile) {
    conversation.also.retain(|other| *other != profile);
    conversation.profile = profile;
}

impl Refiner {
    pub fn allocated_bytes(&self) -> usize {
        self.witnesses.iter().map(|witness| witness.1.len()).sum()
    }

    /// Decodes a datagram, under a better profile if the present one does not read it.
    pub fn decode<'a>(
        &mut self,
        conversation: &mut Conversation,
        bytes: &'a [u8],
        sender: Side,
    ) -> Result<Datagram<'a>, DecodeError> {
        let current = conversation.profile;
        let decoded = decode(bytes, &current, sender);
        if is_plausible(&decoded) {
            self.take_evidence(conversation, &decoded, bytes, sender);
            return decoded;
        }
        if self.refinements == MAX_REFINEMENTS {
            return decoded;
        }
        self.refinements += 1;
        let fits = |other: &Profile| {
            let agrees = |(sender, bytes): &(Side, Vec<u8>)| {
                decode(bytes, other, *sender) == decode(bytes, &current, *sender)
            };
            bytes.len() <= other.max_packet() + other.prefix_len(sender) + other.suffix_len(sender)
                && is_plausible(&decode(bytes, other, sender))
                && self.witnesses.iter().all(agrees)
        };
        let ties: Vec<Profile> = conversation.also.iter().copied().filter(fits).collect();
        let Some(better) = ties.first().copied().or_else(|| neighbours(&current).find(fits)) else {
            return decoded;
        };
        conversation.also = ties;
        adopt(conversation, better);
        self.witnesses.push((sender, bytes.to_vec()));
        decode(bytes, &better, sender)
    }

    /// Keeps a datagram that shows something new, and drops the ties that read it otherwise.
    fn take_evidence(
        &mut self,
        conversation: &mut Conversation,
        decoded: &Result<Datagram<'_>, DecodeError>,
        bytes: &[u8],
        sender: Side,
    ) {
        let Ok(Datagram::Packet(packet)) = decoded else { return };
        let may_test_ties = !conversation.also.is_empty() && self.tie_tests < MAX_TIE_TESTS;
        if self.witnessed == [true; 3] && !may_test_ties {
            return;
        }
        let mut shown = [packet.records.bunch_count() > 0, false, false];
        for bunch in packet.bunches() {
            shown[1] |= bunch.partial.is_some();
            shown[2] |= bunch.close.is_some();
        }
        let is_new = (0..3).any(|feature| shown[feature] && !self.witnessed[feature]);
        if is_new {
            self.witnessed = [0, 1, 2].map(|feature| shown[feature] || self.witnessed[feature]);
            self.witnesses.push((sender, bytes.to_vec()));
        }
        if is_new || (may_test_ties && (shown[1] || shown[2])) {
            self.tie_tests += 1;
            conversation.also.retain(|tie| decode(bytes, tie, sender) == *decoded);
        }
    }

    /// Takes a whole control bunch. If a better profile reads it, its `messages` are replaced.
    pub fn read_messages(
        &mut self,
        conversation: &mut Conversation,
        bunch: &WholeBunch,
        messages: &mut Result<Messages, DecodeError>,
        sender: Side,
    ) {
        let kind = first_kind(&bunch.payload).map_or(0, |kind| 1_u64 << kind.id());
        if kind & !self.settled_messages == 0 {
            return;
        }
        let read =
            |profile: &Profile| Messages::decode(&bunch.payload, &Context::new(*profile, sender));
        if !reads_well(messages, sender) && self.refinements < MAX_REFINEMENTS {
            self.refinements += 1;
            let tie = conversation.also.iter().copied().find(|tie| reads_well(&read(tie), sender));
            if let Some(better) =
                tie.or_else(|| refine_messages(&conversation.profile, &bunch.payload, sender))
            {
                adopt(conversation, better);
                *messages = read(&better);
            }
        }
        if reads_well(messages, sender) {
            self.settled_messages |= kind;
            conversation.also.retain(|tie| read(tie) == *messages);
        }
    }

    /// Takes a whole bunch that the server sent on an actor channel.
    pub fn read_actor(&mut self, conversation: &mut Conversation, bunch: &WholeBunch) {
        let Conversation { profile, also, .. } = &*conversation;
        if !bunch.open && also.iter().all(|tie| tie.has_same_blocks_as(profile)) {
            if self.block_tests == MAX_BLOCK_TESTS {
                return;
            }
            self.block_tests += 1;
        }
        if let Some(better) =
            self.actors.weigh(bunch, &conversation.profile, &mut conversation.also)
        {
            adopt(conversation, better);
        }
    }
}
