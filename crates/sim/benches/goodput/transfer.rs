//! A bulk transfer from a server to a client on the virtual network.

use std::time::Duration;

use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::{NetworkVersion, Profile};
use uewire_proto::{ClientConfig, ClientEvent, Pacing, ServerConfig, WholeBunch};
use uewire_sim::{Conditions, Network};

const BUNCH_BYTES: usize = 900;

/// How the two ends are set up.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub profile: Profile,
    pub pacing: Pacing,
}

#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    /// Payload delivered, in bytes per second.
    pub goodput: f64,
    /// The UDP payload that both ends sent, for each byte of payload delivered.
    pub overhead: f64,
}

/// Sends `bytes` in reliable bunches of 900 bytes, as fast as the server takes them.
pub fn transfer(settings: Settings, conditions: Conditions, bytes: usize, seed: u64) -> Transfer {
    let mut client = ClientConfig::new(settings.profile, NetworkVersion(1));
    let mut server = ServerConfig::new(settings.profile, NetworkVersion(1));
    for config in [&mut client.common, &mut server.common] {
        config.pacing = settings.pacing;
    }
    let mut net = Network::pair_with(client, server, seed).expect("the settings work");
    assert!(net.run_until(Duration::from_secs(1), |net| net.clients[0].has_joined()));
    let player = net.servers[0].players()[0];
    net.conditions = conditions;
    net.log = Some(Vec::new());

    let count = bytes.div_ceil(BUNCH_BYTES);
    let payload = |index: usize| BitBuf::from_vec(vec![index as u8; BUNCH_BYTES]);
    let start = net.now();
    let mut next = WholeBunch::reliable(ChannelIndex::VOICE, payload(0));
    let mut sent = 0;
    let mut received = 0;
    let is_done = net.run_until(Duration::from_secs(3600), |net| {
        while sent < count && net.servers[0].server.send(player, &next).is_ok() {
            sent += 1;
            next.payload = payload(sent);
        }
        for event in net.clients[0].events.drain(..) {
            if let ClientEvent::Bunch(bunch) = event {
                assert_eq!(bunch.payload.as_raw_slice(), payload(received).as_raw_slice());
                received += 1;
            }
        }
        received == count
    });
    assert!(is_done, "only {received} of {count} bunches arrived");

    let useful = (count * BUNCH_BYTES) as f64;
    let on_wire: usize = net.transits().iter().map(|transit| transit.bytes.len()).sum();
    Transfer {
        goodput: useful / (net.now() - start).as_secs_f64(),
        overhead: on_wire as f64 / useful,
    }
}

/// This much loss each way, and a delay that each datagram draws from a range of milliseconds.
pub fn path(loss: f64, least: u64, most: u64) -> Conditions {
    let mut conditions = Conditions::default();
    conditions.loss = loss;
    conditions.delay = Duration::from_millis(least)..=Duration::from_millis(most);
    conditions
}
