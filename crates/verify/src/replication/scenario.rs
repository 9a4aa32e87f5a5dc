//! Scenarios of one server whose actors change while players come and go, made of any bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use uewire_proto::codec::actor::RpcTable;
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::profile::Release;
use uewire_proto::codec::schema::{SchemaFile, Value};
use uewire_proto::codec::url::TravelType;
use uewire_proto::codec::{NetworkVersion, Profile};
use uewire_proto::player::{
    Audience, PlayerConfig, PlayerError, PlayerServer, ServerPlayerEvent, Spawn,
};
use uewire_proto::{
    Client, ClientConfig, ConnectionId, InsecureRng, Instant, Server, ServerConfig, ServerEvent,
};
use uewire_sim::player::{PlayerBot, PlayerHost};
use uewire_sim::scenario::filled_up;
use uewire_sim::{Conditions, Network};

use super::judge::{Judge, Seat};
use super::{Verdict, require};

const MAX_STEPS: usize = 128;
/// A fuzzer starts with a few bytes, which would make too few steps to lose an update.
const LEAST_BYTES: usize = 160;
const MAX_PLAYERS: usize = 4;
const VERSION: NetworkVersion = NetworkVersion(1);
/// On a faultless network, nothing that is still under way takes this long between two events.
const QUIET: Duration = Duration::from_secs(4);
/// By then every login has joined or failed, and a silent client has timed out.
const LONGEST_LOGIN: Duration = Duration::from_secs(300);

const HERO: &str = "/Game/Hero.Hero_C";
const SCHEMA: &str = r#"{"uewire-schema": 1, "classes": {"Hero_C": {"parent": "Pawn", "bound": 13,
  "properties": [{"handle": 30, "name": "Health", "type": "i32"}, {"handle": 31, "name": "Armour", "type": "i32"},
                 {"handle": 32, "name": "Motto", "type": "string"}, {"handle": 33, "name": "Friend", "type": "object"}]}}}"#;

/// Each release with the player layer's settings for it, since a schema is slow to link.
static DIALECTS: LazyLock<Vec<(Profile, PlayerConfig)>> = LazyLock::new(|| {
    let file = SchemaFile::from_json(SCHEMA.as_bytes()).expect("the schema is valid");
    let with_layer = |profile: Profile| {
        let mut layer = PlayerConfig::new(&profile);
        layer.schema = Arc::new(layer.schema.with(&file).expect("the schema links"));
        // Both ends are ours, so any table will do.
        layer.rpcs.get_or_insert(RpcTable::UE_5_7);
        (profile, layer)
    };
    // Only these two have PlayerStates, so they get half of the scenarios.
    let stock = ["4.22", "5.7"].map(|name| with_layer(name.parse().expect("a release")));
    let all = Release::all().map(Profile::from).map(with_layer);
    all.zip(stock.iter().cycle()).flat_map(|(any, stock)| [any, stock.clone()]).collect()
});

/// Picks an actor by counting back from the latest, destroyed ones included.
#[derive(Clone, Copy, Debug)]
struct Pick(u8);

/// One thing that the game, a player or the network does.
#[derive(Clone, Copy, Debug)]
enum Step {
    Run(Duration),
    /// Time passes, and all that is sent is lost.
    Blackout(Duration),
    Join,
    Leave(Seat),
    Spawn(Audience),
    Destroy(Pick),
    Show(Pick, Seat),
    Hide(Pick, Seat),
    Possess(Pick, Seat),
    /// Sets a number that has never been set before.
    SetHealth(Pick),
    /// Sets one of two numbers, so that a value returns or stays.
    SetArmour(Pick, bool),
    /// Sets a text of this many characters. The longest does not fit a packet.
    SetMotto(Pick, usize),
    SetFriend(Pick, Pick),
}

impl Step {
    fn from_bytes([kind, operand]: [u8; 2]) -> Self {
        let (actor, seat) = (Pick(operand & 3), Seat(usize::from(operand >> 2 & 3)));
        let flag = operand & 0x80 == 0;
        match kind % 64 {
            0..=11 => Self::Run(Duration::from_millis(u64::from(operand / 4))),
            12..=17 => Self::Run(Duration::from_millis(2 * u64::from(operand))),
            18..=20 => Self::Blackout(Duration::from_millis(operand.into())),
            21..=22 => Self::Join,
            23 => Self::Leave(seat),
            24..=25 => Self::Spawn(if flag { Audience::Everyone } else { Audience::Nobody }),
            26 => Self::Destroy(actor),
            27..=32 => Self::Show(actor, seat),
            33..=36 => Self::Hide(actor, seat),
            37..=39 => Self::Possess(actor, seat),
            40..=48 => Self::SetHealth(actor),
            49..=53 => Self::SetArmour(actor, flag),
            54..=58 => Self::SetMotto(actor, [1, 40, 300, 900][seat.0]),
            _ => Self::SetFriend(actor, Pick(operand >> 2 & 7)),
        }
    }
}

/// How far a scenario came, by which a test knows that the judge had work to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reached {
    /// Players who were in the game at the end.
    pub players: usize,
    /// Values that a client and the server then agreed on.
    pub agreed: u32,
    /// References that were resolved when their actor opened.
    pub resolved: u32,
}

/// What the `replication` fuzz target runs: a dialect, a bad network, and two bytes for each step.
/// Input that is short seeds more steps.
///
/// # Panics
///
/// If a rule of `spec/player.md` is broken.
pub fn check(data: &[u8]) -> Reached {
    let data = filled_up(data, LEAST_BYTES);
    let (&setup, steps) = data.split_first_chunk().expect("the input has been filled up");
    let mut scenario = Scenario::new(setup);
    let steps = steps.as_chunks().0.iter().take(MAX_STEPS).map(|&bytes| Step::from_bytes(bytes));
    let outcome = scenario.play(steps);
    outcome.unwrap_or_else(|fault| panic!("{fault}\nafter\n  {}", scenario.story.join("\n  ")))
}

struct Scenario {
    net: Network<PlayerBot, PlayerHost>,
    profile: Profile,
    judge: Judge,
    seats: BTreeMap<ConnectionId, Seat>,
    /// The players who have asked to leave.
    leavers: BTreeSet<Seat>,
    actors: Vec<NetGuid>,
    /// Whether the scenario ends with more changes than the rate can carry.
    floods: bool,
    /// The number of the latest value that was made up.
    serial: i32,
    events: usize,
    story: Vec<String>,
}

impl Scenario {
    fn new([dialect, flags, loss, delay, seed]: [u8; 5]) -> Self {
        let (profile, mut layer) = DIALECTS[usize::from(dialect) % DIALECTS.len()].clone();
        if flags & 3 == 3 {
            layer.roster_size = 2;
        }
        let mut config = ServerConfig::new(profile, VERSION);
        let floods = flags & 0x1c == 0x1c;
        if floods {
            config.max_rate = 10_000;
        }
        let server = Server::new(config, Instant::ZERO, &mut InsecureRng::new(seed.into()));
        let mut net = Network::new(seed.into());
        net.add_server(Network::SERVER, PlayerHost::new(server.expect("the defaults"), layer));
        net.log = None;
        net.conditions = Conditions::lossy(f64::from(loss) / 800.0);
        net.conditions.delay =
            Duration::from_millis(5)..=Duration::from_millis(5 + u64::from(delay));
        let story = vec![format!("{profile}, flags {flags}, {:?}", net.conditions)];
        let (judge, seats, leavers, actors) = Default::default();
        Self { net, profile, judge, seats, leavers, actors, floods, serial: 0, events: 0, story }
    }

    fn server(&mut self) -> &mut PlayerServer {
        &mut self.net.servers[0].server
    }

    fn play(&mut self, steps: impl Iterator<Item = Step>) -> Result<Reached, String> {
        // Two players and two actors are there from the start, so that most steps have an effect.
        let bad = std::mem::take(&mut self.net.conditions);
        let spawns = [Audience::Everyone, Audience::Nobody].map(Step::Spawn);
        let start = [Step::Join, Step::Join, Step::Run(Duration::from_millis(1))];
        spawns.into_iter().chain(start).try_for_each(|step| self.take(step))?;
        self.net.conditions = bad;
        for step in steps {
            self.story.push(format!("{step:?}"));
            self.take(step)?;
        }

        self.story.push("The network is mended".into());
        self.net.conditions = Conditions::delayed(Duration::from_millis(10));
        let deadline = self.net.now() + LONGEST_LOGIN;
        while !self.has_everyone_arrived() {
            require(self.net.now() < deadline, || "P1: a player never came, or never left".into())?;
            self.run(QUIET)?;
        }
        self.settle()?;
        let agreed = self.judge.check_settled()?;
        self.change_one_value()?;
        if self.floods {
            self.flood()?;
        }
        let resolved = self.judge.views.values().map(|view| view.resolved).sum();
        Ok(Reached { players: self.judge.players.len(), agreed, resolved })
    }

    fn has_everyone_arrived(&self) -> bool {
        let mut seats = (0..self.net.clients.len()).map(Seat);
        seats.all(|seat| self.judge.players.contains_key(&seat) != self.leavers.contains(&seat))
    }

    fn take(&mut self, step: Step) -> Verdict {
        self.serial += 1;
        let serial = self.serial;
        match step {
            Step::Run(duration) => return self.run(duration),
            Step::Blackout(duration) => {
                let loss = std::mem::replace(&mut self.net.conditions.loss, 1.0);
                self.run(duration)?;
                self.net.conditions.loss = loss;
            }
            Step::Join => self.join(),
            Step::Leave(seat) if self.judge.players.contains_key(&seat) => {
                self.leavers.insert(seat);
                self.net.clients[seat.0].client.close();
            }
            Step::Leave(_) => {}
            Step::Spawn(audience) => _ = self.spawn(audience)?,
            Step::Destroy(pick) => {
                let actor = self.pick(pick);
                let result = self.server().destroy(actor);
                if self.accepted(actor, result)?.is_some() {
                    self.judge.destroyed(actor);
                }
            }
            Step::Show(pick, seat) | Step::Hide(pick, seat) | Step::Possess(pick, seat) => {
                return self.change_sight(step, self.pick(pick), seat);
            }
            Step::SetHealth(pick) => return self.set(self.pick(pick), "Health", serial.into()),
            Step::SetArmour(pick, is_on) => {
                return self.set(self.pick(pick), "Armour", i32::from(is_on).into());
            }
            Step::SetMotto(pick, len) => {
                let text = format!("{serial:界<len$}");
                return self.set(self.pick(pick), "Motto", text.as_str().into());
            }
            Step::SetFriend(pick, friend) => {
                return self.set(self.pick(pick), "Friend", self.pick(friend).into());
            }
        }
        Ok(())
    }

    fn pick(&self, Pick(back): Pick) -> NetGuid {
        self.actors[self.actors.len() - 1 - usize::from(back) % self.actors.len()]
    }

    /// A call on an actor succeeds exactly if that has not been destroyed.
    fn accepted<T>(
        &self,
        actor: NetGuid,
        result: Result<T, PlayerError>,
    ) -> Result<Option<T>, String> {
        match (self.judge.is_alive(actor), result) {
            (true, Err(error)) => Err(format!("P12: a sound call on {actor} failed: {error}")),
            (false, Ok(_)) => Err(format!("P14: a call on {actor} was accepted after its end")),
            (_, result) => Ok(result.ok()),
        }
    }

    fn join(&mut self) {
        let seat = Seat(self.net.clients.len());
        if seat.0 == MAX_PLAYERS {
            return;
        }
        let config = ClientConfig::new(self.profile, VERSION);
        let mut client =
            Client::new(config, &mut InsecureRng::new(seat.0 as u64)).expect("the defaults");
        client.travel(&format!("{}?Name={}", Network::SERVER, seat.name()), TravelType::Absolute);
        let bot = PlayerBot::new(client, self.server().config().clone());
        // The server's events name the address, whose port gives the seat.
        self.net.add_client(SocketAddr::from(([127, 0, 0, 9], 1 + seat.0 as u16)), bot);
    }

    fn spawn(&mut self, audience: Audience) -> Result<NetGuid, String> {
        let result = self.server().spawn_shared(&Spawn::new(HERO), audience);
        let actor = result.map_err(|error| format!("P14: a sound spawn failed: {error}"))?;
        require(!self.actors.contains(&actor), || "P2: an id was used again".into())?;
        self.actors.push(actor);
        self.judge.spawned(actor, audience);
        Ok(actor)
    }

    fn set(&mut self, actor: NetGuid, name: &str, value: Value) -> Verdict {
        let result = self.server().set(actor, name, value.clone());
        if self.accepted(actor, result)?.is_some() {
            self.judge.set(actor, name, value);
        }
        Ok(())
    }

    fn change_sight(&mut self, step: Step, actor: NetGuid, seat: Seat) -> Verdict {
        let Some(id) = self.judge.players.get(&seat).map(|player| player.connection) else {
            return Ok(());
        };
        if let Step::Hide(..) = step {
            let result = self.server().hide(actor, id);
            if self.accepted(actor, result)?.is_some() {
                self.judge.hidden(actor, seat);
            }
            return Ok(());
        }
        let result = self.server().show(actor, id);
        let Some(handle) = self.accepted(actor, result)? else { return Ok(()) };
        self.judge.shown(actor, seat);
        // A pawn that waits for its turn to open cannot be possessed yet.
        if matches!(step, Step::Possess(..)) && self.server().possess(handle).is_ok() {
            self.judge.possessed(actor, seat);
        }
        Ok(())
    }

    fn run(&mut self, duration: Duration) -> Verdict {
        let Self { net, judge, seats, events, story, .. } = self;
        let mut verdict = Ok(());
        net.run_until(duration, |net| {
            let PlayerHost { server, events: told, .. } = &mut net.servers[0];
            for (id, event) in told.drain(..) {
                match event {
                    ServerPlayerEvent::Connection(ServerEvent::Connected { address, .. }) => {
                        seats.insert(id, Seat(usize::from(address.port() - 1)));
                    }
                    ServerPlayerEvent::Controller { actor, .. } => {
                        let (state, size) = (server.player_state(id), server.config().roster_size);
                        judge.joined(seats[&id], id, actor.object(), state, size);
                    }
                    ServerPlayerEvent::Connection(ServerEvent::Closed { .. }) => {
                        judge.left(seats[&id]);
                    }
                    _ => {}
                }
            }
            let mut bots = net.clients.iter_mut().enumerate();
            verdict = bots.try_for_each(|(seat, bot)| {
                if bot.events.is_empty() {
                    return Ok(());
                }
                let view = judge.views.entry(Seat(seat)).or_default();
                for event in bot.events.drain(..) {
                    *events += 1;
                    view.take(&event)
                        .inspect_err(|_| story.push(format!("  {seat}: {event:?}")))?;
                }
                view.finish_moment()
            });
            verdict.is_err()
        });
        verdict
    }

    /// Lets all that is under way arrive. A paced backlog can take any time, so no fixed wait would do.
    fn settle(&mut self) -> Verdict {
        let deadline = self.net.now() + LONGEST_LOGIN;
        let mut seen = None;
        while seen.replace(self.events) != Some(self.events) {
            require(self.net.now() < deadline, || "P12: updates go on without a change".into())?;
            self.run(QUIET)?;
        }
        Ok(())
    }

    fn forget_counts(&mut self) {
        self.judge.views.values_mut().for_each(|view| view.told.clear());
    }

    /// On a quiet network, one change to each actor is one event for each player who sees it.
    fn change_one_value(&mut self) -> Verdict {
        self.story.push("Each actor's Health changes".into());
        self.forget_counts();
        for actor in self.actors.clone() {
            self.set(actor, "Health", (-1).into())?;
        }
        self.run(Duration::from_secs(1))?;
        for &seat in self.judge.players.keys() {
            let visible = self.actors.iter().filter(|actor| self.judge.sees(seat, **actor));
            let wanted = BTreeMap::from_iter(visible.map(|actor| (*actor, 1)));
            let told = &self.judge.views[&seat].told;
            require(*told == wanted, || format!("P12: {seat:?} got {told:?}, not {wanted:?}"))?;
        }
        Ok(())
    }

    /// Changes four times what the rate carries. The actors must then take turns.
    fn flood(&mut self) -> Verdict {
        self.story.push("A crowd changes faster than the rate".into());
        let crowd: Vec<_> =
            (0..20).map(|_| self.spawn(Audience::Everyone)).collect::<Result<_, _>>()?;
        self.settle()?;
        self.forget_counts();
        for tick in 0..20 {
            let text = format!("{tick:200}");
            crowd.iter().try_for_each(|&actor| self.set(actor, "Motto", text.as_str().into()))?;
            self.run(Duration::from_millis(100))?;
        }
        for seat in self.judge.players.keys() {
            let told = &self.judge.views[seat].told;
            let turns = Vec::from_iter(crowd.iter().map(|it| told.get(it).copied().unwrap_or(0)));
            // Actors that change in the same tick have waited equally long, so they may swap places.
            // One can then have two turns between two of another's, but not three.
            let is_fair = turns.iter().all(|most| turns.iter().all(|least| *most <= 2 * least));
            require(is_fair, || format!("P14: the actors of {seat:?} had {turns:?} turns"))?;
        }
        self.settle()?;
        self.judge.check_settled().map(drop)
    }
}
