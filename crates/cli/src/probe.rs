//! The first half of a handshake, which leaves no state on a server and shows what it speaks.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context as _;
use uewire_codec::handshake::VersionHeader;
use uewire_codec::profile::Release;
use uewire_codec::{Context, Datagram, Framing, NetworkVersion, Profile, Side};
use uewire_proto::handshake::{HandshakeClient, HandshakeEvent, HandshakeState};
use uewire_proto::{Config, EndReason, Instant};

use crate::net::{ClientSocket, Inbox, Reactor, Unreachable};

/// How long after one answer a search waits for a newer handshake's. Servers also answer older ones.
const GRACE: Duration = Duration::from_millis(100);

/// Dialects that share an initial packet and a challenge, newest first. It is never empty.
#[derive(Clone, Debug)]
pub struct Family(pub Vec<Profile>);

impl Family {
    /// The families of the stock releases, newest first.
    pub fn all() -> Vec<Self> {
        let layout = |profile: &Profile| {
            let format = profile.handshake();
            (format.version(), format.has_restart(), format.has_double_timestamp())
        };
        let profiles: Vec<Profile> = Release::all().rev().map(Profile::from).collect();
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
pub struct NoAnswer {
    pub reason: EndReason,
    pub unreachable: Option<Unreachable>,
}

impl NoAnswer {
    /// Whether a server that speaks another dialect would look the same.
    pub fn is_silence(&self) -> bool {
        self.unreachable.is_none() && matches!(self.reason, EndReason::Timeout { .. })
    }
}

impl fmt::Display for NoAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.unreachable {
            Some(unreachable) => unreachable.fmt(f),
            None => self.reason.fmt(f),
        }
    }
}

/// One family's question. Each has its own socket, so that an answer cannot be taken for another's.
struct Probe<'a> {
    family: &'a Family,
    config: Config,
    handshake: HandshakeClient,
    socket: ClientSocket,
    sent_at: Instant,
    /// Whether the config has the version that the server's upgrade packet named.
    has_adopted: bool,
    result: Option<Result<Answer, NoAnswer>>,
}

impl Probe<'_> {
    fn serve(&mut self, reactor: &Reactor, inbox: &mut Inbox) -> anyhow::Result<()> {
        let server = self.socket.server;
        let context = Context::new(self.config.profile, Side::Server);
        let mut packets = Vec::new();
        self.socket.receive(inbox, |from, bytes| {
            if from == server
                && let Ok(Datagram::Handshake(packet)) = Datagram::decode(bytes, &context)
            {
                packets.push(packet.into_owned());
            }
        });
        let now = reactor.now();
        for packet in packets {
            let event = self.handshake.handle(now, &packet, &self.config);
            if matches!(self.handshake.state(), HandshakeState::Responding | HandshakeState::Hoping)
            {
                let family = self.family.clone();
                let round_trip = now - self.sent_at;
                self.result = Some(Ok(Answer { family, round_trip, header: packet.header }));
                return Ok(());
            }
            self.handle_event(event);
        }
        let event = self.handshake.handle_timeout(now, &self.config);
        self.handle_event(event);
        if let Some(initial) = self.handshake.poll_transmit(now, &self.config) {
            let mut bytes = Vec::new();
            let profile = self.config.profile;
            let prefix = vec![0; profile.prefix_len(Side::Client)];
            let suffix = vec![0; profile.suffix_len(Side::Client)];
            let mut packet = initial.packet();
            packet.framing = Framing::new(&prefix, &suffix);
            packet.encode(&Context::new(profile, Side::Client), &mut bytes)?;
            self.sent_at = reactor.now();
            self.socket.send(&bytes);
        }
        if self.socket.unreachable.is_some_and(Unreachable::is_final) {
            self.fail(EndReason::Local);
        }
        Ok(())
    }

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
            Some(HandshakeEvent::Failed(reason)) => self.fail(reason),
            _ => {}
        }
    }

    fn fail(&mut self, reason: EndReason) {
        self.result = Some(Err(NoAnswer { reason, unreachable: self.socket.unreachable }));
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
    let mut inbox = Inbox::new();
    let mut probes = Vec::new();
    for (index, family) in families.iter().enumerate() {
        let mut config = Config::new(family.newest(), network_version);
        config.timers.stage = timeout;
        probes.push(Probe {
            family,
            handshake: HandshakeClient::new(&config, 1, &mut rand::rng()),
            config,
            socket: ClientSocket::open(server, &reactor, index).context("cannot open a socket")?,
            sent_at: Instant::ZERO,
            has_adopted: false,
            result: None,
        });
    }

    let mut deadline = None;
    loop {
        for probe in probes.iter_mut().filter(|probe| probe.result.is_none()) {
            probe.serve(&reactor, &mut inbox)?;
        }
        if probes.iter().any(|probe| matches!(probe.result, Some(Ok(_)))) {
            deadline.get_or_insert(reactor.now() + GRACE);
        }
        let is_settled = probes.iter().all(|probe| probe.result.is_some())
            || probes[0].rank() == 0
            || deadline.is_some_and(|deadline| reactor.now() >= deadline);
        if is_settled {
            let best = probes.into_iter().min_by_key(Probe::rank);
            return best.and_then(|probe| probe.result).context("no dialect to try");
        }
        let waiting = probes.iter().filter(|probe| probe.result.is_none());
        let timers = waiting.filter_map(|probe| probe.handshake.poll_timeout(&probe.config));
        reactor.wait(timers.chain(deadline).min())?;
    }
}
