//! One direction of one channel.

use std::collections::BTreeMap;

use uewire_proto::channel::Export;
use uewire_proto::codec::bits::{self, BitBuf};
use uewire_proto::codec::bunch::{Bunch, ChannelKind};
use uewire_proto::{Limits, WholeBunch};

use super::{Taken, unwrap};
use crate::tables::ASSEMBLY;

#[derive(Debug, PartialEq)]
pub(super) enum Outcome {
    Whole(WholeBunch),
    Skipped,
    Violation,
}

#[derive(Clone, Debug)]
pub(super) struct Stream {
    pub next: i64,
    held: BTreeMap<i64, Bunch<'static>>,
    pub joining: &'static str,
    /// What has been joined, and the packet of its latest piece.
    so_far: Option<(WholeBunch, i64)>,
}

fn whole(piece: &Bunch<'_>, payload: BitBuf) -> WholeBunch {
    let mut bunch = WholeBunch::unreliable(piece.channel, payload);
    (bunch.kind, bunch.reliable, bunch.open) =
        (piece.kind.as_ref().map(ChannelKind::to_static), piece.reliable.is_some(), piece.open);
    bunch.inline_exports = piece.exports && piece.partial.is_none();
    with_flags_of(piece, bunch)
}

fn with_flags_of(piece: &Bunch<'_>, mut bunch: WholeBunch) -> WholeBunch {
    (bunch.close, bunch.paused, bunch.must_be_mapped, bunch.extra_flags) =
        (piece.close, piece.paused, piece.must_be_mapped, piece.extra_flags);
    bunch
}

impl Stream {
    pub fn new(first: i64) -> Self {
        Self { next: first, held: BTreeMap::new(), joining: "None", so_far: None }
    }

    /// Whether nothing is held or being joined.
    pub fn is_empty(&self) -> bool {
        self.held.is_empty() && self.joining == "None"
    }

    pub fn receive(
        &mut self,
        bunch: &Bunch<'_>,
        packet: i64,
        limits: &Limits,
        taken: &mut Taken,
    ) -> Vec<Outcome> {
        let Some(seq) = bunch.reliable else {
            return Vec::from_iter(self.join(bunch, packet, limits, taken));
        };
        let number = unwrap(seq.get(), self.next, seq.bits());
        if number > self.next {
            self.held.entry(number).or_insert_with(|| bunch.clone().into_owned());
            return Vec::from_iter(
                (self.held.len() >= limits.reliable_buffer.into()).then_some(Outcome::Violation),
            );
        }
        let (mut outcomes, mut due) = (Vec::new(), (number == self.next).then(|| bunch.borrowed()));
        while let Some(bunch) = due {
            self.next += 1;
            outcomes.extend(self.join(&bunch, packet, limits, taken));
            due = self.held.remove(&self.next);
        }
        outcomes
    }

    fn join(
        &mut self,
        piece: &Bunch<'_>,
        packet: i64,
        limits: &Limits,
        taken: &mut Taken,
    ) -> Option<Outcome> {
        let has_hole = self.joining == "Unreliable"
            && self.so_far.as_ref().is_some_and(|(_, latest)| packet > latest + 1);
        let input = match (piece.reliable.is_some(), piece.partial.map(|partial| partial.first)) {
            (false, None) => "unreliable whole",
            (true, None) => "reliable whole",
            (false, Some(true)) => "unreliable first piece",
            (true, Some(true)) => "reliable first piece",
            (false, Some(false)) if has_hole => "unreliable piece after a hole",
            (false, Some(false)) => "unreliable later piece",
            (true, Some(false)) => "reliable later piece",
        };
        let mut bunch = match taken.step(&ASSEMBLY, &mut self.joining, input)?.does {
            "deliver" => return Some(Outcome::Whole(whole(piece, bits::copy(&piece.payload)))),
            "skip" => return Some(Outcome::Skipped),
            "violation" => return Some(Outcome::Violation),
            "begin" => whole(piece, BitBuf::new()),
            _ => self.so_far.take()?.0,
        };

        let partial = piece.partial?;
        if piece.exports {
            bunch.exports.push(Export::new(bits::copy(&piece.payload)));
        } else {
            bits::extend(&mut bunch.payload, |out| out.bits(&piece.payload));
            if partial.ends_custom_exports {
                let mut block = Export::new(std::mem::take(&mut bunch.payload));
                block.custom = true;
                bunch.exports.push(block);
            }
        }
        let export_bytes: usize =
            bunch.exports.iter().map(|export| size_of::<Export>() + export.bits.len() / 8).sum();
        let end =
            if export_bytes > limits.bunch_bytes || bunch.payload.len() > limits.bunch_bytes * 8 {
                "end of piece over the limit"
            } else if (partial.last && piece.exports)
                || (!partial.last && !bunch.payload.len().is_multiple_of(8))
            {
                "end of misshapen piece"
            } else if partial.last {
                "end of last piece"
            } else {
                self.so_far = Some((bunch, packet));
                return None;
            };
        let row = taken.step(&ASSEMBLY, &mut self.joining, end)?;
        Some(if row.does == "deliver" {
            Outcome::Whole(with_flags_of(piece, bunch))
        } else {
            Outcome::Violation
        })
    }
}
