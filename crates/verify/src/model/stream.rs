//! One direction of one channel (`spec/channel.md`): reliable order, and reassembly.

use std::collections::BTreeMap;

use uewire_proto::channel::{ChannelError, Export};
use uewire_proto::codec::bits::{self, BitBuf};
use uewire_proto::codec::bunch::{Bunch, ChannelKind};
use uewire_proto::codec::primitive::Name;
use uewire_proto::{Limits, WholeBunch};

use super::{Env, extend};
use crate::tables::rows::reassembly::{Action, Input, State};

#[derive(Debug)]
pub(super) enum Arrival {
    Whole(WholeBunch),
    /// The bunch is dropped, and its packet must not be acked.
    Skipped,
    Violation(&'static str, ChannelError),
}

/// What a payload's buffer counts against a limit (R3).
fn buffer_bytes(payload: &BitBuf) -> usize {
    payload.len().div_ceil(8).next_power_of_two().max(16)
}

/// What a channel's kind counts against a limit (R3).
pub(super) fn name_bytes(kind: Option<&ChannelKind<'_>>) -> usize {
    if let Some(ChannelKind::Name(Name::Text { text, .. })) = kind { text.units().len() } else { 0 }
}

/// What a whole bunch counts against a limit (R3, E6).
pub(super) fn counted_bytes(bunch: &WholeBunch) -> usize {
    let exports: usize = bunch.exports.iter().map(|export| 64 + buffer_bytes(&export.bits)).sum();
    buffer_bytes(&bunch.payload) + name_bytes(bunch.kind.as_ref()) + exports
}

fn held_bytes(bunch: &Bunch<'_>) -> usize {
    192 + bunch.payload.len().div_ceil(8) + name_bytes(bunch.kind.as_ref())
}

/// A whole bunch with what its first fragment decides (R8).
fn begun_by(first: &Bunch<'_>, payload: BitBuf) -> WholeBunch {
    let mut bunch = WholeBunch::unreliable(first.channel, payload);
    bunch.kind = first.kind.as_ref().map(ChannelKind::to_static);
    bunch.reliable = first.reliable.is_some();
    bunch.open = first.open;
    bunch.inline_exports = first.exports && first.partial.is_none();
    bunch
}

/// The bunch with what its last fragment decides (R8).
fn ended_by(last: &Bunch<'_>, mut bunch: WholeBunch) -> WholeBunch {
    bunch.close = last.close;
    bunch.paused = last.paused;
    bunch.must_be_mapped = last.must_be_mapped;
    bunch.extra_flags = last.extra_flags;
    bunch
}

#[derive(Debug)]
pub(super) struct Reassembly {
    state: State,
    /// The fragments so far, and the packet of the latest.
    so_far: Option<Box<(WholeBunch, i64)>>,
}

impl Reassembly {
    pub const EMPTY: Self = Self { state: State::None, so_far: None };

    pub fn is_unreliable(&self) -> bool {
        self.state == State::Unreliable
    }

    /// Takes the next bunch in order; `None` if it is a fragment that more must follow.
    pub fn add(
        &mut self,
        bunch: &Bunch<'_>,
        packet: i64,
        limits: &Limits,
        env: &mut Env,
    ) -> Option<Arrival> {
        let has_hole = self.is_unreliable()
            && self.so_far.as_ref().is_some_and(|so_far| packet > so_far.1 + 1);
        let is_first = bunch.partial.map(|partial| partial.first);
        let input = match (bunch.reliable.is_some(), is_first) {
            (false, None) => Input::UnreliableWhole,
            (true, None) => Input::ReliableWhole,
            (false, Some(true)) => Input::UnreliableFirst,
            (true, Some(true)) => Input::ReliableFirst,
            (false, Some(false)) if has_hole => Input::UnreliableAfterHole,
            (false, Some(false)) => Input::UnreliableLater,
            (true, Some(false)) => Input::ReliableLater,
        };
        let row = env.step(&mut self.state, input)?;
        if self.state == State::None {
            self.so_far = None;
        }
        let whole = match row.actions[0] {
            Action::Deliver => {
                let whole = begun_by(bunch, bits::copy(&bunch.payload));
                return Some(Arrival::Whole(ended_by(bunch, whole)));
            }
            Action::Skip => return Some(Arrival::Skipped),
            Action::Violation if input == Input::ReliableLater => {
                return Some(Arrival::Violation("R14", ChannelError::NoFirstPiece));
            }
            Action::Violation => {
                return Some(Arrival::Violation("R14", ChannelError::Interrupted));
            }
            Action::Begin => begun_by(bunch, BitBuf::new()),
            Action::Append => self.so_far.take()?.0,
        };
        self.append(whole, bunch, packet, limits, env)
    }

    fn append(
        &mut self,
        mut whole: WholeBunch,
        fragment: &Bunch<'_>,
        packet: i64,
        limits: &Limits,
        env: &mut Env,
    ) -> Option<Arrival> {
        let partial = fragment.partial?;
        if fragment.exports {
            whole.exports.push(Export::new(bits::copy(&fragment.payload)));
        } else {
            bits::append(&mut whole.payload, fragment.payload.cursor());
            if partial.ends_custom_exports {
                let mut block = Export::new(std::mem::take(&mut whole.payload));
                block.custom = true;
                whole.exports.push(block);
            }
        }

        let limit = limits.bunch_bytes;
        let export_bytes: usize = whole.exports.iter().map(|block| 32 + block.bits.len() / 8).sum();
        let (input, error) = if export_bytes > limit || whole.payload.len() > limit * 8 {
            (Input::EndOverLimit, Some(ChannelError::TooLarge(limit)))
        } else if partial.last && fragment.exports {
            (Input::EndOfMisshapen, Some(ChannelError::EndsInExports))
        } else if partial.last {
            (Input::EndOfLast, None)
        } else if !whole.payload.len().is_multiple_of(8) {
            (Input::EndOfMisshapen, Some(ChannelError::Misaligned))
        } else {
            self.so_far = Some(Box::new((whole, packet)));
            return None;
        };
        self.so_far = None;
        let rule = env.step(&mut self.state, input)?.rule;
        Some(match error {
            Some(error) => Arrival::Violation(rule, error),
            None => Arrival::Whole(ended_by(fragment, whole)),
        })
    }
}

#[derive(Debug)]
pub(super) struct Stream {
    /// The reliable number that is due.
    pub next: i64,
    held: BTreeMap<i64, Bunch<'static>>,
    held_bytes: usize,
    pub reassembly: Reassembly,
}

impl Stream {
    pub fn new(first: i64) -> Self {
        Self { next: first, held: BTreeMap::new(), held_bytes: 0, reassembly: Reassembly::EMPTY }
    }

    pub fn has_gap(&self) -> bool {
        !self.held.is_empty()
    }

    /// What the bunches that wait count against `receive_bytes` (R3).
    pub fn counted_bytes(&self) -> usize {
        let so_far = self.reassembly.so_far.as_ref();
        self.held_bytes + so_far.map_or(0, |so_far| 256 + counted_bytes(&so_far.0))
    }

    /// Takes a bunch, and gives what comes of it and of those that waited for it (R2).
    pub fn receive(
        &mut self,
        bunch: &Bunch<'_>,
        packet: i64,
        limits: &Limits,
        env: &mut Env,
    ) -> Vec<Arrival> {
        let Some(seq) = bunch.reliable else {
            return Vec::from_iter(self.reassembly.add(bunch, packet, limits, env));
        };
        let number = extend(seq.get(), self.next, seq.bits());
        let mut arrivals = Vec::new();
        if number > self.next && !self.held.contains_key(&number) {
            self.held_bytes += held_bytes(bunch);
            self.held.insert(number, bunch.clone().into_owned());
            if self.held.len() >= limits.reliable_buffer.into() {
                arrivals.push(Arrival::Violation("R3", ChannelError::QueueFull));
            }
        }
        let mut due = (number == self.next).then(|| bunch.borrowed());
        while let Some(bunch) = due {
            self.next += 1;
            arrivals.extend(self.reassembly.add(&bunch, packet, limits, env));
            due = self.held.remove(&self.next);
            self.held_bytes -= due.as_ref().map_or(0, held_bytes);
        }
        arrivals
    }
}
