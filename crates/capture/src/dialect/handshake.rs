//! Finding the handshake at any bit offset, by its landmarks: a zero cookie, an ack's time of -1, and
//! a versioned header. Where it stands gives the envelope of every other datagram.

use std::cmp::Reverse;

use uewire_codec::profile::{Change, HandshakeFormat};
use uewire_codec::{PacketSeq, Side};

use super::envelope::{self, Envelope, ID_BITS, MAX_FLAG_AT, MAX_FRAMING, MAX_MAGIC_BITS};
use super::evidence::{Budget, Payload, Work};
use super::recipe::{HandshakeClue, Recipe};
use crate::direction::SIDES;
use crate::plausible::UPTIMES;

/// Games append to a handshake packet, but not this much.
const LONGEST_HANDSHAKE: usize = 1200;
const COOKIE_BITS: usize = 160;
const UNVERSIONED: [HandshakeFormat; 3] =
    [HandshakeFormat::H2, HandshakeFormat::H3, HandshakeFormat::H4];
/// How many readings of the handshake go on to be scored.
const MAX_READINGS: usize = 24;

/// The layouts that differ in where their fields are. One flow can mix the versions of a layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Shape {
    Unversioned(HandshakeFormat),
    Versioned { has_ids: bool, is_long: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum TicketKind {
    /// All zeros, in an initial packet.
    Blank,
    /// With a time of -1.
    Ack,
    /// With a likely time, in a challenge or a response.
    Dated,
}

/// What looks like a handshake packet, at one offset of one datagram.
#[derive(Clone, Copy, Debug)]
struct Sighting {
    /// Which datagram it is in.
    index: usize,
    flag_at: usize,
    shape: Shape,
    version: u8,
    ticket: TicketKind,
    cookie_at: usize,
    /// The bit after the last field.
    end: usize,
    /// Who sends such a packet, if its contents say.
    role: Option<Side>,
}

impl Sighting {
    fn weight(&self) -> usize {
        match (self.ticket, self.shape) {
            (TicketKind::Dated, Shape::Unversioned(_)) => 1,
            (TicketKind::Dated, _) => 3,
            _ => 4,
        }
    }

    /// Whether `other`, which has the same place and shape, has this one's time but not its cookie.
    fn has_other_cookie_for_time(&self, other: &Self, payloads: &[Payload<'_>]) -> bool {
        let agrees =
            |at: usize| payloads[self.index].field(at, 32) == payloads[other.index].field(at, 32);
        agrees(self.cookie_at - 32)
            && !(self.cookie_at..self.cookie_at + COOKIE_BITS).step_by(32).all(agrees)
    }

    /// The length of the suffix, if the packet has no padding that could hide one.
    fn suffix(&self, payload: &Payload<'_>) -> usize {
        payload.bytes.len().saturating_sub(self.end / 8 + 1)
    }
}

/// One way to read a flow's handshake.
#[derive(Clone, Debug)]
pub(super) struct Reading {
    pub envelope: Envelope,
    pub recipe: Recipe,
    /// Whether the datagrams marked as the client's are the server's.
    pub swapped: bool,
    /// Each side's first packet number, by the cookie.
    pub first_seqs: Option<[PacketSeq; 2]>,
    /// Whether the format may be H1, which has the packets of H2 less the ack, and counts from 0.
    pub may_count_from_zero: bool,
}

/// The ticket whose secret id is at bit `at`, and where its cookie starts.
fn ticket(payload: &Payload<'_>, at: usize, is_double: bool) -> Option<(TicketKind, usize)> {
    let width = if is_double { 64 } else { 32 };
    let bits = payload.field(at + 1, width)?;
    let seconds = if is_double { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() };
    let cookie_at = at + 1 + width as usize;
    // Of a cut datagram's cookie, the first word will do.
    let mut words = (0..COOKIE_BITS / 32).map(|word| payload.field(cookie_at + 32 * word, 32));
    let is_blank = words.next()?? == 0 && words.flatten().all(|word| word == 0);
    let kind = match payload.field(at, 1)? {
        0 if is_blank && bits == 0 => TicketKind::Blank,
        _ if is_blank => return None,
        1 if seconds == -1.0 => TicketKind::Ack,
        _ if UPTIMES.contains(&seconds) => TicketKind::Dated,
        _ => return None,
    };
    Some((kind, cookie_at))
}

fn unversioned(
    payload: &Payload<'_>,
    index: usize,
    flag_at: usize,
    format: HandshakeFormat,
) -> Option<Sighting> {
    let restart_bits = u32::from(format.has_restart());
    let flags = payload.field(flag_at, 1 + restart_bits)?;
    let ticket_at = flag_at + 1 + restart_bits as usize;
    let (ticket, cookie_at) = ticket(payload, ticket_at, format.has_double_timestamp())?;
    let role = match (flags, ticket) {
        (1 | 3, TicketKind::Blank) => Some(Side::Client),
        (1, TicketKind::Ack) => Some(Side::Server),
        (1, TicketKind::Dated) => None,
        _ => return None,
    };
    let is_terminator = |&at: &usize| match payload.bytes.get(at / 8..) {
        Some([last, suffix @ ..]) => last >> (at % 8) == 1 && suffix.len() <= MAX_FRAMING,
        _ => payload.is_cut && flag_at == 0,
    };
    // A game may append a string, such as a token. A negative length counts UTF-16 units.
    let cookie_end = cookie_at + COOKIE_BITS;
    let string_end = match payload.field(cookie_end, 32).map(|length| length as i32) {
        Some(units @ 1..=1200) => Some(cookie_end + 32 + 8 * units as usize),
        Some(units @ -600..=-1) => Some(cookie_end + 32 + 16 * -units as usize),
        _ => None,
    };
    let end = string_end.into_iter().chain([cookie_end]).find(is_terminator)?;
    let shape = Shape::Unversioned(format);
    Some(Sighting { index, flag_at, shape, version: 0, ticket, cookie_at, end, role })
}

/// `head` is the 34 bits from the flag on.
fn versioned(
    payload: &Payload<'_>,
    index: usize,
    flag_at: usize,
    head: u64,
    is_long: bool,
) -> Option<Sighting> {
    let [min_version, version, step, _send_count] = ((head >> 2) as u32).to_le_bytes();
    let has_ids = version >= 3;
    let is_valid = (1..=version).contains(&min_version) && version <= 8;
    if !is_valid || (has_ids && flag_at < ID_BITS) || (is_long && version < 2) {
        return None;
    }
    let ticket_at = flag_at + 34 + if version >= 2 { 32 } else { 0 } + if is_long { 16 } else { 0 };
    let (ticket, cookie_at) = ticket(payload, ticket_at, true)?;
    let (role, cookies) = match (step, ticket) {
        (0, TicketKind::Blank) | (2, TicketKind::Dated) => (Side::Client, 1),
        (1, TicketKind::Dated) | (3, TicketKind::Ack) => (Side::Server, 1),
        (5, TicketKind::Dated) => (Side::Client, 2),
        _ => return None,
    };
    let end = cookie_at + cookies * COOKIE_BITS;
    let shape = Shape::Versioned { has_ids, is_long };
    let role = Some(role);
    let is_whole = payload.is_cut || end < payload.bytes.len() * 8;
    is_whole.then_some(Sighting { index, flag_at, shape, version, ticket, cookie_at, end, role })
}

fn scan(payload: &Payload<'_>, index: usize, found: &mut Vec<Sighting>) {
    // The shortest packet, cut after the first word of its cookie.
    const SHORTEST: usize = 66;
    let last = (payload.bytes.len() * 8).saturating_sub(SHORTEST).min(MAX_FLAG_AT);
    for flag_at in (0..=last).filter(|at| payload.bytes[at / 8] >> (at % 8) & 1 == 1) {
        let Some(head) = payload.field(flag_at, 34) else { return };
        if (1..=8).contains(&(head >> 10 & 0xff)) {
            found.extend(
                [false, true]
                    .iter()
                    .filter_map(|&is_long| versioned(payload, index, flag_at, head, is_long)),
            );
        }
        // The times 0 and -1 have a mantissa of zeros. Other times are too weak a sign to seek behind a prefix.
        let has_round_time = head >> 3 & 0x3f_ffff == 0;
        if has_round_time || flag_at <= MAX_MAGIC_BITS {
            let sightings = UNVERSIONED
                .iter()
                .filter_map(|&format| unversioned(payload, index, flag_at, format));
            found.extend(sightings.filter(|it| it.role.is_some() || it.suffix(payload) == 0));
        }
    }
}

/// The readings under which the most landmarks line up; none if the flow has no handshake.
pub(super) fn readings(payloads: &[Payload<'_>], may_swap: bool, budget: &Budget) -> Vec<Reading> {
    let mut sightings = Vec::new();
    for (index, payload) in payloads.iter().enumerate() {
        if (9..=LONGEST_HANDSHAKE).contains(&payload.bytes.len()) {
            budget.spend(Work::Scan, payload.bytes.len());
            scan(payload, index, &mut sightings);
        }
    }
    // Random bits often look like a timestamp, so one counts only if a second datagram has one in
    // the same place. Equal timestamps give equal cookies: if those differ, it is a constant prefix.
    let is_lone = |it: &Sighting| {
        let is_like = |other: &&Sighting| {
            (other.shape, other.flag_at) == (it.shape, it.flag_at)
                && !it.has_other_cookie_for_time(other, payloads)
        };
        it.weight() == 1 && sightings.iter().filter(is_like).take(2).count() < 2
    };
    let mut sightings: Vec<Sighting> =
        sightings.iter().copied().filter(|it| !is_lone(it)).collect();
    sightings.sort_by_key(|it| (it.shape, it.flag_at % 8));

    let groups = || sightings.chunk_by(|a, b| (a.shape, a.flag_at % 8) == (b.shape, b.flag_at % 8));
    let weight = |group: &[Sighting]| group.iter().map(Sighting::weight).sum::<usize>();
    let most = groups().map(weight).max().unwrap_or(0);
    let mut readings = Vec::new();
    for group in groups().filter(|group| weight(group) * 4 >= most * 3).take(4) {
        let votes = |agrees: bool| {
            let agreement = |it: &Sighting| Some(it.role? == payloads[it.index].sender?);
            group.iter().filter(|it| agreement(it) == Some(agrees)).count()
        };
        if !may_swap || votes(true) >= votes(false) {
            readings.extend(derive(payloads, group, false));
        }
        if may_swap && votes(false) >= votes(true) {
            let swapped: Vec<Payload<'_>> = payloads.iter().map(|it| it.swapped()).collect();
            readings.extend(derive(&swapped, group, true));
        }
    }
    readings.truncate(MAX_READINGS);
    readings
}

/// The value that weighs most, and of equals the lowest.
fn heaviest(weighted: impl Iterator<Item = (usize, usize)>) -> Option<usize> {
    let mut weighted: Vec<(usize, usize)> = weighted.collect();
    weighted.sort_unstable();
    let total = |same: &[(usize, usize)]| same.iter().map(|it| it.1).sum::<usize>();
    let best = weighted.chunk_by(|a, b| a.0 == b.0).min_by_key(|same| Reverse(total(same)));
    best.map(|same| same[0].0)
}

/// The readings of a `group` of sightings, which have one shape.
fn derive(payloads: &[Payload<'_>], group: &[Sighting], swapped: bool) -> Vec<Reading> {
    let anchor = group.iter().max_by_key(|it| it.weight()).copied();
    let Some(anchor) = anchor else { return Vec::new() };
    let (format, has_ids, header) = match anchor.shape {
        Shape::Unversioned(format) => (format, false, None),
        Shape::Versioned { has_ids, is_long } => {
            let format = match group.iter().map(|it| it.version).max() {
                Some(1) => HandshakeFormat::V1,
                Some(2) => HandshakeFormat::V2,
                Some(3) => HandshakeFormat::V3,
                _ => HandshakeFormat::V4,
            };
            let has_choice = format != HandshakeFormat::V1;
            (format, has_ids, has_choice.then_some(Change::LongHandshakeHeader(is_long)))
        }
    };
    let first_seqs = group.iter().find(|it| it.ticket != TicketKind::Blank).and_then(|it| {
        let seq = |at: usize| payloads[it.index].field(it.cookie_at + at, PacketSeq::BITS);
        Some([seq(16)?, seq(0)?].map(|seq| PacketSeq::wrapping(seq as u16)))
    });
    let may_count_from_zero =
        format == HandshakeFormat::H2 && group.iter().all(|it| it.ticket != TicketKind::Ack);

    let mut readings = Vec::new();
    for [client, server] in
        envelope::pairs(&SIDES.map(|side| placements(payloads, group, &anchor, side)))
    {
        let envelope =
            Envelope::derive(payloads, [client.0, server.0], has_ids, [client.1, server.1]);
        readings.extend(envelope.map(|envelope| {
            let changes = envelope.changes().into_iter().chain(header).collect();
            let recipe = Recipe { handshake: HandshakeClue::Format(format), changes };
            Reading { envelope, recipe, swapped, first_seqs, may_count_from_zero }
        }));
    }
    readings
}

/// Where one side's handshake flag may be, with the length of its suffix. The likeliest is first.
fn placements(
    payloads: &[Payload<'_>],
    group: &[Sighting],
    anchor: &Sighting,
    side: Side,
) -> Vec<(usize, usize)> {
    let is_own = |it: &Sighting| payloads[it.index].sender.or(it.role) == Some(side);
    let mut own: Vec<Sighting> = group.iter().copied().filter(is_own).collect();
    let sent = || payloads.iter().enumerate().filter(|(_, it)| it.sender == Some(side));
    if let (Shape::Unversioned(format), true) = (anchor.shape, own.is_empty()) {
        // Now that the format is known, a challenge or a response is worth seeking behind a prefix.
        let offsets = (anchor.flag_at % 8..=MAX_FLAG_AT).step_by(8);
        if let Some((index, first)) = sent().next() {
            own.extend(offsets.filter_map(|at| unversioned(first, index, at, format)));
        }
    }
    let seen_at = heaviest(own.iter().map(|it| (it.flag_at, it.weight())));
    own.retain(|it| Some(it.flag_at) == seen_at);
    let is_certain = own.iter().any(|it| it.role.is_some());

    let whole = || own.iter().filter(|it| !payloads[it.index].is_cut);
    let is_packet = |&(index, it): &(usize, &Payload<'_>)| {
        !it.is_cut && own.iter().all(|own| own.index != index)
    };
    let packets: Vec<&[u8]> = sent().filter(is_packet).map(|(_, it)| it.bytes).take(32).collect();
    let mut placements = Vec::new();
    if let Some(flag_at) = seen_at {
        let suffixes = match anchor.shape {
            Shape::Unversioned(_) => {
                vec![heaviest(whole().map(|it| (it.suffix(&payloads[it.index]), 1))).unwrap_or(0)]
            }
            Shape::Versioned { .. } => {
                let ends: Vec<_> =
                    whole().map(|it| (payloads[it.index].bytes, it.end)).take(8).collect();
                envelope::suffixes(&ends, &packets)
            }
        };
        placements.extend(suffixes.into_iter().map(|suffix| (flag_at, suffix)));
    }
    if !is_certain {
        // This side shows little, so it is either framed as the other is, or not at all.
        let has_ids = matches!(anchor.shape, Shape::Versioned { has_ids: true, .. });
        let ids = if has_ids { ID_BITS } else { 0 };
        let unprefixed = (anchor.flag_at - ids) % 8 + ids;
        for suffix in envelope::suffixes(&[], &packets) {
            for guess in [(anchor.flag_at, suffix), (unprefixed, suffix)] {
                placements.extend((!placements.contains(&guess)).then_some(guess));
            }
        }
    }
    placements
}
