//! Finding the layout of data packets when no stock release reads them.
//!
//! There are some ten million layouts, so three parts are searched in turn: where the sequence
//! number lies, where the header ends, and how a bunch is laid out.

use std::cmp::Reverse;
use std::sync::LazyLock;

use uewire_codec::bits::Cursor;
use uewire_codec::bunch::ChannelIndex;
use uewire_codec::nom::Input;
use uewire_codec::packet::{PacketHeader, Record, Records};
use uewire_codec::profile::Magic;
use uewire_codec::{ChannelSeq, Context, PacketSeq, Profile, Side};

use super::Sample;
use super::handshake::{Prefix, magic_change, magic_of};
use super::score::is_plausible_bunch;

/// How many data packets the layouts are tried on.
const PROBED: usize = 32;
/// How many layouts go on to be scored in full.
const FINALISTS: usize = 16;
/// The shortest record is an inline ack.
const SHORTEST_RECORD: usize = 24;

/// Some features as changes, as a profile, and how far they stray from any release.
type Part = (String, Profile, usize);

fn part(changes: String, oddities: usize) -> Option<Part> {
    Profile::default().with(&changes).ok().map(|profile| (changes, profile, oddities))
}

/// With inline acks, and with a history.
static HEADERS: LazyLock<[Vec<Part>; 2]> = LazyLock::new(|| {
    [&["p1"][..], &["p2", "p3"]].map(|formats| {
        let all = (0..=128).flat_map(|bits| formats.iter().map(move |format| (format, bits)));
        all.filter_map(|(format, bits)| {
            part(format!("packet={format},header-bits={bits}"), usize::from(bits > 0))
        })
        .collect()
    })
});

/// Likewise. The changes leave the packet format to the header's.
static BUNCHES: LazyLock<[Vec<Part>; 2]> = LazyLock::new(|| {
    [("p1", "type"), ("p3", "name")].map(|(format, usual_kind)| {
        let mut parts = Vec::new();
        for (index, kind) in ["packed", "bounded"].into_iter().flat_map(|index| [(index, "type"), (index, "name")]) {
            for (reliable, flags) in (10..=16).flat_map(|reliable| (0..=4).map(move |flags| (reliable, flags))) {
                for size in [1024, 512, 2048, 256] {
                    let odd = [kind != usual_kind, index == "bounded" && format == "p3", reliable != 10, flags != 0, size != 1024];
                    let changes = format!("channel-index={index},channel-kind={kind},reliable-bits={reliable},bunch-bits={flags},max-packet={size}");
                    let oddities = odd.into_iter().filter(|&odd| odd).count();
                    parts.extend(part(format!("packet={format},{changes}"), oddities).map(|(_, profile, odd)| (changes, profile, odd)));
                }
            }
        }
        parts
    })
});

/// What comes before the packet header.
#[derive(Clone, Debug)]
pub(super) struct Start {
    /// The prefix, if a handshake has shown it.
    known: Option<Prefix>,
    /// Where the handshake flag is.
    flag_at: u32,
    /// The bits before the flag as a magic header, without ids and with them.
    magics: [Option<Option<Magic>>; 2],
    handler_bits: u32,
    has_history: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Layout {
    start: Start,
    header: &'static Part,
    bunch: Option<&'static Part>,
}

impl Layout {
    /// The changes that give `stock` this layout.
    pub fn changes(&self, stock: &Profile) -> String {
        let Start { known, magics, handler_bits, .. } = &self.start;
        let has_ids = usize::from(stock.handshake().has_ids());
        let prefix = match (known, magics[has_ids], magics[1 - has_ids]) {
            (Some(prefix), ..) => prefix.changes(stock),
            (None, Some(magic), _) => magic_change(magic),
            (None, None, other) => {
                format!("{},handshake={}", magic_change(other.flatten()), ["v4", "h4"][has_ids])
            }
        };
        format!(
            "{prefix},handler-bits={handler_bits},{},{}",
            self.header.0,
            self.bunch.map_or("", |bunch| &bunch.0)
        )
    }
}

/// The bits before both terminators.
fn body(bytes: &[u8]) -> Option<Cursor<'_>> {
    Some(Cursor::new(bytes).strip_terminator()?.0.strip_terminator()?.0)
}

/// Whether a datagram ends in a bunch that starts as Hello does, whatever comes before.
pub(super) fn ends_in_hello(bytes: &[u8]) -> bool {
    let Some(body) = body(bytes) else { return false };
    (40..body.len().saturating_sub(47).min(600)).any(|at| {
        let field = |from: usize, width: u32| {
            body.take_from(from).uint(width).map(|(_, value)| value as usize)
        };
        field(at, 16) == Some(0x0100)
            && (11..=14).any(|width| field(at - width as usize, width) == Some(body.len() - at))
    })
}

impl Start {
    /// The clear data packets, from their headers on.
    fn packets<'a>(&self, samples: &[Sample<'a>]) -> Vec<(Option<Side>, Cursor<'a>)> {
        let clear = samples.iter().filter_map(|sample| {
            let (rest, flags) =
                body(sample.bytes)?.take_from(self.flag_at as usize).uint(1 + self.handler_bits)?;
            (flags == 0).then_some((sample.sender, rest))
        });
        clear.take(PROBED).collect()
    }

    /// How many sequence numbers count on from an earlier one, and how many acks name one.
    fn order(&self, samples: &[Sample<'_>]) -> usize {
        let (mut earlier, mut order) = (Vec::new(), 0);
        for (_, packet) in self.packets(samples) {
            let number = |at: usize| {
                packet
                    .take_from(at)
                    .uint(PacketSeq::BITS)
                    .map(|(_, seq)| PacketSeq::wrapping(seq as u16))
            };
            let Some(seq) = number(if self.has_history { 18 } else { 0 }) else { continue };
            let is_next = earlier.contains(&seq.offset(-1)) && !earlier.contains(&seq);
            let is_ack = self.has_history
                && number(4).is_some_and(|acked| acked != seq && earlier.contains(&acked));
            order += 2 * usize::from(is_next) + usize::from(is_ack);
            earlier.push(seq);
        }
        order
    }

    fn oddities(&self) -> usize {
        usize::from(self.handler_bits > 0) + usize::from(!self.magics.contains(&Some(None)))
    }
}

/// Where the header may start: anywhere behind a handshake, else wherever the numbers are most in order.
pub(super) fn starts(samples: &[Sample<'_>], prefixes: &[Prefix], has_hello: bool) -> Vec<Start> {
    let magic = |width: Option<u32>| {
        width.and_then(
            |width| if width == 0 { Some(None) } else { magic_of(samples, width).map(Some) },
        )
    };
    let flags: Vec<(Option<Prefix>, u32)> = match prefixes {
        [] => (0..=37).map(|flag_at| (None, flag_at)).collect(),
        _ => prefixes
            .iter()
            .map(|prefix| {
                (
                    Some(prefix.clone()),
                    prefix.magic.map_or(0, Magic::width) + 5 * u32::from(prefix.has_ids()),
                )
            })
            .collect(),
    };
    let mut starts = Vec::new();
    for (known, flag_at) in flags {
        let magics = [magic(Some(flag_at)), magic(flag_at.checked_sub(5))];
        for (handler_bits, has_history) in
            (0..=2).flat_map(|bits| [(bits, false), (bits, true)]).filter(|_| magics != [None; 2])
        {
            let start = Start { known: known.clone(), flag_at, magics, handler_bits, has_history };
            starts.push((start.order(samples), start));
        }
    }
    let best = [false, true].map(|history| {
        starts.iter().filter(|(_, start)| start.has_history == history).map(|start| start.0).max()
    });
    let is_in_order = |order: usize| has_hello || order >= samples.len().clamp(4, PROBED);
    starts.retain(|(order, start)| {
        start.known.is_some()
            || (Some(*order) == best[usize::from(start.has_history)] && is_in_order(*order))
    });
    starts.into_iter().map(|(_, start)| start).collect()
}

/// One part of the search. The likelier parts come first, so that the others are seldom needed.
#[derive(Clone, Copy)]
pub(super) struct Pass {
    pub has_header_bits: bool,
    pub swapped: bool,
}

/// The layouts that read the most of these datagrams, best first.
pub(super) fn search(samples: &[Sample<'_>], starts: &[Start], pass: Pass) -> Vec<Layout> {
    let mut found = Vec::new();
    for start in starts {
        let (packets, family) = (start.packets(samples), usize::from(start.has_history));
        let headers = HEADERS[family]
            .iter()
            .filter(|header| (header.1.header_bits() > 0) == pass.has_header_bits);
        let mut headers: Vec<_> = headers
            .map(|header| (header, Bodies::new(&packets, &header.1, pass.swapped)))
            .collect();
        let fewest = headers.iter().map(|(_, bodies)| bodies.misfits).min().unwrap_or(0);
        headers
            .retain(|(_, bodies)| bodies.misfits <= fewest + 1 && bodies.misfits < packets.len());
        for (header, bodies) in headers {
            let bunches = BUNCHES[family]
                .iter()
                .filter_map(|bunch| Some((bodies.points(&bunch.1)?, Some(bunch))));
            for (points, bunch) in bunches.chain((bodies.empty > 0).then_some((0, None))) {
                let oddities = start.oddities() + header.2 + bunch.map_or(0, |bunch| bunch.2);
                found.push((
                    (Reverse(points + 4 * bodies.empty), oddities, start.flag_at),
                    Layout { start: start.clone(), header, bunch },
                ));
            }
            if found.len() > 64 * FINALISTS {
                keep_finalists(&mut found);
            }
        }
    }
    keep_finalists(&mut found);
    found.into_iter().map(|(_, layout)| layout).collect()
}

fn keep_finalists<K: Ord + Copy>(found: &mut Vec<(K, Layout)>) {
    found.sort_by_key(|found| found.0);
    found.truncate(FINALISTS);
}

/// What follows the headers under one header layout.
struct Bodies<'a> {
    /// Those that must hold bunches.
    full: Vec<(Side, Cursor<'a>)>,
    /// Which of those to try first: the first, which is Hello if any is, and two short ones.
    probes: Vec<usize>,
    empty: usize,
    misfits: usize,
}

impl<'a> Bodies<'a> {
    fn new(packets: &[(Option<Side>, Cursor<'a>)], header: &Profile, swapped: bool) -> Self {
        let mut bodies = Self { full: Vec::new(), probes: Vec::new(), empty: 0, misfits: 0 };
        for &(sender, packet) in packets {
            let sender = sender.unwrap_or(Side::Client);
            let cx = Context::new(*header, if swapped { sender.peer() } else { sender });
            match PacketHeader::decode(packet, &cx) {
                Ok((rest, _))
                    if Records::decode(rest, &cx)
                        .is_ok_and(|records| records.bunch_count() == 0) =>
                {
                    bodies.empty += 1
                }
                Ok((rest, _)) if rest.len() >= SHORTEST_RECORD => {
                    bodies.full.push((cx.sender, rest))
                }
                _ => bodies.misfits += 1,
            }
        }
        let mut by_length: Vec<usize> = (1..bodies.full.len()).collect();
        by_length.sort_by_key(|&index| bodies.full[index].1.len());
        by_length.dedup_by_key(|index| bodies.full[*index].1.len());
        bodies.probes =
            (0..bodies.full.len().min(1)).chain(by_length.into_iter().take(2)).collect();
        bodies
    }

    /// How well a bunch layout reads them; `None` if it reads no probe.
    fn points(&self, layout: &Profile) -> Option<usize> {
        let read = |&(sender, bits): &(Side, Cursor<'a>)| {
            let records = Records::decode(bits, &Context::new(*layout, sender)).ok()?;
            let is_plausible = records.iter().all(
                |record| !matches!(record, Record::Bunch(bunch) if !is_plausible_bunch(&bunch)),
            );
            is_plausible.then_some(records)
        };
        self.probes.iter().find_map(|&index| read(&self.full[index]))?;
        let (mut points, mut earlier) = (0, Vec::<(ChannelIndex, ChannelSeq)>::new());
        for records in self.full.iter().filter_map(read) {
            points += 4;
            for record in records.iter().take(8) {
                let Record::Bunch(bunch) = record else { continue };
                let Some(seq) = bunch.reliable else { continue };
                points += 2
                    + 2 * usize::from(earlier.contains(&(bunch.channel, seq.offset(-1))))
                    + usize::from(bunch.channel == ChannelIndex::CONTROL);
                earlier.push((bunch.channel, seq));
            }
        }
        Some(points)
    }
}
