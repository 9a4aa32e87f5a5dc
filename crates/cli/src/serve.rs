//! `serve`: a login server that lets everyone in.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Context as _;
use mio::net::UdpSocket;
use uewire_codec::message::{ControlMessage, Message, Welcome};
use uewire_codec::{Context, Side};
use uewire_proto::player::{PlayerServer, ServerPlayerEvent};
use uewire_proto::{ConnectionId, Server, ServerConfig, ServerEvent};

use crate::Outcome;
use crate::args::Serve;
use crate::net::{self, DATAGRAM_BUFFER, Reactor, Recording};

const PORTS_TRIED: u16 = 100;
/// Room for a burst of some thousand logins. The system may grant less.
const RECEIVE_BUFFER: usize = 8 << 20;
/// How many datagrams are read before timers get their turn.
const BATCH: usize = 128;

/// Prints from a thread of its own, so that a slow or closed pipe never stalls the server.
struct Log {
    lines: mpsc::SyncSender<String>,
    finished: mpsc::Receiver<()>,
}

impl Log {
    fn start() -> Self {
        let ((lines, queue), (done, finished)) =
            (mpsc::sync_channel::<String>(16_384), mpsc::channel());
        std::thread::spawn(move || {
            _ = queue.iter().try_for_each(|line| writeln!(io::stdout(), "{line}"));
            drop(done);
        });
        Self { lines, finished }
    }

    fn line(&self, line: String) {
        _ = self.lines.try_send(line);
    }

    fn finish(self) {
        drop(self.lines);
        _ = self.finished.recv_timeout(Duration::from_millis(500));
    }
}

fn bind(args: &Serve) -> anyhow::Result<UdpSocket> {
    let mut address = args.listen;
    let last_port =
        if args.strict_port { address.port() } else { address.port().saturating_add(PORTS_TRIED) };
    loop {
        match std::net::UdpSocket::bind(address) {
            Err(error)
                if error.kind() == io::ErrorKind::AddrInUse && address.port() < last_port =>
            {
                address.set_port(address.port() + 1)
            }
            bound => {
                let socket = bound.with_context(|| format!("cannot listen on {address}"))?;
                _ = socket2::SockRef::from(&socket).set_recv_buffer_size(RECEIVE_BUFFER);
                socket.set_nonblocking(true)?;
                return Ok(UdpSocket::from_std(socket));
            }
        }
    }
}

struct Game {
    server: Server,
    players: PlayerServer,
    welcome: Welcome,
    /// How each connection is named in the log.
    names: HashMap<ConnectionId, String>,
    log: Log,
}

impl Game {
    fn handle_events(&mut self) {
        while let Some((id, event)) = self.players.poll_event(&mut self.server) {
            let name = self.names.entry(id).or_default();
            let ServerPlayerEvent::Connection(event) = event else {
                if let Some(news) = describe(&event, &self.players) {
                    self.log.line(format!("{name} {news}"));
                }
                continue;
            };
            // An answer fails only if the connection has ended since, and that has its own event.
            match event {
                ServerEvent::Connected(address) => *name = address.to_string(),
                ServerEvent::Hello(..) => _ = self.server.accept_hello(id),
                ServerEvent::Login(request) => {
                    *name += &format!(
                        " {:?}",
                        request
                            .url
                            .option("Name")
                            .unwrap_or("")
                            .chars()
                            .take(64)
                            .collect::<String>()
                    );
                    _ = self.server.accept_login(id, self.welcome.clone());
                }
                ServerEvent::JoinRequest { .. } => _ = self.server.accept_join(id),
                ServerEvent::Joined => self.log.line(format!("{name} joined")),
                ServerEvent::Moved(address) => self.log.line(format!("{name} moved to {address}")),
                ServerEvent::Bunch(bunch) => self.server.recycle(bunch),
                ServerEvent::Closed(reason) => self.log.line(format!("{name} left: {reason}")),
                ServerEvent::Drained { .. } => _ = self.names.remove(&id),
                _ => {}
            }
        }
    }

    fn shut_down(&mut self) {
        self.server.set_accepting(false);
        for &id in self.names.keys() {
            _ = self.server.refuse(id, "The server is shutting down.");
        }
    }
}

/// What the log says of an event of the player layer.
fn describe(event: &ServerPlayerEvent, players: &PlayerServer) -> Option<String> {
    match event {
        ServerPlayerEvent::Rpc(_, rpc) => {
            let stock = players.config().rpcs.rpc(rpc.index);
            let stock = stock.filter(|stock| stock.sender() == Side::Client);
            let name = stock.map_or(format!("RPC {}", rpc.index), |stock| stock.to_string());
            Some(format!("called {name}: {} bits {}", rpc.bits.len(), rpc.bits.cursor()))
        }
        ServerPlayerEvent::LoadedWorld(map) => Some(format!("has loaded {map:?}")),
        ServerPlayerEvent::Failed(error) => Some(format!("has no controller: {error}")),
        _ => None,
    }
}

pub fn run(args: &Serve) -> anyhow::Result<Outcome> {
    let (profile, welcome) =
        (args.endpoint.engine.profile, Welcome::new(&args.map, "/Script/Engine.GameModeBase"));
    ControlMessage::new(Message::Welcome(welcome.clone()), &profile)
        .encode(&Context::new(profile, Side::Server))
        .context("--map")?;
    let mut reactor = Reactor::new()?;
    let server = Server::new(
        ServerConfig::recommended(profile, args.endpoint.network_version),
        reactor.now(),
        &mut net::random,
    )?;
    let (mut socket, mut recording) =
        (bind(args)?, Recording::create(args.endpoint.record.as_deref())?);
    let local: SocketAddr = socket.local_addr()?;
    reactor.watch(&mut socket, 0)?;
    net::catch_interrupts()?;
    let mut layer = args.rpcs.player_config(&profile);
    layer.controller_class = args.controller.clone();
    let players = PlayerServer::new(layer);
    let mut game = Game { server, players, welcome, names: HashMap::new(), log: Log::start() };
    game.log.line(format!("listening on {local}"));

    let (mut incoming, mut outgoing, mut is_stopping) = ([0; DATAGRAM_BUFFER], Vec::new(), false);
    while !(is_stopping && game.server.connections() == 0) {
        let mut batch = 0;
        while batch < BATCH
            && let Some((bytes, from)) = net::receive(&socket, &mut incoming)
        {
            recording.add(Side::Client, from, local, bytes)?;
            game.server.handle_datagram(reactor.now(), from, bytes);
            batch += 1;
        }
        game.server.handle_timeout(reactor.now());
        game.handle_events();
        if net::is_interrupted() && !std::mem::replace(&mut is_stopping, true) {
            game.shut_down();
        }
        while let Some(path) = game.server.poll_transmit(reactor.now(), &mut outgoing) {
            recording.add(Side::Server, path.remote, local, &outgoing)?;
            // A datagram that cannot be sent is a lost one, which the protocol mends.
            _ = socket.send_to(&outgoing, path.remote);
        }
        recording.flush()?;
        if batch < BATCH {
            reactor.wait(game.server.poll_timeout())?;
        }
    }
    game.handle_events();
    game.log.finish();
    Ok(Outcome::Fine)
}
