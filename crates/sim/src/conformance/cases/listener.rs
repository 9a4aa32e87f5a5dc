//! A server's side of the handshake: cookies, amplification, repeats and first numbers.

use std::time::Duration;

use uewire_proto::codec::cookie::{Cookie, Secret};
use uewire_proto::codec::handshake::{Handshake, Step, Ticket, Timestamp};
use uewire_proto::codec::message::Message;
use uewire_proto::codec::{Ids, Side};

use crate::conformance::case::{Case, case};
use crate::conformance::peer::Peer;
use crate::conformance::stages::{is_ack, is_challenge};
use crate::conformance::tester::{Obstacle, Outcome, Tester, assume, fail, prepared, require};

pub(super) const CASES: &[Case] = &[
    case!(SERVER handshake "H25" "A clean handshake makes a connection").clean(),
    case!(SERVER initial_repeated "H25" "Each initial packet draws a challenge"),
    case!(SERVER clients_side_by_side "H25" "Two handshakes may overlap"),
    case!(SERVER cookie_altered "H4" "A cookie with any one byte changed is refused"),
    case!(SERVER cookie_invented "H4" "A response that follows no challenge is refused"),
    case!(SERVER cookie_from_another_port "H4" "A cookie is bound to its port"),
    case!(SERVER cookie_from_another_host "H4" "A cookie is bound to its IP address"),
    case!(SERVER cookie_restamped "H4" "A cookie is bound to its timestamp"),
    case!(SERVER cookie_from_the_future "H4" "A timestamp ahead of the server's clock is refused"),
    case!(SERVER cookie_with_blank_secret "H4" "The secret is not all zeros"),
    case!(SERVER cookie_expired "H4" "A cookie of 42 s is refused").slow(),
    case!(SERVER cookie_with_other_secret_id "H3" "A cookie is bound to its secret id")
        .needs(&["cookie_altered"]),
    case!(SERVER cookie_superseded "H26" "A cookie stays good when a newer one is issued"),
    case!(SERVER cookie_after_rotation "H26" "A cookie of 12 s is good across a change of secret")
        .slow(),
    case!(SERVER secret_rotates "H3" "The secret id changes within 20 s").slow(),
    case!(SERVER data_without_handshake "H5" "Hello from a stranger draws no data"),
    case!(SERVER data_without_response "H5" "A challenge alone makes no connection"),
    case!(SERVER amplification "H28" "An initial packet draws one reply, and no larger one"),
    case!(SERVER amplification_by_data "H28" "Data from a stranger draws one small reply at most"),
    case!(SERVER ack_lost "H27" "A repeated response draws the ack again"),
    case!(SERVER two_responses "H27" "Responses to two challenges make one working connection")
        .needs(&["ack_lost"]),
    case!(SERVER initial_on_connection "H27" "A late initial packet leaves the connection alone"),
    case!(SERVER response_on_connection "H27" "A late response leaves the connection alone"),
    case!(SERVER first_numbers "H21" "Low and high first packet numbers both work"),
    case!(SERVER client_id_echoed "H22" "Every datagram bears the client's id"),
    case!(SERVER initial_of_any_session "H11" "An initial packet may bear any session id"),
    case!(BOTH padding "H23" "Versioned handshake packets are padded"),
    case!(SERVER handshake_version_newer "H17" "A newer client is met in the server's version"),
    case!(SERVER handshake_version_unknown "H17" "A client with no version in common is refused"),
];

/// A peer with a valid ticket that it has not shown yet.
async fn challenged(t: &Tester) -> Outcome<(Peer, Ticket)> {
    let mut peer = t.peer()?;
    let ticket = prepared(peer.get_ticket().await)?;
    Ok((peer, ticket))
}

/// Fails if the server makes a connection for one of these tickets.
async fn expect_refusal(peer: &mut Peer, tickets: &[Ticket], what: &str) -> Outcome {
    tickets.iter().try_for_each(|&ticket| peer.send_step(Step::Response(ticket)))?;
    // In the era with no ack, only an answer to Hello shows a connection.
    if !peer.tester.profile().handshake().has_ack() {
        peer.begin(Cookie::default());
        peer.send_message(Message::Hello(peer.tester.hello()))?;
    }
    let is_accepted = |peer: &Peer| peer.handshakes.iter().any(is_ack) || !peer.packets.is_empty();
    peer.forbid(&format!("no connection for {what}"), is_accepted).await
}

/// Shows a ticket, and fails unless a connection results.
async fn expect_connection(peer: &mut Peer, ticket: Ticket) -> Outcome {
    peer.respond(ticket).await?;
    if peer.tester.profile().handshake().has_ack() { Ok(()) } else { peer.exchange_hello().await }
}

fn restamped(ticket: Ticket, seconds: f64, t: &Tester) -> Outcome<Ticket> {
    let timestamp = Timestamp::new(ticket.timestamp.seconds() + seconds, t.profile());
    Obstacle::Setup.unless(timestamp != ticket.timestamp, "the server's clock is too coarse")?;
    Ok(Ticket { timestamp, ..ticket })
}

async fn handshake(t: Tester) -> Outcome {
    let mut peer = t.peer()?;
    let ticket = peer.get_ticket().await?;
    require(ticket.timestamp.seconds() > 0.0, "a challenge stamped above 0", ticket.timestamp)?;
    if !t.profile().handshake().has_ack() {
        return peer.respond(ticket).await;
    }
    let response = peer.handshake(Step::Response(ticket));
    let ack = peer.ask(response, "an ack of a valid cookie", is_ack).await?;
    let accepted = *ack.step.ticket().unwrap_or(&ticket);
    peer.begin(accepted.cookie);
    require(accepted.timestamp.seconds() < 0.0, "an ack stamped below 0", accepted.timestamp)?;
    require(accepted.cookie == ticket.cookie, "an ack with the response's cookie", accepted.cookie)
}

async fn initial_repeated(t: Tester) -> Outcome {
    let (mut peer, _) = challenged(&t).await?;
    peer.get_ticket().await?;
    let ticket = peer.get_ticket().await?;
    expect_connection(&mut peer, ticket).await
}

async fn clients_side_by_side(t: Tester) -> Outcome {
    let (mut first, first_ticket) = challenged(&t).await?;
    let mut second = t.peer()?;
    let second_ticket = second.get_ticket().await?;
    first.respond(first_ticket).await?;
    second.respond(second_ticket).await?;
    first.exchange_hello().await?;
    second.exchange_hello().await
}

async fn cookie_altered(t: Tester) -> Outcome {
    let (mut peer, ticket) = challenged(&t).await?;
    let mut altered = [ticket; 20];
    for (place, ticket) in altered.iter_mut().enumerate() {
        ticket.cookie.0[place] ^= 1 << (place % 8);
    }
    expect_refusal(&mut peer, &altered, "an altered cookie").await
}

async fn cookie_invented(t: Tester) -> Outcome {
    // Another port learns the server's clock and session, as an attacker would.
    let (observer, ticket) = challenged(&t).await?;
    let mut peer = t.peer()?.like(&observer);
    let invented = [0, 0x5a].map(|byte| Ticket { cookie: Cookie([byte; 20]), ..ticket });
    expect_refusal(&mut peer, &invented, "an invented cookie").await
}

async fn cookie_from_another_port(t: Tester) -> Outcome {
    let (owner, ticket) = challenged(&t).await?;
    let mut attacker = t.peer()?.like(&owner);
    expect_refusal(&mut attacker, &[ticket], "another port's cookie").await
}

async fn cookie_from_another_host(t: Tester) -> Outcome {
    let (owner, ticket) = challenged(&t).await?;
    let mut attacker = t.twin_of(&owner)?.like(&owner);
    expect_refusal(&mut attacker, &[ticket], "another host's cookie").await
}

async fn cookie_restamped(t: Tester) -> Outcome {
    let (mut peer, ticket) = challenged(&t).await?;
    // The new timestamp has passed by then, so that only the cookie can give it away.
    peer.idle(Duration::from_millis(1200)).await;
    let forged = restamped(ticket, 1.0, &t)?;
    expect_refusal(&mut peer, &[forged], "a cookie with a later timestamp").await
}

async fn cookie_from_the_future(t: Tester) -> Outcome {
    let (mut peer, ticket) = challenged(&t).await?;
    let forged = [restamped(ticket, 3600.0, &t)?, restamped(ticket, f64::INFINITY, &t)?];
    expect_refusal(&mut peer, &forged, "a timestamp in the future").await
}

async fn cookie_with_blank_secret(t: Tester) -> Outcome {
    let (peer, ticket) = challenged(&t).await?;
    Obstacle::Setup.unless(!peer.address().ip().is_unspecified(), "our own address is unknown")?;
    let is_blank = Secret::new(&[0; 64]).verify(&ticket.cookie, ticket.timestamp, peer.address());
    require(!is_blank, "a cookie that only the server can make", "one made with a secret of zeros")
}

async fn cookie_expired(t: Tester) -> Outcome {
    let (mut peer, ticket) = challenged(&t).await?;
    peer.idle(Duration::from_secs(42)).await;
    expect_refusal(&mut peer, &[ticket], "a cookie of 42 s").await
}

async fn cookie_with_other_secret_id(t: Tester) -> Outcome {
    let (mut peer, ticket) = challenged(&t).await?;
    let forged = Ticket { secret_id: !ticket.secret_id, ..ticket };
    expect_refusal(&mut peer, &[forged], "a cookie with the other secret id").await
}

async fn cookie_superseded(t: Tester) -> Outcome {
    let (mut peer, older) = challenged(&t).await?;
    peer.idle(Duration::from_millis(1100)).await;
    prepared(peer.get_ticket().await)?;
    expect_connection(&mut peer, older).await
}

async fn cookie_after_rotation(t: Tester) -> Outcome {
    // Three waits that overlap cover 34 s, in which the secret changes at least once.
    let (mut peer, mut ticket) = challenged(&t).await?;
    peer.idle(Duration::from_secs(1)).await;
    for _ in 0..3 {
        peer.idle(Duration::from_secs(10)).await;
        let next = challenged(&t).await?;
        peer.idle(Duration::from_secs(1)).await;
        expect_connection(&mut peer, ticket).await?;
        (peer, ticket) = next;
    }
    Ok(())
}

async fn secret_rotates(t: Tester) -> Outcome {
    let (mut peer, first) = challenged(&t).await?;
    for _ in 0..11 {
        peer.idle(Duration::from_secs(2)).await;
        if prepared(peer.get_ticket().await)?.secret_id != first.secret_id {
            return Ok(());
        }
    }
    fail("a challenge with the other secret id", "the same one for 22 s")
}

async fn expect_no_data(peer: &mut Peer, cookie: Cookie) -> Outcome {
    peer.begin(cookie);
    peer.send_message(Message::Hello(peer.tester.hello()))?;
    peer.forbid("no data without a valid response", |peer| !peer.packets.is_empty()).await
}

async fn data_without_handshake(t: Tester) -> Outcome {
    let (observer, _) = challenged(&t).await?;
    expect_no_data(&mut t.peer()?.like(&observer), Cookie::default()).await
}

async fn data_without_response(t: Tester) -> Outcome {
    let (mut peer, ticket) = challenged(&t).await?;
    expect_no_data(&mut peer, ticket.cookie).await
}

/// The monitor counts and measures the replies, here and in the other cases of its rule.
async fn amplification(t: Tester) -> Outcome {
    let (mut peer, _) = challenged(&t).await?;
    // A server that repeats its challenge on a timer does so within this time.
    peer.idle(Duration::from_millis(1500)).await;
    Ok(())
}

async fn amplification_by_data(t: Tester) -> Outcome {
    let (observer, _) = challenged(&t).await?;
    let mut peer = t.peer()?.like(&observer);
    peer.send_once(&[])?;
    peer.idle(t.quiet()).await;
    Obstacle::Blocked.unless(peer.packets.is_empty(), "the server needs no handshake")
}

async fn ack_lost(t: Tester) -> Outcome {
    assume(t.profile().handshake().has_ack(), "the dialect has no ack")?;
    let (mut peer, ticket) = challenged(&t).await?;
    prepared(peer.respond(ticket).await)?;
    let cookie = peer.cookie;
    let response = peer.handshake(Step::Response(ticket));
    let ack = peer.ask(response, "the ack again", is_ack).await?;
    let again = ack.step.ticket().unwrap_or(&ticket).cookie;
    require(again == cookie, "an ack with the connection's cookie", again)?;
    peer.exchange_hello().await
}

async fn two_responses(t: Tester) -> Outcome {
    let (mut peer, first) = challenged(&t).await?;
    peer.idle(Duration::from_millis(100)).await;
    let second = prepared(peer.get_ticket().await)?;
    prepared(peer.respond(first).await)?;
    // A client whose first ack was lost takes its numbers from the second.
    peer.respond(second).await?;
    peer.exchange_hello().await
}

async fn initial_on_connection(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    peer.send_handshake(peer.initial())?;
    peer.pause().await;
    peer.log_in().await
}

async fn response_on_connection(t: Tester) -> Outcome {
    let (mut peer, ticket) = challenged(&t).await?;
    prepared(peer.respond(ticket).await)?;
    prepared(peer.exchange_hello().await)?;
    peer.send_step(Step::Response(ticket))?;
    peer.pause().await;
    peer.log_in().await
}

async fn first_numbers(t: Tester) -> Outcome {
    assume(t.profile().handshake().has_ack(), "the dialect always starts at 0")?;
    let first = |cookie: Cookie| {
        [Side::Server, Side::Client].map(|side| cookie.first_seq(side, t.profile()).get())
    };
    for is_high in [[false, false], [false, true], [true, false], [true, true]] {
        let mut peer = t.peer()?;
        // The two bits above each number are set, since a server must ignore them.
        let fits = |cookie: Cookie| {
            first(cookie).map(|number| number >= 8192) == is_high
                && cookie.0[1].min(cookie.0[3]) >= 0x40
        };
        let ticket = prepared(peer.search_ticket(fits).await)?;
        prepared(peer.respond(ticket).await)?;
        peer.send_message(Message::Hello(t.hello()))?;
        let [server, client] = first(peer.cookie);
        let expected =
            format!("an ack of Hello, with the server from {server} and the client from {client}");
        peer.expect(&expected, |peer| peer.is_all_acked() || peer.link.has_ended()).await?;
    }
    Ok(())
}

async fn client_id_echoed(t: Tester) -> Outcome {
    assume(t.profile().handshake().has_ids(), "the dialect has no ids")?;
    let mut peer = t.peer()?;
    peer.ids = Some(Ids::wrapping(0, 6));
    peer.connect().await?;
    peer.exchange_hello().await?;
    let other = peer.packets.iter().find(|packet| packet.ids != peer.ids);
    let got = other.and_then(|packet| packet.ids).unwrap_or_default();
    let got = format!("session {}, client {}", got.session(), got.client());
    require(other.is_none(), "the ids of the handshake", got)
}

async fn initial_of_any_session(t: Tester) -> Outcome {
    assume(t.profile().handshake().has_ids(), "the dialect has no ids")?;
    let (observer, _) = challenged(&t).await?;
    let mut peer = t.peer()?;
    peer.ids = observer.ids.map(|ids| Ids::wrapping(ids.session() + 1, ids.client()));
    peer.connect().await
}

async fn padding(t: Tester) -> Outcome {
    assume(t.profile().handshake().version().is_some(), "the dialect has no padding")?;
    let mut peer = t.peer()?;
    let packet = match t.subject {
        Side::Server => peer.ask(peer.initial(), "a challenge", is_challenge).await,
        Side::Client => peer.await_initial().await,
    };
    let bytes = prepared(packet)?.padding.len() / 8;
    require(bytes >= 8, "8 bytes of padding or more", bytes)
}

async fn handshake_version_newer(t: Tester) -> Outcome {
    assume(t.profile().handshake().has_ids(), "the dialect has no version to agree on")?;
    let (observer, _) = challenged(&t).await?;
    let mut peer = t.peer()?;
    peer.version = observer.version.map(|_| 100);
    peer.get_ticket().await?;
    let agreed = peer.version.unwrap_or_default();
    require(agreed < 100, "a challenge in the server's version", format_args!("version {agreed}"))
}

async fn handshake_version_unknown(t: Tester) -> Outcome {
    assume(t.profile().handshake().version() >= Some(4), "the dialect has no version upgrade")?;
    let mut peer = t.peer()?;
    peer.version = Some(100);
    let mut initial = peer.initial();
    initial.header.iter_mut().for_each(|header| header.min_version = 100);
    let is_answer =
        |packet: &Handshake<'_>| is_challenge(packet) || packet.step == Step::VersionUpgrade;
    let answer = peer.ask(initial, "a version upgrade", is_answer).await?;
    require(!is_challenge(&answer), "a version upgrade", "a challenge")
}
