//! Whether the client sends its messages in an order that a server accepts (rule S2).

use uewire_codec::message::MessageKind;
use uewire_proto::login::ServerLoginState;

use super::verdict::Verdict;

/// A message that the server's state did not allow.
#[derive(Debug)]
struct Offence {
    kind: MessageKind,
    state: ServerLoginState,
    frame: u64,
    /// How many packets the server had sent by then, while the capture may yet prove to lack a Welcome.
    in_doubt_after: Option<u64>,
}

#[derive(Debug, Default)]
pub(super) struct OrderCheck {
    /// The server's state, from Hello on, for as long as the capture has all that it depends on.
    state: Option<ServerLoginState>,
    offence: Option<Offence>,
}

impl OrderCheck {
    pub fn begin(&mut self) {
        self.state = Some(ServerLoginState::AwaitHello);
    }

    pub fn give_up(&mut self) {
        self.state = None;
    }

    pub fn add_welcome(&mut self) {
        if self.state == Some(ServerLoginState::JudgeLogin) {
            self.state = Some(ServerLoginState::AwaitJoin);
        }
    }

    /// Takes the client's next message. `server` counts the server's packets, unless they have a gap.
    pub fn add(&mut self, kind: MessageKind, frame: u64, server: Option<u64>) {
        let Some(state) = self.state else { return };
        self.state = match kind {
            _ if !state.allows(kind) => None,
            MessageKind::Hello => Some(ServerLoginState::AwaitLogin),
            MessageKind::Login => Some(ServerLoginState::JudgeLogin),
            MessageKind::Join | MessageKind::JoinNoPawn => Some(ServerLoginState::Joined),
            _ => Some(state),
        };
        if self.state.is_none() && server.is_some() {
            let may_answer_welcome =
                state == ServerLoginState::JudgeLogin && ServerLoginState::AwaitJoin.allows(kind);
            let in_doubt_after = server.filter(|_| may_answer_welcome);
            self.offence = Some(Offence { kind, state, frame, in_doubt_after });
        }
    }

    /// A missed packet shows only when a later one comes. So an offence in doubt stands once the
    /// server has sent again with no gap, and is dropped if there is one. `server` is as for `add`.
    pub fn review(&mut self, server: Option<u64>) {
        self.offence.take_if(|offence| offence.in_doubt_after.is_some() && server.is_none());
        if let Some(offence) = &mut self.offence {
            offence.in_doubt_after.take_if(|earlier| server != Some(*earlier));
        }
    }

    /// The verdict and its frame, if the client is to blame.
    pub fn verdict(&self) -> Option<(Verdict, u64)> {
        let offence = self.offence.as_ref().filter(|it| it.in_doubt_after.is_none())?;
        let stage = offence.state.stage().to_string();
        Some((
            Verdict::OutOfOrder { message: offence.kind.name(), stage, rule: "S2" },
            offence.frame,
        ))
    }
}
