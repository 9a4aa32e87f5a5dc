//! A server's side of the login: versions, and each message in and out of its turn.

use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::message::{Hello, Message, MessageKind};
use uewire_proto::codec::{NetworkVersion, RuntimeFeatures};

use crate::conformance::case::{Case, case};
use crate::conformance::peer::Peer;
use crate::conformance::stages::NETSPEED;
use crate::conformance::tester::{
    Obstacle, Outcome, Stop, Tester, assume, fail, prepared, require,
};

pub(super) const CASES: &[Case] = &[
    case!(SERVER hello "S1" "Hello draws Challenge"
        |t| t.connected().await?.exchange_hello().await)
    .clean(),
    case!(SERVER login "S4" "Login draws Welcome"
        |t| t.after_hello().await?.log_in().await)
    .clean(),
    case!(SERVER join "S14" "Join is acked, and the connection goes on").clean(),
    case!(SERVER silent_until_hello "E2" "No data goes out before the client's first bunch"),
    case!(SERVER version_mismatch "S1" "Another network version draws Upgrade"),
    case!(SERVER features_mismatch "S1" "Other runtime features draw Upgrade"),
    case!(SERVER login_after_upgrade "S1" "A client that ignores Upgrade is not welcomed"),
    case!(SERVER upgrade_closes "S13" "A close follows Upgrade"),
    case!(SERVER login_long "S4" "A Login that fills a packet is read"),
    case!(SERVER login_not_ascii "S4" "A Login with text outside ASCII is read"),
    case!(SERVER login_before_hello "S2" "Login as the first message ends the connection"
        |t| expect_violation(t.connected().await?, t.login()).await),
    case!(SERVER join_before_hello "S2" "Join as the first message ends the connection"
        |t| expect_violation(t.connected().await?, Message::Join).await),
    case!(SERVER join_before_login "S2" "Join with no Login ends the connection"
        |t| expect_violation(t.after_hello().await?, Message::Join).await),
    case!(SERVER second_hello "S2" "A second Hello draws no second Challenge"),
    case!(SERVER second_login "S2" "A second Login draws no second Welcome"
        |t| forbid_second(t.logged_in().await?, t.login(), MessageKind::Welcome).await),
    case!(SERVER netspeed_before_hello "S13" "Netspeed as the first message ends the connection"
        |t| expect_violation(t.connected().await?, NETSPEED).await),
    case!(SERVER netspeed_before_login "S13" "Netspeed before Welcome ends the connection"
        |t| expect_violation(t.after_hello().await?, NETSPEED).await),
    case!(SERVER second_hello_closes "S13" "A second Hello ends the connection"
        |t| expect_violation(t.after_hello().await?, Message::Hello(t.hello())).await)
    .needs(&["second_hello"]),
    case!(SERVER second_login_closes "S13" "A second Login ends the connection"
        |t| expect_violation(t.logged_in().await?, t.login()).await)
    .needs(&["second_login"]),
    case!(SERVER unknown_message "S13" "A message with an unknown id ends the connection"),
    case!(SERVER other_message "S13" "GameSpecific is allowed before Login"
        |t| t.log_in_after_other_message().await),
    case!(SERVER join_without_netspeed "S14" "Netspeed is optional"),
    case!(SERVER second_join "S6" "A second Join is ignored"),
];

/// No verdict comes of this case. If it fails, the other cases would disturb each other.
pub(in crate::conformance) const TWO_PLAYERS: Case =
    case!(SERVER two_players "S14" "The players of two cases can be in the game at once");

fn of_another_version(t: &Tester) -> Hello {
    let mut hello = t.hello();
    hello.network_version = NetworkVersion(hello.network_version.0 ^ 0x0100_0000);
    hello
}

/// Sends a Hello of another build, and fails unless Upgrade alone answers it.
async fn upgraded(t: &Tester, hello: Hello) -> Outcome<Peer> {
    // Only a server that takes our own Hello tells us what its Upgrade must name.
    drop(t.after_hello().await?);
    let mut peer = t.connected().await?;
    peer.send_message(Message::Hello(hello))?;
    let is_answered = |peer: &Peer| peer.link.has_ended() || peer.has(MessageKind::Challenge);
    peer.wait(t.patience(), is_answered).await;
    let upgrade = peer.link.messages.iter().find_map(|message| match message {
        Message::Upgrade(upgrade) => Some((upgrade.network_version, upgrade.features)),
        _ => None,
    });
    let Some((version, features)) = upgrade else { return peer.missed("Upgrade") };
    let ours = t.hello();
    let expected = format!("an Upgrade that names the server's version, {}", ours.network_version);
    require(version == ours.network_version, expected, version)?;
    let expected = "an Upgrade that names the server's features";
    require(features == ours.features, expected, features.unwrap_or_default())?;
    Ok(peer)
}

/// Sends a message out of turn, and fails unless the connection ends and nobody is let in.
async fn expect_violation(mut peer: Peer, message: Message) -> Outcome {
    let name = message.kind().map_or("unknown message", MessageKind::name);
    let welcomes = peer.link.count(MessageKind::Welcome);
    peer.send_message(message)?;
    let outcome = peer.expect_end(&format!("an end to the connection after this {name}")).await;
    let is_welcomed = peer.link.count(MessageKind::Welcome) > welcomes;
    require(!is_welcomed, format_args!("no Welcome after this {name}"), "Welcome")?;
    outcome
}

/// Sends a message once more, and fails if its answer comes once more.
async fn forbid_second(mut peer: Peer, message: Message, answer: MessageKind) -> Outcome {
    peer.send_message(message)?;
    peer.forbid(&format!("no second {answer}"), |peer| peer.link.count(answer) > 1).await
}

async fn two_players(t: Tester) -> Outcome {
    let mut first = t.joined().await?;
    prepared(first.expect_to_stay().await)?;
    let both_stay = async {
        let mut second = t.joined().await?;
        second.expect_to_stay().await?;
        first.expect_alive().await
    };
    require(both_stay.await.is_ok(), "two players", "one")
}

/// Fails unless an unusual Login is read. A game may refuse it and still let others in.
async fn expect_decision(mut peer: Peer, login: Message) -> Outcome {
    peer.send_message(login)?;
    let outcome = peer.expect_reply().await;
    outcome.map_err(|stop| match stop {
        Stop::Skip(_, reason) if peer.has(MessageKind::Failure) => {
            Stop::Skip(Obstacle::Setup, reason)
        }
        other => other,
    })
}

async fn join(t: Tester) -> Outcome {
    let mut peer = t.logged_in().await?;
    peer.join().await?;
    peer.expect_to_stay().await
}

async fn silent_until_hello(t: Tester) -> Outcome {
    assume(t.profile().handshake().has_ack(), "the dialect's servers may speak first")?;
    let mut peer = t.connected().await?;
    peer.forbid("silence until the client has spoken", |peer| !peer.packets.is_empty()).await
}

async fn version_mismatch(t: Tester) -> Outcome {
    let mut peer = upgraded(&t, of_another_version(&t)).await?;
    peer.forbid("no Challenge for another build", |peer| peer.has(MessageKind::Challenge)).await
}

async fn features_mismatch(t: Tester) -> Outcome {
    assume(t.profile().has_runtime_features(), "the dialect has no runtime features")?;
    let mut hello = t.hello();
    hello.features = hello.features.map(|features| RuntimeFeatures(features.0 ^ 1));
    upgraded(&t, hello).await.map(drop)
}

async fn login_after_upgrade(t: Tester) -> Outcome {
    let mut peer = prepared(upgraded(&t, of_another_version(&t)).await)?;
    peer.send_message(t.login())?;
    peer.forbid_reply("for another build").await
}

async fn upgrade_closes(t: Tester) -> Outcome {
    let mut peer = prepared(upgraded(&t, of_another_version(&t)).await)?;
    peer.expect("a close", |peer| peer.link.is_closed).await
}

async fn login_long(t: Tester) -> Outcome {
    let peer = t.after_hello().await?;
    let plain = peer.payload(t.login_with("?Pad="))?.len();
    // Up to 4.21 a string has 1,024 units at most.
    let len = (peer.room().saturating_sub(plain) / 8).min(1000_usize.saturating_sub(plain / 8));
    expect_decision(peer, t.login_with(&format!("?Pad={}", "x".repeat(len)))).await
}

async fn login_not_ascii(t: Tester) -> Outcome {
    expect_decision(t.after_hello().await?, t.login_with("?Motto=\u{e9}\u{4e16}\u{1f3ae}")).await
}

async fn second_hello(t: Tester) -> Outcome {
    forbid_second(t.after_hello().await?, Message::Hello(t.hello()), MessageKind::Challenge).await
}

async fn unknown_message(t: Tester) -> Outcome {
    expect_violation(t.logged_in().await?, Message::Raw { id: 200, body: BitBuf::new() }).await
}

async fn join_without_netspeed(t: Tester) -> Outcome {
    let mut peer = t.logged_in().await?;
    peer.send_message(Message::Join)?;
    peer.expect_admission().await?;
    peer.expect_to_stay().await
}

async fn second_join(t: Tester) -> Outcome {
    // A new player shows on the wire as channels that open, or as messages.
    let signs = |peer: &Peer| peer.link.openings.len() + peer.link.messages.len();
    let mut peer = t.joined().await?;
    peer.idle(t.quiet()).await;
    // A live game opens channels at any time, so only a reaction to two Joins in a row counts.
    let busy = "the server opens channels or sends messages of its own accord";
    for is_first_try in [true, false] {
        let before = signs(&peer);
        peer.idle(t.quiet()).await;
        prepared(peer.expect_alive().await)?;
        Obstacle::Setup.unless(signs(&peer) == before, busy)?;
        peer.send_message(Message::Join)?;
        peer.expect_acks("an ack of the second Join, on a connection that goes on").await?;
        peer.idle(t.quiet()).await;
        peer.expect_alive().await?;
        if signs(&peer) == before {
            return Obstacle::Setup.unless(is_first_try, busy);
        }
    }
    fail("no reaction to another Join", "a new channel or message after each")
}
