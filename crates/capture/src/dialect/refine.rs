//! Single changes that may mend a profile which nearly fits.

use uewire_codec::bits::Bits;
use uewire_codec::message::{MessageKind, Messages};
use uewire_codec::{Context, Datagram, Profile, Side};

use super::Sample;
use super::score::{Score, first_kind, is_plausible, reads_well};

const FRAMING: [&str; 4] = ["partial-flags=2", "partial-flags=3", "close=dormant", "close=reason"];
const HELLOS: [&str; 4] = ["", "hello=plain", "hello=token", "hello=features"];
const LOGINS: [&str; 4] = ["", "login=url-string", "login=url-bytes", "login=no-platform"];
const IDS: [&str; 4] = ["", "player-id=sized", "player-id=flags", "player-id=accounts"];
/// The likeliest first, since an empty string and a zero are the same bits.
const EXTRA_TYPES: [&str; 8] = ["string", "u32", "u8", "flag", "u16", "u64", "guid", "player-id"];
const MOST_EXTRAS: u32 = 3;

/// The profiles that differ from this one in something that only some packets show.
pub(crate) fn neighbours(profile: &Profile) -> impl Iterator<Item = Profile> + use<> {
    let profile = *profile;
    // Powers of two, then round sizes, then any.
    let sizes = (0..=8).rev().flat_map(|zeros| {
        (256..=2048_u32).filter(move |size| size.trailing_zeros().min(8) == zeros)
    });
    let changes =
        FRAMING.into_iter().map(String::from).chain(sizes.map(|size| format!("max-packet={size}")));
    changes.flat_map(move |change| profile.with(&change)).filter(move |changed| *changed != profile)
}

/// Changes worth scoring, given what went wrong.
pub(super) fn changes(
    profile: &Profile,
    fit: &Score,
    samples: &[Sample<'_>],
    swapped: bool,
) -> impl Iterator<Item = Profile> + use<> {
    let mut changed: Vec<Profile> = fit
        .misread
        .iter()
        .take(4)
        .filter_map(|(sender, payload)| mend_messages(profile, payload, *sender))
        .collect();
    changed.extend(profile.with("handshake=h2").ok().filter(|_| !profile.handshake().has_ack()));
    if fit.flaws as usize > fit.misread.len() {
        let reads = |profile: &Profile, sample: &Sample<'_>| {
            let sender =
                sample.sender.map_or(Side::Client, |side| if swapped { side.peer() } else { side });
            sample.bytes.len() <= profile.max_packet()
                && is_plausible(&Datagram::decode(sample.bytes, &Context::new(*profile, sender)))
        };
        let (read, unread): (Vec<&Sample<'_>>, Vec<_>) =
            samples.iter().partition(|sample| reads(profile, sample));
        let gain = |other: &Profile| {
            let gained = unread.iter().take(16).filter(|sample| reads(other, sample)).count();
            (gained > 0).then(|| {
                read.iter().filter(|sample| !reads(other, sample)).count() as isize
                    - gained as isize
            })
        };
        changed.extend(
            neighbours(profile)
                .filter_map(|other| Some((gain(&other)?, other)))
                .min_by_key(|best| best.0)
                .map(|best| best.1),
        );
        changed.extend(FRAMING.iter().flat_map(|change| profile.with(change)));
    }
    changed.into_iter()
}

/// The nearest profile under which a control bunch reads to its end, if there is one.
pub(crate) fn mend_messages(profile: &Profile, payload: &Bits, sender: Side) -> Option<Profile> {
    let kind = first_kind(payload)?;
    let layouts: Vec<String> = match kind {
        MessageKind::Hello | MessageKind::Upgrade | MessageKind::EncryptionAck => {
            HELLOS.map(String::from).into()
        }
        MessageKind::Login => {
            LOGINS.iter().flat_map(|login| IDS.map(|id| format!("{login},{id}"))).collect()
        }
        _ => vec![String::new(), "max-string=16777216".into()],
    };
    let read = |profile: &Profile| Messages::decode(payload, &Context::new(*profile, sender));
    let mut level: Vec<Profile> = layouts.iter().flat_map(|layout| profile.with(layout)).collect();
    for _ in 0..=MOST_EXTRAS {
        level.retain(|profile| read(profile).is_ok());
        if let Some(mended) =
            level.iter().find(|other| *other != profile && reads_well(&read(other), sender))
        {
            return Some(*mended);
        }
        level.truncate(64);
        level = level
            .iter()
            .flat_map(|base| EXTRA_TYPES.map(|ty| base.with(&format!("extra={kind}:{ty}"))))
            .flatten()
            .collect();
    }
    None
}
