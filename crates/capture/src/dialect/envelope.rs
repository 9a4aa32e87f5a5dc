//! What stands around each packet: a prefix, a magic header and ids before it, and a suffix after it.

use std::cmp::Reverse;

use uewire_codec::bits::Cursor;
use uewire_codec::profile::{Change, Magic};

use super::evidence::Payload;
use crate::direction::SIDES;

/// The longest prefix or suffix that a profile can have, in bytes.
pub(super) const MAX_FRAMING: usize = 64;
pub(super) const MAX_MAGIC_BITS: usize = 32;
pub(super) const ID_BITS: usize = 5;
/// The latest bit at which the handshake flag can stand.
pub(super) const MAX_FLAG_AT: usize = 8 * MAX_FRAMING + MAX_MAGIC_BITS + ID_BITS;

/// Arrays are by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Envelope {
    /// The bit at which the handshake flag stands.
    pub flag_at: [usize; 2],
    pub suffix: [usize; 2],
    prefix: [usize; 2],
    magic: Option<Magic>,
}

impl Envelope {
    /// Explains the bits before the handshake flag: as a magic header if they are few and constant,
    /// else as prefixes and a magic header of the odd bits. `None` if even those vary.
    pub fn derive(
        payloads: &[Payload<'_>],
        flag_at: [usize; 2],
        has_ids: bool,
        suffix: [usize; 2],
    ) -> Option<Self> {
        let ids = if has_ids { ID_BITS } else { 0 };
        let lead = [flag_at[0].checked_sub(ids)?, flag_at[1].checked_sub(ids)?];
        let with_magic = |width: usize| {
            let prefix = lead.map(|lead| (lead - width) / 8);
            let magic = match width {
                0 => None,
                _ => Some(constant_bits(payloads, prefix, width as u32)?),
            };
            // A side that has sent nothing gets no prefix, since nothing shows one.
            let has_sent = |side| payloads.iter().any(|it| it.sender.is_none_or(|it| it == side));
            let prefix = SIDES.map(|side| if has_sent(side) { prefix[side as usize] } else { 0 });
            prefix.iter().all(|&len| len <= MAX_FRAMING).then_some(Self {
                flag_at,
                suffix,
                prefix,
                magic,
            })
        };
        if lead[0] % 8 != lead[1] % 8 {
            return None;
        }
        let is_short = lead[0] == lead[1] && lead[0] <= MAX_MAGIC_BITS;
        let widest = lead[0].min(lead[1]);
        let mut widths = (lead[0] % 8..=widest.min(MAX_MAGIC_BITS)).step_by(8);
        is_short.then(|| with_magic(lead[0])).flatten().or_else(|| widths.find_map(with_magic))
    }

    pub fn changes(&self) -> Vec<Change> {
        let framing = SIDES.into_iter().flat_map(|side| {
            let prefix = Change::Prefix(side, self.prefix[side as usize] as u8);
            [prefix, Change::Suffix(side, self.suffix[side as usize] as u8)]
        });
        framing.chain([Change::Magic(self.magic)]).collect()
    }

    /// How many changes it makes to a stock release.
    pub fn change_count(&self) -> usize {
        let framing = self.prefix.iter().chain(&self.suffix).filter(|&&len| len > 0);
        framing.count() + usize::from(self.magic.is_some())
    }

    /// A clear data packet, from its header to its terminators.
    pub fn packet<'a>(&self, payload: &Payload<'a>, handler_bits: u8) -> Option<Cursor<'a>> {
        let side = payload.side() as usize;
        let len = payload.bytes.len().checked_sub(self.suffix[side]).filter(|_| !payload.is_cut)?;
        let (body, _) = Cursor::new(&payload.bytes[..len]).strip_terminator()?;
        let (body, _) = body.strip_terminator()?;
        let (packet, flags) =
            body.split(self.flag_at[side])?.0.uint(1 + u32::from(handler_bits))?;
        (flags == 0).then_some(packet)
    }
}

/// The `width` bits after each side's prefix, if three quarters of the datagrams agree on them.
fn constant_bits(payloads: &[Payload<'_>], prefix: [usize; 2], width: u32) -> Option<Magic> {
    let head = |payload: &Payload<'_>| payload.field(8 * prefix[payload.side() as usize], width);
    let mut heads: Vec<u64> = payloads.iter().filter_map(head).collect();
    heads.sort_unstable();
    let median = *heads.get(heads.len() / 2)?;
    let agreeing = heads.iter().filter(|&&head| head == median).count();
    Magic::new(median as u32, width).filter(|_| agreeing * 4 >= payloads.len() * 3)
}

/// Whether a data packet's two terminators stand side by side before the last `suffix` bytes.
pub(super) fn ends_as_packet(bytes: &[u8], suffix: usize) -> bool {
    let inner = Cursor::new(&bytes[..bytes.len().saturating_sub(suffix)]);
    let second = inner.strip_terminator().and_then(|(rest, _)| rest.strip_terminator());
    second.is_some_and(|(_, gap)| gap == 0)
}

/// The likeliest lengths of one side's suffix, best first.
///
/// `handshakes` are its handshake packets, each with the bit at which its fields end. Padding is whole
/// bytes, so that fixes the terminator's place in its byte. `packets` are its other datagrams.
pub(super) fn suffixes(handshakes: &[(&[u8], usize)], packets: &[&[u8]]) -> Vec<usize> {
    const ENGINE_PADDING: std::ops::RangeInclusive<usize> = 8..=16;
    let padding = |&(bytes, end): &(&[u8], usize), suffix: usize| {
        let last = bytes.len().checked_sub(suffix + 1)?;
        let is_terminator = bytes[last].checked_ilog2() == Some(end as u32 % 8);
        last.checked_sub(end / 8).filter(|&len| is_terminator && len >= *ENGINE_PADDING.start())
    };
    // A token is often the same in every datagram, so the common tail is about as long as it is.
    let mut all = handshakes.iter().map(|handshake| handshake.0).chain(packets.iter().copied());
    let first = all.next().unwrap_or_default();
    let shared = |other: &[u8]| {
        first.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count()
    };
    let common_tail = all.filter(|&other| other != first).map(shared).min().filter(|&len| len >= 2);

    let terminated =
        |suffix: usize| packets.iter().filter(|bytes| ends_as_packet(bytes, suffix)).count();
    let ending =
        |suffix: usize| handshakes.iter().filter(|it| padding(it, suffix).is_some()).count();
    let most = (0..=MAX_FRAMING).map(ending).max().unwrap_or(0);
    let mut lengths: Vec<usize> = (0..=MAX_FRAMING).filter(|&len| ending(len) == most).collect();
    let may_be_bare = lengths.first() == Some(&0);
    if may_be_bare {
        // A suffix is invented only if nearly all packets end before it.
        lengths.retain(|&len| len == 0 || terminated(len) * 8 >= packets.len().max(1) * 7);
    }
    lengths.sort_by_cached_key(|&len| {
        let is_usual = |it| padding(it, len).is_some_and(|len| ENGINE_PADDING.contains(&len));
        let from_tail = common_tail.map(|tail| tail.abs_diff(len));
        (Reverse(terminated(len)), len > 0, !handshakes.iter().all(is_usual), from_tail, len)
    });
    // Few packets may all seem to end inside a suffix of random bytes. Past its start, the shortest
    // packet soon runs out, so the true length is among the longest that fit.
    if handshakes.is_empty() && common_tail.is_none() {
        let best = lengths.first().map(|&len| terminated(len));
        let start = usize::from(lengths.first() == Some(&0));
        let end = lengths.partition_point(|&len| Some(terminated(len)) == best);
        lengths[start..end].reverse();
    }
    lengths.truncate(if handshakes.is_empty() { 6 } else { 2 });
    if may_be_bare && !lengths.contains(&0) {
        lengths.push(0);
    }
    lengths
}

/// Each of the client's choices with each of the server's, the pairs of earlier choices first.
pub(super) fn pairs<T: Copy>([client, server]: &[Vec<T>; 2]) -> Vec<[T; 2]> {
    let mut places: Vec<(usize, usize)> =
        (0..client.len()).flat_map(|c| (0..server.len()).map(move |s| (c, s))).collect();
    places.sort_by_key(|(c, s)| c + s);
    places.into_iter().map(|(c, s)| [client[c], server[s]]).collect()
}
