//! The handshake by which a connection follows its client to another address.

use std::time::Duration;

use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::handshake::{Handshake, Step, Ticket};

use crate::conformance::case::{Case, case};
use crate::conformance::peer::Peer;
use crate::conformance::stages::{cookie_for, is_ack, is_initial};
use crate::conformance::tester::{Outcome, Tester, assume, require};

pub(super) const CASES: &[Case] = &[
    case!(SERVER restart_requested "H13" "Data from an unknown address draws a restart request"),
    case!(SERVER restart_moves "H13" "A restart moves the connection, and its numbers carry on"),
    case!(SERVER restart_with_wrong_original "H29" "A guessed original cookie moves nothing"),
    case!(SERVER restart_with_invalid_cookie "H29" "A restart with an altered cookie moves nothing"
        |t| expect_no_move(&t, |ticket, _| ticket.cookie.0[10] ^= 1).await)
    .needs(&["cookie_altered"]),
    case!(CLIENT restart_too_early "H14" "A restart request right after the handshake is ignored"),
    case!(CLIENT restart_heeded "H14" "A restart request after 10 s draws a restart").slow(),
];

/// A peer in the middle of its login.
async fn mid_login(t: &Tester) -> Outcome<Peer> {
    assume(t.profile().handshake().has_restart(), "the dialect has no restart")?;
    t.after_hello().await
}

/// Asks for a cookie as a client does that restarts.
async fn get_restart_ticket(peer: &mut Peer) -> Outcome<Ticket> {
    let mut initial = peer.initial();
    initial.restart = true;
    peer.get_ticket_with(initial).await
}

/// Fails if a claim, which `corrupt` makes invalid, takes the connection from its owner.
async fn expect_no_move(t: &Tester, corrupt: fn(&mut Ticket, &mut Cookie)) -> Outcome {
    let mut owner = mid_login(t).await?;
    let mut attacker = t.peer()?.like(&owner);
    let Ok(mut ticket) = get_restart_ticket(&mut attacker).await else {
        return assume(false, "the server answers no restart");
    };
    let mut original = owner.cookie;
    corrupt(&mut ticket, &mut original);
    attacker.send_step(Step::RestartResponse { ticket, original })?;
    // An ack proves nothing, since a server may send it before it looks for the connection.
    attacker.forbid("no data for a false claim", |attacker| !attacker.packets.is_empty()).await?;
    owner.log_in().await
}

async fn restart_requested(t: Tester) -> Outcome {
    let mut peer = mid_login(&t).await?;
    let mut spare = t.peer()?;
    peer.swap_ports(&mut spare);
    peer.handshakes.clear();
    let is_asked =
        |peer: &Peer| peer.handshakes.iter().any(|packet| packet.step == Step::RestartRequest);
    let outcome = peer.expect("a restart request", is_asked).await;
    // The close must come from the address that the server knows.
    peer.swap_ports(&mut spare);
    outcome
}

async fn restart_moves(t: Tester) -> Outcome {
    let mut peer = mid_login(&t).await?;
    peer.swap_ports(&mut t.peer()?);
    // A client sends no data while it restarts.
    peer.is_mute = true;
    let ticket = get_restart_ticket(&mut peer).await?;
    let response = peer.handshake(Step::RestartResponse { ticket, original: peer.cookie });
    let ack = peer.ask(response, "an ack of the restart", is_ack).await?;
    let cookie = ack.step.ticket().unwrap_or(&ticket).cookie;
    require(cookie == peer.cookie, "an ack with the original cookie", cookie)?;
    peer.is_mute = false;
    peer.log_in().await
}

async fn restart_with_wrong_original(t: Tester) -> Outcome {
    // The first four bytes show in the packet numbers, so a guess would have those right.
    expect_no_move(&t, |_, original| original.0[19] ^= 1).await
}

async fn restart_too_early(t: Tester) -> Outcome {
    let mut peer = mid_login(&t).await?;
    peer.handshakes.clear();
    peer.send_step(Step::RestartRequest)?;
    peer.forbid("no restart so soon", |peer| peer.handshakes.iter().any(is_initial)).await
}

async fn restart_heeded(t: Tester) -> Outcome {
    let mut peer = mid_login(&t).await?;
    peer.idle(Duration::from_secs(11)).await;
    let is_there = !peer.link.has_ended() && peer.synchronize().await.is_ok();
    assume(is_there, "the client did not wait 11 s for Challenge")?;
    peer.send_step(Step::RestartRequest)?;
    let restarts = |packet: &Handshake<'_>| is_initial(packet) && packet.restart;
    peer.await_handshake(t.patience(), "an initial packet with the restart flag", restarts).await?;
    let ticket = t.ticket(cookie_for(5000, 6000));
    peer.send_step(Step::Challenge(ticket))?;
    let claim = Step::RestartResponse { ticket, original: peer.cookie };
    let expected = "a restart response with the original cookie";
    peer.await_handshake(t.patience(), expected, |packet| packet.step == claim).await?;
    peer.send_step(Step::Ack(Ticket::accepted(peer.cookie, t.profile())))?;
    peer.log_in().await
}
