//! The decisions of `serve`, and what it logs.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Context as _;
use uewire_codec::message::{ControlMessage, Message, Welcome};
use uewire_codec::secrets::{Secrets, hide_url};
use uewire_codec::{Context, Side};
use uewire_net::now;
use uewire_proto::player::{PlayerServer, ServerPlayerEvent};
use uewire_proto::transform::PacketTransform;
use uewire_proto::{ConnectionId, DropReason, Instant, Server, ServerConfig, ServerEvent};

use super::log::Log;
use crate::args::Serve;

/// The least time between two notices that the server is full.
const FULL_NOTICE_PERIOD: Duration = Duration::from_secs(10);
/// How many characters of a player's name are logged.
const NAME_CHARS: usize = 64;
/// How much all guests' secrets may take. Clients choose their size, and the server's budget does
/// not count them.
const MAX_SECRET_BYTES: usize = 8 << 20;

/// What the log needs of a connection.
#[derive(Default)]
struct Guest {
    name: String,
    secrets: Secrets,
}

pub struct Game {
    welcome: Welcome,
    transform: Option<Box<dyn PacketTransform>>,
    guests: HashMap<ConnectionId, Guest>,
    secret_bytes: usize,
    pub log: Log,
    /// When the log last said that the server is full, and how many it had turned away by then.
    full_notice: Option<(Instant, u64)>,
}

impl Game {
    pub fn new(args: &Serve) -> anyhow::Result<(Self, PlayerServer)> {
        let mut profile = args.endpoint.engine.profile;
        let key = args.cipher.read(&mut profile)?;
        let welcome = Welcome::new(&args.map, "/Script/Engine.GameModeBase");
        ControlMessage::new(Message::Welcome(welcome.clone()), &profile)
            .encode(&Context::new(profile, Side::Server))
            .context("--map")?;
        let mut config = ServerConfig::new(profile, args.endpoint.network_version);
        config.common.features = args.endpoint.features.checked(&profile)?;
        config.pending_logins = args.max_pending.get();
        if let Some(mebibytes) = args.max_memory {
            config.memory_bytes = mebibytes.get().saturating_mul(1 << 20);
        }
        config.require_encryption = key.is_some();
        let mut layer = args.rpcs.player_config(&profile);
        layer.controller_class = args.controller.clone();
        let server = PlayerServer::new(Server::new(config, now(), &mut rand::rng())?, layer);
        let game = Self {
            welcome,
            transform: key.map(|(cipher, key)| cipher.transform(&key, &mut rand::rng())),
            guests: HashMap::new(),
            secret_bytes: 0,
            log: Log::start(),
            full_notice: None,
        };
        Ok((game, server))
    }

    pub fn handle_events(&mut self, server: &mut PlayerServer) {
        while let Some((id, event)) = server.poll_event() {
            let Guest { name, secrets } = self.guests.entry(id).or_default();
            let ServerPlayerEvent::Connection(event) = event else {
                if let Some(news) = describe(&event) {
                    self.log.line(format!("{name} {news}"));
                }
                continue;
            };
            // An answer fails only if the connection has ended since, and that has its own event.
            match event {
                ServerEvent::Connected { address, .. } => *name = address.to_string(),
                ServerEvent::Hello { hello, extra, .. } => {
                    let hello = ControlMessage { body: Message::Hello(*hello), extra };
                    learn(secrets, &hello, &mut self.secret_bytes);
                    _ = match &self.transform {
                        Some(transform) => server.encrypt(id, transform.clone()),
                        None => server.accept_hello(id),
                    };
                }
                ServerEvent::Login(request) => {
                    *name += &quoted_name(request.url.option("Name").unwrap_or(""));
                    let body = Message::Login(request.login);
                    let login = ControlMessage { body, extra: request.extra };
                    learn(secrets, &login, &mut self.secret_bytes);
                    _ = server.accept_login(id, self.welcome.clone());
                }
                ServerEvent::JoinRequest { .. } => _ = server.accept_join(id),
                ServerEvent::Joined => self.log.line(format!("{name} joined")),
                ServerEvent::Moved { address, .. } => {
                    self.log.line(format!("{name} moved to {address}"))
                }
                ServerEvent::Bunch(bunch) => server.recycle(bunch),
                ServerEvent::Closed { reason, .. } => {
                    self.log.line(format!("{name} left: {}", reason.explain(secrets)))
                }
                ServerEvent::Drained { .. } => {
                    self.secret_bytes -= secrets.allocated_bytes();
                    self.guests.remove(&id);
                }
                _ => {}
            }
        }
    }

    /// Says so if clients have been turned away since the last notice.
    pub fn report_if_full(&mut self, server: &Server) {
        let refused = server.drops().get(DropReason::TooManyPendingLogins);
        let is_news = self.full_notice.map_or(refused > 0, |(at, reported)| {
            refused > reported && now() - at >= FULL_NOTICE_PERIOD
        });
        if is_news {
            self.full_notice = Some((now(), refused));
            let cap = server.config().pending_logins;
            self.log.line(format!(
                "full: {cap} logins are pending (--max-pending); {refused} handshakes turned away so far"
            ));
        }
    }

    pub fn report_drops(&mut self, server: &Server) {
        let drops = server.drops();
        self.log.line(format!("dropped {} datagrams", drops.total()));
        for (reason, count) in drops.iter() {
            self.log.line(format!("{count:>9}  {reason:?}: {reason}"));
        }
    }

    pub fn shut_down(&self, server: &mut PlayerServer) {
        server.set_accepting(false);
        for &id in self.guests.keys() {
            _ = server.refuse(id, "The server is shutting down.");
        }
    }
}

/// Adds a message's secrets to a guest's, and keeps the `total` of all guests within its limit.
fn learn(secrets: &mut Secrets, message: &ControlMessage, total: &mut usize) {
    *total -= secrets.allocated_bytes();
    secrets.learn(message);
    if *total + secrets.allocated_bytes() > MAX_SECRET_BYTES {
        secrets.forget();
    }
    *total += secrets.allocated_bytes();
}

/// A space and a player's name in quotes, less what has been appended to it, with a mark if it is cut.
fn quoted_name(name: &str) -> String {
    const OPTION: &str = "?Name=";
    let shown = hide_url(&format!("{OPTION}{name}"));
    let mut letters = shown.chars().skip(OPTION.len());
    let start: String = letters.by_ref().take(NAME_CHARS).collect();
    format!(" {start:?}{}", letters.next().map_or("", |_| "…"))
}

/// What the log says of an event of the player layer.
fn describe(event: &ServerPlayerEvent) -> Option<String> {
    match event {
        // The parameters may be anything, a password included, so only their length is shown.
        ServerPlayerEvent::Rpc { call, name, .. } => {
            let name = name.clone().unwrap_or_else(|| format!("RPC {}", call.index));
            Some(format!("called {name}: {} bits", call.bits.len()))
        }
        ServerPlayerEvent::LoadedWorld { map, .. } => {
            Some(format!("has loaded {:?}", hide_url(map)))
        }
        ServerPlayerEvent::Failed { error, .. } => Some(format!("has no controller: {error}")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use uewire_codec::Profile;
    use uewire_codec::message::Login;

    use super::*;

    #[test]
    fn the_secrets_of_all_guests_together_are_bounded() {
        let profile = Profile::default();
        let login = Login::new(&format!("?Password={}", "x".repeat(900)), &profile);
        let login = ControlMessage::new(Message::Login(login), &profile);
        let mut guests = <[Secrets; 10]>::default();
        let mut total = MAX_SECRET_BYTES - 5000;
        guests.iter_mut().for_each(|secrets| learn(secrets, &login, &mut total));
        let kept: usize = guests.iter().map(Secrets::allocated_bytes).sum();
        assert!(kept <= 5000 && total == MAX_SECRET_BYTES - 5000 + kept, "{kept}");
        assert_eq!([0, 9].map(|guest| guests[guest].hide_in("bye")), ["bye", "***"]);
    }
}
