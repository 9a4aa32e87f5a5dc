//! Finding where the header of a data packet starts, from sequence numbers that count.

use std::cmp::Reverse;

use uewire_codec::bits::Cursor;
use uewire_codec::profile::Change;
use uewire_codec::{PacketSeq, Side};

use super::envelope::{self, Envelope, ID_BITS, MAX_FLAG_AT};
use super::evidence::{Budget, Payload, Work};
use super::handshake::Reading;
use super::recipe::{HandshakeClue, Recipe};
use super::score::NEAR;
use crate::direction::SIDES;

/// How many data packets positions and layouts are tried on.
const PROBED: usize = 32;
const MAX_HANDLER_BITS: u8 = 8;
/// In a header with an ack history, these many bits stand before the sequence number.
const SEQ_IN_HISTORY_HEADER: usize = 18;
const MAX_SEQ_AT: usize = MAX_FLAG_AT + 1 + MAX_HANDLER_BITS as usize + SEQ_IN_HISTORY_HEADER;
/// How many offsets at which something counts are followed up. Acks and reliable numbers count too.
const MAX_OFFSETS: usize = 4;
/// How many pairs of suffixes are tried with layouts that no release has.
const LIKELY_SUFFIXES: usize = 4;

/// A place where packet headers may start.
pub(super) struct Position<'a> {
    /// The explanations of what stands before and after, simplest first.
    pub recipes: Vec<Recipe>,
    /// How many changes the simplest of them makes.
    pub change_count: usize,
    pub has_history: bool,
    pub swapped: bool,
    /// The clear data packets, from their headers on.
    pub packets: Vec<(Side, Cursor<'a>)>,
    pub effort: Effort,
    /// Whether a packet's number there follows from the cookie, which proves the place without a count.
    pub follows_cookie: bool,
}

impl Position<'_> {
    /// Whether the packets include keep-alives or mostly full ack histories. Another protocol that
    /// happens to have a counter has neither.
    fn looks_like_play(&self) -> bool {
        /// A packet with the most header bits and a few inline acks.
        const LONGEST_KEEP_ALIVE: usize = 224;
        if !self.has_history {
            return self.packets.iter().any(|(_, packet)| packet.len() <= LONGEST_KEEP_ALIVE);
        }
        // Most packets arrive, so most bits of an ack history are set.
        let has_acks = |packet: Cursor<'_>| {
            packet.uint(64).is_some_and(|(_, head)| (head >> 32).count_ones() >= 26)
        };
        self.packets.iter().filter(|it| has_acks(it.1)).count() * 4 >= self.packets.len()
    }
}

/// Which layouts the evidence for a position makes worth trying.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effort {
    Stock,
    OneChange,
    Full,
}

/// Whether a datagram ends in a bunch that starts as Hello does, whatever comes before.
fn ends_in_hello(payload: &Payload<'_>) -> bool {
    let body = Cursor::new(payload.bytes).strip_terminator();
    let Some((body, _)) = body.and_then(|(body, _)| body.strip_terminator()) else { return false };
    let states_length = |at: usize| {
        let length = Some((body.len() - at) as u64);
        (11..=14).any(|width| payload.field(at - width, width as u32) == length)
    };
    // Its id is 0, and its first field says that the client is little-endian.
    let starts = 40..body.len().saturating_sub(47).min(MAX_SEQ_AT + 512);
    starts.into_iter().any(|at| payload.field(at, 16) == Some(0x0100) && states_length(at))
}

pub(super) fn has_hello(payloads: &[Payload<'_>], budget: &Budget) -> bool {
    payloads.iter().take(PROBED / 2).any(|payload| {
        budget.spend(Work::Scan, payload.bytes.len());
        ends_in_hello(payload)
    })
}

/// How well the numbers at one offset behave as sequence numbers.
#[derive(Clone, Copy, Default)]
struct Counting {
    /// By side, how many follow on from an earlier one.
    steps: [usize; 2],
    /// How many have the other side's latest number in the field before them.
    acks: usize,
}

impl Counting {
    fn at(payloads: &[Payload<'_>], seq_at: [usize; 2]) -> Self {
        let mut counting = Self::default();
        let mut latest: [Option<PacketSeq>; 2] = [None; 2];
        for payload in payloads {
            let at = seq_at[payload.side() as usize];
            let number =
                |at: usize| Some(PacketSeq::wrapping(payload.field(at, PacketSeq::BITS)? as u16));
            let Some(seq) = number(at) else { continue };
            let follows = |side: usize| latest[side] == Some(seq.offset(-1));
            // With no sender marked, the two counts are told apart by which one a number continues.
            let side = match payload.sender {
                Some(side) => side as usize,
                None => usize::from(!follows(0) && latest[0].is_some()),
            };
            counting.steps[payload.side() as usize] += usize::from(follows(side));
            let acked = at.checked_sub(PacketSeq::BITS as usize).and_then(number);
            let is_ack = |(acked, theirs): (PacketSeq, PacketSeq)| {
                (0..=1).contains(&theirs.since(acked)) && (2..0x3ffe).contains(&acked.get())
            };
            counting.acks += usize::from(acked.zip(latest[1 - side]).is_some_and(is_ack));
            latest[side] = Some(seq);
        }
        counting
    }

    fn points(&self, has_history: bool) -> usize {
        2 * (self.steps[0] + self.steps[1]) + if has_history { self.acks } else { 0 }
    }
}

fn seq_in_header(has_history: bool) -> usize {
    if has_history { SEQ_IN_HISTORY_HEADER } else { 0 }
}

fn clear_packets<'a>(
    payloads: &[Payload<'a>],
    envelope: &Envelope,
    handler_bits: u8,
) -> Vec<(Side, Cursor<'a>)> {
    let packet = |it: &Payload<'a>| Some((it.side(), envelope.packet(it, handler_bits)?));
    // After the first few, only a new length is new evidence: the flow may begin with many keep-alives.
    let mut packets: Vec<(Side, Cursor<'a>)> = Vec::new();
    for (side, bits) in payloads.iter().filter_map(packet) {
        let is_new =
            packets.len() < PROBED / 2 || packets.iter().all(|it| it.1.len() != bits.len());
        packets.extend((is_new && packets.len() < PROBED).then_some((side, bits)));
    }
    packets
}

/// Whether the header whose sequence number stands at `seq_at` comes soon after each side's `first`
/// number. The capture may lack the packets between.
fn follows(first: [PacketSeq; 2], payload: &Payload<'_>, seq_at: usize, has_history: bool) -> bool {
    /// A number alone must be this near, or encrypted packets would often pass.
    const VERY_NEAR: i32 = 16;
    let since_first = |at: usize, side: Side| {
        let number = PacketSeq::wrapping(payload.field(at, PacketSeq::BITS)? as u16);
        Some(number.since(first[side as usize]))
    };
    let acks_peer = has_history
        && since_first(seq_at - PacketSeq::BITS as usize, payload.side().peer())
            .is_some_and(|gap| (-1..NEAR).contains(&gap));
    let most = if acks_peer { NEAR } else { VERY_NEAR };
    since_first(seq_at, payload.side()).is_some_and(|gap| (0..most).contains(&gap))
}

/// Behind a handshake, only the number of handler flags and the kind of header are open.
pub(super) fn behind_handshake<'a>(
    payloads: &[Payload<'a>],
    reading: &Reading,
    has_hello: bool,
    budget: &Budget,
) -> Vec<Position<'a>> {
    let envelope = &reading.envelope;
    // Hello is full of zeros, which would pass for such a count at the wrong offsets.
    let from_zero =
        (reading.may_count_from_zero && !has_hello).then(|| [PacketSeq::wrapping(0); 2]);
    let mut ranked = Vec::new();
    for handler_bits in 0..=MAX_HANDLER_BITS {
        let is_clear = |it: &Payload<'_>| envelope.packet(it, handler_bits).is_some();
        let clear: Vec<Payload<'_>> =
            payloads.iter().copied().filter(is_clear).take(PROBED).collect();
        budget.spend(Work::Scan, 0);
        for has_history in [false, true] {
            let skipped = 1 + usize::from(handler_bits) + seq_in_header(has_history);
            let seq_at = envelope.flag_at.map(|flag_at| flag_at + skipped);
            let follows_cookie = |it: &&Payload<'_>| {
                let at = seq_at[it.side() as usize];
                let mut firsts = reading.first_seqs.into_iter().chain(from_zero);
                firsts.any(|first| follows(first, it, at, has_history))
            };
            let following = clear.iter().filter(follows_cookie).count().min(2);
            let points = Counting::at(&clear, seq_at).points(has_history) + 2 * following;
            let found = (points, handler_bits, has_history, following > 0);
            ranked.extend((!clear.is_empty()).then_some(found));
        }
    }
    ranked.sort_by_key(|&(points, ..)| Reverse(points));
    let best = ranked.first().map_or(0, |best| best.0);
    // Encrypted packets count by chance at best, and no layout will read them.
    let least = if has_hello { 0 } else { payloads.len().clamp(8, PROBED) / 4 };
    ranked.retain(|&(points, ..)| points >= least && points * 3 >= best * 2);
    let position = |(_, handler_bits, has_history, follows_cookie)| Position {
        recipes: vec![reading.recipe.with([Change::HandlerBits(handler_bits)])],
        change_count: envelope.change_count() + usize::from(handler_bits > 0),
        has_history,
        swapped: reading.swapped,
        packets: clear_packets(payloads, envelope, handler_bits),
        effort: Effort::Full,
        follows_cookie,
    };
    ranked.into_iter().map(position).collect()
}

/// The offsets, by side, at which something counts as sequence numbers do. The likeliest is first.
pub(super) fn counting_offsets(
    payloads: &[Payload<'_>],
    has_hello: bool,
    budget: &Budget,
) -> Vec<[usize; 2]> {
    let probed = &payloads[..payloads.len().min(PROBED)];
    probed.iter().for_each(|it| budget.spend(Work::Scan, it.bytes.len()));
    let longest = probed.iter().map(|it| it.bytes.len() * 8).max().unwrap_or(0);
    let table: Vec<Counting> =
        (0..=longest.min(MAX_SEQ_AT)).map(|at| Counting::at(probed, [at; 2])).collect();
    let best_by = |points: &dyn Fn(&Counting) -> usize| {
        let most = table.iter().map(points).max().unwrap_or(0);
        let is_near_best = |&at: &usize| points(&table[at]) * 3 >= most.max(1) * 2;
        (1..table.len()).filter(is_near_best).take(MAX_OFFSETS).collect::<Vec<usize>>()
    };
    let mut offsets: Vec<[usize; 2]> =
        best_by(&|it| it.points(true)).into_iter().map(|at| [at; 2]).collect();
    // If the sides have prefixes of different lengths, their numbers count in different places.
    let by_side = [0, 1].map(|side| best_by(&|it| it.steps[side]));
    let is_shifted = |[client, server]: &[usize; 2]| client != server && client % 8 == server % 8;
    offsets.extend(envelope::pairs(&by_side).into_iter().filter(is_shifted));

    let points = |at: &[usize; 2]| Counting::at(probed, *at).points(true);
    let least = if has_hello { 1 } else { probed.len().max(4) };
    offsets.retain(|at| points(at) >= least);
    offsets.sort_by_cached_key(|at| Reverse(points(at)));
    offsets.truncate(MAX_OFFSETS);
    offsets
}

/// With no handshake, a header starts where numbers count, or behind no more than ids and handler flags.
pub(super) fn without_handshake<'a>(
    payloads: &[Payload<'a>],
    offsets: &[[usize; 2]],
    has_hello: bool,
    swapped: bool,
    budget: &Budget,
) -> Vec<Position<'a>> {
    let mut positions = Vec::new();
    let mut add = |header_at: [usize; 2], suffix: [usize; 2], has_history: bool, effort: Effort| {
        budget.spend(Work::Scan, 0);
        let position = explain_lead(payloads, header_at, suffix, has_history);
        positions.extend(position.map(|position| {
            let is_doubtful = effort == Effort::Full && !has_hello && !position.looks_like_play();
            Position {
                swapped,
                effort: if is_doubtful { Effort::OneChange } else { effort },
                ..position
            }
        }));
    };

    if let Some(likeliest) = offsets.first() {
        // A flow of one or two lengths, as most voice and video is, could never convince.
        let mut lengths: Vec<usize> = payloads.iter().map(|it| it.bytes.len()).collect();
        lengths.sort_unstable();
        lengths.dedup();
        let has_variety = lengths.len() > 2 || lengths.last() <= Some(&32);
        let suffixes = SIDES.map(|side| {
            let sent = payloads.iter().filter(|it| it.side() == side && !it.is_cut);
            // No packet ends before its sequence number does.
            let start = (likeliest[side as usize] + PacketSeq::BITS as usize) / 8;
            let tails = sent.map(|it| it.bytes.get(start..).unwrap_or(it.bytes));
            envelope::suffixes(&[], &tails.take(PROBED).collect::<Vec<_>>())
        });
        for (rank, suffix) in envelope::pairs(&suffixes).into_iter().enumerate() {
            // Random bytes end in two terminators only half of the time.
            let whole = || payloads.iter().filter(|it| !it.is_cut);
            let ends_well =
                |it: &&Payload<'_>| envelope::ends_as_packet(it.bytes, suffix[it.side() as usize]);
            let is_terminated = whole().filter(ends_well).count() * 4 >= whole().count() * 3;
            let effort = if rank >= LIKELY_SUFFIXES {
                Effort::Stock
            } else if has_hello || (has_variety && is_terminated) {
                Effort::Full
            } else {
                Effort::OneChange
            };
            for (&[client, server], has_history) in
                offsets.iter().flat_map(|at| [(at, true), (at, false)])
            {
                let skipped = seq_in_header(has_history);
                if client.min(server) > skipped {
                    add([client - skipped, server - skipped], suffix, has_history, effort);
                }
            }
        }
    }
    // Nothing counts if the packets are few or from several connections, so also try the offsets
    // that need no prefix or magic header.
    let is_counted = |at: usize| offsets.contains(&[at; 2]);
    if has_hello || (3..PROBED).contains(&payloads.len()) {
        for header_at in 1..=ID_BITS + 1 + usize::from(MAX_HANDLER_BITS) {
            for has_history in [true, false] {
                if !is_counted(header_at + seq_in_header(has_history)) {
                    let effort =
                        if has_hello && offsets.is_empty() { Effort::Full } else { Effort::Stock };
                    add([header_at; 2], [0; 2], has_history, effort);
                }
            }
        }
    }
    positions
}

/// The position of headers that start at `header_at`, with the simplest ways to explain what is before them.
fn explain_lead<'a>(
    payloads: &[Payload<'a>],
    header_at: [usize; 2],
    suffix: [usize; 2],
    has_history: bool,
) -> Option<Position<'a>> {
    let probed = &payloads[..payloads.len().min(PROBED)];
    let mut found = Vec::new();
    for handler_bits in 0..=MAX_HANDLER_BITS {
        let flags = 1 + usize::from(handler_bits);
        if header_at[0].min(header_at[1]) < flags {
            break;
        }
        let flag_at = header_at.map(|at| at - flags);
        let has_clear = |width: usize| {
            let is_clear =
                |it: &&Payload<'_>| it.field(flag_at[it.side() as usize], width as u32) == Some(0);
            probed.iter().filter(is_clear).count()
        };
        // Some packets may be compressed, but hardly any is a handshake packet.
        if has_clear(1) * 4 < probed.len() * 3 || has_clear(flags) * 2 < probed.len() {
            continue;
        }
        for has_ids in [false, true] {
            let envelope = Envelope::derive(probed, flag_at, has_ids, suffix);
            found.extend(envelope.map(|envelope| (envelope, handler_bits, has_ids)));
        }
    }
    let change_count = |it: &(Envelope, u8, bool)| it.0.change_count() + usize::from(it.1 > 0);
    found.sort_by_key(change_count);
    let simplest = *found.first()?;
    found.retain(|it| change_count(it) <= change_count(&simplest) + 1);
    let recipe = |&(envelope, handler_bits, has_ids): &(Envelope, u8, bool)| {
        let handshake = HandshakeClue::HasIds(has_ids);
        Recipe { handshake, changes: envelope.changes() }.with([Change::HandlerBits(handler_bits)])
    };
    let packets = clear_packets(payloads, &simplest.0, simplest.1);
    let recipes = found.iter().take(4).map(recipe).collect();
    // A header has at most eight words of history, so the fourth bit of their count is clear.
    let is_header =
        |it: &&(Side, Cursor<'_>)| !has_history || it.1.uint(4).is_some_and(|(_, words)| words < 8);
    let is_likely = packets.iter().filter(is_header).count() * 4
        >= (packets.len() * 3).max(probed.len().min(PROBED / 2) * 2);
    let change_count = change_count(&simplest);
    is_likely.then_some(Position {
        recipes,
        change_count,
        has_history,
        swapped: false,
        packets,
        effort: Effort::Stock,
        follows_cookie: false,
    })
}
