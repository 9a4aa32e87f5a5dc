use uewire_proto::codec::RuntimeFeatures;
use uewire_proto::codec::message::*;
use uewire_proto::codec::primitive::PlayerId;
use uewire_proto::codec::url::TravelType;
use uewire_proto::login::*;
use uewire_proto::transform::{AesGcm, PacketTransform};

use crate::*;

/// Runs until the server's application has a question that `asks` picks, with all before it answered.
pub fn until_asked<M: Middlebox>(
    net: &mut Net<M>,
    asks: impl Fn(&ServerEvent) -> bool,
) -> ConnectionId {
    net.servers[0].answers = false;
    loop {
        let seen = net.servers[0].events.len();
        assert!(net.run_until(secs(10.0), |net| net.servers[0].events.len() > seen));
        let news = net.servers[0].events[seen..].to_vec();
        for (id, event) in news {
            match event {
                _ if asks(&event) => return id,
                ServerEvent::Login(_) => {
                    server(net).accept_login(id, Welcome::new("A", "")).unwrap()
                }
                _ => {}
            }
        }
    }
}

fn is_login(event: &ServerEvent) -> bool {
    matches!(event, ServerEvent::Login(_))
}

pub fn is_join(event: &ServerEvent) -> bool {
    matches!(event, ServerEvent::JoinRequest { .. })
}

fn login_request<M>(net: &Net<M>) -> LoginRequest {
    server_events(net)
        .into_iter()
        .find_map(
            |event| if let ServerEvent::Login(request) = event { Some(*request) } else { None },
        )
        .unwrap()
}

// Rules: K1 K2 K3 K7 S4 S5 S6 K8
#[test]
fn a_login_runs_from_hello_to_join() {
    for profile in eras() {
        let mut net = pair_with(profile, |client, _| {
            (client.player_id, client.rate) = (PlayerId::new("abc1", &profile), i32::MAX)
        });
        client(&mut net).travel("127.0.0.1/Ignored?Team=2#North", TravelType::Absolute);
        net.servers[0].welcome.redirect_url = "http://localhost/".into();
        join(&mut net);
        assert!(story(&net, profile).ends_with("Hello Challenge Login Welcome Netspeed Join"));

        let (request, defaults) = (login_request(&net), profile.release().defaults());
        let map = if defaults.login_url_has_map { "/Engine/Maps/Entry" } else { "" };
        assert_eq!(request.login.url.text(), format!("{map}?Team=2?Name=Player#North"));
        assert_eq!(
            (request.url.option("team"), request.url.portal(), request.url.map()),
            (Some("2"), "North", "")
        );
        assert_eq!(
            (request.login.player_id.text(), request.login.platform.is_some()),
            ("abc1".into(), profile.has_login_platform())
        );
        assert!(has!(server_events(&net), ServerEvent::Netspeed { rate: defaults.max_rate }));
        assert!(has!(
            net.clients[0].events,
            ClientEvent::Welcome { welcome: Box::new(net.servers[0].welcome.clone()), extra: [] }
        ));
    }
}

// Rules: S1 K5
#[test]
fn a_build_mismatch_gives_both_numbers() {
    for profile in eras() {
        let mut net =
            pair_with(profile, |_, server| server.common.network_version = NetworkVersion(2));
        net.run_for(secs(1.0));
        assert!(story(&net, profile).contains("Hello Upgrade close"));
        for ending in [net.clients[0].ending(), net.servers[0].ending()] {
            assert_eq!(
                ending.unwrap().to_string(),
                "versions differ: the client has network version 1, the server 2"
            );
        }
    }
    let mut net =
        pair_with(profile("5.3"), |client, _| client.common.features = RuntimeFeatures::IRIS);
    net.run_for(secs(1.0));
    assert!(
        net.clients[0]
            .ending()
            .unwrap()
            .to_string()
            .ends_with("their features are 0x0001 and 0x0000")
    );
}

// Rules: S1
#[test]
fn the_application_may_judge_the_version() {
    let mut net = pair_with(profile("4.21"), |_, server| {
        (server.common.network_version, server.judge_every_hello) = (NetworkVersion(2), true)
    });
    join(&mut net.clone());
    let id = until_asked(&mut net, |event| matches!(event, ServerEvent::Hello { .. }));
    server(&mut net).upgrade(id).unwrap();
    net.run_for(secs(1.0));
    assert!(matches!(net.clients[0].ending(), Some(EndReason::VersionMismatch { .. })));
}

// Rules: S2 S13
#[test]
fn a_message_out_of_order_closes_with_no_failure() {
    let profile = profile("4.26");
    let hello = Message::Hello(Hello::new(NetworkVersion(1), &profile));
    let cases = [
        (Message::Join, false),
        (Message::Netspeed { rate: 1 }, false),
        (hello.clone(), false),
        (hello, true),
    ];
    for (message, welcomed) in
        cases.into_iter().chain([(Message::Login(Login::new("", &profile)), true)])
    {
        let mut net = pair_with(profile, |client, _| client.own_login = !welcomed);
        client(&mut net).hold_load(true);
        net.run_for(secs(1.0));
        client(&mut net).send_message(&message.clone().into()).unwrap();
        net.run_for(secs(1.0));
        let stage = if welcomed { Stage::Join } else { Stage::Login };
        assert_eq!(
            net.servers[0].ending(),
            Some(&Violation::OutOfOrder { kind: message.kind().unwrap(), stage }.into())
        );
        assert_eq!(net.clients[0].ending(), Some(&EndReason::Peer(None)));
    }
}

// Rules: S3 K1
#[test]
fn a_big_endian_client_is_told_why_not() {
    let profile = profile("4.21");
    let mut hello = Hello::new(NetworkVersion(1), &profile);
    hello.little_endian = 0;
    let mut net = pair_with(profile, |client, _| client.hello = Some(Message::Hello(hello).into()));
    net.run_for(secs(1.0));
    assert_eq!(
        net.clients[0].ending(),
        Some(&EndReason::Refused("Big-endian clients are not supported.".into()))
    );
}

// Rules: S4 K5 E4 S16
#[test]
fn the_reason_comes_before_the_close() {
    for profile in eras() {
        for lose_it in [false, true] {
            let mut net = pair(profile)
                .with_middlebox(drop_first(if lose_it { "Failure" } else { "" }, profile));
            let id = until_asked(&mut net, is_login);
            // This fills a packet, which pushes the close into a second one.
            let reason = if lose_it {
                "é".repeat(489 + 11 * usize::from(profile.packet().has_inline_acks()))
            } else {
                "Full.".into()
            };
            server(&mut net).refuse(id, &reason).unwrap();
            net.run_for(secs(3.0));
            assert_eq!(net.clients[0].ending(), Some(&EndReason::Refused(reason)), "{profile}");
        }
    }
}

// Rules: E5 E12
#[test]
fn a_peer_that_does_not_linger_leaves_a_timeout_that_names_the_bunch() {
    for profile in eras() {
        let mut net = pair(profile).with_middlebox(drop_first("Failure", profile));
        let id = until_asked(&mut net, is_login);
        server(&mut net)
            .send_message(id, &Message::Failure { reason: "Full.".into() }.into())
            .unwrap();
        net.run_for(secs(0.001));
        let lost = packet_in(net.transits().last().unwrap(), profile)
            .unwrap()
            .bunches()
            .next()
            .unwrap()
            .reliable
            .unwrap();
        server(&mut net).close(id).unwrap();
        net.run_for(secs(0.001));
        let mut net = net.with_middlebox(|_: &Transit| false);
        net.run_for(secs(61.0));
        let text = net.clients[0].ending().unwrap().to_string();
        assert_eq!(
            text,
            format!("timed out waiting for Welcome; reliable bunch {lost} of channel 0 never came")
        );
    }
}

// Rules: S6 S7 K7 S14
#[test]
fn join_is_acked_only_once_it_is_accepted() {
    for profile in eras() {
        let mut net = pair(profile);
        let id = until_asked(&mut net, is_join);
        client(&mut net).send_message(&Message::Join.into()).unwrap();
        net.run_for(secs(5.0));
        assert!(!net.clients[0].has_joined() && net.transits().len() < 120);

        let mut refused = net.clone().with_middlebox(drop_first("Failure", profile));
        server(&mut refused).refuse(id, "No room.").unwrap();
        refused.run_for(secs(3.0));
        assert_eq!(
            (refused.clients[0].has_joined(), refused.clients[0].ending()),
            (false, Some(&EndReason::Refused("No room.".into())))
        );

        server(&mut net).accept_join(id).unwrap();
        assert_eq!(
            (join(&mut net), server(&mut net).accept_join(id)),
            (id, Err(CallError::NotAsked))
        );
        assert_eq!(server_events(&net).iter().filter(|event| is_join(event)).count(), 1);
    }
}

// Rules: S5
#[test]
fn netspeed_has_a_floor() {
    let mut net = pair_with(profile("4.21"), |client, _| client.rate = -5);
    join(&mut net);
    assert!(has!(server_events(&net), ServerEvent::Netspeed { rate: 1800 }));
}

// Rules: S8 S12
#[test]
fn a_player_on_another_map_must_travel() {
    for (finish, expected) in
        [(false, MustTravel::Seamless("B".into())), (true, MustTravel::WrongMap("B".into()))]
    {
        let mut net = pair(profile("5.3"));
        server(&mut net).set_map("a?listen");
        let id = until_asked(&mut net, is_join);
        let mut unchanged = net.clone();
        server(&mut net).begin_map_change("B", true);
        if finish {
            server(&mut net).finish_map_change().unwrap();
        }
        for net in [&mut net, &mut unchanged] {
            server(net).accept_join(id).unwrap();
            join(net);
        }
        assert!(is!(
            server_events(&net).pop().unwrap(),
            ServerEvent::MustTravel { reason: expected }
        ));
        assert_eq!(server_events(&unchanged).last(), Some(&ServerEvent::Joined));
    }
}

// Rules: S12
#[test]
fn a_map_change_raises_the_session_id() {
    let profile = profile("5.3");
    let (mut net, _) = joined(profile);
    server(&mut net).begin_map_change("B", false);
    server(&mut net).finish_map_change().unwrap();
    net.run_for(secs(1.0));
    assert_eq!(
        (net.servers[0].ending().cloned(), server(&mut net).finish_map_change()),
        (Some(EndReason::MapChanged), Err(CallError::NotAsked))
    );
    client(&mut net).connect(Network::SERVER);
    join(&mut net);
    assert_eq!(
        packet_in(net.transits().last().unwrap(), profile).unwrap().ids.unwrap().session(),
        1
    );
}

// Rules: S10 K6 K9
#[test]
fn other_messages_are_events_and_unknown_ones_are_by_choice() {
    let profile = profile("4.26");
    let known = debug_text("Hi");
    let raw: ControlMessage = Message::Raw { id: 77, body: payload(3, 1) }.into();
    for unknown in [true, false] {
        let mut net = pair_with(profile, |client, server| {
            (client.common.unknown_messages, server.common.unknown_messages) = (unknown, true)
        });
        let id = join(&mut net);
        for message in [&known, &raw] {
            client(&mut net).send_message(message).unwrap();
            server(&mut net).send_message(id, message).unwrap();
            net.run_for(secs(0.1));
            assert!(has!(
                server_events(&net),
                ServerEvent::Message { message: Box::new(message.clone()) }
            ));
            assert_eq!(
                has!(
                    net.clients[0].events,
                    ClientEvent::Message { message: Box::new(message.clone()) }
                ),
                unknown || *message == known
            );
        }
        assert_eq!(
            net.clients[0].ending().cloned(),
            (!unknown).then(|| Violation::UnknownMessage(77).into())
        );
    }
}

// Rules: S10 K2 K10
#[test]
fn a_game_can_supply_its_own_login_and_fields() {
    let game = profile("4.21,extra=Login:u32,extra=Welcome:string");
    let mut net = pair_with(game, |client, _| client.own_login = true);
    net.run_for(secs(1.0));
    let Some(ClientEvent::Challenge { id: travel, login: stock, .. }) =
        net.clients[0].events.last().cloned()
    else {
        panic!()
    };
    assert!(matches!(
        client(&mut net).login(travel, Message::Login(*stock.clone()).into()),
        Err(CallError::Encode(_))
    ));
    client(&mut net)
        .login(travel, ControlMessage { body: Message::Login(*stock), extra: vec![Extra::U32(9)] })
        .unwrap();
    let id = until_asked(&mut net, is_login);
    assert_eq!(login_request(&net).extra, [Extra::U32(9)]);
    let extra = vec![Extra::String("12345678".into())];
    server(&mut net).accept_login_with(id, Welcome::new("A", ""), extra.clone()).unwrap();
    net.run_for(secs(1.0));
    assert!(has!(
        net.clients[0].events,
        ClientEvent::Welcome { welcome: Box::new(Welcome::new("A", "")), extra: extra }
    ));

    let mut stock_client = pair_with(profile("4.21"), |_, server| {
        server.common.profile = profile("4.21,extra=Welcome:string")
    });
    stock_client.run_for(secs(1.0));
    assert_eq!(stock_client.clients[0].ending(), Some(&Violation::UnreadBits(32).into()));
}

fn encrypting(profile: Profile, keys: [Option<u8>; 2]) -> Net {
    let mut net = pair_with(profile, |_, server| server.accept_encryption = true);
    client(&mut net).travel("127.0.0.1?EncryptionToken=t", TravelType::Absolute);
    [net.clients[0].key, net.servers[0].key] = keys.map(|key| key.map(|key| [key; 32]));
    net
}

// Rules: S9 K4
#[test]
fn with_a_key_all_after_encryption_ack_is_wrapped() {
    for profile in eras()
        .filter(Profile::has_encryption_token)
        .map(|profile| profile.with("handler-bits=1").unwrap())
    {
        for lost in ["", "EncryptionAck", "opaque"] {
            let mut net =
                encrypting(profile, [Some(1), Some(1)]).with_middlebox(drop_first(lost, profile));
            let id = join(&mut net);
            let story = story(&net, profile);
            assert!(
                story.contains("EncryptionAck")
                    && !story.contains("Challenge")
                    && !story.contains("Login"),
                "{story}"
            );
            assert!(
                client(&mut net).info().unwrap().encrypted
                    && server(&mut net).info(id).unwrap().encrypted
            );
        }

        let mut net = encrypting(profile, [Some(1), Some(2)]);
        net.run_for(secs(1.0));
        assert_eq!(net.clients[0].ending(), Some(&Violation::Unwrapping.into()));
    }
}

// Rules: S9 K4
#[test]
fn the_key_cannot_be_skipped_and_may_come_late() {
    let profile = profile("5.3,handler-bits=1");
    let mut net = encrypting(profile, [None, Some(1)]);
    net.run_for(secs(30.0));
    let mut cheat = net.clone();
    client(&mut cheat).send_message(&Message::Login(Login::new("", &profile)).into()).unwrap();
    cheat.run_for(secs(1.0));
    assert_eq!(cheat.servers[0].ending(), Some(&Violation::Unencrypted.into()));

    let Some(&ClientEvent::NeedKey { id: travel, .. }) = net.clients[0].events.last() else {
        panic!()
    };
    client(&mut net).encrypt(travel, AesGcm::new(&[1; 32], &mut InsecureRng::new(9))).unwrap();
    join(&mut net);
}

// Rules: S9
#[test]
fn a_key_needs_a_handler_bit() {
    let mut net = encrypting(profile("4.21"), [None, None]);
    let id = until_asked(&mut net, |event| matches!(event, ServerEvent::Hello { .. }));
    assert_eq!(
        server(&mut net).encrypt(id, AesGcm::new(&[1; 32], &mut InsecureRng::new(1))),
        Err(CallError::NoHandlerBit)
    );
    assert_eq!(server(&mut net).info(id).unwrap().login, ServerLoginState::JudgeHello);
}

/// A generator that makes the first IV zero.
struct Zeros;

impl rand_core::TryCryptoRng for Zeros {}

impl rand_core::TryRng for Zeros {
    type Error = std::convert::Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Self::Error> {
        Ok(0)
    }

    fn try_next_u64(&mut self) -> Result<u64, Self::Error> {
        Ok(0)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Self::Error> {
        bytes.fill(0);
        Ok(())
    }
}

// Rules: S9
#[test]
fn gcm_is_iv_then_tag_then_ciphertext() {
    // Test case 14 of the GCM specification: a zero key, a zero IV and one zero block.
    let mut cipher = AesGcm::new(&[0; 32], &mut Zeros);
    let mut packet = vec![0; 16];
    cipher.wrap(&mut packet);
    assert_eq!(
        hex::encode(&packet),
        [
            "00".repeat(12).as_str(),
            "d0d1c8a799996bf0265b98b5d48ab919",
            "cea7403d4d606b6e074ec5d3baf39d18"
        ]
        .concat()
    );
    assert_eq!((cipher.unwrap(&mut packet), &packet[..]), (Ok(()), &[0; 16][..]));
    cipher.wrap(&mut packet);
    assert_eq!(packet[0], 1);
}

// Rules: S11
#[test]
fn a_server_that_requires_encryption_says_so() {
    for profile in eras().map(|profile| profile.with("handler-bits=1").unwrap()) {
        let mut config = ServerConfig::new(profile, NetworkVersion(1));
        config.require_encryption = true;
        match Network::pair_with(ClientConfig::new(profile, NetworkVersion(1)), config, 1) {
            Err(error) => assert_eq!(
                (error, profile.has_encryption_token()),
                (ConfigError::NoEncryption, false)
            ),
            Ok(mut net) => {
                net.run_for(secs(1.0));
                assert!(
                    matches!(net.clients[0].ending(), Some(EndReason::Refused(text)) if text.contains("requires encryption"))
                );
            }
        }
    }
}

#[test]
fn a_login_machine_tells_an_early_call_from_a_late_one() {
    let config = ClientConfig::new(profile("5.3"), NetworkVersion(1));
    let (url, id) = (Default::default(), Default::default());
    let mut client = uewire_proto::login::ClientLogin::new(id, &url, &config, &mut Vec::new());
    let mut server = uewire_proto::login::ServerLogin::new(1);
    for error in [CallError::NotAsked, CallError::Closed] {
        assert_eq!([client.key_supplied(), server.accept_join(&mut Vec::new())], [Err(error); 2]);
        client.handle_close();
        server.handle_close();
    }
}
