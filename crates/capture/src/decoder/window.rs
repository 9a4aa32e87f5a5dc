//! The datagrams on which a flow is classified, as the dialect search wants them.

use std::net::SocketAddr;

use uewire_codec::Profile;
use uewire_codec::profile::Change;

use super::duplicates::is_same_moment;
use super::{WINDOW, sender_of};
use crate::dialect::{self, Dialect, Payload};
use crate::direction::SIDES;
use crate::plausible::may_be_initial;
use crate::{Captured, proxy};

/// How far ahead a flow that begins with keep-alives is searched for something longer.
pub(super) const MAX_LOOKAHEAD: usize = 2048;
/// Acks and the jitter clock make keep-alives differ by this many bytes.
const KEEP_ALIVE_SPREAD: usize = 8;
/// The longest keep-alive, with extra header bits and a prefix.
const LONGEST_KEEP_ALIVE: usize = 100;

/// Where the first datagram stands that is too long to be a keep-alive like the others.
pub(super) fn first_long(datagrams: &[&Captured]) -> Option<usize> {
    let shortest = datagrams.iter().map(|captured| captured.bytes.len()).min()?;
    let longest_short = (shortest + KEEP_ALIVE_SPREAD).min(LONGEST_KEEP_ALIVE);
    datagrams.iter().position(|captured| captured.bytes.len() > longest_short)
}

/// A window of a flow's datagrams. Keep-alives say little, so most of a long run of them is left out.
pub(super) fn select(mut datagrams: Vec<&Captured>) -> Vec<&Captured> {
    const KEPT: usize = WINDOW / 4;
    if let Some(first_long) = first_long(&datagrams).filter(|&at| at > WINDOW / 2 + KEPT) {
        datagrams.drain(KEPT..first_long - KEPT);
    }
    datagrams.truncate(WINDOW);
    datagrams
}

/// The payloads of a window, less frames that were captured twice and echoes of initial packets.
pub(super) fn payloads<'a>(
    window: &[&'a Captured],
    client: Option<SocketAddr>,
) -> Vec<Payload<'a>> {
    let mut originals = window.to_vec();
    originals.dedup_by(|a, b| {
        a.route == b.route && a.bytes == b.bytes && is_same_moment(a.time, b.time)
    });
    let is_echo = |captured: &Captured| {
        let first = || window.iter().find(|first| first.bytes == captured.bytes);
        first().is_some_and(|it| it.route != captured.route) && may_be_initial(&captured.bytes)
    };
    originals.retain(|captured| !is_echo(captured));
    let payload = |captured: &'a Captured| Payload {
        sender: sender_of(captured.route, client),
        bytes: &captured.bytes,
        is_cut: captured.is_cut,
    };
    originals.into_iter().map(payload).collect()
}

/// The payloads less the PROXY headers that are no part of `profile`'s prefixes.
pub(super) fn behind_proxy<'a>(payloads: &[Payload<'a>], profile: &Profile) -> Vec<Payload<'a>> {
    let inner = |payload: &Payload<'a>| {
        let header_len = proxy::unread_len(payload.bytes, profile);
        let bytes = &payload.bytes[header_len..];
        (header_len == 0 || !bytes.is_empty()).then_some(Payload { bytes, ..*payload })
    };
    payloads.iter().filter_map(inner).collect()
}

/// Searches behind any PROXY headers, and gives the work that it took. A header that leads all of a
/// side's datagrams becomes part of that side's prefix.
pub(super) fn search(payloads: &[Payload<'_>], may_swap: bool) -> (Option<Dialect>, u64) {
    let (mut found, work) = dialect::search(&behind_proxy(payloads, &Profile::default()), may_swap);
    let Some(dialect) = &mut found else { return (None, work) };
    for marked in SIDES {
        let sent = payloads.iter().filter(|payload| payload.sender == Some(marked));
        let lengths: Vec<usize> = sent.map(|payload| proxy::header_len(payload.bytes)).collect();
        let side = if dialect.swapped { marked.peer() } else { marked };
        if let [len, _, ..] = lengths[..]
            && len > 0
            && lengths.iter().all(|&other| other == len)
            && let Ok(prefix) = u8::try_from(len + dialect.profile.prefix_len(side))
        {
            for profile in dialect.also.iter_mut().chain([&mut dialect.profile]) {
                *profile = profile.changed([Change::Prefix(side, prefix)]).unwrap_or(*profile);
            }
        }
    }
    (found, work)
}
