use alloc::string::String;
use alloc::vec::Vec;

use arbitrary::Unstructured;

use super::{any, one_in, pick, sized, within};
use crate::Context;
use crate::bits::{BitBuf, from_bytes};
use crate::primitive::{Encoding, Name, NetGuid, NetString, PlayerId, Subsystem};

/// `len` bytes. A long run repeats a short one, so that it uses up little input.
pub(super) fn bytes(u: &mut Unstructured<'_>, len: usize) -> Vec<u8> {
    let seed: Vec<u8> = (0..len.min(13)).map(|_| any(u)).collect();
    seed.into_iter()
        .cycle()
        .zip(0..len)
        .map(|(byte, index)| byte.wrapping_add((index / 13) as u8))
        .collect()
}

/// Up to `most`: mostly small, now and then anything, or `most` itself.
fn length(u: &mut Unstructured<'_>, small: usize, most: usize) -> usize {
    match within(u, 0..=15_u8) {
        0..=12 => within(u, 0..=small.min(most)),
        13..=14 => within(u, 0..=most),
        _ => most,
    }
}

/// A bit string of up to `most` bits.
pub fn bits(u: &mut Unstructured<'_>, most: usize) -> BitBuf {
    let len = length(u, 100, most);
    from_bytes(bytes(u, len.div_ceil(8)), len)
}

/// A short text: mostly ASCII, with any character now and then.
pub fn text(u: &mut Unstructured<'_>) -> String {
    let len = within(u, 0..=12_u8);
    let wide = one_in(u, 4);
    (0..len)
        .map(|_| if wide && any(u) { any(u) } else { char::from(within(u, b' '..=b'~')) })
        .collect()
}

/// A string as an engine writes it, or any units in either encoding.
pub fn string(u: &mut Unstructured<'_>, cx: &Context) -> NetString {
    let most = cx.limits.elements.min(1024) as usize;
    let (encoding, width) = match within(u, 0..=4_u8) {
        0..=2 if most > 24 => return NetString::new(&text(u)),
        4 => (Encoding::Utf16, 2),
        _ => (Encoding::Latin1, 1),
    };
    let len = length(u, 6, most);
    NetString::from_units(encoding, bytes(u, len * width)).unwrap_or_default()
}

/// A name in either form.
pub fn name(u: &mut Unstructured<'_>, cx: &Context) -> Name<'static> {
    match within(u, 0..=2_u8) {
        2 => Name::Text { text: NetString::new(&text(u)), number: any(u) },
        1 if cx.profile.has_channel_names() => Name::Hardcoded(sized(u, 32) as u32),
        _ => Name::Hardcoded(within(u, 0..=410)),
    }
}

/// An object's id.
pub fn net_guid(u: &mut Unstructured<'_>, cx: &Context) -> NetGuid {
    NetGuid(sized(u, cx.profile.net_guid_bits()))
}

/// A player id in any form of the dialect.
pub fn player_id(u: &mut Unstructured<'_>, cx: &Context) -> PlayerId {
    if !cx.profile.has_player_id_flags() {
        let size = any(u);
        return PlayerId::Sized { size, text: (size > 0).then(|| string(u, cx)) };
    }
    let subsystem = |u: &mut Unstructured<'_>| {
        if one_in(u, 4) {
            Subsystem::Named(string(u, cx))
        } else {
            Subsystem::Number(within(u, 0..=30))
        }
    };
    let id_bytes = |u: &mut Unstructured<'_>| {
        let len = length(u, 16, cx.limits.elements.min(255) as usize);
        bytes(u, len)
    };
    match within(u, 0..=4_u8) {
        0 => PlayerId::Empty { spare: pick(u, &[0, 0, 1, 63]) },
        1 => PlayerId::new(&text(u), &cx.profile),
        2 => {
            PlayerId::Text { subsystem: subsystem(u), spare: within(u, 0..=3), text: string(u, cx) }
        }
        3 if cx.profile.has_account_ids() => {
            PlayerId::Account { services: any(u), bytes: id_bytes(u) }
        }
        _ => {
            let subsystem = subsystem(u);
            // With an even number of digits this flag byte would announce an account.
            let odd =
                any(u) || (subsystem == Subsystem::Number(30) && cx.profile.has_account_ids());
            PlayerId::Packed { subsystem, odd, bytes: id_bytes(u) }
        }
    }
}
