//! The wire monitor: it holds one side of a conversation to the rules, from the datagrams alone.
//!
//! That side is the *subject*. The monitor knows no secret and no internal state, so it judges any
//! implementation, and captures too. It reports only what the datagrams prove.
//!
//! ```
//! use std::time::Duration;
//! use uewire_sim::Network;
//! use uewire_sim::monitor::{Coverage, Monitor};
//! use uewire_sim::proto::codec::{Profile, Side};
//!
//! let mut network = Network::pair(Profile::default(), 1)?;
//! network.run_for(Duration::from_secs(1));
//! let mut monitor = Monitor::new(Profile::default(), Side::Server, Coverage::Complete);
//! for transit in network.transits() {
//!     monitor.handle_datagram(transit.time, transit.sender, transit.client, &transit.bytes);
//! }
//! assert_eq!(monitor.findings(), []);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod early_join;
mod handshake;
mod judge;
mod received;
mod sent;

use std::collections::BTreeMap;
use std::net::SocketAddr;

use uewire_proto::Instant;
use uewire_proto::codec::cookie::Cookie;
use uewire_proto::codec::{Context, Datagram, Prefix, Profile, Side};

use early_join::EarlyJoin;
pub(crate) use handshake::ONE_REPLY;
use handshake::{Admission, Progress};
pub use judge::Finding;
use judge::Judge;
use received::Received;
use sent::Sent;

/// Client addresses past this many are not judged. Each takes 300 KiB at most.
const MOST_CLIENTS: usize = 4096;

/// How much of the traffic a monitor is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Coverage {
    /// From the handshake on, every datagram that reached the subject, before what it sent in
    /// answer, and every challenge. Datagrams that were lost on the way may be shown too.
    Complete,
    /// A capture, which may start late, and miss, repeat or reorder datagrams. Nothing is concluded
    /// from the absence of a datagram.
    Partial,
}

/// Judges what one side sends: one server, or the clients of one server.
#[derive(Clone, Debug)]
pub struct Monitor {
    /// For reading what the subject sends, and what it receives.
    outgoing: Context,
    incoming: Context,
    coverage: Coverage,
    conversations: BTreeMap<SocketAddr, Conversation>,
    datagrams: u64,
    findings: Vec<Finding>,
}

/// All that is known of one client address.
#[derive(Clone, Debug, Default)]
struct Conversation {
    admission: Admission,
    received: Received,
    sent: Sent,
    early_join: EarlyJoin,
    /// The rules that have been reported, so that each is reported once.
    broken: Vec<&'static str>,
}

impl Monitor {
    /// A monitor that judges `subject`. What the other side sends is evidence, and may be anything.
    pub fn new(profile: Profile, subject: Side, coverage: Coverage) -> Self {
        Self {
            outgoing: Context::new(profile, subject),
            incoming: Context::new(profile, subject.peer()),
            coverage,
            conversations: BTreeMap::new(),
            datagrams: 0,
            findings: Vec::new(),
        }
    }

    /// The broken rules so far, each once for a client address.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Takes a datagram that `sender` sent to or from the address `client`.
    pub fn handle_datagram(
        &mut self,
        now: Instant,
        sender: Side,
        mut client: SocketAddr,
        bytes: &[u8],
    ) {
        self.datagrams += 1;
        // A dual-stack socket spells an IPv4 peer in two ways.
        client.set_ip(client.ip().to_canonical());
        if self.conversations.len() >= MOST_CLIENTS && !self.conversations.contains_key(&client) {
            return;
        }
        if sender == self.outgoing.sender {
            self.judge(now, client, bytes);
        } else {
            self.note(now, client, bytes);
        }
    }

    /// Keeps what a datagram to the subject entitles that side to do.
    fn note(&mut self, now: Instant, client: SocketAddr, bytes: &[u8]) {
        let cx = &self.incoming;
        let Conversation { admission, received, sent, early_join, .. } =
            self.conversations.entry(client).or_default();
        let prefix = Prefix::decode(bytes, cx).ok().map(|(_, prefix)| prefix);
        let handshake = prefix.filter(|prefix| prefix.handshake);
        admission.note_request(self.datagrams, bytes.len());
        if let Some(ids) = handshake.and_then(|prefix| prefix.ids) {
            admission.note_ids(ids, cx.sender);
        }
        match Datagram::decode(bytes, cx) {
            Ok(Datagram::Packet(packet)) => {
                if cx.sender == Side::Client {
                    early_join.note(&packet, self.datagrams, received, cx);
                }
                received.note(&packet, cx);
            }
            Ok(Datagram::Handshake(packet)) => {
                let progress = admission.note(now, self.datagrams, &packet, cx);
                sent.follow(progress);
                if progress != Progress::None {
                    early_join.note_response();
                }
                if let Progress::Claims(original) = progress {
                    self.carry_over(original, client);
                }
            }
            Err(_) if handshake.is_some() => {}
            // The subject may read more of these than we can.
            Ok(Datagram::Opaque(_)) | Err(_) => {
                received.has_unreadable = true;
                early_join.is_over = true;
            }
        }
    }

    /// A connection that restarts at `client` still knows what it received at its other addresses.
    fn carry_over(&mut self, original: Cookie, client: SocketAddr) {
        let mut received = Received::default();
        for conversation in self.conversations.values() {
            if conversation.admission.cookie() == Some(original) {
                received.merge(&conversation.received);
            }
        }
        self.conversations.entry(client).or_default().received.merge(&received);
    }

    fn judge(&mut self, now: Instant, client: SocketAddr, bytes: &[u8]) {
        let Conversation { admission, received, sent, early_join, broken } =
            self.conversations.entry(client).or_default();
        let judge = &mut Judge {
            cx: &self.outgoing,
            now,
            number: self.datagrams,
            is_complete: self.coverage == Coverage::Complete,
            client,
            broken,
            findings: &mut self.findings,
        };
        match Datagram::decode(bytes, &self.outgoing) {
            Ok(Datagram::Handshake(packet)) => {
                sent.follow(admission.judge_handshake(&packet, bytes.len(), judge));
            }
            Ok(Datagram::Packet(packet)) => {
                admission.judge_data(Some(&packet), judge);
                sent.judge(&packet, bytes, admission.cookie(), received, judge);
                if judge.cx.sender == Side::Server && judge.is_complete {
                    early_join.judge(&packet, admission.only_connection(judge.cx), judge);
                }
            }
            Ok(Datagram::Opaque(_)) => {
                admission.judge_data(None, judge);
                *sent = Sent::default();
                early_join.is_over = true;
            }
            Err(error) => judge.report("L12", None, "a datagram that decodes", error),
        }
    }
}
