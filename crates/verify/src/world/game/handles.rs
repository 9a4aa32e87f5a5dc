//! Which connection and which actor a step of a game names, and whether its call may fail.

use std::fmt::Debug;
use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use uewire_proto::channel::ChannelError;
use uewire_proto::codec::Profile;
use uewire_proto::codec::primitive::NetGuid;
use uewire_proto::player::{ActorId, PlayerError};
use uewire_proto::{CallError, ConnectionId};
use uewire_sim::report::{Checked, broken, require};
use uewire_sim::scenario::{GameStep, Handle, Subject, Switch};

use super::Game;
use crate::model::player::{Kind, ServerIndex, Session};

/// The first controller of a server that is no part of the game.
static FOREIGN: LazyLock<Option<ActorId>> = LazyLock::new(|| {
    let mut other = uewire_sim::player::pair(Profile::default(), u64::MAX).ok()?;
    other.run_for(Duration::from_secs(1));
    other.servers[0].server.controllers().next()
});

/// A server, and the connection that its application names.
#[derive(Clone, Copy, Debug)]
pub(super) struct Callee {
    pub server: ServerIndex,
    pub id: ConnectionId,
    /// The client's address; `None` if the connection is another server's.
    pub address: Option<SocketAddr>,
}

/// The actor that `back` picks among those of the game, counting back from the latest.
fn pick(
    actors: impl DoubleEndedIterator<Item = (NetGuid, Kind)> + Clone,
    back: usize,
) -> Option<NetGuid> {
    let spawned = actors.filter(|(_, kind)| matches!(kind, Kind::Hero | Kind::Unknown));
    spawned.rev().cycle().nth(back).map(|(object, _)| object)
}

impl Game {
    /// A live handle is that of the client's latest connection, even if that has ended.
    pub(super) fn callee(&self, client: usize, handle: Handle) -> Option<Callee> {
        let host = self.guests[client].address.ip();
        let mut own = self.model.sessions.iter().rev().filter(|(address, _)| address.ip() == host);
        let is_named = |it: &Session| it.id.is_some() && (handle != Handle::Ended || it.has_ended);
        let (&address, session) = own.find(|(_, session)| is_named(session))?;
        Some(match handle {
            Handle::Foreign => {
                Callee { server: session.server, id: (*FOREIGN)?.connection(), address: None }
            }
            _ => Callee { server: session.server, id: session.id?, address: Some(address) },
        })
    }

    pub(super) fn session(&self, callee: Callee) -> Option<&Session> {
        self.model.sessions.get(&callee.address?)
    }

    pub(super) fn session_mut(&mut self, callee: Callee) -> Option<&mut Session> {
        self.model.sessions.get_mut(&callee.address?)
    }

    pub(super) fn has_controller(&self, callee: Callee) -> bool {
        self.session(callee).is_some_and(Session::has_controller)
    }

    /// Whether it takes the stock RPCs. A beacon's actor has none.
    pub(super) fn is_player(&self, callee: Callee) -> bool {
        self.has_controller(callee) && !self.model.has_beacons
    }

    /// The actor that `back` picks among those of a server for which `is_candidate` holds.
    pub(super) fn spawned(
        &self,
        server: ServerIndex,
        back: usize,
        is_candidate: impl Fn(NetGuid) -> bool + Clone,
    ) -> Option<NetGuid> {
        let actors = self.model.actors[server.0].iter().map(|(object, actor)| (object, actor.kind));
        pick(actors.filter(move |&(object, _)| is_candidate(object)), back)
    }

    /// The actor that a step names.
    pub(super) fn subject(
        &self,
        session: &Session,
        step: &GameStep,
        is_candidate: impl Fn(NetGuid) -> bool + Clone,
    ) -> Option<NetGuid> {
        match step.on {
            Subject::Spawned => self.spawned(session.server, step.actor.into(), is_candidate),
            Subject::Controller => session.controller,
            Subject::PlayerState => session.player_state,
            Subject::Told => self.told,
        }
    }

    /// The handle that a step names, and whether its actor is open.
    ///
    /// A shared actor opens in its turn, so the server is asked. It may say so only of one in sight.
    pub(super) fn actor_handle(
        &mut self,
        callee: Callee,
        step: &GameStep,
    ) -> Checked<Option<(ActorId, bool)>> {
        let server = &self.hosts[callee.server.0].server;
        let Some(session) = callee.address.and_then(|it| self.model.sessions.get_mut(&it)) else {
            return Ok(FOREIGN.map(|actor| (actor, false)));
        };
        let open = session.sight.iter().filter_map(|&object| server.actor(callee.id, object));
        session.handles.extend(open.map(|actor| (actor.object(), actor)));

        let Some(session) = self.session(callee) else { return Ok(None) };
        let object = self.subject(session, step, |object| session.handles.contains_key(&object));
        let Some(&actor) = object.and_then(|object| session.handles.get(&object)) else {
            return Ok(None);
        };
        let is_open = server.actor(callee.id, actor.object()) == Some(actor);
        let is_in_sight = session.sight.contains(&actor.object());
        require!("P14", is_in_sight || !is_open, "{actor:?} to be closed", "that it is open");
        Ok(Some((actor, is_open)))
    }

    /// Checks that a call has succeeded just if it was sound, and gives its value if it has.
    ///
    /// A sound one may still be pushed back, or meet an ending that has yet to be polled.
    pub(super) fn accepted<T: Debug>(
        &mut self,
        (rule, is_sound): (&'static str, bool),
        is_ending: bool,
        result: Result<T, PlayerError>,
    ) -> Checked<Option<T>> {
        use PlayerError::{Call, ExportsWaiting, NoChannel};
        self.outside.story.tell(|| format!("      the call gives {result:?}"));
        match result {
            Ok(value) if is_sound => Ok(Some(value)),
            Ok(_) => Err(broken!(rule, "the call to fail", "{result:?}")),
            Err(_) if !is_sound => Ok(None),
            Err(Call(CallError::Full)) => Ok(None),
            Err(Call(CallError::Closed)) if is_ending || self.pause.events => Ok(None),
            Err(Call(CallError::TooLarge) | ExportsWaiting | NoChannel)
                if self.setup.has(Switch::SmallLimits) =>
            {
                Ok(None)
            }
            Err(error) => Err(broken!(rule, "the call to succeed", "{error}")),
        }
    }

    /// As [`accepted`](Self::accepted), for a call of a server's on one connection.
    pub(super) fn accepted_on<T: Debug>(
        &mut self,
        callee: Callee,
        verdict: (&'static str, bool),
        result: Result<T, PlayerError>,
    ) -> Checked<Option<T>> {
        let session = self.session(callee);
        let is_ending = session.is_some_and(|session| session.is_ending);
        // The client's close of a channel may be among the events that wait.
        let may_wait =
            self.pause.events && session.is_some_and(|it| !it.abandoned.is_disjoint(&it.sight));
        let closed = PlayerError::Call(ChannelError::NotOpen.into());
        if may_wait && result.as_ref().err() == Some(&closed) {
            return Ok(None);
        }
        self.accepted(verdict, is_ending, result)
    }
}
