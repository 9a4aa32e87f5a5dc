//! From a frame to its UDP payload: link layers, IP, and fragments.

use std::collections::VecDeque;
use std::net::IpAddr;

use etherparse::defrag::IpDefragBuf;
use etherparse::{
    EtherType, IpFragOffset, IpNumber, Ipv6ExtensionSlice, LaxNetSlice, LaxSlicedPacket,
    UdpHeaderSlice,
};

use super::pcap::Frame;
use super::{Captured, Route};

/// How many datagrams may wait for more fragments. Past that the oldest is given up.
const MAX_REASSEMBLIES: usize = 256;
const UDP_HEADER: usize = 8;

/// The two hosts and the datagram's id.
type FragmentKey = (IpAddr, IpAddr, u32);

#[derive(Default)]
pub(super) struct Network {
    reassemblies: VecDeque<(FragmentKey, IpDefragBuf)>,
}

fn slice<'a>(frame: &Frame<'a>) -> Result<LaxSlicedPacket<'a>, &'static str> {
    let data = frame.data;
    let ip_at = |at: usize| LaxSlicedPacket::from_ip(data.get(at..)?).ok();
    let typed = |type_at: usize, at: usize| {
        let ether_type = EtherType(u16::from_be_bytes(*data.get(type_at..)?.first_chunk()?));
        Some(LaxSlicedPacket::from_ether_type(ether_type, data.get(at..)?))
    };
    let sliced = match frame.link.0 {
        1 => typed(12, 14),
        // BSD loopback, whose address family differs between systems; the IP version tells as much.
        0 | 108 => ip_at(4),
        12 | 14 | 101 | 228 | 229 => ip_at(0),
        113 => typed(14, 16),
        276 => typed(0, 20),
        _ => return Err("of a link type that is not supported"),
    };
    sliced.ok_or("not IP")
}

impl Network {
    /// The datagram that this frame holds or completes; else what the frame was.
    pub fn udp_in(&mut self, frame: &Frame<'_>, number: u64) -> Result<Captured, &'static str> {
        let (from, to, fragment, payload): (IpAddr, IpAddr, _, _) = match slice(frame)?.net {
            Some(LaxNetSlice::Ipv4(ip)) => {
                let header = ip.header();
                let fragment = (
                    header.identification().into(),
                    header.fragments_offset(),
                    header.more_fragments(),
                );
                (
                    header.source().into(),
                    header.destination().into(),
                    Some(fragment),
                    ip.payload().clone(),
                )
            }
            Some(LaxNetSlice::Ipv6(ip)) => {
                let fragment =
                    ip.extensions().clone().into_iter().find_map(|extension| match extension {
                        Ipv6ExtensionSlice::Fragment(part) => Some((
                            part.identification(),
                            part.fragment_offset(),
                            part.more_fragments(),
                        )),
                        _ => None,
                    });
                (
                    ip.header().source().into(),
                    ip.header().destination().into(),
                    fragment,
                    ip.payload().clone(),
                )
            }
            _ => return Err("not IP"),
        };
        match payload.ip_number {
            IpNumber::UDP => {}
            IpNumber::TCP => return Err("TCP"),
            IpNumber::ICMP | IpNumber::IPV6_ICMP => return Err("ICMP"),
            _ => return Err("other IP"),
        }
        let joined;
        let udp = match fragment.filter(|_| payload.fragmented) {
            // Of a fragment that is cut, the first still shows whose datagram is lost.
            Some((_, offset, _)) if payload.incomplete && offset.value() > 0 => {
                return Err("IP fragments");
            }
            Some((id, offset, more)) if !payload.incomplete => {
                joined = self
                    .reassemble((from, to, id), offset, more, payload.payload)
                    .ok_or("IP fragments")?;
                &joined[..]
            }
            _ => payload.payload,
        };

        let header = UdpHeaderSlice::from_slice(udp).or(Err("cut inside the UDP header"))?;
        let len = usize::from(header.length());
        let bytes = udp.get(UDP_HEADER..len).unwrap_or(&udp[UDP_HEADER..]).to_vec();
        let route = Route::Between(
            (from, header.source_port()).into(),
            (to, header.destination_port()).into(),
        );
        Ok(Captured { frame: number, time: frame.time, route, bytes, is_cut: len > udp.len() })
    }

    fn reassemble(
        &mut self,
        key: FragmentKey,
        offset: IpFragOffset,
        more: bool,
        data: &[u8],
    ) -> Option<Vec<u8>> {
        let begun = self
            .reassemblies
            .iter()
            .position(|entry| entry.0 == key)
            .and_then(|index| self.reassemblies.remove(index));
        let mut buffer = begun.map_or_else(
            || IpDefragBuf::new(IpNumber::UDP, Vec::new(), Vec::new()),
            |entry| entry.1,
        );
        buffer.add(offset, more, data).ok()?;
        if buffer.is_complete() {
            return Some(buffer.take_bufs().0);
        }
        if self.reassemblies.len() >= MAX_REASSEMBLIES {
            self.reassemblies.pop_front();
        }
        self.reassemblies.push_back((key, buffer));
        None
    }
}
