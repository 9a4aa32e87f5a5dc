//! The adversary's scenarios against anyone's endpoint.
//!
//! Our own machines play the honest peers, the steps disturb the wire and forge datagrams, and the
//! monitor judges. Steps for the application of the endpoint under test do nothing.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::{Context, Datagram, Side};
use uewire_proto::{
    CallError, Client, ClientConfig, InsecureRng, Instant, Path, Server, ServerConfig, WholeBunch,
};

use super::chart::Chart;
use super::monitored::Monitored;
use super::suite::Suite;
use crate::report::{Checked, Failure, broken, catch_panic};
use crate::scenario::{
    Call, Handle, Interpreter, LinkNumbers, Overheard, Place, Scenario, Setup, Testbed, TravelKind,
};
use crate::wire::{Flight, Wire};
use crate::{Bot, Endpoint, Host, Level, Network, Rule, Transit};

/// After the last step, the monitor needs this long to see that a connection goes on.
const AFTERMATH: Duration = Duration::from_secs(6);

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
        let mut smallest = scenario.clone().shrunk(|smaller| {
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
            for index in 0..setup.clients() {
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
        Ok(Self { suite, subject, network })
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
            let mut interpreter = Interpreter::new(self.suite.profile, self.suite.network_version);
            self.start(scenario.setup.start)?;
            for step in &scenario.steps {
                self.check()?;
                interpreter.play(step, &mut self)?;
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

    fn party(&mut self, side: Side, client: usize) -> &mut Party<E> {
        match side {
            Side::Server => &mut self.network.servers[0],
            Side::Client => &mut self.network.clients[client],
        }
    }

    /// The client's address on this end's connection, if the end is the one under test.
    fn victim(&self, (side, client): (Side, usize)) -> Option<SocketAddr> {
        (side == self.subject).then(|| self.network.client_address(client))
    }
}

fn connect(bot: &mut Bot, suite: &Suite) {
    let url = format!("{}{}", Network::SERVER, suite.login_url_of(0));
    bot.client.travel(&url, uewire_proto::codec::url::TravelType::Absolute);
}

/// The misbehaving peer knows what the wire has shown, and forges only for the endpoint under test.
impl<E: Endpoint> Testbed for Attack<'_, E> {
    type Origin = ();
    type End = (Side, usize);

    fn wire(&mut self) -> &mut Wire<()> {
        &mut self.network.wire
    }

    fn clients(&self) -> usize {
        self.network.clients.len()
    }

    fn move_client(&mut self, client: usize, to: Place) {
        self.network.move_client(client, address(client, to));
    }

    fn settle(&mut self) -> Checked {
        self.network.collect();
        Ok(())
    }

    fn deliver(&mut self, flight: Flight<()>) -> Checked {
        self.network.deliver(&flight.transit);
        self.settle()
    }

    fn jump(&mut self, duration: Duration) -> Checked {
        self.network.jump(duration);
        self.settle()
    }

    fn run(&mut self, duration: Duration) -> Checked {
        self.network.run_for(duration);
        self.settle()
    }

    fn end(&self, side: Side, client: usize) -> Option<Self::End> {
        Some((side, client))
    }

    fn due_bunch(&self, end: Self::End, channel: ChannelIndex) -> Option<i64> {
        self.subject().due_bunch(self.victim(end)?, channel)
    }

    fn link_numbers(&self, end: Self::End) -> Option<LinkNumbers> {
        self.subject().link_numbers(self.victim(end)?)
    }

    fn overheard(&self, client: usize, cookie_age: usize) -> Overheard {
        self.subject().overheard(self.network.client_address(client), cookie_age)
    }

    fn inject(
        &mut self,
        to: Side,
        client: usize,
        mut datagram: Datagram<'_>,
        _: Option<Self::End>,
    ) -> Checked {
        let cx = Context::new(self.suite.profile, to.peer());
        *datagram.framing_mut() = self.suite.framing_for(cx.sender);
        let mut bytes = Vec::new();
        match (self.victim((to, client)), datagram.encode(&cx, &mut bytes)) {
            (Some(address), Ok(_)) => {
                let transit = Transit::new(self.network.now(), cx.sender, address, bytes);
                self.deliver(Flight { transit, origin: None })
            }
            _ => Ok(()),
        }
    }

    fn send(
        &mut self,
        (side, client): Self::End,
        _: Handle,
        bunch: &WholeBunch,
        _: bool,
    ) -> Checked<Result<(), CallError>> {
        Ok(match self.party(side, client) {
            Party::Bot(bot) => bot.client.send(bunch),
            Party::Host(host) => {
                let player = host.players().last().copied().ok_or(CallError::Closed);
                player.and_then(|id| host.server.send(id, bunch))
            }
            Party::Subject(_) => Err(CallError::Closed),
        })
    }

    fn call(&mut self, by: Side, client: usize, _: Handle, call: Call) -> Checked {
        match (self.party(by, client), call) {
            (Party::Bot(bot), Call::Close) => bot.client.close(),
            (Party::Host(host), Call::Close | Call::CloseAll) => host.server.close_all(),
            _ => {}
        }
        Ok(())
    }

    /// There is one server, so every travel connects to it again.
    fn travel(&mut self, client: usize, _: &str, _: TravelKind) {
        if let Party::Bot(bot) = &mut self.network.clients[client] {
            connect(bot, self.suite);
        }
    }
}
