//! Every pair of state and input of each small machine, against its table.

use std::collections::{BTreeSet, VecDeque};

use uewire_proto::channel::{Arrival, ChannelReceiver, Pool};
use uewire_proto::codec::bunch::Partial;
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::handshake::{Step, Ticket, Timestamp, VersionHeader};
use uewire_proto::codec::message::*;
use uewire_proto::codec::primitive::{NetGuid, PlayerId};
use uewire_proto::codec::url::{TravelType, Url};
use uewire_proto::codec::{ChannelSeq, PacketSeq};
use uewire_proto::handshake::{HandshakeClient, HandshakeEvent};
use uewire_proto::login::*;
use uewire_proto::travel::*;
use uewire_verify::tables::{self, Table};

use crate::*;

/// Gives a machine in each state that can be reached each input of the table. `apply` says what the
/// machine did, in the table's words, or `None` if that input cannot be made in that state.
pub fn explore<M: Clone>(
    table: &Table,
    start: M,
    state: impl Fn(&M) -> String,
    apply: impl Fn(&mut M, &str) -> Option<Vec<String>>,
) -> BTreeSet<usize> {
    let inputs: BTreeSet<_> = table.rows.iter().map(|row| row.input).collect();
    let (mut seen, mut queue, mut rows) =
        (BTreeSet::from([state(&start)]), VecDeque::from([start]), BTreeSet::new());
    while let Some(machine) = queue.pop_front() {
        for input in &inputs {
            let (from, mut next) = (state(&machine), machine.clone());
            let Some(did) = apply(&mut next, input) else { continue };
            let found = table.find(&from, input);
            let (to, does) = found.map_or(("=", ""), |(_, row)| (row.to, row.does));
            assert_eq!(
                (state(&next).as_str(), did.join(", ").as_str()),
                (if to == "=" { from.as_str() } else { to }, does),
                "{input} in {from}"
            );
            rows.extend(found.map(|found| found.0));
            if seen.insert(state(&next)) {
                queue.push_back(next);
            }
        }
    }
    rows
}

pub fn first_word(value: &impl std::fmt::Debug) -> String {
    format!("{value:?}")
        .split(|c: char| !c.is_alphanumeric())
        .next()
        .unwrap()
        .replace("VersionMismatch", "Versions")
}

fn words<E: std::fmt::Debug>(actions: &[Action<E>]) -> Vec<String> {
    let word = |action: &Action<E>| match action {
        Action::Send(message) => format!("send {}", message.body.name()),
        Action::Event(event) => format!("tell {}", first_word(event)),
        Action::End(reason) => format!("end {}", first_word(reason)),
    };
    actions.iter().map(word).collect()
}

fn message(input: &str, profile: &Profile) -> ControlMessage {
    let mut hello = Hello::new(NetworkVersion(u32::from(input.ends_with("build"))), profile);
    hello.little_endian = u8::from(!input.ends_with("big-endian"));
    hello.encryption_token = Some(if input.ends_with("judged") { "t" } else { "" }.into());
    ControlMessage::from(match input.split([' ', ',']).next().unwrap() {
        "Hello" => Message::Hello(hello),
        "Login" => {
            let options = if input == "Login" { 0 } else { 1025 };
            Message::Login(Login::new(
                &String::from_iter((0..options).map(|key| format!("?{key}"))),
                profile,
            ))
        }
        "BeaconWelcome" => Message::BeaconWelcome,
        "BeaconJoin" => {
            Message::BeaconJoin { beacon_type: "B".into(), player_id: PlayerId::new("", profile) }
        }
        "BeaconAssignGUID" => Message::BeaconAssignGUID { guid: NetGuid(2) },
        "BeaconNetGUIDAck" => Message::BeaconNetGUIDAck { beacon_type: "B".into() },
        "Netspeed" => Message::Netspeed { rate: 1 },
        "Join" => Message::Join,
        "Challenge" => Message::Challenge { challenge: "".into() },
        "EncryptionAck" => Message::EncryptionAck,
        "Welcome" => Message::Welcome(Welcome::new("A", "")),
        "Failure" => Message::Failure { reason: "".into() },
        "Upgrade" => Message::Upgrade(Upgrade::new(NetworkVersion(9), Default::default(), profile)),
        "Unfiltered" => Message::GameSpecific { subtype: 0, text: "".into() },
        "Other" => Message::DebugText { text: "".into() },
        _ => Message::Raw { id: 99, body: BitBuf::new() },
    })
}

// Rules: S1 S2 S3 S4 S6 S9 S10 S11
#[test]
fn the_server_login_follows_its_table() {
    let profile = profile("4.21");
    let rows = explore(
        &tables::SERVER_LOGIN,
        ServerLogin::new(0),
        |login| first_word(&login.state()),
        |login, input| {
            let (mut config, mut out) = (ServerConfig::new(profile, NetworkVersion(0)), Vec::new());
            config.require_encryption = input.ends_with("policy");
            config.accept_encryption = true;
            config.beacon_host = input.ends_with("beacon host");
            match input {
                "accept_hello, at a beacon host" | "encrypt, at a beacon host" => {
                    _ = login.accept_hello(input.starts_with("encrypt"), &config, &mut out)
                }
                "accept_beacon" => _ = login.accept_beacon(NetGuid(2), &config, &mut out),
                "BeaconJoin" if login.state() != ServerLoginState::AwaitBeaconJoin => return None,
                "BeaconNetGUIDAck" if login.state() != ServerLoginState::AwaitBeaconAck => {
                    return None;
                }
                "accept_hello" | "encrypt" => {
                    _ = login.accept_hello(input == "encrypt", &config, &mut out)
                }
                "upgrade" => _ = login.upgrade(&config, &mut out),
                "accept_login" => _ = login.accept_login(message("Welcome", &profile), &mut out),
                "accept_join" => _ = login.accept_join(&mut out),
                "refuse" => _ = login.refuse("", &config, &mut out),
                "Other ending" => login.handle_close(),
                // Only the first Hello is told apart.
                _ if input.starts_with("Hello")
                    && input != "Hello"
                    && login.state() != ServerLoginState::AwaitHello =>
                {
                    return None;
                }
                "Login with no valid URL" if login.state() != ServerLoginState::AwaitLogin => {
                    return None;
                }
                _ => login.handle_message(message(input, &profile), &config, &mut out),
            }
            Some(words(&out))
        },
    );
    assert_eq!(rows.len(), tables::SERVER_LOGIN.rows.len());
}

/// The rows that the login of a game's client, or of a beacon's, takes.
fn client_rows(is_beacon: bool) -> BTreeSet<usize> {
    use ClientLoginState::{AwaitBeaconId, AwaitBeaconWelcome, AwaitChallenge};
    let (profile, url) = (profile("4.21"), "?EncryptionToken=t".parse::<Url>().unwrap());
    let mut config = ClientConfig::new(profile, NetworkVersion(0));
    config.beacon_type = is_beacon.then(|| "B".into());
    let start = ClientLogin::new(TravelId::default(), &url, &config, &mut Vec::new());
    let first = start.state();
    explore(
        &tables::CLIENT_LOGIN,
        start,
        |login| first_word(&login.state()),
        |login, input| {
            let (mut config, mut out) = (config.clone(), Vec::new());
            config.common.unprotected.allow_cleartext = true;
            config.own_login = input.ends_with("own Login");
            config.require_encryption = input.ends_with("required key");
            let only_in = match input {
                "EncryptionAck for our token" => Some(first),
                "BeaconAssignGUID" => Some(AwaitBeaconId),
                _ if input.starts_with("BeaconWelcome") => Some(AwaitBeaconWelcome),
                _ => input.starts_with("Challenge,").then_some(AwaitChallenge),
            };
            match input {
                _ if only_in.is_some_and(|state| state != login.state()) => return None,
                "encrypt" | "encrypt, for a beacon" if is_beacon == (input == "encrypt") => {
                    return None;
                }
                "encrypt" | "encrypt, for a beacon" => _ = login.key_supplied(),
                "login" => _ = login.login(message("Login", &profile), &mut out),
                "join" => _ = login.join(&config, &mut out),
                "Ack of Join" => login.handle_join_ack(&mut out),
                "Other ending" => login.handle_close(),
                _ => login.handle_message(message(input, &profile), &config, &mut out),
            }
            Some(words(&out))
        },
    )
}

// Rules: K2 K3 K4 K5 K6 K7
#[test]
fn the_client_login_follows_its_table() {
    assert_eq!((&client_rows(false) | &client_rows(true)).len(), tables::CLIENT_LOGIN.rows.len());
}

// Rules: T2 T3 T4 T5 T6 T7
#[test]
fn travel_follows_its_table() {
    let state = |(travel, _): &(Travel, TravelId)| {
        let mut closed = travel.clone();
        closed.cancel(&mut Vec::new());
        first_word(&travel.state())
            + if closed.state() == TravelState::Local && travel.state() != closed.state() {
                "Home"
            } else {
                ""
            }
    };
    let rows = explore(
        &tables::TRAVEL,
        (Travel::new("Entry").unwrap(), TravelId::default()),
        state,
        |(travel, id), input| {
            let mut out = Vec::new();
            match input {
                "seamless URL"
                    if !matches!(travel.state(), TravelState::Playing | TravelState::Seamless) =>
                {
                    return None;
                }
                "seamless URL" => travel.request("B", TravelType::Relative, true),
                "local URL" => travel.request("Home", TravelType::Absolute, false),
                "remote URL" => travel.request("127.0.0.1", TravelType::Absolute, false),
                "invalid URL" => travel.request("a.b:c", TravelType::Absolute, false),
                "Welcome" => travel.handle_welcome("A", &mut out),
                "Welcome to no valid map" => travel.handle_welcome("a//b", &mut out),
                "map_loaded" => _ = travel.map_loaded(*id),
                "map_failed" => _ = travel.map_failed(*id, "", &mut out),
                "Connection lost" => travel
                    .handle_failure(TravelFailure::Connection(EndReason::Peer(None)), &mut out),
                "close" => travel.cancel(&mut out),
                _ => {}
            }
            if input.ends_with("URL") || input.starts_with("poll") {
                travel.poll(&mut out);
            }
            let mut word = |action: TravelAction| match action {
                TravelAction::Load(asked, _, kind) => {
                    *id = asked;
                    format!("load {kind:?}")
                }
                other => first_word(&other).to_lowercase().replace("failed", "fail"),
            };
            Some(out.into_iter().map(&mut word).collect())
        },
    );
    assert_eq!(rows.len(), tables::TRAVEL.rows.len());
}

// Rules: H1 H2 H7 H14 H17
#[test]
fn the_handshake_client_follows_its_table() {
    let rows = ["4.15", "5.0,handshake=v2"].map(profile).into_iter().flat_map(|profile| {
        let mut config = Config::new(profile, NetworkVersion(0));
        (config.timers.stage, config.timers.challenge_life) = (secs(1000.0), secs(100.0));
        let mut start = HandshakeClient::new(&config, 0, &mut InsecureRng::new(0));
        start.poll_transmit(at(0.0), &config).unwrap();
        explore(
            &tables::HANDSHAKE_CLIENT,
            (start, at(0.0)),
            |(client, _)| first_word(&client.state()),
            |(client, now), input| {
                let (has_ack, from) = (profile.handshake().has_ack(), first_word(&client.state()));
                let ticket = Ticket {
                    secret_id: false,
                    timestamp: Timestamp::new(1.0, &profile),
                    cookie: Cookie([1; 20]),
                };
                let (wait, step) = match input {
                    "challenge" if has_ack => (0.0, Some(Step::Challenge(ticket))),
                    "challenge, with h1" if !has_ack => (0.0, Some(Step::Challenge(ticket))),
                    "ack" => (0.0, Some(Step::Ack(ticket))),
                    "version upgrade" if has_ack => (0.0, Some(Step::VersionUpgrade)),
                    "restart request" if has_ack => (11.0, Some(Step::RestartRequest)),
                    "resend timer" => (1.0, None),
                    // In the other states, that long a wait is the resend timer.
                    "challenge too old" if from.starts_with("Responding") => (100.0, None),
                    "deadline" if !from.ends_with("Again") && from != "Hoping" => (1000.0, None),
                    "data" => {
                        client.handle_data(*now);
                        (0.0, None)
                    }
                    _ => return None,
                };
                *now += secs(wait);
                let event = match step.map(Handshake::new) {
                    Some(mut packet) => {
                        packet.header = has_ack.then(|| {
                            VersionHeader::new(
                                1,
                                2,
                                NetworkVersion(1),
                                Default::default(),
                                &profile,
                            )
                        });
                        client.handle(*now, &packet, &config)
                    }
                    None => client.handle_timeout(*now, &config),
                };
                let sent = client
                    .poll_transmit(*now, &config)
                    .map(|sent| format!("send {}", sent.packet().step.name()));
                let told = event.map(|event| match event {
                    HandshakeEvent::Connected(..) => "connect".into(),
                    HandshakeEvent::Failed(reason) => format!("end {}", first_word(&reason)),
                    other => format!("tell {other:?}"),
                });
                Some(sent.into_iter().chain(told).collect())
            },
        )
    });
    assert_eq!(rows.collect::<BTreeSet<_>>().len(), tables::HANDSHAKE_CLIENT.rows.len());
}

// Rules: R8 R13
#[test]
fn the_channel_receiver_follows_its_table() {
    let profile = Profile::default();
    let state = |receiver: &ChannelReceiver| {
        receiver
            .joining()
            .map_or("None", |reliable| if reliable { "Reliable" } else { "Unreliable" })
            .into()
    };
    let rows = explore(
        &tables::ASSEMBLY,
        ChannelReceiver::new(ChannelSeq::wrapping(0, &profile)),
        state,
        |receiver, input| {
            let is_reliable = if input.starts_with("end of") {
                receiver.joining()?
            } else {
                input.starts_with("reliable")
            };
            let bits = if input.contains("misshapen") {
                7
            } else if input.ends_with("limit") {
                8 << 16
            } else {
                8
            };
            let mut piece = Bunch::new(ACTOR, BitBuf::repeat(false, bits));
            piece.reliable = is_reliable.then(|| receiver.next_seq());
            piece.partial = (!input.ends_with("whole"))
                .then(|| Partial::new(input.contains("first"), input.contains("last")));
            let packet = if input.ends_with("hole") && !input.ends_with("whole") {
                receiver.joining().filter(|reliable| !reliable).map(|_| 2)?
            } else {
                0
            };
            let did = match receiver.handle_bunch(
                &piece,
                PacketSeq::wrapping(packet),
                &Limits::new(&profile),
                &mut Pool::default(),
            ) {
                Ok(Arrival::Whole(_)) => "deliver",
                Ok(Arrival::Skipped) => "skip",
                Ok(_) if input.contains("first") => "begin",
                Ok(_) => "append",
                Err(_) => "violation",
            };
            Some(vec![did.into()])
        },
    );
    assert_eq!(rows.len(), tables::ASSEMBLY.rows.len());
}
