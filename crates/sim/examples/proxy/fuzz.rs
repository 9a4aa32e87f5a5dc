//! The proxy as the middlebox of the virtual network. `fuzz/run proxy` runs this check.

use std::time::Duration;

use arbitrary::Unstructured;
use uewire_proto::codec::generate;
use uewire_proto::codec::url::TravelType;
use uewire_sim::{Conditions, Middlebox, Network, Transit};

use super::joins::Joins;

struct Proxy {
    joins: Joins,
    log: Vec<String>,
}

impl Middlebox for Proxy {
    fn forward(&mut self, transit: Transit, out: &mut Vec<Transit>) {
        self.log.extend(self.joins.watch(transit.client, transit.sender, &transit.bytes));
        out.push(transit);
    }
}

/// Whatever the network does, a player who joins is logged once, by name.
pub fn check(data: &[u8]) {
    let mut u = Unstructured::new(data);
    let (seed, mut conditions, letters): (u8, Conditions, u16) = u.arbitrary().unwrap_or_default();
    // To a proxy that goes by addresses, a client that moves is another client.
    (conditions.corruption, conditions.address_change) = (0.0, 0.0);
    let (profile, name) = (generate::clear_profile(&mut u), "n".repeat(usize::from(letters % 900)));
    let proxy = Proxy { joins: Joins { profile, ..Joins::default() }, log: Vec::new() };
    let mut network =
        Network::pair(profile, seed.into()).expect("the defaults work").with_middlebox(proxy);
    network.conditions = conditions;
    network.clients[0]
        .client
        .travel(&format!("{}?Name={name}", Network::SERVER), TravelType::Absolute);

    let has_joined =
        network.run_until(Duration::from_secs(20), |network| network.clients[0].has_joined());
    network.run_for(Duration::from_secs(1));
    let log = &network.middlebox.log;
    assert!(
        *log == [name] || (log.is_empty() && !has_joined),
        "the proxy logged {log:?} in {profile}"
    );
}
