//! The datagrams that a search looks at, and the work that it may spend on them.

use std::cell::Cell;

use uewire_codec::bits::Cursor;
use uewire_codec::{Context, Datagram, Profile, Side};

use crate::plausible::is_plausible;

/// One UDP payload of a flow.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Payload<'a> {
    pub sender: Option<Side>,
    pub bytes: &'a [u8],
    /// Whether the capture lacks its end.
    pub is_cut: bool,
}

impl Payload<'_> {
    /// The sender. Where that is not known it matters little, so the client stands in.
    pub(super) fn side(&self) -> Side {
        self.sender.unwrap_or(Side::Client)
    }

    pub(super) fn swapped(self) -> Self {
        Self { sender: self.sender.map(Side::peer), ..self }
    }

    /// The number in the `width` bits from bit `at`.
    pub(super) fn field(&self, at: usize, width: u32) -> Option<u64> {
        Some(Cursor::new(self.bytes).split(at)?.0.uint(width)?.1)
    }

    /// Whether it decodes under `profile` to something that an engine could have sent.
    pub(super) fn reads_under(&self, profile: &Profile, budget: &Budget) -> bool {
        budget.spend(Work::Parse, self.bytes.len());
        is_plausible(&Datagram::decode(self.bytes, &Context::new(*profile, self.side())))
    }
}

/// A kind of work, with its cost for a short input. A unit takes about as long as one failed parse.
#[derive(Clone, Copy)]
pub(super) enum Work {
    /// Trying one layout on one datagram.
    Parse = 1,
    /// Reading the messages of one control bunch.
    Messages = 2,
    /// Decoding one datagram and following its channels.
    Score = 4,
    /// Testing each bit offset of one datagram for a landmark.
    Scan = 16,
}

/// Counts the work of one search. Every loop over candidates ends when it is spent.
pub(super) struct Budget {
    spent: Cell<u64>,
    limit: u64,
}

impl Budget {
    pub fn new(limit: u64) -> Self {
        Self { spent: Cell::new(0), limit }
    }

    /// Allows this much work from now on, if less is left.
    pub fn keep_room(&mut self, work: u64) {
        self.limit = self.limit.max(self.spent() + work);
    }

    pub fn spend(&self, work: Work, bytes: usize) {
        let per_length = match work {
            Work::Scan => 1,
            Work::Parse | Work::Messages | Work::Score => 1 + bytes as u64 / 256,
        };
        self.spent.set(self.spent.get() + work as u64 * per_length);
    }

    pub fn has_room(&self) -> bool {
        self.spent.get() < self.limit
    }

    pub fn spent(&self) -> u64 {
        self.spent.get()
    }
}
