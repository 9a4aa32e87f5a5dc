//! Runs a scenario: real endpoints, their models, and the wire between them.

mod calls;
mod invariants;
mod rogue;
mod setup;
mod wire;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use uewire_proto::codec::Side;
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::handshake::Listener;
use uewire_proto::travel::TravelId;
use uewire_proto::{Client, ConnectionId, Instant, SendId, Server};

use crate::model::{Broken, ClientModel, Kept, ServerModel, Taken};
use crate::scenario::{Scenario, Step};

/// How many lines of its story a failure shows.
const STORY_LINES: usize = 60;

/// What a scenario that passed has covered.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// Whether any client joined.
    pub joined: bool,
    /// Whether any connection was untouched by corruption and misbehaviour, so that delivery from
    /// end to end was checked on it.
    pub checked_delivery: bool,
    /// The rows of [the tables](crate::tables) that were taken, by the table's name and the row's index.
    pub rows: BTreeSet<(&'static str, usize)>,
    /// What happened, if it was asked for.
    pub story: Vec<String>,
}

/// A scenario that broke an invariant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// What was broken.
    pub what: String,
    /// What led up to it.
    pub story: Vec<String>,
}

/// The end of the story, and what was broken.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.story[self.story.len().saturating_sub(STORY_LINES)..]
            .iter()
            .try_for_each(|line| writeln!(f, "{line}"))?;
        write!(f, "BROKEN: {}", self.what.chars().take(1000).collect::<String>())
    }
}

impl std::error::Error for Failure {}

/// Names one end of one connection for the whole run: the server's by its index, a client's by the
/// client and its count of connections.
type EndId = (Side, usize, usize);

#[derive(Clone, Debug)]
struct Flight {
    sender: Side,
    /// The client's address.
    address: SocketAddr,
    bytes: Vec<u8>,
    /// The end that made it, if it is a data packet that no one has tampered with.
    origin: Option<EndId>,
}

/// What is kept of one end for the checks from end to end.
#[derive(Debug, Default)]
struct Ledger {
    cookie: Cookie,
    partner: Option<EndId>,
    is_tainted: bool,
    is_drained: bool,
    sent: Vec<Kept>,
    received: Vec<Kept>,
    /// The tracked bunches with no receipt yet, and those reported delivered.
    awaited: BTreeMap<SendId, Kept>,
    delivered: Vec<Kept>,
}

struct Player {
    client: Client,
    model: ClientModel,
    address: SocketAddr,
    connections: usize,
    /// The ids in the latest questions: about the host, the login and a map, and an earlier map's.
    asked: [TravelId; 4],
}

struct World {
    now: Instant,
    server: Server,
    model: ServerModel,
    /// Has the server's secrets, to say whether one has been refilled.
    oracle: Listener,
    /// By the index of the model's peer.
    ids: Vec<ConnectionId>,
    /// The map that the server is on, and that of each peer's Welcome.
    maps: (u8, BTreeMap<usize, Option<u8>>),
    players: Vec<Player>,
    wire: VecDeque<Flight>,
    history: Vec<Flight>,
    ledgers: BTreeMap<EndId, Ledger>,
    answers: bool,
    payloads: u32,
    taken: Taken,
    has_joined: bool,
    story: Option<Vec<String>>,
}

pub(crate) fn run(scenario: &Scenario, narrate: bool) -> Result<Outcome, Failure> {
    let mut world =
        World::new(&scenario.setup, narrate).map_err(|what| Failure { what, story: Vec::new() })?;
    let steps = |world: &mut World| scenario.steps.iter().try_for_each(|&step| world.step(step));
    let result =
        world.start(&scenario.setup).and_then(|()| steps(&mut world)).and_then(|()| world.heal());
    let (checked_delivery, story) =
        (world.untouched().count() > 0, world.story.unwrap_or_default());
    match result {
        Ok(()) => Ok(Outcome {
            joined: world.has_joined,
            checked_delivery,
            rows: world.taken.rows(),
            story,
        }),
        Err(what) => Err(Failure { what, story }),
    }
}

impl World {
    fn tell(&mut self, line: impl FnOnce() -> String) {
        if let Some(story) = &mut self.story {
            story.push(line().chars().take(200).collect());
        }
    }

    fn player(&self, client: u8) -> usize {
        usize::from(client) % self.players.len()
    }

    fn step(&mut self, step: Step) -> Result<(), Broken> {
        let seconds = (self.now - Instant::ZERO).as_secs_f64();
        self.tell(|| format!("{seconds:.3} s  {step:?}"));
        let on_wire = |pick: u8| usize::from(pick) % self.wire.len().max(1);
        match step {
            Step::Deliver(pick) => {
                return self
                    .wire
                    .remove(on_wire(pick))
                    .map_or(Ok(()), |flight| self.deliver(&flight));
            }
            Step::Flush(more) => return self.flush(usize::from(more) + 1),
            Step::Drop(pick) => _ = self.wire.remove(on_wire(pick)),
            Step::Repeat(pick) => {
                // Small numbers pick from the start, where the handshake is; the others from the end.
                let (pick, len) = (usize::from(pick), self.history.len().max(1));
                let flight = self
                    .history
                    .get(if pick < 128 { pick % 12 % len } else { len - 1 - pick % len })
                    .cloned();
                return flight.map_or(Ok(()), |flight| self.deliver(&flight));
            }
            Step::Swap(pick) if on_wire(pick) + 1 < self.wire.len() => {
                self.wire.swap(on_wire(pick), on_wire(pick) + 1)
            }
            Step::Swap(_) => {}
            Step::Corrupt(pick, bit) => {
                if let Some(flight) = self.wire.get_mut(on_wire(pick)) {
                    let bit = usize::from(bit) % (flight.bytes.len() * 8);
                    flight.bytes[bit / 8] ^= 1 << (bit % 8);
                    flight.origin = None;
                }
            }
            Step::Wait(millis) => {
                return self.tick(self.now + Duration::from_millis(millis.min(3_600_000).into()));
            }
            Step::Run(seconds) => {
                return self.run_until(Duration::from_secs(seconds.into()), |_| false).map(drop);
            }
            Step::Move(client, place) => {
                let index = self.player(client);
                self.players[index].address = setup::address(index, place);
            }
            Step::Call(end, call) => self.call(end, call)?,
            Step::Send(end, shape, more) => {
                (0..=more.min(1000)).try_for_each(|_| self.send(end, shape))?
            }
            Step::Travel(client, choice) => self.travel(self.player(client), choice),
            Step::Hold(client, load, completion) => {
                self.hold(self.player(client), load, completion)
            }
            Step::Accepting(is_accepting) => {
                self.server.set_accepting(is_accepting);
                self.model.is_accepting = is_accepting;
            }
            Step::MapChange(seamless) => self.change_map(seamless)?,
            Step::Answer(answers) => self.answers = answers,
            Step::Forge(end, shape, packet, reliable, more) => {
                return (0..=more)
                    .try_for_each(|nth| self.forge(end, shape, (packet, reliable), nth));
            }
            Step::Greet(end, step, cookie, fault) => return self.greet(end, step, cookie, fault),
        }
        self.settle()
    }
}
