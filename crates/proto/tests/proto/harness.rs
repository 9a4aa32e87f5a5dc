//! A client and a server on the virtual network, and ways to read and disturb their datagrams.

pub use std::time::Duration;

pub use uewire_proto::codec::bits::BitBuf;
pub use uewire_proto::codec::bunch::{Bunch, ChannelIndex, ChannelKind};
pub use uewire_proto::codec::handshake::Handshake;
pub use uewire_proto::codec::message::{Message, Messages};
pub use uewire_proto::codec::packet::{Packet, Record};
pub use uewire_proto::codec::{Context, Datagram, NetworkVersion, Profile, Side};
pub use uewire_proto::*;
pub use uewire_sim::*;

/// One release of each era.
pub const ERAS: [&str; 10] =
    ["4.15", "4.17", "4.18", "4.21", "4.22", "4.26", "5.0", "5.1", "5.3", "5.7"];
pub const ACTOR: ChannelIndex = ChannelIndex(3);

pub type Net<M = ()> = Network<Bot, Host, M>;

pub fn eras() -> impl Iterator<Item = Profile> {
    ERAS.into_iter().map(profile)
}

pub fn profile(text: &str) -> Profile {
    text.parse().unwrap()
}

pub fn secs(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

pub fn at(seconds: f64) -> Instant {
    secs(seconds).into()
}

/// A pair with a round trip of 10 ms.
pub fn pair_with(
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

pub fn pair(profile: Profile) -> Net {
    pair_with(profile, |_, _| {})
}

#[track_caller]
pub fn join<M: Middlebox>(net: &mut Net<M>) -> ConnectionId {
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

pub fn joined(profile: Profile) -> (Net, ConnectionId) {
    let mut net = pair(profile);
    let id = join(&mut net);
    (net, id)
}

/// A joined pair that sends as fast as the windows allow, for tests of what a burst meets.
pub fn joined_unpaced(profile: Profile) -> (Net, ConnectionId) {
    let (mut net, id) = joined(profile);
    stop_pacing(&mut net, id);
    (net, id)
}

pub fn stop_pacing(net: &mut Net, id: ConnectionId) {
    client(net).set_pacing(Pacing::Off).unwrap();
    server(net).set_pacing(id, Pacing::Off).unwrap();
}

pub fn client<M>(net: &mut Net<M>) -> &mut Client {
    &mut net.clients[0].client
}

pub fn server<M>(net: &mut Net<M>) -> &mut Server {
    &mut net.servers[0].server
}

pub fn server_events<M>(net: &Net<M>) -> Vec<ServerEvent> {
    net.servers[0].events.iter().map(|(_, event)| event.clone()).collect()
}

pub fn received<M>(net: &Net<M>) -> Vec<WholeBunch> {
    net.clients[0]
        .events
        .iter()
        .filter_map(
            |event| if let ClientEvent::Bunch(bunch) = event { Some(bunch.clone()) } else { None },
        )
        .collect()
}

pub fn payload(len: usize, seed: usize) -> BitBuf {
    BitBuf::from_vec(
        (0..len).map(|index| (seed >> (index % 2 * 8)) as u8 ^ (index / 2) as u8).collect(),
    )
}

pub fn actor(len: usize, seed: usize) -> WholeBunch {
    WholeBunch::opening(ACTOR, ChannelKind::Actor, payload(len, seed))
}

/// The bunch at this place in a stream on the actor channel. The first one opens it.
pub fn nth_actor(len: usize, place: usize) -> WholeBunch {
    let mut bunch = actor(len, place);
    bunch.open = place == 0;
    bunch
}

pub fn decode(transit: &Transit, profile: Profile) -> Datagram<'_> {
    Datagram::decode(&transit.bytes, &Context::new(profile, transit.sender)).unwrap()
}

pub fn encode(datagram: &Datagram<'_>, profile: Profile, sender: Side) -> Vec<u8> {
    let mut bytes = Vec::new();
    datagram.encode(&Context::new(profile, sender), &mut bytes).unwrap();
    bytes
}

pub fn handshake_in(transit: &Transit, profile: Profile) -> Option<Handshake<'static>> {
    if let Datagram::Handshake(packet) = decode(transit, profile) {
        Some(packet.into_owned())
    } else {
        None
    }
}

pub fn packet_in(transit: &Transit, profile: Profile) -> Option<Packet<'static>> {
    if let Datagram::Packet(packet) = decode(transit, profile) {
        Some(packet.into_owned())
    } else {
        None
    }
}

/// The names of the step or of the unsplit messages in a datagram, and `close` for a close.
pub fn names(transit: &Transit, profile: Profile) -> Vec<&'static str> {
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

pub fn story<M>(net: &Net<M>, profile: Profile) -> String {
    net.transits().iter().flat_map(|transit| names(transit, profile)).collect::<Vec<_>>().join(" ")
}

/// A middlebox that drops the first datagram in which `name` stands.
pub fn drop_first(name: &'static str, profile: Profile) -> impl FnMut(&Transit) -> bool {
    let mut dropped = false;
    move |transit| {
        dropped || !names(transit, profile).contains(&name) || std::mem::replace(&mut dropped, true)
    }
}

/// Delivers a packet with these bunches as if `sender` had sent it after its latest one.
pub fn forge<M: Middlebox>(net: &mut Net<M>, sender: Side, bunches: Vec<Bunch<'static>>) {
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

pub fn debug_text(text: &str) -> codec::message::ControlMessage {
    Message::DebugText { text: text.into() }.into()
}
