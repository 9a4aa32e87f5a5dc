//! `ping`: times a server's challenge.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::time::Instant;

use serde_json::json;
use uewire_codec::{Profile, RuntimeFeatures};

use crate::args::Ping;
use crate::net;
use crate::probe::{self, Answer, Family, NoAnswer};
use crate::{Outcome, note};

pub fn run(args: &Ping) -> anyhow::Result<Outcome> {
    let server = net::resolve(&args.url)?;
    let mut families = args.engine.map_or_else(Family::all, |profile| vec![Family(vec![profile])]);
    let mut round_trips = Vec::new();
    let mut began = Instant::now();
    for seq in 1..=args.count.get() {
        if seq > 1 {
            std::thread::sleep(args.interval.saturating_sub(began.elapsed()));
            began = Instant::now();
        }
        let result = probe::ask(server, &families, args.network_version, args.timeout)?;
        match &result {
            _ if args.json => print_json(server, seq, &result)?,
            Ok(answer) => print_answer(server, answer, args)?,
            Err(failure) => print_failure(server, failure, &families),
        }
        if let Ok(answer) = result {
            round_trips.push(millis(&answer));
            families = vec![answer.family];
        }
    }
    if args.count.get() > 1 && !args.json {
        print_summary(&mut round_trips, args.count.get())?;
    }
    Ok(Outcome::fine_if(!round_trips.is_empty()))
}

fn millis(answer: &Answer) -> f64 {
    answer.round_trip.as_secs_f64() * 1e3
}

fn print_answer(server: SocketAddr, answer: &Answer, args: &Ping) -> io::Result<()> {
    let mut line = format!("challenge from {server} in {:.2} ms", millis(answer));
    if let Some(version) = answer.header.and_then(|header| header.network_version) {
        line += &format!(", network version {version}");
    }
    let features = answer.header.and_then(|header| header.features);
    if let Some(features) = features.filter(|&features| features != RuntimeFeatures::default()) {
        line += &format!(", features {features}");
    }
    if args.engine.is_none() {
        line += &format!(", dialect {}", answer.family);
    }
    writeln!(io::stdout(), "{line}")
}

fn print_failure(server: SocketAddr, failure: &NoAnswer, families: &[Family]) {
    match families {
        _ if !matches!(failure, NoAnswer::Ended(_)) => note(format_args!("{server}: {failure}")),
        [family] => note(format_args!("{server}, in the dialect {family}: {failure}")),
        _ => note(format_args!(
            "{server}, in every stock dialect: {failure}. If the game has its own, `uewire explain` finds it in a capture."
        )),
    }
}

fn print_json(server: SocketAddr, seq: u32, result: &Result<Answer, NoAnswer>) -> io::Result<()> {
    let answer = result.as_ref().ok();
    let header = answer.and_then(|answer| answer.header);
    let names =
        |answer: &Answer| answer.family.0.iter().map(Profile::to_string).collect::<Vec<_>>();
    let row = json!({
        "server": server,
        "seq": seq,
        "round_trip_ms": answer.map(millis),
        "engine": answer.map(|answer| answer.family.newest().to_string()),
        "also_fits": answer.map(|answer| names(answer).split_off(1)),
        "network_version": header.and_then(|header| header.network_version),
        "features": header.and_then(|header| header.features),
        "error": result.as_ref().err().map(NoAnswer::to_string),
    });
    uewire_capture::json::write_line(&row, &mut io::stdout())
}

fn print_summary(round_trips: &mut [f64], count: u32) -> io::Result<()> {
    round_trips.sort_by(f64::total_cmp);
    let mut line = format!("{} of {count} answered", round_trips.len());
    if let (Some(min), Some(max)) = (round_trips.first(), round_trips.last()) {
        let median = round_trips[(round_trips.len() - 1) / 2];
        line += &format!(": min {min:.2} ms, median {median:.2} ms, max {max:.2} ms");
    }
    writeln!(io::stdout(), "{line}")
}
