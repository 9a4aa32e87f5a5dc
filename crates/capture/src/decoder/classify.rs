//! Judging a flow: is it Unreal's, in which dialect, which way round, and is it a new conversation?

use std::net::SocketAddr;

use uewire_codec::handshake::Step;
use uewire_codec::url::Url;
use uewire_codec::{Context, Datagram, Prefix, Profile, Side};

use super::{Conversation, ConversationId, Decoder, FlowKey, Place, Session, WINDOW, sender_of};
use crate::dialect::{self, Dialect, Sample};
use crate::{Captured, Route};

/// How often what looks like an initial packet has an unrelated flow judged again.
const SECOND_CHANCES: u32 = 8;
/// How many packets a client may have sent between its last from one address and its first from the next.
const RESTART_GAP: i32 = 64;

/// An initial packet is zeros for at least 23 bytes.
fn may_be_initial(bytes: &[u8]) -> bool {
    bytes.len() < 256 && bytes.split(|&byte| byte != 0).any(|zeros| zeros.len() >= 23)
}

fn is_handshake(bytes: &[u8], profile: Profile) -> bool {
    Prefix::decode(bytes, &Context::new(profile, Side::Client))
        .is_ok_and(|(_, prefix)| prefix.handshake)
}

/// The likelier client and server. It counts only where the datagrams read the same both ways.
fn likely_ends(route: Route) -> Option<(SocketAddr, SocketAddr)> {
    let Route::Between(from, to) = route else { return None };
    let rank = |address: SocketAddr| (address.port() != Url::DEFAULT_PORT, address.port());
    Some(if rank(from) < rank(to) { (to, from) } else { (from, to) })
}

fn samples<'a>(
    window: &[&'a Captured],
    client: Option<SocketAddr>,
) -> impl Iterator<Item = Sample<'a>> {
    window.iter().filter(|captured| !captured.is_cut).map(move |captured| Sample {
        sender: sender_of(captured.route, client),
        bytes: &captured.bytes,
    })
}

/// What a flow's first datagrams have shown.
enum Finding {
    Unrelated(usize),
    New(Dialect, Option<(SocketAddr, SocketAddr)>, bool),
    Restart(ConversationId, SocketAddr),
    Revised(ConversationId, Option<Dialect>),
}

impl Decoder {
    /// Where the first waiting datagram, which is of flow `key`, belongs; `None` to wait for more.
    pub(super) fn place(&mut self, key: FlowKey, must: bool) -> Option<Place> {
        let (flow, front) = (self.flows.get(&key)?, self.waiting.front()?);
        let known = match flow.place {
            Place::In(id, _) => self.live.get(&id),
            Place::Unrelated(1..)
                if flow.rejections > SECOND_CHANCES || !may_be_initial(&front.bytes) =>
            {
                return Some(flow.place);
            }
            Place::Open | Place::Unrelated(_) => None,
        };
        if known.is_some_and(|live| {
            live.handshakes.is_none() || is_handshake(&front.bytes, live.conversation.profile)
        }) {
            return Some(flow.place);
        }
        // A transcript under a named profile is one conversation, whatever it holds.
        let named = self.options.profile.filter(|_| key.is_none());
        if !must && named.is_none() && flow.waiting.len() < WINDOW {
            return None;
        }

        let window: Vec<&Captured> = flow
            .waiting
            .iter()
            .take(WINDOW)
            .filter_map(|at| self.waiting.get((at - self.position) as usize))
            .collect();
        let finding = match (named, known) {
            (Some(profile), _) => {
                Finding::New(Dialect { profile, also: Vec::new(), swapped: false }, None, true)
            }
            (None, Some(live)) => {
                let kept = live
                    .handshakes
                    .iter()
                    .flatten()
                    .map(|(sender, bytes)| Sample { sender: Some(*sender), bytes });
                let all: Vec<Sample<'_>> = kept
                    .chain(samples(&window, live.conversation.ends.map(|ends| ends.0)))
                    .collect();
                Finding::Revised(live.conversation.id, dialect::search(&all, false))
            }
            (None, None) => self.judge(&window),
        };
        self.apply(key, finding)
    }

    fn judge(&self, window: &[&Captured]) -> Finding {
        let ends = window.first().and_then(|first| likely_ends(first.route));
        if let Some((id, client)) = ends
            .into_iter()
            .flat_map(|(a, b)| [(a, b), (b, a)])
            .find_map(|ends| Some((self.restarted(window, ends)?, ends.0)))
        {
            return Finding::Restart(id, client);
        }
        let samples: Vec<Sample<'_>> = samples(window, ends.map(|ends| ends.0)).collect();
        let found = match self.options.profile {
            Some(profile) => dialect::check(profile, &samples, ends.is_some()),
            None => ends
                .and_then(|ends| self.as_before(ends.1, &samples))
                .or_else(|| dialect::search(&samples, ends.is_some())),
        };
        let Some(dialect) = found else { return Finding::Unrelated(window.len()) };
        let has_data =
            samples.iter().filter(|sample| !is_handshake(sample.bytes, dialect.profile)).count()
                >= WINDOW / 8;
        let ends = ends.map(
            |(client, server)| if dialect.swapped { (server, client) } else { (client, server) },
        );
        Finding::New(dialect, ends, has_data)
    }

    /// The dialect of the server's latest conversation, if it fits: a server has many clients and one build.
    fn as_before(&self, server: SocketAddr, samples: &[Sample<'_>]) -> Option<Dialect> {
        let Conversation { profile, also, .. } =
            &self.live.get(self.servers.get(&server)?)?.conversation;
        dialect::is_settled_by(*profile, samples).then(|| Dialect {
            profile: *profile,
            also: also.clone(),
            swapped: false,
        })
    }

    /// The conversation that this flow continues from a new address, by its cookie or its numbers.
    fn restarted(
        &self,
        window: &[&Captured],
        (client, server): (SocketAddr, SocketAddr),
    ) -> Option<ConversationId> {
        let profile = self.live.get(self.servers.get(&server)?)?.conversation.profile;
        let (mut first_seq, mut original, mut is_restart) = (None, None, false);
        for sample in samples(window, Some(client)) {
            match Datagram::decode(sample.bytes, &Context::new(profile, sample.sender?)) {
                Ok(Datagram::Handshake(packet))
                    if !packet.restart && matches!(packet.step, Step::Initial(_)) =>
                {
                    break;
                }
                Ok(Datagram::Handshake(packet)) => {
                    is_restart |= packet.restart;
                    original = if let Step::RestartResponse { original, .. } = packet.step {
                        Some(original)
                    } else {
                        original
                    };
                }
                Ok(Datagram::Packet(packet)) if sample.sender == Some(Side::Client) => {
                    first_seq = first_seq.or(Some(packet.header.seq))
                }
                _ => {}
            }
        }
        is_restart.then_some(())?;
        let candidates = self
            .live
            .values()
            .filter(|live| live.conversation.ends.is_some_and(|ends| ends.1 == server));
        let gap = |live: &Session| match original.zip(live.cookie) {
            Some((claimed, cookie)) => (claimed == cookie).then_some(0),
            None => {
                Some(first_seq?.since(live.latest?)).filter(|gap| (1..=RESTART_GAP).contains(gap))
            }
        };
        candidates
            .filter_map(|live| Some((gap(live)?, live.conversation.id)))
            .min()
            .map(|(_, id)| id)
    }

    fn apply(&mut self, key: FlowKey, finding: Finding) -> Option<Place> {
        let flow = self.flows.get_mut(&key)?;
        Some(match finding {
            // Each rejection doubles the wait, so the search costs little on a long unrelated flow.
            Finding::Unrelated(judged) => {
                flow.rejections += 1;
                Place::Unrelated(judged << (flow.rejections - 1).min(20))
            }
            Finding::Revised(id, dialect) => {
                let live = self.live.get_mut(&id)?;
                dialect.into_iter().for_each(|dialect| live.restart_with(dialect));
                live.handshakes = None;
                flow.place
            }
            Finding::Restart(id, client) => {
                let live = self.live.get_mut(&id)?;
                (live.conversation.ends, live.is_news) =
                    (live.conversation.ends.map(|ends| (client, ends.1)), true);
                Place::In(id, Some(client))
            }
            Finding::New(Dialect { profile, also, .. }, ends, has_data) => {
                self.summary.conversations += 1;
                let id = ConversationId(self.summary.conversations);
                let conversation = Conversation { id, ends, profile, also, lost: [0; 2] };
                self.live.insert(
                    id,
                    Box::new(Session::new(conversation, self.options.profile.is_some(), has_data)),
                );
                self.servers.extend(ends.map(|ends| (ends.1, id)));
                Place::In(id, ends.map(|ends| ends.0))
            }
        })
    }
}
