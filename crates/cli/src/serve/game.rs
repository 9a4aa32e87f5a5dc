//! The decisions of `serve`, and what it logs.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Context as _;
use uewire_codec::message::{ControlMessage, Message, Welcome};
use uewire_codec::{Context, Side};
use uewire_proto::player::{PlayerServer, ServerPlayerEvent};
use uewire_proto::{ConnectionId, DropReason, Instant, Server, ServerConfig, ServerEvent};

use super::log::Log;
use crate::args::Serve;

/// The least time between two notices that the server is full.
const FULL_NOTICE_PERIOD: Duration = Duration::from_secs(10);

pub struct Game {
    pub server: PlayerServer,
    welcome: Welcome,
    /// How each connection is named in the log.
    names: HashMap<ConnectionId, String>,
    pub log: Log,
    /// When the log last said that the server is full, and how many it had turned away by then.
    full_notice: Option<(Instant, u64)>,
}

impl Game {
    pub fn new(args: &Serve, now: Instant) -> anyhow::Result<Self> {
        let profile = args.endpoint.engine.profile;
        let welcome = Welcome::new(&args.map, "/Script/Engine.GameModeBase");
        ControlMessage::new(Message::Welcome(welcome.clone()), &profile)
            .encode(&Context::new(profile, Side::Server))
            .context("--map")?;
        let mut config = ServerConfig::new(profile, args.endpoint.network_version);
        config.common.features = args.endpoint.features.checked(&profile)?;
        config.pending_logins = args.max_pending.get();
        let mut layer = args.rpcs.player_config(&profile);
        layer.controller_class = args.controller.clone();
        Ok(Self {
            server: PlayerServer::new(Server::new(config, now, &mut rand::rng())?, layer),
            welcome,
            names: HashMap::new(),
            log: Log::start(),
            full_notice: None,
        })
    }

    pub fn handle_events(&mut self) {
        while let Some((id, event)) = self.server.poll_event() {
            let name = self.names.entry(id).or_default();
            let ServerPlayerEvent::Connection(event) = event else {
                if let Some(news) = describe(&event, &self.server) {
                    self.log.line(format!("{name} {news}"));
                }
                continue;
            };
            // An answer fails only if the connection has ended since, and that has its own event.
            match event {
                ServerEvent::Connected { address, .. } => *name = address.to_string(),
                ServerEvent::Login(request) => {
                    let player = request.url.option("Name").unwrap_or("");
                    *name += &format!(" {:?}", player.chars().take(64).collect::<String>());
                    _ = self.server.accept_login(id, self.welcome.clone());
                }
                ServerEvent::JoinRequest { .. } => _ = self.server.accept_join(id),
                ServerEvent::Joined => self.log.line(format!("{name} joined")),
                ServerEvent::Moved { address, .. } => {
                    self.log.line(format!("{name} moved to {address}"))
                }
                ServerEvent::Bunch(bunch) => self.server.recycle(bunch),
                ServerEvent::Closed { reason, .. } => {
                    self.log.line(format!("{name} left: {reason}"))
                }
                ServerEvent::Drained { .. } => _ = self.names.remove(&id),
                _ => {}
            }
        }
    }

    /// Says so if clients have been turned away since the last notice.
    pub fn report_if_full(&mut self, now: Instant) {
        let refused = self.server.server().drops().get(DropReason::TooManyPendingLogins);
        let is_news = self.full_notice.map_or(refused > 0, |(at, reported)| {
            refused > reported && now - at >= FULL_NOTICE_PERIOD
        });
        if is_news {
            self.full_notice = Some((now, refused));
            let cap = self.server.server().config().pending_logins;
            self.log.line(format!(
                "full: {cap} logins are pending (--max-pending); {refused} handshakes turned away so far"
            ));
        }
    }

    pub fn report_drops(&mut self) {
        let drops = self.server.server().drops();
        self.log.line(format!("dropped {} datagrams", drops.total()));
        for (reason, count) in drops.iter() {
            self.log.line(format!("{count:>9}  {reason:?}: {reason}"));
        }
    }

    pub fn shut_down(&mut self) {
        self.server.set_accepting(false);
        for &id in self.names.keys() {
            _ = self.server.refuse(id, "The server is shutting down.");
        }
    }
}

/// What the log says of an event of the player layer.
fn describe(event: &ServerPlayerEvent, players: &PlayerServer) -> Option<String> {
    match event {
        ServerPlayerEvent::Rpc { call: rpc, .. } => {
            let stock = players.config().rpcs.as_ref().and_then(|table| table.rpc(rpc.index));
            let stock = stock.filter(|stock| stock.sender() == Side::Client);
            let name = stock.map_or(format!("RPC {}", rpc.index), |stock| stock.to_string());
            Some(format!("called {name}: {} bits {}", rpc.bits.len(), rpc.bits.cursor()))
        }
        ServerPlayerEvent::LoadedWorld { map, .. } => Some(format!("has loaded {map:?}")),
        ServerPlayerEvent::Failed { error, .. } => Some(format!("has no controller: {error}")),
        _ => None,
    }
}
