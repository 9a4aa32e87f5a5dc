//! Each test names the numbered rules of `spec/` that it holds. A name that starts with `m` and a
//! number is a fault that another implementation has had; with `p` or `n`, one that ours has had.

/// Whether an event is this variant with these values. Events cannot be built outside their crate.
macro_rules! is {
    ($event:expr, $type:ident::$variant:ident { $($field:ident: $value:expr),+ $(,)? }) => {{
        let event = &$event;
        $(matches!(event, $type::$variant { $field: actual, .. } if *actual == $value))&&+
    }};
}

/// Whether one of the events [`is`] this.
macro_rules! has {
    ($events:expr, $($expected:tt)+) => {
        $events.iter().any(|event| is!(*event, $($expected)+))
    };
}

/// Asserts that the events are just these, in order.
macro_rules! assert_events {
    ($events:expr, [$($type:ident::$variant:ident $fields:tt),+ $(,)?]) => {{
        let events = &$events;
        let mut rest = events.iter();
        $(assert!(rest.next().is_some_and(|event| is!(*event, $type::$variant $fields)), "{events:?}");)+
        assert_eq!(rest.next(), None);
    }};
}

mod admission;
mod api;
mod channels;
mod conformance;
mod cost;
mod defaults;
mod drops;
mod encryption;
mod endings;
mod eviction;
mod exhaustive;
mod handshake;
mod interleavings;
mod layers;
mod limits;
mod link;
mod login;
mod memory;
mod monitor;
mod network;
mod observer;
mod observer_limits;
mod pacing;
mod player;
mod raw_peer;
mod recorded;
mod reference;
mod reordering;
mod scenario_files;
mod scenarios;
mod scopes;
mod spec;
mod stateful;
mod texts;
mod transport_tables;
mod travel;
mod wrapping;

use std::time::Duration;

use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::bunch::{Bunch, ChannelIndex, ChannelKind};
use uewire_proto::codec::handshake::Handshake;
use uewire_proto::codec::message::{Message, Messages};
use uewire_proto::codec::packet::{Packet, Record};
use uewire_proto::codec::{Context, Datagram, NetworkVersion, Profile, Side};
use uewire_proto::*;
use uewire_sim::*;

/// One release of each era.
const ERAS: [&str; 10] =
    ["4.15", "4.17", "4.18", "4.21", "4.22", "4.26", "5.0", "5.1", "5.3", "5.7"];
const ACTOR: ChannelIndex = ChannelIndex(3);

type Net<M = ()> = Network<Bot, Host, M>;

fn eras() -> impl Iterator<Item = Profile> {
    ERAS.into_iter().map(profile)
}

fn profile(text: &str) -> Profile {
    text.parse().unwrap()
}

fn secs(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

fn at(seconds: f64) -> Instant {
    secs(seconds).into()
}

/// A pair with a round trip of 10 ms.
fn pair_with(
    profile: Profile,
    configure: impl FnOnce(&mut ClientConfig, &mut ServerConfig),
) -> Net {
    let (mut client, mut server) = (
        ClientConfig::new(profile, NetworkVersion(1)),
        ServerConfig::new(profile, NetworkVersion(1)),
    );
    configure(&mut client, &mut server);
    let mut net = Network::pair_with(client, server, 1).unwrap();
    net.conditions = Conditions::delayed(secs(0.005));
    net
}

fn pair(profile: Profile) -> Net {
    pair_with(profile, |_, _| {})
}

#[track_caller]
fn join<M: Middlebox>(net: &mut Net<M>) -> ConnectionId {
    let seen = net.clients[0].events.len();
    let joined = net
        .run_until(secs(120.0), |net| net.clients[0].events[seen..].contains(&ClientEvent::Joined));
    assert!(
        joined,
        "{:?}\n{:?}\n{:?}",
        net.clients[0].client.config().common.profile,
        net.clients[0].events,
        net.servers[0].events
    );
    *net.servers[0].players().last().expect("the server has emitted Joined")
}

fn joined(profile: Profile) -> (Net, ConnectionId) {
    let mut net = pair(profile);
    let id = join(&mut net);
    (net, id)
}

/// A joined pair that sends as fast as the windows allow, for tests of what a burst meets.
fn joined_unpaced(profile: Profile) -> (Net, ConnectionId) {
    let (mut net, id) = joined(profile);
    stop_pacing(&mut net, id);
    (net, id)
}

fn stop_pacing(net: &mut Net, id: ConnectionId) {
    client(net).set_pacing(Pacing::Off).unwrap();
    server(net).set_pacing(id, Pacing::Off).unwrap();
}

fn client<M>(net: &mut Net<M>) -> &mut Client {
    &mut net.clients[0].client
}

fn server<M>(net: &mut Net<M>) -> &mut Server {
    &mut net.servers[0].server
}

fn server_events<M>(net: &Net<M>) -> Vec<ServerEvent> {
    net.servers[0].events.iter().map(|(_, event)| event.clone()).collect()
}

fn received<M>(net: &Net<M>) -> Vec<WholeBunch> {
    net.clients[0]
        .events
        .iter()
        .filter_map(
            |event| if let ClientEvent::Bunch(bunch) = event { Some(bunch.clone()) } else { None },
        )
        .collect()
}

fn payload(len: usize, seed: usize) -> BitBuf {
    BitBuf::from_vec(
        (0..len).map(|index| (seed >> (index % 2 * 8)) as u8 ^ (index / 2) as u8).collect(),
    )
}

fn actor(len: usize, seed: usize) -> WholeBunch {
    WholeBunch::opening(ACTOR, ChannelKind::Actor, payload(len, seed))
}

/// The bunch at this place in a stream on the actor channel. The first one opens it.
fn nth_actor(len: usize, place: usize) -> WholeBunch {
    let mut bunch = actor(len, place);
    bunch.open = place == 0;
    bunch
}

fn decode(transit: &Transit, profile: Profile) -> Datagram<'_> {
    Datagram::decode(&transit.bytes, &Context::new(profile, transit.sender)).unwrap()
}

fn encode(datagram: &Datagram<'_>, profile: Profile, sender: Side) -> Vec<u8> {
    let mut bytes = Vec::new();
    datagram.encode(&Context::new(profile, sender), &mut bytes).unwrap();
    bytes
}

fn handshake_in(transit: &Transit, profile: Profile) -> Option<Handshake<'static>> {
    if let Datagram::Handshake(packet) = decode(transit, profile) {
        Some(packet.into_owned())
    } else {
        None
    }
}

fn packet_in(transit: &Transit, profile: Profile) -> Option<Packet<'static>> {
    if let Datagram::Packet(packet) = decode(transit, profile) {
        Some(packet.into_owned())
    } else {
        None
    }
}

/// The names of the step or of the unsplit messages in a datagram, and `close` for a close.
fn names(transit: &Transit, profile: Profile) -> Vec<&'static str> {
    let of_bunch = |bunch: Bunch<'_>| {
        let messages = Messages::decode(&bunch.payload, &Context::new(profile, transit.sender))
            .unwrap_or_default();
        messages
            .list
            .iter()
            .map(|message| message.body.name())
            .chain(bunch.close.map(|_| "close"))
            .collect::<Vec<_>>()
    };
    match decode(transit, profile) {
        Datagram::Handshake(packet) => vec![packet.step.name()],
        Datagram::Packet(packet) => {
            packet.bunches().filter(|bunch| bunch.channel.0 == 0).flat_map(of_bunch).collect()
        }
        Datagram::Opaque(_) => vec!["opaque"],
    }
}

fn story<M>(net: &Net<M>, profile: Profile) -> String {
    net.transits().iter().flat_map(|transit| names(transit, profile)).collect::<Vec<_>>().join(" ")
}

/// A middlebox that drops the first datagram in which `name` stands.
fn drop_first(name: &'static str, profile: Profile) -> impl FnMut(&Transit) -> bool {
    let mut dropped = false;
    move |transit| {
        dropped || !names(transit, profile).contains(&name) || std::mem::replace(&mut dropped, true)
    }
}

/// Delivers a packet with these bunches as if `sender` had sent it after its latest one.
fn forge<M: Middlebox>(net: &mut Net<M>, sender: Side, bunches: Vec<Bunch<'static>>) {
    let profile = net.servers[0].server.config().common.profile;
    let mut sent = net.transits().iter().rev().filter(|transit| transit.sender == sender);
    let (mut transit, mut packet) =
        sent.find_map(|transit| Some((transit.clone(), packet_in(transit, profile)?))).unwrap();
    packet.header.seq = packet.header.seq.offset(1);
    packet.records = bunches.into_iter().map(Record::Bunch).collect();
    transit.bytes = encode(&Datagram::Packet(packet), profile, sender);
    net.inject(transit);
    net.run_for(secs(0.001));
}

fn debug_text(text: &str) -> codec::message::ControlMessage {
    Message::DebugText { text: text.into() }.into()
}
