use uewire_proto::channel::*;
use uewire_proto::codec::bunch::{CloseReason, Partial};
use uewire_proto::codec::handshake::Step;
use uewire_proto::codec::{ChannelSeq, PacketSeq};

use crate::*;

/// Sends `count` bunches, waiting whenever the buffer is full, and checks that all arrive in order.
fn stream<M: Middlebox>(net: &mut Net<M>, id: ConnectionId, count: usize) {
    let (mut sent, seen) = (0, net.clients[0].events.len());
    assert!(net.run_until(secs(600.0), |net| {
        while sent < count
            && server(net)
                .send(id, &nth_actor(4, sent))
                .inspect_err(|error| assert_eq!(*error, CallError::Full))
                .is_ok()
        {
            sent += 1;
        }
        net.clients[0].events.len() >= seen + count
    }));
    assert!(received(net).into_iter().eq((0..count).map(|seed| nth_actor(4, seed))));
}

fn piece(seq: Option<u16>, partial: Option<(bool, bool)>, bits: usize) -> Bunch<'static> {
    let mut piece = Bunch::new(ACTOR, BitBuf::repeat(true, bits));
    piece.reliable = seq.map(|seq| ChannelSeq::wrapping(seq, &Profile::default()));
    piece.kind = seq.map(|_| ChannelKind::Actor);
    piece.partial = partial.map(|(first, last)| Partial::new(first, last));
    piece
}

/// What becomes of the last of these pieces, each with the number of its packet.
fn last_of(
    pieces: impl IntoIterator<Item = (u16, Bunch<'static>)>,
) -> Result<Arrival, ChannelError> {
    let profile = Profile::default();
    let (mut receiver, limits, mut pool) = (
        ChannelReceiver::new(ChannelSeq::wrapping(0, &profile)),
        Limits::new(&profile),
        Pool::default(),
    );
    let mut last = Arrival::Piece;
    for (packet, piece) in pieces {
        last = receiver.handle_bunch(&piece, PacketSeq::wrapping(packet), &limits, &mut pool)?;
        assert!(receiver.buffered_bytes() < 170_000);
    }
    Ok(last)
}

// Rules: R5 R6
#[test]
fn a_full_buffer_pushes_back_and_loses_nothing() {
    for profile in eras() {
        let (mut net, id) = joined(profile);
        let room = if profile.release().defaults().reliable_buffer == 512 { 510 } else { 255 };
        let mut withheld = net.clone();
        let accepted = (0..600)
            .take_while(|&seed| server(&mut withheld).send(id, &nth_actor(4, seed)).is_ok())
            .count();
        assert_eq!(
            (accepted, server(&mut withheld).send(id, &nth_actor(4, 1))),
            (room, Err(CallError::Full))
        );
        assert_eq!(
            server(&mut withheld).send(id, &WholeBunch::closing(ACTOR, CloseReason::DESTROYED)),
            Ok(())
        );

        for count in [room, room + 1] {
            stream(&mut net.clone(), id, count);
        }
        net.conditions = Conditions::lossy(0.3);
        stream(&mut net, id, 600);
    }
}

// Rules: R6
#[test]
fn unreliable_bunches_are_pushed_back_too() {
    let (mut net, id) = joined_unpaced(profile("4.26"));
    let voice = WholeBunch::unreliable(ChannelIndex::VOICE, payload(900, 0));
    let accepted = (0..5000).take_while(|_| server(&mut net).send(id, &voice).is_ok()).count();
    assert!(
        (1000..1165).contains(&accepted)
            && server(&mut net).info(id).unwrap().send_bytes <= 1 << 20
    );
    net.run_for(secs(1.0));
    assert_eq!(
        (received(&net).len(), server(&mut net).info(id).unwrap().send_bytes),
        (accepted, 0)
    );
}

// Rules: R1 R2
#[test]
fn twenty_thousand_reliable_bunches_arrive() {
    for profile in eras() {
        let (mut net, id) = joined(profile);
        (net.conditions, net.log) = (Conditions::lossy(0.1), None);
        stream(&mut net, id, 20_000);
    }
}

// Rules: R1 H21
#[test]
fn every_first_sequence_joins() {
    // Cookies are drawn, by varying the client's port, until each side has had every first number.
    // Each number is tried in one era; those beside a wrap are tried in all.
    let eras: Vec<Profile> = eras().skip(1).collect();
    let near_wrap = |first: usize| (first + 6) % 8192 < 8 || (1018..1026).contains(&first);
    let tried = eras.iter().enumerate().map(|(era, &profile)| {
        let mut wanted = [(); 2].map(|()| {
            (0..16384)
                .map(|first| first % eras.len() == era || near_wrap(first))
                .collect::<Vec<_>>()
        });
        let (mut base, mut left) =
            (pair(profile), wanted[0].iter().filter(|&&wanted| wanted).count() * 2);
        (base.conditions, base.log) = (Conditions::default(), None);
        let (total, mut probe, mut initial, mut reply) =
            (left, base.clone(), Vec::new(), Vec::new());
        client(&mut probe).poll_transmit(at(0.0), &mut initial).unwrap();
        for address in
            (0_u32..).map(|n| std::net::SocketAddr::from(([127, 0, 1, (n >> 16) as u8], n as u16)))
        {
            server(&mut probe).handle_datagram(at(0.0), address, &initial);
            server(&mut probe).poll_transmit(at(0.0), &mut reply).unwrap();
            let Ok(Datagram::Handshake(packet)) =
                Datagram::decode(&reply, &Context::new(profile, Side::Server))
            else {
                panic!()
            };
            let Step::Challenge(codec::handshake::Ticket { cookie, .. }) = packet.step else {
                panic!()
            };
            let new = [Side::Client, Side::Server].map(|side| {
                std::mem::take(
                    &mut wanted[side as usize][usize::from(cookie.first_seq(side, &profile).get())],
                )
            });
            if new != [false; 2] {
                let mut net = base.clone();
                net.move_client(0, address);
                join(&mut net);
                left -= new.iter().filter(|&&new| new).count();
            }
            if left == 0 {
                break;
            }
        }
        total
    });
    assert!(tried.sum::<usize>() >= 2 * 16384);
}

// Rules: R4 R12
#[test]
fn any_datagram_of_a_login_may_be_lost() {
    for profile in eras() {
        for lost in 0..joined(profile).0.transits().len() {
            let mut count = 0..;
            let mut net =
                pair(profile).with_middlebox(move |_: &Transit| count.next() != Some(lost));
            join(&mut net);
            assert!(
                net.transits()[lost].lost && net.now() < at(1.3),
                "{profile} without datagram {lost}"
            );
        }
    }
}

// Rules: R7 R13
#[test]
fn bunches_of_65536_bytes_arrive_and_one_more_is_refused() {
    for profile in eras().chain([profile("4.21,max-packet=256")]) {
        let (mut net, id) = joined(profile);
        net.conditions = Conditions::lossy(0.1);
        assert_eq!(server(&mut net).send(id, &actor(65_537, 1)), Err(CallError::TooLarge));
        server(&mut net).send(id, &actor(65_536, 1)).unwrap();
        assert!(net.run_until(secs(200.0), |net| matches!(
            net.clients[0].events.last(),
            Some(ClientEvent::Bunch(_))
        )));
        assert_eq!(received(&net), [actor(65_536, 1)]);

        for len in [65_537, 1_000_000] {
            let mut net = pair_with(profile, |_, server| server.common.limits.bunch_bytes = len);
            let id = join(&mut net);
            stop_pacing(&mut net, id);
            server(&mut net).send(id, &actor(len, 1)).unwrap();
            net.run_until(secs(5.0), |net| {
                client(net).info().is_some_and(|info| info.receive_bytes > 65_536 + 256)
            });
            assert_eq!(
                net.clients[0].ending(),
                Some(
                    &Violation::Channel { channel: ACTOR, error: ChannelError::TooLarge(65_536) }
                        .into()
                )
            );
            assert!(net.now() > at(5.0));
        }
    }
}

// Rules: R13 R14
#[test]
fn endless_empty_export_pieces_hit_the_limit_too() {
    let pieces = (0..5000).map(|seq| {
        let mut piece = piece(Some(seq), Some((seq == 0, false)), 0);
        piece.exports = true;
        (0, piece)
    });
    assert_eq!(last_of(pieces), Err(ChannelError::TooLarge(65_536)));
}

// Rules: R2 R3
#[test]
fn bunches_behind_a_gap_are_held_up_to_the_limit() {
    let ahead = |count| (1..=count).map(|seq| (0, piece(Some(seq), None, 8)));
    assert_eq!(
        [last_of(ahead(255)), last_of(ahead(256))],
        [Ok(Arrival::Held), Err(ChannelError::QueueFull)]
    );
    assert_eq!(last_of(ahead(5).chain(ahead(2))), Ok(Arrival::Repeated));
    assert_eq!(last_of([(0, piece(Some(1023), None, 8))]), Ok(Arrival::Repeated));

    let mut net = pair_with(profile("4.21"), |client, _| client.common.limits.receive_bytes = 5000);
    let id = join(&mut net);
    let mut sent = 0..;
    let mut net = net.with_middlebox(move |_: &Transit| sent.next() != Some(0));
    server(&mut net).send(id, &actor(9000, 0)).unwrap();
    net.run_for(secs(1.0));
    assert_eq!(
        net.clients[0].ending(),
        Some(&Violation::Channel { channel: ACTOR, error: ChannelError::BufferFull }.into())
    );
}

// Rules: R8
#[test]
fn pieces_join_only_as_the_table_says() {
    let (first, middle, last) = (Some((true, false)), Some((false, false)), Some((false, true)));
    let length = |arrival| {
        if let Ok(Arrival::Whole(whole)) = arrival {
            whole.payload.len()
        } else {
            panic!("{arrival:?}")
        }
    };
    assert_eq!(
        length(last_of([
            (1, piece(None, first, 8)),
            (1, piece(None, middle, 16)),
            (2, piece(None, last, 3))
        ])),
        27
    );
    assert_eq!(
        length(last_of([
            (1, piece(None, first, 8)),
            (1, piece(None, first, 16)),
            (1, piece(None, last, 3))
        ])),
        19
    );
    assert_eq!(
        length(last_of([
            (1, piece(Some(0), first, 8)),
            (1, piece(None, first, 16)),
            (9, piece(Some(1), last, 3))
        ])),
        11
    );
    assert_eq!(
        last_of([(1, piece(None, first, 8)), (3, piece(None, last, 8))]),
        Ok(Arrival::Skipped)
    );
    assert_eq!(
        last_of([(1, piece(Some(0), first, 8)), (1, piece(None, last, 8))]),
        Ok(Arrival::Skipped)
    );
    assert_eq!(last_of([(1, piece(Some(0), first, 7))]), Err(ChannelError::Misaligned));
    assert_eq!(
        last_of([(1, piece(None, first, 8)), (1, piece(Some(0), last, 8))]),
        Err(ChannelError::NoFirstPiece)
    );
    for intruder in [first, None] {
        assert_eq!(
            last_of([(1, piece(Some(0), first, 8)), (1, piece(Some(1), intruder, 8))]),
            Err(ChannelError::Interrupted)
        );
    }
    let mut exports = piece(Some(0), Some((true, true)), 8);
    exports.exports = true;
    assert_eq!(last_of([(1, exports)]), Err(ChannelError::EndsInExports));
}

// Rules: R7
#[test]
fn flags_and_export_pieces_survive_splitting() {
    let mut bunch = actor(3000, 1);
    (bunch.close, bunch.paused, bunch.must_be_mapped, bunch.extra_flags) =
        (Some(CloseReason::TEAR_OFF), true, true, 2);
    bunch.payload.push(true);
    let mut custom = Export::new(BitBuf::repeat(true, 9001));
    custom.custom = true;
    bunch.exports = vec![custom, Export::new(BitBuf::repeat(true, 13)), Export::new(BitBuf::new())];
    for reliable in [true, false] {
        bunch.reliable = reliable;
        let (mut net, id) = joined(profile("5.7,bunch-bits=2"));
        server(&mut net).send(id, &bunch).unwrap();
        net.run_for(secs(1.0));
        assert_eq!(received(&net), [bunch.clone()]);
    }
    let (mut net, id) = joined(profile("5.4,bunch-bits=2"));
    assert!(matches!(server(&mut net).send(id, &bunch), Err(CallError::Encode(_))));
    bunch.exports[0].custom = false;
    assert_eq!(server(&mut net).send(id, &bunch), Err(CallError::TooLarge));
}

// Rules: R4 R9 R15
#[test]
fn a_tracked_send_is_told_of_delivery_or_loss() {
    for profile in eras() {
        let (net, id) = joined(profile);
        let mut sent = 0..;
        let mut net = net.with_middlebox(move |transit: &Transit| {
            transit.sender == Side::Client || sent.next() != Some(0)
        });
        let opening = server(&mut net).send_tracked(id, &actor(900, 0)).unwrap();
        let overtaker = server(&mut net)
            .send_tracked(id, &WholeBunch::unreliable(ACTOR, payload(900, 0)))
            .unwrap();
        net.run_for(secs(1.0));
        let later = server(&mut net)
            .send_tracked(id, &WholeBunch::unreliable(ACTOR, payload(2000, 0)))
            .unwrap();
        net.run_for(secs(1.0));
        let events = server_events(&net);
        assert_events!(
            events[events.len() - 3..],
            [
                ServerEvent::Lost { id: overtaker },
                ServerEvent::Delivered { id: opening },
                ServerEvent::Delivered { id: later },
            ]
        );
        assert_eq!(received(&net).len(), 2);
    }
}

// Rules: R10 R17
#[test]
fn channels_open_under_the_engines_rules() {
    let mut net = pair(profile("4.21"));
    let file = WholeBunch::opening(ChannelIndex(9), ChannelKind::Type(3), BitBuf::new());
    client(&mut net).hold_load(true);
    net.run_for(secs(0.012 * 2.0));
    assert_eq!(client(&mut net).send(&file), Err(ChannelError::BeforeControl.into()));
    net.run_for(secs(1.0));
    assert_eq!(client(&mut net).send(&file), Err(ChannelError::MayNotOpen.into()));
    assert_eq!(
        client(&mut net).send(&WholeBunch::unreliable(ChannelIndex::VOICE, payload(1, 1))),
        Ok(())
    );

    let violation = |net: &Net, index, kind| {
        let (mut net, mut bunch) = (net.clone(), piece(Some(0), None, 0));
        (bunch.channel, bunch.kind, bunch.open) = (ChannelIndex(index), Some(kind), true);
        forge(&mut net, Side::Client, vec![bunch]);
        if let Some(EndReason::Violation(Violation::Channel { error, .. })) =
            net.servers[0].ending()
        {
            Some(*error)
        } else {
            None
        }
    };
    assert_eq!(violation(&net, 9, ChannelKind::Type(3)), Some(ChannelError::MayNotOpen));
    client(&mut net).hold_load(false);
    let id = join(&mut net);
    assert_eq!(violation(&net, 9, ChannelKind::Type(3)), None);
    assert_eq!(violation(&net, 9, ChannelKind::Actor), Some(ChannelError::MayNotOpen));
    assert_eq!(violation(&net, 9, ChannelKind::Control), Some(ChannelError::WrongKind));
    assert_eq!(violation(&net, 32_767, ChannelKind::Type(3)), Some(ChannelError::IndexTooLarge));

    assert_eq!(client(&mut net).send(&actor(0, 0)), Err(ChannelError::MayNotOpen.into()));
    assert_eq!(
        client(&mut net).send(&WholeBunch::reliable(ACTOR, BitBuf::new())),
        Err(ChannelError::NotOpen.into())
    );
    assert_eq!(
        client(&mut net).send(&WholeBunch::closing(ChannelIndex::CONTROL, CloseReason::DESTROYED)),
        Err(CallError::ControlChannel)
    );
    client(&mut net).send(&file).unwrap();
    net.run_for(secs(1.0));
    assert_eq!(net.servers[0].events.last(), Some(&(id, ServerEvent::Bunch(file))));
}

// Rules: R11 R16
#[test]
fn a_channels_count_outlives_its_close() {
    let profile = profile("4.26");
    let (mut net, id) = joined(profile);
    for round in 0..3 {
        server(&mut net).send(id, &actor(1, round)).unwrap();
        server(&mut net).send(id, &WholeBunch::closing(ACTOR, CloseReason::DORMANCY)).unwrap();
        assert_eq!(server(&mut net).send(id, &actor(1, 0)), Err(CallError::Full));
        net.run_for(secs(1.0));
    }
    let packets: Vec<_> =
        net.transits().iter().filter_map(|transit| packet_in(transit, profile)).collect();
    let seqs: Vec<_> = packets
        .iter()
        .flat_map(Packet::bunches)
        .filter(|bunch| bunch.channel == ACTOR)
        .filter_map(|bunch| bunch.reliable)
        .collect();
    assert_eq!(
        (seqs.iter().map(|seq| seq.since(seqs[0])).collect::<Vec<_>>(), received(&net).len()),
        (vec![0, 1, 2, 3, 4, 5], 6)
    );
}

// Rules: R11
#[test]
fn a_channel_is_not_opened_twice_without_a_close() {
    for profile in eras() {
        let other = if profile.has_channel_names() {
            ChannelKind::DATA_STREAM
        } else {
            ChannelKind::Type(3)
        };
        for (kind, wait) in
            [ChannelKind::Actor, other].iter().flat_map(|kind| [(kind, 0.0), (kind, 1.0)])
        {
            let (mut net, id) = joined(profile);
            let opening = |seed| WholeBunch::opening(ACTOR, kind.clone(), payload(4, seed));
            let refused = Err(CallError::Channel(ChannelError::AlreadyOpen));
            server(&mut net).send(id, &opening(1)).unwrap();
            net.run_for(secs(wait));
            let mut brief = opening(2);
            brief.reliable = false;
            brief.close = Some(CloseReason::DESTROYED);
            for second in [opening(2), brief] {
                assert_eq!(server(&mut net).send(id, &second), refused);
            }
            net.run_for(secs(1.0));
            assert_eq!(received(&net), [opening(1)]);

            // Both ends may open a channel at once, unless it is an actor's.
            let echoed = client(&mut net).send(&opening(3));
            assert_eq!(echoed, if *kind == ChannelKind::Actor { refused } else { Ok(()) });
            client(&mut net).send(&WholeBunch::closing(ACTOR, CloseReason::DESTROYED)).unwrap();
            net.run_for(secs(1.0));
            assert_eq!(server(&mut net).send(id, &opening(4)), Ok(()));
        }
    }
}

// Rules: R1
#[test]
fn each_of_600_channels_has_a_state_of_its_own() {
    let (mut net, id) = joined(profile("5.3"));
    let mut sent = Vec::new();
    // Each round finds every channel again after all the others have been used.
    for round in 0..3 {
        for index in 2..602 {
            let mut bunch = nth_actor(4, round);
            bunch.channel = ChannelIndex(index);
            bunch.payload = payload(4, index as usize + round);
            server(&mut net).send(id, &bunch).unwrap();
            sent.push(bunch);
        }
        net.run_for(secs(0.1));
    }
    assert!(received(&net) == sent);
    assert_eq!(server(&mut net).info(id).unwrap().send_bytes, 0);
}
