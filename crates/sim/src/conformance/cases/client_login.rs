//! A client's side of the login.

use uewire_proto::codec::NetworkVersion;
use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::message::{Message, MessageKind, Upgrade};
use uewire_proto::codec::packet::Packet;

use crate::conformance::case::{Case, case};
use crate::conformance::peer::Peer;
use crate::conformance::tester::{Outcome, Tester, prepared, require};

pub(super) const CASES: &[Case] = &[
    case!(CLIENT hello "K1" "Hello opens the control channel").clean(),
    case!(CLIENT login "K2" "Challenge draws Login" |t| t.after_hello().await?.log_in().await)
        .clean(),
    case!(CLIENT join "K8" "Welcome draws Join" |t| t.logged_in().await?.join().await).clean(),
    case!(CLIENT login_waits "K2" "No Login goes out before Challenge"
        |t| t.after_hello().await?.forbid_reply("before Challenge").await),
    case!(CLIENT join_waits "K8" "No Join goes out before Welcome"),
    case!(CLIENT join_once "K8" "One Join goes out"),
    case!(CLIENT netspeed "K3" "Netspeed goes out before Join"),
    case!(CLIENT failure_ends "K5" "After Failure the login goes no further"),
    case!(CLIENT upgrade_ends "K5" "After Upgrade the login goes no further"),
    case!(CLIENT other_message "K9" "DebugText does not disturb the login"
        |t| t.log_in_after_other_message().await),
];

async fn hello(t: Tester) -> Outcome {
    let mut peer = t.connected().await?;
    peer.exchange_hello().await?;
    let first = peer.link.messages.first().and_then(Message::kind);
    let name = first.map_or("another", MessageKind::name);
    require(first == Some(MessageKind::Hello), "Hello as the first message", name)?;
    let mut bunches = peer.packets.iter().flat_map(Packet::bunches);
    let opens = bunches.any(|bunch| {
        bunch.channel == ChannelIndex::CONTROL && bunch.open && bunch.reliable.is_some()
    });
    require(
        opens,
        "a reliable bunch that opens channel 0",
        "one that is unreliable or does not open",
    )
}

async fn join_waits(t: Tester) -> Outcome {
    t.logged_in().await?.forbid("no Join before Welcome", |peer| peer.has(MessageKind::Join)).await
}

async fn join_once(t: Tester) -> Outcome {
    t.joined().await?.forbid("one Join", |peer| peer.link.count(MessageKind::Join) > 1).await
}

async fn netspeed(t: Tester) -> Outcome {
    let peer = t.joined().await?;
    let mut before_join =
        peer.link.messages.iter().take_while(|message| **message != Message::Join);
    let has_netspeed = before_join.any(|message| message.kind() == Some(MessageKind::Netspeed));
    require(has_netspeed, "Netspeed before Join", "Join with none")
}

async fn failure_ends(t: Tester) -> Outcome {
    let mut peer = t.logged_in().await?;
    prepared(require(!peer.has(MessageKind::Join), "no Join before Welcome", "Join"))?;
    peer.send_message(Message::Failure { reason: "uewire check".into() })?;
    // A client may take a frame or two to act on it.
    peer.idle(t.quiet()).await;
    let before = peer.link.messages.len();
    peer.send_message(t.welcome())?;
    let goes_on = |peer: &Peer| {
        let mut news = peer.link.messages[before..].iter();
        news.any(|message| matches!(message, Message::Netspeed { .. } | Message::Join))
    };
    peer.wait(t.delays().join * 2, goes_on).await;
    peer.forbid("no answer to a Welcome after Failure", goes_on).await
}

async fn upgrade_ends(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let theirs = peer.link.messages.iter().find_map(|message| match message {
        Message::Hello(hello) => Some(hello.network_version.0),
        _ => None,
    });
    let version = NetworkVersion(theirs.unwrap_or_default() ^ 1);
    peer.send_message(Message::Upgrade(Upgrade::new(version, t.suite.features, t.profile())))?;
    peer.idle(t.quiet()).await;
    let before = peer.link.count(MessageKind::Login);
    peer.send_message(t.prompt())?;
    let goes_on = |peer: &Peer| peer.link.count(MessageKind::Login) > before;
    peer.forbid("no answer to a Challenge after Upgrade", goes_on).await
}
