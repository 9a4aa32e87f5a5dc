//! `serve`: a login server that lets everyone in.

mod game;
mod log;

use std::io;
use std::time::Duration;

use anyhow::Context as _;
use uewire_net::{Driver, Socket, Status, now};

use crate::Outcome;
use crate::args::Serve;
use crate::net::{self, Recording};
use game::Game;

const PORTS_TRIED: u16 = 100;
/// How long an interrupted server tries to tell its clients.
const FAREWELL: Duration = Duration::from_secs(2);

fn bind(args: &Serve) -> anyhow::Result<Socket> {
    let mut address = args.listen;
    let last_port =
        if args.strict_port { address.port() } else { address.port().saturating_add(PORTS_TRIED) };
    loop {
        match Socket::bind(address) {
            Err(error)
                if error.kind() == io::ErrorKind::AddrInUse && address.port() < last_port =>
            {
                address.set_port(address.port() + 1)
            }
            bound => return bound.with_context(|| format!("cannot listen on {address}")),
        }
    }
}

pub fn run(args: &Serve) -> anyhow::Result<Outcome> {
    let (mut game, server) = Game::new(args)?;
    let socket = bind(args)?;
    let address = socket.local_addr();
    let recording = Recording::create(args.endpoint.record.as_deref())?.at_server();
    let mut server = Driver::with_tap(server, [socket], recording)?;
    net::catch_interrupts()?;
    game.log.line(format!("listening on {address}"));

    let mut recorded = Ok(());
    let mut exits_at = None;
    while exits_at.is_none_or(|at| now() < at && server.server().connections() > 0) {
        server.wait(net::nap(exits_at))?;
        game.handle_events(&mut server);
        game.report_if_full(server.server());
        if exits_at.is_none() && (net::is_interrupted() || recorded.is_err()) {
            exits_at = Some(now() + FAREWELL);
            game.shut_down(&mut server);
        }
        server.flush();
        recorded = recorded.and(server.tap().flush());
    }
    game.handle_events(&mut server);
    game.report_drops(server.server());
    if let Status { unsent, send_error: Some(error), .. } = server.status() {
        game.log.line(format!("could not send {unsent} datagrams; the last error was: {error}"));
    }
    game.log.finish();
    recorded?;
    Ok(Outcome::Fine)
}
