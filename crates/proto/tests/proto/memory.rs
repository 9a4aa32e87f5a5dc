//! The heap against the table in the README of `uewire-proto`, whatever the peer sends.

use uewire_proto::channel::ChannelError;
use uewire_proto::codec::bunch::{CloseReason, Partial};
use uewire_proto::codec::primitive::Name;
use uewire_proto::observer::{Observation, Observer};

use crate::raw_peer::RawPeer;
use crate::*;

const RECEIVE_BYTES: usize = 256 << 10;
const CHANNELS: u32 = 400;

/// The heap that a value holds, found by dropping it.
pub fn heap_of<T>(value: T) -> usize {
    -allocation_counter::measure(|| drop(value)).bytes_current as usize
}

/// The packets with which a peer tries to leave memory behind on one channel.
type Pattern = fn(&mut RawPeer, u32) -> Vec<Vec<Bunch<'static>>>;

/// An opening, a bunch that is late, and 254 empty ones behind that.
fn behind_a_gap(peer: &mut RawPeer, channel: u32) -> Vec<Bunch<'static>> {
    (0..256).map(|_| peer.reliable(channel, BitBuf::new())).collect()
}

/// A bunch of 64 KiB, whose buffer the application hands back.
fn large_bunch(peer: &mut RawPeer) -> Vec<Vec<Bunch<'static>>> {
    peer.fragments(1, &payload(65_536, 0)).into_iter().map(|fragment| vec![fragment]).collect()
}

const PATTERNS: [(&str, Pattern); 7] = [
    ("a gap that is filled", |peer, channel| {
        let all = behind_a_gap(peer, channel);
        [&all[..1], &all[2..130], &all[130..], &all[1..2]].map(<[_]>::to_vec).into()
    }),
    ("a gap that is filled but for the last bunch", |peer, channel| {
        let all = behind_a_gap(peer, channel);
        [&all[..1], &all[2..130], &all[130..254], &all[255..], &all[1..2]].map(<[_]>::to_vec).into()
    }),
    ("gaps that stay", |peer, channel| {
        let all = behind_a_gap(peer, channel);
        [&all[..1], &all[2..130]].map(<[_]>::to_vec).into()
    }),
    ("an empty held bunch after a large one", |peer, channel| {
        let all = behind_a_gap(peer, channel);
        [large_bunch(peer), vec![vec![all[0].clone(), all[2].clone()]]].concat()
    }),
    ("a small first fragment after a large bunch", |peer, channel| {
        let mut first = peer.reliable(channel, payload(1, 0));
        first.partial = Some(Partial::new(true, false));
        [large_bunch(peer), vec![vec![first]]].concat()
    }),
    ("empty exports", |peer, channel| {
        let export = |index| {
            let mut export = peer.reliable(channel, BitBuf::new());
            export.partial = Some(Partial::new(index == 0, false));
            export.exports = true;
            export
        };
        vec![(0..129).map(export).collect()]
    }),
    ("long names", |peer, channel| {
        let mut opening = peer.reliable(channel, BitBuf::new());
        let text = "n".repeat(1000).as_str().into();
        opening.kind = Some(ChannelKind::Name(Name::Text { text, number: 0 }));
        vec![vec![opening]]
    }),
];

// Rules: R3
#[test]
fn a_peer_cannot_make_a_server_keep_more_than_its_limits() {
    let mut overflows = Vec::new();
    for (name, pattern) in PATTERNS {
        let mut peer =
            RawPeer::joined(profile("5.3"), |limits| limits.receive_bytes = RECEIVE_BYTES);
        for channel in 2..CHANNELS {
            for packet in pattern(&mut peer, channel) {
                peer.send(&packet);
                for event in peer.events() {
                    match event {
                        ServerEvent::Bunch(bunch) => peer.server.recycle(bunch),
                        ServerEvent::Closed {
                            reason:
                                EndReason::Violation(Violation::Channel {
                                    error: ChannelError::BufferFull,
                                    ..
                                }),
                            ..
                        } => overflows.push(name),
                        other => panic!("{name}: {other:?}"),
                    }
                }
            }
        }
        // The constant is the server itself, its queue of events, and one spare buffer of each size.
        let bound = RECEIVE_BYTES + 320 * CHANNELS as usize + (256 << 10);
        let heap = heap_of(peer.server);
        assert!(heap <= bound, "{name}: {heap} bytes");
    }
    assert_eq!(overflows, ["gaps that stay", "empty exports", "long names"]);
}

// Rules: E4
#[test]
fn an_ending_frees_the_bunches_that_wait() {
    type Ending = fn(&mut RawPeer, &Bunch<'static>);
    let endings: [(&str, Ending); 3] = [
        ("our close", |peer, _| peer.server.close_all()),
        ("the peer's close", |peer, _| {
            let mut close = peer.reliable(0, BitBuf::new());
            close.close = Some(CloseReason::DESTROYED);
            peer.send(&[close]);
        }),
        ("a violation while held bunches are released", |peer, late| {
            let mut first_fragment = late.clone();
            first_fragment.partial = Some(Partial::new(true, false));
            peer.send(&[first_fragment]);
        }),
    ];
    for (name, end) in endings {
        let (net, id) = joined(profile("5.3"));
        let mut peer = RawPeer::take_over(&net);
        let held: Vec<_> = (0..200).map(|_| peer.reliable(2, payload(800, 0))).collect();
        let unfinished = peer.fragments(3, &payload(20_000, 0));
        for bunch in held[..1].iter().chain(&held[2..]).chain(&unfinished[..10]) {
            peer.send(std::slice::from_ref(bunch));
        }
        assert!(peer.server.info(id).unwrap().receive_bytes > 198 * 800, "{name}");

        end(&mut peer, &held[1]);
        assert_eq!(peer.server.info(id).unwrap().receive_bytes, 0, "{name}");
        let heap = heap_of(peer.server);
        assert!(heap < 48 << 10, "{name}: {heap} bytes");
    }
}

// Rules: O3
#[test]
fn an_observer_counts_all_that_it_keeps() {
    for (name, pattern) in PATTERNS {
        let mut peer = RawPeer::joined(profile("5.3"), |_| {});
        let mut observer = Observer::new(peer.profile);
        let mut seen = Vec::new();
        for channel in 2..CHANNELS {
            for packet in pattern(&mut peer, channel) {
                observer.handle_datagram(Side::Client, &peer.datagram(&packet), &mut seen).unwrap();
                for observation in seen.drain(..) {
                    if let Observation::Bunch { bunch, .. } = observation {
                        observer.recycle(bunch);
                    }
                }
            }
        }
        let counted = observer.buffered_bytes();
        let heap = heap_of(observer);
        assert!(heap <= counted && counted < 5 << 20, "{name}: {heap} bytes, {counted} counted");
    }
}

#[test]
fn senders_do_not_keep_the_memory_of_their_busiest_moment() {
    let (mut net, id) = joined(profile("5.3"));
    net.log = None;
    for channel in (2..CHANNELS).map(ChannelIndex) {
        let opening = WholeBunch::opening(channel, ChannelKind::Actor, BitBuf::new());
        server(&mut net).send(id, &opening).unwrap();
        while server(&mut net).send(id, &WholeBunch::reliable(channel, BitBuf::new())).is_ok() {}
        net.run_for(secs(0.02));
        net.clients[0].events.clear();
    }
    let heap = heap_of(net.servers.remove(0).server);
    assert!(heap <= 320 * CHANNELS as usize + (512 << 10), "{heap} bytes");
}

// Rules: R6
#[test]
fn a_full_send_buffer_is_within_its_stated_factor() {
    for (len, factor) in [(0, 12), (513, 3), (900, 3)] {
        let (mut net, id) = joined(profile("5.3"));
        for channel in (2..).map(ChannelIndex) {
            let opening = WholeBunch::opening(channel, ChannelKind::Actor, payload(len, 0));
            if server(&mut net).send(id, &opening).is_err() {
                break;
            }
        }
        let heap = heap_of(net.servers.remove(0).server);
        assert!(((1 << 20)..=factor << 20).contains(&heap), "{len}: {heap} bytes");
    }
}

#[test]
fn the_heap_returns_to_its_baseline_once_all_has_drained() {
    let heaps = |mut net: Net| {
        [heap_of(net.servers.remove(0).server), heap_of(net.clients.remove(0).client)]
    };
    let (mut net, id) = joined(profile("5.3"));
    for channel in (2..12).map(ChannelIndex) {
        let bunch = WholeBunch::opening(channel, ChannelKind::Actor, payload(60_000, 0));
        server(&mut net).send(id, &bunch).unwrap();
        client(&mut net).send(&WholeBunch::reliable(ChannelIndex::VOICE, bunch.payload)).unwrap();
        net.run_for(secs(0.7));
    }
    client(&mut net).close();
    net.run_for(secs(45.0));
    for bunch in received(&net) {
        server(&mut net).recycle(bunch.clone());
        client(&mut net).recycle(bunch);
    }
    let now = net.now();
    server(&mut net).handle_timeout(now);
    let [server, client] = heaps(net);
    let [new_server, new_client] = heaps(pair(profile("5.3")));
    assert!(server <= new_server + 64, "{server} against {new_server}");
    assert!(client <= new_client + 256, "{client} against {new_client}");
}

// Rules: E6
#[test]
fn unpolled_events_are_limited_in_bytes() {
    let profile = profile("5.3");
    let mut exporting = WholeBunch::reliable(ChannelIndex::VOICE, BitBuf::new());
    exporting.exports = vec![channel::Export::new(payload(900, 0)); 60];
    let text = debug_text(&"x".repeat(4090)).encode(&Context::new(profile, Side::Client)).unwrap();
    // Each bunch, and how many of it reach 4 MiB by the rule.
    let cases = [
        (WholeBunch::reliable(ChannelIndex::VOICE, payload(65_536, 0)), 64),
        (WholeBunch::reliable(ChannelIndex::VOICE, payload(32_769, 0)), 64),
        (exporting, (4_usize << 20).div_ceil(16 + 60 * (64 + 1024))),
        (WholeBunch::reliable(ChannelIndex::CONTROL, text), 32),
    ];
    for ((bunch, fit), receiver) in
        cases.iter().flat_map(|case| [(case, Side::Server), (case, Side::Client)])
    {
        let (mut net, id) = joined_unpaced(profile);
        let mut now = net.now();
        let (mut client, mut server) = (net.clients.remove(0).client, net.servers.remove(0).server);
        let (mut sent, mut batches, mut bytes) = (0, Vec::new(), Vec::new());
        // The receiver polls only twice, and the sender has more for it than fit at once.
        for round in 1..=200 {
            now += secs(0.1);
            let result = match receiver {
                _ if sent == 100.min(fit * 2) => Err(CallError::Full),
                Side::Server => client.send(bunch),
                Side::Client => server.send(id, bunch),
            };
            sent += usize::from(result.is_ok());
            server.handle_timeout(now);
            client.handle_timeout(now);
            while client.poll_transmit(now, &mut bytes).is_some() {
                server.handle_datagram(now, Network::CLIENT, &bytes);
            }
            while server.poll_transmit(now, &mut bytes).is_some() {
                client.handle_datagram(now, Network::SERVER, &bytes);
            }
            if round % 100 == 0 {
                batches.push(match receiver {
                    Side::Server => std::iter::from_fn(|| server.poll_event()).count(),
                    Side::Client => std::iter::from_fn(|| client.poll_event()).count(),
                });
            }
        }
        assert_eq!(batches, [*fit, 100.min(fit * 2) - fit], "{receiver}");
    }
}

// Rules: E6 S15
#[test]
fn one_packet_cannot_release_a_flood_of_messages() {
    let events_for = |count| {
        let mut peer = RawPeer::joined(profile("5.3"), |_| {});
        let join = codec::message::ControlMessage::from(Message::Join);
        let one = join.encode(&Context::new(peer.profile, Side::Client)).unwrap();
        for fragment in peer.fragments(0, &BitBuf::from_vec(one.as_raw_slice().repeat(count))) {
            peer.send(&[fragment]);
        }
        peer.events()
    };
    assert_eq!(events_for(4096), []);
    assert_events!(
        events_for(4097),
        [ServerEvent::Closed { reason: EndReason::from(Violation::MessageFlood) }]
    );
}
