//! How a connection ends, and that it does not end without a cause.

use std::time::Duration;

use uewire_proto::codec::Datagram;
use uewire_proto::codec::bits::BitBuf;

use crate::conformance::case::{Case, case};
use crate::conformance::peer::Peer;
use crate::conformance::tester::{Outcome, Tester, prepared, require};

pub(super) const CASES: &[Case] = &[
    case!(BOTH close "E9" "A close ends the connection"),
    case!(BOTH bunch_after_close "E9" "Nothing is delivered after a close"),
    case!(SERVER close_spares_others "E10" "One client's close leaves another's connection alone"),
    case!(SERVER idle_connection "E10" "A player who only sends keep-alives stays for 63 s").slow(),
    case!(SERVER pause "E5" "A player who is silent for 45 s is still there").slow(),
    case!(SERVER timeout "E5" "A player who is silent for 63 s is gone").slow(),
    case!(CLIENT bunch_cut_short "E7" "A packet that does not decode ends the connection"),
    case!(SERVER bunch_cut_short "E7" "A packet that does not decode ends the connection").alone(),
];

/// The engine's timeout, and a little more.
const LONG: Duration = Duration::from_secs(63);

async fn close(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let close = peer.closing_bunch();
    peer.send(&[close])?;
    peer.expect_end("silence or a close, after our close").await
}

async fn bunch_after_close(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let close = peer.closing_bunch();
    peer.send(&[close])?;
    peer.pause().await;
    peer.send_message(t.prompt())?;
    peer.forbid_reply("after a close").await
}

async fn close_spares_others(t: Tester) -> Outcome {
    let mut other = t.after_hello().await?;
    drop(t.after_hello().await?);
    other.pause().await;
    other.log_in().await
}

async fn idle_connection(t: Tester) -> Outcome {
    let mut peer = t.joined().await?;
    prepared(peer.expect_to_stay().await)?;
    let end = t.now() + LONG;
    while t.now() < end && !peer.link.has_ended() {
        peer.idle(Duration::from_secs(1)).await;
        let is_heard = t.now() - peer.heard_at < Duration::from_secs(60);
        require(is_heard, "a packet at least every 60 s", "silence")?;
    }
    peer.expect_to_stay().await
}

async fn pause(t: Tester) -> Outcome {
    let mut peer = t.joined().await?;
    prepared(peer.expect_to_stay().await)?;
    peer.is_mute = true;
    peer.idle(Duration::from_secs(45)).await;
    peer.is_mute = false;
    peer.expect_alive().await
}

async fn timeout(t: Tester) -> Outcome {
    let mut peer = t.joined().await?;
    peer.is_mute = true;
    peer.idle(LONG).await;
    let seq = peer.send_probe()?;
    let is_kept = |peer: &Peer| peer.link.is_acked(seq) && !peer.link.has_ended();
    peer.forbid("no connection after 63 s of silence", is_kept).await
}

async fn bunch_cut_short(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let bunch = peer.link.old_bunch().with_payload(BitBuf::from_slice(&[0xff; 100]));
    let packet = peer.packet(&[bunch]);
    // The last byte that is left is all ones, so both terminators are found.
    let bytes = peer.encode(Datagram::Packet(packet))?;
    peer.send_bytes(&bytes[..bytes.len() - 80]);
    peer.expect_end("an end to the connection after a bunch longer than its packet").await
}
