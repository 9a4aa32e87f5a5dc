//! Delivery from end to end: what one application sent, against what the other was given.
//!
//! This rests on no prediction of the model. The protocol has no checksum, so it is checked only
//! between ends that no corruption or misbehaviour has touched.

use std::collections::{BTreeMap, BTreeSet};

use uewire_proto::SendId;
use uewire_proto::codec::bunch::ChannelIndex;
use uewire_proto::codec::cookie::Cookie;

use crate::model::{Digest, Event, Serial};
use uewire_sim::report::{Checked, require, require_eq};

/// Ends and bunches past these go unchecked, so that a long scenario runs in bounded memory.
const MOST_ENDS: usize = 64;
const MOST_BUNCHES: usize = 50_000;

/// Names one end of one connection for the whole run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum EndId {
    Server(Serial),
    /// The client's index, and which of its sessions it is.
    Client(usize, Serial),
}

/// The end that made a data packet, and its connection's cookie.
pub(super) type Origin = (EndId, Cookie);

#[derive(Debug, Default)]
struct Ledger {
    /// The end whose packets it has accepted.
    partner: Option<EndId>,
    is_tainted: bool,
    sent: Vec<Digest>,
    received: Vec<Digest>,
    /// The tracked bunches with no receipt yet, and those reported delivered.
    awaited: BTreeMap<SendId, Digest>,
    delivered: Vec<Digest>,
}

#[derive(Debug, Default)]
pub(super) struct Ledgers {
    ends: BTreeMap<EndId, Ledger>,
    /// The latest id that each client has given out, and under `None` the server.
    last_ids: BTreeMap<Option<usize>, SendId>,
}

fn reliable_by_channel(bunches: &[Digest]) -> BTreeMap<ChannelIndex, Vec<Digest>> {
    let mut channels = BTreeMap::<_, Vec<_>>::new();
    for &bunch in bunches.iter().filter(|bunch| bunch.is_reliable) {
        channels.entry(bunch.channel).or_default().push(bunch);
    }
    channels
}

impl Ledgers {
    /// The ledger of an end, unless it is past checking.
    fn of(&mut self, end: EndId) -> Option<&mut Ledger> {
        if self.ends.len() == MOST_ENDS && !self.ends.contains_key(&end) {
            return None;
        }
        let ledger = self.ends.entry(end).or_default();
        ledger.is_tainted |= ledger.sent.len().max(ledger.received.len()) >= MOST_BUNCHES;
        (!ledger.is_tainted).then_some(ledger)
    }

    /// Notes that an end has accepted a packet. It has no origin if it was forged or corrupted.
    pub fn note_accepted(&mut self, (end, cookie): Origin, origin: Option<Origin>) {
        let Some(ledger) = self.of(end) else { return };
        let sender = origin.filter(|origin| origin.1 == cookie).map(|origin| origin.0);
        ledger.partner = ledger.partner.or(sender);
        ledger.is_tainted = sender.is_none() || ledger.partner != sender;
    }

    /// Checks that an endpoint's ids rise, over all its connections.
    pub fn check_new_id(&mut self, end: EndId, id: SendId) -> Checked {
        let client = if let EndId::Client(index, _) = end { Some(index) } else { None };
        let last = self.last_ids.insert(client, id);
        require!("R15", last < Some(id), "an id after {last:?}", "{id:?}");
        Ok(())
    }

    pub fn note_sent(&mut self, end: EndId, bunch: Digest, receipt: Option<SendId>) {
        if let Some(ledger) = self.of(end).filter(|_| bunch.channel != ChannelIndex::CONTROL) {
            ledger.sent.push(bunch);
            ledger.awaited.extend(receipt.zip(Some(bunch)));
        }
    }

    pub fn note_event(&mut self, end: EndId, event: &Event) {
        match (event, self.of(end)) {
            (Event::Bunch(bunch), Some(ledger)) => ledger.received.push(*bunch),
            (Event::Receipt { id, is_delivered }, Some(ledger)) => {
                ledger.delivered.extend(ledger.awaited.remove(id).filter(|_| *is_delivered));
            }
            _ => {}
        }
    }

    /// Checks each pair of ends whose packets have been each other's alone, and says whether there was one.
    pub fn check(&self, open_ends: &BTreeSet<EndId>) -> Checked<bool> {
        let mut has_checked = false;
        for (end, receiver) in self.ends.iter().filter(|(_, ledger)| !ledger.is_tainted) {
            if let Some((partner, sender)) =
                receiver.partner.and_then(|it| self.ends.get_key_value(&it))
                && !sender.is_tainted
                && sender.partner.is_none_or(|back| back == *end)
            {
                receiver.check(sender, open_ends.contains(end) && open_ends.contains(partner))?;
                has_checked = true;
            }
        }
        Ok(has_checked)
    }
}

impl Ledger {
    fn check(&self, sender: &Self, both_are_open: bool) -> Checked {
        let mut sent = reliable_by_channel(&sender.sent);
        for (channel, received) in reliable_by_channel(&self.received) {
            let sent = sent.entry(channel).or_default();
            for (place, bunch) in received.iter().enumerate() {
                require_eq!("R2", "at the peer, as it was sent,", sent.get(place), Some(bunch));
            }
            sent.drain(..received.len());
        }
        if let Some(bunch) = sent.values().flatten().next() {
            require!("R4", !both_are_open, "the peer to get {bunch:?}", "it never arrived");
        }

        let sent: BTreeSet<&Digest> = sender.sent.iter().filter(|it| !it.is_reliable).collect();
        for bunch in self.received.iter().filter(|it| !it.is_reliable) {
            require!("R8", sent.contains(bunch), "only bunches that were sent", "{bunch:?}");
        }
        let received: BTreeSet<&Digest> = self.received.iter().collect();
        for bunch in &sender.delivered {
            require!("R4", received.contains(bunch), "{bunch:?} at the peer", "only its receipt");
        }
        Ok(())
    }
}
