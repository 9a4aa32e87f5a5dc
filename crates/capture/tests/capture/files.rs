use std::io::Write;
use std::net::SocketAddr;

use uewire_codec::Side;

use crate::*;

/// A big-endian pcap file of the login, with `wrap` around each IP packet.
fn pcap(
    log: &[Transit],
    link: u32,
    host: &str,
    snap: usize,
    wrap: impl Fn(u16, Vec<u8>) -> Vec<u8>,
) -> Vec<u8> {
    let mut file =
        [0xa1b2_3c4d_u32, 0x0002_0004, 0, 0, 65_535, link].map(u32::to_be_bytes).concat();
    for transit in log {
        let ports = if transit.sender == Side::Client { [50_000, 7777] } else { [7777, 50_000] };
        let (builder, ether_type) = match host.parse().unwrap() {
            std::net::IpAddr::V4(ip) => {
                (etherparse::PacketBuilder::ipv4(ip.octets(), ip.octets(), 9), 0x0800)
            }
            std::net::IpAddr::V6(ip) => {
                (etherparse::PacketBuilder::ipv6(ip.octets(), ip.octets(), 9), 0x86dd)
            }
        };
        let mut packet = Vec::new();
        builder.udp(ports[0], ports[1]).write(&mut packet, &transit.bytes).unwrap();
        let (frame, time) = (wrap(ether_type, packet), transit.time - Instant::ZERO);
        let kept = frame.len().min(snap);
        file.extend(
            [time.as_secs() as u32, time.subsec_nanos(), kept as u32, frame.len() as u32]
                .map(u32::to_be_bytes)
                .concat(),
        );
        file.extend(&frame[..kept]);
    }
    file
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn f1_every_link_type_gives_the_same_output() {
    let log = login("5.3");
    let expected = read(pcapng(&log));
    assert_eq!(expected.story(), LOGIN);
    for host in ["127.0.0.1", "::1"] {
        let around = |link, before: usize, after: usize| {
            pcap(&log, link, host, 9999, |ether_type, packet| {
                [&vec![0; before][..], &ether_type.to_be_bytes(), &vec![0; after], &packet, &[0; 6]]
                    .concat()
            })
        };
        for file in [
            pcap(&log, 0, host, 9999, |_, packet| [&[30, 0, 0, 0][..], &packet].concat()),
            around(1, 12, 0),
            pcap(&log, 1, host, 9999, |ether_type, packet| {
                [&[0; 12][..], &[0x81, 0, 0, 5], &ether_type.to_be_bytes(), &packet].concat()
            }),
            pcap(&log, 101, host, 9999, |_, packet| packet),
            around(113, 14, 0),
            around(276, 0, 18),
        ] {
            assert_eq!([read(&file).json, read(gzip(&file)).json], [expected.json.as_str(); 2]);
        }
    }
}

#[test]
fn fragments_are_put_together_in_any_order() {
    let log = login("4.21");
    let fragment = |range: std::ops::Range<usize>, flags: u16| {
        pcap(&log[..1], 101, "127.0.0.1", 9999, |_, packet| {
            let mut part = [&packet[..20], &packet[20..][range.clone()]].concat();
            let len = part.len() as u16;
            part[2..4].copy_from_slice(&len.to_be_bytes());
            part[6..8].copy_from_slice(&flags.to_be_bytes());
            part
        })
    };
    let file = [&fragment(16..33, 2)[..], &fragment(0..16, 0x2000)[24..]].concat();
    let datagrams: Vec<_> = Reader::new(&file[..])
        .unwrap()
        .map(|captured| captured.map(|captured| (captured.frame, captured.bytes)).unwrap())
        .collect();
    assert_eq!(datagrams, [(2, log[0].bytes.clone())]);
}

#[test]
fn a_file_cut_anywhere_shows_all_that_is_whole_and_names_the_cut() {
    let log = login("4.21");
    let (ng, legacy) = (pcapng(&log), pcap(&log, 101, "::1", 9999, |_, packet| packet));
    for file in [&ng, &legacy, &gzip(&ng)] {
        let read = read(&file[..file.len() - 30]);
        assert_eq!(
            (read.rows.len(), read.error),
            (log.len() - 1, Some(format!("the file is cut short after frame {}", log.len() - 1)))
        );
    }
    for len in 4..ng.len() {
        let items: Vec<_> = Reader::new(&ng[..len]).unwrap().collect();
        assert!(items.iter().zip(&log).all(|(item, sent)| item.as_ref().map_or_else(
            |error| matches!(error, SourceError::CutShort(_)),
            |got| got.bytes == sent.bytes
        )));
    }
}

#[test]
fn frames_cut_by_a_snap_length_are_named() {
    let read = read(pcap(&login("4.21"), 101, "127.0.0.1", 68, |_, packet| packet));
    assert_eq!(read.rows[6]["error"], "cut short: the capture holds only its first 40 bytes");
    assert!(read.story().starts_with("Hello Challenge") && read.story().ends_with("Join"));
}

#[test]
fn a_block_or_a_line_over_the_limit_is_refused() {
    let mut file = pcapng(&login("4.21"));
    file[52..56].copy_from_slice(&0x7fff_fff0_u32.to_le_bytes());
    assert_eq!(
        read(file).error.unwrap(),
        "after frame 0: a block of 2147483632 bytes is over the limit of 4194304"
    );
    let endless = Reader::new(std::io::repeat(b'a')).unwrap().next().unwrap().unwrap_err();
    assert_eq!(endless.to_string(), "line 1: longer than the limit of 4194304 bytes");
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

fn saved_in_other_ways(clean: &str) -> Vec<Vec<u8>> {
    let windows = clean.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    let texts = [
        &windows,
        &marked,
        &clean.replace('\n', "\r"),
        &clean.replace('\n', " \t\n\n"),
        clean.trim_end(),
    ]
    .map(|text| text.as_bytes().to_vec());
    texts
        .into_iter()
        .chain([
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
            gzip(clean.as_bytes()),
        ])
        .collect()
}

#[test]
fn utf16_without_a_byte_order_mark_is_refused_by_name() {
    let text = transcript(&login("5.7"));
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let (hex, json) = (utf16(&text, unit), utf16(&read(&text).json, unit));
        let errors = [
            Reader::new(&hex[..]).unwrap_err().to_string(),
            json::Datagrams::new(&json[..], None).unwrap_err().to_string(),
        ];
        assert!(errors.iter().all(|it| it.contains("UTF-16 without a byte-order")), "{errors:?}");
    }
}

#[test]
fn ordinary_variants_of_a_transcript_read_the_same() {
    for profile in ["4.15", "4.21", "4.22", "5.7", "4.26,magic=1110,handler-bits=1"] {
        let log = login(profile);
        let spelled = |letter: [&str; 2], byte: fn(&u8) -> String, between: &str| -> String {
            log.iter()
                .map(|t| {
                    format!(
                        "{}{}\n",
                        letter[t.sender as usize],
                        t.bytes.iter().map(byte).collect::<Vec<_>>().join(between)
                    )
                })
                .collect()
        };
        let clean = transcript(&log);
        let texts = [
            clean.to_uppercase(),
            clean.to_lowercase(),
            format!(
                "Capture of a login, 25 December\n# by hand\n{}",
                clean.replace('\n', " # a comment\n")
            ),
            spelled(["C\t", "S\t"], |byte| format!("{byte:02x}"), " "),
            spelled(["client: ", "server: "], |byte| format!("{byte:02X}"), ":"),
            spelled(["C ", "S "], |byte| format!("{byte:#04x}"), ", "),
            spelled(["C 0x", "S 0x"], |byte| format!("{byte:02x}"), ""),
            spelled(["", ""], |byte| format!("{byte:02x}"), ""),
            spelled(["", ""], |byte| format!("{byte:02x}"), ":"),
        ];
        for variant in texts.map(String::into_bytes).into_iter().chain(saved_in_other_ways(&clean))
        {
            let read = read(&variant);
            assert_eq!(
                (read.json, read.error, read.notices),
                (crate::read(&clean).json, None, vec![]),
                "{}",
                String::from_utf8_lossy(&variant)
            );
        }
    }
}

#[test]
fn ordinary_variants_of_json_lines_read_the_same() {
    let clean = transcript(&login("5.3"));
    let Read { json, rows, .. } = read(&clean);
    let with_points = json.replace("\"channel\":0", "\"channel\":0.0");
    let reshaped = [
        format!("# a remark\n{with_points}"),
        format!("{:#}", Value::from(rows.clone())),
        Value::from(rows).to_string(),
    ];
    for variant in saved_in_other_ways(&json).into_iter().chain(reshaped.map(String::into_bytes)) {
        assert_eq!(encode(variant).as_ref(), Ok(&clean));
    }
}

#[test]
fn a_sender_that_cannot_be_worked_out_is_said_so() {
    let log = login("4.26");
    let read = read_as(hex::encode(&log.last().unwrap().bytes), "4.26".parse().unwrap());
    assert_eq!((read.rows.len(), read.notices), (1, vec![Notice::GuessedSender(1)]));
}

#[test]
fn f2_a_line_shorter_than_its_stated_length_is_cut_short() {
    let log = login("4.21");
    let (head, len) = (hex::encode(&log[6].bytes[..24]), log[6].bytes.len());
    let (client, server): (SocketAddr, SocketAddr) = (log[6].client, log[6].server);
    for line in [
        format!("C {head}…"),
        format!("C {head}f..."),
        format!("C Len={len} {head}"),
        format!("{len}\t{head}"),
        format!("7 0.12 {client} → {server} UDP 99 Len={len} {head}"),
    ] {
        let read = read(format!("{}{line}\n{}", transcript(&log[..6]), transcript(&log[7..])));
        assert_eq!(
            (read.rows[6]["error"].as_str(), read.error),
            (Some("cut short: the capture holds only its first 24 bytes"), None),
            "{line}"
        );
    }
    let whole = format!(
        "{}C Len={len} {}\n{}",
        transcript(&log[..6]),
        hex::encode(&log[6].bytes),
        transcript(&log[7..])
    );
    assert_eq!(read(whole).story(), LOGIN);
}

#[test]
fn malformed_hex_names_its_line() {
    for (text, error) in [
        ("C 01\nC 0g\n", "line 2: 'g' is not a hex digit"),
        ("\nS 012", "line 2: 3 hex digits are not whole bytes"),
        ("C zz", "line 1: 'z' is not a hex digit"),
    ] {
        assert_eq!(read(text).error.as_deref(), Some(error));
    }
    assert!(
        read("\x1b[2Jjust words\n")
            .error
            .unwrap()
            .starts_with("line 1: '\\u{1b}' is not a hex digit; this is not pcap")
    );
}
