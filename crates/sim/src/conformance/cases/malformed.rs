//! Datagrams and messages that do not decode. The server must go on serving everyone else.

use std::time::Duration;

use uewire_proto::InsecureRng;
use uewire_proto::codec::Datagram;
use uewire_proto::codec::bits::BitBuf;
use uewire_proto::codec::bunch::Partial;
use uewire_proto::codec::handshake::{Step, Ticket, Timestamp};
use uewire_proto::codec::message::MessageKind;

use crate::conformance::case::{Case, case};
use crate::conformance::peer::Peer;
use crate::conformance::tester::{Outcome, Tester, prepared};

pub(super) const CASES: &[Case] = &[
    case!(SERVER amplification_by_short_initial "H28" "A short initial packet draws no larger reply")
        .alone(),
    case!(SERVER message_cut_short "S13" "A Login that is cut short ends the connection").alone(),
    case!(SERVER garbage_from_stranger "E11" "Empty, unterminated and random datagrams do no harm")
        .alone(),
    case!(SERVER garbage_handshakes "E11" "Cut and corrupted handshake packets do no harm").alone(),
    case!(SERVER garbage_on_connection "E11" "Garbage on a connection harms no other").alone(),
    case!(SERVER garbage_packets "E11" "Cut and corrupted packets harm no other connection").alone(),
    case!(SERVER garbage_strings "E11" "Huge string lengths harm no other connection").alone(),
    case!(SERVER garbage_fragments "E11" "Fragments that fit nothing harm no other connection")
        .alone(),
    STILL_SERVING,
];

/// It also runs between the others, to notice a server that has stopped.
pub(in crate::conformance) const STILL_SERVING: Case =
    case!(SERVER still_serving "E11" "After all other cases the server still answers").alone();

/// A pause that keeps a batch of datagrams from filling the server's socket.
const BATCH_GAP: Duration = Duration::from_millis(10);

/// Fails unless a connection from before the garbage is alive, and a new client is served.
async fn expect_unharmed(t: &Tester, mut bystander: Peer) -> Outcome {
    bystander.idle(BATCH_GAP * 5).await;
    t.peer()?.connect().await?;
    bystander.expect_alive().await
}

/// A connection that is known to ack, so that its silence later means something.
async fn bystander(t: &Tester) -> Outcome<Peer> {
    let mut peer = t.after_hello().await?;
    prepared(peer.expect_alive().await)?;
    Ok(peer)
}

async fn send_all(peer: &mut Peer, datagrams: &[Vec<u8>]) {
    for batch in datagrams.chunks(16) {
        batch.iter().for_each(|bytes| peer.send_bytes(bytes));
        peer.idle(BATCH_GAP).await;
    }
}

fn garbage() -> Vec<Vec<u8>> {
    let mut rng = InsecureRng::new(1);
    let mut random = |len: usize| {
        let mut bytes = vec![0; len];
        rng.fill(&mut bytes);
        bytes
    };
    let mut datagrams =
        vec![vec![], vec![0], vec![1], vec![0; 30], vec![0xff; 30], vec![0xff; 1400]];
    datagrams.extend((1..40).chain([512, 1024, 1400]).map(&mut random));
    datagrams
}

/// The datagram cut to each length, and with each of its first bytes inverted.
fn damaged(bytes: &[u8]) -> Vec<Vec<u8>> {
    let cuts = (1..bytes.len().min(64)).map(|len| bytes[..len].to_vec());
    let inverted = (0..bytes.len().min(32)).map(|place| {
        let mut copy = bytes.to_vec();
        copy[place] ^= 0xff;
        copy
    });
    cuts.chain(inverted).collect()
}

async fn amplification_by_short_initial(t: Tester) -> Outcome {
    let mut peer = t.peer()?;
    let initial = peer.encode(Datagram::Handshake(peer.initial()))?;
    for len in [1, 2, 6, 12, initial.len() / 2] {
        // A set top bit ends the datagram, as its terminator.
        let mut short = initial[..len].to_vec();
        short[len - 1] |= 0x80;
        peer.send_bytes(&short);
    }
    peer.idle(t.quiet()).await;
    Ok(())
}

async fn message_cut_short(t: Tester) -> Outcome {
    let mut peer = t.after_hello().await?;
    let mut payload = peer.payload(t.login())?;
    // This ends inside the URL, after the id, the response and the URL's length.
    payload.truncate(8 * 12);
    let bunch = peer.link.control_bunch(payload);
    peer.send(&[bunch])?;
    peer.expect_end("an end to the connection after a Login that is cut short").await
}

async fn garbage_from_stranger(t: Tester) -> Outcome {
    let bystander = bystander(&t).await?;
    send_all(&mut t.peer()?, &garbage()).await;
    expect_unharmed(&t, bystander).await
}

async fn garbage_handshakes(t: Tester) -> Outcome {
    let bystander = bystander(&t).await?;
    let mut peer = t.peer()?;
    let ticket = prepared(peer.get_ticket().await)?;
    // With this timestamp no damaged copy is a valid response by chance.
    let ticket = Ticket { timestamp: Timestamp::new(f64::NAN, t.profile()), ..ticket };
    for packet in [peer.initial(), peer.handshake(Step::Response(ticket))] {
        let bytes = peer.encode(Datagram::Handshake(packet))?;
        peer.send_bytes(&bytes);
        send_all(&mut peer, &damaged(&bytes)).await;
    }
    expect_unharmed(&t, bystander).await
}

async fn garbage_on_connection(t: Tester) -> Outcome {
    let bystander = bystander(&t).await?;
    let mut peer = t.after_hello().await?;
    send_all(&mut peer, &garbage()).await;
    expect_unharmed(&t, bystander).await
}

async fn garbage_packets(t: Tester) -> Outcome {
    let bystander = bystander(&t).await?;
    let mut peer = t.after_hello().await?;
    let login = peer.bunch(t.login())?;
    let packet = peer.packet(&[login]);
    let mut datagrams = damaged(&peer.encode(Datagram::Packet(packet))?);
    // A server may close at the first, so that is one whose header is whole and whose bunch is not.
    datagrams.sort_by_key(|bytes| bytes.len().abs_diff(24));
    send_all(&mut peer, &datagrams).await;
    expect_unharmed(&t, bystander).await
}

async fn garbage_strings(t: Tester) -> Outcome {
    let bystander = bystander(&t).await?;
    for len in [i32::MAX, i32::MIN] {
        let mut peer = t.after_hello().await?;
        let login = [&[MessageKind::Login.id()][..], &len.to_le_bytes(), b"x"].concat();
        let bunch = peer.link.control_bunch(BitBuf::from_vec(login));
        peer.send(&[bunch])?;
        peer.idle(BATCH_GAP * 5).await;
    }
    expect_unharmed(&t, bystander).await
}

async fn garbage_fragments(t: Tester) -> Outcome {
    let bystander = bystander(&t).await?;
    // A middle fragment with no first, and a first that is not whole bytes and is begun again.
    for is_first in [false, true] {
        let mut peer = t.after_hello().await?;
        for _ in 0..2 {
            let mut bunch = peer.link.control_bunch(BitBuf::repeat(true, 13));
            bunch.partial = Some(Partial::new(is_first, false));
            peer.send_once(&[bunch])?;
        }
        peer.idle(BATCH_GAP * 5).await;
    }
    expect_unharmed(&t, bystander).await
}

async fn still_serving(t: Tester) -> Outcome {
    // A server that works in frames has yet to act on the last datagrams of the case before.
    let mut peer = t.peer()?;
    peer.idle(BATCH_GAP * 6).await;
    peer.get_ticket().await.map(drop)
}
