//! What comes in clear on a connection that has a key.

use uewire_proto::codec::bunch::Partial;
use uewire_proto::codec::message::Welcome;
use uewire_proto::codec::url::TravelType;
use uewire_proto::transform::{AesGcm, PacketTransform};

use crate::*;

fn keyed_profile() -> Profile {
    profile("5.3,handler-bits=1")
}

fn cipher(seed: u64) -> AesGcm {
    AesGcm::new(&[1; 32], &mut InsecureRng::new(seed))
}

/// A pair whose client offers a token, and whose applications both have the key.
fn keyed_pair(configure: impl FnOnce(&mut ClientConfig, &mut ServerConfig)) -> Net {
    let mut net = pair_with(keyed_profile(), |client, server| {
        server.accept_encryption = true;
        configure(client, server);
    });
    client(&mut net).travel("127.0.0.1?EncryptionToken=t", TravelType::Absolute);
    net.clients[0].key = Some([1; 32]);
    net.servers[0].key = Some([1; 32]);
    net
}

/// A pair whose server has Hello and has yet to answer it.
fn awaiting_key() -> (Net, ConnectionId) {
    let mut net = keyed_pair(|_, _| {});
    net.servers[0].answers = false;
    net.run_for(secs(0.1));
    net.servers[0].answers = true;
    let id = net.servers[0].events[0].0;
    (net, id)
}

/// Puts a bunch into the next clear packet of `sender`, numbered `ahead` of its first control bunch.
fn smuggle(sender: Side, mut bunch: Bunch<'static>, ahead: Option<i32>) -> impl Middlebox {
    struct Smuggler<F>(F);
    impl<F: FnMut(&mut Transit)> Middlebox for Smuggler<F> {
        fn forward(&mut self, mut transit: Transit, out: &mut Vec<Transit>) {
            (self.0)(&mut transit);
            out.push(transit);
        }
    }
    let profile = keyed_profile();
    let mut is_done = false;
    Smuggler(move |transit: &mut Transit| {
        let packet = packet_in(transit, profile).filter(|_| transit.sender == sender && !is_done);
        let Some(mut packet) = packet else { return };
        // Reliable numbers start one past the first packet's, and this is the second packet.
        let first = codec::ChannelSeq::first(packet.header.seq.offset(-1), &profile);
        bunch.reliable = ahead.map(|ahead| first.offset(ahead));
        packet.records.to_mut().push(Record::Bunch(bunch.clone()));
        transit.bytes = encode(&Datagram::Packet(packet), profile, sender);
        is_done = true;
    })
}

/// Bunches that would wait to be delivered, and one that would not.
fn smuggled() -> Vec<(Bunch<'static>, Option<i32>)> {
    let text = debug_text("smuggled").encode(&Context::new(keyed_profile(), Side::Client)).unwrap();
    let with_kind = |channel, kind| {
        let mut bunch = Bunch::new(channel, text.clone());
        bunch.kind = Some(kind);
        bunch
    };
    let voice = with_kind(ChannelIndex::VOICE, ChannelKind::Voice);
    let mut fragment = voice.clone();
    fragment.partial = Some(Partial::new(true, false));
    vec![
        (with_kind(ChannelIndex::CONTROL, ChannelKind::Control), Some(4)),
        (voice.clone(), Some(1)),
        (fragment, Some(0)),
        (voice, Some(0)),
    ]
}

// Rules: S9
#[test]
fn nothing_that_comes_in_clear_after_the_key_is_delivered() {
    for (bunch, ahead) in smuggled() {
        let (mut net, id) = awaiting_key();
        server(&mut net).encrypt(id, cipher(1)).unwrap();
        // The client's key is late, so that it acks EncryptionAck in clear.
        net.clients[0].key = None;
        let mut net = net.with_middlebox(smuggle(Side::Client, bunch, ahead));
        net.run_for(secs(0.1));
        let Some(&ClientEvent::NeedKey { id: travel, .. }) = net.clients[0].events.last() else {
            panic!()
        };
        client(&mut net).encrypt(travel, cipher(2)).unwrap();
        join(&mut net);
        let honest = WholeBunch::reliable(ChannelIndex::VOICE, payload(3, 1));
        client(&mut net).send(&honest).unwrap();
        net.run_for(secs(1.0));
        let events = server_events(&net);
        assert!(
            matches!(&events[events.len() - 2..], [ServerEvent::Joined, ServerEvent::Bunch(bunch)] if bunch.payload == honest.payload),
            "{events:?}"
        );
        assert_eq!(events.iter().filter(|event| matches!(event, ServerEvent::Bunch(_))).count(), 1);
        assert_eq!(server(&mut net).info(id).unwrap().receive_bytes, 0);
    }
}

// Rules: S9
#[test]
fn reliable_data_that_waits_from_before_the_key_ends_the_connection() {
    for (bunch, ahead) in smuggled().into_iter().take(3) {
        let (net, id) = awaiting_key();
        let mut net = net.with_middlebox(smuggle(Side::Client, bunch, ahead));
        net.run_for(secs(0.3));
        server(&mut net).encrypt(id, cipher(1)).unwrap();
        net.run_for(secs(1.0));
        assert_eq!(net.servers[0].ending(), Some(&Violation::ClearData.into()));
    }
}

// Rules: S9
#[test]
fn a_client_with_the_key_takes_no_login_step_in_clear() {
    let profile = keyed_profile();
    let mut net = keyed_pair(|_, _| {})
        .with_middlebox(|transit: &Transit| names(transit, profile) != ["opaque"]);
    net.run_for(secs(0.1));
    let packets = net.transits().iter().filter(|transit| transit.sender == Side::Server);
    let packet = packets.filter_map(|transit| packet_in(transit, profile)).next_back().unwrap();
    let mut bunch = packet.bunches().next().unwrap().into_owned();
    let steps =
        [Message::Challenge { challenge: "0".into() }, Message::Welcome(Welcome::new("Trap", ""))];
    let bunches = steps.map(|step| {
        let message = codec::message::ControlMessage::new(step, &profile);
        bunch.reliable = bunch.reliable.map(|seq| seq.offset(1));
        bunch.payload = message.encode(&Context::new(profile, Side::Server)).unwrap().into();
        bunch.clone()
    });
    forge(&mut net, Side::Server, bunches.into());
    assert_eq!(client(&mut net).info().unwrap().stats.received, 2);
    assert!(matches!(net.clients[0].events.last(), Some(ClientEvent::NeedKey { .. })));
}

// Rules: S9
#[test]
fn a_client_that_gets_no_key_can_still_close() {
    let mut net = keyed_pair(|_, _| {});
    net.clients[0].key = None;
    net.run_for(secs(0.1));
    client(&mut net).close();
    net.run_for(secs(0.1));
    assert_eq!(net.servers[0].ending(), Some(&EndReason::Peer(None)));
}

// Rules: X3
#[test]
fn a_forged_datagram_on_an_encrypted_connection_is_dropped_and_counted() {
    type Forgery = fn(&[u8]) -> Vec<u8>;
    let forgeries: [(Forgery, DropReason); 3] = [
        // The prefix, and then no terminator.
        (|real| vec![real[0] & 0x3f, 0], DropReason::Malformed),
        (|real| vec![real[0] & 0x3f, 0xff, 0xff], DropReason::Malformed),
        (|real| [&real[..9], &[!real[9]], &real[10..]].concat(), DropReason::DecryptionFailed),
    ];
    for (forge, reason) in forgeries {
        for drops in [false, true] {
            let mut net = keyed_pair(|client, server| {
                if !drops {
                    client.common.unprotected.close_on_forged_packet = true;
                    server.common.unprotected.close_on_forged_packet = true;
                }
            });
            let id = join(&mut net);
            for sender in [Side::Client, Side::Server] {
                let real = net.transits().iter().rfind(|transit| transit.sender == sender);
                let mut transit = real.unwrap().clone();
                transit.bytes = forge(&transit.bytes);
                net.inject(transit);
            }
            net.run_for(secs(0.001));
            let counts =
                [client(&mut net).drops().get(reason), server(&mut net).drops().get(reason)];
            assert_eq!(counts, [1, 1]);
            let results = [
                client(&mut net).send_message(&debug_text("")),
                server(&mut net).send(id, &actor(1, 1)),
            ];
            assert_eq!(results, [if drops { Ok(()) } else { Err(CallError::Closed) }; 2]);
        }
    }
}

// Rules: X3
#[test]
fn a_wrong_key_still_ends_the_connection_with_its_reason() {
    let mut net = keyed_pair(|_, _| {});
    net.clients[0].key = Some([2; 32]);
    net.run_for(secs(1.0));
    let ending = Some(&EndReason::Violation(Violation::Unwrapping));
    assert!(net.clients[0].ending() == ending || net.servers[0].ending() == ending);
}

// Rules: X1 X2
#[test]
fn a_clear_packet_is_dropped_once_the_peer_encrypts() {
    let mut net = keyed_pair(|_, _| {});
    join(&mut net);
    let hello = net.transits().iter().find(|transit| names(transit, keyed_profile()) == ["Hello"]);
    net.inject(hello.unwrap().clone());
    net.run_for(secs(0.001));
    assert_eq!(server(&mut net).drops().get(DropReason::Unencrypted), 1);
}

// Rules: X4
#[test]
fn a_client_that_requires_encryption_never_sends_login_in_clear() {
    for (url, server_key) in [("127.0.0.1?EncryptionToken=t", None), ("127.0.0.1", Some([1; 32]))] {
        for own_login in [false, true] {
            let mut net = keyed_pair(|client, _| {
                client.require_encryption = true;
                client.own_login = own_login;
            });
            client(&mut net).travel(url, TravelType::Absolute);
            net.servers[0].key = server_key;
            net.run_for(secs(1.0));
            assert_eq!(net.clients[0].ending(), Some(&Violation::EncryptionDeclined.into()));
            assert!(story(&net, keyed_profile()).ends_with("Hello Challenge close"));
        }
    }
    join(&mut keyed_pair(|client, _| client.require_encryption = true));

    let mut config = ClientConfig::new(profile("5.3"), NetworkVersion(1));
    config.require_encryption = true;
    assert_eq!(
        Client::new(config, &mut InsecureRng::new(1)).err(),
        Some(ConfigError::NoEncryption)
    );
}

// Rules: X5
#[test]
fn clones_of_a_cipher_never_share_an_iv() {
    let original = cipher(1);
    let child = original.clone();
    let mut ciphers = [original.clone(), child.clone(), child.clone(), child, original];
    let mut ivs = std::collections::BTreeSet::new();
    for round in 0..100 {
        for sender in 0..ciphers.len() {
            let mut packet = vec![round; 5];
            ciphers[sender].wrap(&mut packet);
            assert!(ivs.insert(packet[..12].to_vec()));
            ciphers[0].unwrap(&mut packet).unwrap();
            assert_eq!(packet, [round; 5]);
        }
    }
}
