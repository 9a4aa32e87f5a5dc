//! Rare file formats, link types and tunnels.

use std::io::Write;

use crate::*;

fn ipv4(protocol: u8, payload: &[u8]) -> Vec<u8> {
    let [high, low] = (20 + payload.len() as u16).to_be_bytes();
    [&[0x45, 0, high, low, 0, 0, 0, 0, 64, protocol, 0, 0, 10, 9, 9, 1, 10, 9, 9, 2], payload]
        .concat()
}

fn udp(port: u16, payload: &[u8]) -> Vec<u8> {
    let header = [40_000, port, 8 + payload.len() as u16, 0].map(u16::to_be_bytes).concat();
    ipv4(17, &[&header, payload].concat())
}

fn wifi(flags: u8, packet: &[u8]) -> Vec<u8> {
    [&[0x88, flags][..], &[0; 24], &[0xaa, 0xaa, 3, 0, 0, 0, 8, 0], packet].concat()
}

#[test]
fn k15_links_and_tunnels_are_looked_into() {
    type Wrap = fn(Vec<u8>) -> Vec<u8>;
    let wraps: [(&str, u32, Wrap); 20] = [
        ("PPPoE in a VLAN", 1, |it| {
            [&[0; 12][..], &[0x81, 0, 0, 7, 0x88, 0x64, 0x11, 0, 0, 1, 0, 0, 0, 0x21], &it].concat()
        }),
        ("PPP", 9, |it| [&[0xff, 3, 0, 0x21], &it[..]].concat()),
        ("MPLS", 1, |it| [&[0; 12][..], &[0x88, 0x47, 0, 1, 0, 64, 0, 2, 1, 64], &it].concat()),
        ("IP in IP", 101, |it| ipv4(4, &it)),
        ("GRE", 101, |it| ipv4(47, &[&[0, 0, 8, 0], &it[..]].concat())),
        ("bridged GRE with a key", 101, |it| {
            ipv4(47, &[&[0x20, 0, 0x65, 0x58, 0, 0, 0, 9], &ethernet(&it)[..]].concat())
        }),
        ("ERSPAN", 101, |it| {
            ipv4(47, &[&[0x10, 0, 0x88, 0xbe][..], &[0x10; 12], &ethernet(&it)].concat())
        }),
        ("VXLAN", 101, |it| udp(4789, &[&[8, 0, 0, 0, 0, 0, 1, 0], &ethernet(&it)[..]].concat())),
        ("Flannel's VXLAN", 101, |it| {
            udp(8472, &[&[8, 0, 0, 0, 0, 0, 1, 0], &ethernet(&it)[..]].concat())
        }),
        ("Geneve", 101, |it| {
            udp(6081, &[&[1, 0, 0x65, 0x58, 0, 0, 1, 0, 9, 9, 9, 0], &ethernet(&it)[..]].concat())
        }),
        ("two tunnels", 101, |it| ipv4(4, &ipv4(47, &[&[0, 0, 8, 0], &it[..]].concat()))),
        ("PKTAP", 258, |it| {
            [&[108, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0][..], &[0; 96], &ethernet(&it)].concat()
        }),
        ("NFLOG", 239, |it| {
            [&[2, 0, 0, 0, 5, 0, 10, 0, 0, 0, 0, 0, it.len() as u8 + 4, 0, 9, 0], &it[..]].concat()
        }),
        ("big-endian NFLOG", 239, |it| {
            [&[2, 0, 0, 0, 0, 5, 0, 10, 0, 0, 0, 0, 0, it.len() as u8 + 4, 0, 9], &it[..]].concat()
        }),
        ("802.11", 105, |it| wifi(1, &it)),
        ("802.11 that pktmon labels as Ethernet", 1, |it| wifi(1, &it)),
        ("bare IP that pktmon labels as Ethernet", 1, |it| it),
        ("LLC/SNAP", 1, |it| [&[2; 12][..], &[0, 92, 0xaa, 0xaa, 3, 0, 0, 0, 8, 0], &it].concat()),
        ("LLC/SNAP in a VLAN", 1, |it| {
            [&[2; 12][..], &[0x81, 0, 0, 7, 0, 92, 0xaa, 0xaa, 3, 0, 0, 0, 8, 0], &it].concat()
        }),
        ("radiotap", 127, |it| [&[0, 0, 8, 0, 0, 0, 0, 0], &wifi(2, &it)[..]].concat()),
    ];
    let log = login("5.3");
    let expected = read(pcapng(&log)).json;
    for (name, link, wrap) in wraps {
        assert_eq!(read(pcap_around(link, &log, wrap)).json, expected, "{name}");
    }
}

#[test]
fn k15_what_is_not_looked_into_is_counted_and_named() {
    let log = login("4.21");
    for (name, file) in [
        ("link type 197 (ERF)", pcap_around(197, &log, |it| it)),
        ("link type 4242", pcap_around(4242, &log, |it| it)),
        ("IPsec ESP", pcap_around(101, &log, |it| ipv4(50, &it))),
        (
            "encrypted 802.11",
            pcap_around(105, &log, |it| [&[0x08, 0x41][..], &[7; 22], &it].concat()),
        ),
    ] {
        assert_eq!(
            Vec::from_iter(read(file).contents.unread),
            [(name.to_string(), log.len() as u64)]
        );
    }
}

#[test]
fn a_port_of_a_tunnel_draws_a_notice_only_for_what_is_not_unreals() {
    for (profile, port) in
        ERAS.iter().flat_map(|it| [4500, 37_008, 1194, 1701].map(|port| (it, port)))
    {
        let mut log = login(profile);
        log.iter_mut().for_each(|it| it.client.set_port(port));
        let read = read(pcapng(&log));
        assert_eq!(
            (read.story(), read.notices, read.contents.unread.len()),
            (LOGIN.into(), vec![], 0)
        );
    }
    let log = login("4.21");
    let wireguard = |it: Vec<u8>| udp(51_820, &[&[4, 0, 0, 0][..], &vec![0x55; it.len()]].concat());
    let notices = read(pcap_around(101, &log, wireguard)).notices;
    assert_eq!(notices, [Notice::Tunnel("WireGuard", log.len() as u64)]);
}

#[test]
fn an_old_fragment_is_not_spliced_into_a_datagram_with_the_same_id() {
    let packet = udp(7777, &[1; 24]);
    let fragment = |at: f64, flags: u16, part: &[u8]| {
        let mut fragment = ipv4(17, part);
        fragment[6..8].copy_from_slice(&flags.to_be_bytes());
        (Instant::ZERO + secs(at), fragment, usize::MAX)
    };
    let stale = fragment(0.0, 2, &[9; 16]);
    let fresh = [fragment(600.0, 0x2000, &packet[20..36]), fragment(620.0, 2, &packet[36..])];
    let file = pcap_of(101, [stale].into_iter().chain(fresh));
    let read: Vec<_> = Reader::new(&file[..]).unwrap().map(|it| it.unwrap().bytes).collect();
    assert_eq!(read, [[1; 24]]);
}

#[test]
fn an_event_trace_of_windows_is_refused_by_name() {
    for start in [0x2000_u32, 0x1_0000, 0x10_0000, 0x100_0000] {
        let file =
            [&start.to_le_bytes()[..], &[0x38, 2, 0, 0], &[0; 64], &[2, 0, 2, 0xc0]].concat();
        let error = Reader::new(&file[..]).and_then(|it| it.collect::<Result<Vec<_>, _>>());
        assert!(error.unwrap_err().to_string().contains("pktmon etl2pcap"), "{start:#x}");
    }
}

fn block(kind: u32, body: &[u8]) -> Vec<u8> {
    let padding = vec![0; body.len().next_multiple_of(4) - body.len()];
    let len = (12 + body.len() + padding.len()) as u32;
    [&kind.to_be_bytes()[..], &len.to_be_bytes(), body, &padding, &len.to_be_bytes()].concat()
}

/// A big-endian pcapng file of obsolete packet blocks. The server's interface has a time offset.
pub fn rare_pcapng(log: &[Transit]) -> Vec<u8> {
    let interface = |offset: u64| {
        let options = [&[0, 14, 0, 8][..], &offset.to_be_bytes(), &[0; 4]].concat();
        block(1, &[&[0, 101, 0, 0, 0, 0, 0, 0], &options[..]].concat())
    };
    let section = [0x1a2b_3c4d, 0x0001_0000, u32::MAX, u32::MAX].map(u32::to_be_bytes).concat();
    let mut file = [block(0x0a0d_0d0a, &section), interface(0), interface(100)].concat();
    for transit in log {
        let (id, skew) = if transit.sender == Side::Client { (0, 100_000_000) } else { (1, 0) };
        let micros = (transit.time - Instant::ZERO).as_micros() as u32 + skew;
        let packet = ip_packet(transit);
        let header = [id << 16, 0, micros, packet.len() as u32, packet.len() as u32];
        file.extend(block(2, &[header.map(u32::to_be_bytes).concat(), packet].concat()));
    }
    file
}

#[test]
fn k15_rare_file_formats_read_as_the_usual_ones() {
    let log = login("5.3");
    let usual = pcapng(&log);
    let mut modified = [0xa1b2_cd34, 0x0002_0004, 0, 0, 65_535, 101].map(u32::to_be_bytes).concat();
    for transit in &log {
        let time = transit.time - Instant::ZERO;
        let packet = ip_packet(transit);
        let header = [
            time.as_secs() as u32,
            time.subsec_micros(),
            packet.len() as u32,
            packet.len() as u32,
            7,
            7,
        ];
        modified.extend([header.map(u32::to_be_bytes).concat(), packet].concat());
    }
    let mut padded = Vec::new();
    for member in usual.chunks(700) {
        let mut encoder = flate2::write::GzEncoder::new(&mut padded, flate2::Compression::fast());
        encoder.write_all(member).unwrap();
        encoder.finish().unwrap();
    }
    padded.extend([0; 512]);
    let expected = read(&usual).json;
    for file in [rare_pcapng(&log), modified, padded] {
        let read = read(file);
        assert_eq!((&read.json, read.error), (&expected, None));
    }
}
