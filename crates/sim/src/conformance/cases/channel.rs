//! Reliable bunches: loss, duplicates, gaps, fragments, and the rules for channels.

use uewire_proto::codec::bits::{self, BitBuf};
use uewire_proto::codec::bunch::{Bunch, ChannelIndex, ChannelKind, Partial};
use uewire_proto::codec::message::{Message, MessageKind};
use uewire_proto::codec::{ChannelSeq, Side};

use crate::conformance::case::{Case, case};
use crate::conformance::peer::Peer;
use crate::conformance::tester::{Outcome, Tester, assume, fail, prepared, require};

pub(super) const CASES: &[Case] = &[
    case!(SERVER challenge_lost "R4" "A lost Challenge is retransmitted"),
    case!(CLIENT hello_lost "R12" "A lost Hello is retransmitted, though the server is silent"),
    case!(BOTH reply_lost "R4" "A lost Welcome or Login is retransmitted"
        |t| lose_reply(&t, 1).await),
    case!(BOTH reply_lost_again "R4" "A lost retransmission is retransmitted too"
        |t| lose_reply(&t, 2).await),
    case!(CLIENT join_lost "R4" "A lost Netspeed or Join is retransmitted").needs(&["join"]),
    case!(SERVER hello_duplicate "R2" "A retransmitted Hello is acked, and delivered once"),
    case!(BOTH bunch_duplicate "R2" "A retransmitted bunch is acked, and delivered once"
        |t| expect_one_delivery(&mut t.after_hello().await?, t.prompt(), t.reply()).await),
    case!(BOTH bunch_number_reused "R2" "A bunch with an old number is dropped"),
    case!(BOTH bunch_ahead_of_gap "R2" "A bunch ahead of a gap is not delivered"),
    case!(BOTH bunch_empty "S17" "An empty control bunch only takes its number"),
    case!(BOTH gap_filled "R2" "Bunches that were held are delivered when the gap is filled")
        .needs(&["bunch_empty"]),
    case!(BOTH bunch_number_wraps "R1" "Reliable numbers wrap to 0")
        .needs(&["bunch_empty", "bunches_in_one_packet"]),
    case!(BOTH bunches_in_one_packet "L12" "Every bunch of a packet is read")
        .needs(&["bunch_empty"]),
    case!(BOTH messages_in_one_bunch "S15" "Every message of a bunch is read")
        .needs(&["other_message"]),
    case!(BOTH fragments "R8" "Fragments in several packets are reassembled"),
    case!(BOTH fragments_in_one_packet "R8" "Fragments in one packet are reassembled")
        .needs(&["bunches_in_one_packet"]),
    case!(BOTH fragments_reordered "R2" "Fragments that come in reverse are reassembled in order")
        .needs(&["fragments"]),
    case!(BOTH fragment_duplicate "R2" "A retransmitted fragment is appended once")
        .needs(&["fragments"]),
    case!(BOTH fragments_unfinished "R8" "Nothing is delivered before the last fragment"
        |t| forbid_delivery_of(&t, Partial::new(true, false), "before the last fragment").await),
    case!(BOTH fragment_without_start "R8" "A last fragment with no first is not delivered"),
    case!(SERVER fragments_over_limit "R13" "A bunch of over 65,536 bytes is not delivered"),
    case!(BOTH channels_count_apart "R1" "A bunch on another channel takes no number of channel 0"),
    case!(BOTH message_on_other_channel "R10" "Only channel 0 carries control messages"),
    case!(BOTH unreliable_on_closed_channel "R9" "A skipped bunch leaves its packet unacked"),
    case!(BOTH channel_changes_kind "R17" "Another kind on channel 0 ends the connection"),
    case!(BOTH channel_index_too_large "R17" "An index over the limit ends the connection"),
    case!(SERVER client_opens_actor "R17" "A client that opens an actor channel is cut off"),
    case!(SERVER channel_before_hello "R17" "A bunch on another channel before Hello is fatal"),
];

/// An index that no game uses so early.
const UNUSED: ChannelIndex = ChannelIndex(77);

/// Our first reliable bunch on a channel other than the control channel.
fn first_bunch(peer: &Peer, channel: ChannelIndex, kind: ChannelKind<'static>) -> Bunch<'static> {
    let profile = peer.tester.profile();
    let first_packet = peer.cookie.first_seq(peer.tester.subject.peer(), profile);
    let number = ChannelSeq::first(first_packet, profile);
    let mut bunch = Bunch::reliable(channel, kind, number, BitBuf::new());
    bunch.open = channel != ChannelIndex::VOICE;
    bunch
}

/// The prompt in three fragments.
fn split_prompt(peer: &mut Peer) -> Outcome<Vec<Bunch<'static>>> {
    let payload = peer.payload(peer.tester.prompt())?;
    Ok(peer.fragments(&payload, 8 * payload.len().div_ceil(24)))
}

fn send_each(peer: &mut Peer, bunches: impl IntoIterator<Item = Bunch<'static>>) -> Outcome {
    bunches.into_iter().try_for_each(|bunch| peer.send(&[bunch]))
}

/// Fails unless a bunch that we have treated as lost this often still arrives.
async fn expect_retransmission(peer: &mut Peer, losses: u32, kind: MessageKind) -> Outcome {
    let is_over = |peer: &Peer| peer.has(kind) || peer.link.has_ended() || peer.is_unreadable;
    peer.wait(peer.tester.loading_time(), |peer| peer.lose < losses || is_over(peer)).await;
    if peer.lose == losses {
        prepared(peer.expect_message(kind).await)?;
        return fail(format_args!("{kind} in a reliable bunch"), "an unreliable one");
    }
    let limit = peer.tester.patience() * (losses + 1) + peer.tester.delays().join * 2;
    if !peer.wait(limit, is_over).await {
        return peer.missed(&format!("{kind} again after its loss"));
    }
    peer.expect_message(kind).await
}

/// Sends a bunch in two packets, and fails unless it draws one answer and the connection goes on.
async fn expect_one_delivery(peer: &mut Peer, message: Message, answer: MessageKind) -> Outcome {
    let bunch = [peer.bunch(message)?];
    peer.send(&bunch)?;
    prepared(peer.expect_message(answer).await)?;
    peer.send(&bunch)?;
    peer.expect_acks("an ack of the duplicate, on a connection that goes on").await?;
    let is_disturbed = |peer: &Peer| peer.link.count(answer) > 1 || peer.link.has_ended();
    peer.forbid("no reaction to a duplicate", is_disturbed).await
}

async fn challenge_lost(t: Tester) -> Outcome {
    let mut peer = t.connected().await?;
    peer.lose = 1;
    peer.send_message(Message::Hello(t.hello()))?;
    expect_retransmission(&mut peer, 1, MessageKind::Challenge).await
}

async fn hello_lost(t: Tester) -> Outcome {
    let mut peer = t.peer()?;
    peer.lose = 1;
    prepared(peer.connect().await)?;
    expect_retransmission(&mut peer, 1, MessageKind::Hello).await
}

async fn lose_reply(t: &Tester, losses: u32) -> Outcome {
    let mut peer = t.after_hello().await?;
    peer.synchronize().await?;
    peer.lose = losses;
    peer.send_message(t.prompt())?;
    expect_retransmission(&mut peer, losses, t.reply()).await
}

async fn join_lost(t: Tester) -> Outcome {
    let mut peer = t.logged_in().await?;
    peer.lose = 1;
    peer.send_message(t.welcome())?;
    expect_retransmission(&mut peer, 1, MessageKind::Join).await
}

async fn hello_duplicate(t: Tester) -> Outcome {
    let mut peer = t.connected().await?;
    expect_one_delivery(&mut peer, Message::Hello(t.hello()), MessageKind::Challenge).await
}

async fn bunch_number_reused(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let payload = peer.payload(t.prompt())?;
    let old = peer.link.old_bunch().with_payload(payload);
    peer.send(&[old])?;
    peer.forbid_reply("for a bunch with an old number").await
}

async fn bunch_ahead_of_gap(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let missing = peer.closing_bunch();
    peer.send_message(t.prompt())?;
    peer.forbid_reply("while an earlier bunch is missing").await?;
    // Our close could not be delivered across the gap, so it fills it.
    peer.send_once(&[missing]).map(drop)
}

async fn bunch_empty(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let empty = peer.link.control_bunch(BitBuf::new());
    peer.send(&[empty])?;
    peer.log_in().await
}

async fn gap_filled(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let [missing, held] = [(); 2].map(|()| peer.link.control_bunch(BitBuf::new()));
    let prompt = peer.bunch(t.prompt())?;
    send_each(&mut peer, [prompt, held])?;
    peer.pause().await;
    peer.send(&[missing])?;
    peer.expect_reply().await
}

async fn bunch_number_wraps(t: Tester) -> Outcome {
    assume(t.profile().reliable_bits() <= 12, "the wrap is too far away")?;
    let mut peer = t.after_hello().await?;
    let before_wrap = (1 << t.profile().reliable_bits()) - usize::from(peer.link.next_bunch.get());
    let fillers: Vec<Bunch<'static>> =
        (0..=before_wrap).map(|_| peer.link.control_bunch(BitBuf::new())).collect();
    // So few wait for their acks at a time that no reliable buffer overflows.
    for window in fillers.chunks(64) {
        window.chunks(16).try_for_each(|bunches| peer.send(bunches))?;
        prepared(peer.expect_acks("acks of empty bunches").await)?;
    }
    peer.log_in().await
}

async fn bunches_in_one_packet(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let bunches = [peer.link.control_bunch(BitBuf::new()), peer.bunch(t.prompt())?];
    peer.send(&bunches)?;
    peer.expect_reply().await
}

async fn messages_in_one_bunch(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let mut payload = peer.payload(t.other_message())?;
    bits::append(&mut payload, (&peer.payload(t.prompt())?).into());
    let bunch = peer.link.control_bunch(payload);
    peer.send(&[bunch])?;
    peer.expect_reply().await
}

async fn fragments(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let fragments = split_prompt(&mut peer)?;
    send_each(&mut peer, fragments)?;
    peer.expect_reply().await
}

async fn fragments_in_one_packet(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let fragments = split_prompt(&mut peer)?;
    peer.send(&fragments)?;
    peer.expect_reply().await
}

async fn fragments_reordered(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let fragments = split_prompt(&mut peer)?;
    send_each(&mut peer, fragments.into_iter().rev())?;
    peer.expect_reply().await
}

async fn fragment_duplicate(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let mut fragments = split_prompt(&mut peer)?;
    fragments.insert(1, fragments[1].clone());
    send_each(&mut peer, fragments)?;
    peer.expect_reply().await
}

/// Sends the whole prompt, marked as a fragment, and fails if it is answered.
async fn forbid_delivery_of(t: &Tester, partial: Partial, reason: &str) -> Outcome {
    let mut peer = t.after_hello().await?;
    let mut bunch = peer.bunch(t.prompt())?;
    bunch.partial = Some(partial);
    peer.send(&[bunch])?;
    peer.forbid_reply(reason).await
}

async fn fragment_without_start(t: Tester) -> Outcome {
    forbid_delivery_of(&t, Partial::new(false, true), "for a fragment with no first one").await
}

async fn fragments_over_limit(t: Tester) -> Outcome {
    assume(t.profile().net_version() >= 13, "the dialect has no such limit")?;
    let mut peer = t.after_hello().await?;
    let mut login = t.login_with(&format!("?Pad={}", "x".repeat(40_000)));
    if let Message::Login(login) = &mut login {
        login.response = "0".repeat(30_000).as_str().into();
    }
    let payload = peer.payload(login)?;
    for window in peer.fragments(&payload, peer.room()).chunks(16) {
        send_each(&mut peer, window.iter().cloned())?;
        if peer.expect_acks("acks").await.is_err() {
            break;
        }
    }
    peer.forbid_reply("for a bunch over the limit").await
}

async fn channels_count_apart(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let first = first_bunch(&peer, ChannelIndex::VOICE, ChannelKind::Voice);
    let mut second = first.clone();
    second.reliable = first.reliable.map(|number| number.offset(1));
    send_each(&mut peer, [first, second])?;
    peer.pause().await;
    let is_taken = peer.is_all_acked() && !peer.link.has_ended();
    assume(is_taken && peer.expect_alive().await.is_ok(), "the endpoint has no voice channel")?;
    peer.log_in().await
}

async fn message_on_other_channel(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let payload = peer.payload(t.prompt())?;
    // One of the two numbers is the one that is due on channel 0.
    let first = first_bunch(&peer, ChannelIndex::VOICE, ChannelKind::Voice);
    let mut second = first.with_payload(payload.clone());
    second.reliable = first.reliable.map(|number| number.offset(1));
    let first = if t.subject == Side::Client { first.with_payload(payload) } else { first };
    send_each(&mut peer, [first, second])?;
    peer.forbid_reply("for a bunch on the voice channel").await
}

async fn unreliable_on_closed_channel(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let seq = peer.send_once(&[Bunch::new(UNUSED, BitBuf::from_slice(&[0]))])?;
    peer.synchronize().await?;
    require(!peer.link.is_acked(seq), format_args!("no ack of packet {seq}"), "an ack")
}

async fn channel_changes_kind(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let mut bunch = peer.link.control_bunch(BitBuf::new());
    bunch.kind = Some(ChannelKind::Actor);
    peer.send(&[bunch])?;
    peer.expect_end("an end to the connection after an actor bunch on channel 0").await
}

async fn channel_index_too_large(t: Tester) -> Outcome {
    assume(t.profile().has_packed_channel_index(), "the dialect cannot carry such an index")?;
    let mut peer = t.after_hello().await?;
    peer.send(&[first_bunch(&peer, ChannelIndex(1_000_000), ChannelKind::Actor)])?;
    peer.expect_end("an end to the connection after a bunch on channel 1,000,000").await
}

async fn client_opens_actor(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    peer.send(&[first_bunch(&peer, UNUSED, ChannelKind::Actor)])?;
    peer.expect_end("an end to the connection after the client opened an actor channel").await
}

async fn channel_before_hello(t: Tester) -> Outcome {
    let mut peer = t.connected().await?;
    peer.send(&[first_bunch(&peer, UNUSED, ChannelKind::Actor)])?;
    peer.pause().await;
    peer.send_message(Message::Hello(t.hello()))?;
    let expected = "no Challenge after a bunch on another channel";
    peer.forbid(expected, |peer| peer.has(MessageKind::Challenge)).await
}
