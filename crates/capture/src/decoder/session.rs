//! One conversation whose dialect is known: reading its datagrams into rows.

use std::net::SocketAddr;

use uewire_codec::cookie::Cookie;
use uewire_codec::handshake::Step;
use uewire_codec::{Context, Datagram, PacketSeq, Profile, Side};
use uewire_proto::channel::Pool;
use uewire_proto::observer::{Observation, Observer};

use super::duplicates::{DuplicateFilter, Fingerprint};
use super::refiner::Refiner;
use super::{Conversation, ConversationId, Notice, Options, Output, Redactor, Row, Undecoded};
use crate::dialect::{Dialect, Payload};
use crate::direction::{Guesser, SIDES};
use crate::plausible::may_be_initial;
use crate::role::{HandlerExchange, Role};
use crate::{Captured, ChannelNames, proxy};

/// How many datagrams are kept for a later search, and how many such searches there may be.
const MAX_HISTORY: usize = 32;
const MAX_SEARCHES: u8 = 32;

#[derive(Debug)]
struct Kept {
    sender: Side,
    bytes: Vec<u8>,
    is_keep_alive: bool,
}

/// The state of a dialect that rests on little, such as handshake packets or keep-alives alone.
#[derive(Debug, Default)]
struct Provisional {
    history: Vec<Kept>,
    /// How many of the next datagrams the latest search has seen already.
    searched_ahead: usize,
    searches: u8,
}

#[derive(Debug)]
pub(super) struct Session {
    pub conversation: Conversation,
    pub cookie: Option<Cookie>,
    /// The client's latest packet.
    pub latest: Option<PacketSeq>,
    /// The decoder's count of datagrams when this conversation had its latest.
    pub last_active: u64,
    /// Its share of the decoder's count of bytes.
    pub counted_bytes: usize,
    /// Whether the server has sent anything.
    pub has_answer: bool,
    /// Whether either side has closed the connection.
    pub is_closed: bool,
    /// Whether the user is yet to be told of `conversation` as it stands.
    is_news: bool,
    /// How many things spoke against the dialect when it was found.
    flaws: u32,
    /// The text of the profile, which every JSON row repeats.
    engine: String,
    provisional: Option<Provisional>,
    /// `None` if the user has named the profile.
    refiner: Option<Refiner>,
    observer: Observer,
    names: ChannelNames,
    duplicates: DuplicateFilter,
    exchange: HandlerExchange,
    guesser: Guesser,
    has_guessed_sender: bool,
    redactor: Redactor,
}

fn is_keep_alive(datagram: &Datagram<'_>) -> bool {
    matches!(datagram, Datagram::Packet(packet) if packet.records.bunch_count() == 0)
}

impl Session {
    /// The dialect was found from the first `searched` datagrams.
    pub fn new(
        id: ConversationId,
        ends: Option<(SocketAddr, SocketAddr)>,
        dialect: Dialect,
        searched: usize,
        options: &Options,
    ) -> Self {
        let Dialect { profile, also, guess, flaws, is_conclusive, .. } = dialect;
        let provisional = Provisional { searched_ahead: searched, ..Provisional::default() };
        Self {
            conversation: Conversation {
                id,
                ends,
                profile,
                also,
                lost: [0; 2],
                guess,
                wrapper: None,
                reply_source: None,
                cipher: None,
                undecrypted: 0,
            },
            cookie: None,
            latest: None,
            last_active: 0,
            counted_bytes: 0,
            has_answer: false,
            is_closed: false,
            is_news: true,
            flaws,
            engine: String::new(),
            provisional: (!is_conclusive).then_some(provisional),
            refiner: options.profile.is_none().then(Refiner::default),
            observer: Observer::new(profile),
            names: ChannelNames::default(),
            duplicates: DuplicateFilter::default(),
            exchange: HandlerExchange::default(),
            guesser: Guesser::default(),
            has_guessed_sender: false,
            redactor: Redactor::new(options),
        }
    }

    /// The dialect as it stands.
    pub fn dialect(&self) -> Dialect {
        let Conversation { profile, also, guess, .. } = &self.conversation;
        Dialect { also: also.clone(), guess: *guess, flaws: self.flaws, ..Dialect::named(*profile) }
    }

    pub fn is_provisional(&self) -> bool {
        self.provisional.is_some()
    }

    /// Whether the next datagram is new evidence for a provisional dialect.
    pub fn wants_search(&self, next: &Captured, sender: Option<Side>) -> bool {
        let is_due = |it: &&Provisional| it.searched_ahead == 0 && !next.is_cut;
        let Some(Provisional { history, .. }) = self.provisional.as_ref().filter(is_due) else {
            return false;
        };
        let cx = Context::new(self.conversation.profile, sender.unwrap_or(Side::Client));
        let decoded =
            Datagram::decode(&next.bytes[proxy::unread_len(&next.bytes, &cx.profile)..], &cx);
        match decoded {
            Ok(Datagram::Handshake(_)) => false,
            // The first may have decoded by chance, since a handshake shows nothing of a packet's header.
            Ok(it) if is_keep_alive(&it) => !history.iter().any(|kept| kept.is_keep_alive),
            _ => true,
        }
    }

    /// The datagrams that were kept for a later search.
    pub fn history(&self) -> impl Iterator<Item = Payload<'_>> {
        let kept = self.provisional.iter().flat_map(|provisional| &provisional.history);
        kept.map(|kept| Payload { sender: Some(kept.sender), bytes: &kept.bytes, is_cut: false })
    }

    /// Takes the result of a search that has seen the history and the next `searched` datagrams.
    pub fn revise(&mut self, found: Option<Dialect>, searched: usize) {
        let Some(mut provisional) = self.provisional.take() else { return };
        provisional.searches += 1;
        provisional.searched_ahead = searched;
        let is_conclusive = found.as_ref().is_some_and(|dialect| dialect.is_conclusive);
        if let Some(Dialect { profile, also, guess, flaws, .. }) = found {
            if profile != self.conversation.profile {
                self.observer = Observer::new(profile);
                self.refiner = Some(Refiner::default());
                for Kept { sender, bytes, .. } in &provisional.history {
                    let bytes = &bytes[proxy::unread_len(bytes, &profile)..];
                    _ = self.observer.handle_datagram(*sender, bytes, &mut Vec::new());
                }
            }
            let revised = Conversation { profile, also, guess, ..self.conversation.clone() };
            self.is_news |= revised != self.conversation;
            self.conversation = revised;
            self.flaws = flaws;
        }
        self.provisional =
            Some(provisional).filter(|it| !is_conclusive && it.searches < MAX_SEARCHES);
    }

    pub fn set_profile(&mut self, profile: Profile) {
        self.conversation.profile = profile;
        self.is_news = true;
    }

    pub fn move_client(&mut self, client: SocketAddr) {
        self.conversation.ends = self.conversation.ends.map(|ends| (client, ends.1));
        self.is_news = true;
    }

    pub fn set_reply_source(&mut self, source: SocketAddr) {
        self.conversation.reply_source = Some(source);
        self.is_news = true;
    }

    pub fn allocated_bytes(&self) -> usize {
        size_of::<Self>()
            + self.conversation.also.len() * size_of::<Profile>()
            + self.observer.buffered_bytes()
            + self.names.bytes()
            + self.redactor.allocated_bytes()
            + self.duplicates.allocated_bytes()
            + self.refiner.as_ref().map_or(0, Refiner::allocated_bytes)
            + self.history().map(|kept| size_of::<Kept>() + kept.bytes.len()).sum::<usize>()
    }

    /// Notes the name of a proxy's header. Returns whether the datagram is nothing else, as the first
    /// that nginx sends is; such a one gets no row.
    pub fn take_lone_proxy_header(&mut self, captured: &Captured) -> bool {
        let profile = &self.conversation.profile;
        let name = proxy::name(&captured.bytes, profile.prefix_len(Side::Client));
        self.is_news |= name.is_some() && self.conversation.wrapper.is_none();
        self.conversation.wrapper = self.conversation.wrapper.or(name);
        // A transcript has a row for each of its lines.
        name.is_some()
            && self.conversation.ends.is_some()
            && proxy::unread_len(&captured.bytes, profile) == captured.bytes.len()
    }

    /// Reads a datagram. `n` is its row's number, if it is to have a row.
    pub fn read<E>(
        &mut self,
        captured: &Captured,
        fingerprint: Fingerprint,
        sender: Option<Side>,
        n: Option<u64>,
        pool: &mut Pool,
        sink: &mut impl FnMut(Output<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let before = (self.conversation.profile, self.conversation.also.len());
        let proxy_header_len = proxy::unread_len(&captured.bytes, &self.conversation.profile);
        let bytes = &captured.bytes[proxy_header_len..];
        let (sender, is_sure) = match sender {
            Some(sender) => (sender, true),
            None => self.guesser.sender(bytes, &self.conversation.profile),
        };
        self.has_answer |= sender == Side::Server;

        let datagram = self.decode(bytes, captured.is_cut, sender);
        let is_data_packet = matches!(datagram, Ok(Datagram::Packet(_)));
        let duplicate_of = self.duplicates.check(captured, fingerprint, sender, is_data_packet);
        let bunch_count =
            if let Ok(Datagram::Packet(it)) = &datagram { it.records.bunch_count() } else { 0 };
        let mut observations = Vec::with_capacity(bunch_count);
        self.names.begin_datagram();
        if let Some(provisional) = &mut self.provisional {
            provisional.searched_ahead = provisional.searched_ahead.saturating_sub(1);
        }
        let is_echo = sender == Side::Server
            && self.duplicates.has_sent(Side::Client, fingerprint)
            && may_be_initial(bytes);
        let mut role = is_echo.then_some(Role::Echo);
        if duplicate_of.is_none() && !is_echo {
            self.remember(captured, datagram.as_ref().ok(), sender);
            if let Ok(datagram) = &datagram {
                role =
                    self.exchange.handle(datagram, sender, captured.time).then_some(Role::Handler);
                self.observe(datagram, sender, pool, &mut observations);
            }
        }
        self.is_news |= before != (self.conversation.profile, self.conversation.also.len());

        if role == Some(Role::Handler) {
            // No key opens a handler's own packets, nor those that went before as they do.
            self.conversation.undecrypted = 0;
        }
        let Some(n) = n else { return Ok(()) };
        let cx = Context::new(self.conversation.profile, sender);
        if let Ok(Datagram::Packet(packet)) = &datagram {
            self.redactor.learn(packet, &observations, &cx);
        }
        if std::mem::take(&mut self.is_news) {
            self.engine = self.conversation.profile.to_string();
            sink(Output::Conversation(&self.conversation))?;
        }
        if !is_sure && !std::mem::replace(&mut self.has_guessed_sender, true) {
            sink(Output::Notice(Notice::GuessedSender(captured.frame)))?;
        }
        let row = Row {
            n,
            conversation: &self.conversation,
            captured,
            cx,
            datagram,
            observations: &observations,
            names: &self.names,
            duplicate_of,
            role,
            proxy_header_len,
            engine: &self.engine,
            redactor: &self.redactor,
        };
        let result = row.for_sink(|row| sink(Output::Row(row)));
        drop(row);
        for observation in observations {
            if let Observation::Bunch { bunch, .. } = observation {
                pool.recycle(bunch);
            }
        }
        result
    }

    pub fn end<E>(mut self, sink: &mut impl FnMut(Output<'_>) -> Result<(), E>) -> Result<(), E> {
        let mut stranded = Vec::new();
        SIDES.into_iter().for_each(|side| self.observer.finish(side, &mut stranded));
        let messages = stranded.iter().flat_map(Observation::messages);
        let names: Vec<_> = messages.map(|message| message.body.name()).take(32).collect();
        if !names.is_empty() {
            sink(Output::Notice(Notice::Stranded(self.conversation.id, names)))?;
        }
        if let Some(notice) = self.conversation.key_notice() {
            sink(Output::Notice(notice))?;
        }
        sink(Output::Ended(&self.conversation))
    }

    fn decode<'a>(
        &mut self,
        bytes: &'a [u8],
        is_cut: bool,
        sender: Side,
    ) -> Result<Datagram<'a>, Undecoded> {
        if is_cut {
            return Err(Undecoded::Cut(bytes.len()));
        }
        let decoded = match &mut self.refiner {
            Some(refiner) => refiner.decode(&mut self.conversation, bytes, sender),
            None => Datagram::decode(bytes, &Context::new(self.conversation.profile, sender)),
        };
        decoded.map_err(Undecoded::Malformed)
    }

    /// Keeps what a later search needs, and what tells this conversation when it restarts from a new address.
    fn remember(&mut self, captured: &Captured, datagram: Option<&Datagram<'_>>, sender: Side) {
        match datagram {
            Some(Datagram::Handshake(packet)) => {
                if let Step::Ack(ticket) = packet.step {
                    self.cookie = Some(ticket.cookie);
                }
            }
            Some(Datagram::Packet(packet)) if sender == Side::Client => {
                self.latest = Some(packet.header.seq)
            }
            _ => {}
        }
        if let Some(Provisional { history, .. }) =
            self.provisional.as_mut().filter(|_| !captured.is_cut)
        {
            if history.len() == MAX_HISTORY {
                history.remove(history.iter().position(|kept| kept.is_keep_alive).unwrap_or(0));
            }
            let is_keep_alive = datagram.is_some_and(is_keep_alive);
            history.push(Kept { sender, bytes: captured.bytes.clone(), is_keep_alive });
        }
    }

    fn observe(
        &mut self,
        datagram: &Datagram<'_>,
        sender: Side,
        pool: &mut Pool,
        observations: &mut Vec<Observation>,
    ) {
        self.observer.refine(self.conversation.profile);
        self.observer.handle_with_pool(sender, datagram, pool, observations);
        self.conversation.lost = SIDES.map(|side| self.observer.lost(side));
        for observation in observations {
            match observation {
                Observation::Connected => {
                    self.names = ChannelNames::default();
                    self.is_closed = false;
                    self.duplicates.restart();
                }
                Observation::Bunch { bunch, messages: Some(messages), .. } => {
                    self.is_closed |= bunch.close.is_some();
                    if let Some(refiner) = &mut self.refiner {
                        refiner.read_messages(&mut self.conversation, bunch, messages, sender);
                    }
                }
                Observation::Bunch { bunch, .. } => {
                    if let Some(refiner) = &mut self.refiner
                        && sender == Side::Server
                        && self.names.is_actor(bunch)
                    {
                        refiner.read_actor(&mut self.conversation, bunch);
                    }
                    self.names.learn(bunch, &Context::new(self.conversation.profile, sender));
                }
                _ => {}
            }
        }
    }
}
