//! The world before the first step.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::time::Duration;

use uewire_proto::codec::{NetworkVersion, Side};
use uewire_proto::{
    Client, ClientConfig, Config, ConfigError, InsecureRng, Instant, Pacing, Server, ServerConfig,
    SharedSecret,
};

use super::{Metered, Monitors, Payloads, Player, Wire, World};
use crate::model::{ClientModel, Env, ServerModel};
use uewire_sim::report::{Checked, Failure, broken};
use uewire_sim::scenario::steps::{How, Place};
use uewire_sim::scenario::{Setup, Start, Switch};

pub(super) fn address(client: usize, place: Place) -> SocketAddr {
    const PORT: u16 = 5000;
    let ip = Ipv4Addr::new(127, 0, 1, client as u8);
    let link_local = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1);
    match place {
        Place::Home => (ip, PORT).into(),
        Place::OtherPort => (ip, PORT + 1).into(),
        Place::OtherHost => ([127, 0, 2, client as u8], PORT).into(),
        Place::Mapped => (ip.to_ipv6_mapped(), PORT).into(),
        Place::Ipv6 => (Ipv6Addr::LOCALHOST, PORT + client as u16).into(),
        Place::FirstClientsHome => address(0, Place::Home),
        Place::Scope1 => SocketAddrV6::new(link_local, PORT, 0, 1).into(),
        Place::Scope2 => SocketAddrV6::new(link_local, PORT, 0, 2).into(),
    }
}

/// A setup, as the configurations that it stands for.
struct Configs<'a>(&'a Setup);

impl Configs<'_> {
    fn has(&self, switch: Switch) -> bool {
        self.0.switches.contains(&switch)
    }

    fn can_encrypt(&self) -> bool {
        self.0.profile.has_encryption_token() && self.0.profile.handler_bits() > 0
    }

    fn common_config(&self) -> Config {
        let mut config = Config::new(self.0.profile, NetworkVersion(1));
        config.unknown_messages = self.has(Switch::UnknownMessages);
        config.unprotected.close_on_forged_packet = !self.has(Switch::DropUnauthenticated);
        config.unprotected.no_reorder_buffer = !self.has(Switch::Reorder);
        config.unprotected.no_eviction = !self.has(Switch::Evict);
        config.unprotected.allow_cleartext = true;
        if !self.has(Switch::Pacing) {
            config.pacing = Pacing::Off;
        }
        let Config { timers, limits, .. } = &mut config;
        limits.login_bytes = usize::MAX;
        if !self.has(Switch::DefaultTimers) {
            timers.keep_alive = Duration::from_millis(1900);
            timers.stage = Duration::from_secs(20);
            timers.silence = Duration::from_secs(24);
            timers.join = Duration::from_secs(30);
        }
        if self.has(Switch::SmallLimits) {
            limits.reliable_buffer = 6;
            limits.bunch_bytes = 3000;
            limits.channels = 8;
            limits.send_bytes = 8000;
        }
        if self.has(Switch::TightMemory) {
            limits.receive_bytes = 24 << 10;
            limits.events = 8;
            limits.event_bytes = 8 << 10;
        }
        config
    }

    fn server_config(&self) -> ServerConfig {
        let mut config = ServerConfig::new(self.0.profile, NetworkVersion(1));
        config.common = self.common_config();
        config.secret = Some(SharedSecret::new([self.0.seed; 64], Instant::ZERO));
        config.judge_every_hello = self.has(Switch::JudgeEveryHello);
        config.require_encryption = self.has(Switch::RequireEncryption) && self.can_encrypt();
        config.accept_encryption = true;
        // This is shorter than the time between keep-alives, so that honest clients are evicted too.
        config.evict_after = Duration::from_secs(1);
        if self.has(Switch::SmallLimits) || self.has(Switch::Evict) {
            config.pending_logins = 1;
        }
        if self.has(Switch::TightMemory) {
            config.queued_replies = 2;
            config.ended_cookies = 0;
        }
        config
    }

    fn client_config(&self, is_last: bool) -> ClientConfig {
        let mut config = ClientConfig::new(self.0.profile, NetworkVersion(1));
        config.common = self.common_config();
        config.common.network_version.0 += u32::from(is_last && self.has(Switch::OtherBuild));
        config.require_encryption =
            self.has(Switch::ClientsRequireEncryption) && self.can_encrypt();
        config.own_login = self.has(Switch::OwnLogin);
        config
    }
}

fn unworkable(error: ConfigError) -> Box<Failure> {
    broken!("setup", "a configuration that works", "{error}")
}

impl World {
    pub(super) fn new(setup: &Setup) -> Checked<Self> {
        let rng = &mut InsecureRng::new(setup.seed.into());
        let uptime = if Configs(setup).has(Switch::LongUptime) { 30 * 86_400 } else { 0 };
        let now = Instant::ZERO + Duration::from_secs(uptime);

        let last = usize::from(setup.other_clients.min(2));
        let mut players = Vec::new();
        for index in 0..=last {
            let config = Configs(setup).client_config(index == last);
            players.push(Player {
                model: ClientModel::new(&config),
                client: Metered::new(Client::new(config, rng).map_err(unworkable)?),
                address: address(index, Place::Home),
                asked: Default::default(),
                polled_session: Default::default(),
            });
        }

        let config = Configs(setup).server_config();
        let model = ServerModel::new(&config, "Map0", now);
        let mut server = Metered::new(Server::new(config, now, rng).map_err(unworkable)?);
        server.with(|server| server.set_map(&model.map));
        Ok(Self {
            env: Env::new(now),
            profile: setup.profile,
            server,
            model,
            gone: None,
            cookies: Default::default(),
            map_changes: 0,
            players,
            wire: Wire::for_steps(),
            monitors: Monitors::new(setup.profile, last + 1),
            datagram: Vec::with_capacity(4096),
            ledgers: Default::default(),
            is_answering: !Configs(setup).has(Switch::Manual),
            recycles_large_buffers: Configs(setup).has(Switch::LargeBuffers),
            pause: Default::default(),
            payloads: Payloads::new(setup.profile, NetworkVersion(1)),
            has_joined: false,
            has_checked_delivery: false,
            story: Default::default(),
        })
    }

    pub(super) fn start(&mut self, setup: &Setup) -> Checked {
        let sides =
            [(Switch::ClientNearWrap, Side::Client), (Switch::ServerNearWrap, Side::Server)];
        if let Some((_, side)) = sides.into_iter().find(|&(switch, _)| Configs(setup).has(switch))
            && let Some(address) = self.address_near_wrap(side)
        {
            self.players[0].address = address;
        }
        let url = if Configs(setup).has(Switch::Token) {
            "127.0.0.1?EncryptionToken=t"
        } else {
            "127.0.0.1"
        };
        (0..self.players.len()).for_each(|index| self.travel(index, url, How::Absolute));
        self.settle()?;
        match setup.start {
            Start::Asking => Ok(()),
            Start::After(exchanges) => self.flush(exchanges.into()),
            Start::Joined => self.flush(12),
        }
    }

    /// An address whose cookie puts this side's first packet, and so its first reliable number,
    /// just below a wrap.
    fn address_near_wrap(&mut self, side: Side) -> Option<SocketAddr> {
        let ports = if self.profile.handshake().has_ack() { 1..4000 } else { 0..0 };
        ports.map(|port| SocketAddr::from(([127, 0, 3, 0], port))).find(|&address| {
            let ticket = self.model.cookies.ticket_for(address, self.env.now);
            ticket.is_some_and(|it| it.cookie.first_seq(side, &self.profile).get() >= 16_384 - 24)
        })
    }
}
