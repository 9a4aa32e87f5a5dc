//! Packet numbers and acks, which are alike for both sides.
//!
//! Most cases here and for channels send the *prompt*, Login to a server or Challenge to a client,
//! in some odd way. Whether the *reply* comes, Welcome or Login, shows whether it was delivered.

use std::time::Duration;

use uewire_proto::codec::packet::{FrameTime, InlineAck, Packet, PacketInfo, Record};
use uewire_proto::codec::profile::PacketFormat;
use uewire_proto::codec::{Ids, PacketSeq, Side};

use crate::conformance::case::{Case, case};
use crate::conformance::peer::Peer;
use crate::conformance::stages::until_wrap;
use crate::conformance::tester::{Obstacle, Outcome, Tester, assume, prepared, require};

pub(super) const CASES: &[Case] = &[
    case!(BOTH packet_acked "L13" "A packet with a bunch is acked, with no more traffic"),
    case!(BOTH burst_acked "L13" "Each packet of a burst is acked"),
    case!(BOTH gap_not_acked "L13" "Packets that never came are not acked"),
    case!(BOTH history_reaches_back "L5" "The history covers 40 packets whose acks were not seen")
        .needs(&["burst_acked"]),
    case!(BOTH inline_ack_twice "L4" "Each inline ack is sent twice").needs(&["packet_acked"]),
    case!(BOTH packet_number_reused "L1" "A packet with the last one's number is dropped"),
    case!(BOTH packet_overtaken "L1" "A packet older than one that was acked is dropped"),
    case!(BOTH packet_gap "L1" "A gap in the packet numbers is only loss"),
    case!(BOTH packet_number_wraps "L1" "Packet 0 follows packet 16,383").needs(&["packet_gap"]),
    case!(BOTH ack_of_unsent_packet "L2" "A packet that acks the future is dropped"),
    case!(BOTH ack_settles "L3" "What has been acked is not retransmitted without end"),
    case!(BOTH ack_number_wraps "L3" "A loss is noticed after the endpoint's own numbers wrap")
        .needs(&["reply_lost"]),
    case!(BOTH history_of_eight_words "L12" "The longest ack history is read"),
    case!(BOTH frame_time "L12" "The frame time in a header is read by its direction"),
    case!(BOTH wrong_client_id "H11" "A packet with another client id is dropped"
        |t| expect_drop_of_ids(&t, 0, 1).await),
    case!(BOTH wrong_session_id "H11" "A packet with another session id is dropped"
        |t| expect_drop_of_ids(&t, 1, 0).await),
    case!(BOTH keep_alive "L14" "An idle endpoint sends keep-alives"),
];

/// Sends the prompt in a packet that `corrupt` makes one to drop, and then as it should be.
async fn expect_drop(
    peer: &mut Peer,
    what: &str,
    corrupt: impl FnOnce(&mut Packet<'_>),
) -> Outcome {
    let prompt = [peer.bunch(peer.tester.prompt())?];
    let mut packet = peer.packet(&prompt);
    corrupt(&mut packet);
    peer.send_packet(packet)?;
    peer.forbid_reply(&format!("for {what}")).await?;
    peer.send(&prompt)?;
    peer.expect_reply().await
}

fn assume_history(t: &Tester) -> Outcome {
    assume(!t.profile().packet().has_inline_acks(), "the dialect has no ack history")
}

/// Sends packets that must each be acked, with nothing between or after them.
fn burst(peer: &mut Peer, count: usize) -> Outcome<Vec<PacketSeq>> {
    peer.is_mute = true;
    (0..count).map(|_| peer.send_probe()).collect()
}

async fn packet_acked(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    peer.is_mute = true;
    let prompt = peer.bunch(t.prompt())?;
    let seq = peer.send_once(&[prompt])?;
    let expected = format!("an ack of packet {seq}");
    peer.expect(&expected, |peer| peer.link.is_acked(seq) || peer.link.has_ended()).await
}

async fn burst_acked(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    peer.synchronize().await?;
    // The network loses other packets in each burst, and a faulty endpoint omits the same ones.
    let mut unacked: Vec<usize> = (0..8).collect();
    for _ in 0..5 {
        let sent = burst(&mut peer, 8)?;
        let is_acked = |peer: &Peer, place: &usize| peer.link.is_acked(sent[*place]);
        peer.wait(t.quiet(), |peer| unacked.iter().all(|place| is_acked(peer, place))).await;
        unacked.retain(|place| !is_acked(&peer, place));
    }
    let Some(place) = unacked.first() else { return Ok(()) };
    peer.missed(&format!("an ack of packet {} of 8, in one of five bursts", place + 1))
}

async fn gap_not_acked(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let missing = [peer.skip_packet(), peer.skip_packet(), peer.skip_packet()];
    peer.synchronize().await?;
    let acked = missing.into_iter().find(|&seq| peer.link.is_acked(seq));
    let got = format!("an ack of packet {}", acked.unwrap_or_default());
    require(acked.is_none(), "no ack of a packet that never came", got)
}

async fn history_reaches_back(t: Tester) -> Outcome {
    assume_history(&t)?;
    let mut peer = t.after_hello().await?;
    let sent = burst(&mut peer, 40)?;
    prepared(peer.expect("an ack", |peer| peer.link.is_acked(sent[39])).await)?;
    let feedback = peer.packets.last().and_then(|packet| packet.header.feedback);
    let bits = feedback.map_or(0, |feedback| 32 * feedback.history.words().len());
    require(bits >= 40, "a history of 40 packets or more", format_args!("one of {bits}"))
}

async fn inline_ack_twice(t: Tester) -> Outcome {
    assume(t.profile().packet().has_inline_acks(), "the dialect has no inline acks")?;
    let mut peer = t.after_hello().await?;
    let sent = [peer.synchronize().await?, peer.synchronize().await?];
    peer.synchronize().await?;
    let is_acked_twice = |peer: &Peer| sent.iter().any(|&seq| peer.link.ack_count(seq) >= 2);
    peer.expect(&format!("two acks of packet {} or {}", sent[0], sent[1]), is_acked_twice).await
}

async fn packet_number_reused(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    // No keep-alive may come between, since the number would then be old and not the last.
    peer.is_mute = true;
    let last = peer.synchronize().await?;
    peer.is_mute = false;
    expect_drop(&mut peer, "a packet number that was used", |packet| packet.header.seq = last).await
}

async fn packet_overtaken(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let late = peer.skip_packet();
    peer.synchronize().await?;
    expect_drop(&mut peer, "a packet that was overtaken", |packet| packet.header.seq = late).await
}

async fn packet_gap(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    peer.link.next_packet = peer.link.next_packet.offset(100);
    peer.log_in().await
}

async fn packet_number_wraps(t: Tester) -> Outcome {
    let mut peer = t.after_hello_near_wrap(t.subject.peer(), 2000).await?;
    // Each gap is well within an ack history, as on a bad network.
    while until_wrap(peer.link.next_packet) > 4 {
        let gap = (until_wrap(peer.link.next_packet) - 5).min(100);
        peer.link.next_packet = peer.link.next_packet.offset(gap);
        peer.send_once(&[])?;
        peer.idle(Duration::from_millis(5)).await;
    }
    for _ in 0..8 {
        peer.send_once(&[])?;
    }
    peer.log_in().await
}

async fn ack_of_unsent_packet(t: Tester) -> Outcome {
    assume_history(&t)?;
    let corrupt = |packet: &mut Packet<'_>| {
        packet
            .header
            .feedback
            .iter_mut()
            .for_each(|feedback| feedback.acked = feedback.acked.offset(2000));
    };
    expect_drop(&mut t.after_hello().await?, "a packet that acks one not yet sent", corrupt).await
}

async fn ack_settles(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    peer.synchronize().await?;
    peer.pause().await;
    // One retransmission may have crossed our ack.
    let limit = peer.link.duplicates + 2;
    let goes_on = peer.wait(Duration::from_secs(2), |peer| peer.link.duplicates >= limit).await;
    require(!goes_on, "an end to retransmissions after the ack", "more of them")
}

async fn ack_number_wraps(t: Tester) -> Outcome {
    assume(t.profile().handshake().has_ack(), "the dialect always starts far from the wrap")?;
    let mut peer = t.after_hello_near_wrap(t.subject, 500).await?;
    let is_reachable = |peer: &Peer| until_wrap(peer.link.newest) <= 500;
    let is_near = is_reachable(&peer) || peer.link.newest.get() < 8;
    Obstacle::Setup.unless(is_near, "no cookie led near the wrap")?;
    for _ in 0..1200 {
        if is_reachable(&peer) {
            peer.send_probe()?;
            peer.idle(Duration::from_millis(4)).await;
        }
    }
    Obstacle::Setup.unless(!is_reachable(&peer), "the endpoint sends too slowly to wrap")?;
    peer.lose = 1;
    peer.log_in().await
}

async fn history_of_eight_words(t: Tester) -> Outcome {
    assume_history(&t)?;
    let mut peer = t.after_hello().await?;
    peer.link.history_words = 8;
    peer.log_in().await
}

async fn frame_time(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let frame_time = match t.subject {
        Side::Server => FrameTime::Requested,
        Side::Client => FrameTime::Millis(33),
    };
    let prompt = peer.bunch(t.prompt())?;
    let mut packet = peer.packet(&[prompt]);
    match &mut packet.header.feedback {
        Some(feedback) if t.profile().packet() == PacketFormat::P2 => {
            feedback.info = PacketInfo::Rate { frame_time, incoming_kibps: 200 };
        }
        Some(feedback) => feedback.info = PacketInfo::Clock { jitter_clock: 777, frame_time },
        None => {
            let mut ack = InlineAck::new(peer.link.newest);
            ack.frame_time = frame_time;
            ack.incoming_kibps = 200;
            let records = packet.records.to_mut();
            records.insert(records.len() - 1, Record::Ack(ack));
        }
    }
    peer.send_packet(packet.clone())?;
    // An ordinary retransmission would lack the frame time.
    if !peer.wait(peer.retransmit_time(), |peer| peer.link.is_acked(packet.header.seq)).await {
        packet.header.seq = peer.skip_packet();
        peer.send_packet(packet)?;
    }
    peer.expect_reply().await
}

async fn expect_drop_of_ids(t: &Tester, session: u8, client: u8) -> Outcome {
    assume(t.profile().handshake().has_ids(), "the dialect has no ids")?;
    let corrupt = |packet: &mut Packet<'_>| {
        packet.ids =
            packet.ids.map(|ids| Ids::wrapping(ids.session() + session, ids.client() + client));
    };
    expect_drop(&mut t.after_hello().await?, "a packet with another id", corrupt).await
}

async fn keep_alive(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    peer.pause().await;
    // With nothing to ack, whatever comes now is sent on a timer.
    peer.is_mute = true;
    let enough = peer.packets.len() + 3;
    let expected = "three packets from an idle endpoint";
    peer.expect(expected, |peer| peer.packets.len() >= enough).await
}
