use core::time::Duration;

use uewire_codec::Ids;
use uewire_codec::cookie::Cookie;
use uewire_codec::handshake::{Handshake, Step, Ticket, VersionHeader};

use super::{MOST_PADDING, Outgoing, speaks, versions};
use crate::{Config, EndReason, Instant, Rng, SeededRng, Stage};

/// From 4.25, a restart request this soon after another is ignored while data still arrives.
const REQUEST_SPACING: Duration = Duration::from_millis(1100);
const RECENT_DATA: Duration = Duration::from_secs(1);

/// Where a [`HandshakeClient`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum HandshakeState {
    /// Sending the initial packet.
    Asking,
    /// Sending the response.
    Responding,
    /// Connected in the era without an ack, and repeating the response until data is acked.
    Hoping,
    /// Connected.
    Done,
    /// Connected, and sending the initial packet of a restart.
    AskingAgain,
    /// Connected, and sending the response of a restart.
    RespondingAgain,
    /// Refused or timed out.
    Failed,
}

/// What a [`HandshakeClient`] has achieved.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HandshakeEvent {
    /// The connection exists, with this cookie and these ids.
    Connected(Cookie, Option<Ids>),
    /// The server has moved the connection to our new address.
    Restarted,
    /// There will be no connection.
    Failed(EndReason),
}

/// The client's end of the handshake.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HandshakeClient {
    state: HandshakeState,
    ids: Option<Ids>,
    version: Option<u8>,
    send_count: u8,
    /// The latest challenge, and when it came.
    challenge: Option<(Ticket, Instant)>,
    /// The connection's cookie.
    cookie: Cookie,
    send_now: bool,
    /// When the first packet went out, and the latest.
    sent: Option<(Instant, Instant)>,
    last_request: Option<Instant>,
    last_data: Option<Instant>,
    padding: SeededRng,
}

impl HandshakeClient {
    /// A client about to send its initial packet. `client_id` should rise with each connection.
    pub fn new(config: &Config, client_id: u8, rng: &mut impl Rng) -> Self {
        let format = config.profile.handshake();
        Self {
            state: HandshakeState::Asking,
            ids: format.has_ids().then(|| Ids::wrapping(0, client_id)),
            version: format.version(),
            send_count: 0,
            challenge: None,
            cookie: Cookie::default(),
            send_now: true,
            sent: None,
            last_request: None,
            last_data: None,
            padding: SeededRng::from_rng(rng),
        }
    }

    /// Where it stands.
    pub fn state(&self) -> HandshakeState {
        self.state
    }

    /// What it waits for while it is not connected.
    fn stage(&self) -> Stage {
        if self.challenge.is_some() { Stage::CookieAck } else { Stage::Cookie }
    }

    /// Takes a handshake packet from the server.
    pub fn handle(
        &mut self,
        now: Instant,
        packet: &Handshake<'_>,
        config: &Config,
    ) -> Option<HandshakeEvent> {
        use HandshakeState::*;
        // H11: until it is connected the client learns the session id, and only its own id counts.
        let ours = match self.state {
            Asking | Responding => packet.ids.map(Ids::client) == self.ids.map(Ids::client),
            _ => packet.ids == self.ids,
        };
        let (next, event) = match (self.state, packet.step) {
            _ if !ours => return None,
            (Asking | Responding | AskingAgain | RespondingAgain, Step::Challenge(ticket)) => {
                return self.answer(now, ticket, packet, config);
            }
            (Responding, Step::Ack(ticket)) => {
                (self.cookie, self.ids) = (ticket.cookie, packet.ids);
                (Done, Some(HandshakeEvent::Connected(ticket.cookie, packet.ids)))
            }
            (RespondingAgain, Step::Ack(ticket)) if ticket.cookie == self.cookie => {
                (Done, Some(HandshakeEvent::Restarted))
            }
            (Asking | Responding, Step::VersionUpgrade) => {
                (Failed, Some(HandshakeEvent::Failed(refusal(packet.header?, config)?)))
            }
            (Done, Step::RestartRequest) if self.heeds_request(now, config) => (AskingAgain, None),
            _ => return None,
        };
        (self.state, self.send_now) = (next, next == AskingAgain);
        event
    }

    fn answer(
        &mut self,
        now: Instant,
        ticket: Ticket,
        packet: &Handshake<'_>,
        config: &Config,
    ) -> Option<HandshakeEvent> {
        use HandshakeState::*;
        let (has_ack, version) =
            (config.profile.handshake().has_ack(), packet.header.map(|header| header.version));
        let usable = ticket.timestamp.seconds() > 0.0
            && version.is_none_or(|version| speaks(&config.profile, version));
        if !usable {
            return None;
        }
        (self.challenge, self.ids, self.version, self.send_now) =
            (Some((ticket, now)), packet.ids, version, true);
        self.state = match self.state {
            AskingAgain | RespondingAgain => RespondingAgain,
            _ if has_ack => Responding,
            _ => Hoping,
        };
        (!has_ack).then_some(HandshakeEvent::Connected(ticket.cookie, None))
    }

    /// H14.
    fn heeds_request(&mut self, now: Instant, config: &Config) -> bool {
        let previous = self.last_request.replace(now);
        let is_spaced = previous.is_none_or(|previous| now - previous > REQUEST_SPACING);
        let data_stopped = self.last_data.is_none_or(|data| now - data > RECENT_DATA);
        let throttles = config.profile.handshake().has_double_timestamp();
        self.sent.is_some_and(|(_, last)| now - last > config.timers.restart_guard)
            && (!throttles || is_spaced || data_stopped)
    }

    /// Notes that a data packet was accepted, which shows that the server has the connection.
    #[inline]
    pub fn handle_data(&mut self, now: Instant) {
        self.last_data = Some(now);
        if self.state == HandshakeState::Hoping {
            (self.state, self.send_now) = (HandshakeState::Done, false);
        }
    }

    /// Lets time pass. Call [`poll_transmit`](Self::poll_transmit) next.
    pub fn handle_timeout(&mut self, now: Instant, config: &Config) -> Option<HandshakeEvent> {
        use HandshakeState::*;
        if self.deadline(config).is_some_and(|deadline| now >= deadline) {
            (self.state, self.send_now) = (Failed, false);
            let silent = self.challenge.is_none();
            return Some(HandshakeEvent::Failed(EndReason::Timeout {
                stage: self.stage(),
                silent,
                missing: None,
            }));
        }
        if self.resend_at(config).is_some_and(|resend| now >= resend) {
            let is_old =
                self.challenge.is_some_and(|(_, came)| now - came >= config.timers.challenge_life);
            self.send_now = true;
            self.state = match self.state {
                Responding if is_old => Asking,
                RespondingAgain if is_old => AskingAgain,
                state => state,
            };
        }
        None
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next needed.
    pub fn poll_timeout(&self, config: &Config) -> Option<Instant> {
        crate::time::earliest(self.deadline(config), self.resend_at(config))
    }

    /// The packet that is due, if any.
    #[inline(always)]
    pub fn poll_transmit(&mut self, now: Instant, config: &Config) -> Option<Outgoing> {
        if !core::mem::take(&mut self.send_now) {
            return None;
        }
        Some(self.next_packet(now, config))
    }

    fn next_packet(&mut self, now: Instant, config: &Config) -> Outgoing {
        use HandshakeState::*;
        let step = match (self.state, self.challenge) {
            (Responding | Hoping, Some((ticket, _))) => Step::Response(ticket),
            (RespondingAgain, Some((ticket, _))) => {
                Step::RestartResponse { ticket, original: self.cookie }
            }
            _ => Step::Initial(Ticket::blank(&config.profile)),
        };
        let mut packet = Outgoing::new(step, self.ids, self.version, self.send_count, config);
        packet.restart |= self.state == AskingAgain;
        self.send_count = self.send_count.wrapping_add(1);
        self.sent = Some((self.sent.map_or(now, |(first, _)| first), now));
        packet.padded(MOST_PADDING, &mut self.padding)
    }

    fn deadline(&self, config: &Config) -> Option<Instant> {
        let is_connecting =
            matches!(self.state, HandshakeState::Asking | HandshakeState::Responding);
        self.sent.filter(|_| is_connecting).map(|(first, _)| first + config.timers.stage)
    }

    fn resend_at(&self, config: &Config) -> Option<Instant> {
        let is_sending = !matches!(self.state, HandshakeState::Done | HandshakeState::Failed);
        self.sent.filter(|_| is_sending).map(|(_, last)| last + config.timers.resend)
    }
}

/// Why a server that sent this header in an upgrade packet refuses us.
fn refusal(header: VersionHeader, config: &Config) -> Option<EndReason> {
    let client = versions(&config.profile)?;
    let overlap = header.min_version <= client.1 && client.0 <= header.version;
    Some(match header.network_version.filter(|_| overlap) {
        Some(checksum) => EndReason::VersionMismatch {
            client: (config.network_version, config.features),
            server: (checksum, header.features.unwrap_or_default()),
        },
        None => {
            EndReason::HandshakeVersion { client, server: (header.min_version, header.version) }
        }
    })
}
