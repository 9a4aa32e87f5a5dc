//! The server's end of the handshake, which keeps nothing for any address.

use core::net::SocketAddr;
use core::time::Duration;

use rand_core::CryptoRng;
use uewire_codec::Ids;
use uewire_codec::cookie::Cookie;
use uewire_codec::handshake::{Handshake, Step, Ticket, Timestamp};

use super::secrets::Secrets;
use super::{MIN_PADDING, Outgoing, speaks, versions};
use crate::config::{Config, SharedSecret};
use crate::drops::DropReason;
use crate::rng::{InsecureRng, draw};
use crate::time::Instant;

/// Version upgrades answer unverified addresses, so their rate is limited (H17).
const UPGRADES_PER_PERIOD: u16 = 512;
const UPGRADE_PERIOD: Duration = Duration::from_secs(300);

/// Proof that a response came from an address that received its challenge. Only a [`Listener`]
/// makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Verified {
    ticket: Ticket,
    original: Option<Cookie>,
    ids: Option<Ids>,
    echo: Echo,
}

/// What a reply takes from its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Echo {
    /// The handshake version agreed.
    version: Option<u8>,
    send_count: u8,
    padding_bytes: usize,
}

impl Verified {
    /// The cookie that was verified.
    pub fn cookie(&self) -> Cookie {
        self.ticket.cookie
    }

    /// When it was issued.
    pub fn timestamp(&self) -> Timestamp {
        self.ticket.timestamp
    }

    /// In a restart, the cookie of the connection that the client claims. That claim is unchecked.
    pub fn original(&self) -> Option<Cookie> {
        self.original
    }

    /// The ids that the connection's datagrams will carry.
    pub fn ids(&self) -> Option<Ids> {
        self.ids
    }
}

/// What a listener makes of a handshake packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Answer {
    /// Nothing is sent, and nothing is kept.
    Silence,
    /// This is sent, and nothing is kept.
    Reply(Outgoing),
    /// The caller may make a connection, and send [`Listener::ack`].
    Verified(Verified),
}

/// The server's end of the handshake. It holds two secrets and nothing for any address.
#[derive(Clone, Debug)]
#[doc(alias = "StatelessConnectHandlerComponent")]
pub struct Listener {
    config: Config,
    secrets: Secrets,
    session: u8,
    padding: InsecureRng,
    upgrade_period_start: Instant,
    upgrades_in_period: u16,
}

impl Listener {
    /// A listener whose secrets follow from `secret`, or else from a random key and `now`.
    pub fn new(
        config: Config,
        secret: Option<SharedSecret>,
        now: Instant,
        rng: &mut impl CryptoRng,
    ) -> Self {
        let secret = secret.unwrap_or_else(|| SharedSecret::new(draw(rng), now));
        let secrets = Secrets::new(&secret, now, &config.timers);
        Self {
            config,
            secrets,
            session: 0,
            padding: InsecureRng::from_rng(rng),
            upgrade_period_start: now,
            upgrades_in_period: 0,
        }
    }

    /// The session id, before it is cut to two bits.
    pub fn session(&self) -> u8 {
        self.session
    }

    /// Raises the session id, as a map change does.
    pub fn next_session(&mut self) {
        self.session = self.session.wrapping_add(1);
    }

    /// The clock that timestamps are on, in seconds.
    pub(crate) fn clock(&self, now: Instant) -> f64 {
        self.secrets.clock(now)
    }

    /// Answers a handshake packet from `remote`.
    pub fn handle(&mut self, now: Instant, remote: SocketAddr, packet: &Handshake<'_>) -> Answer {
        self.answer(now, remote, packet).unwrap_or(Answer::Silence)
    }

    /// As [`handle`](Self::handle), with the reason in place of a silence.
    #[inline]
    pub(crate) fn answer(
        &mut self,
        now: Instant,
        remote: SocketAddr,
        packet: &Handshake<'_>,
    ) -> Result<Answer, DropReason> {
        let profile = &self.config.profile;
        let ids = packet.ids.map(|ids| Ids::wrapping(self.session, ids.client()));
        let mut echo =
            Echo { version: None, send_count: 0, padding_bytes: packet.padding.len() / 8 };
        if let Some((header, (_, newest))) = packet.header.zip(versions(profile)) {
            // The least reply would be larger than this request, and so amplify a flood (H9).
            if echo.padding_bytes < MIN_PADDING {
                return Err(DropReason::UnexpectedHandshake);
            }
            let agreed = header.version.min(newest);
            if header.min_version > agreed || !speaks(profile, agreed) {
                // Only clients from version 4 can read an upgrade packet (H17).
                if matches!(packet.step, Step::Initial(_)) && agreed >= 4 {
                    return self.upgrade(now, ids, newest);
                }
                return Err(DropReason::HandshakeVersion);
            }
            echo.version = Some(agreed);
            echo.send_count = header.send_count;
        }

        self.secrets.advance(now, &self.config.timers);
        let (ticket, original) = match packet.step {
            Step::Initial(_) => {
                let challenge = Step::Challenge(self.secrets.issue(now, remote, profile));
                return Ok(Answer::Reply(self.reply(challenge, ids, echo)));
            }
            Step::Response(ticket) if !packet.restart => (ticket, None),
            Step::RestartResponse { ticket, original } => (ticket, Some(original)),
            _ => return Err(DropReason::UnexpectedHandshake),
        };
        // A response with another session id answers a challenge from before a map change (H11).
        if packet.ids != ids {
            return Err(DropReason::WrongIds);
        }
        if !self.secrets.verify(now, remote, &ticket, profile, &self.config.timers) {
            return Err(DropReason::InvalidCookie);
        }
        Ok(Answer::Verified(Verified { ticket, original, ids, echo }))
    }

    #[inline]
    fn reply(&mut self, step: Step, ids: Option<Ids>, echo: Echo) -> Outgoing {
        Outgoing::new(step, ids, echo.version, echo.send_count, &self.config).padded(
            echo.padding_bytes,
            &self.config.profile,
            &mut self.padding,
        )
    }

    /// The ack of a verified response, bearing the cookie of its connection; `None` in the era without one.
    #[inline]
    pub fn ack(&mut self, verified: &Verified, cookie: Cookie) -> Option<Outgoing> {
        let profile = &self.config.profile;
        let step =
            profile.handshake().has_ack().then(|| Step::Ack(Ticket::accepted(cookie, profile)))?;
        Some(self.reply(step, verified.ids, verified.echo))
    }

    /// The answer to a data packet with these ids from an address that has no connection.
    pub fn restart_request(&mut self, ids: Option<Ids>) -> Option<Outgoing> {
        let profile = &self.config.profile;
        let in_session = ids.is_none_or(|ids| ids == Ids::wrapping(self.session, ids.client()));
        // A data packet does not name its handshake version, and the oldest is the safest guess.
        let oldest = (1..=3).find(|&version| speaks(profile, version));
        (profile.handshake().has_restart() && in_session).then(|| {
            Outgoing::new(Step::RestartRequest, ids, oldest, 0, &self.config).padded(
                MIN_PADDING,
                &self.config.profile,
                &mut self.padding,
            )
        })
    }

    fn upgrade(
        &mut self,
        now: Instant,
        ids: Option<Ids>,
        version: u8,
    ) -> Result<Answer, DropReason> {
        if now >= self.upgrade_period_start + UPGRADE_PERIOD {
            self.upgrade_period_start = now;
            self.upgrades_in_period = 0;
        }
        if self.upgrades_in_period >= UPGRADES_PER_PERIOD {
            return Err(DropReason::HandshakeVersion);
        }
        self.upgrades_in_period += 1;
        let packet = Outgoing::new(Step::VersionUpgrade, ids, Some(version), 0, &self.config);
        Ok(Answer::Reply(packet.padded(MIN_PADDING, &self.config.profile, &mut self.padding)))
    }
}
