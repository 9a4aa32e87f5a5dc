//! Simulated logins, saved as users save them, and read back.

mod actors;
mod causes;
mod conversations;
mod crowds;
mod dialects;
mod evidence;
mod files;
mod handshakes;
mod keys;
mod links;
mod live;
mod pasted;
mod rows;
mod secrets;
mod tracker;
mod vectors;
mod verdicts;
mod views;
mod wrappers;

use std::net::IpAddr;
use std::time::Duration;

use etherparse::PacketBuilder;
use serde_json::Value;
use uewire_capture::explain::{Explainer, Report};
use uewire_capture::*;
use uewire_codec::{Profile, Side};
use uewire_proto::Instant;
use uewire_sim::*;

const ERAS: [&str; 5] = ["4.18", "4.21", "4.22", "4.26", "5.7"];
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

/// The IP packet that carries a datagram.
fn ip_packet(transit: &Transit) -> Vec<u8> {
    let (from, to) = match transit.sender {
        Side::Client => (transit.client, transit.server),
        Side::Server => (transit.server, transit.client),
    };
    let builder = match (from.ip(), to.ip()) {
        (IpAddr::V4(from), IpAddr::V4(to)) => PacketBuilder::ipv4(from.octets(), to.octets(), 64),
        (IpAddr::V6(from), IpAddr::V6(to)) => PacketBuilder::ipv6(from.octets(), to.octets(), 64),
        _ => panic!("two families"),
    };
    let mut packet = Vec::new();
    builder.udp(from.port(), to.port()).write(&mut packet, &transit.bytes).unwrap();
    packet
}

fn ethernet(packet: &[u8]) -> Vec<u8> {
    let ether_type = if packet[0] >> 4 == 4 { [0x08, 0x00] } else { [0x86, 0xdd] };
    [&[2; 12][..], &ether_type, packet].concat()
}

/// A little-endian pcap file. Each frame comes with its time and the snap length that cuts it.
fn pcap_of(link: u32, frames: impl IntoIterator<Item = (Instant, Vec<u8>, usize)>) -> Vec<u8> {
    let mut file = [0xa1b2_c3d4, 0x0004_0002, 0, 0, 65_535, link].map(u32::to_le_bytes).concat();
    for (time, frame, snap) in frames {
        let time = time - Instant::ZERO;
        let kept = frame.len().min(snap);
        let header = [time.as_secs() as u32, time.subsec_micros(), kept as u32, frame.len() as u32];
        file.extend(header.map(u32::to_le_bytes).concat());
        file.extend(&frame[..kept]);
    }
    file
}

fn pcap_around(link: u32, log: &[Transit], wrap: impl Fn(Vec<u8>) -> Vec<u8>) -> Vec<u8> {
    pcap_of(link, log.iter().map(|transit| (transit.time, wrap(ip_packet(transit)), usize::MAX)))
}

#[derive(Debug, Default)]
struct Read {
    json: String,
    rows: Vec<Value>,
    reports: Vec<Report>,
    notices: Vec<Notice>,
    error: Option<String>,
    contents: Contents,
    summary: Summary,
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

    #[track_caller]
    fn report(&self) -> &Report {
        assert_eq!(self.reports.len(), 1, "{:?}", self.reports);
        &self.reports[0]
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
    let mut reader = Reader::new(file.as_ref()).unwrap().with_icmp_errors();
    for item in reader.by_ref() {
        match item {
            Ok(captured) => decoder.push(captured, &mut sink).unwrap(),
            Err(error) => read.error = Some(error.to_string()),
        }
    }
    read.summary = decoder.finish(&mut sink).unwrap();
    read.contents = reader.contents().clone();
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
