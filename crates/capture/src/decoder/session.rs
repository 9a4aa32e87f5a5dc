//! One conversation whose dialect is known, and how that knowledge is refined.

use uewire_codec::cookie::Cookie;
use uewire_codec::handshake::Step;
use uewire_codec::message::Messages;
use uewire_codec::{Context, Datagram, PacketSeq, Profile, Side};
use uewire_proto::observer::{Observation, Observer};

use super::{Conversation, Notice, Output, Row, Undecoded};
use crate::dialect::{
    ActorEvidence, Dialect, first_kind, is_plausible, mend_messages, neighbours, reads_well,
};
use crate::direction::Guesser;
use crate::{Captured, ChannelNames};

/// How often a conversation may look for a better profile, so that noise costs little.
const REFINEMENTS: u8 = 12;
/// How many handshake packets are kept for a later search.
const KEPT_HANDSHAKES: usize = 6;

#[derive(Debug)]
pub(super) struct Session {
    pub conversation: Conversation,
    /// Whether the user is yet to be told of `conversation` as it stands.
    pub is_news: bool,
    pub cookie: Option<Cookie>,
    /// The client's latest packet.
    pub latest: Option<PacketSeq>,
    pub last_frame: u64,
    /// Its share of the decoder's count of bytes.
    pub counted_bytes: usize,
    /// Whether either side has closed the connection.
    pub is_closed: bool,
    /// The latest handshake packets, for as long as the dialect rests on those alone.
    pub handshakes: Option<Vec<(Side, Vec<u8>)>>,
    observer: Observer,
    names: ChannelNames,
    /// `None` if the user has named the profile.
    actor_evidence: Option<ActorEvidence>,
    guesser: Guesser,
    has_guessed: bool,
    refinements: u8,
    /// Datagrams that a better profile must read as this one does.
    witnesses: Vec<(Side, Vec<u8>)>,
    /// Whether there is a witness with a bunch, with a piece, and with a close.
    witnessed: [bool; 3],
    /// The kinds of message, by id, that have read well and so must not change.
    settled: u64,
}

impl Session {
    /// With `is_fixed`, the user has named the profile.
    pub fn new(conversation: Conversation, is_fixed: bool, has_data: bool) -> Self {
        Self {
            observer: Observer::new(conversation.profile),
            conversation,
            is_news: true,
            cookie: None,
            latest: None,
            last_frame: 0,
            counted_bytes: 0,
            is_closed: false,
            handshakes: (!is_fixed && !has_data).then(Vec::new),
            names: ChannelNames::default(),
            actor_evidence: (!is_fixed).then(ActorEvidence::default),
            guesser: Guesser::default(),
            has_guessed: false,
            refinements: if is_fixed { 0 } else { REFINEMENTS },
            witnesses: Vec::new(),
            witnessed: [is_fixed; 3],
            settled: 0,
        }
    }

    /// Takes the result of a search that has seen the first data packets.
    pub fn restart_with(&mut self, dialect: Dialect) {
        self.is_news |= self.conversation.profile != dialect.profile;
        (self.conversation.profile, self.conversation.also, self.observer) =
            (dialect.profile, dialect.also, Observer::new(dialect.profile));
        for (sender, bytes) in self.handshakes.take().unwrap_or_default() {
            _ = self.observer.handle_datagram(sender, &bytes, &mut Vec::new());
        }
    }

    pub fn bytes(&self) -> usize {
        let kept =
            self.witnesses.iter().chain(self.handshakes.iter().flatten()).map(|kept| kept.1.len());
        size_of::<Self>()
            + self.conversation.also.len() * size_of::<Profile>()
            + self.observer.buffered_bytes()
            + self.names.bytes()
            + kept.sum::<usize>()
    }

    /// Reads a datagram. `n` is its row's number, if it is to have a row.
    pub fn read<E>(
        &mut self,
        captured: &Captured,
        sender: Option<Side>,
        n: Option<u64>,
        sink: &mut impl FnMut(Output<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.last_frame = captured.frame;
        let (sender, is_sure) = sender.map_or_else(
            || self.guesser.sender(&captured.bytes, &self.conversation.profile),
            |side| (side, true),
        );
        let datagram = match captured.is_cut {
            true => Err(Undecoded::Cut(captured.bytes.len())),
            false => self.decode(&captured.bytes, sender).map_err(Undecoded::Malformed),
        };
        let mut observations = Vec::new();
        self.names.begin_datagram();
        if let Ok(datagram) = &datagram {
            self.note(datagram, &captured.bytes, sender);
            self.observer.handle(sender, datagram, &mut observations);
            observations.iter_mut().for_each(|observation| self.digest(observation, sender));
        }
        self.conversation.lost = [Side::Client, Side::Server].map(|side| self.observer.lost(side));

        let Some(n) = n else { return Ok(()) };
        if std::mem::take(&mut self.is_news) {
            sink(Output::Conversation(&self.conversation))?;
        }
        if !is_sure && !std::mem::replace(&mut self.has_guessed, true) {
            sink(Output::Notice(Notice::GuessedSender(captured.frame)))?;
        }
        let cx = Context::new(self.conversation.profile, sender);
        sink(Output::Row(&Row {
            n,
            conversation: &self.conversation,
            captured,
            cx,
            datagram,
            observations: &observations,
            names: &self.names,
        }))
    }

    pub fn end<E>(mut self, sink: &mut impl FnMut(Output<'_>) -> Result<(), E>) -> Result<(), E> {
        let mut stranded = Vec::new();
        [Side::Client, Side::Server]
            .into_iter()
            .for_each(|side| self.observer.finish(side, &mut stranded));
        let names: Vec<_> = stranded
            .iter()
            .flat_map(Observation::messages)
            .map(|message| message.body.name())
            .take(32)
            .collect();
        if !names.is_empty() {
            sink(Output::Notice(Notice::Stranded(self.conversation.id, names)))?;
        }
        sink(Output::Ended(&self.conversation))
    }

    fn decode<'a>(
        &mut self,
        bytes: &'a [u8],
        sender: Side,
    ) -> Result<Datagram<'a>, uewire_codec::DecodeError> {
        let under = |profile: &Profile, sender, bytes| {
            Datagram::decode(bytes, &Context::new(*profile, sender))
        };
        let (current, decoded) =
            (self.conversation.profile, under(&self.conversation.profile, sender, bytes));
        if self.refinements == 0 || is_plausible(&decoded) {
            return decoded;
        }
        self.refinements -= 1;
        let fits = |other: &Profile| {
            let agrees = |(sender, bytes): &(Side, Vec<u8>)| {
                let [theirs, ours] = [other, &current]
                    .map(|profile| Datagram::decode(bytes, &Context::new(*profile, *sender)));
                theirs == ours
            };
            bytes.len() <= other.max_packet()
                && is_plausible(&under(other, sender, bytes))
                && self.witnesses.iter().all(agrees)
        };
        let also: Vec<Profile> = self.conversation.also.iter().copied().filter(fits).collect();
        let Some(better) = also.first().copied().or_else(|| neighbours(&current).find(fits)) else {
            return decoded;
        };
        self.conversation.also = also;
        self.adopt(better);
        self.witnesses.push((sender, bytes.to_vec()));
        under(&better, sender, bytes)
    }

    fn adopt(&mut self, profile: Profile) {
        self.conversation.also.retain(|other| *other != profile);
        (self.conversation.profile, self.is_news) = (profile, true);
        self.observer.refine(profile);
    }

    fn note(&mut self, datagram: &Datagram<'_>, bytes: &[u8], sender: Side) {
        match datagram {
            Datagram::Handshake(packet) => {
                if let Step::Ack(ticket) = packet.step {
                    self.cookie = Some(ticket.cookie);
                }
                if let Some(kept) = &mut self.handshakes {
                    kept.drain(..kept.len().saturating_sub(KEPT_HANDSHAKES - 1));
                    kept.push((sender, bytes.to_vec()));
                }
            }
            Datagram::Packet(packet) => {
                self.latest =
                    Some(packet.header.seq).filter(|_| sender == Side::Client).or(self.latest);
                let before = self.witnessed;
                for bunch in packet.bunches().take_while(|_| before != [true; 3]) {
                    self.witnessed = [
                        true,
                        self.witnessed[1] || bunch.partial.is_some(),
                        self.witnessed[2] || bunch.close.is_some(),
                    ];
                }
                if self.witnessed != before {
                    self.witnesses.push((sender, bytes.to_vec()));
                }
            }
            Datagram::Opaque(_) => {}
        }
    }

    fn digest(&mut self, observation: &mut Observation, sender: Side) {
        let profile = self.conversation.profile;
        match observation {
            Observation::Connected => {
                (self.names, self.is_closed) = (ChannelNames::default(), false)
            }
            Observation::Bunch { bunch, messages: None, .. } => {
                if sender == Side::Server
                    && self.names.is_actor(bunch)
                    && let Some(evidence) = &mut self.actor_evidence
                    && let Some(better) =
                        evidence.weigh(bunch, &profile, &mut self.conversation.also)
                {
                    self.adopt(better);
                }
                self.names.learn(bunch, &Context::new(self.conversation.profile, sender))
            }
            Observation::Bunch { bunch, messages: Some(messages), .. } => {
                self.is_closed |= bunch.close.is_some();
                let kind = first_kind(&bunch.payload).map_or(0, |kind| 1_u64 << kind.id());
                if self.refinements > 0
                    && kind & !self.settled != 0
                    && !reads_well(messages, sender)
                {
                    self.refinements -= 1;
                    if let Some(better) = mend_messages(&profile, &bunch.payload, sender) {
                        self.conversation.also.clear();
                        self.adopt(better);
                    }
                }
                if self.conversation.profile != profile {
                    *messages = Messages::decode(
                        &bunch.payload,
                        &Context::new(self.conversation.profile, sender),
                    );
                }
                self.settled |= if reads_well(messages, sender) { kind } else { 0 };
            }
            _ => {}
        }
    }
}
