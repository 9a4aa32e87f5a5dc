//! Link layers and tunnel headers: from a frame to the IP packet in it.

use super::pcap::LinkType;
use super::{Captured, Route};

const NULL: LinkType = LinkType(0);
const ETHERNET: LinkType = LinkType(1);
pub(crate) const RAW_IP: LinkType = LinkType(101);
const LINUX_SLL: LinkType = LinkType(113);
const LINUX_SLL2: LinkType = LinkType(276);

const ETHER_IPV4: u16 = 0x0800;
const ETHER_IPV6: u16 = 0x86dd;
/// A whole Ethernet frame inside a tunnel.
const ETHER_BRIDGED: u16 = 0x6558;
/// The header with which 802.11 and 802.3 lead an Ethernet type.
const LLC_SNAP: [u8; 6] = [0xaa, 0xaa, 3, 0, 0, 0];

/// Why a frame gave no UDP datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Skipped {
    /// It is of this other protocol.
    Other(&'static str),
    /// It may hide one, inside this encapsulation.
    Encapsulation(&'static str),
    /// It may hide one, under this link type.
    Link(LinkType),
}

const NOT_IP: Skipped = Skipped::Other("not IP");

type Inner<'a> = Result<&'a [u8], Skipped>;

fn after(data: &[u8], len: usize) -> Inner<'_> {
    data.get(len..).ok_or(NOT_IP)
}

fn bytes_at<const N: usize>(data: &[u8], at: usize) -> Result<[u8; N], Skipped> {
    after(data, at)?.first_chunk().copied().ok_or(NOT_IP)
}

fn u16_at(data: &[u8], at: usize) -> Result<u16, Skipped> {
    bytes_at(data, at).map(u16::from_be_bytes)
}

impl LinkType {
    /// Whether one such capture can see a packet on several interfaces, as `tcpdump -i any` does.
    pub(super) fn spans_interfaces(self) -> bool {
        matches!(self.0, 113 | 276 | 149 | 258 | 239)
    }

    pub(super) fn name(self) -> String {
        let name = match self.0 {
            6 => " (Token Ring)",
            10 => " (FDDI)",
            117 => " (pflog)",
            119 => " (802.11 with a Prism header)",
            163 => " (802.11 with an AVS header)",
            187 | 201 | 251 | 256 => " (Bluetooth)",
            189 | 220 | 249 => " (USB)",
            192 => " (PPI)",
            197 => " (ERF)",
            252 => " (exported PDUs)",
            290 => " (ETW)",
            _ => "",
        };
        format!("link type {}{name}", self.0)
    }
}

/// The IP packet in a frame.
pub(super) fn ip_in_frame(link: LinkType, data: &[u8]) -> Inner<'_> {
    match link.0 {
        1 => in_ethernet(data),
        // The address family of BSD loopback differs between systems, and the IP version says as much.
        0 | 108 => after(data, 4),
        12 | 14 | 101 | 228 | 229 => Ok(data),
        9 | 50 => in_ppp(data.strip_prefix(&[0xff, 0x03]).unwrap_or(data)),
        51 => in_ppp(after(data, 6)?),
        104 => in_ether_type(u16_at(data, 2)?, after(data, 4)?),
        105 => in_wifi(data),
        113 => in_ether_type(u16_at(data, 14)?, after(data, 16)?),
        127 => in_wifi(after(data, u16::from_le_bytes(bytes_at(data, 2)?).into())?),
        149 | 258 => in_pktap(data),
        239 => in_nflog(data),
        276 => in_ether_type(u16_at(data, 0)?, after(data, 20)?),
        _ => Err(Skipped::Link(link)),
    }
}

/// The link type of bytes that were pasted as text, if they are a whole frame and not a payload.
pub(super) fn recognize(data: &[u8]) -> Option<LinkType> {
    if data.get(12..18) == Some(&[0x08, 0x06, 0, 1, 0x08, 0]) {
        // ARP has no IP header to check, but often leads a dump.
        return Some(ETHERNET);
    }
    [ETHERNET, RAW_IP, LINUX_SLL, LINUX_SLL2, NULL]
        .into_iter()
        .find(|&link| ip_in_frame(link, data).is_ok_and(is_ip_packet))
}

/// Whether the length or the checksum in an IP header bears it out.
fn is_ip_packet(packet: &[u8]) -> bool {
    // Ethernet fills a short frame to 46 bytes of payload, and a checksum of four may follow.
    let has_len = |len: usize| [0, 4].iter().any(|fcs| packet.len() == len.max(46) + fcs);
    if let Ok(header) = etherparse::Ipv4HeaderSlice::from_slice(packet) {
        let len = usize::from(header.total_len());
        let has_checksum = header.to_header().calc_header_checksum() == header.header_checksum();
        let is_common = matches!(header.protocol().0, 1 | 2 | 4 | 6 | 17 | 41 | 47 | 50);
        return is_common && (has_checksum || len == packet.len() || has_len(len));
    }
    etherparse::Ipv6HeaderSlice::from_slice(packet).is_ok_and(|header| {
        let is_common = matches!(header.next_header().0, 0 | 6 | 17 | 44 | 58);
        let len = usize::from(header.payload_length()) + 40;
        is_common && (len == packet.len() || has_len(len))
    })
}

/// Windows' pktmon labels every frame as Ethernet, also those of Wi-Fi, and the bare IP of VPNs and modems.
fn in_ethernet(data: &[u8]) -> Inner<'_> {
    // Wi-Fi goes first, since part of its second address stands where Ethernet has the type.
    match in_wifi(data).or_else(|_| in_ether_type(ETHER_BRIDGED, data)) {
        Err(NOT_IP) if is_ip_packet(data) => Ok(data),
        inner => inner,
    }
}

fn in_ether_type(mut ether_type: u16, mut data: &[u8]) -> Inner<'_> {
    loop {
        // Each of these headers ends in the type of what follows it.
        let header_len = match ether_type {
            ETHER_IPV4 | ETHER_IPV6 => return Ok(data),
            ETHER_BRIDGED => 14,
            // In 802.3 a length stands in the place of the type.
            ..=1500 if data.starts_with(&LLC_SNAP) => 8,
            0x8100 | 0x88a8 | 0x9100 => 4,
            0x8864 => return in_ppp(after(data, 6)?),
            0x880b => return in_ppp(data.strip_prefix(&[0xff, 0x03]).unwrap_or(data)),
            0x8847 | 0x8848 => return in_mpls(data),
            0x88e5 => return Err(Skipped::Encapsulation("MACsec")),
            0x88e7 => return Err(Skipped::Encapsulation("802.1ah")),
            0x894f => return Err(Skipped::Encapsulation("NSH")),
            _ => return Err(NOT_IP),
        };
        ether_type = u16_at(data, header_len - 2)?;
        data = after(data, header_len)?;
    }
}

fn in_ppp(data: &[u8]) -> Inner<'_> {
    match data {
        [0, 0x21 | 0x57, packet @ ..] | [0x21 | 0x57, packet @ ..] => Ok(packet),
        [0, 0xfd, ..] | [0xfd, ..] => Err(Skipped::Encapsulation("compressed or encrypted PPP")),
        _ => Err(NOT_IP),
    }
}

fn in_mpls(data: &[u8]) -> Inner<'_> {
    let is_last = |label: &[u8; 4]| label[2] & 1 == 1;
    let last = data.as_chunks().0.iter().position(is_last).ok_or(NOT_IP)?;
    match after(data, 4 * (last + 1))? {
        packet @ [0x40..=0x4f | 0x60..=0x6f, ..] => Ok(packet),
        _ => Err(Skipped::Encapsulation("an MPLS pseudowire")),
    }
}

fn in_wifi(data: &[u8]) -> Inner<'_> {
    let [kind, flags] = bytes_at(data, 0)?;
    let carries_data = kind & 0x4c == 0x08;
    if !carries_data {
        return Err(NOT_IP);
    }
    let has_fourth_address = flags & 3 == 3;
    let has_qos = kind & 0x80 != 0;
    let has_ht_control = has_qos && flags & 0x80 != 0;
    let header_len = 24
        + 6 * usize::from(has_fourth_address)
        + 2 * usize::from(has_qos)
        + 4 * usize::from(has_ht_control);
    // Some drivers pad the header to four bytes.
    let body = [header_len, header_len.next_multiple_of(4)]
        .into_iter()
        .find_map(|at| data.get(at..)?.strip_prefix(&LLC_SNAP));
    match body {
        Some(body) => in_ether_type(u16_at(body, 0)?, after(body, 2)?),
        None if flags & 0x40 != 0 => Err(Skipped::Encapsulation("encrypted 802.11")),
        None => Err(Skipped::Encapsulation("aggregated 802.11")),
    }
}

/// Apple's header states its own length and the link type of what follows.
fn in_pktap(data: &[u8]) -> Inner<'_> {
    let header_len = u32::from_le_bytes(bytes_at(data, 0)?) as usize;
    match LinkType(u16::from_le_bytes(bytes_at(data, 8)?)) {
        nested @ LinkType(149 | 258) => Err(Skipped::Link(nested)),
        link => ip_in_frame(link, after(data, header_len)?),
    }
}

/// Netfilter's log is a list of attributes, in the byte order of the host that wrote it.
fn in_nflog(data: &[u8]) -> Inner<'_> {
    const PAYLOAD: u16 = 9;
    let mut rest = after(data, 4)?;
    // Types are small, so the first one shows the byte order.
    let read =
        if bytes_at::<4>(rest, 0)?[2] == 0 { u16::from_be_bytes } else { u16::from_le_bytes };
    loop {
        let len = usize::from(read(bytes_at(rest, 0)?)).max(4);
        if read(bytes_at(rest, 2)?) == PAYLOAD {
            return Ok(&rest[4..len.min(rest.len())]);
        }
        rest = after(rest, len.next_multiple_of(4))?;
    }
}

/// The IP packet in a GRE packet, which may be a switch's mirror of a port (ERSPAN).
pub(super) fn ip_in_gre(data: &[u8]) -> Inner<'_> {
    let flags = u16_at(data, 0)?;
    // The checksum, the key, the sequence number and PPTP's ack number take four bytes each.
    let body = after(data, 4 + 4 * (flags & 0xb080).count_ones() as usize)?;
    let has_sequence = flags & 0x1000 != 0;
    match u16_at(data, 2)? {
        0x88be => in_ether_type(ETHER_BRIDGED, after(body, if has_sequence { 8 } else { 0 })?),
        0x22eb => {
            let has_subheader = u16_at(body, 10)? & 1 == 1;
            in_ether_type(ETHER_BRIDGED, after(body, if has_subheader { 20 } else { 12 })?)
        }
        known @ (ETHER_IPV4 | ETHER_IPV6 | ETHER_BRIDGED | 0x880b | 0x8847) => {
            in_ether_type(known, body)
        }
        _ => Err(Skipped::Encapsulation("GRE with an unknown payload")),
    }
}

/// The IP packet in a VXLAN or Geneve datagram. A game may use these ports too, so the contents decide.
pub(super) fn ip_in_udp(port: u16, data: &[u8]) -> Option<&[u8]> {
    let packet = match (port, data) {
        // Linux and Flannel use 8472, which was the port before the standard.
        (4789 | 8472, [0x08 | 0x88, ..]) => in_ether_type(ETHER_BRIDGED, data.get(8..)?),
        (6081, [option_words @ 0..64, ..]) => {
            in_ether_type(u16_at(data, 2).ok()?, data.get(8 + 4 * usize::from(*option_words)..)?)
        }
        _ => return None,
    };
    packet.ok().filter(|packet| matches!(packet.first(), Some(0x45..=0x4f | 0x60..=0x6f)))
}

/// The name of a UDP tunnel that is not looked into, by its port and its header. A game's client can
/// have any port, so this is only for datagrams that fit no dialect.
pub(crate) fn udp_tunnel(captured: &Captured) -> Option<&'static str> {
    let Route::Between(from, to) = captured.route else { return None };
    [from.port(), to.port()].into_iter().find_map(|port| match (port, &captured.bytes[..]) {
        (51820 | 41641, [4, 0, 0, 0, ..]) => Some("WireGuard"),
        (4500, [_, _, _, _, _, _, _, _, _, ..]) => Some("IPsec ESP"),
        (1194, [0x30..=0x37 | 0x48..=0x4f, ..]) => Some("OpenVPN"),
        (1701, [_, 2, ..]) => Some("L2TP"),
        (2152, [0x30..=0x37, 0xff, ..]) => Some("GTP-U"),
        (4790, [0x0c, ..]) => Some("VXLAN-GPE"),
        (37008, [1, 0, ..]) => Some("TZSP"),
        _ => None,
    })
}
