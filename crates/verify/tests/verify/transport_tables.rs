//! Every pair of state and input of the transport's two machines, against their tables. The machines
//! are private, so they are driven through a server, and their states are read from its `Debug` form.

use std::collections::BTreeSet;

use uewire_proto::codec::bits::{Bits, to_bytes};
use uewire_proto::codec::bunch::CloseReason;
use uewire_proto::codec::url::TravelType;
use uewire_proto::codec::{Opaque, Prefix};
use uewire_proto::transform::{PacketTransform, UnwrapError};
use uewire_verify::tables;

use crate::exhaustive::{explore, first_word};
use crate::raw_peer::RawPeer;
use crate::*;

/// The state in this field of the connection, which is the server's only one.
fn state(peer: &RawPeer, id: ConnectionId, field: &str) -> String {
    if peer.server.info(id).is_none() {
        return "Drained".into();
    }
    let text = format!("{:?}", peer.server);
    let (_, rest) = text.split_once(&format!(" {field}: ")).unwrap();
    rest.chars().take_while(char::is_ascii_alphabetic).collect()
}

fn poll_all(peer: &mut RawPeer) {
    while peer.server.poll_transmit(peer.now, &mut Vec::new()).is_some() {}
}

/// Connects again from the peer's address, which replaces its connection.
fn reconnect(peer: &mut RawPeer) {
    peer.now += secs(0.01);
    let mut client = pair(peer.profile).clients.remove(0).client;
    let mut bytes = Vec::new();
    for _ in 0..2 {
        client.poll_transmit(peer.now, &mut bytes).unwrap();
        peer.deliver(&bytes);
        peer.server.poll_transmit(peer.now, &mut bytes).unwrap();
        client.handle_datagram(peer.now, Network::SERVER, &bytes);
    }
}

// Rules: E1 E4 E9
#[test]
fn the_close_follows_its_table() {
    let (mut net, id) = joined(profile("5.3"));
    net.run_for(secs(0.5));
    let rows = explore(
        &tables::CLOSE,
        (RawPeer::take_over(&net), Vec::new()),
        |(peer, _)| state(peer, id, "phase"),
        |(peer, last_sent), input| {
            let mut did = Vec::new();
            match (input, state(peer, id, "phase").as_str()) {
                ("ending", _) => _ = peer.server.close(id),
                ("ending with no linger", _) => reconnect(peer),
                ("close of the peer", _) => {
                    let mut close = peer.reliable(0, BitBuf::new());
                    close.close = Some(CloseReason::DESTROYED);
                    peer.send(&[close]);
                }
                // A poll is one of these two inputs in these two states, and is neither in the others.
                ("flushed", "Parting") | ("ack sent" | "linger over", "Flushing") => return None,
                ("linger over", "Parting") => return None,
                ("flushed", _) => {
                    let mut transit = net.transits()[1].clone();
                    if peer.server.poll_transmit(peer.now, &mut transit.bytes).is_some() {
                        did.extend(
                            names(&transit, peer.profile).iter().map(|it| format!("send {it}")),
                        );
                        *last_sent = transit.bytes;
                    }
                }
                ("close acked", _) if last_sent.is_empty() => return None,
                ("close acked", _) => {
                    peer.ack(last_sent);
                    peer.send(&[]);
                }
                ("linger over", _) => {
                    poll_all(peer);
                    peer.server
                        .handle_timeout(peer.now + peer.server.config().common.timers.linger);
                }
                _ => poll_all(peer),
            }
            let events =
                std::iter::from_fn(|| peer.server.poll_event()).filter(|event| event.0 == id);
            did.extend(events.map(|(_, event)| format!("tell {}", first_word(&event))));
            Some(did)
        },
    );
    assert_eq!(rows.len(), tables::CLOSE.rows.len());
}

/// A transform that only appends a byte, and insists on it.
#[derive(Clone, Debug)]
struct Tag;

const TAG: u8 = 0xa5;

impl PacketTransform for Tag {
    fn overhead(&self) -> usize {
        1
    }

    fn wrap(&mut self, packet: &mut Vec<u8>) {
        packet.push(TAG);
    }

    fn unwrap(&mut self, packet: &mut Vec<u8>) -> Result<(), UnwrapError> {
        if packet.pop() == Some(TAG) { Ok(()) } else { Err(UnwrapError) }
    }
}

fn tagged(clear: &[u8], tag: u8, profile: Profile) -> Vec<u8> {
    let (body, prefix) = Prefix::decode(clear, &Context::new(profile, Side::Client)).unwrap();
    let body = body.as_bits();
    let text = [to_bytes(&body[1..=body.last_one().unwrap()]), vec![tag]].concat();
    let mut bits = BitBuf::repeat(true, 1);
    bits.extend_from_bitslice(Bits::from_slice(&text));
    encode(&Datagram::Opaque(Opaque::new(prefix.ids, bits)), profile, Side::Client)
}

// Rules: X1 X2 X3
#[test]
fn the_cipher_follows_its_table() {
    let profile = profile("5.3,handler-bits=1");
    let mut rows = BTreeSet::new();
    for drops in [false, true] {
        let mut net = pair_with(profile, |_, server| {
            server.accept_encryption = true;
            // A packet that is dropped leaves a gap, behind which the next would wait.
            server.common.unprotected.no_reorder_buffer = true;
            server.common.unprotected.close_on_forged_packet = !drops;
        });
        client(&mut net).travel("127.0.0.1?EncryptionToken=t", TravelType::Absolute);
        net.servers[0].answers = false;
        net.run_for(secs(0.1));
        let id = net.servers[0].events[0].0;
        let apply = |peer: &mut RawPeer, input: &str| {
            let state = state(peer, id, "cipher");
            let is_strict = drops && state == "Encrypted";
            let clear = peer.datagram(&[Bunch::new(ChannelIndex::VOICE, payload(1, 1))]);
            let datagram = match input {
                "key" => {
                    _ = peer.server.encrypt(id, Tag);
                    return Some(Vec::new());
                }
                "clear packet" => clear,
                "encrypted packet" => tagged(&clear, TAG, profile),
                "unauthenticated datagram" if is_strict => tagged(&clear, 0, profile),
                "undecryptable packet" if !is_strict && state != "Clear" => {
                    tagged(&clear, 0, profile)
                }
                "malformed datagram" if !is_strict => [clear, vec![0]].concat(),
                _ => return None,
            };
            let received = |peer: &RawPeer| peer.server.info(id).unwrap().stats.received;
            let before = received(peer);
            peer.deliver(&datagram);
            Some(vec![match peer.events().pop() {
                Some(ServerEvent::Bunch(_)) => "read".into(),
                Some(ServerEvent::Closed { reason, .. }) => format!("end {}", first_word(&reason)),
                _ if received(peer) > before => "read acks".into(),
                _ => "drop".into(),
            }])
        };
        let start = RawPeer::take_over(&net);
        rows.extend(explore(&tables::CIPHER, start, |peer| state(peer, id, "cipher"), apply));
    }
    assert_eq!(rows.len(), tables::CIPHER.rows.len());
}
