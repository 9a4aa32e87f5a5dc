//! Scenarios of one client and two servers, made of any bytes.

use std::net::SocketAddr;
use std::time::Duration;

use arbitrary::Unstructured;
use uewire_proto::codec::actor::{Block, FieldBound, FieldIndex, NetField, ObjectRef};
use uewire_proto::codec::actor::{RpcTable, Target, Transform};
use uewire_proto::codec::bunch::CloseReason;
use uewire_proto::codec::message::{ControlMessage, Message};
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::profile::Release;
use uewire_proto::codec::{Context, NetworkVersion, Profile, Side};
use uewire_proto::player::{ActorId, PlayerConfig, PlayerError, Spawn, TravelOrder};
use uewire_proto::{
    ClientConfig, ConnectionId, InsecureRng, Instant, Pacing, Server, ServerConfig,
};

use super::judge::{Call, Judge, Serial};
use uewire_sim::player::{PlayerBot, PlayerHost, pair_with};
use uewire_sim::scenario::filled_up;
use uewire_sim::{Conditions, Network};

const MAX_STEPS: usize = 64;
/// A fuzzer starts with a few bytes, which would make too few steps to close and call an actor.
const LEAST_BYTES: usize = 80;
/// The bound of every class but the controller's.
const BOUND: FieldBound = FieldBound(13);
/// No stock RPC has this index.
const OWN_RPC: FieldIndex = FieldIndex(7);
/// On a faultless network, nothing that is still under way takes this long between two events.
const QUIET: Duration = Duration::from_secs(12);
const SECOND_SERVER: SocketAddr = SocketAddr::new(Network::SERVER.ip(), 7778);

type Net = Network<PlayerBot, PlayerHost>;

/// One thing that an application does. A number that picks an actor counts back from the latest,
/// closed ones included.
#[derive(Clone, Copy, Debug)]
enum Step {
    Run(Duration),
    /// Answers a Join that waits, on a server that leaves those to the scenario.
    AcceptJoin,
    JoinAgain,
    Spawn {
        class: u8,
        owned: bool,
    },
    Close(u8),
    Possess(u8),
    /// The call may name a class, whose path must then reach the client.
    ServerCall {
        actor: u8,
        reliable: bool,
        class: Option<u8>,
    },
    ClientCall {
        actor: u8,
        reliable: bool,
    },
    TravelSeamlessly,
    Reconnect,
    ChangeServer,
    Kick,
}

impl Step {
    fn from_bytes([kind, operand]: [u8; 2]) -> Self {
        let flag = operand & 0x80 == 0;
        let actor = operand & 3;
        let class = operand >> 2 & 7;
        match kind % 64 {
            0..=15 => Self::Run(Duration::from_millis(4 * u64::from(operand))),
            16..=18 => Self::AcceptJoin,
            19 => Self::JoinAgain,
            20..=29 => Self::Spawn { class, owned: flag },
            30..=35 => Self::Close(actor),
            36..=40 => Self::Possess(actor),
            41..=44 => Self::ServerCall { actor, reliable: flag, class: None },
            45..=48 => Self::ServerCall { actor, reliable: flag, class: Some(class) },
            49..=58 => Self::ClientCall { actor, reliable: flag },
            59..=60 => Self::TravelSeamlessly,
            61 => Self::Reconnect,
            62 => Self::ChangeServer,
            _ => Self::Kick,
        }
    }
}

/// The path of an archetype. Some share a package, and some need several export pieces.
fn archetype(class: u8) -> String {
    let package = ["/Game/Pawns", "/Game/Größe/地图"][usize::from(class & 1)];
    match class >> 1 {
        0 | 1 => format!("{package}.Default__Class{class}"),
        _ => format!("{package}.{0}:{0}.Default__{0}{class}", "Long".repeat(25)),
    }
}

/// How far a scenario came, by which a test knows that the judge had work to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reached {
    /// Controllers that the client got.
    pub controllers: u32,
    /// RPCs that arrived, at either end.
    pub calls: u32,
    /// Bunches that a server dropped since the client did not own their actor.
    pub not_owned: u32,
    /// Possessions that a server saw acknowledged.
    pub possessions: u32,
    /// Orders to travel that the client got.
    pub travels: u32,
}

/// What the `player` fuzz target runs: a dialect, a bad network, and two bytes for each step.
/// Input that is short seeds more steps.
///
/// # Panics
///
/// If a rule of `spec/player.md` is broken.
pub fn check(data: &[u8]) -> Reached {
    let data = filled_up(data, LEAST_BYTES);
    let mut u = Unstructured::new(&data);
    let mut scenario = Scenario::new(&mut u);
    for &bytes in u.take_rest().as_chunks().0.iter().take(MAX_STEPS) {
        let step = Step::from_bytes(bytes);
        scenario.judge.note(format!("{step:?}"));
        scenario.take(step);
    }
    scenario.settle()
}

struct Scenario {
    net: Net,
    judge: Judge,
    profile: Profile,
}

impl Scenario {
    fn new(u: &mut Unstructured<'_>) -> Self {
        let [release, flags, loss, delay, seed] = u.arbitrary().unwrap_or([0_u8; 5]);
        let release = Release::all().nth(usize::from(release) % Release::all().len());
        let changes = if flags & 1 == 0 { "" } else { "max-packet=256" };
        let profile = Profile::from(release.unwrap_or_default()).with(changes).expect("a profile");
        let version = NetworkVersion::default();
        let mut client = ClientConfig::new(profile, version);
        let mut server = ServerConfig::new(profile, version);
        if flags & 32 == 0 {
            for config in [&mut client.common, &mut server.common] {
                config.pacing = Pacing::Off;
                config.unprotected.no_reorder_buffer = true;
            }
        }
        let mut layer = PlayerConfig::new(&profile);
        // Both ends are ours, so any table will do.
        layer.rpcs.get_or_insert(RpcTable::UE_5_7);
        layer.player_state_class = None;

        let mut net = pair_with(client, server.clone(), &layer, seed.into()).expect("the defaults");
        let second = Server::new(server, Instant::ZERO, &mut InsecureRng::new(!u64::from(seed)));
        net.add_server(SECOND_SERVER, PlayerHost::new(second.expect("the defaults"), layer));
        net.log = None;
        net.clients[0].bound = Some(BOUND);
        net.servers[0].accepts_joins = flags & 6 != 6;

        let judge = Judge::new(profile, format!("{profile}, loss {loss}, delay {delay}"));
        let mut scenario = Self { net, judge, profile };
        // Most scenarios are about what follows the login, so they get through it first.
        if flags & 24 != 24 {
            scenario.run(Duration::from_millis(1));
        }
        scenario.net.conditions = Conditions::lossy(f64::from(loss) / 640.0);
        scenario.net.conditions.delay = Duration::ZERO..=Duration::from_millis(delay.into());
        scenario
    }

    fn run(&mut self, duration: Duration) {
        self.net.run_until(duration, |net| {
            for (server, host) in net.servers.iter_mut().enumerate() {
                host.events.drain(..).for_each(|(id, event)| self.judge.server(server, id, event));
            }
            let bot = &mut net.clients[0];
            let events = std::mem::take(&mut bot.events);
            let before = self.judge.client_address();
            self.judge.client(events, bot.client.package_map());
            // As an engine does, the client takes a new port for each connection.
            if self.judge.client_address() != before {
                net.move_client(0, self.judge.client_address());
            }
            false
        });
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Run(duration) => self.run(duration),
            Step::JoinAgain if self.judge.has_asked_to_join() => {
                let join = ControlMessage::from(Message::Join);
                _ = self.net.clients[0].client.send_message(&join);
            }
            Step::JoinAgain => {}
            Step::ClientCall { actor, reliable } => self.client_call(actor, reliable),
            _ => {
                if let Some((server, id)) = self.judge.latest_connection() {
                    self.server_step(server, id, step);
                }
            }
        }
    }

    fn server_step(&mut self, index: usize, id: ConnectionId, step: Step) {
        let judge = &mut self.judge;
        let PlayerHost { server, .. } = &mut self.net.servers[index];
        let order = match step {
            Step::AcceptJoin => {
                // It fails unless a Join waits.
                _ = server.accept_join(id);
                return;
            }
            Step::Spawn { class, owned } => {
                let mut spawn = Spawn::new(&archetype(class));
                let place = [judge.next_place(), 0.0, 0.0];
                spawn.transform = Transform::new(place, [0.0; 3], &self.profile);
                spawn.bound = Some(BOUND);
                spawn.owned = owned;
                return judge.spawned(server.spawn(id, &spawn), archetype(class), owned);
            }
            Step::Close(pick) => {
                // The controller's own close is left out, since all else would then fail.
                let actor = judge.pick(pick).filter(|actor| !judge.is_controller(*actor));
                let Some(actor) = actor else { return };
                return judge.closed(actor, server.close(actor, CloseReason::DESTROYED));
            }
            Step::Possess(pick) => {
                let Some(pawn) = judge.pick(pick) else { return };
                return judge.offered(pawn, server.possess(pawn));
            }
            Step::ServerCall { actor, reliable, class } => {
                let Some(actor) = judge.pick(actor) else { return };
                return self.server_call(index, actor, reliable, class.map(archetype));
            }
            Step::Kick => return judge.kicked(server.kick(id, "Bye")),
            Step::TravelSeamlessly => TravelOrder::to_map(&judge.next_map(), true),
            Step::Reconnect => TravelOrder::to_map(&judge.next_map(), false),
            _ => TravelOrder::to_server(&[SECOND_SERVER, Network::SERVER][index].to_string()),
        };
        judge.ordered(server.travel(id, &order), order);
    }

    fn server_call(&mut self, index: usize, actor: ActorId, reliable: bool, path: Option<String>) {
        let PlayerHost { server, .. } = &mut self.net.servers[index];
        let named = path.as_ref().and_then(|it| server.export(actor.connection(), it).ok());
        let is_controller = self.judge.is_controller(actor);
        let bound = if is_controller { controller_bound(server.config()) } else { BOUND };
        let cx = Context::new(self.profile, Side::Server);
        let blocks = own_call(self.judge.next_serial(), named, bound, &cx);
        let result = server.send(actor, blocks, reliable);
        let call = Call::new(Side::Server, actor.object(), reliable, named.and(path));
        self.judge.server_called(actor, call, result);
    }

    fn client_call(&mut self, pick: u8, reliable: bool) {
        let Some(object) = self.judge.pick_on_client(pick) else { return };
        let PlayerBot { client, .. } = &mut self.net.clients[0];
        let is_controller = client.controller() == Some(object);
        let bound = if is_controller { controller_bound(client.config()) } else { BOUND };
        let cx = Context::new(self.profile, Side::Client);
        let blocks = own_call(self.judge.next_serial(), None, bound, &cx);
        let result: Result<(), PlayerError> = client.send(object, blocks, reliable);
        self.judge.client_called(Call::new(Side::Client, object, reliable, None), result);
    }

    /// Mends the network, and lets all that is under way arrive.
    fn settle(mut self) -> Reached {
        self.judge.note("The network is mended".into());
        self.net.conditions = Conditions::default();
        self.net.servers[0].accepts_joins = true;
        self.take(Step::AcceptJoin);
        // A paced backlog can take any time, so no fixed wait would do.
        let mut seen = 0;
        while std::mem::replace(&mut seen, self.judge.story_len()) != seen {
            self.run(QUIET);
        }
        self.judge.finish()
    }
}

fn controller_bound(config: &PlayerConfig) -> FieldBound {
    config.rpcs.as_ref().expect("the scenario names a table").bound
}

fn own_call(
    Serial(serial): Serial,
    named: Option<NetGuid>,
    bound: FieldBound,
    cx: &Context,
) -> Vec<Block<'static>> {
    let field = NetField::rpc(OWN_RPC, &(Some(serial), named.map(ObjectRef::new)), cx);
    let block = field.and_then(|field| Block::of_fields(Target::Actor, &[field], bound));
    vec![block.expect("a number and an id encode")]
}
