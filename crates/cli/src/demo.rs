//! `demo`: a login on the virtual network, up to the arrival of the player controller.

use std::io::Write;
use std::time::Duration;

use uewire_capture::{Captured, Decoder, Options, Output, Route};
use uewire_proto::player::PlayerConfig;
use uewire_proto::{ClientConfig, Instant, ServerConfig};
use uewire_sim::{Conditions, player};

use crate::args::Demo;
use crate::net::Recording;
use crate::tree::{self, BOLD};
use crate::{Outcome, styled_stdout};

const ONE_WAY: Duration = Duration::from_millis(20);
/// Longer than all the deadlines of a login together.
const LIMIT: Duration = Duration::from_secs(600);

pub fn run(args: &Demo) -> anyhow::Result<Outcome> {
    let (profile, version) = (args.endpoint.engine.profile, args.endpoint.network_version);
    let mut network = player::pair_with(
        ClientConfig::recommended(profile, version),
        ServerConfig::recommended(profile, version),
        &PlayerConfig::new(&profile),
        args.seed,
    )?;
    network.conditions = Conditions::delayed(ONE_WAY);
    network.conditions.loss = args.loss;
    network.run_until(LIMIT, |network| {
        let bot = &network.clients[0];
        (bot.has_joined() && bot.controller().is_some()) || bot.ending().is_some()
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

    let (mut out, mut options) = (styled_stdout(), Options::default());
    options.profile = Some(profile);
    writeln!(
        out,
        "{BOLD}A login in the dialect {profile}{BOLD:#}, on a virtual network with seed {} and {}% loss\n",
        args.seed,
        (args.loss * 1e4).round() / 1e2
    )?;
    let mut decoder = Decoder::new(options);
    for (frame, transit) in (1..).zip(network.transits()) {
        let captured = Captured::new(
            frame,
            Some(transit.time - Instant::ZERO),
            Route::From(transit.sender),
            transit.bytes.clone(),
        );
        // Under a named profile no row waits, so this row is this datagram's.
        decoder.push(captured, &mut |output| match output {
            Output::Row(row) => {
                tree::write_row(row, if transit.lost { "  lost" } else { "" }, &[], None, &mut out)
            }
            _ => Ok(()),
        })?;
    }

    let (seconds, count) =
        ((network.now() - Instant::ZERO).as_secs_f64(), network.transits().len());
    let result =
        network.clients[0].ending().map_or("joined".into(), |reason| format!("failed: {reason}"));
    if let Some(path) = network.clients[0].controller().and_then(|actor| actor.path.as_ref()) {
        writeln!(out, "controller {path:?}")?;
    }
    writeln!(out, "{BOLD}{result}{BOLD:#} after {seconds:.3} s and {count} datagrams")?;
    out.flush()?;
    Ok(Outcome::fine_if(network.clients[0].has_joined()))
}
