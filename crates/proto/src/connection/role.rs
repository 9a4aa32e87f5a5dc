//! How a connection differs between the two ends, and what an endpoint's connections share.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use uewire_codec::bunch::ChannelIndex;
use uewire_codec::message::ControlMessage;
use uewire_codec::{Context, Side};

use crate::channel::Pool;
use crate::event::Event;
use crate::login::{Action, ClientLogin, ClientLoginState, ServerLogin, ServerLoginState};
use crate::{
    CallError, ClientConfig, ClientEvent, Config, Limits, ServerConfig, ServerEvent, Stage,
    WholeBunch,
};

/// A login machine, as a connection sees it.
pub(crate) trait Role {
    const SIDE: Side;
    type Config: Clone + core::fmt::Debug;
    type Event: Event + Clone + core::fmt::Debug;

    fn common(config: &Self::Config) -> &Config;
    fn message(
        &mut self,
        message: ControlMessage,
        config: &Self::Config,
        out: &mut Vec<Action<Self::Event>>,
    );
    fn join_acked(&mut self, out: &mut Vec<Action<Self::Event>>);
    fn handle_close(&mut self);
    fn stage(&self) -> Stage;
    fn has_player(&self) -> bool;
    fn is_judging_join(&self) -> bool;
}

impl Role for ServerLogin {
    const SIDE: Side = Side::Server;
    type Config = ServerConfig;
    type Event = ServerEvent;

    #[inline]
    fn common(config: &ServerConfig) -> &Config {
        &config.common
    }

    fn message(
        &mut self,
        message: ControlMessage,
        config: &ServerConfig,
        out: &mut Vec<Action<ServerEvent>>,
    ) {
        self.handle_message(message, config, out);
    }

    fn join_acked(&mut self, _: &mut Vec<Action<ServerEvent>>) {}

    fn handle_close(&mut self) {
        Self::handle_close(self);
    }

    fn stage(&self) -> Stage {
        self.state().stage()
    }

    #[inline]
    fn has_player(&self) -> bool {
        self.state() == ServerLoginState::Joined
    }

    #[inline]
    fn is_judging_join(&self) -> bool {
        self.state() == ServerLoginState::JudgeJoin
    }
}

impl Role for ClientLogin {
    const SIDE: Side = Side::Client;
    type Config = ClientConfig;
    type Event = ClientEvent;

    #[inline]
    fn common(config: &ClientConfig) -> &Config {
        &config.common
    }

    fn message(
        &mut self,
        message: ControlMessage,
        config: &ClientConfig,
        out: &mut Vec<Action<ClientEvent>>,
    ) {
        self.handle_message(message, config, out);
    }

    fn join_acked(&mut self, out: &mut Vec<Action<ClientEvent>>) {
        self.handle_join_ack(out);
    }

    fn handle_close(&mut self) {
        Self::handle_close(self);
    }

    fn stage(&self) -> Stage {
        self.state().stage()
    }

    #[inline]
    fn has_player(&self) -> bool {
        self.state() == ClientLoginState::Joined
    }

    #[inline]
    fn is_judging_join(&self) -> bool {
        false
    }
}

/// What sending and receiving bunches takes, whatever the role.
#[derive(Clone, Debug)]
pub(crate) struct Tools {
    pub tx: Context,
    pub rx: Context,
    pub limits: Limits,
    /// The largest clear datagram.
    pub packet_bytes: usize,
    /// The bits that are left for one record beside the largest header.
    pub record_bits: usize,
    pub pool: Pool,
    pub scratch: Vec<u8>,
}

/// All that is kept once for an endpoint, not for each connection.
#[derive(Clone, Debug)]
pub(crate) struct Shared<R: Role> {
    pub config: R::Config,
    pub tools: Tools,
    /// Where a wrapped datagram is rebuilt in clear.
    pub clear: Vec<u8>,
    pub events: VecDeque<<R::Event as Event>::Queued>,
    pub receipts: u64,
    /// How many control messages the present packet has brought to light.
    pub messages_in_packet: usize,
}

impl<R: Role> Shared<R> {
    pub fn new(config: R::Config) -> Self {
        let common = R::common(&config);
        let (profile, packet_bytes) = (common.profile, common.packet_bytes());
        let prefix = profile.magic().map_or(0, |magic| magic.width()) + 6 + profile.handler_bits();
        // A sequence and the record's flag; or a header word, eight of history, and the packet info.
        let header = profile.header_bits()
            + if profile.packet().has_inline_acks() { 15 } else { 9 * 32 + 12 };
        let tools = Tools {
            tx: Context::new(profile, R::SIDE),
            rx: Context::new(profile, R::SIDE.peer()),
            limits: common.limits,
            packet_bytes,
            record_bits: packet_bytes * 8 - (prefix + header + 2) as usize,
            pool: Pool::default(),
            scratch: Vec::new(),
        };
        Self {
            config,
            tools,
            clear: Vec::new(),
            events: VecDeque::new(),
            receipts: 0,
            messages_in_packet: 0,
        }
    }

    /// Frees what is kept for reuse, once the endpoint has no connection.
    pub fn release_memory(&mut self) {
        self.tools.pool = Pool::default();
        self.tools.scratch = Vec::new();
        self.clear = Vec::new();
        self.events.shrink_to_fit();
    }

    #[inline]
    pub fn common(&self) -> &Config {
        R::common(&self.config)
    }

    /// The bunch of one message, if it can be sent.
    pub fn control_bunch(&self, message: &ControlMessage) -> Result<WholeBunch, CallError> {
        let payload = message.encode(&self.tools.tx)?;
        if payload.len().div_ceil(8) > self.tools.limits.bunch_bytes {
            return Err(CallError::TooLarge);
        }
        Ok(WholeBunch::reliable(ChannelIndex::CONTROL, payload))
    }
}
