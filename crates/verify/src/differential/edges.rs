//! Inputs on both sides of each limit and threshold in the spec, which random input seldom hits.

use uewire_codec::actor::Layout;
use uewire_codec::bits::{BitBuf, Bits};
use uewire_codec::bunch::{ChannelIndex, ChannelKind, CloseReason};
use uewire_codec::primitive::Name;
use uewire_codec::profile::Release;
use uewire_codec::{Context, Side};

use super::blocks::{same_actor_bunch, same_blocks};
use super::compare::{dialect, same_actor, same_datagram, same_messages, same_primitives};

fn context(profile: &str, sender: Side) -> Context {
    Context::new(profile.parse().expect("the spec allows this profile"), sender)
}

fn client(profile: &str) -> Context {
    context(profile, Side::Client)
}

/// Lays out fields, each given as its value and its width. Bits past the 64th are zero.
fn layout(fields: &[(i64, usize)]) -> BitBuf {
    let mut bits = BitBuf::new();
    for &(value, width) in fields {
        let end = bits.len() + width;
        bits.extend((0..width.min(64)).map(|at| value >> at & 1 == 1));
        bits.resize(end, false);
    }
    bits.set_uninitialized(false);
    bits
}

/// Compares every release's row of the profile table.
fn releases() {
    let listed = (14..=27).map(|minor| (4, minor)).chain((0..=7).map(|minor| (5, minor)));
    let listed: Vec<String> = listed.map(|(major, minor)| format!("{major}.{minor}")).collect();
    assert_eq!(Release::all().map(|release| release.to_string()).collect::<Vec<_>>(), listed);
    for release in listed {
        dialect(&client(&release));
    }
}

pub fn primitives() {
    releases();
    for (profile, limit) in [("4.21", 1024), ("5.0", 65_536)] {
        for length in [limit, limit + 1, -limit, -limit - 1] {
            let units = layout(&[(length, 32), (0, 16 * (limit as usize + 1))]);
            same_primitives(&units, &client(profile));
        }
    }
    for count in [65_536, 65_537] {
        let account = layout(&[(0xf1, 16), (count, 32), (0, 8 * count as usize)]);
        same_primitives(&account, &client("5.0"));
    }
    // These are the last numbers that have a top bit under `bounded(10240)` and `bounded(411)`, and
    // the first that have none.
    for past in [0, 1] {
        same_primitives(&layout(&[(2047 + past, 13), (1, 1)]), &client("4.18"));
        same_primitives(&layout(&[(1, 1), (154 + past, 8), (1, 1)]), &client("4.18"));
    }
}

pub fn datagrams() {
    releases();
    for length in [2048, 2049] {
        same_datagram(&vec![2; length], &client("4.21,handler-bits=1"));
    }
    // The fast path checks the length too. These are two bunches of zeros, with 29 bits of header each.
    for length in [2048, 2049] {
        let second = 8 * length - 8000 - 15 - 2 * 29 - 2;
        let first = [(0, 15), (0, 15), (8000, 14), (0, 8000)];
        let packet = [&first[..], &[(0, 15), (second as i64, 14), (0, second), (3, 2)]].concat();
        same_datagram(layout(&packet).as_raw_slice(), &client("4.21,max-packet=2048"));
    }
    for words in 7..=9 {
        let packet = [(0, 1), (words - 1, 32), (5, 32 * words as usize), (0, 1), (3, 2)];
        same_datagram(layout(&packet).as_raw_slice(), &client("4.25"));
    }
    // Under `bounded(2056)`, a payload length below 8 has a twelfth bit.
    for length in [7, 8] {
        let width = 11 + usize::from(length < 8);
        let packet = [(0, 15), (0, 15), (length, width), (1, length as usize), (3, 2)];
        same_datagram(layout(&packet).as_raw_slice(), &client("4.21,max-packet=257"));
    }
    for channel in [2047, 2048] {
        let index = (channel, 13 + usize::from(channel < 2048));
        let packet = [(0, 19), index, (0, 3), (1, 13), (1, 1), (3, 2)];
        same_datagram(layout(&packet).as_raw_slice(), &client("4.18"));
    }

    use CloseReason as R;
    let reasons = [R::DESTROYED, R::DORMANCY, R::LEVEL_UNLOADED, R::RELEVANCY, R::TEAR_OFF];
    assert_eq!(reasons.map(|reason| reason.0), [0, 1, 2, 3, 4]);
    assert_eq!([ChannelIndex::CONTROL.0, ChannelIndex::VOICE.0], [0, 1]);
    assert_eq!(ChannelKind::DATA_STREAM, ChannelKind::Name(Name::Hardcoded(295)));
}

pub fn messages() {
    releases();
    // Zeros read as the fields of any message, and a set first bit types BeaconAssignGUID.
    let body = |id: i64| layout(&[(id, 8), (i64::from(id == 27), 160)]);
    for version in 1..=44 {
        let cx = client(&format!("5.7,net-version={version}"));
        (0..=36).for_each(|id| same_messages(&body(id), &cx));
    }
    // Who sends a message shows in whether it is believed before a raw one. Only the right number
    // of zeros ends the message there, so each is tried.
    for side in [Side::Client, Side::Server] {
        let cx = context("5.6", side);
        let newest = context("5.7", side);
        for (id, bytes) in (0..=36).flat_map(|id| (0..=20).map(move |bytes| (id, bytes))) {
            let flag = (1, usize::from(id == 27));
            let payload = layout(&[(9, 8), (id, 8), flag, (0, 8 * bytes), (0xff, 8)]);
            same_messages(&payload, if id == 34 { &newest } else { &cx });
        }
    }
    for profile in ["4.15", "4.17", "4.19", "4.19,extra=Login:string"] {
        for length in [1024, 1025] {
            let long = [(length, 32), (0, 8 * length as usize)];
            for empty_fields in 0..=4 {
                let login = [&[(5, 8), (0, 32 * empty_fields)], &long[..], &[(0, 128)]].concat();
                same_messages(&layout(&login), &client(profile));
            }
        }
    }
    // An Abort is taken for a text unless it holds a control character.
    for unit in [0x1f, 0x20, 0x7e, 0x7f, 0x9f, 0xa0] {
        let text = [&[9, 13, 0, 0, 0][..], &[unit; 12], &[0]].concat();
        same_messages(Bits::from_slice(&text), &client("4.21"));
    }
}

pub fn actors() {
    releases();
    for outers in [16, 17] {
        let paths = [(2, 8), (1, 8)].repeat(outers);
        let chain = [&paths[..], &[(0, 8), (0, 32 * outers)]].concat();
        same_actor(&layout(&chain), &client("4.21"));
    }
    for version in [4, 5] {
        same_actor(Bits::from_slice(&[4, 10, 14]), &client(&format!("4.21,net-version={version}")));
    }
    for count in [65_536, 65_537] {
        same_actor(&layout(&[(0, 1), (count, 32), (0, 8 * count as usize)]), &client("4.21"));
    }
}

pub fn blocks() {
    // Each of these reads differently on the two sides of one step of the network version, or more.
    let opening = (0x0e_0a04, 24);
    let empty_block = (0b10, 10);
    let samples = [
        layout(&[(0, 400)]),
        layout(&[(0, 32), (0xff, 8), (0, 32)]),
        layout(&[opening, (1, 1), (0, 14), empty_block]),
        layout(&[opening, (0, 12), empty_block]),
        layout(&[opening, (0, 44), empty_block]),
        layout(&[(0, 2), (12, 8), (0, 1), (18, 8), (0, 8)]),
        layout(&[(0, 2), (12, 8), (0, 1), (18, 8), (1, 1), (0, 8)]),
    ];
    for version in 1..=44 {
        let cx = context(&format!("5.7,net-version={version}"), Side::Server);
        samples.iter().for_each(|sample| same_blocks(sample, &cx));
    }
    for count in [65_536, 65_537] {
        same_actor_bunch(&layout(&[empty_block].repeat(count)), Layout::default(), &client("4.21"));
    }
}
