//! The adversary's scenarios against anyone's endpoint.
//!
//! Our own machines play the honest peers, the steps disturb the wire and forge datagrams, and the
//! monitor judges. Steps for the application of the endpoint under test do nothing.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::{Context, Datagram, Profile, Side};
use uewire_proto::{Client, ClientConfig, InsecureRng, Instant, Path, Server, ServerConfig};

use super::chart::Chart;
use super::monitored::Monitored;
use super::suite::Suite;
use crate::report::{Checked, Failure, broken, catch_panic};
use crate::scenario::adversary::{Adversary, Loot, Numbers};
use crate::scenario::payloads::Payloads;
use crate::scenario::steps::Place;
use crate::scenario::{
    Call, End, ForgedHandshake, ForgedPacket, Scenario, Sending, Setup, Start, Step,
};
use crate::wire::Wire;
use crate::{Bot, Endpoint, Host, Level, Network, Rule, Transit};

/// After the last step, the monitor needs this long to see that a connection goes on.
const AFTERMATH: Duration = Duration::from_secs(6);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// A scenario in which an endpoint breaks a must or panics. It displays with the rule and a chart.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Breach {
    /// The smallest scenario that was found to break the same rule. Its text parses back to it.
    pub scenario: Scenario,
    /// The rule, what it expects, what happened, and as the story the chart of the exchange.
    pub failure: Failure,
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Failure { rule: id, expected, actual, story, .. } = &self.failure;
        writeln!(f, "this scenario fails:\n\n{}", self.scenario)?;
        if let Some(rule) = Rule::all().find(|rule| rule.id == *id) {
            writeln!(f, "  rule      {rule}")?;
        }
        writeln!(f, "  expected  {expected}\n  got       {actual}")?;
        story.iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}

impl std::error::Error for Breach {}

impl Suite {
    /// Runs a scenario against a new server, whose clock starts at zero, in the suite's dialect.
    /// One that fails is minimised, with a new server for each try.
    ///
    /// The foci `Listener`, `Server` and `Channel` suit a server.
    pub fn attack_server<E: Endpoint>(
        &self,
        scenario: &Scenario,
        mut new_server: impl FnMut() -> E,
    ) -> Result<(), Box<Breach>> {
        self.attack(scenario, Side::Server, &mut new_server)
    }

    /// As [`attack_server`](Self::attack_server), against a new client that connects to the given
    /// address. The foci `Client`, `Listener` and `Channel` suit it.
    pub fn attack_client<E: Endpoint>(
        &self,
        scenario: &Scenario,
        mut new_client: impl FnMut(SocketAddr) -> E,
    ) -> Result<(), Box<Breach>> {
        self.attack(scenario, Side::Client, &mut || new_client(Network::SERVER))
    }

    fn attack<E: Endpoint>(
        &self,
        scenario: &Scenario,
        subject: Side,
        new_endpoint: &mut impl FnMut() -> E,
    ) -> Result<(), Box<Breach>> {
        let mut play = |scenario: &Scenario| {
            Attack::new(self, &scenario.setup, subject, new_endpoint())?.play(scenario)
        };
        let mut scenario = scenario.clone();
        scenario.setup.profile = self.profile;
        let Err(first) = play(&scenario) else { return Ok(()) };
        let mut smallest = scenario.upgraded().shrunk(|smaller| {
            smaller.setup.profile == self.profile
                && play(smaller).is_err_and(|failure| failure.rule == first.rule)
        });
        // An endpoint with randomness of its own may not fail twice.
        let failure = play(&smallest).err().unwrap_or_else(|| {
            smallest = scenario;
            first
        });
        Err(Box::new(Breach { scenario: smallest, failure: *failure }))
    }
}

/// One end on the network.
enum Party<E> {
    Subject(Box<Monitored<E>>),
    Bot(Box<Bot>),
    Host(Box<Host>),
}

impl<E: Endpoint> Party<E> {
    fn endpoint(&mut self) -> &mut dyn Endpoint {
        match self {
            Self::Subject(subject) => &mut **subject,
            Self::Bot(bot) => &mut **bot,
            Self::Host(host) => &mut **host,
        }
    }
}

impl<E: Endpoint> Endpoint for Party<E> {
    fn handle_datagram(&mut self, now: Instant, path: Path, bytes: &[u8]) {
        self.endpoint().handle_datagram(now, path, bytes);
    }

    fn handle_timeout(&mut self, now: Instant) {
        self.endpoint().handle_timeout(now);
    }

    fn poll_transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> Option<Path> {
        self.endpoint().poll_transmit(now, out)
    }

    fn poll_timeout(&self) -> Option<Instant> {
        match self {
            Self::Subject(subject) => subject.poll_timeout(),
            Self::Bot(bot) => bot.poll_timeout(),
            Self::Host(host) => host.poll_timeout(),
        }
    }
}

/// One scenario, running.
struct Attack<'a, E> {
    suite: &'a Suite,
    subject: Side,
    network: Network<Party<E>, Party<E>>,
    payloads: Payloads,
}

/// Where a client is. Only IPv4 is used, since an endpoint need not speak more.
fn address(index: usize, place: Place) -> SocketAddr {
    let (host, port) = match place {
        Place::FirstClientsHome => return address(0, Place::Home),
        Place::OtherHost => (2, 5000),
        other => (1, 5000 + other as u16),
    };
    SocketAddr::from(([127, 0, host, 1 + index as u8], port))
}

impl<'a, E: Endpoint> Attack<'a, E> {
    fn new(suite: &'a Suite, setup: &Setup, subject: Side, endpoint: E) -> Checked<Self> {
        let unworkable = |error| broken!("setup", "a dialect that our machines speak", "{error}");
        let rng = &mut InsecureRng::new(setup.seed.into());
        let monitored = Party::Subject(Box::new(Monitored::new(endpoint, suite.profile, subject)));
        let mut network = Network::new(0);
        network.log = None;
        network.wire = Wire::for_steps();
        if subject == Side::Server {
            network.add_server(Network::SERVER, monitored);
            for index in 0..=usize::from(setup.other_clients.min(2)) {
                let mut config = ClientConfig::new(suite.profile, suite.network_version);
                config.common.features = suite.features;
                config.common.framing = suite.framing_for(Side::Client);
                config.player_id = suite.player_id.clone();
                let mut bot = Bot::new(Client::new(config, rng).map_err(unworkable)?);
                connect(&mut bot, suite);
                network.add_client(address(index, Place::Home), Party::Bot(Box::new(bot)));
            }
        } else {
            let mut config = ServerConfig::new(suite.profile, suite.network_version);
            config.common.features = suite.features;
            config.common.framing = suite.framing_for(Side::Server);
            let mut host = Host::new(Server::new(config, Instant::ZERO, rng).map_err(unworkable)?);
            host.welcome.map = suite.map.as_str().into();
            network.add_server(Network::SERVER, Party::Host(Box::new(host)));
            network.add_client(address(0, Place::Home), monitored);
        }
        let payloads = Payloads::new(suite.profile, suite.network_version);
        Ok(Self { suite, subject, network, payloads })
    }

    fn subject(&self) -> &Monitored<E> {
        let mut parties = self.network.servers.iter().chain(&self.network.clients);
        let subject = parties.find_map(|party| match party {
            Party::Subject(subject) => Some(subject),
            _ => None,
        });
        subject.expect("the subject is on the network")
    }

    fn play(mut self, scenario: &Scenario) -> Checked {
        let result = catch_panic(|| {
            self.network.collect();
            self.flush(match scenario.setup.start {
                Start::Asking => 0,
                Start::After(exchanges) => exchanges.into(),
                Start::Joined => 12,
            });
            for step in &scenario.steps {
                self.check()?;
                self.step(step.upgraded(&self.suite.profile))?;
                self.network.collect();
            }
            self.check()?;
            self.network.run_for(AFTERMATH);
            self.check()
        });
        result.map_err(|mut failure| {
            let Monitored { monitor, exchange, .. } = self.subject();
            let finding = monitor.findings().iter().find(|finding| finding.rule.id == failure.rule);
            let marked = finding.map_or(&[][..], |finding| &finding.datagrams);
            let shown =
                marked.last().map_or(exchange.len(), |&last| exchange.len().min(last as usize));
            let chart = Chart { exchange: &exchange[..shown], marked, suite: self.suite };
            failure.story = chart.to_string().lines().map(String::from).collect();
            failure
        })
    }

    fn check(&self) -> Checked {
        let mut findings = self.subject().monitor.findings().iter();
        let Some(finding) = findings.find(|finding| finding.rule.level == Level::Must) else {
            return Ok(());
        };
        let expected = finding.expected;
        let got = &finding.got;
        Err(broken!(finding.rule.id, "{expected}", "{got}"))
    }

    fn deliver(&mut self, transit: &Transit) {
        self.network.deliver(transit);
        self.network.collect();
    }

    fn flush(&mut self, exchanges: usize) {
        for _ in 0..exchanges {
            self.network.wire.take_all().for_each(|flight| self.deliver(&flight.transit));
        }
    }

    /// The index of the client that a step's number picks.
    fn client(&self, client: u8) -> usize {
        usize::from(client) % self.network.clients.len()
    }

    fn party(&mut self, side: Side, client: u8) -> &mut Party<E> {
        let index = self.client(client);
        match side {
            Side::Server => &mut self.network.servers[0],
            Side::Client => &mut self.network.clients[index],
        }
    }

    fn step(&mut self, step: Step) -> Checked {
        let suite = self.suite;
        let wire = &mut self.network.wire;
        match step {
            Step::Deliver(pick) => wire.take(pick).iter().for_each(|it| self.deliver(&it.transit)),
            Step::Repeat(pick) => {
                wire.duplicate(pick).iter().for_each(|it| self.deliver(&it.transit))
            }
            Step::Flush(more) => self.flush(usize::from(more) + 1),
            Step::Drop(pick) => _ = wire.take(pick),
            Step::Swap(pick) => wire.swap(pick),
            Step::Corrupt(pick, bit) => wire.corrupt(pick, bit),
            Step::Wait(millis) => {
                self.network.jump(Duration::from_millis(millis.into()).min(LONGEST_WAIT))
            }
            Step::Run(seconds) => self.network.run_for(Duration::from_secs(seconds.into())),
            Step::Relocate(relocation) => {
                let index = self.client(relocation.client);
                self.network.move_client(index, address(index, relocation.to));
            }
            Step::Call(End(side, client), call) => match (self.party(side, client), call) {
                (Party::Bot(bot), Call::Close) => bot.client.close(),
                (Party::Host(host), Call::Close | Call::CloseAll) => host.server.close_all(),
                _ => {}
            },
            Step::Browse(browse) => {
                if let Party::Bot(bot) = self.party(Side::Client, browse.client) {
                    connect(bot, suite);
                }
            }
            Step::SendBunch(sending) => self.send(&sending),
            Step::ForgePacket(forged) => return self.forge_packets(&forged),
            Step::ForgeHandshake(forged) => return self.forge_handshakes(&forged),
            _ => {}
        }
        Ok(())
    }

    /// Has an honest peer send bunches, until one is refused.
    fn send(&mut self, sending: &Sending) {
        for channel in sending.repeat.channels(sending.bunch.channel) {
            for nth in 0..=sending.repeat.more {
                let bunch = self.payloads.whole_bunch(sending, channel, nth);
                let is_sent = match self.party(sending.from.into(), sending.client) {
                    Party::Bot(bot) => bot.client.send(&bunch).is_ok(),
                    Party::Host(host) => {
                        host.players().iter().any(|&id| host.server.send(id, &bunch).is_ok())
                    }
                    Party::Subject(_) => false,
                };
                if !is_sent {
                    return;
                }
            }
        }
    }

    fn inject(&mut self, client: SocketAddr, mut datagram: Datagram<'_>) -> Checked {
        let sender = self.subject.peer();
        *datagram.framing_mut() = self.suite.framing_for(sender);
        let mut bytes = Vec::new();
        if datagram.encode(&Context::new(self.suite.profile, sender), &mut bytes).is_ok() {
            let (time, server) = (self.network.now(), Network::SERVER);
            self.deliver(&Transit { time, sender, client, server, bytes, lost: false });
        }
        Ok(())
    }
}

fn connect(bot: &mut Bot, suite: &Suite) {
    let url = format!("{}{}", Network::SERVER, suite.login_url_of(0));
    bot.client.travel(&url, uewire_proto::codec::url::TravelType::Absolute);
}

/// The adversary knows what the wire has shown, and forges only for the endpoint under test.
impl<E: Endpoint> Adversary for Attack<'_, E> {
    type Victim = SocketAddr;

    fn profile(&self) -> Profile {
        self.suite.profile
    }

    fn payloads(&mut self) -> &mut Payloads {
        &mut self.payloads
    }

    fn victim(&mut self, side: Side, client: u8) -> Option<SocketAddr> {
        (side == self.subject).then(|| self.network.client_address(self.client(client)))
    }

    fn due_bunch(&mut self, victim: SocketAddr, channel: ChannelIndex) -> Option<i64> {
        self.subject().due_bunch(victim, channel)
    }

    fn numbers(&mut self, victim: SocketAddr) -> Option<Numbers> {
        self.subject().numbers(victim)
    }

    fn loot(&self, forged: &ForgedHandshake) -> Loot {
        let client = self.network.client_address(self.client(forged.client));
        self.subject().loot(client, forged.cookie_age.into())
    }

    fn send_packet(
        &mut self,
        victim: SocketAddr,
        _: &ForgedPacket,
        packet: Datagram<'_>,
    ) -> Checked {
        self.inject(victim, packet)
    }

    fn send_handshake(&mut self, forged: &ForgedHandshake, packet: Datagram<'_>) -> Checked {
        let victim = self.victim(forged.to.into(), forged.client);
        victim.map_or(Ok(()), |victim| self.inject(victim, packet))
    }
}
