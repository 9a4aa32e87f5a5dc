//! Our own machines as the testbed of a scenario, each beside its model and its monitor.

mod allowance;
mod arguments;
mod checks;
mod client;
mod game;
mod healing;
mod ledger;
mod monitor;
mod playable;
mod questions;
mod run;
mod server;
mod story;
mod surroundings;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::time::Duration;

use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::{Context, Datagram, Ids, Profile, Side};
use uewire_proto::{CallError, InsecureRng, Instant, SharedSecret, WholeBunch};
use uewire_sim::Transit;
use uewire_sim::report::{Checked, broken};
use uewire_sim::scenario::{
    Call, Handle, LinkNumbers, Overheard, Pause, Place, Setup, Step, Switch, Testbed, TravelKind,
};
use uewire_sim::wire::{Flight, Wire};

use crate::model::{ConnectionModel, Mask, one_spelling};
use client::ClientEnd;
use ledger::{EndId, Origin};
use playable::{MOST_ROUNDS, Playable, unworkable};
use questions::Questions;
pub(crate) use run::minimised_within;
pub use run::{Outcome, Run};
use server::ServerEnd;
use surroundings::Surroundings;

struct World {
    profile: Profile,
    server: ServerEnd,
    clients: Vec<ClientEnd>,
    outside: Surroundings,
    /// How the applications behave.
    is_answering: bool,
    recycles_large_buffers: bool,
    pause: Pause,
}

fn address(client: usize, place: Place) -> SocketAddr {
    const PORT: u16 = 5000;
    let ip = Ipv4Addr::new(127, 0, 1, client as u8);
    let link_local = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1);
    match place {
        Place::Home => (ip, PORT).into(),
        Place::OtherPort => (ip, PORT + 1).into(),
        Place::OtherHost => ([127, 0, 2, client as u8], PORT).into(),
        Place::Mapped => (ip.to_ipv6_mapped(), PORT).into(),
        Place::Ipv6 => (Ipv6Addr::LOCALHOST, PORT + client as u16).into(),
        Place::FirstClientsHome => address(0, Place::Home),
        Place::Scope1 => SocketAddrV6::new(link_local, PORT, 0, 1).into(),
        Place::Scope2 => SocketAddrV6::new(link_local, PORT, 0, 2).into(),
    }
}

/// An address whose cookie puts a side's first packet, and so its first reliable number, just below
/// a wrap, if the setup asks for that.
fn address_near_wrap(setup: &Setup, server: &mut ServerEnd, now: Instant) -> Option<SocketAddr> {
    let sides = [(Switch::ClientNearWrap, Side::Client), (Switch::ServerNearWrap, Side::Server)];
    let (_, side) = sides.into_iter().find(|&(switch, _)| setup.has(switch))?;
    let ports = if setup.profile.handshake().has_ack() { 1..4000 } else { 0..0 };
    ports.map(|port| SocketAddr::from(([127, 0, 3, 0], port))).find(|&address| {
        let ticket = server.ticket_for(address, now);
        ticket.is_some_and(|it| it.cookie.first_seq(side, &setup.profile).get() >= 16_384 - 24)
    })
}

impl World {
    /// The endpoints of a setup. Each client has asked to connect.
    fn new(setup: &Setup) -> Checked<Self> {
        let rng = &mut InsecureRng::new(setup.seed.into());
        let uptime = if setup.has(Switch::LongUptime) { 30 * 86_400 } else { 0 };
        let now = Instant::ZERO + Duration::from_secs(uptime);
        let url =
            if setup.has(Switch::Token) { "127.0.0.1?EncryptionToken=t" } else { "127.0.0.1" };

        let mut clients = Vec::new();
        for index in 0..setup.clients() {
            let (home, config) = (address(index, Place::Home), setup.client_config(index));
            clients.push(ClientEnd::new(index, home, config, rng).map_err(unworkable)?);
            clients[index].travel(url, TravelKind::Absolute);
        }
        // The model can tell a valid cookie only if it knows the secret.
        let mut config = setup.server_config();
        config.secret = Some(SharedSecret::new([setup.seed; 64], Instant::ZERO));
        let mut server = ServerEnd::new(config, now, rng).map_err(unworkable)?;
        clients[0].address =
            address_near_wrap(setup, &mut server, now).unwrap_or(clients[0].address);
        Ok(Self {
            profile: setup.profile,
            server,
            clients,
            outside: Surroundings::new(now),
            is_answering: !setup.has(Switch::Manual),
            recycles_large_buffers: setup.has(Switch::LargeBuffers),
            pause: Pause::default(),
        })
    }

    /// The model of an end, until it has drained.
    fn connection(&self, end: EndId) -> Option<&ConnectionModel> {
        let connection = match end {
            EndId::Server(serial) => self.server.connection(serial),
            EndId::Client(index, _) if self.clients[index].end() != end => None,
            EndId::Client(index, _) => self.clients[index].model().connection(),
        };
        connection.filter(|connection| !connection.is_drained())
    }

    /// The call that lets an end's login go on, if it has asked for one.
    fn yes(&self, end: EndId) -> Option<Call> {
        match end {
            EndId::Server(serial) => self.server.yes(serial),
            EndId::Client(index, _) => self.clients[index].yes(),
        }
    }

    fn call_on(&mut self, end: EndId, handle: Handle, call: Call) -> Checked {
        match end {
            EndId::Server(serial) => self.server.call(serial, handle, call, &mut self.outside),
            EndId::Client(index, _) => {
                let other = &self.clients[(index + 1) % self.clients.len()];
                let foreign = if other.end() == end { Default::default() } else { other.asked() };
                self.clients[index].call(handle, foreign, call, &mut self.outside)
            }
        }
    }

    /// Every end that there is.
    fn ends(&self) -> impl Iterator<Item = EndId> {
        let servers = self.server.model().peers.keys().map(|&serial| EndId::Server(serial));
        servers.chain(self.clients.iter().map(ClientEnd::end))
    }

    /// Says yes to every open question, and returns whether there was one.
    fn answer_all(&mut self) -> Checked<bool> {
        let answers: Vec<_> = self.ends().filter_map(|end| Some((end, self.yes(end)?))).collect();
        answers.iter().try_for_each(|&(end, call)| self.call_on(end, Handle::Live, call))?;
        Ok(!answers.is_empty())
    }
}

impl Playable for World {
    fn outside(&mut self) -> &mut Surroundings {
        &mut self.outside
    }

    fn pause_mut(&mut self) -> &mut Pause {
        &mut self.pause
    }

    fn begin_step(&mut self, _: &Step) -> Checked {
        if self.recycles_large_buffers {
            self.server.recycle_large_buffers();
            self.clients.iter_mut().for_each(ClientEnd::recycle_large_buffers);
        }
        Ok(())
    }

    fn next_timer(&self) -> Option<Instant> {
        let clients = self.clients.iter().map(ClientEnd::poll_timeout);
        clients.chain([self.server.poll_timeout()]).flatten().min()
    }

    fn heal(&mut self) -> Checked<bool> {
        self.finish()
    }

    fn has_joined(&self) -> bool {
        self.clients.iter().any(ClientEnd::has_joined)
    }
}

impl Testbed for World {
    type Origin = Origin;
    type End = EndId;

    fn wire(&mut self) -> &mut Wire<Origin> {
        &mut self.outside.wire
    }

    fn clients(&self) -> usize {
        self.clients.len()
    }

    fn move_client(&mut self, client: usize, to: Place) {
        self.clients[client].address = address(client, to);
    }

    fn settle(&mut self) -> Checked {
        for _ in 0..MOST_ROUNDS {
            self.server.settle(self.pause, &mut self.outside)?;
            self.clients.iter_mut().try_for_each(|it| it.settle(self.pause, &mut self.outside))?;
            if self.pause.events || !self.is_answering || !self.answer_all()? {
                return Ok(());
            }
        }
        Err(broken!("T7", "an end to the questions", "applications that are asked for ever"))
    }

    fn deliver(&mut self, mut flight: Flight<Origin>) -> Checked {
        // The monitors go by when a datagram arrives.
        flight.transit.time = self.outside.env.now;
        let Transit { sender, client, bytes, .. } = &flight.transit;
        let words = || story::describe(bytes, &Context::new(self.profile, *sender));
        self.outside.story.tell(|| format!("    {sender} {}, client at {client}", words()));
        match sender {
            Side::Client => self.server.receive(&flight, &mut self.outside)?,
            Side::Server => (self.clients.iter_mut())
                .filter(|it| one_spelling(it.address) == one_spelling(*client))
                .try_for_each(|it| it.receive(&flight, &mut self.outside))?,
        }
        self.settle()
    }

    fn jump(&mut self, duration: Duration) -> Checked {
        // An endpoint arms its timers when it is asked for a datagram, so that must precede a sleep.
        if std::mem::take(&mut self.pause.datagrams) {
            self.settle()?;
        }
        self.outside.env.now += duration;
        self.server.tick(&mut self.outside);
        self.clients.iter_mut().for_each(|client| client.tick(&mut self.outside));
        self.settle()
    }

    fn run(&mut self, duration: Duration) -> Checked {
        self.resume()?;
        self.run_until(duration, |_| false).map(drop)
    }

    fn end(&self, side: Side, client: usize) -> Option<EndId> {
        match side {
            Side::Client => Some(self.clients[client].end()),
            Side::Server => self.server.serial_for(self.clients[client].address).map(EndId::Server),
        }
    }

    fn due_bunch(&self, end: EndId, channel: ChannelIndex) -> Option<i64> {
        Some(self.connection(end)?.channels.next_reliable(channel))
    }

    fn link_numbers(&self, end: EndId) -> Option<LinkNumbers> {
        self.connection(end).map(|ConnectionModel { ids, link, .. }| LinkNumbers {
            ids: *ids,
            last_in: link.last_in,
            next_out: link.next_out,
            last_resolved: link.last_resolved,
        })
    }

    fn overheard(&self, client: usize, cookie_age: usize) -> Overheard {
        let ids = self.clients[client].model().session.as_ref().and_then(|session| session.ids);
        self.server.overheard(ids.map_or(0, Ids::client), cookie_age)
    }

    /// A datagram that the dialect cannot express is not sent.
    fn inject(
        &mut self,
        to: Side,
        client: usize,
        datagram: Datagram<'_>,
        encrypt_for: Option<EndId>,
    ) -> Checked {
        let cx = Context::new(self.profile, to.peer());
        let mut clear = Vec::new();
        if datagram.encode(&cx, &mut clear).is_err() {
            return Ok(());
        }
        let has_key = encrypt_for.and_then(|end| self.connection(end)).is_some_and(|it| it.has_key);
        let bytes = if has_key { Mask::encrypt(&clear, &cx) } else { Some(clear) };
        let (now, address) = (self.outside.env.now, self.clients[client].address);
        let transit = bytes.map(|bytes| Transit::new(now, cx.sender, address, bytes));
        transit.map_or(Ok(()), |transit| self.deliver(Flight { transit, origin: None }))
    }

    fn send(
        &mut self,
        end: EndId,
        handle: Handle,
        bunch: &WholeBunch,
        is_tracked: bool,
    ) -> Checked<Result<(), CallError>> {
        match end {
            EndId::Server(serial) => {
                self.server.send((serial, handle), bunch, is_tracked, &mut self.outside)
            }
            // While a send waited for room, the client may have gone on to another connection.
            EndId::Client(index, _) if self.clients[index].end() != end => {
                Ok(Err(CallError::Closed))
            }
            EndId::Client(index, _) => {
                self.clients[index].send(bunch, is_tracked, &mut self.outside)
            }
        }
    }

    fn call(&mut self, by: Side, client: usize, handle: Handle, call: Call) -> Checked {
        // An answer needs the id that came with its question.
        let needs_id = by == Side::Server || Questions::is_answer(call);
        if (needs_id || !self.pause.outlasts_calls) && std::mem::take(&mut self.pause.events) {
            self.settle()?;
        }
        let Some(end) = self.end(by, client) else { return Ok(()) };
        let call = if call == Call::Yes { self.yes(end) } else { Some(call) };
        call.map_or(Ok(()), |call| self.call_on(end, handle, call))
    }

    fn travel(&mut self, client: usize, url: &str, how: TravelKind) {
        self.clients[client].travel(url, how);
    }

    fn hold(&mut self, client: usize, load: bool, completion: bool) {
        self.clients[client].hold(load, completion);
    }

    fn set_accepting(&mut self, is_accepting: bool) {
        self.server.set_accepting(is_accepting);
    }

    fn set_answering(&mut self, is_answering: bool) {
        self.is_answering = is_answering;
    }

    fn pause(&mut self, pause: Pause) {
        self.pause = pause;
    }

    fn change_map(&mut self, is_seamless: bool) -> Checked {
        if self.server.model().map_change.is_some() {
            return self.server.finish_map_change(&mut self.outside.env);
        }
        self.server.begin_map_change(is_seamless);
        Ok(())
    }
}
