//! Simulated logins, saved as users save them, and read back.

mod actors;
mod conversations;
mod dialects;
mod files;
mod rows;
mod vectors;
mod verdicts;

use std::time::Duration;

use serde_json::Value;
use uewire_capture::explain::{Explainer, Report};
use uewire_capture::*;
use uewire_codec::Profile;
use uewire_proto::Instant;
use uewire_sim::*;

const LOGIN: &str = "Hello Challenge Login Welcome Netspeed Join";

fn secs(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

fn network(profile: &str) -> Network {
    let mut net = Network::pair(profile.parse().unwrap(), 1).unwrap();
    net.conditions = Conditions::delayed(secs(0.02));
    net
}

fn login(profile: &str) -> Vec<Transit> {
    let mut net = network(profile);
    net.run_for(secs(1.0));
    net.log.unwrap()
}

fn transcript<'a>(log: impl IntoIterator<Item = &'a Transit>) -> String {
    log.into_iter().map(|transit| transcript_line(transit.sender, &transit.bytes) + "\n").collect()
}

fn pcapng<'a>(log: impl IntoIterator<Item = &'a Transit>) -> Vec<u8> {
    let mut file = Vec::new();
    let mut recorder = Recorder::pcapng(&mut file).unwrap();
    log.into_iter().for_each(|t| {
        recorder.record(t.time - Instant::ZERO, t.sender, t.client, t.server, &t.bytes).unwrap()
    });
    file
}

#[derive(Debug, Default)]
struct Read {
    json: String,
    rows: Vec<Value>,
    reports: Vec<Report>,
    notices: Vec<Notice>,
    error: Option<String>,
}

impl Read {
    fn messages(&self) -> Vec<&Value> {
        self.rows.iter().filter_map(|row| row["messages"].as_array()).flatten().collect()
    }

    fn story(&self) -> String {
        self.messages()
            .iter()
            .map(|message| message["type"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn column(&self, key: &str) -> Vec<&Value> {
        self.rows.iter().map(|row| &row[key]).collect()
    }
}

fn read_with(file: impl AsRef<[u8]>, options: Options) -> Read {
    let (mut read, mut decoder, mut explainer, mut json) =
        (Read::default(), Decoder::new(options), Explainer::default(), Vec::new());
    let mut sink = |output: Output<'_>| {
        read.reports.extend(explainer.handle(&output));
        match output {
            Output::Row(row) => json::write_row(row, &mut json)?,
            Output::Notice(notice) => read.notices.push(notice),
            _ => {}
        }
        Ok::<(), std::io::Error>(())
    };
    for item in Reader::new(file.as_ref()).unwrap() {
        match item {
            Ok(captured) => decoder.push(captured, &mut sink).unwrap(),
            Err(error) => read.error = Some(error.to_string()),
        }
    }
    decoder.finish(&mut sink).unwrap();
    read.json = String::from_utf8(json).unwrap();
    read.rows = read.json.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    read
}

fn read(file: impl AsRef<[u8]>) -> Read {
    read_with(file, Options::default())
}

fn read_as(file: impl AsRef<[u8]>, profile: Profile) -> Read {
    let mut options = Options::default();
    options.profile = Some(profile);
    read_with(file, options)
}

fn encode(json: impl AsRef<[u8]>) -> Result<String, String> {
    let lines = json::Datagrams::new(json.as_ref(), None)
        .unwrap()
        .map(|row| row.map(|(sender, bytes)| transcript_line(sender, &bytes) + "\n"));
    lines.collect::<Result<_, _>>().map_err(|error| error.to_string())
}
