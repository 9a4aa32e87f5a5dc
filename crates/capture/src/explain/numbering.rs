//! Whether each side starts its reliable sequence where the cookie says.
//!
//! A program that replays a recorded message keeps that session's number. Its peer acks the packet and
//! never delivers the message, so the peer seems to be the one that is silent.

use std::fmt;

use uewire_codec::bunch::Bunch;
use uewire_codec::{ChannelSeq, Context, Side};

use super::coverage::Coverage;

/// The most control bunches that may be in packets that the capture lacks.
const MOST_MISSED: i32 = 32;

/// A side's first reliable bunch on the control channel, which has the wrong number.
#[derive(Clone, Copy, Debug)]
pub(super) struct Misnumbered {
    pub side: Side,
    pub frame: u64,
    found: ChannelSeq,
    expected: ChannelSeq,
}

impl fmt::Display for Misnumbered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { side, found, expected, .. } = self;
        write!(
            f,
            "the {side}'s first reliable sequence number is {found}, but the cookie sets {expected}, so its messages are not delivered"
        )
    }
}

#[derive(Debug, Default)]
pub(super) struct NumberingCheck {
    /// By side, whether it has sent a reliable bunch on the control channel.
    has_begun: [bool; 2],
    pub misnumbered: Option<Misnumbered>,
}

impl NumberingCheck {
    /// Takes a bunch of the control channel.
    pub fn add(&mut self, bunch: &Bunch<'_>, frame: u64, coverage: &Coverage, cx: &Context) {
        let side = cx.sender;
        let Some(found) = bunch.reliable else { return };
        let is_first = !std::mem::replace(&mut self.has_begun[side as usize], true);
        let Some(expected) = coverage.first_reliable(cx) else { return };
        let may_follow_others = !bunch.open
            && coverage.has_skipped(side)
            && (1..=MOST_MISSED).contains(&found.since(expected));
        if found == expected {
            self.misnumbered.take_if(|earlier| earlier.side == side);
        } else if is_first && !may_follow_others {
            self.misnumbered.get_or_insert(Misnumbered { side, frame, found, expected });
        }
    }

    /// Notes that `sender` has answered its peer. It took the peer's number then, as games do that
    /// ignore the cookie.
    pub fn add_answer(&mut self, sender: Side) {
        self.misnumbered.take_if(|earlier| earlier.side == sender.peer());
    }
}
