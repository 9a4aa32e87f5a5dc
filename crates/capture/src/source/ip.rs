//! From an IP packet to its UDP payload, through fragments and tunnels.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::Duration;

use etherparse::defrag::IpDefragBuf;
use etherparse::{
    IpFragOffset, IpNumber, Ipv6ExtensionSlice, LaxIpPayloadSlice, LaxNetSlice, LaxSlicedPacket,
    UdpHeaderSlice,
};

use super::link::{self, Skipped};
use super::{Captured, Route};

/// How many datagrams may wait for more fragments. Past that the oldest is given up.
const MAX_REASSEMBLIES: usize = 256;
/// Ids come round again, so a fragment waits no longer for the others than it does in Linux.
const FRAGMENT_LIFETIME: Duration = Duration::from_secs(30);
/// How many tunnels may lie inside one another.
const MAX_TUNNELS: u8 = 4;
const UDP_HEADER: usize = 8;
const ICMP_HEADER: usize = 8;

/// The two hosts, the protocol and the datagram's id.
type FragmentKey = (IpAddr, IpAddr, IpNumber, u32);

struct Fragment {
    id: u32,
    offset: IpFragOffset,
    has_more: bool,
}

/// What both versions of IP have in common.
struct IpPacket<'a> {
    from: IpAddr,
    to: IpAddr,
    hop_limit: u8,
    fragment: Option<Fragment>,
    payload: LaxIpPayloadSlice<'a>,
}

impl<'a> IpPacket<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        match LaxSlicedPacket::from_ip(bytes).ok()?.net? {
            LaxNetSlice::Ipv4(ip) => {
                let header = ip.header();
                Some(Self {
                    from: header.source().into(),
                    to: header.destination().into(),
                    hop_limit: header.ttl(),
                    fragment: Some(Fragment {
                        id: header.identification().into(),
                        offset: header.fragments_offset(),
                        has_more: header.more_fragments(),
                    }),
                    payload: ip.payload().clone(),
                })
            }
            LaxNetSlice::Ipv6(ip) => {
                let mut extensions = ip.extensions().clone().into_iter();
                Some(Self {
                    from: ip.header().source().into(),
                    to: ip.header().destination().into(),
                    hop_limit: ip.header().hop_limit(),
                    fragment: extensions.find_map(|extension| match extension {
                        Ipv6ExtensionSlice::Fragment(header) => Some(Fragment {
                            id: header.identification(),
                            offset: header.fragment_offset(),
                            has_more: header.more_fragments(),
                        }),
                        _ => None,
                    }),
                    payload: ip.payload().clone(),
                })
            }
            _ => None,
        }
    }

    /// The UDP datagram that this packet carries as `udp`. Its frame and time are left to the caller.
    fn datagram(&self, udp: &[u8]) -> Result<Captured, Skipped> {
        let header =
            UdpHeaderSlice::from_slice(udp).or(Err(Skipped::Other("cut inside the UDP header")))?;
        let len = usize::from(header.length());
        let route = Route::Between(
            (self.from, header.source_port()).into(),
            (self.to, header.destination_port()).into(),
        );
        let bytes = udp.get(UDP_HEADER..len).unwrap_or(&udp[UDP_HEADER..]);
        let mut captured = Captured::new(0, None, route, bytes.to_vec());
        captured.is_cut = len > udp.len();
        captured.tap.hop_limit = self.hop_limit;
        Ok(captured)
    }
}

#[derive(Default)]
pub(super) struct IpStack {
    reassemblies: VecDeque<Reassembly>,
    /// The time of the latest frame that has one.
    now: Duration,
}

struct Reassembly {
    key: FragmentKey,
    started: Duration,
    buffer: IpDefragBuf,
}

impl IpStack {
    /// The datagram that this packet holds or completes, or that an ICMP error in it quotes.
    pub fn udp_in(&mut self, packet: &[u8], time: Option<Duration>) -> Result<Captured, Skipped> {
        self.now = time.unwrap_or(self.now);
        self.read(packet, MAX_TUNNELS)
    }

    fn read(&mut self, packet: &[u8], tunnels_left: u8) -> Result<Captured, Skipped> {
        const FRAGMENTS: Skipped = Skipped::Other("IP fragments");
        let packet = IpPacket::parse(packet).ok_or(Skipped::Other("not IP"))?;
        match packet.payload.ip_number {
            IpNumber::UDP | IpNumber::GRE | IpNumber::IPV4 | IpNumber::IPV6 => {}
            IpNumber::ICMP | IpNumber::IPV6_ICMP => {
                return port_unreachable(&packet).ok_or(Skipped::Other("ICMP"));
            }
            IpNumber::TCP => return Err(Skipped::Other("TCP")),
            IpNumber(50) => return Err(Skipped::Encapsulation("IPsec ESP")),
            IpNumber(97) => return Err(Skipped::Encapsulation("EtherIP")),
            IpNumber(115) => return Err(Skipped::Encapsulation("L2TP")),
            _ => return Err(Skipped::Other("other IP")),
        }

        let reassembled;
        let payload = match packet.fragment.as_ref().filter(|_| packet.payload.fragmented) {
            Some(fragment) if !packet.payload.incomplete => {
                reassembled = self.reassemble(&packet, fragment).ok_or(FRAGMENTS)?;
                &reassembled[..]
            }
            // Of fragments that are cut, only the first shows whose datagram is lost.
            Some(fragment) if fragment.offset.value() > 0 => return Err(FRAGMENTS),
            _ => packet.payload.payload,
        };

        let inner = match packet.payload.ip_number {
            IpNumber::UDP => {
                let tunnelled = UdpHeaderSlice::from_slice(payload).ok().and_then(|header| {
                    link::ip_in_udp(header.destination_port(), &payload[UDP_HEADER..])
                });
                match tunnelled {
                    Some(inner) => inner,
                    None => return packet.datagram(payload),
                }
            }
            IpNumber::GRE => link::ip_in_gre(payload)?,
            _ => payload,
        };
        let too_deep = Skipped::Encapsulation("more than four tunnels in one another");
        self.read(inner, tunnels_left.checked_sub(1).ok_or(too_deep)?)
    }

    fn reassemble(&mut self, packet: &IpPacket<'_>, fragment: &Fragment) -> Option<Vec<u8>> {
        let protocol = packet.payload.ip_number;
        let key = (packet.from, packet.to, protocol, fragment.id);
        self.reassemblies.retain(|it| it.started.abs_diff(self.now) <= FRAGMENT_LIFETIME);
        let index = self.reassemblies.iter().position(|it| it.key == key);
        let mut reassembly =
            index.and_then(|index| self.reassemblies.remove(index)).unwrap_or_else(|| {
                let buffer = IpDefragBuf::new(protocol, Vec::new(), Vec::new());
                Reassembly { key, started: self.now, buffer }
            });
        reassembly.buffer.add(fragment.offset, fragment.has_more, packet.payload.payload).ok()?;
        if reassembly.buffer.is_complete() {
            return Some(reassembly.buffer.take_bufs().0);
        }
        if self.reassemblies.len() >= MAX_REASSEMBLIES {
            self.reassemblies.pop_front();
        }
        self.reassemblies.push_back(reassembly);
        None
    }
}

/// The datagram that an ICMP "port unreachable" quotes.
fn port_unreachable(icmp: &IpPacket<'_>) -> Option<Captured> {
    let type_and_code = if icmp.payload.ip_number == IpNumber::ICMP { [3, 3] } else { [1, 4] };
    let message = Some(icmp.payload.payload).filter(|bytes| bytes.starts_with(&type_and_code))?;
    let quoted = IpPacket::parse(message.get(ICMP_HEADER..)?)
        .filter(|quoted| quoted.payload.ip_number == IpNumber::UDP)?;
    let mut captured = quoted.datagram(quoted.payload.payload).ok()?;
    captured.is_port_unreachable = true;
    Some(captured)
}
