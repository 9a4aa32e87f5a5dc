//! Each fast path of the codec against a plain way to the same result.

use std::net::SocketAddr;

use arbitrary::Unstructured;
use bitvec::field::BitField;
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use uewire_codec::bits::{self, BitBuf, Bits, CowBits, Cursor, Writer};
use uewire_codec::cookie::Secret;
use uewire_codec::handshake::Timestamp;
use uewire_codec::nom::Input;

/// A cookie's own printing of an address gives what `core::fmt` gives.
pub fn cookie_agrees_with_fmt(timestamp: Timestamp, address: SocketAddr) {
    let key = [7; 64];
    let time = timestamp.to_bits().to_le_bytes();
    let text = format!("{address}\0");
    let expected = Hmac::<Sha1>::new(&key.into())
        .chain_update(&time[..if matches!(timestamp, Timestamp::F32(_)) { 4 } else { 8 }])
        .chain_update((text.len() as u32).to_le_bytes())
        .chain_update(text);
    let cookie = Secret::new(&key).cookie(timestamp, address);
    assert!(expected.verify_slice(&cookie.0).is_ok(), "the cookie of {address}");
}

/// Cuts `wire` into numbers and runs at random, and writes them out again.
pub fn cursor_and_writer_agree_with_bitvec(wire: &[u8], u: &mut Unstructured<'_>) {
    let mut cursor = Cursor::new(wire);
    let mut oracle = Bits::from_slice(wire);
    let mut copy = Vec::new();
    let mut out = Writer::new(&mut copy);
    for _ in 0..24 {
        let width = usize::from(u.arbitrary::<u8>().unwrap_or(1));
        let Some((rest, run)) = cursor.split(width) else { break };
        let expected;
        (expected, oracle) = oracle.split_at(width);
        assert_eq!(run.as_bits(), expected);
        let terminator = expected.last_one().filter(|&last| width - last <= 8);
        assert_eq!(run.strip_terminator().map(|(body, _)| body.len()), terminator);
        match cursor.uint(width as u32) {
            Some((_, value)) if width > 0 => {
                assert_eq!(value, expected.load_le::<u64>());
                out.uint(value, width as u32);
            }
            _ => out.bits(expected),
        }
        cursor = rest;
    }
    out.bits(oracle);
    drop(out);
    assert_eq!(copy, wire);
}

/// Copies two runs of `wire`, of any length and alignment, in each way that there is.
pub fn copies_agree_with_bitvec(wire: &[u8], u: &mut Unstructured<'_>) {
    let [first, second] = [(); 2].map(|()| {
        let rest = Cursor::new(wire).take_from(u.int_in_range(0..=wire.len() * 8).unwrap_or(0));
        rest.take(u.int_in_range(0..=rest.len()).unwrap_or(0))
    });
    let joined: BitBuf = first.iter_elements().chain(second.iter_elements()).collect();

    let mut copy = CowBits::from(first).copy_in(wire.into());
    assert_eq!(copy.as_raw_slice(), bits::to_bytes(first.as_bits()));
    bits::append(&mut copy, second);
    assert_eq!(copy, joined);
    // bitvec's own copy keeps the alignment of its source.
    let mut unaligned = BitBuf::from_bitslice(first.as_bits());
    assert_eq!(CowBits::from(&unaligned), first.as_bits().into());
    bits::append(&mut unaligned, second);
    assert_eq!(unaligned, joined);
    assert_eq!(CowBits::from(first) == second.into(), first.as_bits() == second.as_bits());

    let keep = u.int_in_range(0..=joined.len()).unwrap_or(0);
    let mut written = BitBuf::new();
    bits::extend(&mut written, |out| {
        [first, second].into_iter().for_each(|run| out.copy(run));
        out.truncate(keep);
        out.flag(false);
    });
    assert_eq!(written, joined[..keep].iter().by_vals().chain([false]).collect::<BitBuf>());
}
