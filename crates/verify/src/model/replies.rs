//! The handshake packets that a server must send, and what holds for those of either end.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use uewire_proto::Instant;
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::handshake::{Handshake, Step};
use uewire_proto::codec::{Ids, Profile};

use uewire_sim::report::{Checked, broken, require, require_eq};

/// The oldest and the newest handshake version that an end of this dialect names (H17).
pub(super) fn named_versions(profile: &Profile) -> Option<(u8, u8)> {
    let newest = profile.handshake().version()?;
    Some((newest.min(3), newest))
}

/// Whether an end of this dialect can go on in `version`. Ids came with version 3.
pub(super) fn speaks(profile: &Profile, version: u8) -> bool {
    let oldest = if profile.handshake().has_ids() { 3 } else { 1 };
    profile.handshake().version().is_some_and(|newest| (oldest..=newest).contains(&version))
}

/// Checks a versioned packet's header (H17), and its padding against the bounds in bytes (H10).
pub(super) fn check_versioned(
    packet: &Handshake<'_>,
    version: Option<u8>,
    (least, most): (usize, usize),
    profile: &Profile,
) -> Checked {
    let Some((header, (oldest, _))) = packet.header.zip(named_versions(profile)) else {
        return Ok(());
    };
    let version = version.unwrap_or(header.version);
    require_eq!(
        "H17",
        "the versions",
        (oldest.min(version), version),
        (header.min_version, header.version)
    );
    let padding = packet.padding.len() / 8;
    // Without ids, a body that would have 387 bits is cut by a byte.
    let least = if packet.ids.is_none() { least.min(most - 1).max(8) } else { least };
    require!(
        "H10",
        (least..=most).contains(&padding),
        "{least} to {most} bytes of padding",
        "{padding}"
    );
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Challenge,
    Ack(Cookie),
    RestartRequest,
    VersionUpgrade,
}

/// A reply, and what it takes from its request.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reply {
    pub rule: &'static str,
    pub kind: Kind,
    pub to: SocketAddr,
    pub ids: Option<Ids>,
    pub version: Option<u8>,
    pub request_bytes: usize,
    pub request_padding: usize,
}

/// The replies that a server holds and has not yet given out.
#[derive(Debug)]
pub(super) struct Replies {
    queue: VecDeque<Reply>,
    most: usize,
    /// When the present period of version upgrades began, and how many it has had (H17).
    upgrades: (Instant, usize),
}

impl Replies {
    pub fn new(most: usize, now: Instant) -> Self {
        Self { queue: VecDeque::new(), most, upgrades: (now, 0) }
    }

    pub fn push(&mut self, reply: Reply, now: Instant) {
        if reply.kind == Kind::VersionUpgrade {
            if now - self.upgrades.0 >= Duration::from_secs(300) {
                self.upgrades = (now, 0);
            }
            self.upgrades.1 += 1;
            if self.upgrades.1 > 512 {
                return;
            }
        }
        if self.queue.len() < self.most {
            self.queue.push_back(reply);
        }
    }

    /// Checks a handshake packet of `bytes` that the server has sent.
    pub fn check_sent(
        &mut self,
        to: SocketAddr,
        packet: &Handshake<'_>,
        bytes: usize,
        profile: &Profile,
    ) -> Checked {
        let name = packet.step.name();
        let (rule_if_unexpected, kind) = match packet.step {
            Step::Challenge(_) => ("H8", Kind::Challenge),
            Step::Ack(ticket) => ("H4", Kind::Ack(ticket.cookie)),
            Step::RestartRequest => ("H13", Kind::RestartRequest),
            Step::VersionUpgrade => ("H17", Kind::VersionUpgrade),
            _ => return Err(broken!("H1", "a packet of a server's", "a {name}")),
        };
        let due = self.queue.pop_front();
        let due = due.ok_or_else(|| broken!(rule_if_unexpected, "silence", "a {name} to {to}"))?;
        require_eq!(due.rule, "the reply", due.kind, kind);
        require_eq!("H12", "a reply to", due.to, to);
        require_eq!("H11", "the ids", due.ids, packet.ids);

        let Reply { request_bytes, request_padding, .. } = due;
        let is_exempt = kind == Kind::RestartRequest && packet.header.is_some();
        require!(
            "H9",
            bytes <= request_bytes || is_exempt,
            "{request_bytes} bytes at most",
            "{bytes}"
        );
        let padding = match kind {
            Kind::Challenge | Kind::Ack(_) => (request_padding.min(9), request_padding.min(16)),
            Kind::RestartRequest | Kind::VersionUpgrade => (8, 8),
        };
        check_versioned(packet, due.version, padding, profile)
    }

    pub fn check_empty(&self) -> Checked {
        let Some(Reply { rule, kind, to, .. }) = self.queue.front() else { return Ok(()) };
        Err(broken!(*rule, "{kind:?} to {to}", "silence"))
    }
}
