//! A client's side of the handshake.

use std::time::Duration;

use uewire_proto::codec::Ids;
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::handshake::{Step, Ticket, Timestamp};

use crate::conformance::case::{Case, case};
use crate::conformance::peer::Peer;
use crate::conformance::stages::{cookie_for, is_initial, is_response};
use crate::conformance::tester::{Outcome, Tester, assume, prepared, require};

pub(super) const CASES: &[Case] = &[
    case!(CLIENT handshake "H1" "A challenge draws a response"
        |t| t.peer()?.connect().await)
    .clean(),
    case!(CLIENT challenge_echoed "H1" "The response echoes the secret id and the exact timestamp"),
    case!(CLIENT silent_until_ack "H1" "No data goes out before the ack"),
    case!(CLIENT challenge_late "H1" "A challenge after the handshake changes nothing"),
    case!(CLIENT ack_repeated "H1" "A second ack changes nothing"),
    case!(CLIENT initial_lost "H19" "An unanswered initial packet is repeated"),
    case!(CLIENT response_lost "H19" "An unanswered response is repeated"),
    case!(CLIENT retry_interval "H2" "Repeats are about a second apart").needs(&["initial_lost"]),
    case!(CLIENT challenge_expires "H2" "After 15 s with no ack the client starts afresh")
        .needs(&["response_lost"])
        .slow(),
    case!(CLIENT challenge_replaced "H20" "A second challenge is answered too"),
    case!(CLIENT challenge_stamped_zero "H20" "A challenge stamped 0 is ignored"),
    case!(CLIENT first_numbers_zero "H21" "Packet numbers may start at 0"
        |t| log_in_with(&t, cookie_for(0, 0)).await),
    case!(CLIENT first_numbers_high "H21" "Only the low 14 bits of each first number count"
        |t| log_in_with(&t, cookie_for(0xf123, 0xe456)).await),
    case!(CLIENT first_numbers_from_ack "H21" "The ack's cookie counts, and not the challenge's"),
    case!(CLIENT first_bunch_number_zero "R1" "The first reliable number may wrap to 0"),
    case!(CLIENT session_id_adopted "H22" "Every datagram bears the challenge's session id"),
];

/// A peer that the client has sent its initial packet.
async fn asked(t: &Tester) -> Outcome<Peer> {
    let mut peer = t.peer()?;
    prepared(peer.await_initial().await)?;
    Ok(peer)
}

/// A peer that has the client's response, and has not acked it.
async fn answered(t: &Tester, cookie: Cookie) -> Outcome<Peer> {
    assume(t.profile().handshake().has_ack(), "the dialect has no ack")?;
    let mut peer = asked(t).await?;
    prepared(peer.challenge(t.ticket(cookie)).await)?;
    Ok(peer)
}

/// Fails unless a login gets as far as Login, with the numbers that follow from this cookie.
async fn log_in_with(t: &Tester, cookie: Cookie) -> Outcome {
    let mut peer = answered(t, cookie).await?;
    peer.accept(cookie)?;
    peer.exchange_hello().await?;
    peer.log_in().await
}

async fn challenge_echoed(t: Tester) -> Outcome {
    // A client that keeps a 64-bit timestamp in 32 bits loses the fraction.
    let timestamp = Timestamp::new(2_592_000.123_456, t.profile());
    let ticket = Ticket { secret_id: true, timestamp, cookie: Cookie([0xa5; 20]) };
    asked(&t).await?.challenge(ticket).await.map(drop)
}

async fn silent_until_ack(t: Tester) -> Outcome {
    let mut peer = answered(&t, cookie_for(1100, 2200)).await?;
    peer.forbid("no data before the ack", |peer| !peer.packets.is_empty()).await
}

async fn challenge_late(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    peer.synchronize().await?;
    peer.send_step(Step::Challenge(t.ticket(cookie_for(5000, 6000))))?;
    peer.pause().await;
    peer.log_in().await
}

async fn ack_repeated(t: Tester) -> Outcome {
    assume(t.profile().handshake().has_ack(), "the dialect has no ack")?;
    let mut peer = t.after_hello().await?;
    peer.synchronize().await?;
    peer.send_step(Step::Ack(Ticket::accepted(peer.cookie, t.profile())))?;
    peer.pause().await;
    peer.log_in().await
}

async fn initial_lost(t: Tester) -> Outcome {
    let mut peer = asked(&t).await?;
    peer.await_handshake(t.patience() * 2, "the initial packet again", is_initial).await.map(drop)
}

async fn response_lost(t: Tester) -> Outcome {
    let mut peer = asked(&t).await?;
    // In the era with no ack, any data of ours would tell the client that its response has come.
    peer.is_mute = true;
    prepared(peer.challenge(t.ticket(cookie_for(1100, 2200))).await)?;
    // Starting afresh recovers from the loss as well.
    peer.await_handshake(t.patience() * 2, "the response again", |_| true).await.map(drop)
}

async fn retry_interval(t: Tester) -> Outcome {
    let mut peer = asked(&t).await?;
    let start = t.now();
    prepared(peer.await_handshake(t.patience() * 2, "the initial packet again", is_initial).await)?;
    let seconds = (t.now() - start).as_secs_f64();
    require((0.4..2.5).contains(&seconds), "about 1 s", format_args!("{seconds:.2} s"))
}

async fn challenge_expires(t: Tester) -> Outcome {
    let mut peer = answered(&t, cookie_for(1100, 2200)).await?;
    let limit = Duration::from_secs(16) + t.patience();
    peer.await_handshake(limit, "a new initial packet", is_initial).await.map(drop)
}

async fn challenge_replaced(t: Tester) -> Outcome {
    let mut peer = answered(&t, cookie_for(1100, 2200)).await?;
    peer.challenge(t.ticket(cookie_for(5000, 6000))).await.map(drop)
}

async fn challenge_stamped_zero(t: Tester) -> Outcome {
    assume(t.profile().handshake().has_ack(), "the dialect's clients take any challenge")?;
    let mut peer = asked(&t).await?;
    let cookie = cookie_for(1100, 2200);
    peer.send_step(Step::Challenge(Ticket { cookie, ..Ticket::blank(t.profile()) }))?;
    // Up to 5.0, a response stamped 0 reads as an initial packet, so the cookie gives it away.
    let has_echoed = |peer: &Peer| {
        let mut tickets = peer.handshakes.iter().filter_map(|packet| packet.step.ticket());
        tickets.any(|ticket| ticket.cookie == cookie) || peer.handshakes.iter().any(is_response)
    };
    peer.forbid("no response to a challenge stamped 0", has_echoed).await
}

async fn first_numbers_from_ack(t: Tester) -> Outcome {
    let mut peer = answered(&t, cookie_for(1100, 2200)).await?;
    peer.accept(cookie_for(9000, 12_000))?;
    peer.exchange_hello().await?;
    peer.log_in().await
}

async fn first_bunch_number_zero(t: Tester) -> Outcome {
    let last = (1_u32 << t.profile().reliable_bits()) - 1;
    assume(last < 8192, "no packet number leads to it")?;
    log_in_with(&t, cookie_for(last as u16, last as u16)).await
}

async fn session_id_adopted(t: Tester) -> Outcome {
    assume(t.profile().handshake().has_ids(), "the dialect has no ids")?;
    let mut peer = asked(&t).await?;
    peer.ids = peer.ids.map(|ids| Ids::wrapping(2, ids.client()));
    let cookie = cookie_for(1100, 2200);
    let response = peer.challenge(t.ticket(cookie)).await?;
    peer.accept(cookie)?;
    let expected = "session id 2, and the client's own id";
    require(response.ids == peer.ids, expected, "others in the response")?;
    peer.exchange_hello().await?;
    require(peer.packets.iter().all(|packet| packet.ids == peer.ids), expected, "others in data")
}
