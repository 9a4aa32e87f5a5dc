//! The client's end of the handshake.

use core::time::Duration;

use rand_core::Rng;
use uewire_codec::Ids;
use uewire_codec::cookie::Cookie;
use uewire_codec::handshake::{Handshake, Step, Ticket, VersionHeader};

use super::{MAX_PADDING, Outgoing, speaks, versions};
use crate::config::Config;
use crate::drops::DropReason;
use crate::error::{EndReason, Stage};
use crate::rng::InsecureRng;
use crate::time::{Instant, earliest};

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
    first_sent: Option<Instant>,
    last_sent: Option<Instant>,
    last_restart_request: Option<Instant>,
    last_data: Option<Instant>,
    padding: InsecureRng,
}

impl HandshakeClient {
    /// A client about to send its initial packet. `client_id` should rise with each connection.
    pub fn new(config: &Config, client_id: u8, rng: &mut impl Rng) -> Self {
        let format = config.profile.handshake();
        Self {
            state: HandshakeState::Asking,
            ids: format.has_ids().then(|| Ids::wrapping(0, client_id)),
            version: format.version(),
            send_count: 1,
            challenge: None,
            cookie: Cookie::default(),
            send_now: true,
            first_sent: None,
            last_sent: None,
            last_restart_request: None,
            last_data: None,
            padding: InsecureRng::from_rng(rng),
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
        self.try_handle(now, packet, config).unwrap_or(None)
    }

    /// As [`handle`](Self::handle), and says why a packet is ignored.
    pub(crate) fn try_handle(
        &mut self,
        now: Instant,
        packet: &Handshake<'_>,
        config: &Config,
    ) -> Result<Option<HandshakeEvent>, DropReason> {
        use HandshakeState::*;
        // Until it is connected the client is learning the session id, so only its own id counts (H11).
        let has_our_ids = match self.state {
            Asking | Responding => packet.ids.map(Ids::client) == self.ids.map(Ids::client),
            _ => packet.ids == self.ids,
        };
        if !has_our_ids {
            return Err(DropReason::WrongIds);
        }
        let (next, event) = match (self.state, packet.step) {
            (Asking | Responding | AskingAgain | RespondingAgain, Step::Challenge(ticket)) => {
                return self.handle_challenge(now, ticket, packet, config);
            }
            (Responding, Step::Ack(ticket)) => {
                // The server may have accepted an earlier response than our latest, and its ack says which.
                self.cookie = ticket.cookie;
                self.ids = packet.ids;
                (Done, Some(HandshakeEvent::Connected(ticket.cookie, packet.ids)))
            }
            (RespondingAgain, Step::Ack(ticket)) if ticket.cookie == self.cookie => {
                (Done, Some(HandshakeEvent::Restarted))
            }
            (Asking | Responding, Step::VersionUpgrade) => {
                let reason = packet.header.and_then(|header| refusal(header, config));
                (Failed, Some(HandshakeEvent::Failed(reason.ok_or(DropReason::HandshakeVersion)?)))
            }
            (Done, Step::RestartRequest) if self.accepts_restart_request(now, config) => {
                (AskingAgain, None)
            }
            _ => return Err(DropReason::UnexpectedHandshake),
        };
        self.state = next;
        self.send_now = next == AskingAgain;
        Ok(event)
    }

    fn handle_challenge(
        &mut self,
        now: Instant,
        ticket: Ticket,
        packet: &Handshake<'_>,
        config: &Config,
    ) -> Result<Option<HandshakeEvent>, DropReason> {
        use HandshakeState::*;
        // A response stamped 0 would read as an initial packet (H1).
        let is_stamped = ticket.timestamp.seconds() > 0.0;
        if !is_stamped {
            return Err(DropReason::InvalidCookie);
        }
        let version = packet.header.map(|header| header.version);
        if version.is_some_and(|version| !speaks(&config.profile, version)) {
            return Err(DropReason::HandshakeVersion);
        }
        self.challenge = Some((ticket, now));
        self.ids = packet.ids;
        self.version = version;
        self.send_now = true;

        let has_ack = config.profile.handshake().has_ack();
        self.state = match self.state {
            AskingAgain | RespondingAgain => RespondingAgain,
            _ if has_ack => Responding,
            _ => Hoping,
        };
        // In the era without an ack there is nothing more to wait for (H7).
        Ok((!has_ack).then_some(HandshakeEvent::Connected(ticket.cookie, None)))
    }

    /// Anyone can forge a restart request, so one is ignored soon after a handshake, and when
    /// requests crowd in while the server's data still arrives (H14).
    fn accepts_restart_request(&mut self, now: Instant, config: &Config) -> bool {
        let previous = self.last_restart_request.replace(now);
        let is_spaced = previous.is_none_or(|previous| now - previous > REQUEST_SPACING);
        let data_stopped = self.last_data.is_none_or(|data| now - data > RECENT_DATA);
        let throttles = config.profile.handshake().has_double_timestamp();
        self.last_sent.is_some_and(|last| now - last > config.timers.restart_guard)
            && (!throttles || is_spaced || data_stopped)
    }

    /// Notes that a data packet was accepted, which shows that the server has the connection.
    #[inline]
    pub fn handle_data(&mut self, now: Instant) {
        self.last_data = Some(now);
        if self.state == HandshakeState::Hoping {
            self.state = HandshakeState::Done;
            self.send_now = false;
        }
    }

    /// Lets time pass. Call [`poll_transmit`](Self::poll_transmit) next.
    pub fn handle_timeout(&mut self, now: Instant, config: &Config) -> Option<HandshakeEvent> {
        use HandshakeState::*;
        if self.deadline(config).is_some_and(|deadline| now >= deadline) {
            self.state = Failed;
            self.send_now = false;
            let silent = self.challenge.is_none();
            return Some(HandshakeEvent::Failed(EndReason::Timeout {
                stage: self.stage(),
                silent,
                missing: None,
            }));
        }
        if self.retransmit_at(config).is_some_and(|due| now >= due) {
            // By now the server may have replaced the secret behind an old challenge (H2).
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
        earliest(self.deadline(config), self.retransmit_at(config))
    }

    /// The packet that is due, if any.
    #[inline]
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
        self.first_sent.get_or_insert(now);
        self.last_sent = Some(now);
        packet.padded(MAX_PADDING, &config.profile, &mut self.padding)
    }

    fn deadline(&self, config: &Config) -> Option<Instant> {
        let is_connecting =
            matches!(self.state, HandshakeState::Asking | HandshakeState::Responding);
        self.first_sent.filter(|_| is_connecting).map(|first| first + config.timers.stage)
    }

    fn retransmit_at(&self, config: &Config) -> Option<Instant> {
        let is_sending = !matches!(self.state, HandshakeState::Done | HandshakeState::Failed);
        self.last_sent.filter(|_| is_sending).map(|last| last + config.timers.resend)
    }
}

/// Why a server that sent this header in an upgrade packet refuses us.
fn refusal(header: VersionHeader, config: &Config) -> Option<EndReason> {
    let client @ (oldest, newest) = versions(&config.profile)?;
    // With a handshake version in common, only the network version can be the cause.
    let overlap = header.min_version <= newest && oldest <= header.version;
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
