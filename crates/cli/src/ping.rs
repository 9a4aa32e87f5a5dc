//! `ping`: the first half of a handshake.

use std::io::{self, Write};

use uewire_codec::{Context, Datagram, NetworkVersion, Side};
use uewire_proto::Config;
use uewire_proto::handshake::{HandshakeClient, HandshakeEvent, HandshakeState};

use crate::args::Ping;
use crate::net::{self, DATAGRAM_BUFFER, Reactor};
use crate::{Outcome, note};

pub fn run(args: &Ping) -> anyhow::Result<Outcome> {
    let (profile, server, mut reactor) =
        (args.engine.profile, net::resolve(&args.url)?, Reactor::new()?);
    let mut socket = net::client_socket(server)?;
    reactor.watch(&mut socket, 0)?;
    let mut config = Config::new(profile, NetworkVersion::default());
    config.timers.stage = args.timeout;
    let mut handshake = HandshakeClient::new(&config, 1, &mut net::random);

    let (mut incoming, mut sent_at) = ([0; DATAGRAM_BUFFER], reactor.now());
    loop {
        if let Some(initial) = handshake.poll_transmit(reactor.now(), &config) {
            let mut bytes = Vec::new();
            Datagram::Handshake(initial.packet())
                .encode(&Context::new(profile, Side::Client), &mut bytes)?;
            sent_at = reactor.now();
            _ = socket.send_to(&bytes, server);
        }
        reactor.wait(handshake.poll_timeout(&config))?;
        let mut event = None;
        while event.is_none()
            && let Some((bytes, from)) = net::receive(&socket, &mut incoming)
        {
            let (true, Ok(Datagram::Handshake(packet))) =
                (from == server, Datagram::decode(bytes, &Context::new(profile, Side::Server)))
            else {
                continue;
            };
            event = handshake.handle(reactor.now(), &packet, &config);
            if matches!(handshake.state(), HandshakeState::Responding | HandshakeState::Hoping) {
                let version = packet
                    .header
                    .and_then(|header| header.network_version)
                    .map(|version| format!(", network version {version}"));
                let millis = (reactor.now() - sent_at).as_secs_f64() * 1e3;
                writeln!(
                    io::stdout(),
                    "challenge from {server} in {millis:.2} ms{}",
                    version.unwrap_or_default()
                )?;
                return Ok(Outcome::Fine);
            }
        }
        if let Some(HandshakeEvent::Failed(reason)) =
            event.or_else(|| handshake.handle_timeout(reactor.now(), &config))
        {
            note(format_args!("{server}, in the dialect {profile}: {reason}"));
            return Ok(Outcome::Failed);
        }
    }
}
