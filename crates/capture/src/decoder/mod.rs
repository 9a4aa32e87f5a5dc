//! From UDP payloads to the rows of conversations.

mod classify;
mod output;
mod session;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::net::SocketAddr;

use uewire_codec::{Profile, Side};

use crate::{Captured, Route};
pub use output::{Conversation, ConversationId, Mismatch, Notice, Output, Row, Summary, Undecoded};
use session::Session;

/// A flow is judged when it has this many datagrams, or at the end of the file.
const WINDOW: usize = 96;
/// Or when this much waits behind its first datagram.
const MAX_WAITING: usize = 32_768;
const MAX_WAITING_BYTES: usize = 16 << 20;
const MAX_FLOWS: usize = 65_536;
const MAX_LIVE: usize = 16_384;
const MAX_LIVE_BYTES: usize = 40 << 20;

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
}

/// Two addresses in order. All lines of a transcript are one flow.
type FlowKey = Option<(SocketAddr, SocketAddr)>;

fn key_of(route: Route) -> FlowKey {
    if let Route::Between(from, to) = route { Some((from.min(to), from.max(to))) } else { None }
}

#[derive(Clone, Copy, Debug)]
enum Place {
    /// Not judged yet.
    Open,
    /// Part of this conversation, whose client has this address.
    In(ConversationId, Option<SocketAddr>),
    /// Not Unreal's, until this many more datagrams have passed or a handshake seems to begin.
    Unrelated(usize),
}

#[derive(Debug)]
struct Flow {
    place: Place,
    /// The positions of its datagrams that wait.
    waiting: VecDeque<u64>,
    rejections: u32,
}

/// Sorts the datagrams of a capture into conversations, and reads them. Rows come in the order of
/// the file, after a bounded wait, and memory is bounded whatever the file's size.
#[derive(Debug)]
pub struct Decoder {
    options: Options,
    waiting: VecDeque<Captured>,
    /// The position of the first that waits.
    position: u64,
    waiting_bytes: usize,
    flows: HashMap<FlowKey, Flow>,
    live: BTreeMap<ConversationId, Box<Session>>,
    /// The latest conversation of each server.
    servers: HashMap<SocketAddr, ConversationId>,
    live_bytes: usize,
    summary: Summary,
}

impl Decoder {
    /// A decoder at the start of a file.
    pub fn new(options: Options) -> Self {
        Self {
            options,
            waiting: VecDeque::new(),
            position: 0,
            waiting_bytes: 0,
            flows: HashMap::new(),
            live: BTreeMap::new(),
            servers: HashMap::new(),
            live_bytes: 0,
            summary: Summary::default(),
        }
    }

    /// Takes the next datagram, and gives `sink` all that need wait no longer.
    pub fn push<E>(
        &mut self,
        captured: Captured,
        sink: &mut impl FnMut(Output<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let key = key_of(captured.route);
        if key
            .zip(self.options.port)
            .is_some_and(|((a, b), port)| a.port() != port && b.port() != port)
        {
            return Ok(());
        }
        if self.flows.len() >= MAX_FLOWS + MAX_WAITING {
            let is_live = |place| matches!(place, Place::In(id, _) if self.live.contains_key(&id));
            self.flows.retain(|_, flow| !flow.waiting.is_empty() || is_live(flow.place));
        }
        let flow = self.flows.entry(key).or_insert(Flow {
            place: Place::Open,
            waiting: VecDeque::new(),
            rejections: 0,
        });
        flow.waiting.push_back(self.position + self.waiting.len() as u64);
        self.waiting_bytes += captured.bytes.len();
        self.waiting.push_back(captured);
        self.advance(false, sink)
    }

    /// Gives `sink` all that is left, and ends every conversation.
    pub fn finish<E>(
        mut self,
        sink: &mut impl FnMut(Output<'_>) -> Result<(), E>,
    ) -> Result<Summary, E> {
        self.advance(true, sink)?;
        self.end(self.live.keys().copied().collect(), sink).map(|()| self.summary)
    }

    fn is_shown(&self, id: ConversationId) -> bool {
        self.options.conversation.is_none_or(|wanted| wanted == id)
    }

    fn advance<E>(
        &mut self,
        is_last: bool,
        sink: &mut impl FnMut(Output<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(key) = self.waiting.front().map(|front| key_of(front.route)) {
            let must = is_last
                || self.waiting.len() > MAX_WAITING
                || self.waiting_bytes > MAX_WAITING_BYTES;
            let Some(place) = self.place(key, must) else { break };
            let (Some(captured), Some(flow)) = (self.waiting.pop_front(), self.flows.get_mut(&key))
            else {
                break;
            };
            flow.waiting.pop_front();
            flow.place = if let Place::Unrelated(left) = place {
                Place::Unrelated(left.saturating_sub(1))
            } else {
                place
            };
            self.position += 1;
            self.waiting_bytes -= captured.bytes.len();
            match place {
                Place::In(id, client) => self.read(id, client, &captured, sink)?,
                Place::Open | Place::Unrelated(_) => {
                    self.summary.unrelated += 1;
                    self.summary.unrelated_cut += u64::from(captured.is_cut);
                    self.summary.unrelated_lines += u64::from(key.is_none());
                }
            }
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
        let n = self.is_shown(id).then_some(self.summary.rows + 1);
        self.summary.rows += u64::from(n.is_some());
        if let Some(live) = self.live.get_mut(&id) {
            live.read(captured, sender_of(captured.route, client), n, sink)?;
            let bytes = live.bytes();
            self.live_bytes =
                self.live_bytes + bytes - std::mem::replace(&mut live.counted_bytes, bytes);
        }
        if self.live.len() <= MAX_LIVE && self.live_bytes <= MAX_LIVE_BYTES {
            return Ok(());
        }
        let mut quietest: Vec<ConversationId> = self.live.keys().copied().collect();
        quietest.sort_by_key(|id| self.live.get(id).map(|live| live.last_frame));
        quietest.truncate(quietest.len().div_ceil(4));
        let cut_off = quietest
            .iter()
            .filter(|id| self.live.get(id).is_some_and(|live| !live.is_closed))
            .count();
        if cut_off > 0 {
            sink(Output::Notice(Notice::Evicted(cut_off)))?;
        }
        self.end(quietest, sink)
    }

    fn end<E>(
        &mut self,
        ids: Vec<ConversationId>,
        sink: &mut impl FnMut(Output<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        for id in ids {
            let Some(live) = self.live.remove(&id) else { continue };
            self.live_bytes -= live.counted_bytes;
            if self.is_shown(id) {
                live.end(sink)?;
            }
        }
        self.servers.retain(|_, id| self.live.contains_key(id));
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
