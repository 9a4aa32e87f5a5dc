//! The verdict on a login, and its cause. A side is blamed for not sending something only where the
//! capture is known to be complete.

use std::time::Duration;

use uewire_codec::Side;

use super::{LoginTracker, Progress, REFUSAL_TIME, Stage};
use crate::Conversation;
use crate::direction::SIDES;
use crate::explain::coverage::{Gap, Missing};
use crate::explain::numbering::Misnumbered;
use crate::explain::{Cause, Ending, Moment, Verdict};

/// An answer that has not come after this long is not on its way.
const PATIENCE: Duration = Duration::from_millis(900);
/// A client that has been loading for less than this has not stalled.
const LOAD_TIME: Duration = Duration::from_secs(2);

/// What a login has come to.
#[derive(Clone, Debug)]
pub(crate) struct Conclusion {
    pub verdict: Verdict,
    /// The frames that show it.
    pub frames: Vec<u64>,
    pub cause: Option<Cause>,
    /// The verdict and its cause in words.
    pub text: String,
    pub ending: Option<Ending>,
}

impl LoginTracker {
    /// The frame from which the rest cannot be read, if there is one.
    fn encrypted_since(&self) -> Option<u64> {
        let trailing = self.opaque_since.into_iter().flatten().min();
        // In a game under way, a compressed packet now and then hides nothing of the verdict.
        self.encryption_ack_frame
            .or(trailing.filter(|_| self.progress.is_some() || self.opaque_surplus > 0))
    }

    /// What the login has come to when the capture has reached `end`.
    pub fn conclude(&self, conversation: &Conversation, end: Moment) -> Conclusion {
        let (verdict, mut frames) = self.verdict(conversation, end);
        let (cause, why) = self.cause(conversation).unzip();
        let text = match (&verdict, why) {
            (_, None) => verdict.to_string(),
            // The cause replaces the list of what may be wrong.
            (Verdict::NoAnswer, Some(why)) => format!("no answer: {why}"),
            (Verdict::Unfinished { .. }, Some(why)) => format!("unfinished: {why}"),
            (_, Some(why)) => format!("{verdict}; {why}"),
        };
        let icmp = self.ending.port_closed().filter(|_| !self.has_reached(Stage::Connected));
        frames.extend(icmp.map(|(_, frame)| frame));
        frames.sort_unstable();
        frames.dedup();
        let was_connected = self.has_reached(Stage::Connected) || self.has_packets != [false; 2];
        let ending = self.ending.ending(&self.coverage, end).filter(|_| was_connected);
        Conclusion { verdict, frames, cause, text, ending }
    }

    /// The cause, and what it means in words.
    fn cause(&self, conversation: &Conversation) -> Option<(Cause, String)> {
        if let Some(misnumbered) = self.misnumbered() {
            return Some((Cause::WrongReliableSequence, misnumbered.to_string()));
        }
        if let Some((side, _)) = self.ending.port_closed() {
            let text = format!("ICMP says that nothing listens at the {side}'s port");
            return Some((Cause::PortClosed, text));
        }
        if self.is_echoed() {
            let text = "the port is reachable, but what listens there echoes the client's datagrams and is no game server";
            return Some((Cause::Echo, text.into()));
        }
        let Progress { stage, at, .. } = self.progress?;
        let keeps_asking = self.retries.count >= 2
            && self.retries.latest.is_some_and(|latest| latest.has_waited(at, PATIENCE));
        let is_unheard = match stage {
            Stage::Cookie => keeps_asking,
            Stage::Connected => {
                keeps_asking && self.has_repeated_ack && !self.has_packets[Side::Client as usize]
            }
            _ => false,
        };
        let source = conversation.reply_source.filter(|_| stage < Stage::Connected || is_unheard);
        if let Some(source) = source {
            let text = format!(
                "the replies come from {source}, which the client did not ask, so it ignores them"
            );
            return Some((Cause::WrongSource, text));
        }
        let text = "the server answers and the client keeps asking, so the answers do not reach it";
        is_unheard.then(|| (Cause::NoReturnPath, text.into()))
    }

    fn is_echoed(&self) -> bool {
        self.has_echo && self.stage() == Some(Stage::Initial)
    }

    fn misnumbered(&self) -> Option<Misnumbered> {
        let got_in = matches!(self.stage(), Some(Stage::Joined | Stage::Beacon));
        self.numbering.misnumbered.filter(|_| !got_in)
    }

    fn verdict(&self, conversation: &Conversation, end: Moment) -> (Verdict, Vec<u64>) {
        let is_joined = self.stage() == Some(Stage::Joined);
        // If the server welcomed the client afterwards and let it join, the game allows that order.
        let offence = self.order.verdict().filter(|&(_, frame)| {
            self.misnumbered().is_none() && !(is_joined && Some(frame) < self.welcome_frame)
        });
        let offence = offence.map(|(verdict, frame)| (verdict, vec![frame]));
        let findings = offence.into_iter().chain(self.decided.clone());
        if let Some(earliest) = findings.min_by_key(|(_, frames)| frames.last().copied()) {
            return earliest;
        }
        if let Some(Misnumbered { side, frame, .. }) = self.misnumbered() {
            let delivered = if side == Side::Client { Stage::Connected } else { Stage::Hello };
            let closed_by = self.ending.close().map(|(side, _)| side);
            let (_, awaited) = delivered.awaited();
            return (Verdict::Unfinished { awaited, closed_by }, vec![frame]);
        }
        let Some(Progress { stage, at, previous_frame }) = self.progress else {
            return match self.encrypted_since() {
                Some(frame) => (Verdict::Encrypted, vec![frame]),
                None => self.verdict_without_login(),
            };
        };
        let proof = || previous_frame.into_iter().chain([at.frame]).collect();
        if stage == Stage::Beacon {
            return (Verdict::Beacon { beacon_type: self.beacon_type.clone() }, proof());
        }
        if is_joined {
            return match self.may_hide_refusal(at) {
                Some(gap) => (incomplete(gap, "the server's answer to Join"), proof()),
                None => (Verdict::Joined, proof()),
            };
        }
        if let Some(frame) = self.encrypted_since() {
            return (Verdict::Encrypted, vec![frame]);
        }
        let last_frame =
            SIDES.iter().filter_map(|&side| self.ending.latest(side)).map(|it| it.frame).max();
        let frames = [at.frame]
            .into_iter()
            .chain(self.ending.close().map(|close| close.1.frame).or(last_frame));
        (self.verdict_on_silence(stage, at, conversation, end), frames.collect())
    }

    fn verdict_without_login(&self) -> (Verdict, Vec<u64>) {
        let frames = self.first_frame.into_iter().collect();
        // If no packet at all could be read, nothing shows that a game was under way.
        let gap = SIDES.into_iter().find_map(|side| self.coverage.gap_of(side));
        match gap.filter(|_| self.has_packets == [false; 2]) {
            Some(gap) => (incomplete(gap, "the login"), frames),
            None => (Verdict::MidStream, frames),
        }
    }

    /// A server acks a Join that it refuses too. If the connection then closes at once, the Failure may
    /// be in a packet that the capture lacks.
    fn may_hide_refusal(&self, joined: Moment) -> Option<Gap> {
        let (_, closed) = self.ending.close().filter(|_| !self.has_actors)?;
        let is_soon = closed.since(joined).is_none_or(|wait| wait < REFUSAL_TIME);
        let lacks_welcome = self
            .welcome_frame
            .is_none()
            .then_some(Gap { side: Side::Server, missing: Missing::Packet });
        self.gap_of(Side::Server).or(lacks_welcome).filter(|_| is_soon)
    }

    /// The verdict on a login whose next step is not in the capture.
    fn verdict_on_silence(
        &self,
        stage: Stage,
        at: Moment,
        conversation: &Conversation,
        end: Moment,
    ) -> Verdict {
        if self.is_echoed() {
            return Verdict::NoAnswer;
        }
        let (next, awaited) = match self.handler_waiting.filter(|_| stage == Stage::Connected) {
            Some(Side::Client) => (Side::Server, "the server's answer in a handler's exchange"),
            Some(Side::Server) => (Side::Client, "the client's answer in a handler's exchange"),
            None => stage.awaited(),
        };
        let closed_by = self.ending.close().map(|(side, _)| side);
        // A stall needs only the client's packets to prove it, unless a Failure may have ended it.
        let needs_both = stage != Stage::Welcome || closed_by.is_some();
        let gap = self.gap_of(next).or_else(|| self.gap_of(next.peer()).filter(|_| needs_both));
        let is_absent = |gap: &Gap| gap.missing == Missing::Direction;
        let absent = SIDES.into_iter().filter_map(|side| self.gap_of(side)).find(is_absent);
        // An initial packet that drew only an unreadable reply is still unanswered.
        if let Some(gap) =
            absent.or(gap).filter(|gap| stage > Stage::Initial || gap.missing == Missing::CutFrames)
        {
            return incomplete(gap, awaited);
        }
        let is_port_closed =
            self.ending.port_closed().is_some_and(|(side, _)| side == Side::Server);
        let got_no_answer = self.retries.count > 0 || is_port_closed;
        let has_lasted = |side: Side| {
            self.ending.latest(side).is_some_and(|latest| {
                latest.frame > at.frame + 2 && latest.has_waited(at, LOAD_TIME)
            })
        };
        match stage {
            Stage::Initial
                if got_no_answer || end.since(at).is_some_and(|wait| wait >= PATIENCE) =>
            {
                Verdict::NoAnswer
            }
            Stage::Cookie if conversation.reply_source.is_some() => Verdict::NoAnswer,
            Stage::Response if got_no_answer => Verdict::CookieNotAccepted,
            Stage::Welcome if closed_by.is_some() || SIDES.into_iter().any(has_lasted) => {
                Verdict::StalledLoading
            }
            _ => Verdict::Unfinished { awaited, closed_by },
        }
    }
}

fn incomplete(gap: Gap, awaited: &'static str) -> Verdict {
    Verdict::Incomplete { missing: gap.missing, side: gap.side, awaited }
}
