//! Drawing choices from a fuzzer's input. Input that has run out gives the simplest one.

use std::ops::RangeInclusive;

use arbitrary::{Arbitrary, Unstructured, unstructured::Int};
use uewire_codec::bits::Bits;
use uewire_codec::{Context, generate};

pub fn any<'a, T: Arbitrary<'a> + Default>(u: &mut Unstructured<'a>) -> T {
    u.arbitrary().unwrap_or_default()
}

pub fn within<T: Int>(u: &mut Unstructured<'_>, range: RangeInclusive<T>) -> T {
    let lowest = *range.start();
    u.int_in_range(range).unwrap_or(lowest)
}

pub fn pick<T: Clone>(u: &mut Unstructured<'_>, items: &[T]) -> T {
    items[within(u, 0..=items.len() - 1)].clone()
}

/// A context, and the rest of the input both as wire bytes and as choices.
pub fn split(data: &[u8]) -> (Context, &[u8], Unstructured<'_>) {
    let mut u = Unstructured::new(data);
    let cx = generate::context(&mut u);
    let rest = u.take_rest();
    (cx, rest, Unstructured::new(rest))
}

pub fn flip(bits: &mut Bits, u: &mut Unstructured<'_>) {
    if let Ok(index) = u.choose_index(bits.len()) {
        let old = bits[index];
        bits.set(index, !old);
    }
}

/// Choices from the end of the input, which the generators seldom reach.
pub fn from_the_end(wire: &[u8]) -> Vec<u8> {
    wire.iter().rev().take(32).copied().collect()
}

/// Four contexts close to `cx`.
pub fn neighbours(cx: &Context, wire: &[u8]) -> [Context; 4] {
    let choices = from_the_end(wire);
    let mut u = Unstructured::new(&choices);
    [(); 4].map(|()| generate::neighbour(&mut u, cx))
}
