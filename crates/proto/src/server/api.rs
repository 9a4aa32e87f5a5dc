//! The calls by which a server's application answers and acts.

use alloc::boxed::Box;
use alloc::vec::Vec;

use uewire_codec::message::{ControlMessage, Extra, Message, Welcome};
use uewire_codec::primitive::NetGuid;
use uewire_codec::url::Url;

use super::{MapChange, Peer, Server};
use crate::config::{Pacing, Timers};
use crate::connection::Shared;
use crate::error::{CallError, EndReason};
use crate::event::{MustTravel, ServerEvent};
use crate::ids::{ConnectionId, SendId};
use crate::login::ServerLogin;
use crate::transport::channel::WholeBunch;
use crate::transport::transform::PacketTransform;

impl Server {
    /// Runs a call on a connection that is open, and has it polled if the call succeeds.
    #[inline]
    fn call<T>(
        &mut self,
        id: ConnectionId,
        call: impl FnOnce(&mut Peer, &mut Shared<ServerLogin>) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let peer = self
            .peers
            .get_mut(id.0)
            .filter(|peer| id.1 == self.tag && peer.connection.transport.is_open())
            .ok_or(CallError::Closed)?;
        let value = call(peer, &mut self.shared)?;
        self.mark_ready(id);
        Ok(value)
    }

    /// Accepts a Hello, and goes on in clear.
    pub fn accept_hello(&mut self, id: ConnectionId) -> Result<(), CallError> {
        self.call(id, |peer, shared| {
            peer.connection
                .drive(shared, |login, config, out| login.accept_hello(false, config, out))
        })
    }

    /// Accepts a Hello with a token: sends EncryptionAck, and encrypts all that follows.
    pub fn encrypt(
        &mut self,
        id: ConnectionId,
        transform: impl PacketTransform + 'static,
    ) -> Result<(), CallError> {
        let transform = Box::new(transform);
        self.call(id, |peer, shared| {
            peer.connection.encrypt(transform, shared, |login, config, out| {
                login.accept_hello(true, config, out)
            })
        })
    }

    /// Refuses a Hello with Upgrade, and closes.
    pub fn upgrade(&mut self, id: ConnectionId) -> Result<(), CallError> {
        self.call(id, |peer, shared| peer.connection.drive(shared, ServerLogin::upgrade))
    }

    /// Accepts a Login. Any fields that the game adds to Welcome are zero or empty.
    pub fn accept_login(&mut self, id: ConnectionId, welcome: Welcome) -> Result<(), CallError> {
        let blanks = ControlMessage::new(
            Message::Welcome(welcome.clone()),
            &self.shared.config.common.profile,
        )
        .extra;
        self.accept_login_with(id, welcome, blanks)
    }

    /// Accepts a Login, with values for the fields that the game adds to Welcome.
    pub fn accept_login_with(
        &mut self,
        id: ConnectionId,
        welcome: Welcome,
        extra: Vec<Extra>,
    ) -> Result<(), CallError> {
        let map = Url::split(&welcome.map.text()).0.into();
        let message = ControlMessage { body: Message::Welcome(welcome), extra };
        self.call(id, |peer, shared| {
            shared.control_bunch(&message)?;
            peer.connection.drive(shared, |login, _, out| login.accept_login(message, out))?;
            peer.welcomed_to = Some(map);
            Ok(())
        })
    }

    /// Accepts a Join. Only now is the client's Join acked.
    pub fn accept_join(&mut self, id: ConnectionId) -> Result<(), CallError> {
        let welcomed_to = self.peer(id).and_then(|peer| peer.welcomed_to.as_deref());
        // The map may have changed while the client was loading the one in its Welcome (S8).
        let travel = match (&self.map_change, &self.map) {
            (Some(MapChange { map, seamless: true }), _) => Some(MustTravel::Seamless(map.clone())),
            (_, Some(map))
                if !welcomed_to
                    .is_some_and(|named| named.eq_ignore_ascii_case(Url::split(map).0)) =>
            {
                Some(MustTravel::WrongMap(map.clone()))
            }
            _ => None,
        };
        self.call(id, |peer, shared| {
            peer.connection.drive(shared, |login, _, out| login.accept_join(out))?;
            peer.welcomed_to = None;
            if let Some(travel) = travel {
                peer.connection.emit(ServerEvent::MustTravel { reason: travel }, shared);
            }
            Ok(())
        })
    }

    /// Accepts a BeaconJoin. `actor` is the id by which the client is to know the beacon's actor, and
    /// `Joined` follows when it does.
    pub fn accept_beacon(&mut self, id: ConnectionId, actor: NetGuid) -> Result<(), CallError> {
        let assign = ControlMessage::new(
            Message::BeaconAssignGUID { guid: actor },
            &self.shared.config.common.profile,
        );
        self.call(id, |peer, shared| {
            shared.control_bunch(&assign)?;
            peer.connection
                .drive(shared, |login, config, out| login.accept_beacon(actor, config, out))
        })
    }

    /// Sends Failure with `reason`, cut to 500 characters, and closes. It can be called at any time.
    pub fn refuse(&mut self, id: ConnectionId, reason: &str) -> Result<(), CallError> {
        self.call(id, |peer, shared| {
            peer.connection.drive(shared, |login, config, out| login.refuse(reason, config, out))
        })
    }

    /// Closes a connection, and lingers to tell the client.
    pub fn close(&mut self, id: ConnectionId) -> Result<(), CallError> {
        self.end(id, EndReason::Local)
    }

    /// Closes every connection.
    pub fn close_all(&mut self) {
        self.end_all(&EndReason::Local);
    }

    fn end(&mut self, id: ConnectionId, reason: EndReason) -> Result<(), CallError> {
        self.call(id, |peer, shared| {
            peer.connection.close(reason, shared);
            Ok(())
        })
    }

    fn end_all(&mut self, reason: &EndReason) {
        for key in self.peers.keys().collect::<Vec<_>>() {
            // It fails only for one that has ended already.
            _ = self.end(ConnectionId(key, self.tag), reason.clone());
        }
    }

    /// Queues a bunch. It is copied, so the caller can use it again.
    #[inline]
    pub fn send(&mut self, id: ConnectionId, bunch: &WholeBunch) -> Result<(), CallError> {
        self.call(id, |peer, shared| peer.connection.send(bunch, None, shared))
    }

    /// As [`send`](Self::send); exactly one event `Delivered` or `Lost` follows with this id.
    pub fn send_tracked(
        &mut self,
        id: ConnectionId,
        bunch: &WholeBunch,
    ) -> Result<SendId, CallError> {
        self.call(id, |peer, shared| peer.connection.send_tracked(bunch, shared))
    }

    /// As [`send_tracked`](Self::send_tracked), for a reliable bunch that must arrive before the data
    /// of any other channel goes out.
    pub(crate) fn send_first(
        &mut self,
        id: ConnectionId,
        bunch: &WholeBunch,
    ) -> Result<SendId, CallError> {
        self.call(id, |peer, shared| {
            let receipt = peer.connection.send_tracked(bunch, shared)?;
            peer.connection.transport.set_barrier(bunch.channel, receipt);
            Ok(receipt)
        })
    }

    /// Queues any control message, past the login machine.
    pub fn send_message(
        &mut self,
        id: ConnectionId,
        message: &ControlMessage,
    ) -> Result<(), CallError> {
        self.send(id, &self.shared.control_bunch(message)?)
    }

    /// Gives one connection its own timers. The wait of its present stage starts afresh.
    pub fn set_timers(&mut self, id: ConnectionId, timers: Timers) -> Result<(), CallError> {
        self.call(id, |peer, _| peer.connection.set_timers(timers))
    }

    /// Gives one connection its own pacing.
    pub fn set_pacing(&mut self, id: ConnectionId, pacing: Pacing) -> Result<(), CallError> {
        self.call(id, |peer, shared| {
            peer.connection.set_pacing(pacing, shared);
            Ok(())
        })
    }

    /// Says whether addresses with no connection get any answer. A server that is full says no.
    pub fn set_accepting(&mut self, accepting: bool) {
        self.is_accepting = accepting;
    }

    /// Says which map the server is on, so that a player welcomed to another is told to travel.
    pub fn set_map(&mut self, map: &str) {
        self.map = Some(map.into());
    }

    /// Begins a change to `map`. Unless it is seamless, no one new is answered until it is finished.
    pub fn begin_map_change(&mut self, map: &str, seamless: bool) {
        self.map_change = Some(MapChange { map: map.into(), seamless });
    }

    /// Finishes the map change. Unless it was seamless, that raises the session id and closes the
    /// connections that are left, as the engine drops them with its old world.
    pub fn finish_map_change(&mut self) -> Result<(), CallError> {
        let MapChange { map, seamless } = self.map_change.take().ok_or(CallError::NotAsked)?;
        self.map = Some(map);
        if !seamless {
            self.listener.next_session();
            self.end_all(&EndReason::MapChanged);
        }
        Ok(())
    }
}
