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

/// Bounds that have read all fields so far alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Candidate {
    span: Span,
    /// How many more empty fields they have read than the candidate with the fewest. A wrong bound
    /// that fits mostly does so by cutting the zeros of a parameter into empty fields.
    excess: u64,
}

/// The bounds under which all fields so far have ended at their block's last bit, in rising order.
/// It is empty until there is evidence.
#[derive(Clone, Debug, Default)]
pub(super) struct Bounds(Vec<Candidate>);

impl Bounds {
    /// Keeps the bounds that read `fields`, and says whether that has changed anything. Fields that
    /// none of them reads are taken for damaged, and change nothing.
    pub fn narrow(&mut self, fields: Cursor<'_>) -> bool {
        let whole = |it: &Candidate| match read_alike(fields, it.span) {
            (last, empty_fields) if last == it.span.last => empty_fields,
            _ => None,
        };
        if let Some((first, others)) = self.0.split_first()
            && let Some(empty_fields) = whole(first)
            && others.iter().all(|other| whole(other) == Some(empty_fields))
        {
            return false;
        }
        let all = [Candidate { span: ALL, excess: 0 }];
        let mut kept: Vec<Candidate> = Vec::new();
        for candidate in if self.0.is_empty() { &all } else { &self.0[..] } {
            let Span { mut first, last: end } = candidate.span;
            while first <= end {
                let (last, empty_fields) = read_alike(fields, Span { first, last: end });
                if let Some(excess) = empty_fields.map(|count| candidate.excess + count) {
                    match kept.last_mut() {
                        Some(it) if it.span.last + 1 == first && it.excess == excess => {
                            it.span.last = last;
                        }
                        _ => kept.push(Candidate { span: Span { first, last }, excess }),
                    }
                }
                first = last + 1;
            }
        }
        let Some(fewest) = kept.iter().map(|it| it.excess).min() else { return false };
        kept.iter_mut().for_each(|it| it.excess -= fewest);
        let has_changed = kept != self.0;
        self.0 = kept;
        has_changed
    }

    /// The bound to read with: `inherited` if it fits. Otherwise those of at least `floor` come first, then
    /// those with the fewest empty fields, and then the smallest. `None` without evidence.
    pub fn choose(&self, inherited: Option<FieldBound>, floor: u32) -> Option<FieldBound> {
        let Span { first, last } =
            self.0.iter().min_by_key(|it| (it.span.last < floor, it.excess))?.span;
        let fits = |bound: &FieldBound| {
            self.0.iter().any(|it| (it.span.first..=it.span.last).contains(&bound.0))
        };
        let best = if last < floor { first } else { first.max(floor) };
        Some(inherited.filter(fits).unwrap_or(FieldBound(best)))
    }
}

/// Reads `fields` under the first bound of `span`. Gives the last bound that is sure to read them the
/// same way and, if they end exactly, how many are empty.
fn read_alike(mut fields: Cursor<'_>, Span { first, mut last }: Span) -> (u32, Option<u64>) {
    // An index has this many bits, and one more if setting that would stay below the bound.
    let low_bits = (first - 1).ilog2();
    let top = 1 << low_bits;
    last = last.min(2 * top);
    let mut empty_fields = 0;
    while !fields.is_empty() {
        let Some((_, low)) = fields.uint(low_bits) else { return (last, None) };
        let has_top_bit = low as u32 + top < first;
        if !has_top_bit {
            last = last.min(low as u32 + top);
        }
        let rest = fields.uint(low_bits + u32::from(has_top_bit)).and_then(|(rest, _)| {
            let (rest, len) = packed(32)(rest).ok()?;
            rest.split(len as usize)
        });
        let Some((rest, field)) = rest else { return (last, None) };
        empty_fields += u64::from(field.is_empty());
        fields = rest;
    }
    (last, Some(empty_fields))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use uewire_codec::actor::{Block, FieldIndex, NetField, NetFields, Target};
    use uewire_codec::bits::BitBuf;

    use super::*;

    #[test]
    fn the_zeros_of_a_small_number_are_not_taken_for_empty_calls() {
        let mut wrong = Vec::new();
        for (bound, index) in [(13, 10), (13, 11), (24, 17), (40, 33), (96, 60), (205, 130)] {
            for number in 1..=100_u64 {
                // The parameter is a flag that is set, and then an i32.
                let bits =
                    BitBuf::from_iter((0..33).map(|place| (2 * number + 1) >> place & 1 == 1));
                let call = [NetField { index: FieldIndex(index), bits: bits.into() }];
                let block = Block::of_fields(Target::Actor, &call, FieldBound(bound)).unwrap();
                let mut bounds = Bounds::default();
                bounds.narrow(block.payload.cursor());
                let read = NetFields::new(block.payload.cursor(), bounds.choose(None, 0).unwrap());
                if Vec::from_iter(read.flatten()) != call {
                    wrong.push((bound, index, number));
                }
            }
        }
        assert_eq!(wrong, []);
    }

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
            let kept = bounds.0.iter().flat_map(|it| it.span.first..=it.span.last);
            prop_assert_eq!(Vec::from_iter(kept), Vec::from_iter((ALL.first..=ALL.last).filter(reads)));
        }
    }
}
