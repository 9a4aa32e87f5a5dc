//! Datagrams that are not what their flags say: echoes, and a packet handler's own packets.

use std::iter::successors;
use std::time::Duration;

use uewire_codec::bits::Cursor;
use uewire_codec::{Datagram, Side};

/// How many flagged packets of a side are examined after the handshake.
const CHANCES: u8 = 3;
/// A running connection sends keep-alives, so it is never quiet for this long.
const LONGEST_PAUSE: Duration = Duration::from_millis(1500);
/// Ciphertext has this many printable bytes in a row in about one packet of 100,000.
const TEXT_BYTES: usize = 20;

/// What a datagram is, where only the rest of its conversation shows that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// The client's initial packet, which the far end has sent back.
    Echo,
    /// A packet handler's own packet, such as an authentication ticket or the answer to one. It has
    /// the handler's flag set, as an encrypted packet does, but holds no data packet.
    Handler,
}

/// Tells a handler's own packets from encrypted and compressed ones. Arrays are by sender.
#[derive(Clone, Debug, Default)]
pub(crate) struct HandlerExchange {
    /// How many more flagged packets may begin an exchange. None may once data packets flow.
    chances: [u8; 2],
    /// The length, checksum and time of the latest of those.
    previous: [Option<(usize, u32, Option<Duration>)>; 2],
    /// The side whose handler waits for an answer.
    waiting: Option<Side>,
}

impl HandlerExchange {
    /// Takes the next datagram, and returns whether it is a handler's own.
    pub fn handle(&mut self, datagram: &Datagram<'_>, sender: Side, now: Option<Duration>) -> bool {
        let side = sender as usize;
        match datagram {
            Datagram::Handshake(packet) if !packet.restart => self.chances = [CHANCES; 2],
            Datagram::Handshake(_) => {}
            Datagram::Packet(_) => self.chances[side] = 0,
            Datagram::Opaque(_) if self.waiting == Some(sender.peer()) => {
                self.waiting = None;
                return true;
            }
            Datagram::Opaque(_) if self.chances[side] == 0 => {}
            Datagram::Opaque(packet) => {
                let bits = packet.bits.cursor();
                let checksum = crc32fast::hash(&bytes(bits).collect::<Vec<u8>>());
                // Each data packet has a new sequence number, so only a handler repeats itself.
                let previous = self.previous[side].replace((bits.len(), checksum, now));
                let is_repeat = previous.is_some_and(|(len, earlier, then)| {
                    let pause = now.zip(then).map(|(now, then)| now.saturating_sub(then));
                    len == bits.len() && (earlier == checksum || pause >= Some(LONGEST_PAUSE))
                });
                if is_repeat || has_text(bits) {
                    self.waiting = Some(sender);
                    return true;
                }
                self.chances[side] -= 1;
            }
        }
        false
    }
}

fn bytes(bits: Cursor<'_>) -> impl Iterator<Item = u8> {
    successors(bits.uint(8), |(rest, _)| rest.uint(8)).map(|(_, byte)| byte as u8)
}

/// Whether readable text stands at any bit offset.
fn has_text(bits: Cursor<'_>) -> bool {
    (0..8).filter_map(|shift| bits.split(shift)).any(|(shifted, _)| {
        let bytes: Vec<u8> = bytes(shifted).collect();
        bytes.split(|byte| !(b' '..=b'~').contains(byte)).any(|text| text.len() >= TEXT_BYTES)
    })
}
