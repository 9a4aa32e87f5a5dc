//! What an endpoint sends and takes once it has agreed on a key.

use uewire_proto::codec::Datagram;

use crate::conformance::case::{Case, case};
use crate::conformance::peer::Peer;
use crate::conformance::tester::{Obstacle, Outcome, Tester, assume, prepared, require};

pub(super) const CASES: &[Case] = &[
    case!(BOTH no_cleartext "X6" "After EncryptionAck the login is encrypted, retransmissions too"),
    case!(BOTH forged_packet "X7" "Under GCM a packet with a wrong tag is not delivered"),
    case!(BOTH cleartext_refused "X8" "A clear packet on an encrypted connection is not delivered"),
];

async fn encrypted(t: &Tester) -> Outcome<Peer> {
    assume(t.suite.cipher.is_some(), "the dialect is spoken in clear, since there is no key")?;
    let peer = t.after_hello().await?;
    Obstacle::Blocked
        .unless(peer.is_encrypting, "the endpoint goes on in clear, despite the key")?;
    Ok(peer)
}

async fn no_cleartext(t: Tester) -> Outcome {
    let mut peer = encrypted(&t).await?;
    peer.lose = 1;
    let log_in_and_join = async {
        peer.log_in().await?;
        peer.join().await
    };
    let joined = log_in_and_join.await;
    peer.pause().await;
    let is_leak = |word: &&String| {
        let messages = ["Challenge", "Login", "Welcome", "Netspeed", "Join"];
        messages.contains(&word.as_str())
            || word.contains("fragment")
            || word.starts_with("channel")
    };
    let leak = peer.cleartext.iter().find(|word| is_leak(word)).cloned();
    let got = format!("{} in clear", leak.as_deref().unwrap_or_default());
    require(leak.is_none(), "no cleartext after EncryptionAck", got)?;
    prepared(joined)
}

/// Sends the prompt in clear, or as `forge` makes it. Dropping it and closing both pass.
async fn forbid_delivery(
    mut peer: Peer,
    what: &str,
    forge: fn(&Peer, Vec<u8>) -> Vec<u8>,
) -> Outcome {
    peer.synchronize().await?;
    let prompt = [peer.bunch(peer.tester.prompt())?];
    // Nothing retransmits a forgery, so there are two.
    for _ in 0..2 {
        let packet = peer.packet(&prompt);
        let forgery = forge(&peer, peer.encode(Datagram::Packet(packet))?);
        peer.is_encrypting = false;
        peer.send_bytes(&forgery);
        peer.is_encrypting = true;
    }
    peer.forbid_reply(what).await?;
    // The close takes the number that the prompt has left free.
    peer.link.next_bunch = peer.link.next_bunch.offset(-1);
    Ok(())
}

async fn forged_packet(t: Tester) -> Outcome {
    let is_ecb = t.suite.cipher.as_ref().is_some_and(|keyed| !keyed.cipher().is_authenticated());
    assume(!is_ecb, "the dialect's cipher, ECB, authenticates nothing")?;
    let with_wrong_tag = |peer: &Peer, clear: Vec<u8>| {
        let mut forgery = peer.encrypted(&clear).unwrap_or(clear);
        // The tag follows 12 bytes of IV and under 5 of header. The ciphertext stays right.
        forgery.get_mut(20).into_iter().for_each(|byte| *byte ^= 1);
        forgery
    };
    forbid_delivery(encrypted(&t).await?, "for a packet with a wrong tag", with_wrong_tag).await
}

async fn cleartext_refused(t: Tester) -> Outcome {
    forbid_delivery(encrypted(&t).await?, "for a clear packet", |_, clear| clear).await
}
