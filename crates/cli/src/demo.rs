//! `demo`: a login on the virtual network, up to the arrival of the controller and the PlayerState.

use std::io::{self, Write};
use std::time::Duration;

use uewire_capture::actors::Interpreter;
use uewire_capture::explain::Explainer;
use uewire_capture::{Captured, Decoder, Options, Output, Route};
use uewire_proto::player::{ClientPlayerEvent, PlayerConfig};
use uewire_proto::{ClientConfig, Instant, ServerConfig};
use uewire_sim::{Conditions, player};

use crate::args::Demo;
use crate::net::Recording;
use crate::tree::{self, BOLD};
use crate::{Outcome, report, styled_stdout};

const ONE_WAY: Duration = Duration::from_millis(20);
/// Longer than all the deadlines of a login together.
const LIMIT: Duration = Duration::from_secs(600);

pub fn run(args: &Demo) -> anyhow::Result<Outcome> {
    let profile = args.endpoint.engine.profile;
    let mut client = ClientConfig::new(profile, args.endpoint.network_version);
    let mut server = ServerConfig::new(profile, args.endpoint.network_version);
    client.common.features = args.endpoint.features.checked(&profile)?;
    server.common.features = client.common.features;
    let layer = PlayerConfig::new(&profile);
    let has_player_state = layer.player_state().is_some();
    let mut network = player::pair_with(client, server, &layer, args.seed)?;
    network.conditions = Conditions::delayed(ONE_WAY);
    network.conditions.loss = args.loss;
    network.run_until(LIMIT, |network| {
        let bot = &network.clients[0];
        let has_actors =
            bot.controller().is_some() && (!has_player_state || player_name(bot).is_some());
        (bot.has_joined() && has_actors) || bot.ending().is_some()
    });

    let mut recording = Recording::create(args.endpoint.record.as_deref())?;
    for transit in network.transits() {
        recording.add_at(
            transit.time - Instant::ZERO,
            transit.sender,
            transit.client,
            transit.server,
            &transit.bytes,
        )?;
    }
    recording.flush()?;

    let mut out = styled_stdout();
    let mut options = Options::default();
    options.profile = Some(profile);
    writeln!(
        out,
        "{BOLD}A login in the dialect {profile}{BOLD:#}, on a virtual network with seed {} and {}% loss\n",
        args.seed,
        (args.loss * 1e4).round() / 1e2
    )?;
    let mut decoder = Decoder::new(options);
    let mut explainer = Explainer::default();
    let mut interpreter = Interpreter::default();
    let mut reports = Vec::new();
    for (frame, transit) in (1..).zip(network.transits()) {
        let captured = Captured::new(
            frame,
            Some(transit.time - Instant::ZERO),
            Route::From(transit.sender),
            transit.bytes.clone(),
        );
        // Under a named profile no row waits, so this row is this datagram's.
        decoder.push(captured, &mut |output| {
            reports.extend(explainer.handle(&output));
            let Output::Row(row) = output else { return Ok(()) };
            tree::write_row(
                row,
                if transit.lost { "  lost" } else { "" },
                &[],
                &interpreter.read(row),
                &mut out,
            )
        })?;
    }
    decoder.finish(&mut |output| -> io::Result<()> {
        reports.extend(explainer.handle(&output));
        Ok(())
    })?;
    reports.iter().try_for_each(|login| report::write_chart(login, "#", &mut out))?;

    let seconds = (network.now() - Instant::ZERO).as_secs_f64();
    let count = network.transits().len();
    let result =
        network.clients[0].ending().map_or("joined".into(), |reason| format!("failed: {reason}"));
    if let Some(path) = network.clients[0].controller().and_then(|actor| actor.path.as_ref()) {
        writeln!(out, "controller {path:?}")?;
    }
    if let Some(name) = player_name(&network.clients[0]) {
        writeln!(out, "player {name:?}")?;
    }
    writeln!(out, "{BOLD}{result}{BOLD:#} after {seconds:.3} s and {count} datagrams")?;
    out.flush()?;
    Ok(Outcome::fine_if(network.clients[0].has_joined()))
}

/// The name in the PlayerState that the bot has been sent.
fn player_name(bot: &player::PlayerBot) -> Option<String> {
    bot.events.iter().find_map(|event| match event {
        ClientPlayerEvent::Property { name, value, .. } if name == PlayerConfig::PLAYER_NAME => {
            value.text()
        }
        _ => None,
    })
}
