//! Small changes that may correct a profile which nearly fits.

use uewire_codec::bits::Bits;
use uewire_codec::message::{MessageKind, Messages};
use uewire_codec::profile::{
    Change, ExtraType, HandshakeFormat, HelloFormat, LoginFormat, PlayerIdFormat,
};
use uewire_codec::{Context, Profile, Side};

use super::evidence::{Budget, Payload, Work};
use super::score::Score;
use crate::plausible::{first_kind, reads_well};

const HELLOS: [HelloFormat; 3] = [HelloFormat::Plain, HelloFormat::Token, HelloFormat::Features];
const LOGINS: [LoginFormat; 3] =
    [LoginFormat::UrlString, LoginFormat::UrlBytes, LoginFormat::NoPlatform];
const PLAYER_IDS: [PlayerIdFormat; 3] =
    [PlayerIdFormat::Sized, PlayerIdFormat::Flags, PlayerIdFormat::Accounts];
/// The likeliest first, since an empty string and a zero are the same bits.
const EXTRA_TYPES: [ExtraType; 8] = [
    ExtraType::String,
    ExtraType::U32,
    ExtraType::U8,
    ExtraType::Flag,
    ExtraType::U16,
    ExtraType::U64,
    ExtraType::Guid,
    ExtraType::PlayerId,
];
const MOST_EXTRAS: u32 = 3;
/// Room for every layout of one message with up to three extra fields.
const MESSAGE_WORK: u64 = 8000;
/// `max-packet` is first sought in steps of this many bytes.
const SIZE_STEP: u16 = 32;

/// The changes that only a partial or a closing bunch shows.
fn flag_changes() -> impl Iterator<Item = Change> {
    let stock = [true, false]
        .into_iter()
        .flat_map(|on| [Change::CustomExports(on), Change::CloseReason(on)]);
    stock.chain((1..=8).map(Change::CloseBits))
}

/// Powers of two, then round sizes, then any.
fn roundest_first(sizes: impl Iterator<Item = u16>) -> Vec<u16> {
    let mut sizes: Vec<u16> = sizes.collect();
    sizes.sort_by_key(|size| (!size.is_power_of_two(), 8 - size.trailing_zeros().min(8)));
    sizes
}

/// The profiles that differ from this one in something that only some packets show.
pub(crate) fn neighbours(profile: &Profile) -> impl Iterator<Item = Profile> + use<> {
    let profile = *profile;
    let sizes = roundest_first(256..=2048).into_iter().map(Change::MaxPacket);
    let changed = flag_changes().chain(sizes).filter_map(move |change| profile.changed([change]));
    changed.filter(move |changed| *changed != profile)
}

/// Changes worth scoring, given what went wrong.
pub(super) fn suggestions(
    profile: &Profile,
    score: &Score,
    payloads: &[Payload<'_>],
    budget: &Budget,
) -> Vec<Vec<Change>> {
    let misread = score.misread.iter().take(3);
    let mut suggestions: Vec<Vec<Change>> = misread
        .filter_map(|(sender, payload)| message_changes(profile, payload, *sender, budget))
        .collect();
    if !profile.handshake().has_ack() {
        suggestions.push(vec![Change::Handshake(HandshakeFormat::H2)]);
    }
    if profile.handshake().version().is_none() && score.failed > 0 {
        suggestions.push(vec![Change::AnyHandshakeTail]);
    }
    if score.flaws as usize <= score.misread.len() {
        return suggestions;
    }

    let reads = |profile: &Profile, payload: &Payload<'_>| {
        let framing = profile.prefix_len(payload.side()) + profile.suffix_len(payload.side());
        payload.bytes.len() <= profile.max_packet() + framing
            && payload.reads_under(profile, budget)
    };
    let whole = payloads.iter().filter(|payload| !payload.is_cut);
    let (read, mut unread): (Vec<&Payload<'_>>, Vec<_>) = whole.partition(|it| reads(profile, it));
    unread.truncate(8);
    // How many datagrams a change leaves unread, if it reads any more.
    let failures = |change: Change| {
        let changed = profile.changed([change]).filter(|_| budget.has_room())?;
        let left = unread.iter().filter(|it| !reads(&changed, it)).count();
        let broken = || read.iter().filter(|it| !reads(&changed, it)).take(unread.len()).count();
        (left < unread.len()).then(|| left + broken())
    };
    let best_size = |sizes: Vec<u16>| {
        let failing =
            sizes.into_iter().filter_map(|size| Some((failures(Change::MaxPacket(size))?, size)));
        first_best(failing)
    };
    // The size sets the width of each bunch's length, so near sizes read nearly the same bunches.
    let coarse = best_size(roundest_first((256..=2048).step_by(SIZE_STEP.into())));
    let fine = coarse.filter(|coarse| coarse.0 == 0).or_else(|| {
        let centre = coarse.map_or(profile.max_packet() as u16, |coarse| coarse.1);
        best_size(roundest_first(centre - SIZE_STEP..=centre + SIZE_STEP))
    });
    suggestions.extend(fine.map(|(_, size)| vec![Change::MaxPacket(size)]));
    // Wrong partial flags can decode well and show only as fragments that do not fit together.
    suggestions.push(vec![Change::CustomExports(!profile.has_custom_exports())]);
    let closes = flag_changes().filter_map(|change| Some((failures(change)?, change)));
    suggestions.extend(first_best(closes).map(|(_, change)| vec![change]));
    suggestions
}

/// The first item with the fewest failures. It stops at one with none.
fn first_best<T: Copy>(items: impl Iterator<Item = (usize, T)>) -> Option<(usize, T)> {
    let mut best: Option<(usize, T)> = None;
    for item in items {
        best = best.filter(|best| best.0 <= item.0).or(Some(item));
        if item.0 == 0 {
            break;
        }
    }
    best
}

/// The nearest profile under which a control bunch reads to its end, if there is one.
pub(crate) fn refine_messages(profile: &Profile, payload: &Bits, sender: Side) -> Option<Profile> {
    profile.changed(message_changes(profile, payload, sender, &Budget::new(MESSAGE_WORK))?)
}

fn message_changes(
    profile: &Profile,
    payload: &Bits,
    sender: Side,
    budget: &Budget,
) -> Option<Vec<Change>> {
    let kind = first_kind(payload)?;
    let mut level: Vec<Vec<Change>> = vec![Vec::new()];
    match kind {
        MessageKind::Hello | MessageKind::Upgrade | MessageKind::EncryptionAck => {
            level.extend(HELLOS.map(|hello| vec![Change::Hello(hello)]));
        }
        MessageKind::Login => {
            level.extend(PLAYER_IDS.map(|id| vec![Change::PlayerId(id)]));
            for login in LOGINS.map(Change::Login) {
                level.push(vec![login]);
                level.extend(PLAYER_IDS.map(|id| vec![login, Change::PlayerId(id)]));
            }
        }
        _ => level.push(vec![Change::LongStrings]),
    }
    // Each round gives the layouts that read so far one more field at the end.
    for _ in 0..=MOST_EXTRAS {
        let mut readable = Vec::new();
        for changes in level.into_iter().take_while(|_| budget.has_room()) {
            let Some(changed) = profile.changed(changes.iter().copied()) else { continue };
            budget.spend(Work::Messages, payload.len() / 8);
            let messages = Messages::decode(payload, &Context::new(changed, sender));
            if changed != *profile && reads_well(&messages, sender) {
                return Some(changes);
            }
            if messages.is_ok()
                && readable.len() < 64
                && readable.iter().all(|(_, it)| *it != changed)
            {
                readable.push((changes, changed));
            }
        }
        let extended =
            |base: &[Change]| EXTRA_TYPES.map(|ty| [base, &[Change::Extra(kind, ty)]].concat());
        level = readable.iter().flat_map(|(base, _)| extended(base)).collect();
    }
    None
}
