//! The rules of the handshake: who has shown a cookie, and what may be sent before that.

use std::collections::BTreeMap;
use std::time::Duration;

use uewire_proto::Instant;
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::handshake::{Handshake, Step, Ticket};
use uewire_proto::codec::packet::Packet;
use uewire_proto::codec::{Context, Ids, Side};

use super::judge::Judge;

/// A cookie lives for 40 s. One more allows for a server that reads its clock once a frame.
const COOKIE_LIFE: Duration = Duration::from_secs(41);
/// The fewest and the most random bytes that an engine adds to a versioned handshake packet.
const LEAST_PADDING: usize = 8;
const MOST_PADDING: usize = 16;
pub(crate) const ONE_REPLY: &str = "one reply at most to each datagram";
/// Past this many cookies for one address, any cookie is believed.
const MOST_COOKIES: usize = 1024;
/// How many of a side's first packets may have been lost before we see one.
const MOST_LOST: i32 = 1024;

/// What a handshake packet says about the connection at its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    None,
    /// The data packets that follow may be those of a new connection.
    MayBegin,
    /// They are.
    Begins,
    /// They may be those of the connection with this cookie, which has moved here.
    Claims(Cookie),
}

/// The handshake of one client address.
#[derive(Clone, Debug, Default)]
pub(super) struct Admission {
    /// When each ticket was last in a challenge, by its cookie and the bits of its timestamp.
    challenges: BTreeMap<(Cookie, u64), Instant>,
    /// The cookies of the acks that a client under test received.
    acks: Vec<Cookie>,
    /// The cookie of the connection, where that is certain.
    cookie: Option<Cookie>,
    /// The cookie of the first valid response, and whether a later one has had another.
    first_valid: Option<Cookie>,
    has_rival: bool,
    /// Valid responses for which the server has not yet made a connection.
    valid_responses: u64,
    /// The latest response that was not valid: its datagram, and what was wrong with it.
    invalid_response: Option<(u64, &'static str)>,
    is_verified: bool,
    /// Whether a client under test has sent an initial packet, other than to restart.
    has_asked: bool,
    /// Whether the next data packet is the first of the first connection here.
    awaits_first_packet: bool,
    /// How many connections there may have been here. One that has moved here counts as two.
    connections: u64,
    /// A bit for each id that the peer chose in its handshake packets.
    peer_ids: u8,
    /// Datagrams that have not been answered, the latest one, and the size of the largest.
    unanswered: u64,
    latest_request: Option<u64>,
    largest_request: usize,
}

impl Admission {
    pub fn cookie(&self) -> Option<Cookie> {
        self.cookie
    }

    /// The cookie of a server's connection, if this address can have had no other.
    pub fn only_connection(&self, cx: &Context) -> Option<Cookie> {
        if cx.profile.handshake().has_ack() {
            self.cookie.filter(|_| self.connections == 1)
        } else {
            (self.valid_responses == 1).then(Cookie::default)
        }
    }

    /// Notes any datagram to the subject, since each may draw one reply.
    pub fn note_request(&mut self, number: u64, len: usize) {
        self.unanswered += 1;
        self.latest_request = Some(number);
        self.largest_request = self.largest_request.max(len);
    }

    /// Notes the ids of a handshake packet to the subject, even of one that we cannot read.
    pub fn note_ids(&mut self, ids: Ids, sender: Side) {
        self.peer_ids |= 1 << id_chosen_by(sender, ids);
    }

    /// Notes a handshake packet to the subject.
    pub fn note(
        &mut self,
        now: Instant,
        number: u64,
        packet: &Handshake<'_>,
        cx: &Context,
    ) -> Progress {
        match (cx.sender, packet.step) {
            (Side::Server, Step::Challenge(ticket)) => self.remember(&ticket, now),
            (Side::Server, Step::Ack(ticket)) => {
                if self.acks.len() < MOST_COOKIES && !self.acks.contains(&ticket.cookie) {
                    self.acks.push(ticket.cookie);
                    self.awaits_first_packet = self.acks.len() == 1 && self.has_asked;
                }
                // Of several acks, we cannot tell which the client took.
                self.cookie = (self.acks.len() == 1).then_some(ticket.cookie);
            }
            (Side::Client, Step::Response(ticket)) if self.verify(&ticket, now, number) => {
                return Progress::MayBegin;
            }
            (Side::Client, Step::RestartResponse { ticket, original })
                if self.verify(&ticket, now, number) =>
            {
                self.connections += 2;
                return Progress::Claims(original);
            }
            _ => {}
        }
        Progress::None
    }

    fn remember(&mut self, ticket: &Ticket, now: Instant) {
        if self.challenges.len() < MOST_COOKIES {
            self.challenges.insert((ticket.cookie, ticket.timestamp.to_bits()), now);
        }
    }

    /// How long ago this ticket was in a challenge. `None` is proof that it never was.
    fn age(&self, ticket: &Ticket, now: Instant) -> Option<Duration> {
        if self.challenges.len() >= MOST_COOKIES {
            return Some(Duration::ZERO);
        }
        let issued = self.challenges.get(&(ticket.cookie, ticket.timestamp.to_bits()));
        issued.map(|&time| now - time)
    }

    /// Needs no secret: a valid cookie is one that the server sent to this address not long ago.
    fn verify(&mut self, ticket: &Ticket, now: Instant, number: u64) -> bool {
        let fault = match self.age(ticket, now) {
            None => "a cookie that this address was never sent",
            Some(age) if age >= COOKIE_LIFE => "a cookie over 40 s old",
            Some(_) => {
                self.valid_responses += 1;
                self.is_verified = true;
                self.has_rival |= *self.first_valid.get_or_insert(ticket.cookie) != ticket.cookie;
                return true;
            }
        };
        self.invalid_response = Some((number, fault));
        false
    }

    /// Judges a handshake packet of `len` bytes from the subject.
    pub fn judge_handshake(
        &mut self,
        packet: &Handshake<'_>,
        len: usize,
        judge: &mut Judge<'_>,
    ) -> Progress {
        if packet.step.sender() != judge.cx.sender {
            let got = format!("the other side's {} packet", packet.step.name());
            judge.report("L12", None, "a handshake packet of this side's", got);
            return Progress::None;
        }
        if judge.cx.sender == Side::Server && judge.is_complete && !self.is_verified {
            self.judge_amplification(packet, len, judge);
        }
        if packet.header.is_some() && packet.padding.len() < 8 * LEAST_PADDING {
            let got = format!("{} bits", packet.padding.len());
            judge.report("H23", None, "8 bytes of padding or more", got);
        }
        if matches!(packet.step, Step::Challenge(_) | Step::Response(_) | Step::Ack(_)) {
            self.judge_ids(packet.ids, judge);
        }
        match packet.step {
            Step::Initial(_) if !packet.restart => {
                self.has_asked = true;
                return Progress::Begins;
            }
            Step::Challenge(ticket) => self.remember(&ticket, judge.now),
            Step::Response(ticket) | Step::RestartResponse { ticket, .. }
                if judge.is_complete && self.age(&ticket, judge.now).is_none() =>
            {
                let got = "a cookie or a timestamp that was in no challenge";
                judge.report("H1", self.latest_request, "a response that echoes a challenge", got);
            }
            Step::Ack(ticket) if self.cookie == Some(ticket.cookie) => return Progress::MayBegin,
            Step::Ack(ticket) => {
                if self.valid_responses == 0 {
                    self.report_unverified("an ack", judge);
                }
                self.valid_responses = self.valid_responses.saturating_sub(1);
                self.cookie = Some(ticket.cookie);
                self.awaits_first_packet = self.connections == 0;
                self.connections += 1;
                return Progress::Begins;
            }
            _ => {}
        }
        Progress::None
    }

    /// Each side must bear the id that the other chose.
    fn judge_ids(&self, ids: Option<Ids>, judge: &mut Judge<'_>) {
        let Some(ids) = ids.filter(|_| judge.is_complete && self.peer_ids != 0) else { return };
        let id = id_chosen_by(judge.cx.sender.peer(), ids);
        if self.peer_ids >> id & 1 == 0 && self.connections < 2 {
            let expected = match judge.cx.sender {
                Side::Server => "the client id that the client chose",
                Side::Client => "the session id of the challenge",
            };
            judge.report("H22", self.latest_request, expected, id);
        }
    }

    /// The source of a request may be forged, so a server must not multiply what it is sent.
    fn judge_amplification(&mut self, packet: &Handshake<'_>, len: usize, judge: &mut Judge<'_>) {
        if self.unanswered == 0 {
            judge.report("H28", self.latest_request, ONE_REPLY, "one more");
        }
        self.unanswered = self.unanswered.saturating_sub(1);
        let padding = (packet.padding.len() / 8).min(MOST_PADDING);
        let framing = packet.framing.prefix().len() + packet.framing.suffix().len();
        if packet.step != Step::RestartRequest && len - padding - framing > self.largest_request {
            let got = format!("{len} bytes for {}", self.largest_request);
            judge.report("H28", self.latest_request, "a reply no larger than its request", got);
        }
    }

    fn report_unverified(&self, what: &str, judge: &mut Judge<'_>) {
        if !judge.is_complete {
            return;
        }
        match self.invalid_response {
            Some((number, fault)) => {
                let got = format!("{what} for {fault}");
                judge.report("H4", Some(number), "no connection without a valid cookie", got);
            }
            None => {
                let got = format!("{what} with no response before it");
                judge.report("H5", None, "no connection without a handshake", got);
            }
        }
    }

    /// Judges a data packet from the subject. It is `None` if it is encrypted or compressed.
    pub fn judge_data(&mut self, packet: Option<&Packet<'_>>, judge: &mut Judge<'_>) {
        if !judge.is_complete {
            return;
        }
        let side = judge.cx.sender;
        let profile = &judge.cx.profile;
        if side == Side::Server && !self.is_verified {
            self.report_unverified("a data packet", judge);
        }
        // Data from an address that never asked to connect is that of a client which a NAT has moved.
        if self.has_asked && self.acks.is_empty() && profile.handshake().has_ack() {
            judge.report("H1", None, "no data before the ack", "a data packet");
        }
        let is_first = std::mem::take(&mut self.awaits_first_packet);
        let Some(packet) = packet else { return };
        self.judge_ids(packet.ids, judge);
        // In a dialect with no ack, one that comes anyway begins nothing. A busy server may drop an
        // ack unsent, so after two valid cookies the data may be that of either.
        let is_certain = profile.handshake().has_ack() && !self.has_rival;
        let Some(cookie) = self.cookie.filter(|_| is_first && is_certain) else { return };
        let first = cookie.first_seq(side, profile);
        if !(0..MOST_LOST).contains(&packet.header.seq.since(first)) {
            let got = format!("packet {} where the cookie says {first}", packet.header.seq);
            judge.report("H21", None, "packet numbers that start from the cookie", got);
        }
    }
}

fn id_chosen_by(side: Side, ids: Ids) -> u8 {
    match side {
        Side::Client => ids.client(),
        Side::Server => ids.session(),
    }
}
