//! Writing captures.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use etherparse::PacketBuilder;
use uewire_codec::Side;
use uewire_codec::url::Url;

use crate::ConversationId;
use crate::pcapng::PcapngWriter;
use crate::source::RAW_IP;
use crate::source::pcap::Frame;

const HOP_LIMIT: u8 = 64;

/// One line of a hex transcript, without its end.
pub fn transcript_line(sender: Side, bytes: &[u8]) -> String {
    format!("{} {}", if sender == Side::Client { 'C' } else { 'S' }, hex::encode(bytes))
}

impl ConversationId {
    /// A client's and a server's address, from the ranges kept for documentation, for a conversation
    /// whose own are not known.
    pub fn placeholder_ends(self) -> (SocketAddr, SocketAddr) {
        const PORTS: u64 = 16_000;
        let host = Ipv4Addr::new(198, 51, 100, 1 + (self.0 / PORTS % 254) as u8);
        let client = (host, 49_152 + (self.0 % PORTS) as u16).into();
        (client, (Ipv4Addr::new(192, 0, 2, 1), Url::DEFAULT_PORT).into())
    }
}

/// Writes datagrams as a hex transcript or as pcapng.
#[derive(Debug)]
pub struct Recorder<W> {
    writer: PcapngWriter<W>,
    is_pcapng: bool,
}

impl<W: Write> Recorder<W> {
    /// A hex transcript, which keeps neither times nor addresses and so suits one connection.
    pub fn transcript(out: W) -> Self {
        Self { writer: PcapngWriter::new(out), is_pcapng: false }
    }

    /// A pcapng file of raw IP frames.
    pub fn pcapng(out: W) -> io::Result<Self> {
        let mut writer = PcapngWriter::new(out);
        writer.begin(RAW_IP, false)?;
        Ok(Self { writer, is_pcapng: true })
    }

    /// Writes a datagram that `sender` sent at `time` since 1970, between the client and the server.
    pub fn record(
        &mut self,
        time: Duration,
        sender: Side,
        client: SocketAddr,
        server: SocketAddr,
        bytes: &[u8],
    ) -> io::Result<()> {
        if !self.is_pcapng {
            return writeln!(self.writer.out, "{}", transcript_line(sender, bytes));
        }
        let (from, to) = if sender == Side::Client { (client, server) } else { (server, client) };
        write_datagram(&mut self.writer, time, (from, to), bytes, &[])
    }

    /// Flushes what has been written.
    pub fn flush(&mut self) -> io::Result<()> {
        self.writer.out.flush()
    }

    /// The output.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.writer.out
    }

    /// Gives the output back, unflushed.
    pub fn into_inner(self) -> W {
        self.writer.out
    }
}

/// Writes a UDP payload as a raw IP frame.
pub(crate) fn write_datagram(
    writer: &mut PcapngWriter<impl Write>,
    time: Duration,
    (from, to): (SocketAddr, SocketAddr),
    bytes: &[u8],
    comments: &[String],
) -> io::Result<()> {
    let v6 = |ip: IpAddr| match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
        IpAddr::V6(ip) => ip.octets(),
    };
    let builder = match (from.ip(), to.ip()) {
        (IpAddr::V4(from), IpAddr::V4(to)) => {
            PacketBuilder::ipv4(from.octets(), to.octets(), HOP_LIMIT)
        }
        (from, to) => PacketBuilder::ipv6(v6(from), v6(to), HOP_LIMIT),
    };
    let mut data = Vec::new();
    builder.udp(from.port(), to.port()).write(&mut data, bytes).map_err(io::Error::other)?;
    let frame = Frame {
        link: RAW_IP,
        interface: 0,
        ticks: Some(time.as_micros() as u64),
        time: None,
        data: &data,
        wire_len: data.len() as u32,
        options: &[],
        has_other_interfaces: false,
    };
    writer.frame(&frame, comments)
}
