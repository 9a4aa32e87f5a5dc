//! The world before the first step.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use uewire_proto::codec::{NetworkVersion, Side};
use uewire_proto::handshake::{Answer, HandshakeClient, Listener};
use uewire_proto::{
    Client, ClientConfig, Config, Instant, SeededRng, Server, ServerConfig, SharedSecret,
};

use super::{Player, World};
use crate::model::{Broken, ClientModel, ServerModel};
use crate::scenario::{Setup, Start, Switch};

/// A client's addresses: another port, another host, the first one mapped, IPv6, and the first client's.
pub(super) fn address(client: usize, place: u8) -> SocketAddr {
    let (ip, port) = (Ipv4Addr::new(127, 0, 1, client as u8), 5000);
    match place % 6 {
        0 => (ip, port).into(),
        1 => (ip, port + 1).into(),
        2 => ([127, 0, 2, client as u8], port).into(),
        3 => (ip.to_ipv6_mapped(), port).into(),
        4 => (Ipv6Addr::LOCALHOST, port + client as u16).into(),
        _ => address(0, 0),
    }
}

/// The waits are shorter, and keep-alives rarer, than the defaults, so that a timeout costs few packets.
fn common(setup: &Setup) -> Config {
    let (mut config, secs) = (Config::new(setup.profile, NetworkVersion(1)), Duration::from_secs);
    let Config { timers, limits, .. } = &mut config;
    (timers.keep_alive, timers.stage, timers.silence, timers.join) =
        (Duration::from_millis(1900), secs(20), secs(24), secs(30));
    if setup.switches.contains(&Switch::SmallLimits) {
        (limits.reliable_buffer, limits.bunch_bytes, limits.channels, limits.send_bytes) =
            (6, 3000, 8, 8000);
    }
    config.unknown_messages = setup.switches.contains(&Switch::UnknownMessages);
    config
}

impl World {
    pub(super) fn new(setup: &Setup, narrate: bool) -> Result<Self, Broken> {
        let (has, profile, rng) = (
            |switch| setup.switches.contains(&switch),
            setup.profile,
            &mut SeededRng::new(setup.seed.into()),
        );
        let now = Instant::ZERO
            + Duration::from_secs(if has(Switch::LongUptime) { 30 * 86_400 } else { 0 });
        let mut config = ServerConfig::new(profile, NetworkVersion(1));
        (config.common, config.secret) =
            (common(setup), Some(SharedSecret::new([setup.seed; 64], Instant::ZERO)));
        config.judge_every_hello = has(Switch::JudgeEveryHello);
        config.require_encryption = has(Switch::RequireEncryption)
            && profile.has_encryption_token()
            && profile.handler_bits() > 0;
        config.pending_logins = if has(Switch::SmallLimits) { 1 } else { config.pending_logins };

        let (count, mut players) = (usize::from(setup.other_clients.min(2)) + 1, Vec::new());
        for index in 0..count {
            let mut config = ClientConfig::new(profile, NetworkVersion(1));
            (config.common, config.own_login) = (common(setup), has(Switch::OwnLogin));
            config.common.network_version.0 +=
                u32::from(has(Switch::OtherBuild) && index + 1 == count);
            let (model, client) = (
                ClientModel::new(&config),
                Client::new(config, rng).map_err(|error| error.to_string())?,
            );
            players.push(Player {
                client,
                model,
                address: address(index, 0),
                connections: 0,
                asked: Default::default(),
            });
        }
        let (ids, maps, wire, history, ledgers, taken) = Default::default();
        Ok(Self {
            now,
            model: ServerModel::new(&config),
            oracle: Listener::new(config.common.clone(), config.secret.clone(), now, rng),
            server: Server::new(config, now, rng).map_err(|error| error.to_string())?,
            ids,
            maps,
            players,
            wire,
            history,
            ledgers,
            answers: !has(Switch::Manual),
            payloads: 0,
            taken,
            has_joined: false,
            story: narrate.then(Vec::new),
        })
    }

    pub(super) fn start(&mut self, setup: &Setup) -> Result<(), Broken> {
        let has = |switch| setup.switches.contains(&switch);
        if has(Switch::ClientNearWrap) || has(Switch::ServerNearWrap) {
            let side = if has(Switch::ClientNearWrap) { Side::Client } else { Side::Server };
            self.players[0].address = self.address_near_wrap(side).unwrap_or(address(0, 0));
        }
        self.server.set_map("Map0");
        (0..self.players.len()).for_each(|index| self.travel(index, u8::from(has(Switch::Token))));
        self.settle()?;
        match setup.start {
            Start::Asking => Ok(()),
            Start::After(exchanges) => self.flush(exchanges.into()),
            Start::Joined => self.flush(12),
        }
    }

    /// An address whose cookie puts this side's first packet, and so its first reliable number, just below a wrap.
    fn address_near_wrap(&mut self, side: Side) -> Option<SocketAddr> {
        let config = &self.server.config().common;
        let initial = HandshakeClient::new(config, 0, &mut SeededRng::new(0))
            .poll_transmit(self.now, config)?;
        (1..4000)
            .take_while(|_| config.profile.handshake().has_ack())
            .map(|port| SocketAddr::from(([127, 0, 3, 0], port)))
            .find(|&address| {
                let Answer::Reply(reply) = self.oracle.handle(self.now, address, &initial.packet())
                else {
                    return false;
                };
                reply.packet().step.ticket().is_some_and(|ticket| {
                    ticket.cookie.first_seq(side, &config.profile).get() >= 16_384 - 24
                })
            })
    }
}
