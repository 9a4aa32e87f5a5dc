//! Writing captures.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use etherparse::PacketBuilder;
use uewire_codec::Side;

const RAW_IP: u32 = 101;
const HOP_LIMIT: u8 = 64;

/// One line of a hex transcript, without its end.
pub fn transcript_line(sender: Side, bytes: &[u8]) -> String {
    format!("{} {}", if sender == Side::Client { 'C' } else { 'S' }, hex::encode(bytes))
}

/// Writes datagrams as a hex transcript or as pcapng.
#[derive(Debug)]
pub struct Recorder<W> {
    out: W,
    is_pcapng: bool,
}

impl<W: Write> Recorder<W> {
    /// A hex transcript, which keeps neither times nor addresses and so suits one connection.
    pub fn transcript(out: W) -> Self {
        Self { out, is_pcapng: false }
    }

    /// A pcapng file of raw IP frames.
    pub fn pcapng(out: W) -> io::Result<Self> {
        let mut recorder = Self { out, is_pcapng: true };
        // The byte order mark, version 1.0, and a section of unknown length.
        recorder.block(0x0a0d_0d0a, &[0x1a2b_3c4d, 1, u32::MAX, u32::MAX], &[])?;
        recorder.block(1, &[RAW_IP, 0], &[]).map(|()| recorder)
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
            return writeln!(self.out, "{}", transcript_line(sender, bytes));
        }
        let (from, to) = if sender == Side::Client { (client, server) } else { (server, client) };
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
        let mut frame = Vec::new();
        builder.udp(from.port(), to.port()).write(&mut frame, bytes).map_err(io::Error::other)?;
        let (micros, len) = (time.as_micros() as u64, frame.len() as u32);
        self.block(6, &[0, (micros >> 32) as u32, micros as u32, len, len], &frame)
    }

    /// Flushes what has been written.
    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    fn block(&mut self, kind: u32, words: &[u32], data: &[u8]) -> io::Result<()> {
        let padding = data.len().next_multiple_of(4) - data.len();
        let len = (12 + words.len() * 4 + data.len() + padding) as u32;
        [kind, len]
            .iter()
            .chain(words)
            .try_for_each(|word| self.out.write_all(&word.to_le_bytes()))?;
        [data, &[0; 3][..padding], &len.to_le_bytes()]
            .iter()
            .try_for_each(|part| self.out.write_all(part))
    }
}
