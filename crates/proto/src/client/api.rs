//! The calls by which a client's application answers and acts.

use alloc::boxed::Box;
use alloc::string::ToString;
use core::net::SocketAddr;

use uewire_codec::message::ControlMessage;
use uewire_codec::url::{TravelType, Url};

use super::Client;
use crate::config::{Pacing, Timers};
use crate::connection::{Connection, Shared};
use crate::error::CallError;
use crate::ids::SendId;
use crate::login::ClientLogin;
use crate::transport::channel::WholeBunch;
use crate::transport::transform::PacketTransform;
use crate::travel::{Travel, TravelFailure, TravelId};

impl Client {
    /// Runs a call on the connection if that is open, and has it polled if the call succeeds.
    #[inline]
    pub(super) fn call<T>(
        &mut self,
        call: impl FnOnce(
            &mut Connection<ClientLogin>,
            &mut Shared<ClientLogin>,
        ) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let connection = self.attempt.as_mut().and_then(|attempt| attempt.connection.as_mut());
        let connection = connection
            .filter(|connection| connection.transport.is_open())
            .ok_or(CallError::Closed)?;
        call(connection, &mut self.shared).inspect(|_| self.dispatch_events())
    }

    fn check_current(&self, id: TravelId) -> Result<(), CallError> {
        self.attempt.as_ref().filter(|attempt| attempt.id == id).map(drop).ok_or(CallError::Closed)
    }

    /// Asks for a travel to `url`, such as a server's address.
    pub fn connect(&mut self, url: impl Into<Url>) {
        self.travel(&url.into().to_string(), TravelType::Absolute);
    }

    /// Asks for a travel to a URL, local or remote. It takes effect at the next poll that finds no
    /// event waiting, and the last request wins.
    #[doc(alias = "ClientTravel")]
    pub fn travel(&mut self, url: &str, how: TravelType) {
        self.travel.request(url, how, false);
    }

    /// Asks for a relative travel that keeps the connection. Outside a game it is an ordinary one.
    pub fn travel_seamlessly(&mut self, url: &str) {
        self.travel.request(url, TravelType::Relative, true);
    }

    /// As [`travel_seamlessly`](Self::travel_seamlessly), to a URL that inherits nothing more.
    pub(crate) fn travel_seamlessly_to(&mut self, url: &Url) {
        self.travel.request_resolved(url);
    }

    /// Gives the address of the host that `Resolve` named; `None` if it has none.
    pub fn resolved(&mut self, id: TravelId, address: Option<SocketAddr>) -> Result<(), CallError> {
        let next = self
            .next
            .as_mut()
            .filter(|next| next.id == id && next.address.is_none())
            .ok_or(CallError::NotAsked)?;
        next.address = address;
        if let Some(next) = self.next.take_if(|next| next.address.is_none()) {
            self.drive_travel(|travel, out| {
                travel.handle_failure(TravelFailure::Unresolved(next.url.host().into()), out)
            });
        }
        self.dispatch_events();
        Ok(())
    }

    /// Supplies the key that `NeedKey` asked for.
    pub fn encrypt(
        &mut self,
        id: TravelId,
        transform: impl PacketTransform + 'static,
    ) -> Result<(), CallError> {
        self.check_current(id)?;
        self.call(|connection, shared| {
            connection.encrypt(Box::new(transform), shared, |login, _, _| login.key_supplied())
        })?;
        self.read_early_datagrams();
        Ok(())
    }

    /// Supplies the Login that `Challenge` asked for.
    pub fn login(&mut self, id: TravelId, message: ControlMessage) -> Result<(), CallError> {
        self.check_current(id)?;
        self.call(|connection, shared| {
            shared.control_bunch(&message)?;
            connection.drive(shared, |login, _, out| login.login(message, out))
        })
    }

    /// Says that the map that `LoadMap` named is loaded. For a server's map, Join follows.
    pub fn map_loaded(&mut self, id: TravelId) -> Result<(), CallError> {
        self.travel.map_loaded(id)
    }

    /// Says that the map that `LoadMap` named did not load.
    pub fn map_failed(&mut self, id: TravelId, reason: &str) -> Result<(), CallError> {
        self.drive_travel(|travel, out| travel.map_failed(id, reason, out))
    }

    /// Delays `LoadMap` after Welcome, or lets it go on. The link stays alive meanwhile.
    pub fn hold_load(&mut self, held: bool) {
        self.travel.hold_load(held);
    }

    /// Delays Join after the load, or lets it go on. The link stays alive meanwhile.
    pub fn hold_completion(&mut self, held: bool) {
        self.travel.hold_completion(held);
    }

    /// Leaves the server, lingering to tell it, and forgets any request. No default map is loaded.
    pub fn close(&mut self) {
        self.drive_travel(Travel::cancel);
    }

    /// Queues a bunch. It is copied, so the caller can use it again.
    #[inline]
    pub fn send(&mut self, bunch: &WholeBunch) -> Result<(), CallError> {
        self.call(|connection, shared| connection.send(bunch, None, shared))
    }

    /// As [`send`](Self::send); exactly one event `Delivered` or `Lost` follows with this id.
    pub fn send_tracked(&mut self, bunch: &WholeBunch) -> Result<SendId, CallError> {
        self.call(|connection, shared| connection.send_tracked(bunch, shared))
    }

    /// Queues any control message, past the login machine.
    pub fn send_message(&mut self, message: &ControlMessage) -> Result<(), CallError> {
        self.send(&self.shared.control_bunch(message)?)
    }

    /// Gives the present connection its own pacing.
    pub fn set_pacing(&mut self, pacing: Pacing) -> Result<(), CallError> {
        self.call(|connection, shared| {
            connection.set_pacing(pacing, shared);
            Ok(())
        })
    }

    /// Gives the present connection its own timers. The wait of its stage starts afresh.
    pub fn set_timers(&mut self, timers: Timers) -> Result<(), CallError> {
        self.call(|connection, _| connection.set_timers(timers))
    }
}
