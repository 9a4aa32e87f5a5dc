//! Our machines against recordings of real engines, which are not part of the repository.

use uewire_proto::codec::handshake::Step;
use uewire_proto::codec::message::ControlMessage;
use uewire_proto::handshake::{HandshakeClient, HandshakeEvent};
use uewire_proto::login::{Action, ClientLogin, ServerLogin};
use uewire_proto::observer::{Observation, Observer};

use crate::*;

pub const GAMES: [(&str, &str); 2] =
    [("4.22-spellbreak", "4.22,handler-bits=1"), ("5.7-lyra", "5.7")];

fn recording(name: &str) -> Vec<(Side, Vec<u8>)> {
    let text = std::fs::read_to_string(format!(
        "{}/../../../shared/captures/real/{name}.hex",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap();
    text.lines()
        .map(|line| {
            (
                if line.starts_with('C') { Side::Client } else { Side::Server },
                hex::decode(&line[2..]).unwrap(),
            )
        })
        .collect()
}

pub fn whole_bunches(name: &str, profile: Profile) -> Vec<(Side, WholeBunch, Vec<ControlMessage>)> {
    let (mut observer, mut all) = (Observer::new(profile), Vec::new());
    for (sender, bytes) in recording(name) {
        let mut seen = Vec::new();
        observer.handle(
            sender,
            &Datagram::decode(&bytes, &Context::new(profile, sender)).unwrap(),
            &mut seen,
        );
        for observation in seen {
            match observation {
                Observation::Bunch { bunch, messages, .. } => all.push((
                    sender,
                    bunch,
                    messages.map_or(vec![], |messages| messages.unwrap().list),
                )),
                Observation::Gap(..) | Observation::Fault(..) => panic!("{name}: {observation:?}"),
                _ => {}
            }
        }
    }
    all
}

#[test]
#[ignore = "reads ../shared"]
fn our_login_machines_answer_as_the_recorded_peers_did() {
    for (name, dialect) in GAMES {
        let profile = profile(dialect);
        let recorded: Vec<_> = whole_bunches(name, profile)
            .into_iter()
            .flat_map(|(side, _, list)| list.into_iter().map(move |message| (side, message)))
            .collect();
        let sent_by = |side| {
            recorded
                .iter()
                .filter(|sent| sent.0 == side)
                .map(|sent| sent.1.clone())
                .collect::<Vec<_>>()
        };
        let (from_client, from_server) = (sent_by(Side::Client), sent_by(Side::Server));
        let [Message::Hello(hello), Message::Login(login), Message::Netspeed { rate }, _] =
            &from_client.iter().map(|message| &message.body).collect::<Vec<_>>()[..]
        else {
            panic!()
        };
        let Message::Challenge { challenge } = &from_server[0].body else { panic!() };

        let config = ServerConfig::new(profile, hello.network_version);
        let (mut server, mut out) =
            (ServerLogin::new(u32::from_str_radix(&challenge.text(), 16).unwrap()), Vec::new());
        for message in &from_client {
            server.handle_message(message.clone(), &config, &mut out);
            match out.last() {
                Some(Action::Event(ServerEvent::Login(_))) => {
                    server.accept_login(from_server[1].clone(), &mut out).unwrap()
                }
                Some(Action::Event(ServerEvent::JoinRequest { .. })) => {
                    server.accept_join(&mut out).unwrap()
                }
                _ => {}
            }
        }
        assert_eq!(
            (out.last(), sends(&out)),
            (Some(&Action::Event(ServerEvent::Joined)), from_server.clone()),
            "{name}"
        );

        let (mut config, url) = (
            ClientConfig::new(profile, hello.network_version),
            login.url.text().parse::<codec::url::Url>().unwrap(),
        );
        (config.rate, config.default_map, config.player_id) =
            (*rate, url.map().into(), login.player_id.clone());
        config.platform = login.platform.as_ref().unwrap().text();
        // Lyra's client spells its empty token with a NUL.
        config.hello = (name == "5.7-lyra").then(|| from_client[0].clone());
        let mut out = Vec::new();
        let mut client = ClientLogin::new(Default::default(), &url, &config, &mut out);
        from_server
            .iter()
            .for_each(|message| client.handle_message(message.clone(), &config, &mut out));
        client.join(&config, &mut out).unwrap();
        assert_eq!(sends(&out), from_client, "{name}");
    }
}

fn sends<E>(actions: &[Action<E>]) -> Vec<ControlMessage> {
    actions
        .iter()
        .filter_map(
            |action| if let Action::Send(message) = action { Some(message.clone()) } else { None },
        )
        .collect()
}

#[test]
#[ignore = "reads ../shared"]
fn our_handshake_client_sends_the_recorded_bytes() {
    // The 4.21 recording skips the client's first two packets; the server's first is the first acked.
    for (name, dialect, firsts) in [
        ("4.21-handshake", "4.21", [14383, 7961]),
        ("4.22-spellbreak", "4.22,handler-bits=1", [1439, 11428]),
    ] {
        let (profile, recorded) = (profile(dialect), recording(name));
        let config = Config::new(profile, NetworkVersion(0));
        let (mut client, mut event) =
            (HandshakeClient::new(&config, 0, &mut InsecureRng::new(1)), None);
        for exchange in recorded[..4].chunks(2) {
            let sent = client.poll_transmit(at(0.0), &config).unwrap();
            assert_eq!(
                encode(&Datagram::Handshake(sent.packet()), profile, Side::Client),
                exchange[0].1
            );
            let Ok(Datagram::Handshake(reply)) =
                Datagram::decode(&exchange[1].1, &Context::new(profile, Side::Server))
            else {
                panic!()
            };
            event = client.handle(at(0.0), &reply, &config);
            assert_eq!(event.is_some(), matches!(reply.step, Step::Ack(_)));
        }
        let Some(HandshakeEvent::Connected(cookie, None)) = event else { panic!() };
        assert_eq!(
            [Side::Client, Side::Server].map(|side| cookie.first_seq(side, &profile).get()),
            firsts
        );
    }
}

#[test]
#[ignore = "reads ../shared"]
fn every_recorded_whole_bunch_arrives_equal() {
    for (name, dialect) in GAMES {
        let profile = profile(dialect);
        let (mut net, id) = joined(profile);
        let (mut bunches, mut exports) = (whole_bunches(name, profile), 0);
        // The recorded ends close last; one close is all that a connection takes.
        let closes = bunches
            .extract_if(.., |(_, bunch, _)| {
                bunch.channel == ChannelIndex::CONTROL && bunch.close.is_some()
            })
            .count();
        for (sender, bunch, messages) in &bunches {
            net.clients[0].events.clear();
            if server(&mut net).send(id, bunch) == Err(channel::ChannelError::NotOpen.into()) {
                // The recorded client's answer on a channel that the server had closed.
                assert_eq!(*sender, Side::Client, "{bunch:?}");
                server(&mut net)
                    .send(
                        id,
                        &WholeBunch::opening(bunch.channel, ChannelKind::Actor, BitBuf::new()),
                    )
                    .unwrap();
                net.run_for(secs(0.02));
                net.clients[0].events.clear();
                server(&mut net).send(id, bunch).unwrap();
            }
            // The larger bunches take a while at the paced rate.
            net.run_for(secs(1.0));
            let events = &net.clients[0].events;
            if bunch.channel == ChannelIndex::CONTROL {
                assert_eq!(events.len(), messages.len(), "{name}");
                for (event, sent) in events.iter().zip(messages) {
                    assert!(
                        is!(*event, ClientEvent::Message { message: Box::new(sent.clone()) }),
                        "{name}"
                    );
                }
            } else {
                assert_eq!(*events, [ClientEvent::Bunch(bunch.clone())], "{name}");
            }
            exports += bunch.exports.len();
        }
        println!(
            "{name}: {} whole bunches, {exports} export pieces, {closes} closes",
            bunches.len()
        );
        assert!(bunches.len() > 300 && exports > 20);
    }
}
