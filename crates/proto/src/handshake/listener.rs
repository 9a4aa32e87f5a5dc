use core::net::SocketAddr;
use core::time::Duration;

use uewire_codec::Ids;
use uewire_codec::cookie::Cookie;
use uewire_codec::handshake::{Handshake, Step, Ticket, Timestamp};

use super::secrets::Secrets;
use super::{LEAST_PADDING, Outgoing, speaks, versions};

use crate::rng::draw;
use crate::{Config, Instant, Rng, SeededRng, SharedSecret};

const UPGRADES_PER_PERIOD: u16 = 512;
const UPGRADE_PERIOD: Duration = Duration::from_secs(300);

/// Proof that a response came from an address that received its challenge. Only a [`Listener`]
/// makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Verified {
    ticket: Ticket,
    original: Option<Cookie>,
    ids: Option<Ids>,
    /// The version agreed, the client's send count, and the bytes of its padding.
    echo: (Option<u8>, u8, usize),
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
    padding: SeededRng,
    /// When the present period began, and how many upgrade packets it has seen.
    upgrades: (Instant, u16),
}

impl Listener {
    /// A listener whose secrets follow from `secret`, or else from a random key and `now`.
    pub fn new(
        config: Config,
        secret: Option<SharedSecret>,
        now: Instant,
        rng: &mut impl Rng,
    ) -> Self {
        let secret = secret.unwrap_or_else(|| SharedSecret::new(draw(rng), now));
        let secrets = Secrets::new(&secret, now, &config.timers);
        Self { config, secrets, session: 0, padding: SeededRng::from_rng(rng), upgrades: (now, 0) }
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
    #[inline(always)]
    pub fn handle(&mut self, now: Instant, remote: SocketAddr, packet: &Handshake<'_>) -> Answer {
        let profile = &self.config.profile;
        let padding = packet.padding.len() / 8;
        let ids = packet.ids.map(|ids| Ids::wrapping(self.session, ids.client()));
        let (mut version, mut send_count) = (None, 0);
        if let Some((header, (_, newest))) = packet.header.zip(versions(profile)) {
            // H9: the least reply would be larger than this request.
            if padding < LEAST_PADDING {
                return Answer::Silence;
            }
            let agreed = header.version.min(newest);
            if header.min_version > agreed || !speaks(profile, agreed) {
                let deserves_reason = matches!(packet.step, Step::Initial(_)) && agreed >= 4;
                return if deserves_reason {
                    self.upgrade(now, ids, newest)
                } else {
                    Answer::Silence
                };
            }
            (version, send_count) = (Some(agreed), header.send_count);
        }

        self.secrets.advance(now, &self.config.timers);
        let (ticket, original) = match packet.step {
            Step::Initial(_) => {
                let step = Step::Challenge(self.secrets.issue(now, remote, profile));
                return Answer::Reply(
                    Outgoing::new(step, ids, version, send_count, &self.config)
                        .padded(padding, &mut self.padding),
                );
            }
            Step::Response(ticket) if !packet.restart => (ticket, None),
            Step::RestartResponse { ticket, original } => (ticket, Some(original)),
            _ => return Answer::Silence,
        };
        if packet.ids != ids
            || !self.secrets.verify(now, remote, &ticket, profile, &self.config.timers)
        {
            return Answer::Silence;
        }
        Answer::Verified(Verified { ticket, original, ids, echo: (version, send_count, padding) })
    }

    /// The ack of a verified response, bearing the cookie of its connection; `None` in the era without one.
    #[inline(always)]
    pub fn ack(&mut self, verified: &Verified, cookie: Cookie) -> Option<Outgoing> {
        let (profile, (version, send_count, padding)) = (&self.config.profile, verified.echo);
        let step =
            profile.handshake().has_ack().then(|| Step::Ack(Ticket::accepted(cookie, profile)))?;
        Some(
            Outgoing::new(step, verified.ids, version, send_count, &self.config)
                .padded(padding, &mut self.padding),
        )
    }

    /// The answer to a data packet with these ids from an address that has no connection.
    pub fn restart_request(&mut self, ids: Option<Ids>) -> Option<Outgoing> {
        let profile = &self.config.profile;
        let in_session = ids.is_none_or(|ids| ids == Ids::wrapping(self.session, ids.client()));
        let oldest = (1..=3).find(|&version| speaks(profile, version));
        (profile.handshake().has_restart() && in_session).then(|| {
            Outgoing::new(Step::RestartRequest, ids, oldest, 0, &self.config)
                .padded(LEAST_PADDING, &mut self.padding)
        })
    }

    fn upgrade(&mut self, now: Instant, ids: Option<Ids>, version: u8) -> Answer {
        if now >= self.upgrades.0 + UPGRADE_PERIOD {
            self.upgrades = (now, 0);
        }
        if self.upgrades.1 >= UPGRADES_PER_PERIOD {
            return Answer::Silence;
        }
        self.upgrades.1 += 1;
        let packet = Outgoing::new(Step::VersionUpgrade, ids, Some(version), 0, &self.config);
        Answer::Reply(packet.padded(LEAST_PADDING, &mut self.padding))
    }
}
