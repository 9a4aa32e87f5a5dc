//! Inferring the bound of a class's field indexes, which is never sent.

use uewire_codec::actor::FieldBound;
use uewire_codec::bits::Cursor;
use uewire_codec::primitive::packed;

/// Every bound that is tried.
const ALL: Span = Span { first: 2, last: 4096 };

/// The bounds from `first` to `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Span {
    first: u32,
    last: u32,
}

/// The bounds under which all fields so far have ended at their block's last bit, in rising order.
/// It is empty until there is evidence.
#[derive(Clone, Debug, Default)]
pub(super) struct Bounds(Vec<Span>);

impl Bounds {
    /// Keeps the bounds that read `fields`, and says whether that has changed anything. Fields that
    /// none of them reads are taken for damaged, and change nothing.
    pub fn narrow(&mut self, fields: Cursor<'_>) -> bool {
        let is_whole = |&span: &Span| read_alike(fields, span) == (span.last, true);
        if !self.0.is_empty() && self.0.iter().all(is_whole) {
            return false;
        }
        let mut kept: Vec<Span> = Vec::new();
        for &Span { mut first, last: end } in if self.0.is_empty() { &[ALL] } else { &self.0[..] } {
            while first <= end {
                let (last, fits) = read_alike(fields, Span { first, last: end });
                match kept.last_mut() {
                    _ if !fits => {}
                    Some(previous) if previous.last + 1 == first => previous.last = last,
                    _ => kept.push(Span { first, last }),
                }
                first = last + 1;
            }
        }
        let has_changed = !kept.is_empty() && kept != self.0;
        if has_changed {
            self.0 = kept;
        }
        has_changed
    }

    /// The bound to read with: `inherited` if it fits, or else the smallest that fits and is at least
    /// `floor`, or else the smallest. `None` without evidence.
    pub fn choose(&self, inherited: Option<FieldBound>, floor: u32) -> Option<FieldBound> {
        let smallest = self.0.first()?.first;
        let fits =
            |bound: &FieldBound| self.0.iter().any(|it| (it.first..=it.last).contains(&bound.0));
        let above_floor =
            self.0.iter().find(|span| span.last >= floor).map(|it| it.first.max(floor));
        Some(inherited.filter(fits).unwrap_or(FieldBound(above_floor.unwrap_or(smallest))))
    }
}

/// Reads `fields` under the first bound of `span`. Gives the last bound that is sure to read them the
/// same way, and whether they end exactly.
fn read_alike(mut fields: Cursor<'_>, Span { first, mut last }: Span) -> (u32, bool) {
    // An index has this many bits, and one more if setting that would stay below the bound.
    let low_bits = (first - 1).ilog2();
    let top = 1 << low_bits;
    last = last.min(2 * top);
    while !fields.is_empty() {
        let Some((_, low)) = fields.uint(low_bits) else { return (last, false) };
        let has_top_bit = low as u32 + top < first;
        if !has_top_bit {
            last = last.min(low as u32 + top);
        }
        let rest = fields.uint(low_bits + u32::from(has_top_bit)).and_then(|(rest, _)| {
            let (rest, len) = packed(32)(rest).ok()?;
            rest.split(len as usize)
        });
        let Some((rest, _)) = rest else { return (last, false) };
        fields = rest;
    }
    (last, true)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use uewire_codec::actor::{Block, FieldIndex, NetField, NetFields, Target};
    use uewire_codec::bits::BitBuf;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_bounds_kept_are_those_under_which_the_codec_reads_the_fields(
            bound in 2..600_u32,
            calls in prop::collection::vec((any::<u32>(), prop::collection::vec(any::<bool>(), 0..40)), 1..4),
        ) {
            let field = |(index, bits): &(u32, Vec<bool>)| {
                NetField { index: FieldIndex(index % bound), bits: BitBuf::from_iter(bits).into() }
            };
            let fields = Vec::from_iter(calls.iter().map(field));
            let block = Block::of_fields(Target::Actor, &fields, FieldBound(bound)).unwrap();
            let mut bounds = Bounds::default();
            prop_assert!(bounds.narrow(block.payload.cursor()));
            let reads = |&bound: &u32| NetFields::new(block.payload.cursor(), FieldBound(bound)).all(|it| it.is_ok());
            let kept = bounds.0.iter().flat_map(|span| span.first..=span.last);
            prop_assert_eq!(Vec::from_iter(kept), Vec::from_iter((ALL.first..=ALL.last).filter(reads)));
        }
    }
}
