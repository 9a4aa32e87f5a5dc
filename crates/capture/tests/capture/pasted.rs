//! The text that tools print, as people paste it.

use uewire_codec::message::Message;
use uewire_codec::primitive::{Encoding, NetString};

use crate::*;

fn characters(bytes: &[u8]) -> String {
    bytes.iter().map(|&byte| if (32..127).contains(&byte) { byte as char } else { '.' }).collect()
}

fn groups(bytes: &[u8], len: usize) -> String {
    bytes.chunks(len).map(hex::encode).collect::<Vec<_>>().join(" ")
}

fn halves(bytes: &[u8]) -> String {
    bytes.chunks(8).map(|half| groups(half, 1)).collect::<Vec<_>>().join("  ")
}

type Style = fn(usize, &[u8]) -> String;

const WIRESHARK: Style = |at, row| format!("{at:04x}   {}", groups(row, 1));
const TSHARK: Style = |at, row| format!("{at:04x}  {:47}   {}", groups(row, 1), characters(row));
const TCPDUMP: Style =
    |at, row| format!("\t0x{at:04x}:  {:39}  {}", groups(row, 2), characters(row));
const XXD: Style = |at, row| format!("{at:08x}: {:39}  {}", groups(row, 2), characters(row));
const HEXDUMP: Style = |at, row| format!("{at:08x}  {:48}  |{}|", halves(row), characters(row));
const FOLLOW: Style = |at, row| format!("{at:08X}  {:48}  {}", halves(row), characters(row));

fn dump(bytes: &[u8], start: usize, style: Style) -> String {
    bytes.chunks(16).enumerate().map(|(line, row)| style(start + 16 * line, row) + "\n").collect()
}

fn indent(transit: &Transit) -> &'static str {
    if transit.sender == Side::Server { "\t" } else { "" }
}

/// The "Hex Dump" of Follow UDP Stream.
fn followed(log: &[Transit]) -> String {
    let mut offsets = [0; 2];
    let mut text = String::new();
    for transit in log {
        let offset = &mut offsets[transit.sender as usize];
        let lines = dump(&transit.bytes, *offset, FOLLOW);
        text.extend(lines.lines().map(|line| format!("{}{line}\n", indent(transit))));
        *offset += transit.bytes.len();
    }
    text
}

/// A login in which the columns of characters look like hex, and lengths end on and off a full line.
fn awkward_login(profile: &str, name_len: usize) -> Vec<Transit> {
    let mut net = network(profile);
    let url = format!("127.0.0.1?Name={}", &"ab cd 12 34 ".repeat(9)[..name_len]);
    net.clients[0].client.travel(&url, uewire_codec::url::TravelType::Absolute);
    net.run_for(secs(0.19));
    net.log.unwrap()
}

#[track_caller]
fn assert_reads_as(text: &str, log: &[Transit]) {
    for text in [text.to_string(), text.replace('\n', "\r\n")] {
        let read = read(&text);
        assert_eq!((encode(&read.json), read.error), (Ok(transcript(log)), None), "{text}");
    }
}

#[test]
fn k9_k10_dumps_of_payloads_and_of_whole_frames_are_read() {
    for (profile, name_len) in (40..56).map(|len| (["4.21", "5.7"][len % 2], len + 1)) {
        let log = awkward_login(profile, name_len);
        let each = |record: &dyn Fn(&Transit) -> String| log.iter().map(record).collect::<String>();
        for style in [WIRESHARK, TSHARK, TCPDUMP, XXD, HEXDUMP] {
            assert_reads_as(&each(&|it| dump(&it.bytes, 0, style)), &log);
            assert_reads_as(&each(&|it| dump(&ethernet(&ip_packet(it)), 0, style) + "\n"), &log);
        }
        let heading = "12:00:00.5 IP 127.0.0.1.50123 > 127.0.0.1.7777: UDP, length 56\n";
        assert_reads_as(&each(&|it| heading.to_string() + &dump(&ip_packet(it), 0, TCPDUMP)), &log);
        let summary = "    1   0.000000 127.0.0.1 → 127.0.0.1    UDP 98 50123 → 7777 Len=56\n\n";
        assert_reads_as(
            &each(&|it| summary.to_string() + &dump(&ethernet(&ip_packet(it)), 0, TSHARK)),
            &log,
        );
        assert_reads_as(&each(&|it| hex::encode(ethernet(&ip_packet(it))) + "\n"), &log);
    }
}

#[test]
fn k9_repeated_lines_of_hexdump_are_filled_in() {
    let initial = login("5.7").remove(0);
    let bytes = [&initial.bytes[..16], &[0; 48], &[7; 3]].concat();
    let text = format!(
        "{}*\n{}00000043\n",
        dump(&bytes[..32], 0, HEXDUMP),
        dump(&bytes[64..], 64, HEXDUMP)
    );
    let read: Vec<_> = Reader::new(text.as_bytes()).unwrap().map(|it| it.unwrap().bytes).collect();
    assert_eq!(read, [bytes]);
}

#[test]
fn k10_a_followed_stream_is_read() {
    for name_len in 40..56 {
        let mut net = network("5.3");
        net.run_for(secs(0.19));
        // The server sends several datagrams in a row, and one in sixteen fills its last line.
        let id = net.servers[0].players()[0];
        for len in name_len..name_len + 3 {
            let message = Message::DebugText { text: "x".repeat(len).as_str().into() };
            net.servers[0].server.send_message(id, &message.into()).unwrap();
            net.run_for(secs(0.001));
        }
        let log = net.log.unwrap();
        let in_hex = followed(&log);
        assert_reads_as(&in_hex, &log);
        let raw: String =
            log.iter().map(|it| format!("{}{}\n", indent(it), hex::encode(&it.bytes))).collect();
        for (form, body) in [("raw", raw), ("hex", in_hex)] {
            let rule = "=".repeat(67);
            let nodes = "Node 0: 198.51.100.7:50123\nNode 1: 192.0.2.1:7777";
            let text = format!(
                "\n{rule}\nFollow: udp,{form}\nFilter: udp.stream eq 0\n{nodes}\n{body}{rule}\n"
            );
            assert_reads_as(&text, &log);
            assert_eq!(read(&text).report().client, "198.51.100.7:50123".parse().ok());
        }
    }
}

#[test]
fn a_followed_stream_is_split_only_where_a_datagram_ends() {
    for profile in ERAS {
        let mut net = network(profile);
        net.run_for(secs(0.19));
        let id = net.servers[0].players()[0];
        for len in 0..48 {
            // Each text holds the start of the packet before it, as game data may by chance.
            let before = &net.transits().last().unwrap().bytes;
            let units = [&vec![b'x'; len][..], &before[..4], &[b'y'; 20], &[0]].concat();
            let text = NetString::from_units(Encoding::Latin1, units).unwrap();
            net.servers[0].server.send_message(id, &Message::DebugText { text }.into()).unwrap();
            net.run_for(secs(0.001));
        }
        // The capture misses every fifth of them.
        let all = net.log.unwrap().into_iter().enumerate();
        let log: Vec<Transit> =
            all.filter(|(at, _)| *at < 12 || at % 5 != 0).map(|it| it.1).collect();
        assert_reads_as(&followed(&log), &log);
    }
}

#[test]
fn k9_wrapped_lines_and_columns_of_numbers_are_read() {
    for (profile, name_len) in (30..60).map(|len| (["4.21", "5.7"][len % 2], len)) {
        let log = awkward_login(profile, name_len);
        let wrapped = |it: &Transit| {
            it.bytes.chunks(30).map(|row| hex::encode(row) + "\n").collect::<String>() + "\n"
        };
        assert_reads_as(&log.iter().map(wrapped).collect::<String>(), &log);
    }
    for profile in ["4.21", "5.7"] {
        let log = login(profile);
        for first in [1, 500, 123_456] {
            for between in ["\t", ","] {
                let line = |(frame, it): (usize, &Transit)| {
                    format!("{frame}{between}{}\n", hex::encode(&it.bytes))
                };
                assert_reads_as(&(first..).zip(&log).map(line).collect::<String>(), &log);
            }
        }
        let port = |it: &Transit| if it.sender == Side::Client { 50_123 } else { 7777 };
        let ports = log.iter().map(|it| format!("{}\t{}\n", port(it), hex::encode(&it.bytes)));
        assert_reads_as(&ports.collect::<String>(), &log);
        let lengths =
            log.iter().map(|it| format!("{}\t{}\n", it.bytes.len() + 8, hex::encode(&it.bytes)));
        assert_reads_as(&lengths.collect::<String>(), &log);
    }
}

#[test]
fn k10_a_form_that_is_not_read_is_refused_by_name_with_a_way_out() {
    let wrapped = format!("{0}\n{0}\nabcd\n{0}\n", "12".repeat(30));
    for (text, name, way_out) in [
        ("char peer0_0[] = { /* Packet 1 */\n0xa0, 0x01,\n0x74 };\n", "C Arrays", "tshark -r"),
        ("peers:\n  - peer: 0\n", "YAML", "tshark -r"),
        ("[\n  {\n    \"_index\": \"packets\",\n", "JSON", "tshark -r"),
        ("====\nFollow: udp,ascii\n", "ASCII", "Raw"),
        ("0000000 01a0 0002 0000\n", "16-bit words", "hexdump -C"),
        ("1\t50123\ta001020000000000000000000000000000\n", "several columns", "udp.payload"),
        ("12:00:00.5 IP a.1 > b.2: UDP, length 56\n", "tcpdump", "-X"),
        ("0020   a0 01 02 00\n", "offset 0x20", "missing"),
        (&wrapped, "wrapped", "xxd -p -c"),
    ] {
        let read = read(text);
        let error = read.error.unwrap_or_default();
        assert!(
            read.rows.is_empty() && error.contains(name) && error.contains(way_out),
            "{text}: {error}"
        );
    }
}
