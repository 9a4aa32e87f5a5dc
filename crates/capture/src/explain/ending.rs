//! How a connection ended: who closed it and why, or who fell silent.

use std::fmt;
use std::time::Duration;

use serde::Serialize;
use uewire_codec::Side;
use uewire_codec::message::Message;

use super::Moment;
use super::coverage::Coverage;
use crate::direction::SIDES;

/// A side is silent if the other has gone on for this long without an answer. Keep-alives come at
/// least once a second.
const SILENCE: Duration = Duration::from_secs(5);
/// Or for this many datagrams, in a transcript, which has no times.
const SILENT_DATAGRAMS: u64 = 64;
/// Both are silent if the capture goes on for as long as an engine waits before it times out.
const TIMEOUT: Duration = Duration::from_secs(60);

/// The ways in which a connection can stand at the end of a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EndingKind {
    /// A side closed the control channel, or gave its reason for leaving.
    Closed,
    /// A side stopped sending, or both did.
    Silent,
    /// Nothing shows that it ended.
    Open,
}

/// How a connection ended. `Display` quotes and escapes the reason.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ending {
    /// What happened.
    pub kind: EndingKind,
    /// The side that closed or fell silent, if it was one.
    pub by: Option<Side>,
    /// The text of Failure, CloseReason or SecurityViolation, or the name of a message that makes an
    /// engine close. It is not escaped.
    pub reason: Option<String>,
    /// The frame of the close, or the last one before the silence or the end of the capture.
    pub frame: u64,
    /// That frame's time in seconds.
    pub time: Option<f64>,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.kind, self.by) {
            (EndingKind::Closed, Some(side)) => write!(f, "the {side} closed")?,
            (EndingKind::Silent, Some(side)) => write!(f, "the {side} fell silent")?,
            (EndingKind::Silent, None) => f.write_str("both sides fell silent")?,
            _ => f.write_str("still open")?,
        }
        self.time.iter().try_for_each(|time| write!(f, " at {time:.3} s"))?;
        self.reason.iter().try_for_each(|reason| write!(f, ": {reason:?}"))
    }
}

/// Arrays are by side.
#[derive(Clone, Debug, Default)]
pub(super) struct EndingTracker {
    latest: [Option<Moment>; 2],
    /// How many datagrams each has sent since the other's latest.
    unanswered: [u64; 2],
    /// The frame of an ICMP error that says that its port is closed, unless it has sent since.
    port_closed: [Option<u64>; 2],
    /// The first close of the control channel.
    close: Option<(Side, Moment)>,
    /// The first reason that a side gave for ending the connection.
    farewell: Option<(Side, Moment, String)>,
    /// A client's latest report of an error, to which a server may answer by closing.
    complaint: Option<(Moment, String)>,
}

impl EndingTracker {
    pub fn add_datagram(&mut self, sender: Side, now: Moment) {
        self.latest[sender as usize] = Some(now);
        self.unanswered[sender as usize] += 1;
        self.unanswered[sender.peer() as usize] = 0;
        self.port_closed[sender as usize] = None;
    }

    pub fn add_port_closed(&mut self, side: Side, frame: u64) {
        self.port_closed[side as usize].get_or_insert(frame);
    }

    pub fn add_close(&mut self, sender: Side, now: Moment) {
        self.close.get_or_insert((sender, now));
    }

    pub fn add_message(&mut self, message: &Message, sender: Side, now: Moment) {
        // The answer to a close does not explain it.
        let answers_close = self.close.is_some_and(|(closer, _)| closer != sender);
        match message {
            Message::Failure { reason }
            | Message::CloseReason { reason }
            | Message::SecurityViolation { reason }
                if !answers_close =>
            {
                self.farewell.get_or_insert((sender, now, reason.text()));
            }
            Message::ActorChannelFailure { channel } => {
                self.complaint = Some((now, format!("ActorChannelFailure on channel {channel}")));
            }
            Message::Upgrade(_)
            | Message::IrisProtocolMismatch { .. }
            | Message::IrisNetRefHandleError { .. }
            | Message::IrisNetRefHandleErrorWithArray { .. } => {
                self.complaint = Some((now, message.name().into()))
            }
            _ => {}
        }
    }

    pub fn latest(&self, side: Side) -> Option<Moment> {
        self.latest[side as usize]
    }

    pub fn close(&self) -> Option<(Side, Moment)> {
        self.close
    }

    /// The side whose port an ICMP error has shown to be closed, and that error's frame.
    pub fn port_closed(&self) -> Option<(Side, u64)> {
        let closed =
            SIDES.into_iter().rev().find_map(|side| Some((side, self.port_closed[side as usize]?)));
        closed.filter(|_| self.close.is_none() && self.farewell.is_none())
    }

    fn is_silent(&self, side: Side, coverage: &Coverage) -> bool {
        let Some((own, peer)) = self.latest(side).zip(self.latest(side.peer())) else {
            return false;
        };
        let unanswered = self.unanswered[side.peer() as usize];
        let has_waited = match peer.since(own) {
            Some(wait) => wait >= SILENCE && unanswered >= 3,
            None => unanswered >= SILENT_DATAGRAMS,
        };
        (has_waited && !coverage.went_on_unseen(side)) || self.port_closed[side as usize].is_some()
    }

    /// How the connection stands when the capture has reached `end`.
    pub fn ending(&self, coverage: &Coverage, end: Moment) -> Option<Ending> {
        let ending = |kind: EndingKind, by: Option<Side>, reason: Option<String>, at: Moment| {
            Some(Ending { kind, by, reason, frame: at.frame, time: at.seconds() })
        };
        if let Some((side, at, reason)) = &self.farewell {
            return ending(EndingKind::Closed, Some(*side), Some(reason.clone()), *at);
        }
        if let Some((side, at)) = self.close {
            let is_recent =
                |(when, _): &&(Moment, String)| at.since(*when).is_none_or(|wait| wait < SILENCE);
            let reason =
                self.complaint.as_ref().filter(is_recent).map(|(_, reason)| reason.clone());
            return ending(EndingKind::Closed, Some(side), reason, at);
        }
        if let Some(side) = SIDES.into_iter().find(|&side| self.is_silent(side, coverage)) {
            return ending(EndingKind::Silent, Some(side), None, self.latest(side)?);
        }
        let last = self.latest.into_iter().flatten().max_by_key(|moment| moment.frame)?;
        let is_over = end.since(last).is_some_and(|wait| wait >= TIMEOUT);
        // Where packets may be missing, so may a close.
        let is_all_seen = SIDES
            .iter()
            .all(|&side| self.latest(side).is_some() && coverage.gap_of(side).is_none());
        ending(
            if is_over && is_all_seen { EndingKind::Silent } else { EndingKind::Open },
            None,
            None,
            last,
        )
    }
}
