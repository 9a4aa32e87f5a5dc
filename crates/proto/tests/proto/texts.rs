//! What a user reads when a connection ends.

use uewire_proto::codec::RuntimeFeatures;
use uewire_proto::codec::message::MessageKind;

use crate::*;

#[test]
fn each_ending_says_what_happened() {
    let mismatch = |features| EndReason::VersionMismatch {
        client: (NetworkVersion(1), RuntimeFeatures::default()),
        server: (NetworkVersion(2), features),
    };
    let numbers = "versions differ: the client has network version 1, the server 2";
    let early = |stage| Violation::OutOfOrder { kind: MessageKind::Join, stage }.to_string();
    for (text, expected) in [
        (EndReason::Local.to_string(), "closed by this side"),
        (EndReason::Peer(None).to_string(), "closed by the peer"),
        (EndReason::Refused("full\n".into()).to_string(), r#"refused: "full\n""#),
        (mismatch(RuntimeFeatures::default()).to_string(), numbers),
        (
            mismatch(RuntimeFeatures::IRIS).to_string(),
            &format!("{numbers}; their features are 0x0000 and 0x0001"),
        ),
        (
            EndReason::HandshakeVersion { client: (1, 2), server: (3, 4) }.to_string(),
            "versions differ: the client speaks handshakes 1 to 2, the server 3 to 4",
        ),
        (early(Stage::Login), "Join came while waiting for Login"),
        (early(Stage::JoinAck), "Join came while waiting for Join to be acked"),
        (early(Stage::Playing), "Join came while playing"),
    ] {
        assert_eq!(text, expected);
    }
}

#[test]
fn two_connections_print_differently() {
    let (mut net, first) = joined(profile("5.3"));
    client(&mut net).connect(Network::SERVER);
    assert_ne!(first.to_string(), join(&mut net).to_string());
}
