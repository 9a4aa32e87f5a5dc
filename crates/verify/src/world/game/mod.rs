//! The testbed of a game: clients and two servers with the player layer, beside its model.
//!
//! The wire monitor and the reference codec judge every datagram. The model of the transport does not
//! run here, since it must be told of each send and the layer makes those by itself.

mod actor_calls;
mod content;
mod handles;
mod healing;
mod login_calls;
mod polling;
mod rpc_calls;

use std::net::SocketAddr;
use std::time::Duration;

use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::codec::{Datagram, Ids, Profile, Side};
use uewire_proto::player::{PlayerClient, PlayerServer};
use uewire_proto::{CallError, Client, InsecureRng, Instant, Server, WholeBunch};
use uewire_sim::Network;
use uewire_sim::report::Checked;
use uewire_sim::scenario::{
    Call, GameCall, GameStep, Handle, LinkNumbers, Overheard, Pause, Place, Setup, Step, Subject,
    Switch, Testbed, TravelKind,
};
use uewire_sim::wire::{Flight, Wire};

use super::monitor::EndMonitor;
use super::playable::{Playable, unworkable};
use super::questions::Questions;
use super::surroundings::Surroundings;
use crate::heap::measure;
use crate::model::player::{GameModel, Traveller};
use crate::model::travel_type;

const SERVERS: [SocketAddr; 2] = [Network::SERVER, SocketAddr::new(Network::SERVER.ip(), 7778)];
/// No wait of either end runs out within this time.
const SHORTEST_WAIT: Duration = Duration::from_secs(8);

struct Host {
    server: PlayerServer,
    monitor: EndMonitor,
    /// The map that it welcomes to, and the one that a change under way leads to.
    map: String,
    next_map: Option<String>,
}

struct Guest {
    client: PlayerClient,
    monitor: EndMonitor,
    /// As an engine does, it takes a new port for each connection.
    address: SocketAddr,
    traveller: Traveller,
    asked: Questions,
    /// Whether its send buffer is filled before each map has loaded.
    loads_when_full: bool,
}

pub(super) struct Game {
    setup: Setup,
    hosts: Vec<Host>,
    guests: Vec<Guest>,
    model: GameModel,
    outside: Surroundings,
    is_answering: bool,
    pause: Pause,
    /// The latest number that has been made up, for a value, a place or an RPC.
    serial: u32,
    /// The steps that wait for an RPC to be told, each with its client, and the actor of that RPC.
    reactions: Vec<(usize, GameStep)>,
    told: Option<NetGuid>,
    /// How many events there have been.
    events: usize,
    /// Whether a call has changed the timers or the pacing of a connection.
    is_retuned: bool,
    /// The heap of a copy of a new server.
    baseline_bytes: i64,
}

impl Game {
    /// The endpoints of a setup. Each client has asked to connect to the first server.
    pub fn new(setup: &Setup) -> Checked<Self> {
        let rng = &mut InsecureRng::new(setup.seed.into());
        let (profile, layer) = (setup.profile, content::layer(setup));
        let mut hosts = Vec::new();
        for map in ["/Game/Lobby", "/Game/Annex"] {
            let server =
                Server::new(setup.server_config(), Instant::ZERO, rng).map_err(unworkable)?;
            let mut server = PlayerServer::new(server, layer.clone());
            server.set_map(map);
            let monitor = EndMonitor::new(profile, Side::Server);
            hosts.push(Host { server, monitor, map: map.into(), next_map: None });
        }
        let mut guests = Vec::new();
        for index in 0..setup.clients() {
            let config = setup.client_config(index);
            guests.push(Guest {
                traveller: Traveller::new(&config, layer.follow_travel),
                client: PlayerClient::new(
                    Client::new(config, rng).map_err(unworkable)?,
                    layer.clone(),
                ),
                monitor: EndMonitor::new(profile, Side::Client),
                loads_when_full: false,
                address: ([127, 0, 1, index as u8], 5000).into(),
                asked: Questions::default(),
            });
        }
        let mut game = Self {
            setup: setup.clone(),
            model: GameModel::new(&setup.server_config(), &layer),
            baseline_bytes: measure(|| hosts[0].server.clone()).1,
            hosts,
            guests,
            outside: Surroundings::new(Instant::ZERO),
            is_answering: !setup.has(Switch::Manual),
            pause: Pause::default(),
            serial: 0,
            reactions: Vec::new(),
            told: None,
            events: 0,
            is_retuned: false,
        };
        for index in 0..setup.clients() {
            let name = "Zoë".repeat(if setup.has(Switch::LongNames) { 100 } else { 1 });
            let url = format!("127.0.0.1?Name={name}{index}?Team=Red#Gate");
            game.request(index, &url, TravelKind::Absolute);
        }
        Ok(game)
    }

    fn profile(&self) -> Profile {
        self.setup.profile
    }

    fn next_serial(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    fn request(&mut self, client: usize, url: &str, how: TravelKind) {
        let Guest { client, traveller, .. } = &mut self.guests[client];
        traveller.travel.request(url, how, None);
        match how {
            TravelKind::Seamless => client.travel_seamlessly(url),
            _ => client.travel(url, travel_type(how)),
        }
    }

    /// Ends a pause of events. An answer needs the id that came with its question, and the model
    /// can tell when the travel machine acts only if no event waits.
    fn catch_up(&mut self) -> Checked {
        if std::mem::take(&mut self.pause.events) { self.settle() } else { Ok(()) }
    }
}

impl Playable for Game {
    fn outside(&mut self) -> &mut Surroundings {
        &mut self.outside
    }

    fn begin_step(&mut self, step: &Step) -> Checked {
        self.model.may_time_out |= Duration::from(self.outside.env.now) > SHORTEST_WAIT;
        if matches!(step, Step::Travel { .. } | Step::Hold { .. }) {
            self.catch_up()?;
        }
        Ok(())
    }

    fn pause_mut(&mut self) -> &mut Pause {
        &mut self.pause
    }

    fn next_timer(&self) -> Option<Instant> {
        let clients = self.guests.iter().map(|guest| guest.client.poll_timeout());
        clients.chain(self.hosts.iter().map(|host| host.server.poll_timeout())).flatten().min()
    }

    fn heal(&mut self) -> Checked<bool> {
        self.finish()
    }

    fn has_joined(&self) -> bool {
        self.model.sessions.values().any(|session| session.has_joined)
    }
}

/// Both ends of a game are honest, so the steps that forge, move or send raw bunches do nothing.
impl Testbed for Game {
    type Origin = super::ledger::Origin;
    type End = ();

    fn wire(&mut self) -> &mut Wire<Self::Origin> {
        &mut self.outside.wire
    }

    fn clients(&self) -> usize {
        self.guests.len()
    }

    fn move_client(&mut self, _: usize, _: Place) {}

    fn settle(&mut self) -> Checked {
        self.poll_all()
    }

    fn deliver(&mut self, flight: Flight<Self::Origin>) -> Checked {
        self.receive(flight)?;
        self.settle()
    }

    fn jump(&mut self, duration: Duration) -> Checked {
        // An endpoint arms its timers when it is asked for a datagram, so that must precede a sleep.
        if std::mem::take(&mut self.pause.datagrams) {
            self.settle()?;
        }
        self.model.may_time_out |= duration > SHORTEST_WAIT;
        self.outside.env.now += duration;
        let now = self.outside.env.now;
        self.hosts.iter_mut().for_each(|host| host.server.handle_timeout(now));
        self.guests.iter_mut().for_each(|guest| guest.client.handle_timeout(now));
        self.settle()
    }

    fn run(&mut self, duration: Duration) -> Checked {
        self.model.may_time_out |= duration > SHORTEST_WAIT;
        self.resume()?;
        self.run_until(duration, |_| false).map(drop)
    }

    fn end(&self, _: Side, _: usize) -> Option<()> {
        None
    }

    fn due_bunch(&self, (): (), _: ChannelIndex) -> Option<i64> {
        None
    }

    fn link_numbers(&self, (): ()) -> Option<LinkNumbers> {
        None
    }

    fn overheard(&self, _: usize, _: usize) -> Overheard {
        Overheard {
            ticket: None,
            cookie: Default::default(),
            earlier_cookie: None,
            ids: Ids::wrapping(0, 0),
        }
    }

    fn inject(&mut self, _: Side, _: usize, _: Datagram<'_>, _: Option<()>) -> Checked {
        Ok(())
    }

    fn send(
        &mut self,
        (): (),
        _: Handle,
        _: &WholeBunch,
        _: bool,
    ) -> Checked<Result<(), CallError>> {
        Ok(Err(CallError::Closed))
    }

    fn call(&mut self, by: Side, client: usize, handle: Handle, call: Call) -> Checked {
        self.catch_up()?;
        match by {
            Side::Server => {
                self.callee(client, handle).map_or(Ok(()), |it| self.server_call(it, call))
            }
            Side::Client => self.client_call(client, handle, call),
        }
    }

    fn game(&mut self, client: usize, step: &GameStep) -> Checked {
        if step.on == Subject::Told {
            self.reactions.push((client, step.clone()));
            return Ok(());
        }
        if step.full && self.setup.has(Switch::SmallLimits) {
            self.fill_send_buffer(client, step);
            self.guests[client].loads_when_full |= step.call == GameCall::Order;
        }
        (0..=step.more).try_for_each(|_| self.play(client, step))
    }

    fn travel(&mut self, client: usize, url: &str, how: TravelKind) {
        self.request(client, url, how);
    }

    fn hold(&mut self, client: usize, load: bool, completion: bool) {
        let Guest { client, traveller, .. } = &mut self.guests[client];
        client.hold_load(load);
        client.hold_completion(completion);
        (traveller.travel.holds_load, traveller.travel.holds_completion) = (load, completion);
    }

    fn set_accepting(&mut self, is_accepting: bool) {
        self.hosts[0].server.set_accepting(is_accepting);
    }

    fn set_answering(&mut self, is_answering: bool) {
        self.is_answering = is_answering;
    }

    fn pause(&mut self, pause: Pause) {
        self.pause = pause;
    }

    fn change_map(&mut self, is_seamless: bool) -> Checked {
        self.catch_up()?;
        if self.hosts[0].next_map.is_some() {
            return self.finish_map_change(Default::default());
        }
        self.begin_map_change(Default::default(), is_seamless);
        Ok(())
    }
}
