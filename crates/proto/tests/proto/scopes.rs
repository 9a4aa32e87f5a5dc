//! Link-local IPv6 addresses, which mean nothing without their scope.

use std::net::SocketAddr;

use uewire_proto::codec::url::{TravelType, Url};

use crate::*;

fn address(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

fn bot(profile: Profile, seed: u64) -> Bot {
    let config = ClientConfig::new(profile, NetworkVersion(1));
    Bot::new(Client::new(config, &mut InsecureRng::new(seed)).unwrap())
}

// Rules: H12
#[test]
fn clients_join_a_link_local_server_and_two_scopes_are_two_peers() {
    for profile in eras() {
        for server_address in ["[fe80::1%3]:7777", "[fe80::1%4294967295]:1"].map(address) {
            let mut net: Net = Network::new(1);
            net.add_server(server_address, pair(profile).servers.remove(0));
            for (seed, own) in [(1, "[fe80::2%3]:5"), (2, "[fe80::2%4]:5")] {
                let mut bot = bot(profile, seed);
                bot.client.connect(server_address);
                net.add_client(address(own), bot);
            }
            net.run_for(secs(1.0));
            assert!(net.clients.iter().all(Bot::has_joined), "{profile}");
            assert_eq!(net.servers[0].players().len(), 2);
        }
    }
}

// Rules: H12
#[test]
fn a_cookie_is_good_in_its_own_scope_alone() {
    let profile = profile("5.3");
    let mut net: Net = Network::new(1);
    net.add_server(Network::SERVER, pair(profile).servers.remove(0));
    net.add_client(address("[fe80::2%3]:5"), bot(profile, 1));
    client(&mut net).connect(Network::SERVER);
    join(&mut net);
    let response = net.transits()[2].bytes.clone();
    for other in ["[fe80::2%4]:5", "[fe80::2]:5"] {
        server(&mut net).handle_datagram(at(1.0), address(other), &response);
    }
    assert_eq!(server(&mut net).connections(), 1);
    assert_eq!(server(&mut net).drops().get(DropReason::InvalidCookie), 2);
}

// Rules: H12
#[test]
fn a_client_takes_replies_from_its_servers_scope_or_from_none() {
    let (net, _) = joined(profile("4.21"));
    let taken = ["[fe80::1%3]:7777", "[fe80::1]:7777", "[fe80::1%4]:7777"].map(|from| {
        let mut client = bot(profile("4.21"), 1).client;
        client.travel("fe80::1%3", TravelType::Absolute);
        let path = client.poll_transmit(at(0.0), &mut Vec::new()).unwrap();
        assert_eq!(path.remote, address("[fe80::1%3]:7777"));
        client.handle_datagram(at(0.0), address(from), &net.transits()[1].bytes);
        client.drops().total() == 0
    });
    assert_eq!(taken, [true, true, false]);
}

#[test]
fn a_scope_that_is_a_name_goes_to_the_application() {
    let mut client = bot(profile("5.3"), 1).client;
    client.connect("[fe80::1%eth0]:7778".parse::<Url>().unwrap());
    assert!(
        matches!(client.poll_event(), Some(ClientEvent::Resolve { host, port: 7778, .. }) if host == "fe80::1%eth0")
    );
    assert!(["[fe80::1%]:1", "[fe80::1%a b]:1"].iter().all(|text| text.parse::<Url>().is_err()));
}
