//! How a connection differs between the two ends.

use alloc::vec::Vec;
use core::fmt::Debug;

use uewire_codec::Side;
use uewire_codec::message::ControlMessage;

use crate::config::{ClientConfig, Config, MIN_RATE, ServerConfig};
use crate::error::Stage;
use crate::event::{ClientEvent, CommonEvent, ServerEvent};
use crate::ids::ConnectionId;
use crate::login::{Action, ClientLogin, ClientLoginState, ServerLogin, ServerLoginState};

/// A login machine, as a connection sees it.
pub(crate) trait Role {
    const SIDE: Side;
    type Config: Clone + Debug;
    type State: Copy + Debug + PartialEq;
    type Event: CommonEvent;
    /// What tells an endpoint's connections apart. A client has one at a time, and needs nothing.
    type Id: Copy + Debug;
    /// An event as the endpoint's queue holds it.
    type QueuedEvent: Clone + Debug;

    fn common(config: &Self::Config) -> &Config;
    fn queued(id: Self::Id, event: Self::Event) -> Self::QueuedEvent;
    /// The rate of a new connection's Netspeed, in bytes per second.
    fn initial_netspeed(config: &Self::Config) -> i32;
    /// The rate that this event grants, if it grants one.
    fn granted_netspeed(event: &Self::Event) -> Option<i32>;

    fn state(&self) -> Self::State;
    fn stage(&self) -> Stage;
    fn has_joined(&self) -> bool;
    /// Whether the peer has been let in: a server from the start, and a client by Welcome.
    fn is_admitted(&self) -> bool;
    /// Whether Join has arrived, and the application has yet to accept or refuse it.
    fn is_deciding_on_join(&self) -> bool;

    fn on_message(
        &mut self,
        message: ControlMessage,
        config: &Self::Config,
        out: &mut Vec<Action<Self::Event>>,
    );
    fn on_join_acked(&mut self, out: &mut Vec<Action<Self::Event>>);
    fn on_closed(&mut self);
}

impl Role for ServerLogin {
    const SIDE: Side = Side::Server;
    type Config = ServerConfig;
    type State = ServerLoginState;
    type Event = ServerEvent;
    type Id = ConnectionId;
    type QueuedEvent = (ConnectionId, ServerEvent);

    fn common(config: &ServerConfig) -> &Config {
        &config.common
    }

    #[inline]
    fn queued(id: ConnectionId, event: ServerEvent) -> (ConnectionId, ServerEvent) {
        (id, event)
    }

    fn initial_netspeed(config: &ServerConfig) -> i32 {
        config.max_rate.max(config.min_rate)
    }

    fn granted_netspeed(event: &ServerEvent) -> Option<i32> {
        if let ServerEvent::Netspeed { rate } = event { Some(*rate) } else { None }
    }

    fn state(&self) -> ServerLoginState {
        Self::state(self)
    }

    fn stage(&self) -> Stage {
        self.state().stage()
    }

    fn has_joined(&self) -> bool {
        self.state() == ServerLoginState::Joined
    }

    fn is_admitted(&self) -> bool {
        use ServerLoginState::{AwaitBeaconAck, AwaitJoin, Joined, JudgeJoin};
        matches!(self.state(), AwaitJoin | JudgeJoin | AwaitBeaconAck | Joined)
    }

    fn is_deciding_on_join(&self) -> bool {
        self.state() == ServerLoginState::JudgeJoin
    }

    fn on_message(
        &mut self,
        message: ControlMessage,
        config: &ServerConfig,
        out: &mut Vec<Action<ServerEvent>>,
    ) {
        self.handle_message(message, config, out);
    }

    fn on_join_acked(&mut self, _: &mut Vec<Action<ServerEvent>>) {}

    fn on_closed(&mut self) {
        self.handle_close();
    }
}

impl Role for ClientLogin {
    const SIDE: Side = Side::Client;
    type Config = ClientConfig;
    type State = ClientLoginState;
    type Event = ClientEvent;
    type Id = ();
    type QueuedEvent = ClientEvent;

    fn common(config: &ClientConfig) -> &Config {
        &config.common
    }

    #[inline]
    fn queued((): (), event: ClientEvent) -> ClientEvent {
        event
    }

    /// A client is never told what it was granted, but no server grants less than the minimum.
    fn initial_netspeed(config: &ClientConfig) -> i32 {
        config.rate.max(MIN_RATE)
    }

    fn granted_netspeed(_: &ClientEvent) -> Option<i32> {
        None
    }

    fn state(&self) -> ClientLoginState {
        Self::state(self)
    }

    fn stage(&self) -> Stage {
        self.state().stage()
    }

    fn has_joined(&self) -> bool {
        self.state() == ClientLoginState::Joined
    }

    fn is_admitted(&self) -> bool {
        true
    }

    fn is_deciding_on_join(&self) -> bool {
        false
    }

    fn on_message(
        &mut self,
        message: ControlMessage,
        config: &ClientConfig,
        out: &mut Vec<Action<ClientEvent>>,
    ) {
        self.handle_message(message, config, out);
    }

    fn on_join_acked(&mut self, out: &mut Vec<Action<ClientEvent>>) {
        self.handle_join_ack(out);
    }

    fn on_closed(&mut self) {
        self.handle_close();
    }
}
