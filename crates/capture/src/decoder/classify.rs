//! Classifying a flow: is it Unreal's, in which dialect, which way round, and is it a new conversation?

use std::net::SocketAddr;

use uewire_codec::handshake::Step;
use uewire_codec::url::Url;
use uewire_codec::{Context, Datagram, Profile, Side};

use super::duplicates::Routed;
use super::{
    Class, ConversationId, Decoder, Flow, FlowKey, Session, Urgency, WINDOW, key_of, window,
};
use crate::dialect::{self, Dialect, Payload};
use crate::plausible::may_be_initial;
use crate::{Captured, Route, proxy};

/// How often what looks like an initial packet has an unrelated flow classified again.
const SECOND_CHANCES: u32 = 8;
/// After this much work on one flow, it is searched again only when its length has doubled.
const MAX_FLOW_WORK: u64 = 300_000;
/// How many packets a client may have sent between its last from one address and its first from the next.
const RESTART_GAP: i32 = 64;
/// An initial packet without a version is at most this long, and is the same from every client.
const LONGEST_BLANK_INITIAL: usize = 33;

/// The client's address and the server's.
type Ends = (SocketAddr, SocketAddr);

/// The likelier client and server. It counts only where the datagrams read the same both ways.
fn likely_ends(route: Route) -> Option<Ends> {
    let Route::Between(from, to) = route else { return None };
    let rank = |address: SocketAddr| (address.port() != Url::DEFAULT_PORT, address.port());
    Some(if rank(from) < rank(to) { (to, from) } else { (from, to) })
}

/// The client and the server of a datagram that `sender` sent.
fn ends_of(route: Route, sender: Side) -> Option<Ends> {
    let Route::Between(from, to) = route else { return None };
    Some(if sender == Side::Client { (from, to) } else { (to, from) })
}

/// The dialect of an `earlier` conversation with the same server, if it fits these payloads too.
fn confirm(earlier: &Session, payloads: &[Payload<'_>]) -> Option<Dialect> {
    let earlier = earlier.dialect();
    // Only a search of its own tells whether a PROXY header is part of this flow's prefix.
    if payloads.iter().any(|payload| proxy::unread_len(payload.bytes, &earlier.profile) > 0) {
        return None;
    }
    // The login alone is most often enough.
    let head = &payloads[..payloads.len().min(WINDOW / 6)];
    let quick = dialect::confirm(&earlier, head).filter(|it| it.is_conclusive && it.flaws == 0);
    quick.or_else(|| dialect::confirm(&earlier, payloads))
}

/// What a flow's first datagrams have shown.
enum Finding {
    Unrelated,
    New(Dialect, Option<Ends>),
    /// A conversation goes on from this address of its client.
    Restart(ConversationId, SocketAddr),
    /// A conversation is captured again, with its client at this address, on the other side of a NAT.
    Forwarded(ConversationId, SocketAddr),
    /// A conversation's server answers from an address that the client did not ask.
    OtherSource(ConversationId, Ends),
    /// A conversation's dialect was sought again with more evidence.
    Revised(ConversationId, Option<Dialect>),
}

impl Decoder {
    /// Where the first waiting datagram, which is of flow `key`, belongs. It stays undecided to wait for more.
    pub(super) fn classify(&mut self, key: FlowKey, urgency: Urgency) -> Class {
        let (Some(flow), Some(front)) = (self.flows.get(&key), self.waiting.front()) else {
            return Class::Undecided;
        };
        let known = match flow.class {
            Class::In(id, client) => self.sessions.get(&id).map(|session| (session, client)),
            Class::Unrelated(1..) => {
                let may_retry = flow.rejections <= SECOND_CHANCES && flow.work < MAX_FLOW_WORK;
                // Long datagrams of other protocols often have runs of zeros.
                if !(may_retry && front.bytes.len() < 256 && may_be_initial(&front.bytes)) {
                    return flow.class;
                }
                None
            }
            Class::Undecided | Class::Unrelated(0) => None,
        };
        if let Some((session, client)) = known
            && (flow.work >= MAX_FLOW_WORK
                || !session.wants_search(front, super::sender_of(front.route, client)))
        {
            return flow.class;
        }
        // A transcript under a named profile is one conversation, whatever it holds.
        if let Some(profile) = self.options.profile.filter(|_| key.is_none()) {
            return self.apply(key, Finding::New(Dialect::named(profile), None), 0, urgency);
        }

        let is_alone = flow.waiting.len() == self.waiting.len();
        let may_wait = urgency == Urgency::Overdue && is_alone && flow.waiting.len() < WINDOW;
        let lacks_window =
            urgency == Urgency::Patient && flow.waiting.len() < flow.wanted.max(WINDOW);
        if lacks_window || (may_wait && flow.waiting.len() == flow.too_few) {
            return Class::Undecided;
        }
        let mut datagrams = self.waiting_of(flow, WINDOW);
        if known.is_none() && flow.rejections == 0 && window::first_long(&datagrams).is_none() {
            datagrams = self.waiting_of(flow, window::MAX_LOOKAHEAD);
            let wanted = 2 * datagrams.len();
            if urgency == Urgency::Patient
                && wanted <= window::MAX_LOOKAHEAD
                && window::first_long(&datagrams).is_none()
            {
                self.flows.entry(key).or_default().wanted = wanted;
                return Class::Undecided;
            }
        }

        let window = window::select(datagrams);
        let (finding, work) = match known {
            Some((session, client)) => {
                let mut payloads: Vec<Payload<'_>> = session.history().collect();
                payloads.extend(window::payloads(&window, client));
                let server = session.conversation.ends.map(|ends| ends.1);
                let earlier = server.and_then(|server| self.session_of_server(server));
                let earlier = earlier.filter(|earlier| !earlier.is_provisional());
                let (dialect, work) = match earlier.and_then(|it| confirm(it, &payloads)) {
                    Some(dialect) => (Some(dialect), 0),
                    None => window::search(&payloads, false),
                };
                (Finding::Revised(session.conversation.id, dialect), work)
            }
            None => {
                self.continuation(&window).map_or_else(|| self.search(&window), |found| (found, 0))
            }
        };
        let window_len = window.len();
        let flow = self.flows.entry(key).or_default();
        flow.work += work;
        self.summary.search_work += work;
        flow.wanted = 0;
        flow.too_few = 0;
        if may_wait && matches!(finding, Finding::Unrelated) {
            flow.too_few = flow.waiting.len();
            return Class::Undecided;
        }
        self.apply(key, finding, window_len, urgency)
    }

    /// Begins a conversation in `profile` with the first waiting datagram, whatever that holds.
    pub(super) fn assume(&mut self, key: FlowKey, profile: Profile) {
        let ends = self.waiting.front().and_then(|front| likely_ends(front.route));
        let class =
            self.apply(key, Finding::New(Dialect::named(profile), ends), 0, Urgency::Overdue);
        self.flows.entry(key).or_default().class = class;
    }

    fn waiting_of(&self, flow: &Flow, count: usize) -> Vec<&Captured> {
        let at = |position: &u64| self.waiting.get((position - self.position) as usize);
        flow.waiting.iter().take(count).filter_map(at).collect()
    }

    fn session_of_server(&self, server: SocketAddr) -> Option<&Session> {
        self.sessions.get(self.servers.get(&server)?).map(|session| &**session)
    }

    /// Seeks the dialect of a flow that no conversation has, and gives the work that it took.
    fn search(&self, window: &[&Captured]) -> (Finding, u64) {
        let ends = window.first().and_then(|first| likely_ends(first.route));
        let at_known_server = |(client, server): Ends| {
            let earlier = self.session_of_server(server)?;
            let dialect = confirm(earlier, &window::payloads(window, Some(client)))?;
            Some(Finding::New(dialect, Some((client, server))))
        };
        if self.options.profile.is_none()
            && let Some((a, b)) = ends
            && let Some(found) = [(a, b), (b, a)].into_iter().find_map(at_known_server)
        {
            return (found, 0);
        }
        let payloads = window::payloads(window, ends.map(|ends| ends.0));
        let (found, work) = match self.options.profile {
            Some(profile) => {
                let payloads = window::behind_proxy(&payloads, &profile);
                (dialect::check(profile, &payloads, ends.is_some()), 0)
            }
            None => window::search(&payloads, ends.is_some()),
        };
        let Some(dialect) = found else { return (Finding::Unrelated, work) };
        let ends = ends.map(|(a, b)| if dialect.swapped { (b, a) } else { (a, b) });
        (Finding::New(dialect, ends), work)
    }

    /// The conversation that this flow is part of, if it is not a new one.
    fn continuation(&self, window: &[&Captured]) -> Option<Finding> {
        let first = *window.first()?;
        let (a, b) = likely_ends(first.route)?;
        let restarted = |ends: Ends| Some(Finding::Restart(self.restarted(window, ends)?, ends.0));
        (self.recent.like(first).find_map(|original| self.forwarded(window, original)))
            .or_else(|| self.answered_from_elsewhere(first))
            .or_else(|| [(a, b), (b, a)].into_iter().find_map(restarted))
    }

    /// Whether this flow, whose first datagram is like `original`, is that one's flow under other
    /// addresses. Unrelated clients can send the same initial packet at the same moment, so two of three
    /// further signs are needed.
    fn forwarded(&self, window: &[&Captured], original: &Routed) -> Option<Finding> {
        let first = *window.first()?;
        let ends = ends_of(first.route, original.sender)?;
        let theirs = ends_of(original.route, original.sender)?;
        let their_flow = self.flows.get(&key_of(original.route))?;
        self.sessions.get(&original.conversation)?;

        let is_unique =
            |it: &Captured| it.bytes.len() > LONGEST_BLANK_INITIAL || !may_be_initial(&it.bytes);
        let their_next = self.waiting_of(their_flow, 16);
        let is_shared = |it: &&&Captured| their_next.iter().any(|their| their.bytes == it.bytes);
        let shares_unique_bytes =
            is_unique(first) || window.iter().take(8).filter(is_shared).any(|it| is_unique(it));
        let was_routed =
            first.tap.spans_interfaces || first.tap.hop_limit != original.tap.hop_limit;
        let has_other_host = (ends.0.ip(), ends.1.ip()) != (theirs.0.ip(), theirs.1.ip());
        let signs = [shares_unique_bytes, ends.0 == theirs.0, was_routed && has_other_host];
        let is_forwarded = signs.into_iter().filter(|&sign| sign).count() >= 2;
        is_forwarded.then_some(Finding::Forwarded(original.conversation, ends.0))
    }

    /// Whether this is a challenge to a client that has so far asked another address in vain.
    fn answered_from_elsewhere(&self, first: &Captured) -> Option<Finding> {
        let ends = ends_of(first.route, Side::Server)?;
        let session = self.sessions.get(self.clients.get(&ends.0)?).filter(|it| !it.has_answer)?;
        let cx = Context::new(session.conversation.profile, Side::Server);
        let datagram = match first.is_cut {
            true => crate::cut::salvage(&first.bytes, &cx),
            false => Datagram::decode(&first.bytes, &cx).ok(),
        };
        let is_challenge =
            matches!(datagram?, Datagram::Handshake(it) if matches!(it.step, Step::Challenge(_)));
        is_challenge.then_some(Finding::OtherSource(session.conversation.id, ends))
    }

    /// The conversation that this flow continues from a new address, by its cookie or its numbers.
    fn restarted(&self, window: &[&Captured], (client, server): Ends) -> Option<ConversationId> {
        let profile = self.session_of_server(server)?.conversation.profile;
        let mut first_seq = None;
        let mut original_cookie = None;
        let mut is_restart = false;
        for payload in window::behind_proxy(&window::payloads(window, Some(client)), &profile) {
            match Datagram::decode(payload.bytes, &Context::new(profile, payload.sender?)) {
                Ok(Datagram::Handshake(packet)) => {
                    match packet.step {
                        Step::Initial(_) if !packet.restart => break,
                        Step::RestartResponse { original, .. } => original_cookie = Some(original),
                        _ => {}
                    }
                    is_restart |= packet.restart;
                }
                Ok(Datagram::Packet(packet)) if payload.sender == Some(Side::Client) => {
                    first_seq.get_or_insert(packet.header.seq);
                }
                _ => {}
            }
        }
        is_restart.then_some(())?;
        let gap = |session: &Session| match original_cookie.zip(session.cookie) {
            Some((claimed, cookie)) => (claimed == cookie).then_some(0),
            None => Some(first_seq?.since(session.latest?))
                .filter(|gap| (1..=RESTART_GAP).contains(gap)),
        };
        let of_server = self
            .sessions
            .values()
            .filter(|it| it.conversation.ends.is_some_and(|ends| ends.1 == server));
        of_server.filter_map(|it| Some((gap(it)?, it.conversation.id))).min().map(|(_, id)| id)
    }

    /// Acts on what a window of this many datagrams has shown.
    fn apply(
        &mut self,
        key: FlowKey,
        finding: Finding,
        window_len: usize,
        urgency: Urgency,
    ) -> Class {
        let flow = self.flows.entry(key).or_default();
        match finding {
            // A live flow that was classified early, on few datagrams, does not count as rejected.
            Finding::Unrelated
                if urgency == Urgency::Overdue
                    && window_len < WINDOW
                    && flow.work < MAX_FLOW_WORK =>
            {
                Class::Unrelated(window_len)
            }
            // Each rejection doubles the wait, so the search costs little on a long unrelated flow.
            Finding::Unrelated => {
                flow.rejections += 1;
                Class::Unrelated(window_len << (flow.rejections - 1).min(20))
            }
            Finding::Revised(id, dialect) => {
                if let Some(session) = self.sessions.get_mut(&id) {
                    session.revise(dialect, window_len);
                    self.servers.extend(session.conversation.ends.map(|ends| (ends.1, id)));
                }
                flow.class
            }
            Finding::Restart(id, client) => {
                self.sessions.get_mut(&id).into_iter().for_each(|it| it.move_client(client));
                Class::In(id, Some(client))
            }
            Finding::Forwarded(id, client) => Class::In(id, Some(client)),
            Finding::OtherSource(id, (client, source)) => {
                self.sessions.get_mut(&id).into_iter().for_each(|it| it.set_reply_source(source));
                Class::In(id, Some(client))
            }
            Finding::New(mut dialect, ends) => {
                self.summary.conversations += 1;
                let id = ConversationId(self.summary.conversations);
                dialect.is_conclusive |=
                    urgency == Urgency::End && flow.waiting.len() == window_len;
                // The server's earlier conversation stays its reference unless this one differs.
                let earlier = ends.and_then(|ends| self.session_of_server(ends.1));
                if dialect.is_conclusive
                    || earlier.is_none_or(|it| it.conversation.profile != dialect.profile)
                {
                    self.servers.extend(ends.map(|ends| (ends.1, id)));
                }
                let session = Session::new(id, ends, dialect, window_len, &self.options);
                self.sessions.insert(id, Box::new(session));
                self.clients.extend(ends.map(|ends| (ends.0, id)));
                Class::In(id, ends.map(|ends| ends.0))
            }
        }
    }
}
