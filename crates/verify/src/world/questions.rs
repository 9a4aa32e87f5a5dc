//! The ids with which a client has asked its application, and which of them an answer names.

use uewire_proto::ClientEvent;
use uewire_proto::travel::TravelId;
use uewire_sim::scenario::{Call, Handle};

/// The travels that have asked one kind of question: the latest, and the one before.
#[derive(Clone, Copy, Debug, Default)]
struct Asked {
    latest: TravelId,
    earlier: TravelId,
}

/// The questions that a client has asked its application.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Questions {
    host: Asked,
    login: Asked,
    map: Asked,
}

impl Questions {
    pub fn note(&mut self, event: &ClientEvent) {
        let (asked, id) = match *event {
            ClientEvent::Resolve { id, .. } => (&mut self.host, id),
            // One login may ask for its key and then for its Login.
            ClientEvent::NeedKey { id, .. } | ClientEvent::Challenge { id, .. }
                if id != self.login.latest =>
            {
                (&mut self.login, id)
            }
            ClientEvent::LoadMap { id, .. } => (&mut self.map, id),
            _ => return,
        };
        *asked = Asked { latest: id, earlier: asked.latest };
    }

    /// Whether a client's call names a travel.
    pub fn is_answer(call: Call) -> bool {
        use Call::{Encrypt, Login, MapFailed, MapLoaded, OldMapLoaded, Unresolved, Yes};
        matches!(call, Encrypt | Login | MapLoaded | OldMapLoaded | MapFailed | Yes | Unresolved)
    }

    fn answered_by(self, call: Call) -> Asked {
        match call {
            Call::Encrypt | Call::Login => self.login,
            Call::Yes | Call::Unresolved => self.host,
            _ => self.map,
        }
    }

    /// The id that an answer names, and whether it is that of the latest question. A foreign one is
    /// taken from the questions of another client.
    pub fn id_for(self, call: Call, handle: Handle, foreign: Self) -> (TravelId, bool) {
        match if call == Call::OldMapLoaded { Handle::Ended } else { handle } {
            Handle::Live => (self.answered_by(call).latest, true),
            Handle::Ended => (self.answered_by(call).earlier, false),
            Handle::Foreign => (foreign.answered_by(call).latest, false),
        }
    }
}
