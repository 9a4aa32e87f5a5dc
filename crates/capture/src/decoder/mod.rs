//! From UDP payloads to the rows of conversations.

mod classify;
mod decrypt;
mod duplicates;
mod immediate;
mod output;
mod redact;
mod refiner;
mod session;
mod window;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::net::SocketAddr;

use foldhash::fast::RandomState;
use uewire_codec::url::Url;
use uewire_codec::{Profile, Side};
use uewire_proto::channel::Pool;
use uewire_proto::transform::Key;

use crate::source::udp_tunnel;
use crate::{Captured, Route};
pub(crate) use decrypt::Ciphers;
use duplicates::{Fingerprint, RecentlyRouted, Routed};
pub use immediate::Recognition;
use immediate::Unrecognized;
pub use output::{Conversation, ConversationId, Mismatch, Notice, Output, Row, Summary, Undecoded};
pub(crate) use redact::{Redactor, bunches_mut};
use session::Session;

/// A flow is classified when it has this many datagrams, or at the end of the file.
const WINDOW: usize = 96;
/// It is classified sooner if this many datagrams, or this many bytes, wait behind its first.
const MAX_WAITING: usize = 32_768;
const MAX_WAITING_BYTES: usize = 16 << 20;
const MAX_FLOWS: usize = 65_536;
const MAX_SESSIONS: usize = 16_384;
const MAX_SESSION_BYTES: usize = 448 << 20;
/// Past this much state, conversations that closed long ago are ended.
const SWEEP_BYTES: usize = 32 << 20;
/// A closed conversation still sends a few acks. It is over once the capture has gone on for this
/// many datagrams for each open conversation, and this many for each closed one.
const LINGER_PER_OPEN: u64 = 256;
const LINGER_PER_CLOSED: u64 = 8;

/// What to decode, and how.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The dialect. Without it, each conversation's is worked out.
    pub profile: Option<Profile>,
    /// Look only at datagrams to or from this port.
    pub port: Option<u16>,
    /// Give rows only for this conversation.
    pub conversation: Option<ConversationId>,
    /// Overwrite all in each row that is not known to be harmless, keeping its length.
    pub redact: bool,
    /// Leave passwords, tokens and player ids in reports and in the comments of
    /// [`annotate`](crate::annotate). `redact` overrides it.
    pub show_secrets: bool,
    /// The game's key. Each stock cipher is tried with it.
    pub key: Option<Key>,
}

/// Two addresses in order. All lines of a transcript are one flow.
type FlowKey = Option<(SocketAddr, SocketAddr)>;

fn key_of(route: Route) -> FlowKey {
    if let Route::Between(from, to) = route { Some((from.min(to), from.max(to))) } else { None }
}

#[derive(Clone, Copy, Debug, Default)]
enum Class {
    #[default]
    Undecided,
    /// Part of this conversation, whose client has this address in this flow.
    In(ConversationId, Option<SocketAddr>),
    /// Not Unreal's, until this many more datagrams have passed or a handshake seems to begin.
    Unrelated(usize),
}

/// The datagrams between two addresses.
#[derive(Debug, Default)]
struct Flow {
    class: Class,
    /// The positions of its datagrams that wait.
    waiting: VecDeque<u64>,
    /// How many must wait before it is classified, if a window of them were all keep-alives.
    wanted: usize,
    /// How many waited when a tick last found them too few to tell.
    too_few: usize,
    /// How often it was found not to be Unreal's.
    rejections: u32,
    /// How many of its datagrams have been passed over.
    skipped: u64,
    /// The work that dialect searches have spent on it.
    work: u64,
}

/// How long a flow may wait for more datagrams before it is classified.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Urgency {
    /// Until it has a window of them.
    Patient,
    /// Only if they are too few to tell, and no other flow waits behind it.
    Overdue,
    /// Not at all, since too much waits.
    Overflow,
    /// Not at all, and none will come.
    End,
}

/// Sorts the datagrams of a capture into conversations, and reads them. Rows come in the order of
/// the file, after a bounded wait, and memory is bounded whatever the file's size.
#[derive(Debug, Default)]
pub struct Decoder {
    options: Options,
    waiting: VecDeque<Captured>,
    /// The position of the first that waits.
    position: u64,
    /// The datagrams before this position were there at the latest tick.
    position_at_tick: u64,
    waiting_bytes: usize,
    flows: HashMap<FlowKey, Flow, RandomState>,
    sessions: BTreeMap<ConversationId, Box<Session>>,
    /// For each server, the conversation whose dialect is tried first. For each client, its latest.
    servers: HashMap<SocketAddr, ConversationId>,
    clients: HashMap<SocketAddr, ConversationId>,
    recent: RecentlyRouted,
    /// Spare buffers, shared so that an idle conversation holds none.
    pool: Pool,
    /// How many datagrams have been given to conversations.
    routed: u64,
    session_bytes: usize,
    /// What the latest sweep left of `session_bytes`.
    swept_bytes: usize,
    summary: Summary,
    ciphers: Option<Ciphers>,
    /// Whether the named profile may yet turn out to lack the handler bits of a cipher.
    awaits_handler_bits: bool,
    /// What [`push_now`](Self::push_now) keeps of the flows that it has not recognized.
    unrecognized: Unrecognized,
    /// How many unrelated datagrams were those of each kind of tunnel.
    tunnels: BTreeMap<&'static str, u64>,
}

impl Decoder {
    /// A decoder at the start of a file.
    pub fn new(options: Options) -> Self {
        let lacks_bits =
            options.profile.is_some_and(|it| it.handler_bits() == 0 && !it.is_opaque());
        Self {
            options,
            ciphers: options.key.as_ref().map(Ciphers::new),
            awaits_handler_bits: options.key.is_some() && lacks_bits,
            ..Self::default()
        }
    }

    /// Takes the next datagram, and gives `sink` all that need wait no longer.
    pub fn push<E>(
        &mut self,
        captured: Captured,
        sink: &mut impl FnMut(Output<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(captured) = self.admit(captured) else { return Ok(()) };
        self.enqueue(captured);
        if self.awaits_handler_bits { Ok(()) } else { self.advance(Urgency::Patient, sink) }
    }

    /// Makes room for a datagram's flow, and decrypts it. It gives `None` for one on another port.
    fn admit(&mut self, captured: Captured) -> Option<Captured> {
        let key = key_of(captured.route);
        let is_other_port =
            |((a, b), port): ((SocketAddr, SocketAddr), u16)| a.port() != port && b.port() != port;
        if key.zip(self.options.port).is_some_and(is_other_port) {
            return None;
        }
        if self.flows.len() >= MAX_FLOWS + MAX_WAITING {
            let is_live =
                |class| matches!(class, Class::In(id, _) if self.sessions.contains_key(&id));
            self.flows.retain(|_, flow| !flow.waiting.is_empty() || is_live(flow.class));
        }
        Some(self.decrypt(captured))
    }

    fn enqueue(&mut self, captured: Captured) {
        // An ICMP error keeps its place in the queue, but is no evidence of a dialect.
        if !captured.is_port_unreachable {
            let position = self.position + self.waiting.len() as u64;
            self.flows.entry(key_of(captured.route)).or_default().waiting.push_back(position);
        }
        self.waiting_bytes += captured.bytes.len();
        self.waiting.push_back(captured);
    }

    fn decrypt(&mut self, captured: Captured) -> Captured {
        let Some(ciphers) = &self.ciphers else { return captured };
        let captured = ciphers.open_early(captured, self.options.profile);
        if let Some(named) = self.options.profile.filter(|_| self.awaits_handler_bits) {
            let shown = decrypt::with_handler_bits(named, &captured.bytes);
            self.options.profile = shown.or(Some(named));
            let has_room =
                self.waiting.len() < MAX_WAITING && self.waiting_bytes < MAX_WAITING_BYTES;
            self.awaits_handler_bits = shown.is_none() && has_room;
        }
        captured
    }

    /// For live input, to be called a few times a second: gives `sink` the rows that have waited for
    /// more evidence since the call before. Later datagrams may still correct their dialect.
    pub fn handle_tick<E>(
        &mut self,
        sink: &mut impl FnMut(Output<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.advance(Urgency::Overdue, sink)?;
        self.position_at_tick = self.position + self.waiting.len() as u64;
        Ok(())
    }

    /// Gives `sink` all that is left, and ends every conversation.
    pub fn finish<E>(
        mut self,
        sink: &mut impl FnMut(Output<'_>) -> Result<(), E>,
    ) -> Result<Summary, E> {
        self.advance(Urgency::End, sink)?;
        let unrecognized = self.unrecognized();
        self.end(self.sessions.keys().copied().collect(), sink)?;
        unrecognized.into_iter().try_for_each(|notice| sink(Output::Notice(notice)))?;
        for (&name, &count) in &self.tunnels {
            sink(Output::Notice(Notice::Tunnel(name, count)))?;
        }
        Ok(self.summary)
    }

    /// A notice of the flows that fit no dialect although one end is an Unreal server's address.
    fn unrecognized(&self) -> Option<Notice> {
        let is_server =
            |end: SocketAddr| self.servers.contains_key(&end) || end.port() == Url::DEFAULT_PORT;
        let unread = self.flows.iter().filter(|(_, flow)| flow.skipped > 0);
        let flows = || {
            unread.clone().filter_map(|(key, _)| key.filter(|&(a, b)| is_server(a) || is_server(b)))
        };
        flows().min().map(|first| Notice::Unrecognized(flows().count(), first))
    }

    fn is_shown(&self, id: ConversationId) -> bool {
        self.options.conversation.is_none_or(|wanted| wanted == id)
    }

    fn advance<E>(
        &mut self,
        urgency: Urgency,
        sink: &mut impl FnMut(Output<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(front) = self.waiting.front() {
            let key = key_of(front.route);
            let is_full =
                self.waiting.len() > MAX_WAITING || self.waiting_bytes > MAX_WAITING_BYTES;
            let urgency = match urgency {
                Urgency::End => Urgency::End,
                _ if is_full => Urgency::Overflow,
                Urgency::Overdue if self.position < self.position_at_tick => Urgency::Overdue,
                _ => Urgency::Patient,
            };
            let class = match front.is_port_unreachable {
                true => self.flows.get(&key).map_or(Class::Undecided, |flow| flow.class),
                false => match self.classify(key, urgency) {
                    Class::Undecided => break,
                    class => class,
                },
            };
            let Some(captured) = self.waiting.pop_front() else { break };
            self.position += 1;
            self.waiting_bytes -= captured.bytes.len();
            if captured.is_port_unreachable {
                self.report_unreachable(class, &captured, sink)?;
                continue;
            }
            let Some(flow) = self.flows.get_mut(&key) else { continue };
            flow.waiting.pop_front();
            flow.class = class;
            if let Class::In(id, client) = class {
                let skipped = std::mem::take(&mut flow.skipped);
                // A transcript's skipped lines are in the summary.
                if skipped > 0 && key.is_some() && self.is_shown(id) {
                    sink(Output::Notice(Notice::LateStart(id, skipped)))?;
                }
                self.read(id, client, &captured, sink)?;
                continue;
            }
            if let Class::Unrelated(left) = &mut flow.class {
                *left = left.saturating_sub(1);
            }
            flow.skipped += 1;
            if let Some(tunnel) = udp_tunnel(&captured) {
                *self.tunnels.entry(tunnel).or_default() += 1;
            }
            self.summary.unrelated += 1;
            self.summary.unrelated_cut += u64::from(captured.is_cut);
            self.summary.unrelated_lines += u64::from(key.is_none());
        }
        Ok(())
    }

    fn report_unreachable<E>(
        &self,
        class: Class,
        quoted: &Captured,
        sink: &mut impl FnMut(Output<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Class::In(id, client) = class
            && self.sessions.contains_key(&id)
            && self.is_shown(id)
            && let Some(sender) = sender_of(quoted.route, client)
        {
            sink(Output::PortClosed {
                conversation: id,
                side: sender.peer(),
                frame: quoted.frame,
            })?;
        }
        Ok(())
    }

    fn read<E>(
        &mut self,
        id: ConversationId,
        client: Option<SocketAddr>,
        captured: &Captured,
        sink: &mut impl FnMut(Output<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let is_shown = self.is_shown(id);
        let Some(session) = self.sessions.get_mut(&id) else { return Ok(()) };
        if session.take_lone_proxy_header(captured) {
            return Ok(());
        }
        self.summary.rows += u64::from(is_shown);
        let n = is_shown.then_some(self.summary.rows);
        let fingerprint = Fingerprint::of(&captured.bytes);
        let sender = sender_of(captured.route, client);
        self.routed += 1;
        session.last_active = self.routed;
        let opened =
            self.ciphers.as_ref().map(|it| it.open_in(captured, sender, &mut session.conversation));
        let clear = opened.as_deref().unwrap_or(captured);
        session.read(clear, fingerprint, sender, n, &mut self.pool, sink)?;
        let bytes = session.allocated_bytes();
        self.session_bytes =
            self.session_bytes + bytes - std::mem::replace(&mut session.counted_bytes, bytes);
        if let Some(sender) = sender {
            let Captured { route, time, tap, .. } = *captured;
            self.recent.push(Routed { fingerprint, route, time, tap, conversation: id, sender });
        }
        self.limit_memory(sink)
    }

    /// Ends the conversations that are over and, past the limits, the quietest of the others.
    fn limit_memory<E>(
        &mut self,
        sink: &mut impl FnMut(Output<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.session_bytes > SWEEP_BYTES.max(self.swept_bytes + self.swept_bytes / 4) {
            let linger =
                |is_closed: bool| if is_closed { LINGER_PER_CLOSED } else { LINGER_PER_OPEN };
            let wait: u64 = self.sessions.values().map(|it| linger(it.is_closed)).sum();
            let is_over = |it: &Session| it.is_closed && self.routed - it.last_active > wait;
            let over = self.sessions.iter().filter(|(_, session)| is_over(session));
            self.end(over.map(|(&id, _)| id).collect(), sink)?;
            self.swept_bytes = self.session_bytes;
        }
        if self.sessions.len() <= MAX_SESSIONS && self.session_bytes <= MAX_SESSION_BYTES {
            return Ok(());
        }
        self.swept_bytes = 0;
        let mut quietest: Vec<&Session> =
            self.sessions.values().map(|session| &**session).collect();
        quietest.sort_by_key(|session| session.last_active);
        quietest.truncate(quietest.len().div_ceil(4));
        let still_open = quietest.iter().filter(|session| !session.is_closed).count();
        if still_open > 0 {
            sink(Output::Notice(Notice::Evicted(still_open)))?;
        }
        self.end(quietest.iter().map(|session| session.conversation.id).collect(), sink)
    }

    fn end<E>(
        &mut self,
        ids: Vec<ConversationId>,
        sink: &mut impl FnMut(Output<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        for id in ids {
            let Some(session) = self.sessions.remove(&id) else { continue };
            self.session_bytes -= session.counted_bytes;
            if self.is_shown(id) {
                session.end(sink)?;
            }
        }
        self.servers.retain(|_, id| self.sessions.contains_key(id));
        self.clients.retain(|_, id| self.sessions.contains_key(id));
        Ok(())
    }
}

fn sender_of(route: Route, client: Option<SocketAddr>) -> Option<Side> {
    match route {
        Route::Between(from, _) => {
            Some(if Some(from) == client { Side::Client } else { Side::Server })
        }
        Route::From(side) => Some(side),
        Route::Unknown => None,
    }
}
