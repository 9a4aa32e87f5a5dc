//! The first half of a handshake, which leaves no state on a server and shows what it speaks.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context as _;
use uewire_codec::handshake::VersionHeader;
use uewire_codec::profile::Release;
use uewire_codec::{Context, Datagram, Framing, NetworkVersion, Profile, Side};
use uewire_net::{Reactor, Socket, Unreachable, now};
use uewire_proto::handshake::{HandshakeClient, HandshakeEvent, HandshakeState};
use uewire_proto::{Config, EndReason, Endpoint, Instant, Path};

use crate::net::EchoDetector;

/// How long after one answer a search waits for a newer handshake's. Servers also answer older ones.
const GRACE: Duration = Duration::from_millis(100);

/// Dialects that share an initial packet and a challenge, newest first. It is never empty.
#[derive(Clone, Debug)]
pub struct Family(pub Vec<Profile>);

impl Family {
    /// The families of the stock releases and of handshake version 2, newest first.
    pub fn all() -> Vec<Self> {
        let layout = |profile: &Profile| {
            let format = profile.handshake();
            (format.version(), format.has_restart(), format.has_double_timestamp())
        };
        let mut profiles: Vec<Profile> = Release::all().rev().map(Profile::from).collect();
        // A shipped 5.1 game has this handshake, which no stock release is known to have.
        let versioned = profiles.partition_point(|profile| profile.handshake().version().is_some());
        profiles.insert(versioned, "5.1,handshake=v2".parse().expect("it is a profile"));
        profiles.chunk_by(|a, b| layout(a) == layout(b)).map(|same| Self(same.to_vec())).collect()
    }

    pub fn newest(&self) -> Profile {
        self.0[0]
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0[..] {
            [newest, .., oldest] => write!(f, "{oldest} to {newest}"),
            _ => write!(f, "{}", self.newest()),
        }
    }
}

/// A server's challenge.
pub struct Answer {
    pub family: Family,
    pub round_trip: Duration,
    pub header: Option<VersionHeader>,
}

/// Why no challenge came.
#[derive(Debug)]
pub enum NoAnswer {
    Ended(EndReason),
    Unreachable(Unreachable),
    Echo,
}

impl NoAnswer {
    /// Whether a server that speaks another dialect would look the same.
    pub fn is_silence(&self) -> bool {
        matches!(self, Self::Ended(EndReason::Timeout { .. }))
    }
}

impl fmt::Display for NoAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ended(reason) => reason.fmt(f),
            Self::Unreachable(unreachable) => unreachable.fmt(f),
            Self::Echo => f.write_str(
                "the port is reachable, and echoes: what listens there sends our datagrams back, and is no game server",
            ),
        }
    }
}

/// One family's question. Each has its own socket, so that an answer cannot be taken for another's.
struct Probe<'a> {
    family: &'a Family,
    server: SocketAddr,
    config: Config,
    handshake: HandshakeClient,
    echoes: EchoDetector,
    sent_at: Instant,
    /// Whether the config has the version that the server's upgrade packet named.
    has_adopted: bool,
    result: Option<Result<Answer, NoAnswer>>,
}

impl Endpoint for Probe<'_> {
    fn handle_datagram(&mut self, now: Instant, path: Path, bytes: &[u8]) {
        if self.result.is_some() || path.remote != self.server {
            return;
        }
        if self.echoes.is_echo(bytes) {
            self.result = Some(Err(NoAnswer::Echo));
            return;
        }
        let context = Context::new(self.config.profile, Side::Server);
        let Ok(Datagram::Handshake(packet)) = Datagram::decode(bytes, &context) else { return };
        let event = self.handshake.handle(now, &packet, &self.config);
        if matches!(self.handshake.state(), HandshakeState::Responding | HandshakeState::Hoping) {
            let (family, round_trip) = (self.family.clone(), now - self.sent_at);
            self.result = Some(Ok(Answer { family, round_trip, header: packet.header }));
        } else {
            self.handle_event(event);
        }
    }

    fn handle_timeout(&mut self, now: Instant) {
        if self.result.is_none() {
            let event = self.handshake.handle_timeout(now, &self.config);
            self.handle_event(event);
        }
    }

    fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
        // A response would leave a connection on the server.
        let initial =
            self.handshake.poll_transmit(now, &self.config).filter(|_| self.result.is_none())?;
        let profile = self.config.profile;
        let prefix = vec![0; profile.prefix_len(Side::Client)];
        let suffix = vec![0; profile.suffix_len(Side::Client)];
        let mut packet = initial.packet();
        packet.framing = Framing::new(&prefix, &suffix);
        out.clear();
        packet.encode(&Context::new(profile, Side::Client), out).ok()?;
        self.echoes.remember(out);
        self.sent_at = now;
        Some(self.server.into())
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.handshake.poll_timeout(&self.config).filter(|_| self.result.is_none())
    }
}

impl Probe<'_> {
    fn handle_event(&mut self, event: Option<HandshakeEvent>) {
        match event {
            // An engine challenges only clients of its own build, and tells the others which that is.
            Some(HandshakeEvent::Failed(EndReason::VersionMismatch { server, .. }))
                if !self.has_adopted =>
            {
                self.has_adopted = true;
                (self.config.network_version, self.config.features) = server;
                self.handshake = HandshakeClient::new(&self.config, 1, &mut rand::rng());
            }
            Some(HandshakeEvent::Failed(reason)) => {
                self.result = Some(Err(NoAnswer::Ended(reason)))
            }
            _ => {}
        }
    }

    /// How well the result shows the server's own handshake; the lowest is the best.
    fn rank(&self) -> u8 {
        let asked = self.config.profile.handshake().version();
        match &self.result {
            Some(Ok(answer)) if answer.header.map(|header| header.version) == asked => 0,
            // An older server answers a newer client in its own version.
            Some(Ok(_)) => 1,
            Some(Err(failure)) if !failure.is_silence() => 2,
            Some(Err(_)) => 3,
            None => 4,
        }
    }
}

/// Asks `server` for a challenge in each family's handshake at once, and gives the newest answer.
pub fn ask(
    server: SocketAddr,
    families: &[Family],
    network_version: NetworkVersion,
    timeout: Duration,
) -> anyhow::Result<Result<Answer, NoAnswer>> {
    let mut reactor = Reactor::new()?;
    let mut ids = Vec::new();
    for family in families {
        let mut config = Config::new(family.newest(), network_version);
        config.timers.stage = timeout;
        let probe = Probe {
            family,
            server,
            handshake: HandshakeClient::new(&config, 1, &mut rand::rng()),
            config,
            echoes: EchoDetector::default(),
            sent_at: Instant::ZERO,
            has_adopted: false,
            result: None,
        };
        ids.push(reactor.insert(probe, [Socket::client(server).context("cannot open a socket")?])?);
    }

    let mut deadline = None;
    loop {
        reactor.wait(deadline)?;
        while let Some(id) = reactor.next_ready() {
            let unreachable = reactor.status(id).unreachable;
            let result = &mut reactor[id].result;
            // A closed port is asked until the timeout, since the server may be starting.
            let is_over = |cause: &Unreachable| match result {
                Some(result) => result.as_ref().is_err_and(NoAnswer::is_silence),
                None => cause.is_final(),
            };
            if let Some(cause) = unreachable.filter(is_over) {
                *result = Some(Err(NoAnswer::Unreachable(cause)));
            }
            if matches!(result, Some(Ok(_) | Err(NoAnswer::Echo))) {
                deadline.get_or_insert(now() + GRACE);
            }
        }
        let is_settled = ids.iter().all(|&id| reactor[id].result.is_some())
            || reactor[ids[0]].rank() == 0
            || deadline.is_some_and(|deadline| now() >= deadline);
        if is_settled {
            let best = ids.into_iter().min_by_key(|&id| reactor[id].rank());
            return best.and_then(|id| reactor.remove(id)?.0.result).context("no dialect to try");
        }
    }
}
