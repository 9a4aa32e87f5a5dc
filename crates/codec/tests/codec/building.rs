//! What the constructors of bunches and packets build is legal in every dialect.

use proptest::prelude::*;
use uewire_codec::bunch::{Bunch, ChannelIndex, ChannelKind, CloseReason};
use uewire_codec::message::{ControlMessage, Login, Message, Messages};
use uewire_codec::packet::{AckHistory, Packet};
use uewire_codec::profile::Release;
use uewire_codec::{ChannelSeq, Context, Datagram, Ids, PacketSeq, Profile, Side};
use uewire_codec::{generate, laws, strategy};

use crate::{bytes, client};

fn readme_example(profile: Profile, cx: Context) -> Result<(), Box<dyn std::error::Error>> {
    let login = ControlMessage::new(Message::Login(Login::new("?Name=Ann", &profile)), &profile);
    let bunch = Bunch::control(ChannelSeq::wrapping(2, &profile), login.encode(&cx)?);
    let mut bytes = Vec::new();
    Datagram::Packet(Packet::new(PacketSeq::wrapping(1), [bunch], &cx)).encode(&cx, &mut bytes)?;

    // Decoding checks the whole datagram, borrows from it and allocates nothing.
    let Datagram::Packet(packet) = Datagram::decode(&bytes, &cx)? else { unreachable!() };
    let bunch = packet.bunches().next().unwrap();
    assert_eq!(Messages::decode(&bunch.payload, &cx)?.list, [login]);
    Ok(())
}

#[test]
fn the_readme_example_runs_in_every_release_from_either_side() {
    let readme = include_str!("../../README.md").lines();
    let example = readme.skip_while(|line| !line.starts_with("let login"));
    let ours: Vec<&str> = include_str!("building.rs").lines().map(str::trim).collect();
    let lines: Vec<&str> = example.take_while(|line| !line.starts_with("# Ok")).collect();
    assert!(ours.windows(lines.len()).any(|window| window == lines), "the README has changed");

    for profile in Release::all().map(Profile::from) {
        for sender in [Side::Client, Side::Server] {
            readme_example(profile, Context::new(profile, sender)).unwrap();
        }
    }
}

#[test]
fn acks_and_ids_take_the_form_of_the_dialect() {
    let encoded = |profile: &str| {
        let cx = client(profile);
        let packet = Packet::new(PacketSeq::wrapping(9), [], &cx)
            .with_ids(Ids::wrapping(2, 5))
            .with_acks(PacketSeq::wrapping(7), AckHistory::new(&[1]).unwrap())
            .with_acks(PacketSeq::wrapping(1), AckHistory::new(&[0b101]).unwrap());
        laws::datagram_survives(&Datagram::Packet(packet), &cx)
    };
    let ack = |seq| [(1, 1), (seq, 14), (0, 1), (0, 8)];
    let inline = [&[(0, 1), (9, 14)][..], &ack(16_383), &ack(1), &[(3, 2)]].concat();
    assert_eq!(encoded("4.21"), bytes(&inline));
    let header = [(2, 2), (5, 3), (0, 1), (0, 4), (1, 14), (9, 14), (0b101, 32), (0, 1), (3, 2)];
    assert_eq!(encoded("5.3"), bytes(&header));
}

#[test]
fn a_close_reason_that_the_dialect_lacks_is_sent_as_destroyed() {
    let sent = |reason, profile| {
        Bunch::new(ChannelIndex(3), &[][..]).closing(reason, &client(profile).profile).close
    };
    assert_eq!(sent(CloseReason::RELEVANCY, "4.21"), Some(CloseReason::DESTROYED));
    assert_eq!(sent(CloseReason::DORMANCY, "4.21"), Some(CloseReason::DORMANCY));
    assert_eq!(sent(CloseReason::RELEVANCY, "4.22"), Some(CloseReason::RELEVANCY));
}

proptest! {
    #![proptest_config(strategy::seeded(500))]

    #[test]
    fn whatever_the_constructors_build_encodes(
        profile in strategy::profile().prop_filter("clear", |profile| !profile.is_opaque()),
        (is_server, is_reliable, opens, closes) in any::<(bool, bool, bool, bool)>(),
        (seq, reason, history) in any::<(u16, u8, u32)>(),
        payload in strategy::from_generator(|u| generate::bits(u, 200)),
    ) {
        let cx = Context::new(profile, if is_server { Side::Server } else { Side::Client });
        let channel = ChannelIndex(3);
        let mut bunch = match is_reliable {
            true => Bunch::reliable(channel, ChannelKind::Actor, ChannelSeq::wrapping(seq, &profile), payload),
            false => Bunch::new(channel, payload),
        };
        if opens {
            bunch = bunch.opening(ChannelKind::Actor);
        }
        if closes {
            bunch = bunch.closing(CloseReason(reason), &profile);
        }
        let packet = Packet::new(PacketSeq::wrapping(seq), [bunch], &cx)
            .with_ids(Ids::wrapping(1, 2))
            .with_acks(PacketSeq::wrapping(!seq), AckHistory::new(&[history]).unwrap());
        laws::datagram_survives(&Datagram::Packet(packet), &cx);
    }
}
