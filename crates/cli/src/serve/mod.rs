//! `serve`: a login server that lets everyone in.

mod game;
mod log;

use std::io;

use anyhow::Context as _;
use uewire_codec::Side;

use crate::Outcome;
use crate::args::Serve;
use crate::net::{self, Inbox, Reactor, Recording, Socket};
use game::Game;

const PORTS_TRIED: u16 = 100;
/// Room for a burst of some thousand logins. The system may grant less.
const RECEIVE_BUFFER: usize = 8 << 20;

fn bind(args: &Serve) -> anyhow::Result<Socket> {
    let mut address = args.listen;
    let last_port =
        if args.strict_port { address.port() } else { address.port().saturating_add(PORTS_TRIED) };
    loop {
        match mio::net::UdpSocket::bind(address).and_then(Socket::new) {
            Err(error)
                if error.kind() == io::ErrorKind::AddrInUse && address.port() < last_port =>
            {
                address.set_port(address.port() + 1)
            }
            bound => {
                let socket = bound.with_context(|| format!("cannot listen on {address}"))?;
                _ = socket.state.set_recv_buffer_size((&socket.io).into(), RECEIVE_BUFFER);
                return Ok(socket);
            }
        }
    }
}

pub fn run(args: &Serve) -> anyhow::Result<Outcome> {
    let mut reactor = Reactor::new()?;
    let mut game = Game::new(args, reactor.now())?;
    let mut socket = bind(args)?;
    let mut recording = Recording::create(args.endpoint.record.as_deref())?;
    reactor.watch(&mut socket.io, 0)?;
    net::catch_interrupts()?;
    game.log.line(format!("listening on {}", socket.local));

    let mut inbox = Inbox::new();
    let mut outgoing = Vec::new();
    let mut unsent: u64 = 0;
    let mut send_error = None;
    let mut recorded = Ok(());
    let mut is_stopping = false;
    while !(is_stopping && game.server.server().connections() == 0) {
        let now = reactor.now();
        let received = socket.receive(&mut inbox, |path, bytes| {
            recording.add(Side::Client, path.remote, path.local.unwrap_or(socket.local), bytes);
            game.server.handle_datagram(now, path, bytes);
        });
        game.server.handle_timeout(now);
        game.handle_events();
        game.report_if_full(now);
        if !is_stopping && (net::is_interrupted() || recorded.is_err()) {
            is_stopping = true;
            game.shut_down();
        }
        while let Some(path) = game.server.poll_transmit(now, &mut outgoing) {
            recording.add(Side::Server, path.remote, path.local.unwrap_or(socket.local), &outgoing);
            // A datagram that cannot be sent is a lost one, which the protocol retransmits.
            if let Err(error) = socket.send(path, &outgoing) {
                unsent += 1;
                send_error = Some(error);
            }
        }
        recorded = recorded.and(recording.flush());
        if !received.unwrap_or_else(|error| net::is_delivery_report(&error)) {
            reactor.wait(game.server.poll_timeout())?;
        }
    }
    game.handle_events();
    game.report_drops();
    if let Some(error) = send_error {
        game.log.line(format!("could not send {unsent} datagrams; the last error was: {error}"));
    }
    game.log.finish();
    recorded?;
    Ok(Outcome::Fine)
}
