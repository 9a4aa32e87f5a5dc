//! Runs a scenario: real endpoints, their models, and the wire between them.

mod bunches;
mod calls;
mod delivery;
mod forging;
mod healing;
pub(crate) mod heap;
mod invariants;
mod ledger;
mod monitors;
mod poll;
mod setup;
mod story;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use uewire_proto::codec::Profile;
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::travel::TravelId;
use uewire_proto::{Client, ConnectionId, Server};

use crate::model::{ClientModel, ConnectionModel, Env, Serial, ServerModel};
use heap::Metered;
use ledger::{Ledgers, Origin};
use monitors::Monitors;
use story::Story;
use uewire_sim::report::{Checked, Failure, catch_panic};
use uewire_sim::scenario::adversary::Adversary;
use uewire_sim::scenario::payloads::Payloads;
use uewire_sim::scenario::{Pause, Scenario, Step};
use uewire_sim::wire::Wire;

/// How many steps a story tells at most.
const NARRATED_STEPS: usize = 1000;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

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
    /// What happened, if it was asked for: the last 10,000 lines at most.
    pub story: Vec<String>,
}

/// Names one end of one connection for the whole run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum EndId {
    Server(Serial),
    /// The client's index, and which of its sessions it is.
    Client(usize, Serial),
}

/// The ids in the latest questions that a client has asked its application.
#[derive(Clone, Copy, Debug, Default)]
struct Questions {
    host: TravelId,
    login: TravelId,
    map: TravelId,
    earlier_map: TravelId,
}

struct Player {
    client: Metered<Client>,
    model: ClientModel,
    address: SocketAddr,
    asked: Questions,
    /// The session that the next event is of.
    polled_session: Serial,
}

struct World {
    env: Env,
    profile: Profile,
    server: Metered<Server>,
    model: ServerModel,
    /// The latest connection that has gone, on which late calls are tried.
    gone: Option<ConnectionId>,
    /// The cookies of the server's two latest connections, the latest first.
    cookies: [Cookie; 2],
    map_changes: usize,
    players: Vec<Player>,
    wire: Wire<Origin>,
    monitors: Monitors,
    /// The buffer that endpoints write to. It never grows, so it is no part of their heap.
    datagram: Vec<u8>,
    ledgers: Ledgers,
    is_answering: bool,
    recycles_large_buffers: bool,
    pause: Pause,
    payloads: Payloads,
    has_joined: bool,
    has_checked_delivery: bool,
    story: Story,
}

/// Runs a [`Scenario`] against our own machines.
pub trait Run: Sized {
    /// Runs our client and server beside the reference model, and checks every invariant after every
    /// step. Then it heals the network, checks that all comes to rest, and closes all.
    fn run(&self) -> Result<Outcome, Failure>;

    /// As [`run`](Self::run), and the outcome has the story too.
    fn narrate(&self) -> Result<Outcome, Failure>;

    /// A scenario that breaks the same rule with as few steps, switches and repeats as could be
    /// found, and how it fails. `None` if this one passes.
    fn minimised(&self) -> Option<(Self, Failure)>;
}

impl Run for Scenario {
    fn run(&self) -> Result<Outcome, Failure> {
        play(self, None).or_else(|(steps, _)| narrate_up_to(self, steps))
    }

    fn narrate(&self) -> Result<Outcome, Failure> {
        match play(self, Some(self.steps.len().saturating_sub(NARRATED_STEPS))) {
            Err((steps, failure)) if failure.story.is_empty() => narrate_up_to(self, steps),
            result => result.map_err(|(_, failure)| *failure),
        }
    }

    fn minimised(&self) -> Option<(Self, Failure)> {
        let (steps, failure) = play(self, None).err()?;
        let mut best = self.upgraded();
        best.steps.truncate(steps);
        let breaks_the_rule = |smaller: &Self| {
            play(smaller, None).is_err_and(|(_, other)| other.rule == failure.rule)
        };
        let best = best.shrunk(breaks_the_rule);
        let failure = best.run().err()?;
        Some((best, failure))
    }
}

fn narrate_up_to(scenario: &Scenario, steps: usize) -> Result<Outcome, Failure> {
    play(scenario, Some(steps.saturating_sub(NARRATED_STEPS))).map_err(|(_, failure)| *failure)
}

/// Runs it, with a story from the given step on. A failure comes with how many steps had begun.
fn play(scenario: &Scenario, story_from: Option<usize>) -> Result<Outcome, (usize, Box<Failure>)> {
    let mut world = World::new(&scenario.setup).map_err(|failure| (0, failure))?;
    let mut begun = 0;
    let result = catch_panic(|| {
        world.story.is_told = story_from == Some(0);
        world.start(&scenario.setup)?;
        for step in &scenario.steps {
            world.story.is_told |= story_from == Some(begun);
            begun += 1;
            world.step(step.upgraded(&scenario.setup.profile))?;
        }
        world.heal()
    });
    let story = world.story.into_lines();
    match result {
        Ok(()) => Ok(Outcome {
            joined: world.has_joined,
            checked_delivery: world.has_checked_delivery,
            rows: world.env.rows(),
            story,
        }),
        Err(mut failure) => {
            failure.story = story;
            Err((begun, failure))
        }
    }
}

impl World {
    /// The index of the client that a step's number picks.
    fn player(&self, client: u8) -> usize {
        usize::from(client) % self.players.len()
    }

    /// The model of an end, until it has drained.
    fn connection(&mut self, end: EndId) -> Option<&mut ConnectionModel> {
        let connection = match end {
            EndId::Server(serial) => &mut self.model.peers.get_mut(&serial)?.connection,
            EndId::Client(index, serial) => {
                let model = &mut self.players[index].model;
                (model.serial == serial).then_some(model)?.connection_mut()?
            }
        };
        (!connection.is_drained()).then_some(connection)
    }

    fn step(&mut self, step: Step) -> Checked {
        let seconds = Duration::from(self.env.now).as_secs_f64();
        self.story.tell(|| format!("{seconds:.3} s  {step}"));
        match self.pause.steps.checked_sub(1) {
            Some(steps) => self.pause.steps = steps,
            None => self.resume()?,
        }
        self.recycle_large_buffers();
        match step {
            Step::Deliver(pick) => {
                return self.wire.take(pick).map_or(Ok(()), |it| self.deliver(it));
            }
            Step::Flush(more) => return self.flush(usize::from(more) + 1),
            Step::Repeat(pick) => {
                return self.wire.duplicate(pick).map_or(Ok(()), |it| self.deliver(it));
            }
            Step::Drop(pick) => _ = self.wire.take(pick),
            Step::Swap(pick) => self.wire.swap(pick),
            Step::Corrupt(pick, bit) => self.wire.corrupt(pick, bit),
            Step::Wait(millis) => {
                let wait = Duration::from_millis(millis.into()).min(LONGEST_WAIT);
                return self.tick(self.env.now + wait);
            }
            Step::Run(seconds) => {
                self.resume()?;
                return self.run_until(Duration::from_secs(seconds.into()), |_| false).map(drop);
            }
            Step::Relocate(relocation) => {
                let index = self.player(relocation.client);
                self.players[index].address = setup::address(index, relocation.to);
            }
            Step::Call(end, call) => self.call(end, call)?,
            Step::SendBunch(sending) => self.send(&sending)?,
            Step::Browse(browse) => {
                self.travel(self.player(browse.client), browse.url.as_str(), browse.how)
            }
            Step::Hold(client, load, completion) => {
                self.hold(self.player(client), load, completion)
            }
            Step::Accepting(is_accepting) => {
                self.server.with(|server| server.set_accepting(is_accepting));
                self.model.is_accepting = is_accepting;
            }
            Step::MapChange(is_seamless) => self.change_map(is_seamless)?,
            Step::Answer(is_answering) => self.is_answering = is_answering,
            Step::ForgePacket(forged) => return self.forge_packets(&forged),
            Step::ForgeHandshake(forged) => return self.forge_handshakes(&forged),
            Step::Pause(pause) => self.pause = pause,
            Step::Move(..)
            | Step::Send(..)
            | Step::Travel(..)
            | Step::Forge(..)
            | Step::Greet(..) => {
                unreachable!("the steps of version 1 have been upgraded")
            }
        }
        self.settle()
    }
}
