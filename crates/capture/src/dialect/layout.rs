//! Finding where a packet's header ends and how its bunches are laid out, once its start is known.

use std::cmp::Reverse;
use std::sync::LazyLock;

use uewire_codec::bits::Cursor;
use uewire_codec::bunch::ChannelIndex;
use uewire_codec::packet::{PacketHeader, Record, Records};
use uewire_codec::profile::{Change, PacketFormat};
use uewire_codec::{ChannelSeq, Context, Profile, Side};

use super::evidence::{Budget, Work};
use super::position::{Effort, Position};
use super::recipe::Recipe;
use crate::plausible::is_plausible_bunch;

/// How many layouts go on to be scored in full.
const FINALISTS: usize = 12;
/// How many lengths of the header are followed up when keep-alives or a Hello suggest several.
const MAX_DERIVED_HEADERS: usize = 4;
/// The shortest record is an inline ack.
const SHORTEST_RECORD: usize = 24;

/// One part of the search. The likelier parts come first, so that the others are seldom needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pass {
    /// Stock headers, with bunches that differ from stock in one way at most.
    Usual,
    /// Stock headers, with the other layouts of a bunch.
    UnusualBunches,
    /// Headers with extra bits, as many as a keep-alive or a Hello shows, with any bunches.
    DerivedHeaders,
    /// Headers with any extra bits, with the usual bunches.
    AnyHeaders,
}

impl Pass {
    pub const ALL: [Self; 4] =
        [Self::Usual, Self::UnusualBunches, Self::DerivedHeaders, Self::AnyHeaders];
}

/// The layout of a header or of a bunch.
struct Part {
    changes: Vec<Change>,
    profile: Profile,
    /// In how many ways it differs from any release.
    oddities: usize,
}

impl Part {
    fn new(format: PacketFormat, changes: Vec<Change>, oddities: usize) -> Option<Self> {
        let all = [Change::Packet(format)].into_iter().chain(changes.iter().copied());
        Some(Self { profile: Profile::default().changed(all)?, changes, oddities })
    }
}

/// With inline acks, and with a history.
static HEADERS: LazyLock<[Vec<Part>; 2]> = LazyLock::new(|| {
    [&[PacketFormat::P1][..], &[PacketFormat::P2, PacketFormat::P3]].map(|formats| {
        let all = (0..=128).flat_map(|bits| formats.iter().map(move |&format| (format, bits)));
        let part = |(format, bits): (PacketFormat, u8)| {
            let changes = vec![Change::Packet(format), Change::HeaderBits(bits)];
            Part::new(format, changes, usize::from(bits > 0))
        };
        all.filter_map(part).collect()
    })
});

/// Likewise, the most usual first. The changes leave the packet format to the header's.
static BUNCHES: LazyLock<[Vec<Part>; 2]> = LazyLock::new(|| {
    [PacketFormat::P1, PacketFormat::P3].map(|format| {
        let has_history = !format.has_inline_acks();
        let channels = [(true, false), (true, true), (false, false), (false, true)];
        let widths = (10..=16).flat_map(|reliable| (0..=4).map(move |flags| (reliable, flags)));
        let mut parts = Vec::new();
        for (is_packed, has_names) in channels {
            for (reliable_bits, bunch_bits) in widths.clone() {
                for max_packet in [1024, 512, 2048, 256] {
                    let oddities = usize::from(has_names != has_history)
                        + usize::from(!is_packed && has_history)
                        + usize::from(reliable_bits != 10)
                        + usize::from(bunch_bits != 0)
                        + usize::from(max_packet != 1024);
                    let changes = vec![
                        Change::PackedChannelIndex(is_packed),
                        Change::ChannelNames(has_names),
                        Change::ReliableBits(reliable_bits),
                        Change::BunchBits(bunch_bits),
                        Change::MaxPacket(max_packet),
                    ];
                    parts.extend(Part::new(format, changes, oddities));
                }
            }
        }
        parts.sort_by_key(|part| part.oddities);
        parts
    })
});

/// The layouts that read the most packets at any of these positions, best first. Each comes with
/// whether the senders are swapped.
pub(super) fn search(
    positions: &[Position<'_>],
    pass: Pass,
    budget: &Budget,
) -> Vec<(Recipe, bool)> {
    let mut found: Vec<(_, &Position<'_>, &Part, Option<&Part>)> = Vec::new();
    for position in positions.iter().filter(|it| it.effort == Effort::Full || pass == Pass::Usual) {
        let is_in_pass = |bunch: &&Part| match pass {
            Pass::Usual if position.effort == Effort::Stock => bunch.oddities == 0,
            Pass::Usual | Pass::AnyHeaders => bunch.oddities <= 1,
            Pass::UnusualBunches => bunch.oddities > 1,
            Pass::DerivedHeaders => true,
        };
        for (header, bodies) in headers(position, pass, budget) {
            let bunches = BUNCHES[usize::from(position.has_history)].iter().filter(is_in_pass);
            let scored = bunches
                .take_while(|_| budget.has_room() && !bodies.full.is_empty())
                .filter_map(|bunch| Some((bodies.points(&bunch.profile, budget)?, Some(bunch))));
            let with_no_bunches = (bodies.empty > 0).then_some((0, None));
            // A layout that reads under a quarter of the packets has read those by chance.
            let reads_enough = |(points, _): &(usize, _)| {
                points + 4 * bodies.empty >= bodies.full.len() + bodies.empty
            };
            for (points, bunch) in scored.chain(with_no_bunches).filter(reads_enough) {
                let oddities =
                    position.change_count + header.oddities + bunch.map_or(0, |it| it.oddities);
                found.push((
                    (Reverse(points + 4 * bodies.empty), oddities),
                    position,
                    header,
                    bunch,
                ));
            }
            found.sort_by_key(|layout| layout.0);
            found.truncate(FINALISTS);
        }
    }
    let mut recipes = Vec::new();
    for (_, position, header, bunch) in found {
        let changes = header.changes.iter().chain(bunch.iter().flat_map(|it| &it.changes)).copied();
        recipes
            .extend(position.recipes.iter().map(|it| (it.with(changes.clone()), position.swapped)));
    }
    recipes
}

/// The header layouts to try in this pass, each with what it leaves of the packets.
fn headers<'a>(
    position: &Position<'a>,
    pass: Pass,
    budget: &Budget,
) -> Vec<(&'static Part, Bodies<'a>)> {
    let packets = &position.packets[..];
    let all = HEADERS[usize::from(position.has_history)].iter().take_while(|_| budget.has_room());
    let mut by_length = packets.to_vec();
    by_length.sort_by_key(|packet| packet.1.len());
    by_length.dedup_by_key(|packet| (packet.0, packet.1.len()));
    // The shortest are keep-alives if any are, and the first is Hello if any is.
    let landmarks: Vec<_> = by_length.iter().take(3).chain(packets.first()).copied().collect();

    let mut headers = Vec::new();
    for header in all {
        let bodies = match (pass, header.oddities) {
            (Pass::Usual | Pass::UnusualBunches, 0) => Bodies::new(packets, header, budget),
            (Pass::Usual | Pass::UnusualBunches, _) => break,
            (Pass::DerivedHeaders, 1..)
                if Bodies::new(&landmarks, header, budget).landmarks() > 0 =>
            {
                Bodies::new(packets, header, budget)
            }
            (Pass::AnyHeaders, 1..) if packets.len() >= 8 || position.follows_cookie => {
                Bodies::new(&packets[..packets.len().min(8)], header, budget)
            }
            _ => continue,
        };
        headers.push((header, bodies));
    }
    let fewest = headers.iter().map(|(_, bodies)| bodies.misfits).min().unwrap_or(0);
    headers.retain(|(_, bodies)| bodies.misfits <= fewest + 1 && bodies.misfits < packets.len());
    if pass == Pass::DerivedHeaders {
        headers.sort_by_key(|(_, bodies)| (bodies.misfits, Reverse(bodies.landmarks())));
        headers.truncate(MAX_DERIVED_HEADERS);
    }
    headers
}

/// What follows the headers under one header layout.
#[derive(Default)]
struct Bodies<'a> {
    /// Those that must hold bunches.
    full: Vec<(Side, Cursor<'a>)>,
    /// Which of those to try first: the first, which is Hello if any is, and two short ones.
    probes: Vec<usize>,
    /// How many hold no bunch.
    empty: usize,
    /// How many start as the bunch that opens the control channel does.
    openings: usize,
    misfits: usize,
}

impl<'a> Bodies<'a> {
    fn new(packets: &[(Side, Cursor<'a>)], header: &Part, budget: &Budget) -> Self {
        // From the lowest bit: control, open, no close, not paused, reliable, and eight bits of channel 0.
        const OPENING: u64 = 0b1_0011;
        let has_inline_acks = header.profile.packet().has_inline_acks();
        let mut bodies = Self::default();
        for &(sender, packet) in packets {
            budget.spend(Work::Parse, 0);
            let cx = Context::new(header.profile, sender);
            let Ok((rest, _)) = PacketHeader::decode(packet, &cx) else {
                bodies.misfits += 1;
                continue;
            };
            let is_all_acks = || Records::decode(rest, &cx).is_ok_and(|it| it.bunch_count() == 0);
            if rest.is_empty() || (has_inline_acks && is_all_acks()) {
                bodies.empty += 1;
            } else if rest.len() >= SHORTEST_RECORD {
                let is_ack_bits = u32::from(has_inline_acks);
                let head = rest.uint(13 + is_ack_bits).map(|(_, head)| head);
                bodies.openings += usize::from(head == Some(OPENING << is_ack_bits));
                bodies.full.push((sender, rest));
            } else {
                bodies.misfits += 1;
            }
        }
        let mut by_length: Vec<usize> = (1..bodies.full.len()).collect();
        by_length.sort_by_key(|&index| bodies.full[index].1.len());
        by_length.dedup_by_key(|index| bodies.full[*index].1.len());
        let first = 0..bodies.full.len().min(1);
        bodies.probes = first.chain(by_length.into_iter().take(2)).collect();
        bodies
    }

    /// How much says that the header ends here. Any length makes some short packet look empty, so an
    /// opening counts for more.
    fn landmarks(&self) -> usize {
        self.empty + 4 * self.openings
    }

    /// How well a bunch layout reads them; `None` if it reads no probe.
    fn points(&self, layout: &Profile, budget: &Budget) -> Option<usize> {
        let read = |&(sender, bits): &(Side, Cursor<'a>)| {
            budget.spend(Work::Parse, bits.len() / 8);
            let records = Records::decode(bits, &Context::new(*layout, sender)).ok()?;
            let is_odd = |record: Record<'_>| matches!(record, Record::Bunch(it) if !is_plausible_bunch(&it));
            let is_plausible = !records.iter().any(is_odd);
            is_plausible.then_some(records)
        };
        self.probes.iter().find_map(|&index| read(&self.full[index]))?;
        let mut points = 0;
        let mut earlier: Vec<(ChannelIndex, ChannelSeq)> = Vec::new();
        for records in self.full.iter().filter_map(read) {
            points += 4;
            for record in records.iter().take(8) {
                let Record::Bunch(bunch) = record else { continue };
                let Some(seq) = bunch.reliable else { continue };
                let counts_on = earlier.contains(&(bunch.channel, seq.offset(-1)));
                let is_control = bunch.channel == ChannelIndex::CONTROL;
                points += 2 + 2 * usize::from(counts_on) + usize::from(is_control);
                earlier.push((bunch.channel, seq));
            }
        }
        Some(points)
    }
}
